"""The stage that writes the table files of a candidate snapshot."""

from dataclasses import dataclass, field

import polars as pl

from idr_platform.pipeline.plan import Plan, compute_settings_fingerprints
from idr_platform.pipeline.record_changes import list_record_changes
from idr_platform.pipeline.stage_reports import StageResult, sum_counts
from idr_platform.pipeline.stages.affected_components import AffectedComponents
from idr_platform.pipeline.stages.ingest import IngestResult
from idr_platform.pipeline.stages.tables import TableRows
from idr_platform.store.counts import compute_counts
from idr_platform.store.history import RECORD_CHANGE_COLUMNS, build_run_times, scan_run_times
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.state import RunMode, SnapshotState
from idr_platform.store.table_files import Rows, TableFileWriter
from idr_platform.store.tables import Table, TableFiles

HISTORY_TABLES = (
    Table.PROFILE_CHANGES,
    Table.RECORD_CHANGES,
    Table.RUN_TIMES,
    Table.QUARANTINE,
)  # a full run appends to these and rewrites the rest


@dataclass(frozen=True)
class ResolvedRun(StageResult):
    """Everything that a run adds to its base snapshot."""

    affected: AffectedComponents
    ingested: IngestResult
    rows: TableRows
    written_files: dict[Table, TableFiles] = field(default_factory=dict)  # partitions write their own rows
    stored_records: pl.DataFrame | None = None  # as in Scope


@dataclass(frozen=True)
class SnapshotResult(StageResult):
    """A snapshot as the result of a stage."""

    snapshot: Snapshot

    @property
    def counts(self) -> dict[str, int]:
        counts = self.snapshot.state.counts
        return {
            "snapshot": self.snapshot.number,
            "records": counts.records,
            "profiles": counts.profiles,
            "without_profile": counts.without_profile,
            "quarantined": counts.quarantined,
        }


def write_candidate(plan: Plan, resolved: ResolvedRun, file_writer: TableFileWriter) -> SnapshotResult:
    """Write the rows of `resolved`, and return the complete snapshot. The manifest is not changed."""
    base, affected, ingested = plan.base, resolved.affected, resolved.ingested
    files = {
        table: table_files
        for table, table_files in (base.tables if base else {}).items()
        if not affected.is_full or table in HISTORY_TABLES
    }
    added: dict[Table, Rows] = {**resolved.rows.added, Table.QUARANTINE: ingested.quarantine}
    if base and ingested.reread_loads:
        retained = base.scan_table(Table.QUARANTINE).filter(~pl.col("load").is_in(ingested.reread_loads))
        files[Table.QUARANTINE] = {}
        added[Table.QUARANTINE] = pl.concat([retained, ingested.quarantine.lazy()])
    for table, table_files in resolved.written_files.items():
        files[table] = files.get(table, {}) | table_files
    if affected.components is not None:
        added[Table.SUPERSEDED] = affected.components.to_frame("component")

    snapshot = Snapshot(
        directory=plan.project.directory,
        number=plan.snapshot_number,
        created=plan.started_at.isoformat(),
        tables=files,
        state=_build_state(plan, resolved),
        checksums=base.checksums if base else {},
    )
    added |= _build_history_rows(plan, resolved, snapshot)
    snapshot = file_writer.write_tables(snapshot, added, resolved.rows.replaced)
    snapshot = file_writer.compact_tables(snapshot, snapshot.state.stored_record_count)
    return SnapshotResult(snapshot.replace_state(counts=compute_counts(snapshot)))


def _build_history_rows(plan: Plan, resolved: ResolvedRun, snapshot: Snapshot) -> dict[Table, Rows]:
    """Return the rows that the run adds to history. `snapshot` has the files that partitions wrote."""
    base = plan.base
    read_loads = [load for key, load in resolved.ingested.loads.items() if load != plan.state.loads.get(key)]
    run_times = build_run_times(plan.snapshot_number, plan.started_at, read_loads)
    changes = pl.DataFrame(schema=RECORD_CHANGE_COLUMNS)
    if base:
        if not base.has_table(Table.RUN_TIMES):
            run_times = pl.concat([scan_run_times(base).collect(), run_times])
        before, after = resolved.stored_records, resolved.rows.added.get(Table.RECORDS)
        changes = list_record_changes(
            base.scan_table(Table.RECORDS) if before is None else before.lazy(),
            snapshot.scan_table(Table.RECORDS) if after is None else after.lazy(),
            resolved.rows.moved_records,
            plan.started_at,
        )
    return {Table.RUN_TIMES: run_times, Table.RECORD_CHANGES: changes}


def _build_state(plan: Plan, resolved: ResolvedRun) -> SnapshotState:
    scope_state, ingested, is_full = resolved.rows.state, resolved.ingested, resolved.affected.is_full
    return SnapshotState(
        salt=scope_state.salt,
        next_serial=scope_state.next_serial,
        next_number=scope_state.next_number,
        matching=scope_state.matching,
        unusable_counts=sum_counts(ingested.unusable_counts, scope_state.unusable_counts),
        scope_record_count=scope_state.record_count,
        device_degree=scope_state.device_degree,
        settings_fingerprints=compute_settings_fingerprints(plan.project),
        loads=ingested.loads,
        last_decision=plan.last_decision,
        stored_record_count=(
            scope_state.record_count if is_full else plan.state.stored_record_count + ingested.record_count
        ),
        mode=RunMode.FULL if is_full else RunMode.INCREMENTAL,
        reason=resolved.affected.reason,
        new_record_count=ingested.record_count,
        attributes=plan.attributes,
    )
