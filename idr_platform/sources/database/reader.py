"""Reads a database source. Only the mapped columns and those to review are fetched in full."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date

import polars as pl
import pyarrow as pa

from idr_platform.errors import IdrError
from idr_platform.settings.sources import Source
from idr_platform.sources.database.change_detection import (
    SourceVersion,
    build_change_predicate,
    build_from_clause,
    open_source_session,
    requires_full_read,
)
from idr_platform.sources.database.connection import Session
from idr_platform.sources.date_order import check_date_orders
from idr_platform.sources.file_reader import HEAD_ROW_COUNT, build_read_request
from idr_platform.sources.readers.table import Table, escape_column_name
from idr_platform.sources.review import SourceReview
from idr_platform.sources.row_mapping import Batch, map_rows

EPOCH = date(1970, 1, 1)
TICKS_PER_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6}


def read_database_source(source: Source, last_version_token: str | None) -> Batch:
    """Read and map, in one transaction, the rows that may have changed since `last_version_token`.

    Reads every row if the token is None or the source requires a full read.
    """
    with open_source_session(source) as session:
        relation = build_from_clause(session, source)
        schema = session.fetch_schema(relation)
        review = SourceReview(
            source,
            _fetch_frame(session, schema, _list_unique_names(schema), f"{relation} LIMIT {HEAD_ROW_COUNT}"),
        )
        column_names = build_read_request(source, review.list_columns()).select_columns(schema.names)
        condition = "TRUE"
        if last_version_token and not requires_full_read(source):
            condition = build_change_predicate(session, source, SourceVersion.parse(last_version_token))
        frame = _fetch_frame(session, schema, column_names, f"{relation} WHERE {condition}")
    source, findings = review.complete_source(frame, source.table or "")
    check_date_orders(frame, source)
    batch = map_rows(frame, source, file_name=source.table or "", exact_keys=True)
    return replace(batch, findings=(*findings, *batch.findings))


def sample_database_source(session: Session, source: Source, max_row_count: int) -> Table:
    """Read up to `max_row_count` rows with all columns. `total_row_count` is set if rows may be left out."""
    relation = build_from_clause(session, source)
    schema = session.fetch_schema(relation)
    frame = _fetch_frame(session, schema, schema.names, f"{relation} LIMIT {max_row_count}")
    is_truncated = frame.height == max_row_count
    return Table(
        frame,
        total_row_count=int(session.fetch_rows(f"SELECT count(*) FROM {relation}")[0][0])
        if is_truncated
        else None,
    )


def _list_unique_names(schema: pa.Schema) -> list[str]:
    return [name for name in schema.names if schema.names.count(name) == 1]


def _fetch_frame(session: Session, schema: pa.Schema, names: Sequence[str], from_clause: str) -> pl.DataFrame:
    """Fetch the columns `names` of `schema`. `from_clause` is the SQL that follows FROM."""
    if duplicates := [name for name in names if schema.names.count(name) > 1]:
        raise IdrError(f"The query returns two columns named `{duplicates[0]}`. Rename one with AS.")
    select_list = ", ".join(_build_select_expression(session, schema.field(name)) for name in names)
    query = f"SELECT {select_list} FROM {from_clause}"

    def convert_batch(rows: pa.Table | pa.RecordBatch) -> pl.DataFrame:
        return pl.DataFrame(rows.rename_columns(list(map(escape_column_name, names))))

    # The driver decodes on one core, so batches are converted concurrently on another.
    with ThreadPoolExecutor(1) as pool:
        frames = list(pool.map(convert_batch, session.stream_batches(query)))
    frame = (
        pl.concat(frames)
        if frames
        else convert_batch(session.fetch_table(f"SELECT * FROM ({query}) AS result LIMIT 0"))
    )
    return pl.DataFrame([_replace_infinite_times(column) for column in frame])


def _build_select_expression(session: Session, field: pa.Field) -> str:
    """Return the SQL that selects `field`, cast to text if no primitive Arrow type represents it exactly."""
    column, type_, types = session.quote_identifier(field.name), field.type, pa.types
    if (field.metadata or {}).get(b"POSTGRESQL:type") == b"money":
        return f"CAST(CAST({column} AS numeric) AS text)"
    if session.is_postgres and types.is_nested(type_):
        return f"CAST(to_json({column}) AS text)"
    is_interval_or_time = session.is_postgres and (types.is_interval(type_) or types.is_time(type_))
    if is_interval_or_time or isinstance(type_, pa.BaseExtensionType):
        return f"CAST({column} AS {session.text_type})"
    return column


def _replace_infinite_times(column: pl.Series) -> pl.Series:
    """Replace out-of-range dates and timestamps, such as PostgreSQL's `infinity`, with null."""
    ticks_per_day = (
        1 if column.dtype == pl.Date else TICKS_PER_DAY.get(getattr(column.dtype, "time_unit", ""))
    )
    if ticks_per_day is None:
        return column
    min_ticks, max_ticks = ((day - EPOCH).days * ticks_per_day for day in (date.min, date.max))
    is_in_range = column.to_physical().is_between(min_ticks, max_ticks)
    return column if is_in_range.all() else column.clone().scatter((~is_in_range).arg_true(), None)
