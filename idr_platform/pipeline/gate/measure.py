"""Computes the metrics of a run from its scope and from existing counts, without scanning the whole store."""

import numpy as np
import polars as pl

from idr_platform.core.link_outcomes import RefusalReason
from idr_platform.core.profile_lifecycle import ProfileChange
from idr_platform.pipeline.gate.freshness import record_deliveries
from idr_platform.pipeline.plan import Plan
from idr_platform.settings import Settings
from idr_platform.settings.rules import list_person_types, list_weak_types
from idr_platform.store.row_selection import is_in_series
from idr_platform.store.run_metrics import RunMetrics
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.state import RunMode
from idr_platform.store.tables import Table

SAMPLED_DEVICE_COUNT = 100  # the degree is computed for the devices with the most signatures


def measure_run(plan: Plan, candidate: Snapshot, changes: pl.DataFrame) -> RunMetrics:
    """Return the metrics of `candidate`. `changes` has this run's rows of the profile_changes table."""
    state, counts, previous = candidate.state, candidate.state.counts, plan.state.metrics
    device_degree = state.device_degree
    if state.mode != RunMode.FULL:
        # The devices outside the scope are unchanged.
        device_degree = max(device_degree, previous.device_degree)
    sources = sorted({load.source for load in state.loads.values()} & set(plan.settings.sources))
    delivering_sources = {source_input.source for source_input in plan.source_inputs}
    return RunMetrics(
        snapshot=candidate.number,
        since=previous.since if plan.base and sources == previous.sources else candidate.number,
        sizes=[(int(size), count) for size, count in counts.sizes.items() if size != "0"],
        revenue=sum(counts.revenue.values()),
        ceiling_refusals=counts.refusals.get(RefusalReason.COMPONENT_CEILING, 0),
        device_degree=device_degree,
        changed_ids=_count_changed_ids(plan.base, changes),
        rows=state.stored_record_count,
        quarantined=counts.quarantined,
        sources=sources,
        deliveries=record_deliveries(previous.deliveries, delivering_sources, plan.started_at),
    )


def compute_max_device_degree(links: pl.DataFrame, settings: Settings) -> int:
    """Return the most distinct values of one person identifier type that occur with one device or cookie.

    `links` has the columns signature, type and identifier.
    """
    links = links.select("signature", "type", "identifier")
    device_links = links.filter(
        pl.col("type").is_in(list_weak_types(settings.types)), pl.col("identifier").is_not_null()
    )
    if device_links.is_empty():
        return 0
    link_counts = pl.DataFrame({"count": np.bincount(device_links["identifier"].to_numpy())})
    devices = link_counts.with_row_index("device").filter(pl.col("count") > 0)
    sampled_devices = devices.top_k(SAMPLED_DEVICE_COUNT, by="count")["device"]
    members = device_links.filter(is_in_series("identifier", sampled_devices)).select(
        "signature", device="identifier"
    )
    person_links = links.filter(is_in_series("signature", members["signature"])).filter(
        pl.col("type").is_in(list_person_types(settings.types))
    )
    degrees = (
        members.join(person_links.drop_nulls(), on="signature")
        .group_by("device", "type")
        .agg(pl.col("identifier").n_unique())
    )
    return degrees.select(pl.col("identifier").max()).item() or 0


def describe_run_context(plan: Plan, changes: pl.DataFrame) -> list[str]:
    """Describe what was different about this run, without personal values. `changes` has change and type."""
    context = [plan.full_run_reason] if plan.full_run_reason and plan.changed_sections else []
    merges = changes.filter(pl.col("change") == ProfileChange.MERGED.value).drop_nulls("type")
    if merges.height:
        type_name, count = merges["type"].value_counts(sort=True).row(0)
        context.append(f"{count:,} of the merges came through `{type_name}`")
    if plan.source_inputs:
        sources = sorted({f"`{source_input.source}`" for source_input in plan.source_inputs})
        context.append(f"new data came from {', '.join(sources)}")
    return context


def _count_changed_ids(base: Snapshot | None, changes: pl.DataFrame) -> int:
    """Count the non-anonymous profiles of `base` in `changes` (change, profile_id, other_profile_id)."""
    is_split = pl.col("change") == ProfileChange.SPLIT.value
    former_id = pl.when(is_split).then("other_profile_id").otherwise("profile_id")
    ids = changes.filter(pl.col("change") != ProfileChange.CREATED.value).select(former_id).to_series()
    if base is None or ids.is_empty():
        return 0
    profiles = base.scan_table(Table.PROFILES).filter(pl.col("size") > 0, is_in_series("profile_id", ids))
    return profiles.select(pl.len()).collect().item()
