"""Rebuilds the profiles of an earlier time from the records, memberships and decisions of that time."""

from datetime import datetime

import duckdb
import polars as pl

from idr_platform.core.formatting import format_count
from idr_platform.core.profile_lifecycle import ProfileChange
from idr_platform.errors import IdrError
from idr_platform.pipeline.memory_estimate import estimate_run_bytes, get_memory_budget
from idr_platform.pipeline.plan import Plan
from idr_platform.pipeline.stages.affected_components import AffectedComponents
from idr_platform.pipeline.stages.deterministic import connect_signatures, link_signatures, normalise_scope
from idr_platform.pipeline.stages.ingest import read_inputs
from idr_platform.pipeline.stages.scope import Scope
from idr_platform.queries.lineage import rewind_decisions
from idr_platform.resolution.golden.record import build_golden_records
from idr_platform.resolution.golden.revenue import compute_revenue
from idr_platform.settings import Project
from idr_platform.sources.evidence import Evidence
from idr_platform.sources.record_versions import assign_record_status
from idr_platform.store.active_decisions import ActiveDecisions, partition_decisions
from idr_platform.store.history import (
    check_history_covers,
    scan_past_records,
    scan_profile_changes,
    scan_run_times,
)
from idr_platform.store.journal.decisions import read_decisions
from idr_platform.store.past_snapshot import PastSnapshot
from idr_platform.store.snapshot import Snapshot, read_current_snapshot
from idr_platform.store.sql import connect_snapshot
from idr_platform.store.tables import Table

UNASSIGNED_REASON = "unassigned"  # history does not record why an event had no profile


def connect_as_of(project: Project, table: str, time: datetime) -> duckdb.DuckDBPyConnection:
    """Return a connection in which `table`, which is `keyring` or `traits`, has its rows of `time`."""
    if table not in ("keyring", "traits"):
        raise IdrError(f"--as-of applies to keyring and traits, not to {table}.")
    snapshot = read_current_snapshot(project.directory)
    if table == "traits":
        return connect_snapshot(build_past_snapshot(project, snapshot, time), [table])
    check_history_covers(snapshot, time)
    literal = f"TIMESTAMPTZ '{time.isoformat()}'"
    return connect_snapshot(snapshot, ["profile_history"]).execute(
        f"""CREATE VIEW keyring AS SELECT source, record_id, profile_id FROM profile_history
        WHERE valid_from <= {literal} AND (valid_to IS NULL OR valid_to > {literal})"""
    )


def build_past_snapshot(project: Project, snapshot: Snapshot, time: datetime) -> PastSnapshot:
    """Return the state of `snapshot` at `time`. Golden records follow the current settings of `project`.

    Raises IdrError if history starts after `time`, or if the records exceed the memory budget.
    """
    check_history_covers(snapshot, time)
    known_decisions = rewind_decisions(read_decisions(snapshot.directory), time)
    decisions, _, last_decision = partition_decisions(known_decisions, 0)
    plan = Plan(
        project, snapshot, snapshot.number, time, [], decisions, ActiveDecisions(), last_decision, None, False
    )
    if (required_bytes := estimate_run_bytes(plan, is_full=True)) > get_memory_budget(plan.settings):
        raise IdrError(
            f"--as-of rebuilds {format_count(snapshot.state.stored_record_count, 'record')} in memory, which "
            f"needs about {required_bytes / 1e9:.1f} GB. Raise `memory_gb`, or query `profile_history`."
        )
    frames = _build_profile_tables(plan, _load_past_scope(plan, snapshot))
    # Scores and refusals have no history.
    frames |= {
        table: snapshot.scan_table(table).clear().collect() for table in (Table.SCORED_PAIRS, Table.CONFLICTS)
    }
    run_times = scan_run_times(snapshot).filter(pl.col("time") <= time).collect()
    changes = scan_profile_changes(snapshot).filter(pl.col("time") <= time).drop("time").collect()
    frames |= {
        Table.RUN_TIMES: run_times,
        Table.PROFILE_CHANGES: changes,
        Table.TOMBSTONES: _derive_tombstones(changes, frames[Table.PROFILES]),
    }
    return PastSnapshot(
        snapshot.directory, snapshot.number, snapshot.created, {}, snapshot.state, time=time, frames=frames
    )


