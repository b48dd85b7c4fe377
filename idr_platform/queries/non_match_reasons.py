"""Finds why two profiles are not merged, and how similar they are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from idr_platform.core.link_outcomes import RefusalReason
from idr_platform.queries.evidence import describe_score
from idr_platform.queries.lineage import list_refused_links
from idr_platform.queries.profile_reader import ProfileReader
from idr_platform.queries.reason_messages import NonMatchReason
from idr_platform.queries.record_refs import format_record_ref
from idr_platform.resolution.link.observed import build_link_key_expression
from idr_platform.settings import Settings
from idr_platform.store.active_decisions import find_splits
from idr_platform.store.decision_subjects import SplitSubject
from idr_platform.store.journal.decisions import Decision
from idr_platform.store.row_selection import is_in_series
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table

MAX_SCORED_SIGNATURES = 30  # per profile


def find_refusals(
    left: ProfileReader, right: ProfileReader, decisions: Sequence[Decision]
) -> list[dict[str, Any]]:
    """Return the split decisions between two profiles, then one row per refusal reason and value."""
    split_records = [
        record_key
        for decision in decisions
        if isinstance(decision.subject, SplitSubject) and decision.is_active
        for record_key in decision.subject.record_keys
    ]
    left_records, right_records = (set(reader.find_signatures(split_records)) for reader in (left, right))
    splits = find_splits(left_records, right_records, decisions)
    refusals: list[dict[str, Any]] = [
        {"reason": RefusalReason.KEPT_APART, "decision": each.number} for each in splits
    ]

    refused_links = list_refused_links(left).filter(other_profile_id=right.profile_id)
    for row in refused_links.filter(pl.struct("reason", "type", "value").is_first_distinct()).to_dicts():
        details = {
            "record": format_record_ref(row),
            "other_record": format_record_ref(row, "other_"),
            **{name: row[name] for name in ("reason", "type", "value", "probability")},
        }
        if row["reason"] != RefusalReason.KEPT_APART or not splits:
            refusals.append(details)
        elif "record" not in refusals[0]:
            # The first link that a split refused completes the row of that split.
            refusals[0] |= details
        else:
            refusals.append(details | {"decision": splits[0].number})
    return refusals


def find_non_linking_identifiers(
    left_signatures: pl.Series, right_signatures: pl.Series, snapshot: Snapshot, settings: Settings
) -> list[dict[str, Any]]:
    """Return the `type` and `value` of each common identifier, and the `reason` that it did not link."""
    left, right = (
        links.with_columns(build_link_key_expression(settings))
        for links in _read_signature_groups(snapshot, Table.LINKS, left_signatures, right_signatures)
    )
    common = left.join(right, on=["type", "key"], how="semi").unique(["type", "key"]).sort("type", "key")
    identifiers = []
    for type_name, value, refusal in common.select("type", "value", "refusal").iter_rows():
        rule = settings.types.get(type_name)
        if rule is None or not rule.enabled:
            reason = NonMatchReason.TYPE_DISABLED
        else:
            reason = refusal or (
                NonMatchReason.REQUIRES_MORE if rule.requires else NonMatchReason.OTHER_HOLDER
            )
        identifiers.append({"reason": reason, "type": type_name, "value": value})
    return identifiers


def score_best_pair(
    left_signatures: pl.Series, right_signatures: pl.Series, snapshot: Snapshot, settings: Settings
) -> dict[str, Any] | None:
    """Return `record`, `other_record`, `probability` and `weights` of the most probable pair.

    Returns None if either group has no match record, or the snapshot has no model.
    """
    if not snapshot.has_table(Table.MATCH_RECORDS):
        return None
    left, right = (
        match_records.sort("source", "record_id").head(MAX_SCORED_SIGNATURES)
        for match_records in _read_signature_groups(
            snapshot, Table.MATCH_RECORDS, left_signatures, right_signatures
        )
    )
    if left.is_empty() or right.is_empty():
        return None
    # The matcher is slow to import, and most explanations do not need it.
    from idr_platform.pipeline.stored_model import read_model
    from idr_platform.resolution.match.comparisons import compare_pairs
    from idr_platform.resolution.match.features import Features
    from idr_platform.resolution.match.pairs import build_score_frame
    from idr_platform.resolution.match.scoring import compute_match_weights

    if (model := read_model(snapshot)) is None:
        return None
    match_records = pl.concat([left, right]).drop("component")
    features = Features(match_records)
    # The cross product, as row indexes of `match_records`.
    left_indexes = np.repeat(np.arange(left.height), right.height)
    right_indexes = np.tile(np.arange(right.height), left.height) + left.height
    levels = compare_pairs(features, left_indexes, right_indexes, model)
    weights = compute_match_weights(
        features, left_indexes, right_indexes, levels, model, settings.matching.weights
    )
    scores = build_score_frame(weights, len(left_indexes), model, settings)
    best = scores["probability"].arg_max() or 0
    return {
        "record": format_record_ref(match_records.row(int(left_indexes[best]), named=True)),
        "other_record": format_record_ref(match_records.row(int(right_indexes[best]), named=True)),
        **describe_score(scores.row(best, named=True)),
    }


def _read_signature_groups(snapshot: Snapshot, table: Table, *groups: pl.Series) -> list[pl.DataFrame]:
    """Return the rows of `table` for each series of signatures in `groups`, with one scan."""
    rows = snapshot.scan_table(table).filter(is_in_series("signature", pl.concat(groups))).collect()
    return [rows.filter(is_in_series("signature", signatures)) for signatures in groups]
