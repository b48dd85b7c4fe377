"""The active decisions, grouped by their effect on a run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from idr_platform.store.decision_subjects import (
    BlockSubject,
    MergeSubject,
    RecordKey,
    RetractRecordsSubject,
    RetractSourceSubject,
    SplitSubject,
    Subject,
)
from idr_platform.store.journal.decisions import Decision, read_decisions


@dataclass
class ActiveDecisions:
    """The constraints that decisions place on resolution."""

    merges: list[tuple[RecordKey, RecordKey]] = field(default_factory=list)
    splits: list[tuple[RecordKey, RecordKey]] = field(default_factory=list)
    blocked: list[str] = field(default_factory=list)  # each is `type:value`
    retracted_records: list[RecordKey] = field(default_factory=list)
    # Each is a source and one of its files, or None for all of them.
    retracted_files: list[tuple[str, str | None]] = field(default_factory=list)

    @property
    def paired_records(self) -> list[RecordKey]:
        """The records that a merge or split names."""
        return [record_key for pair in self.merges + self.splits for record_key in pair]

    def add_subject(self, subject: Subject | None) -> None:
        """Add the constraints of `subject`. Registry and erasure subjects have none."""
        match subject:
            case MergeSubject():
                self.merges += subject.record_pairs
            case SplitSubject():
                self.splits += subject.record_pairs
            case BlockSubject():
                self.blocked.append(subject.identifier)
            case RetractRecordsSubject():
                self.retracted_records += subject.records
            case RetractSourceSubject():
                self.retracted_files.append((subject.source, subject.file))


def load_active_decisions(directory: Path, last_applied: int) -> tuple[ActiveDecisions, ActiveDecisions, int]:
    """Apply `partition_decisions` to the decisions of the store in `directory`."""
    return partition_decisions(read_decisions(directory), last_applied)


def partition_decisions(
    decisions: Sequence[Decision], last_applied: int
) -> tuple[ActiveDecisions, ActiveDecisions, int]:
    """Return the active decisions, those made or undone after number `last_applied`, and the last number."""
    active, changed = ActiveDecisions(), ActiveDecisions()
    for decision in decisions:
        if decision.is_active:
            active.add_subject(decision.subject)
        if decision.changed_at > last_applied:
            changed.add_subject(decision.subject)
    return active, changed, decisions[-1].number if decisions else 0


def find_splits(left: set[RecordKey], right: set[RecordKey], decisions: Iterable[Decision]) -> list[Decision]:
    """Return the active splits that separate a record in `left` from a record in `right`."""
    return [
        decision
        for decision in decisions
        if decision.is_active
        and isinstance(split := decision.subject, SplitSubject)
        and any(
            left.intersection(first) and right.intersection(second)
            for first, second in ((split.left, split.right), (split.right, split.left))
        )
    ]
