"""The public API for decisions: propose one, preview its effect, then commit it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from idr_platform.core.normalise.identifiers import normalise_identifier
from idr_platform.decide.contradictions import build_contradiction_error, check_subject, find_undoable
from idr_platform.decide.dry_run import DryRun, execute_dry_run, find_conflict
from idr_platform.decide.effect import compute_effect
from idr_platform.decide.operands import Operand, resolve_operands
from idr_platform.errors import IdrError
from idr_platform.queries.decision_formatting import describe_decision, describe_subject
from idr_platform.queries.profile_reader import ProfileReader
from idr_platform.queries.ref_syntax import parse_identifier_ref
from idr_platform.queries.refs import find_record, find_ref
from idr_platform.resolution.guard.blocked_values import list_link_keys
from idr_platform.settings import Project
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS
from idr_platform.sources.record_versions import RecordStatus
from idr_platform.store.active_decisions import find_splits
from idr_platform.store.decision_subjects import (
    BlockSubject,
    DecisionKind,
    MergeSubject,
    RecordKey,
    RetractRecordsSubject,
    RetractSourceSubject,
    SplitSubject,
    Subject,
)
from idr_platform.store.journal.decisions import Decision, DecisionRepository, read_decisions
from idr_platform.store.snapshot import Snapshot, read_current_snapshot, read_held_snapshot
from idr_platform.store.state import Load

MAX_DRY_RUNS = 8  # for one merge


@dataclass(frozen=True)
class Proposal:
    """A validated decision that is not yet in the journal. It has either a `subject` or `undoes`."""

    subject: Subject | None
    summary: str
    undoes: int | None = None
    profile_ids: tuple[str, ...] = ()  # the profiles that a merge combines whole
    dry_run: DryRun | None = field(default=None, compare=False, repr=False)  # reused by `preview`

    @property
    def kind(self) -> DecisionKind:
        return self.subject.kind if self.subject else DecisionKind.UNDO


def propose_split(project: Project, ref: str, other_ref: str) -> Proposal:
    """Propose that two REFs are different people. Several records represent a profile or an identifier."""
    snapshot = _select_snapshot(project, ref, other_ref)
    left, right = resolve_operands((ref, other_ref), snapshot, project.settings)
    return _build_proposal(project, SplitSubject(tuple(left.records), tuple(right.records)))


def propose_merge(project: Project, ref: str, other_ref: str) -> Proposal:
    """Propose that two REFs, and their whole profiles, are one person.

    If a split separates the profiles, only a named record moves. This corrects a record that the split
    assigned to the wrong profile.
    """
    snapshot = _select_snapshot(project, ref, other_ref)
    left, right = resolve_operands((ref, other_ref), snapshot, project.settings)
    left_members, right_members = _list_members(left, snapshot), _list_members(right, snapshot)
    left_keys, right_keys = set(left_members.rows()), set(right_members.rows())
    decisions = read_decisions(project.directory)

    if splits := find_splits(left_keys, right_keys, decisions):
        if not (left.is_record or right.is_record):
            raise build_contradiction_error(DecisionKind.SPLIT, [split.number for split in splits])
        left_key = _select_record_across_split(left, left_keys, splits)
        right_key = _select_record_across_split(right, right_keys, splits)
        return _build_proposal(project, MergeSubject((left_key,), (right_key,)))

    merge = MergeSubject((left.records[0],), (right.records[0],))
    check_subject(merge, decisions)
    merge, dry_run = _extend_merge(project, merge, left_members, right_members)
    profile_ids = tuple(dict.fromkeys(filter(None, (left.profile_id, right.profile_id))))
    return replace(_build_proposal(project, merge), profile_ids=profile_ids, dry_run=dry_run)


def propose_retract(project: Project, target: str) -> Proposal:
    """Propose to retract `target`: a record, a source name, or a loaded file (`source/file` or its path)."""
    target = target.strip()
    # This is not a REF: it may name a file, or a source that is no longer configured.
    source, separator, record_id = target.partition("/")
    snapshots = (read_current_snapshot(project.directory), read_held_snapshot(project.directory))
    for snapshot in filter(None, snapshots):
        if separator and (match := find_record((source, record_id), snapshot)):
            if match.note == RecordStatus.REMOVED:
                raise IdrError(f"{target} was already removed from its source.")
            return _build_proposal(project, RetractRecordsSubject(((source, record_id),)))
        for load in snapshot.state.loads.values():
            if load.source == target:
                return _build_proposal(project, RetractSourceSubject(load.source))
            if _is_file_of_load(project, load, target):
                return _build_proposal(project, RetractSourceSubject(load.source, load.file))
    raise IdrError(
        "No record, loaded file or source matches. Write source/record_id, source/file or one of: "
        f"{', '.join(project.settings.sources)}."
    )


def propose_block(project: Project, identifier: str) -> Proposal:
    """Propose to block `identifier` (`type:value`, or an email address). No record needs to have it yet."""
    settings = project.settings
    ref = parse_identifier_ref(identifier, settings)
    if ref is None:
        raise IdrError(f"Write the identifier as type:value. Types: {', '.join(settings.types)}.")
    link_keys = list_link_keys(ref.type, ref.value, settings)
    if link_keys.is_empty():
        raise IdrError(f"IDENTIFIER has type `{ref.type}`, but its value is not a valid {ref.type}.")
    if not settings.guards.enabled:
        raise IdrError("`guards.enabled` is off, so a block would have no effect.")
    # A national phone number that is valid in several source regions is stored without normalisation.
    value = None
    if len(link_keys) == 1:
        region = next((source.region for source in settings.sources.values()), "US")
        value = normalise_identifier(ref.type, pl.Series([ref.value]), region).item()
    return _build_proposal(project, BlockSubject(f"{ref.type}:{value or ref.value.strip()}"))


def propose_undo(project: Project, number: int) -> Proposal:
    """Propose to undo decision `number`, which may be of any kind except an erasure or an undo."""
    decision = find_undoable(number, read_decisions(project.directory))
    return Proposal(None, f"decision {number}, that {describe_decision(decision)}", undoes=number)


def preview(project: Project, proposal: Proposal) -> dict[str, Any]:
    """Return what the next run would change if `proposal` were committed. Writes nothing.

    The result has the keys of `compute_effect`, and `conflict`: the field conflicts that a merge overrides.
    """
    dry_run, profile_ids = proposal.dry_run, proposal.profile_ids
    effect = compute_effect(project, proposal.subject, proposal.undoes, dry_run)
    conflict = find_conflict(dry_run, profile_ids) if dry_run and len(profile_ids) > 1 else []
    return effect | {"conflict": conflict}


def commit(project: Project, proposal: Proposal, *, author: str, note: str | None = None) -> int:
    """Validate `proposal` again, append it to the journal and return its number. The next run applies it."""
    with DecisionRepository.open(project.directory, immediate=True) as repository:
        decisions = repository.list_decisions()
        if proposal.subject is None:
            assert proposal.undoes is not None
            return repository.add_undo(find_undoable(proposal.undoes, decisions).number, author, note or None)
        check_subject(proposal.subject, decisions)
        return repository.add_decision(proposal.subject, author, note or None)


def _build_proposal(project: Project, subject: Subject) -> Proposal:
    check_subject(subject, read_decisions(project.directory))
    return Proposal(subject, describe_subject(subject))


def _select_snapshot(project: Project, *refs: str) -> Snapshot:
    """Return the published snapshot, or the held one if some REF is not in the published one.

    The false merge that is being corrected may be the reason why that run is held.
    """
    published, held = read_current_snapshot(project.directory), read_held_snapshot(project.directory)
    return held if held and not all(find_ref(ref, published, project.settings) for ref in refs) else published


def _list_members(operand: Operand, snapshot: Snapshot) -> pl.DataFrame:
    """Return the source and record_id of each record in the profile of `operand`."""
    if operand.profile_id is None:
        return pl.DataFrame(operand.records, {"source": pl.Categorical, "record_id": pl.String}, orient="row")
    return ProfileReader(operand.profile_id, snapshot).list_record_keys()


def _select_record_across_split(
    operand: Operand, members: set[RecordKey], splits: list[Decision]
) -> RecordKey:
    """Return the record that represents `operand` in a merge across `splits`.

    A whole profile is represented by a record that a split names, so that the other operand is what moves.
    """
    if not operand.is_record:
        for split in splits:
            assert isinstance(split.subject, SplitSubject)
            for record_key in (split.subject.left[0], split.subject.right[0]):
                if record_key in members:
                    return record_key
    return operand.records[0]


def _extend_merge(
    project: Project, merge: MergeSubject, left_members: pl.DataFrame, right_members: pl.DataFrame
) -> tuple[MergeSubject, DryRun | None]:
    """Add to `merge` the members of either profile that a guard would separate from the merged pair.

    Both frames have the columns source and record_id. Also returns the last dry run.
    """
    dry_run = None
    for _ in range(MAX_DRY_RUNS):
        dry_run = execute_dry_run(project, merge, dry_run)
        assigned = dry_run.keyring.records.drop_nulls("profile")
        source, record_id = merge.left[0]
        merged_profile = assigned.filter(source=source, record_id=record_id)["profile"]
        if merged_profile.is_empty():
            break
        separated = assigned.filter(pl.col("profile") != merged_profile.item()).sort(
            pl.col("event").is_not_null(), "time", *RECORD_KEY_COLUMNS, nulls_last=True
        )
        previous_merge = merge
        for record_key in _list_first_per_profile(separated, left_members):
            if _can_add_record(project, merge, record_key):
                merge = replace(merge, left=(*merge.left, record_key))
        for record_key in _list_first_per_profile(separated, right_members):
            if _can_add_record(project, merge, record_key):
                merge = replace(merge, right=(*merge.right, record_key))
        if merge == previous_merge:
            break
    return merge, dry_run


def _list_first_per_profile(records: pl.DataFrame, members: pl.DataFrame) -> list[RecordKey]:
    """Return the first key in `members` for each profile of `records` (source, record_id, profile)."""
    matching = records.join(members, on=RECORD_KEY_COLUMNS, how="semi", maintain_order="left")
    return matching.filter(pl.col("profile").is_first_distinct()).select(RECORD_KEY_COLUMNS).rows()


def _can_add_record(project: Project, merge: MergeSubject, record_key: RecordKey) -> bool:
    """Return whether `record_key` may join `merge`. A split that no run has applied yet can forbid it."""
    try:
        check_subject(MergeSubject(merge.record_keys, (record_key,)), read_decisions(project.directory))
    except IdrError:
        return False
    return True


def _is_file_of_load(project: Project, load: Load, target: str) -> bool:
    if target == f"{load.source}/{load.file}":
        return True
    source = project.settings.sources.get(load.source)
    if source is None or not source.path:
        return False
    source_path = project.root / Path(source.path).expanduser()
    file_path = source_path if source_path.name == load.file else source_path / load.file
    return file_path.resolve() == (project.root / target).resolve()
