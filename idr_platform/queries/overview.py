"""The metrics of the overview page: counts, trend, recent runs and outliers."""

import math
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from idr_platform.core.link_outcomes import RefusalReason
from idr_platform.pipeline.gate.evaluation import explain_hold
from idr_platform.queries.search import list_profile_summaries
from idr_platform.settings import Project
from idr_platform.store.journal.runs import Run, RunMetricsRepository, RunRepository
from idr_platform.store.row_selection import is_in_series
from idr_platform.store.run_metrics import CheckLevel
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table

MAX_OUTLIER_COUNT = 6
MAX_RUN_COUNT = 8
CANDIDATE_VALUE_COUNT = 300  # profiles are counted only for the values with the most signatures


def describe_counts(snapshot: Snapshot) -> dict[str, Any]:
    """Return the stored counts, plus `visitors`, `dedup_rate` and `revenue_per_profile`."""
    counts = snapshot.state.counts
    assigned_count = counts.records - counts.without_profile
    anonymous_count = counts.sizes.get("0", 0)
    identified_count = counts.profiles - anonymous_count  # the profiles that the gate counts
    return asdict(counts) | {
        "visitors": anonymous_count,
        "dedup_rate": 1 - counts.profiles / assigned_count if assigned_count else 0,
        "revenue_per_profile": {
            currency: total / identified_count
            for currency, total in counts.revenue.items()
            if identified_count
        },
    }


def describe_trend(snapshot: Snapshot) -> dict[str, Any]:
    """Return `rows` for `snapshot` and a sample of older ones, with profile counts in size `bands`."""
    with RunMetricsRepository.open(snapshot.directory) as repository:
        earlier = repository.sample_metrics(1, snapshot.number, datetime.min.replace(tzinfo=UTC))
    history = [replace(snapshot.state.metrics, snapshot=snapshot.number), *earlier]
    history = history[:: math.ceil(len(history) / MAX_RUN_COUNT)]
    histograms = [metrics.build_histogram() for metrics in history]
    bands = sorted(set().union(*histograms), key=lambda band: int(band.partition("-")[0]))
    rows = [
        {
            "snapshot": metrics.snapshot,
            "profiles": metrics.profile_count,
            "largest": metrics.max_size,
            "counts": [histogram.get(band, 0) for band in bands],
        }
        for metrics, histogram in zip(history, histograms, strict=True)
    ]
    return {"bands": bands, "rows": rows}


def list_runs(directory: Path) -> list[Run]:
    """Return the last MAX_RUN_COUNT runs, newest first."""
    with RunRepository.open(directory) as runs:
        return runs.list_recent_runs(MAX_RUN_COUNT)


def describe_held_snapshot(snapshot: Snapshot) -> dict[str, Any]:
    """Return the number, hold `reasons`, likely `cause` and `counts` of a held `snapshot`."""
    return {
        "snapshot": snapshot.number,
        "reasons": [
            result.summary for result in snapshot.state.check_results if result.level == CheckLevel.HOLD
        ],
        "cause": explain_hold(snapshot),
        "counts": snapshot.state.counts,
    }


def describe_outliers(_: Project, snapshot: Snapshot) -> dict[str, Any]:
    """Return the most `shared` identifiers and the `largest` profiles."""
    return {"shared": list_most_shared_identifiers(snapshot), "largest": list_largest_profiles(snapshot)}


def list_largest_profiles(snapshot: Snapshot) -> list[dict[str, Any]]:
    """Return the summary and `size` of each of the largest profiles."""
    profiles = snapshot.scan_table(Table.PROFILES).select("profile_id", "size", "records")
    largest = (
        profiles.sort("size", "records", "profile_id", descending=True).head(MAX_OUTLIER_COUNT).collect()
    )
    summaries = list_profile_summaries(largest["profile_id"].to_list(), snapshot)
    return [summary | {"size": size} for summary, size in zip(summaries, largest["size"], strict=True)]


def list_most_shared_identifiers(snapshot: Snapshot) -> list[dict[str, Any]]:
    """Return `type`, `value`, `records`, `refusal` and `profiles` of the identifiers in the most profiles."""
    links = snapshot.scan_table(Table.LINKS).filter(pl.col("refusal").ne_missing(RefusalReason.BLOCKED_VALUE))
    by_frequency = links.group_by("value").len().sort("len", "value", descending=True)
    candidate_values = by_frequency.head(CANDIDATE_VALUE_COUNT).collect()["value"]
    candidates = links.filter(is_in_series("value", candidate_values)).collect()
    memberships = snapshot.scan_table(Table.MEMBERSHIPS).filter(
        is_in_series("signature", candidates["signature"])
    )
    return (
        candidates.drop("records")
        .join(memberships.select("signature", "profile_id", "records").collect(), on="signature")
        .group_by(pl.col("type").cast(pl.String), "value")
        .agg(
            pl.col("records").sum(),
            pl.col("refusal").drop_nulls().first(),
            profiles=pl.col("profile_id").drop_nulls().n_unique(),
        )
        .filter(pl.col("profiles") > 1)
        .sort("profiles", "records", "type", "value", descending=[True, True, False, False])
        .head(MAX_OUTLIER_COUNT)
        .to_dicts()
    )
