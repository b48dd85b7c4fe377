"""Validates a new decision against the active ones."""

from collections.abc import Sequence

from idr_platform.core.shortest_paths import BipartiteGraph
from idr_platform.errors import IdrError
from idr_platform.store.active_decisions import ActiveDecisions, find_splits
from idr_platform.store.decision_subjects import DecisionKind, MergeSubject, SplitSubject, Subject
from idr_platform.store.journal.decisions import Decision

IRREVERSIBLE_KIND_ERRORS = {
    DecisionKind.ERASE: "An erasure cannot be undone.",
    DecisionKind.UNDO: "That decision is itself an undo. Make the original decision again.",
}


def check_subject(subject: Subject, decisions: Sequence[Decision]) -> None:
    """Raise IdrError if `subject` repeats or contradicts the active `decisions`."""
    active = [decision for decision in decisions if decision.is_active]
    constraints = _list_constraints(subject)
    for decision in active:
        if decision.kind == subject.kind and constraints <= _list_constraints(decision.subject):
            raise IdrError(f"Decision {decision.number} already says so.")
    if isinstance(subject, SplitSubject):
        _check_split(subject, active)
    elif isinstance(subject, MergeSubject):
        merged_records = set(_build_merge_graph(active).find_shortest_paths(subject.record_keys))
        if splits := find_splits(merged_records, merged_records, active):
            raise build_contradiction_error(DecisionKind.SPLIT, [split.number for split in splits])


def build_contradiction_error(kind: DecisionKind, numbers: Sequence[int]) -> IdrError:
    """Return the error for a decision that contradicts the merges or splits with these `numbers`."""
    label = "decisions" if len(numbers) > 1 else "decision"
    relation = "one person" if kind == DecisionKind.MERGE else "different people"
    return IdrError(
        f"By {label} {', '.join(map(str, numbers))}, they are {relation}. "
        f"If that is wrong, undo it first: `idr undo {numbers[-1]}`."
    )


def find_undoable(number: int, decisions: Sequence[Decision]) -> Decision:
    """Return decision `number`. Raises IdrError if it does not exist or cannot be undone."""
    decision = next((decision for decision in decisions if decision.number == number), None)
    if decision is None:
        raise IdrError(f"There is no decision {number}. `idr export decisions` lists them.")
    if decision.kind in IRREVERSIBLE_KIND_ERRORS:
        raise IdrError(IRREVERSIBLE_KIND_ERRORS[decision.kind])
    if decision.undone_by:
        raise IdrError(f"Decision {number} was already undone by decision {decision.undone_by}.")
    if decision.subject is None:
        raise IdrError(f"Decision {number} was about someone who has since been erased.")
    return decision


def _check_split(split: SplitSubject, active: Sequence[Decision]) -> None:
    """Raise IdrError, naming the merges, if a chain of them connects the two groups of `split`."""
    steps = _build_merge_graph(active).find_shortest_paths(split.left)
    record_key = next((record_key for record_key in split.right if record_key in steps), None)
    if record_key is None:
        return
    merge_numbers = []
    while steps[record_key].previous:
        merge_numbers.append(steps[record_key].hub)
        record_key = steps[record_key].previous
    raise build_contradiction_error(DecisionKind.MERGE, sorted(merge_numbers))


def _build_merge_graph(active: Sequence[Decision]) -> BipartiteGraph:
    """Return a graph whose nodes are record keys and whose hubs are the numbers of merges."""
    graph = BipartiteGraph()
    for decision in active:
        if isinstance(decision.subject, MergeSubject):
            for record_key in decision.subject.record_keys:
                graph.add_edge(record_key, decision.number)
    return graph


def _list_constraints(subject: Subject | None) -> set[object]:
    """Return the constraints of `subject`, in a form that does not depend on the order of its operands."""
    constraints = ActiveDecisions()
    constraints.add_subject(subject)
    pairs = map(frozenset, constraints.merges + constraints.splits)
    return {*pairs, *constraints.blocked, *constraints.retracted_records, *constraints.retracted_files}
