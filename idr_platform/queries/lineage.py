"""The history of a profile: its former ids, merges, splits, decisions and refused links."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import polars as pl

from idr_platform.core.link_outcomes import MatchStatus
from idr_platform.queries.decision_formatting import serialise_decision
from idr_platform.queries.profile_reader import ProfileReader
from idr_platform.store.decision_subjects import (
    BlockSubject,
    PairSubject,
    RecordKey,
    RetractRecordsSubject,
)
from idr_platform.store.history import scan_profile_changes
from idr_platform.store.journal.decisions import Decision, read_decisions
from idr_platform.store.past_snapshot import PastSnapshot
from idr_platform.store.row_selection import is_in_series
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table


def list_former_ids(profile_ids: Sequence[str], snapshot: Snapshot) -> list[str]:
    """Return the ids that redirect to any of `profile_ids`, directly or transitively."""
    former_ids: list[str] = []
    frontier = list(profile_ids)
    while frontier:
        tombstones = snapshot.scan_table(Table.TOMBSTONES).filter(pl.col("redirect_to").is_in(frontier))
        redirected = set(tombstones.select("profile_id").collect().to_series())
        frontier = sorted(redirected - {*profile_ids, *former_ids})
        former_ids += frontier
    return former_ids


def list_history(profile_ids: Sequence[str], snapshot: Snapshot) -> list[dict[str, Any]]:
    """Return the `profile_changes` rows about `profile_ids`, oldest first, with the run's `time`."""
    is_selected = pl.any_horizontal(pl.col("profile_id", "other_profile_id").is_in(profile_ids))
    changes = scan_profile_changes(snapshot).filter(is_selected).collect()
    rows = changes.sort("snapshot", "change", "profile_id").to_dicts()
    return [row | {"time": row["time"] and row["time"].isoformat()} for row in rows]


def read_known_decisions(snapshot: Snapshot) -> list[Decision]:
    """Return all decisions or, for a PastSnapshot, those that were made by its time."""
    decisions = read_decisions(snapshot.directory)
    return rewind_decisions(decisions, snapshot.time) if isinstance(snapshot, PastSnapshot) else decisions


def rewind_decisions(decisions: Sequence[Decision], time: datetime) -> list[Decision]:
    """Return the `decisions` that were made by `time`, without the effect of later undos."""
    known = {each.number: each for each in decisions if datetime.fromisoformat(each.time) <= time}
    return [each if each.undone_by in known else replace(each, undone_by=None) for each in known.values()]


def list_decided_records(decision: Decision) -> tuple[RecordKey, ...]:
    """Return the records that `decision` merges, splits or retracts."""
    subject = decision.subject
    return subject.record_keys if isinstance(subject, PairSubject | RetractRecordsSubject) else ()


def find_decisions(reader: ProfileReader, decisions: Sequence[Decision]) -> list[Decision]:
    """Return the `decisions` that name one of the profile's records or block one of its identifiers."""
    own_records = reader.find_signatures([key for each in decisions for key in list_decided_records(each)])
    own_identifiers = set()
    if any(isinstance(decision.subject, BlockSubject) for decision in decisions):
        own_identifiers = set(reader.links.select(pl.format("{}:{}", "type", "value")).to_series())
    return [
        decision
        for decision in decisions
        if any(record_key in own_records for record_key in list_decided_records(decision))
        or (isinstance(decision.subject, BlockSubject) and decision.subject.identifier in own_identifiers)
    ]


def describe_decisions(decisions: Sequence[Decision], snapshot: Snapshot) -> list[dict[str, Any]]:
    """Serialise `decisions`, marking those that `snapshot` has not applied as pending."""
    return [serialise_decision(decision, snapshot.state.last_decision) for decision in decisions]


def list_refused_links(reader: ProfileReader) -> pl.DataFrame:
    """Return the refused links and unlinked matches between the profile and other profiles.

    The columns are source and record_id (the profile's own record), other_source, other_record_id, reason,
    type, value, probability and other_profile_id.
    """
    own_key, other_key = ["source", "record_id"], ["other_source", "other_record_id"]
    refused_links = reader.scan_component(Table.CONFLICTS).select(
        *own_key, *other_key, "reason", "type", "value"
    )
    unlinked_matches = (
        reader.scan_component(Table.SCORED_PAIRS)
        .filter(pl.col("status") != MatchStatus.LINKED)
        .select(*own_key, *other_key, "reason", "probability")
    )
    pairs = pl.concat(pl.collect_all([refused_links, unlinked_matches]), how="diagonal_relaxed")

    records = reader.scan_component(Table.RECORDS).select(*own_key, "profile_id")
    is_paired = is_in_series("record_id", pl.concat([pairs["record_id"], pairs["other_record_id"]]))
    members = (records.filter(is_paired) if pairs.height else records.clear()).drop_nulls().collect()
    pairs = pairs.join(members, on=own_key).join(members.select(pl.all().name.prefix("other_")), on=other_key)

    # A pair is stored in one direction only, and the profile can be at either end.
    to_other = {name: f"other_{name}" for name in (*own_key, "profile_id")}
    reversed_pairs = pairs.rename(to_other | {other: name for name, other in to_other.items()})
    return (
        pl.concat([pairs, reversed_pairs.select(pairs.columns)])
        .filter(pl.col("profile_id") == reader.profile_id, pl.col("other_profile_id") != reader.profile_id)
        .drop("profile_id")
        .sort("other_profile_id", pl.col("reason").cast(pl.String), *own_key, *other_key)
    )
