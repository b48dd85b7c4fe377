"""Read the requested columns of Parquet files and DuckDB tables."""

from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from idr_platform.errors import IdrError
from idr_platform.sources.readers.table import (
    LINE,
    ReadRequest,
    Table,
    flatten_nested_columns,
    match_column_names,
)

if TYPE_CHECKING:
    import duckdb

SAMPLE_SLICE_COUNT = 4  # a sample is spread over this many slices, since files are often sorted


def read_parquet(path: Path, request: ReadRequest) -> Table:
    try:
        scan = flatten_nested_columns(pl.scan_parquet(path, glob=False, hive_partitioning=False))
        scan = scan.select(pl.selectors.by_name(_select_columns(scan.collect_schema().names(), request)))
        categorical = (
            pl.selectors.by_name(request.categorical_columns, require_all=False) & pl.selectors.string()
        )
        scan = scan.with_columns(categorical.cast(pl.Categorical))
        if request.row_range:
            return Table(
                scan.slice(*request.row_range).with_row_index(LINE, request.row_range[0] + 1).collect()
            )
        row_count = scan.select(pl.len()).collect().item() if request.sample_size else None
        if not (row_count and request.sample_size and row_count > request.sample_size):
            return Table(scan.collect())
        slice_size = request.sample_size // SAMPLE_SLICE_COUNT
        offsets = (
            (row_count - slice_size) * index // (SAMPLE_SLICE_COUNT - 1)
            for index in range(SAMPLE_SLICE_COUNT)
        )
        return Table(
            pl.concat([scan.slice(offset, slice_size).collect() for offset in offsets]),
            total_row_count=row_count,
        )
    except pl.exceptions.ComputeError:
        raise IdrError(
            "It is not a readable Parquet file. It may be truncated, or still being written."
        ) from None


def read_duckdb(path: Path, request: ReadRequest) -> Table:
    """Read the table or view `request.table_name`, which may be omitted if the database has only one."""
    import duckdb

    tables = list_duckdb_tables(path)
    table_name = request.table_name or (tables[0] if len(tables) == 1 else None)
    if table_name not in tables:
        raise IdrError(
            f"Set the source's `table` to one of its tables: {', '.join(tables) or 'it has none'}."
        )
    try:
        with _open_duckdb(path) as connection:
            relation = connection.sql(f"FROM {'.'.join(map(_quote_identifier, table_name.split('.', 1)))}")
            requested_names = {name.split(".")[0] for name in request.columns or ()} | set(
                request.columns or ()
            )
            matched_names = {
                match for name in requested_names for match, _ in match_column_names(name, relation.columns)
            }
            # These types have no exact counterpart in Arrow.
            selected = (
                f"{_quote_identifier(name)}::VARCHAR AS {_quote_identifier(name)}"
                if str(type_) in ("UUID", "HUGEINT", "UHUGEINT", "JSON")
                else _quote_identifier(name)
                for name, type_ in zip(relation.columns, relation.types, strict=True)
                if name in matched_names or not matched_names
            )
            relation = relation.project(", ".join(selected))
            row_count = relation.shape[0] if request.sample_size else None
            frame = (relation.limit(request.sample_size) if request.sample_size else relation).pl()
    except duckdb.Error as error:
        raise IdrError(f"DuckDB could not read `{table_name}` ({type(error).__name__}).") from None
    return Table(
        flatten_nested_columns(frame.lazy()).collect(), table_name=table_name, total_row_count=row_count
    )


def list_duckdb_tables(path: Path) -> list[str]:
    with _open_duckdb(path) as connection:
        listing = "SELECT table_schema, table_name FROM information_schema.tables ORDER BY ALL"
        tables = connection.sql(listing).fetchall()
    return [name if schema == "main" and "." not in name else f"{schema}.{name}" for schema, name in tables]


def _open_duckdb(path: Path) -> duckdb.DuckDBPyConnection:
    import duckdb

    try:
        return duckdb.connect(path, read_only=True, config={"autoinstall_known_extensions": False})
    except duckdb.Error:
        raise IdrError("It is not a DuckDB file, or another program has it open for writing.") from None


def _select_columns(names: list[str], request: ReadRequest) -> list[str]:
    """Return the requested columns, and all fields of any requested struct."""
    selected = set(request.select_columns(names))
    prefixes = tuple(f"{name}." for name in request.columns or ())
    return [name for name in names if name in selected or name.startswith(prefixes)]


def _quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
