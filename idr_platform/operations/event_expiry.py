"""Expires events by resolving the store again without them.

If that would move a remaining record to another profile, its component retains more of its expired events and
the resolution is repeated. The published snapshot therefore equals a rebuild and keeps every surviving id.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import NamedTuple

import polars as pl

from idr_platform.errors import IdrError
from idr_platform.operations.retention_exemptions import (
    RetentionLevel,
    find_supporting_components,
    rank_exemptions,
    select_retained_records,
)
from idr_platform.pipeline.executor import Executor
from idr_platform.pipeline.expiry_filter import is_before
from idr_platform.pipeline.plan import Plan
from idr_platform.pipeline.stages.publish import evaluate_candidate
from idr_platform.resolution.cluster.profile_ids import ANCHOR_KEY
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS
from idr_platform.store.history import scan_record_changes
from idr_platform.store.journal.runs import RunStatus
from idr_platform.store.run_history import record_run
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table
from idr_platform.store.writer import StoreWriter

# Twice the number of levels, because retaining more in one component can affect another via a shared value.
MAX_ATTEMPTS = 2 * len(RetentionLevel)


class ExpiryCounts(NamedTuple):
    deleted_count: int
    retained_count: int  # expired, but exempt


@dataclass(frozen=True)
class FilteredSnapshot(Snapshot):
    """A view of a snapshot that has only `records` and their signatures."""

    records: pl.LazyFrame = field(kw_only=True)

    def scan_table(self, table: Table, record_ids: pl.Series | None = None) -> pl.LazyFrame:
        if table == Table.RECORDS:
            return self.records
        rows = super().scan_table(table)
        return rows.join(self.records, on="signature", how="semi") if table == Table.SIGNATURES else rows


def expire_events(
    writer: StoreWriter,
    plan: Plan,
    base: Snapshot,
    cutoff: datetime,
    previous_cutoffs: Mapping[str, datetime | None],
) -> ExpiryCounts:
    """Delete the events before `cutoff` from the sources in `previous_cutoffs`.

    If any event has expired since its source's previous cutoff, publishes a snapshot and deletes all others.
    """
    is_expired = pl.col("source").is_in(list(previous_cutoffs)) & is_before(cutoff)
    is_new = pl.any_horizontal(
        False,
        *(
            (pl.col("source") == source) & (~is_before(previous) if previous else True)
            for source, previous in previous_cutoffs.items()
        ),
    )
    records = base.scan_table(Table.RECORDS)
    if records.filter(is_expired, is_new).head(1).collect().is_empty():
        return ExpiryCounts(0, 0)
    expired = records.filter(is_expired).collect()
    ranked = rank_exemptions(expired, base, plan)
    escalated_components = pl.Series(dtype=expired.schema["component"])
    for _ in range(MAX_ATTEMPTS):
        retained = select_retained_records(ranked, escalated_components)
        remaining = pl.concat([records.filter(~is_expired), retained.lazy()])
        filtered_plan = replace(plan, base=FilteredSnapshot(**vars(base), records=remaining))
        candidate = Executor(filtered_plan, writer).build_candidate()
        if candidate.moved_records.is_empty():
            deleted = expired.join(retained, on=RECORD_KEY_COLUMNS, how="anti")
            _publish_candidate(writer, filtered_plan, candidate.snapshot, deleted)
            return ExpiryCounts(deleted.height, retained.height)
        writer.delete_unreferenced_files()
        moved_records = candidate.moved_records.select(RECORD_KEY_COLUMNS)
        supporting_components = find_supporting_components(moved_records, base, plan.settings)
        escalated_components = pl.concat([escalated_components, supporting_components])
    raise IdrError(
        "No event was expired, as profiles change even if all are retained. Run `idr run --full` first."
    )


def _publish_candidate(writer: StoreWriter, plan: Plan, candidate: Snapshot, deleted: pl.DataFrame) -> None:
    """Publish `candidate` as the only snapshot. `deleted` has the columns source, record_id and load."""
    snapshot = evaluate_candidate(plan, candidate).snapshot
    deleted_counts = dict(deleted["load"].value_counts().rows())
    snapshot = snapshot.replace_state(
        # The store is meant to shrink, so the gate must not compare later runs with earlier ones.
        metrics=replace(snapshot.state.metrics, since=snapshot.number),
        check_results=[],
        loads={
            key: replace(load, expired_count=load.expired_count + deleted_counts.get(load.number, 0))
            for key, load in snapshot.state.loads.items()
        },
    )
    # A record id may be an order number, so it is deleted from the history too.
    replaced = {
        table: _clear_record_ids(snapshot.scan_table(table), key_columns, deleted)
        for table, key_columns in (
            (Table.PROFILE_CHANGES, RECORD_KEY_COLUMNS),
            (Table.TOMBSTONES, ANCHOR_KEY),
        )
    }
    # A record that still has another version keeps its history.
    ended = deleted.lazy().join(snapshot.scan_table(Table.RECORDS), on=RECORD_KEY_COLUMNS, how="anti")
    replaced[Table.RECORD_CHANGES] = scan_record_changes(snapshot).join(
        ended, on=RECORD_KEY_COLUMNS, how="anti"
    )
    snapshot = writer.write_tables(snapshot, replaced=replaced)
    writer.publish_snapshot(snapshot, retained_count=1)
    record_run(snapshot.directory, plan.started_at, RunStatus.PUBLISHED, snapshot)


def _clear_record_ids(rows: pl.LazyFrame, key_columns: list[str], deleted: pl.DataFrame) -> pl.LazyFrame:
    """Null the record id in `rows` where `key_columns` (a source and a record id) name a `deleted` record."""
    _, record_id_column = key_columns
    deleted_keys = deleted.lazy().select(RECORD_KEY_COLUMNS).unique().with_columns(is_deleted=True)
    joined = rows.join(deleted_keys, left_on=key_columns, right_on=RECORD_KEY_COLUMNS, how="left")
    return joined.with_columns(pl.when(pl.col("is_deleted").is_null()).then(record_id_column)).drop(
        "is_deleted"
    )
