"""Read one file of a source, in any supported format."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import polars as pl

from idr_platform.core.findings import Finding
from idr_platform.errors import IdrError
from idr_platform.settings.sources import FILE_NAME, Source, to_column_list
from idr_platform.sources.compression import COMPRESSION_SUFFIXES
from idr_platform.sources.consent.detection import WITHDRAWAL_CUE
from idr_platform.sources.consent.names import select_file_name
from idr_platform.sources.date_order import check_date_orders
from idr_platform.sources.files import FileFormat, get_file_format
from idr_platform.sources.locations.source_file import LocalFile, SourceFile, to_source_file
from idr_platform.sources.locations.table_logs import LoggedTable
from idr_platform.sources.readers.columnar import read_duckdb, read_parquet
from idr_platform.sources.readers.delimited import read_delimited
from idr_platform.sources.readers.json_lines import parse_lines, read_json
from idr_platform.sources.readers.table import (
    LINE,
    PAYLOAD,
    ReadRequest,
    Table,
    build_quarantine,
    escape_column_name,
    find_column,
    fold_column_name,
    match_column_names,
)
from idr_platform.sources.readers.text import read_first_character
from idr_platform.sources.review import SourceReview
from idr_platform.sources.row_mapping import Batch, concat_batches, map_rows
from idr_platform.sources.segment import list_event_paths

COLUMNAR_FORMATS = (FileFormat.PARQUET, FileFormat.DUCKDB)
HEAD_ROW_COUNT = 200  # rows that are read with every column, to choose the columns to review


def read_file(file: Path | SourceFile, source: Source, rows: tuple[int, int] | None = None) -> Batch:
    """Return the mapped rows of `file`. `rows` is an offset and a row count, for Parquet files only.

    Raises IdrError, with the path, if the file is unreadable or lacks a mapped column.
    """
    with prefix_errors_with_path(file), to_source_file(file).stage() as path:
        review = _start_review(path, source)
        categorical_columns = [name for role in ("event", "currency") for name in source.roles.get(role, ())]
        request = replace(build_read_request(source), categorical_columns=categorical_columns, row_range=rows)
        request = replace(
            request, columns=list(dict.fromkeys([*(request.columns or ()), *review.list_columns()]))
        )
        tables = read_tables(path, request)
        if source.format == "segment":
            # Map each block separately, so that only the mapped values of a large file stay in memory.
            return concat_batches(
                _map_reviewed_table(table, review, select_file_name(path.input_name)) for table in tables
            )
        table = _concat_tables(tables, source, request.columns or ())
        batch = _map_reviewed_table(table, review, select_file_name(path.input_name))
        if batch.quarantine.height and get_file_format(path) in COLUMNAR_FORMATS:
            # Read all columns, so that quarantined rows keep their unmapped values.
            full_table = next(read_tables(path, replace(request, columns=None)))
            return replace(
                batch,
                quarantine=_map_reviewed_table(
                    full_table, review, select_file_name(path.input_name)
                ).quarantine,
            )
        return batch


def complete_file_source(file: Path | SourceFile, source: Source) -> tuple[Source, list[Finding]]:
    """Return the settings that `read_file` maps `file` with, and the findings of its review."""
    with prefix_errors_with_path(file), to_source_file(file).stage() as path:
        review = _start_review(path, source)
        columns = review.list_columns()
        table = _concat_tables(read_tables(path, build_read_request(source, columns)), source, columns)
        return review.complete_source(table.frame, select_file_name(path.input_name))


def read_events(lines: Sequence[str], source: Source) -> Batch:
    """Return the mapped rows of `lines`, each of which is one JSON object without a line break."""
    table = parse_lines(pl.Series(lines, dtype=pl.String), build_read_request(source))
    return _map_table(table, source, "")


def read_tables(file: Path | SourceFile, request: ReadRequest) -> Iterator[Table]:
    """Yield the file as one table, or as one table per block if it is JSON Lines."""
    file = to_source_file(file)
    with file.stage(request.sample_size) as local:
        for table in _read_local_tables(local.path, request):
            if request.sample_size and isinstance(file, LoggedTable):
                table = replace(table, total_row_count=file.count_parquet_rows())
            yield _add_partition_columns(table, file.partitions)


def _add_partition_columns(table: Table, partitions: Mapping[str, str | None]) -> Table:
    """Add a constant column for each of `partitions`. A value in the file itself takes precedence."""
    frame = table.frame
    for name, value in partitions.items() if frame.width else ():
        names = [match for match, json_path in match_column_names(name, frame.columns) if not json_path]
        if not names:
            frame = frame.with_columns(pl.lit(value, pl.String).alias(escape_column_name(name)))
        elif table.is_sparse:  # the JSON reader returns a requested column even if no line has it
            frame = frame.with_columns(pl.col(names).fill_null(pl.lit(value, pl.String)))
    return replace(table, frame=frame, partition_columns=list(partitions)) if partitions else table


def _read_local_tables(path: Path, request: ReadRequest) -> Iterator[Table]:
    if not path.is_file():
        raise IdrError("It does not exist.")
    format_ = get_file_format(path) or (
        FileFormat.JSON if read_first_character(path) in (b"{", b"[") else FileFormat.DELIMITED
    )
    if not path.stat().st_size and path.suffix.lower() in COMPRESSION_SUFFIXES:
        raise IdrError("The archive is damaged or truncated: it has 0 bytes. Copy it again.")
    if not path.stat().st_size:
        yield Table(pl.DataFrame())
    elif format_ is FileFormat.JSON:
        yield from read_json(path, request)
    elif format_ is FileFormat.EXCEL:
        from idr_platform.sources.readers.excel import read_excel

        yield read_excel(path, request)
    elif format_ is FileFormat.PARQUET:
        yield read_parquet(path, request)
    elif format_ is FileFormat.DUCKDB:
        yield read_duckdb(path, request)
    else:
        yield read_delimited(path, request)


@contextmanager
def prefix_errors_with_path(path: Path | SourceFile) -> Iterator[None]:
    """Prefix the message of any IdrError raised in the block with `path`."""
    try:
        yield
    except IdrError as error:
        raise IdrError(f"{path}: {error}") from None


def build_read_request(source: Source, extra_columns: Sequence[str] = ()) -> ReadRequest:
    """Return a request for the source's mapped columns and `extra_columns`."""
    names = list_event_paths(source) if source.format == "segment" else list(source.mapped_columns)
    names += extra_columns
    folded = set(map(fold_column_name, names))
    columns = [name for name in names if name != FILE_NAME]
    return ReadRequest(
        columns,
        lambda cell: fold_column_name(cell) in folded,
        source.table,
        source.encoding,
        source.header,
        delimiter=source.delimiter,
    )


