"""Read a sample of a source's rows for schema inference."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from idr_platform.errors import IdrError
from idr_platform.settings.sources import Source
from idr_platform.sources.database.connection import open_session
from idr_platform.sources.database.reader import sample_database_source
from idr_platform.sources.file_reader import prefix_errors_with_path, read_tables
from idr_platform.sources.files import FORMATS, FileFormat, get_file_format, list_files
from idr_platform.sources.inference.column_names import is_known_column_name
from idr_platform.sources.inference.value_patterns import DATE, EMAIL, PHONE, measure_match_rate
from idr_platform.sources.locations.source_file import RemoteFile, SourceFile
from idr_platform.sources.readers.columnar import list_duckdb_tables
from idr_platform.sources.readers.table import (
    LINE,
    PAYLOAD,
    ReadRequest,
    Table,
    find_column,
    fold_column_name,
)
from idr_platform.sources.readers.values import to_text, trim_text

SAMPLE_ROWS = 50_000
JSON_SAMPLE_ROWS = 10_000  # fewer, because their keys are discovered in Python
MIN_ROWS_PER_FILE = 200
MAX_LIST_ITEMS = 3
MAX_REMOTE_FILES = 50  # objects that are downloaded for one sample


@dataclass(frozen=True)
class Sample:
    """Rows from every file of a source, as trimmed text with null for blanks."""

    frame: pl.DataFrame
    original_frame: pl.DataFrame  # `frame`, before list columns are expanded into their items
    files: list[SourceFile]
    file_indexes: pl.Series  # for each row, an index into `files`
    optional: set[str]  # columns that some file, or some JSON object, lacks
    is_json: bool
    row_count: int
    is_complete: bool
    quarantine_reasons: list[str]  # one per quarantined row
    delimiter: str | None  # None unless all delimited files use the same one


def load_sample(root: Path, source: Source) -> Sample:
    if source.database:
        with open_session(source.database, source.password_env, read_only=True) as session:
            return sample_table(sample_database_source(session, source, SAMPLE_ROWS))
    files = list_files(root, source)
    if not files:
        raise IdrError(
            f"{source.path} holds no data files. Their names must end in one of: {' '.join(FORMATS)}."
        )
    if isinstance(files[0], RemoteFile) and len(files) > MAX_REMOTE_FILES:
        last_index = len(files) - 1
        files = [files[last_index * step // (MAX_REMOTE_FILES - 1)] for step in range(MAX_REMOTE_FILES)]
    return _concat_samples([_sample_file(file, source, len(files)) for file in files], files)


def sample_table(table: Table) -> Sample:
    """Return the sample for the rows of a database table."""
    return _concat_samples([table], [])


def _concat_samples(tables: list[Table], files: list[SourceFile]) -> Sample:
    spellings: dict[str, str] = {}
    frames = [_to_text_frame(table, spellings) for table in tables]
    combined = pl.concat([pl.DataFrame(), *frames], how="diagonal").rechunk()
    combined = pl.DataFrame([trim_text(column) for column in combined])
    expanded_columns = {column.name: _expand_list_column(column) for column in combined}
    frame = pl.DataFrame([column for part in expanded_columns.values() for column in part])
    is_json = any(table.is_sparse for table in tables)
    file_counts = Counter(name for part in frames for name in part.columns)
    non_empty_file_count = sum(part.width > 0 for part in frames)
    optional = {
        column.name
        for name, part in expanded_columns.items()
        for column in part
        if file_counts[name] < non_empty_file_count
        or ((is_json or column.name != name) and column.has_nulls())
    }
    file_indexes = pl.Series(np.repeat(np.arange(len(frames)), [part.height for part in frames]))
    row_count = sum(table.total_row_count or table.frame.height for table in tables)
    quarantine_reasons = [reason for table in tables for reason in table.quarantine["reason"]]
    delimiters = {table.delimiter for table in tables} - {None}
    delimiter = delimiters.pop() if len(delimiters) == 1 else None
    is_complete = row_count == frame.height
    return Sample(
        frame,
        combined,
        files,
        file_indexes,
        optional,
        is_json,
        row_count,
        is_complete,
        quarantine_reasons,
        delimiter,
    )


def find_tables(file: SourceFile) -> list[str | None]:
    """Return the file's tables or sheets that have known column names, or [None] if no name is needed."""
    format_ = get_file_format(file)
    if format_ not in (FileFormat.DUCKDB, FileFormat.EXCEL) or not file.size:
        return [None]
    with prefix_errors_with_path(file), file.stage() as local:
        if format_ is FileFormat.DUCKDB:
            names = list_duckdb_tables(local.path)
        else:
            from idr_platform.sources.readers.excel import list_sheet_names

            names = list_sheet_names(local.path)
        if len(names) <= 1:
            return [None]
    known_counts = {name: count_known_column_names(file, table=name) for name in names}
    selected: list[str | None] = [
        name for name in names if known_counts[name] >= min(2, max(known_counts.values()))
    ]
    # A single sheet is found by its column names, even if a later export renames it.
    return [None] if format_ is FileFormat.EXCEL and len(selected) == 1 else selected


def count_known_column_names(
    file: SourceFile, *, table: str | None = None, encoding: str | None = None
) -> int:
    with prefix_errors_with_path(file):
        head = next(
            read_tables(file, ReadRequest(None, is_known_column_name, table, encoding, sample_size=4))
        )
    return sum(map(is_known_column_name, head.frame.columns))


def is_header_missing(sample: Sample) -> bool:
    """Return whether the first row is data: a name matches the email, phone or date pattern of its column."""
    return (
        not sample.is_json
        and sum(map(is_known_column_name, sample.frame.columns)) < 2
        and any(
            measure_match_rate(pl.Series([column.name]), pattern)
            and (not column.count() or measure_match_rate(column, pattern) > 0.5)
            for column in sample.frame
            for pattern in (EMAIL, PHONE, DATE + "$")
        )
    )


def _sample_file(file: SourceFile, source: Source, file_count: int) -> Table:
    row_count = max(
        (JSON_SAMPLE_ROWS if get_file_format(file) in (FileFormat.JSON, None) else SAMPLE_ROWS) // file_count,
        MIN_ROWS_PER_FILE,
    )
    with prefix_errors_with_path(file):
        return next(
            read_tables(
                file,
                ReadRequest(
                    None,
                    is_known_column_name,
                    source.table,
                    source.encoding,
                    source.header,
                    row_count,
                    delimiter=source.delimiter,
                ),
            )
        )


def _to_text_frame(table: Table, spellings: dict[str, str]) -> pl.DataFrame:
    """Cast all columns to text. Names that are equal after folding take the first file's spelling."""
    columns: dict[str, pl.Series] = {}
    for column in table.frame:
        if column.name not in ("", LINE, PAYLOAD):
            name, text = spellings.setdefault(fold_column_name(column.name), column.name), to_text(column)
            columns[name] = trim_text(columns[name]).fill_null(text) if name in columns else text
    return pl.DataFrame(columns)


def _expand_list_column(text: pl.Series) -> list[pl.Series]:
    """Return one column per leading item if `text` contains JSON lists of strings, or else `[text]`."""
    if measure_match_rate(text, r'^\[("|\]$)') <= 0.9:
        return [text]
    names = (f"{text.name}.{index}" for index in range(MAX_LIST_ITEMS))
    items = {name: find_column(text.to_frame(), name) for name in names}
    return [values.alias(name) for name, values in items.items() if values is not None and values.count()]
