"""Convert payloads to records with an entity. Files, mail, webhooks and manual entries all use this."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from idr_platform.settings import Settings
from idr_platform.settings.sources import to_column_list
from idr_platform.sources.file_reader import build_read_request
from idr_platform.sources.readers.json_lines import parse_lines
from idr_platform.sources.readers.table import LINE, PAYLOAD, ReadRequest
from idr_platform.sources.record_ids import build_content_ids
from idr_platform.sources.registry.lookups import find_entities, find_senders
from idr_platform.sources.registry.state import LookupResult, RegistryState
from idr_platform.sources.row_mapping import Batch, map_rows

PAYLOAD_COLUMNS = {"line": pl.Int64(), "payload": pl.String()}  # each payload is a JSON object on one line
REGISTRY_QUARANTINE_COLUMNS = {
    "line": pl.Int64(),
    "record_id": pl.String(),
    "reason": pl.String(),
    "payload": pl.String(),
}


class AssignedBatch(NamedTuple):
    batch: Batch  # its quarantine has REGISTRY_QUARANTINE_COLUMNS
    senders: pl.DataFrame  # `record_id` and `sender`, for both assigned and quarantined records


def list_record_ids(batch: Batch) -> pl.Series:
    """Return the non-null record ids in the rows and the quarantine of an AssignedBatch's `batch`."""
    return pl.concat([batch.rows["record_id"], batch.quarantine["record_id"]]).drop_nulls()


def build_payload_request(source_name: str, settings: Settings) -> ReadRequest:
    """Return a request for the columns that the source's mapping and its look-ups read."""
    look_ups = settings.registry.sources.get(source_name, [])
    columns = [column for look_up in look_ups for column in to_column_list(look_up.columns)]
    return build_read_request(settings.sources[source_name], columns)


def assign_entities(
    payloads: pl.DataFrame,
    source_name: str,
    settings: Settings,
    state: RegistryState,
    *,
    brand: str,
    file_name: str = "",
    last_wins: bool = False,
) -> AssignedBatch:
    """Map `payloads` (line, payload) to rows with an `entity_id`, and quarantine those without an entity.

    A source without look-ups needs no entity. With `last_wins`, a payload replaces earlier ones with the same
    record id.
    """
    source, look_ups = settings.sources[source_name], settings.registry.sources.get(source_name)
    table = parse_lines(payloads["payload"], build_payload_request(source_name, settings), first_line=0)
    mapped = map_rows(table.frame, source, file_name=file_name)
    frame = table.frame.filter(~pl.col(LINE).is_in(mapped.list_dropped_lines().implode()))
    rows = (
        mapped.rows
        if source.key
        else mapped.rows.with_columns(record_id=build_content_ids(frame.select(PAYLOAD)))
    )
    if source.line_items:
        frame = frame.with_columns(pl.all().forward_fill().backward_fill().over(pl.lit(rows["record_id"])))
    if last_wins:
        is_last = rows["record_id"].is_last_distinct()
        frame, rows = frame.filter(is_last), rows.filter(is_last)

    quarantine_parts = [pl.DataFrame(schema=REGISTRY_QUARANTINE_COLUMNS), table.quarantine, mapped.quarantine]
    senders = rows.select("record_id", sender=find_senders(frame, look_ups or []))
    if look_ups is not None:
        rows = add_entity_columns(rows, find_entities(frame, look_ups, state), source_name, state)
        is_quarantined = pl.col("reason").is_not_null()
        if source.brand_column:
            # Another brand's row is dropped later, and must not be kept in this brand's quarantine.
            is_quarantined &= pl.col("brand").str.to_lowercase().eq_missing(brand.lower())
        origins = rows.with_columns(line=frame[LINE], payload=frame[PAYLOAD])
        rows = rows.filter(~is_quarantined).drop("reason")
        # A quarantined id removes its stored record, so omit the id if another of its rows has an entity.
        unassigned_id = pl.when(~pl.col("record_id").is_in(rows["record_id"].implode())).then("record_id")
        quarantine_parts.append(
            origins.filter(is_quarantined)
            .with_columns(unassigned_id)
            .select(list(REGISTRY_QUARANTINE_COLUMNS))
        )
    quarantine = pl.concat(quarantine_parts, how="diagonal").sort("line")
    quarantine = quarantine.with_columns(line=payloads["line"].gather(quarantine["line"]))
    return AssignedBatch(replace(mapped, rows=rows, quarantine=quarantine), senders)


def add_entity_columns(
    rows: pl.DataFrame, lookup_results: Sequence[LookupResult], source_name: str, state: RegistryState
) -> pl.DataFrame:
    """Return `rows` with the columns entity_id and reason. An operator's assignment overrides a look-up."""
    results = [
        state.resolve_entity(state.assignments[source_name, record_id])
        if (source_name, record_id) in state.assignments
        else result
        for record_id, result in zip(rows["record_id"], lookup_results, strict=True)
    ]
    return rows.with_columns(
        pl.DataFrame(results, dict.fromkeys(LookupResult._fields, pl.String), orient="row")
    )
