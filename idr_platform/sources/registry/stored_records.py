"""Reassign stored records whose payloads no longer exist, so that registry changes still apply to them.

A payload disappears when its file or mail is deleted, or when it expires from the journal.
"""

from dataclasses import replace

import polars as pl

from idr_platform.core.columns import RECORD_COLUMNS
from idr_platform.sources.evidence import STORED_RECORD_COLUMNS, Evidence
from idr_platform.sources.record_versions import RecordStatus
from idr_platform.sources.registry.entity_assignment import (
    REGISTRY_QUARANTINE_COLUMNS,
    add_entity_columns,
    list_record_ids,
)
from idr_platform.sources.registry.state import RegistryState
from idr_platform.sources.row_mapping import Batch

# Starts the payload of a quarantined record whose original payload was deleted. Its row is still stored.
PLACEHOLDER_PREFIX = '{"$stored":'
IS_PLACEHOLDER = pl.col("payload").str.starts_with(PLACEHOLDER_PREFIX)


def filter_missing_rows(rows: pl.DataFrame, batch: Batch) -> pl.DataFrame:
    """Return the `rows` whose `record_id` is in neither the rows nor the quarantine of `batch`."""
    return rows.filter(~pl.col("record_id").is_in(list_record_ids(batch).implode()))


def list_stored_rows(stored: Evidence, quarantine: pl.DataFrame) -> pl.DataFrame:
    """Return the last version of each stored record that is not removed, or has a placeholder in
    `quarantine`.

    The result has the columns of `Batch.rows`.
    """
    placeholder_ids = quarantine.filter(IS_PLACEHOLDER)["record_id"]
    rows = stored.to_rows().filter(pl.col("version") == pl.col("version").max().over("record_id"))
    rows = rows.filter(
        pl.col("status").ne_missing(RecordStatus.REMOVED)
        | pl.col("record_id").is_in(placeholder_ids.implode())
    )
    return rows.drop(set(STORED_RECORD_COLUMNS) - set(RECORD_COLUMNS))


def add_stored_rows(batch: Batch, stored: pl.DataFrame, source_name: str, state: RegistryState) -> Batch:
    """Add the `stored` rows that `batch` lacks, each with its stored `entity_id` resolved again."""
    rows, quarantine_parts = filter_missing_rows(stored, batch), [batch.quarantine]
    if source_name in state.settings.sources:
        placeholders = rows.with_columns(
            payload=pl.struct(pl.struct(pl.all()).alias("$stored")).struct.json_encode()
        )
        rows = add_entity_columns(
            rows,
            [state.resolve_entity(entity_id or "") for entity_id in rows["entity_id"]],
            source_name,
            state,
        )
        origins = placeholders.with_columns(rows["reason"], line=pl.lit(None, pl.Int64))
        quarantine_parts.append(origins.drop_nulls("reason").select(list(REGISTRY_QUARANTINE_COLUMNS)))
        rows = rows.filter(pl.col("reason").is_null()).drop("reason")
    return replace(
        batch, rows=pl.concat([batch.rows, rows], how="diagonal"), quarantine=pl.concat(quarantine_parts)
    )
