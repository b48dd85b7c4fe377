"""Read the inputs that pass through the registry: mail, webhooks, manual entries and files with look-ups."""

from dataclasses import replace

import polars as pl

from idr_platform.core.findings import Finding
from idr_platform.settings import Project
from idr_platform.sources.file_reader import complete_file_source
from idr_platform.sources.input_names import Origin, build_load_key
from idr_platform.sources.locations.source_file import SourceFile
from idr_platform.sources.registry import payloads, stored_records
from idr_platform.sources.registry.editor import read_registry_state
from idr_platform.sources.registry.entity_assignment import (
    PAYLOAD_COLUMNS,
    REGISTRY_QUARANTINE_COLUMNS,
    AssignedBatch,
    assign_entities,
)
from idr_platform.sources.row_mapping import Batch, concat_batches
from idr_platform.sources.stored_evidence import read_evidence
from idr_platform.store.journal.received import Month
from idr_platform.store.snapshot import read_newest_snapshot
from idr_platform.store.tables import Table


def read_registry_input(project: Project, source_name: str, input_name: str, origin: Origin) -> AssignedBatch:
    """Return the input's rows, assigned to entities by the current registry.

    Includes the input's stored records and quarantined rows whose payloads no longer exist at `origin`.
    """
    source = project.settings.sources[source_name]
    state = read_registry_state(project)
    settings, findings = project.settings, list[Finding]()
    if isinstance(origin, SourceFile):
        completed_source, findings = complete_file_source(origin, source)
        settings = settings.model_copy(update={"sources": settings.sources | {source_name: completed_source}})

    def assign_payloads(rows: pl.DataFrame) -> AssignedBatch:
        last_wins = isinstance(origin, Month)
        return assign_entities(
            rows,
            source_name,
            settings,
            state,
            brand=project.brand,
            file_name=input_name,
            last_wins=last_wins,
        )

    current_payloads = _read_payloads(project, source_name, origin)
    batch, senders = assign_payloads(current_payloads.rows)
    batch = _append_quarantine(batch, current_payloads.unreadable)
    batch = replace(batch, findings=(*findings, *batch.findings))

    snapshot = read_newest_snapshot(project.directory)
    previous_load = snapshot and snapshot.state.loads.get(
        build_load_key(source_name, input_name, is_snapshot=source.snapshot)
    )
    if not snapshot or not previous_load:
        return AssignedBatch(batch, senders)
    is_complete = (isinstance(origin, SourceFile) and not source.key) or (
        source.snapshot and origin is not None
    )
    if is_complete or (previous_load.key != source.key and current_payloads.rows.height):
        return AssignedBatch(batch, senders)

    is_in_load = pl.col("load") == previous_load.number
    stored_quarantine = (
        snapshot.scan_table(Table.QUARANTINE)
        .filter(is_in_load)
        .select(list(REGISTRY_QUARANTINE_COLUMNS))
        .collect()
    )
    if current_payloads.rows.is_empty() and current_payloads.unreadable.is_empty():
        batch = _append_quarantine(batch, stored_quarantine.filter(pl.col("record_id").is_null()))
    pending = stored_records.filter_missing_rows(stored_quarantine.drop_nulls("record_id"), batch)
    # A row whose payload was erased or expired cannot be replayed, so it stays in quarantine.
    batch = _append_quarantine(batch, pending.filter(pl.col("payload").is_null()))
    pending = pending.filter(~stored_records.IS_PLACEHOLDER)
    if pending.height:
        replayed = assign_payloads(pending.select(list(PAYLOAD_COLUMNS)))
        batch, senders = concat_batches([batch, replayed.batch]), pl.concat([senders, replayed.senders])
    stored = stored_records.list_stored_rows(read_evidence(snapshot, is_in_load), stored_quarantine)
    if source.brand_column:
        stored = stored.with_columns(brand=pl.lit(project.brand))
    return AssignedBatch(stored_records.add_stored_rows(batch, stored, source_name, state), senders)


def _read_payloads(project: Project, name: str, origin: Origin) -> payloads.Payloads:
    if origin is None:
        return payloads.from_lines()
    if isinstance(origin, SourceFile):
        return payloads.from_file(project, name, origin)
    if isinstance(origin, Month):
        return payloads.from_journal(project, name, origin)
    return payloads.from_mail(origin)


def _append_quarantine(batch: Batch, rows: pl.DataFrame) -> Batch:
    return replace(batch, quarantine=pl.concat([batch.quarantine, rows], how="diagonal"))
