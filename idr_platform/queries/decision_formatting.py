"""Formats decisions as text and as JSON."""

from collections.abc import Sequence
from typing import Any

from idr_platform.store.decision_subjects import (
    BlockSubject,
    DecisionKind,
    MergeSubject,
    RecordKey,
    RetractRecordsSubject,
    RetractSourceSubject,
    SplitSubject,
    Subject,
    format_record_key,
)
from idr_platform.store.journal.decisions import Decision


def describe_decision(decision: Decision) -> str:
    """Return a clause that states what `decision` decided."""
    if decision.kind == DecisionKind.UNDO:
        return f"decision {decision.undoes} was undone"
    if decision.kind == DecisionKind.ERASE:
        return "a person was erased"
    return describe_subject(decision.subject) if decision.subject else "(erased)"


def describe_subject(subject: Subject) -> str:
    """Return a clause that states `subject`, such as `crm/1 and crm/2 are one person`."""
    match subject:
        case MergeSubject(left, right):
            return f"{_format_group(left)} and {_format_group(right)} are one person"
        case SplitSubject(left, right):
            return f"{_format_group(left)} and {_format_group(right)} are different people"
        case BlockSubject(identifier):
            return f"{identifier} links nobody"
        case RetractRecordsSubject(records):
            return f"{_format_record_keys(records)} no longer counts"
        case RetractSourceSubject(source, None):
            return f"nothing from the source {source} counts"
        case RetractSourceSubject(source, file):
            return f"nothing from the file {file} of the source {source} counts"
    fields = (f"{name} {_convert_tuples(value)}" for name, value in subject.to_json().items())
    return f"{subject.kind} {', '.join(fields)}"


def serialise_decision(decision: Decision, last_applied: int) -> dict[str, Any]:
    """Return `decision` as JSON. `last_applied` is the number of the snapshot's last decision."""
    return {
        "decision": decision.number,
        "kind": decision.kind.value,
        "summary": describe_decision(decision),
        "author": decision.author,
        "time": decision.time,
        "note": decision.note,
        "undone_by": decision.undone_by,
        "is_pending": decision.changed_at > last_applied,
    }


def _format_group(record_keys: Sequence[RecordKey]) -> str:
    first, *others = record_keys
    return format_record_key(first) + (f" (with {_format_record_keys(others)})" if others else "")


def _format_record_keys(record_keys: Sequence[RecordKey]) -> str:
    return ", ".join(map(format_record_key, record_keys))


def _convert_tuples(value: object) -> object:
    """Replace tuples with lists recursively, as in the stored JSON."""
    return list(map(_convert_tuples, value)) if isinstance(value, tuple) else value