def _load_past_scope(plan: Plan, snapshot: Snapshot) -> Scope:
    """Return the records that were current at `plan.started_at`. No signature is in two profiles."""
    records = scan_past_records(snapshot, plan.started_at).drop("component").collect()
    pair = ["signature", "profile_id"]
    pairs = records.select(pair).unique().with_row_index("index")
    stored_signatures = snapshot.scan_table(Table.SIGNATURES).collect()
    signatures = pairs.select("signature").join(stored_signatures, on="signature", maintain_order="left")
    indexes = records.select(pair).join(pairs, on=pair, nulls_equal=True, maintain_order="left")["index"]
    evidence = Evidence(records.with_columns(signature=indexes), signatures.drop("signature", "component"))
    files = {load.number: load.file for load in snapshot.state.loads.values()}
    records, duplicates = assign_record_status(evidence, None, files)
    return Scope(
        AffectedComponents("an earlier time is rebuilt"),
        read_inputs(plan, []),
        records.filter(pl.col("status").is_null()),
        evidence.signatures,
        duplicates.clear(),
    )


def _build_profile_tables(plan: Plan, scope: Scope) -> dict[Table, pl.DataFrame]:
    """Return the stored tables that describe the profiles in the `profile_id` column of `scope.records`."""
    normalised = normalise_scope(plan, scope)
    links = link_signatures(plan, scope, normalised)
    profiles = (
        normalised.records.drop_nulls("profile_id")
        .group_by("profile_id")
        .agg(records=pl.len())
        .with_row_index("profile")
    )
    profile_indexes = profiles.select("profile", "profile_id")
    records = normalised.records.join(profile_indexes, on="profile_id", how="left", maintain_order="left")
    signatures = normalised.signatures
    signatures = signatures.hstack(records.select("profile", "profile_id")[signatures["first_row"]])
    golden = build_golden_records(signatures.drop_nulls("profile"), profile_indexes, plan.settings)
    components = connect_signatures(plan, normalised, links).labels
    tables = {
        Table.RECORDS: records,
        Table.PROFILES: profiles.with_columns(confidence=pl.lit(None, pl.Float64)),
        Table.LINKS: links.links.with_columns(records=signatures["records"][links.links["signature"]]),
        Table.MEMBERSHIPS: signatures.filter(pl.col("records") > 0).select(
            "signature",
            "source",
            "records",
            "profile_id",
            "first_seen",
            last_seen="time",
            reason=pl.when(pl.col("profile_id").is_null()).then(pl.lit(UNASSIGNED_REASON)),
        ),
        Table.GOLDEN_RECORD: golden.record,
        Table.GOLDEN_ORIGINS: golden.origins,
        Table.FIELD_CONFLICTS: golden.conflicts,
        Table.REVENUE: compute_revenue(records, normalised.signatures, components),
    }
    return {
        table: rows.drop("profile", strict=False).with_columns(component=pl.lit(0, pl.UInt32))
        for table, rows in tables.items()
    }


def _derive_tombstones(changes: pl.DataFrame, profiles: pl.DataFrame) -> pl.DataFrame:
    """Return profile_id, redirect_to and reason for the ids that `changes` ended and `profiles` lacks."""
    return (
        changes.filter(pl.col("change").is_in([ProfileChange.MERGED.value, ProfileChange.EMPTIED.value]))
        .sort("snapshot")
        .unique("profile_id", keep="last")
        .join(profiles, on="profile_id", how="anti")
        .select("profile_id", redirect_to="other_profile_id", reason="change")
    )