def _start_review(path: LocalFile, source: Source) -> SourceReview:
    request = replace(build_read_request(source), columns=None)
    is_parquet = get_file_format(path) is FileFormat.PARQUET
    head_request = replace(
        request, row_range=(0, HEAD_ROW_COUNT) if is_parquet else None, sample_size=HEAD_ROW_COUNT
    )
    head = next(read_tables(path, head_request))
    if not (head.is_sparse and head.total_row_count and source.kind == "user"):
        return SourceReview(source, head.frame)
    # In JSON, only the customers who opted out may have the key that says so.
    lines = (table.frame[PAYLOAD] for table in read_tables(path, replace(request, columns=[])))
    matches = pl.concat(block.filter(block.str.contains(WITHDRAWAL_CUE)) for block in lines)
    later_rows = parse_lines(matches.gather_every(len(matches) // (10 * HEAD_ROW_COUNT) + 1), request)
    return SourceReview(source, pl.concat([head.frame, later_rows.frame], how="diagonal"))


def _map_reviewed_table(table: Table, review: SourceReview, file_name: str) -> Batch:
    source, findings = review.complete_source(table.frame, file_name)
    if source.format != "segment":
        check_date_orders(table.frame, source)
    batch = _map_table(table, source, file_name)
    return replace(batch, findings=(*findings, *batch.findings))


def _map_table(table: Table, source: Source, file_name: str) -> Batch:
    batch = map_rows(
        table.frame,
        source,
        file_name=file_name,
        exact_keys=get_file_format(Path(file_name)) in COLUMNAR_FORMATS,
    )
    return replace(batch, quarantine=pl.concat([table.quarantine, batch.quarantine]).sort("line"))


def _concat_tables(tables: Iterator[Table], source: Source, names: Sequence[str]) -> Table:
    """Concatenate the columns `names` of a JSON file's blocks. Drop required ones that no line has."""
    frames, quarantine, present_columns = [], [build_quarantine()], set()
    for table in tables:
        if not table.is_sparse:
            return table
        columns = {name: find_column(table.frame, name) for name in names}
        for name, column in columns.items():
            key = f'"{name.split(".")[-1]}"'
            if (
                name in source.mapped_columns
                and column is not None
                and (
                    column.count()
                    or match_column_names(name, table.partition_columns)
                    or table.frame[PAYLOAD].str.contains(key, literal=True).any()
                )
            ):
                present_columns.add(name)
        frames.append(
            table.frame.select(LINE, PAYLOAD).hstack(
                [column.alias(name) for name, column in columns.items() if column is not None]
            )
        )
        quarantine.append(table.quarantine)
    # Events omit unknown values, so a file of events may lack any column except the key.
    required = to_column_list(source.key) if source.kind == "event" else source.mapped_columns
    frame = pl.concat(frames, how="diagonal")
    return Table(frame.drop(set(required) - present_columns, strict=False), pl.concat(quarantine))
