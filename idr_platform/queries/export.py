"""Writes query results as CSV, Parquet or DuckDB files."""

import shutil
from pathlib import Path
from typing import IO

import duckdb
import polars as pl

from idr_platform.core import object_storage
from idr_platform.core.atomic_files import replace_atomically
from idr_platform.errors import IdrError

BATCH_ROWS = 500_000
EXPORT_SUFFIXES = (".csv", ".parquet", ".duckdb")
_TYPES_WRITTEN_AS_TEXT = ("list", "struct", "map", "array", "union", "interval", "blob")


def escape_formulas(text: pl.Expr) -> pl.Expr:
    """Prefix an apostrophe to text that a spreadsheet would evaluate. Numbers and E.164 phones are kept."""
    is_formula = text.str.contains(r"^(\s*[=+\-@＝＋－＠]|[\t\r])") & ~text.str.contains(r"^[+-]\d+(\.\d+)?$")
    return pl.when(is_formula).then("'" + text).otherwise(text).name.keep()


def write_csv(rows: duckdb.DuckDBPyRelation, output: IO[bytes], *, raw: bool = False) -> None:
    """Stream `rows` to `output` as CSV with a header. `raw` disables formula escaping of values."""
    _write_rows(pl.DataFrame([rows.columns], orient="row").select(escape_formulas(pl.all())), output)
    # Columns are selected by position and renamed, because a query may repeat a column name.
    projection = ", ".join(
        f"#{position}{'::VARCHAR' if type_.id in _TYPES_WRITTEN_AS_TEXT else ''} AS c{position}"
        for position, type_ in enumerate(rows.types, start=1)
    )
    for batch in rows.project(projection).to_arrow_reader(BATCH_ROWS):
        frame = pl.DataFrame(batch)
        _write_rows(frame if raw else frame.with_columns(escape_formulas(pl.col(pl.String))), output)


def _write_rows(frame: pl.DataFrame, output: IO[bytes]) -> None:
    # Python performs the write, because polars does not raise BrokenPipeError for a closed pipe.
    output.write(frame.write_csv(include_header=False, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ").encode())
    output.flush()


def write_location(
    connection: duckdb.DuckDBPyConnection, query: str, location: str, *, table: str, raw: bool = False
) -> None:
    """Do what `write_file` does, for a `location` that is a path or an object URL."""
    if not object_storage.is_url(location):
        write_file(connection, query, Path(location), table=table, raw=raw)
        return
    with object_storage.replace_object(location) as path:
        if path.suffix.lower() == ".duckdb" and object_storage.has_object(location):
            object_storage.download_object(location, path)
        write_file(connection, query, path, table=table, raw=raw)


def write_file(
    connection: duckdb.DuckDBPyConnection, query: str, path: Path, *, table: str, raw: bool = False
) -> None:
    """Write the result of `query` to `path` atomically, with mode 0600, in the format of its suffix.

    In an existing DuckDB file, `table` is replaced and other tables are preserved.
    """
    suffix = path.suffix.lower()
    if suffix not in EXPORT_SUFFIXES:
        raise IdrError(
            f"Unknown format for {path.name}. Use one of the suffixes {', '.join(EXPORT_SUFFIXES)}."
        )
    if not path.parent.is_dir():
        raise IdrError(f"Cannot write {path}: the directory {path.parent} does not exist.")
    if suffix == ".duckdb" and path.exists():
        # Attaching fails if another process has the file open, and merges its write-ahead log into it.
        _attach_database(connection, path)
        connection.execute("CHECKPOINT target; DETACH target")
    with replace_atomically(path) as temporary_path:
        if suffix == ".duckdb":
            if path.exists():
                shutil.copyfile(path, temporary_path)
            _attach_database(connection, temporary_path)
            connection.execute(f'CREATE OR REPLACE TABLE target."{table}" AS {query}')
            connection.execute("DETACH target")
        elif suffix == ".parquet":
            connection.sql(query).write_parquet(str(temporary_path))
        else:
            with temporary_path.open("wb") as output:
                write_csv(connection.sql(query), output, raw=raw)


def _attach_database(connection: duckdb.DuckDBPyConnection, path: Path) -> None:
    connection.execute("ATTACH '{}' AS target".format(str(path).replace("'", "''")))
