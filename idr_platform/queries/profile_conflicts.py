"""Finds conflicts between two whole profiles, however similar two of their records are."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from idr_platform.core.link_outcomes import RefusalReason
from idr_platform.pipeline.stored_signatures import normalise_stored_signatures
from idr_platform.resolution.guard.blocked_values import remove_blocked_values
from idr_platform.resolution.guard.cluster_summary import (
    ClusterSummary,
    PersonDetails,
    build_cluster_summaries,
)
from idr_platform.resolution.guard.merge_rules import PROBABILISTIC_LINK_TYPE, find_refusal_reason
from idr_platform.resolution.guard.shared_values import remove_shared_values
from idr_platform.settings import Settings
from idr_platform.store.active_decisions import load_active_decisions
from idr_platform.store.row_selection import is_in_series
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table

# One row per conflicting `field`, with its `values` and `other_values`. Empty if there is no conflict.
type ProfileConflict = list[dict[str, Any]]

CONFLICT_REASONS = (
    RefusalReason.CONFLICTING_PERSON,
    RefusalReason.PROFILE_LIMIT,
    RefusalReason.UNIQUE_SOURCE,
)
MAX_LISTED_VALUES = 5


class _FieldSummary(NamedTuple):
    summary: ClusterSummary  # restricted to one field
    display_values: list[str]


def find_profile_conflicts(
    pairs: Sequence[Sequence[str]], snapshot: Snapshot, settings: Settings
) -> list[ProfileConflict]:
    """Return the conflict of each pair of profile ids in `pairs`."""
    profile_ids = pl.Series([profile_id for pair in pairs for profile_id in pair], dtype=pl.String)
    memberships = (
        snapshot.scan_table(Table.MEMBERSHIPS)
        .filter(is_in_series("profile_id", profile_ids))
        .select("signature", "profile_id", "first_seen", "records")
        .collect()
    )
    if memberships.is_empty():
        return [[] for _ in pairs]
    is_member = is_in_series("signature", memberships["signature"])
    row_indexes = memberships.select("signature").with_row_index("row").lazy()
    shared_links = snapshot.scan_table(Table.LINKS).filter(is_member, refusal=RefusalReason.SHARED_IDENTIFIER)
    raw, shared = pl.collect_all(
        [
            row_indexes.join(snapshot.scan_table(Table.SIGNATURES).filter(is_member), on="signature").sort(
                "row"
            ),
            shared_links.join(row_indexes, on="signature"),
        ]
    )
    active_decisions, *_ = load_active_decisions(snapshot.directory, 0)
    normalised = normalise_stored_signatures(raw.drop("row", "signature", "component"), settings)
    unblocked, _ = remove_blocked_values(normalised, settings, active_decisions.blocked)
    trusted = remove_shared_values(unblocked, shared.with_columns(signature="row"))
    return compare_profiles(pairs, trusted.hstack(memberships.drop("signature")), settings)


def compare_profiles(
    pairs: Sequence[Sequence[str]], trusted: pl.DataFrame, settings: Settings
) -> list[ProfileConflict]:
    """Return the conflict of each pair of profile ids in `pairs`.

    `trusted` has the profiles' normalised signatures without blocked or shared values, plus the columns
    profile_id, first_seen and records.
    """
    profile_ids, labels = np.unique(trusted["profile_id"].to_numpy(), return_inverse=True)
    summaries_by_label = build_cluster_summaries(trusted, labels, np.arange(trusted.height), [], settings)
    # The rule against bridging two multi-record clusters is no evidence that they are different people.
    summaries = {
        profile_ids[label]: replace(summary, is_multi_record=False)
        for label, summary in summaries_by_label.items()
    }
    birth_dates = dict(
        trusted.select("birth_key", pl.col("date_of_birth").cast(pl.String)).drop_nulls().rows()
    )
    empty = ClusterSummary()
    return [
        _list_conflicting_fields(
            summaries.get(left, empty), summaries.get(right, empty), birth_dates, settings
        )
        for left, right in pairs
    ]


def _list_conflicting_fields(
    left: ClusterSummary, right: ClusterSummary, birth_dates: dict[str, str], settings: Settings
) -> ProfileConflict:
    """If the guards refuse the whole pair, test each field alone to find those that cause the refusal."""
    if not _has_conflict(left, right, settings):
        return []
    left_fields, right_fields = _split_by_field(left, birth_dates), _split_by_field(right, birth_dates)
    return [
        {
            "field": field,
            "values": left_field.display_values[:MAX_LISTED_VALUES],
            "other_values": right_fields[field].display_values[:MAX_LISTED_VALUES],
        }
        for field, left_field in left_fields.items()
        if field in right_fields and _has_conflict(left_field.summary, right_fields[field].summary, settings)
    ]


def _has_conflict(left: ClusterSummary, right: ClusterSummary, settings: Settings) -> bool:
    return find_refusal_reason(left, right, PROBABILISTIC_LINK_TYPE, settings) in CONFLICT_REASONS


def _select_detail(summary: ClusterSummary, field: str) -> _FieldSummary:
    values = sorted({value for details in summary.details if (value := getattr(details, field))})
    details = {PersonDetails()._replace(**{field: value}) for value in values}
    return _FieldSummary(ClusterSummary(details=details), [value.title() for value in values])


def _split_by_field(summary: ClusterSummary, birth_dates: dict[str, str]) -> dict[str, _FieldSummary]:
    """Return a single-field summary per field. `birth_dates` maps comparison keys to display values."""
    return {
        "first_name": _FieldSummary(
            ClusterSummary(names=summary.names), sorted({given.title() for given, _ in summary.names})
        ),
        "middle_name": _select_detail(summary, "middle_key"),
        "gender": _select_detail(summary, "gender_key"),
        "unique_source": _FieldSummary(
            ClusterSummary(unique_sources=summary.unique_sources), sorted(summary.unique_sources)
        ),
        "suffix": _FieldSummary(
            ClusterSummary(suffixes=summary.suffixes), sorted(map(str.title, summary.suffixes))
        ),
        "date_of_birth": _FieldSummary(
            ClusterSummary(birth_dates=summary.birth_dates),
            sorted(birth_dates.get(key, key) for key in summary.birth_dates),
        ),
        **{
            type_name: _FieldSummary(ClusterSummary({type_name: values}), sorted(values))
            for type_name, values in summary.values.items()
        },
    }
