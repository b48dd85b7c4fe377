"""Explains why two records are in one profile, or why they are not."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from idr_platform.core.link_outcomes import ReviewReason
from idr_platform.queries.evidence import EvidenceClass, build_evidence_graph, describe_score
from idr_platform.queries.lineage import describe_decisions, find_decisions
from idr_platform.queries.non_match_reasons import (
    find_non_linking_identifiers,
    find_refusals,
    score_best_pair,
)
from idr_platform.queries.profile_conflicts import find_profile_conflicts
from idr_platform.queries.profile_reader import RECORD_COLUMNS, ProfileReader
from idr_platform.queries.reason_messages import NonMatchReason, explain_reason
from idr_platform.queries.record_refs import format_record_ref, get_record_key
from idr_platform.queries.refs import RefKind, require_unique_ref
from idr_platform.resolution.link.observed import build_link_key_expression
from idr_platform.settings import Settings
from idr_platform.store.journal.decisions import Decision, read_decisions
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table

type Row = dict[str, Any]

# The keys that every chain step and non-match reason has, with None where they do not apply.
DETAIL_KEYS = ("record", "other_record", "type", "value", "probability", "decision")
IDENTIFYING_FIELDS = ("first_name", "last_name", "date_of_birth", "email")


@dataclass(frozen=True)
class _Operand:
    """One of the two REFs, resolved."""

    record: Row | None  # the record that represents the REF
    reader: ProfileReader | None
    signatures: pl.Series  # of its whole profile
    note: str | None  # why it has no profile


def explain_pair(ref: str, other_ref: str, snapshot: Snapshot, settings: Settings) -> dict[str, Any]:
    """Return the document that `idr why --json` prints.

    If `is_same`, it has the `chain` of links between the two REFs. Otherwise it has the `obstacles`, any
    profile `conflict` and the best `score`. An identifier is represented by its oldest record, and a
    profile by its anchor record.
    """
    decisions = read_decisions(snapshot.directory)
    operands = left, right = [_resolve_operand(each, snapshot, settings) for each in (ref, other_ref)]
    is_same = bool(left.reader and right.reader and left.reader.profile_id == right.reader.profile_id)
    explanation: dict[str, Any] = {
        "ends": list(map(_describe_operand, operands)),
        "chain": [],
        "obstacles": [],
        "score": None,
        "conflict": [],
        "is_same": is_same,
    }
    if is_same and left.reader and left.record and right.record:
        explanation["chain"] = _find_chain(left.reader, left.record, right.record, settings, decisions)
    else:
        score = explanation["score"] = score_best_pair(left.signatures, right.signatures, snapshot, settings)
        if left.reader and right.reader:
            profile_ids = left.reader.profile_id, right.reader.profile_id
            [explanation["conflict"]] = find_profile_conflicts([profile_ids], snapshot, settings)
        explanation["obstacles"] = [
            dict.fromkeys(DETAIL_KEYS) | reason | explain_reason(settings=settings, **reason)
            for reason in _find_non_match_reasons(left, right, score, snapshot, settings, decisions)
        ]
    readers = [operand.reader for operand in operands if operand.reader]
    relevant_numbers = {each.number for reader in readers for each in find_decisions(reader, decisions)}
    relevant = [decision for decision in decisions if decision.number in relevant_numbers]
    return explanation | {"decisions": describe_decisions(relevant, snapshot)}


def _resolve_operand(ref: str, snapshot: Snapshot, settings: Settings) -> _Operand:
    ref_match = require_unique_ref(ref, snapshot, settings)
    reader = ProfileReader(ref_match.profile_ids[0], snapshot) if ref_match.profile_ids else None
    if reader:
        reader.prefetch_tables({Table.RECORDS: RECORD_COLUMNS})
    signatures = reader.signatures if reader else pl.Series(ref_match.signatures, dtype=pl.UInt32)
    record_key = ref_match.record or (reader.anchor if reader and ref_match.kind == RefKind.PROFILE else None)
    candidates = pl.DataFrame()
    if record_key:
        source, record_id = record_key
        records = reader.scan_profile(Table.RECORDS) if reader else snapshot.scan_table(Table.RECORDS)
        candidates = records.filter(source=source, record_id=record_id).collect()
    if reader and candidates.is_empty():
        is_matched = pl.col("signature").is_in(ref_match.signatures or signatures.to_list())
        candidates = reader.oldest_records.filter(is_matched)
    record = candidates.row(0, named=True) if candidates.height else None
    return _Operand(record, reader, signatures, ref_match.note)


def _describe_operand(operand: _Operand) -> Row:
    reader = operand.reader
    golden_record = reader.scan_profile(Table.GOLDEN_RECORD).collect().row(0, named=True) if reader else {}
    return {
        "record": operand.record and format_record_ref(operand.record),
        "profile_id": reader and reader.profile_id,
        **{name: golden_record.get(name) for name in IDENTIFYING_FIELDS},
    }


def _find_chain(
    reader: ProfileReader, first: Row, last: Row, settings: Settings, decisions: Sequence[Decision]
) -> list[Row]:
    """Return the steps of the strongest path from the record `first` to the record `last`."""
    if get_record_key(first) == get_record_key(last):
        return []
    graph = build_evidence_graph(reader, settings, decisions)
    start, signature = first["signature"], last["signature"]
    paths = graph.find_shortest_paths([start])
    if signature not in paths:
        return []
    steps = []
    # Two records with one signature are connected by its cheapest hub.
    if signature == start and (hub_costs := graph.hubs[signature]):
        steps.append((first, last, min(hub_costs, key=hub_costs.__getitem__)))
    record = last
    while signature != start:
        _, signature, hub = paths[signature]
        previous_record = (
            first
            if signature == start
            else reader.oldest_records.filter(signature=signature).row(0, named=True)
        )
        steps.insert(0, (previous_record, record, hub))
        record = previous_record
    return [_describe_step(reader, settings, *step) for step in steps]


def _describe_step(
    reader: ProfileReader, settings: Settings, left: Row, right: Row, hub: tuple[Any, ...]
) -> Row:
    evidence_class, *hub_details = hub
    step: Row = dict.fromkeys(DETAIL_KEYS) | {
        "class": evidence_class,
        "record": format_record_ref(left),
        "time": left["time"],
        "other_record": format_record_ref(right),
        "other_time": right["time"],
        "weights": {},
    }
    if evidence_class == EvidenceClass.DECIDED:
        [decision_number] = hub_details
        return step | {"decision": decision_number}
    if evidence_class == EvidenceClass.PROBABILISTIC:
        signature, other_signature = hub_details
        pair = reader.scan_component(Table.SCORED_PAIRS).filter(
            signature=signature, other_signature=other_signature
        )
        return step | describe_score(pair.collect().row(0, named=True))
    type_name, key, *_ = hub_details
    has_key = build_link_key_expression(settings) == key
    links = reader.links.filter(has_key, signature=left["signature"], type=type_name)
    return step | {"type": type_name, "value": links["value"][0]}


def _find_non_match_reasons(
    left: _Operand,
    right: _Operand,
    score: Row | None,
    snapshot: Snapshot,
    settings: Settings,
    decisions: Sequence[Decision],
) -> list[Row]:
    """Return at least one row, each with a `reason` and some of DETAIL_KEYS."""
    reasons = find_refusals(left.reader, right.reader, decisions) if left.reader and right.reader else []
    explained = {(row.get("type"), row.get("value")) for row in reasons}
    non_linking = find_non_linking_identifiers(left.signatures, right.signatures, snapshot, settings)
    reasons += [row for row in non_linking if (row["type"], row["value"]) not in explained]
    for operand in (left, right):
        if operand.note and operand.note not in {row["reason"] for row in reasons}:
            reasons.append(
                {"reason": operand.note, "record": operand.record and format_record_ref(operand.record)}
            )
    if reasons:
        return reasons
    if score is None:
        return [{"reason": NonMatchReason.NOTHING_IN_COMMON}]
    is_below_threshold = score["probability"] < settings.matching.threshold
    reason = ReviewReason.BELOW_THRESHOLD if is_below_threshold else NonMatchReason.NOT_COMPARED
    return [{"reason": reason, **{name: score[name] for name in ("record", "other_record", "probability")}}]
