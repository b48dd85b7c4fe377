"""Read Excel and OpenDocument workbooks."""

import re
import zipfile
import zlib
from collections.abc import Iterable
from functools import reduce
from pathlib import Path

import fastexcel
import polars as pl

from idr_platform.errors import IdrError
from idr_platform.sources.compression import MAX_COMPRESSION_RATIO
from idr_platform.sources.quarantine_reasons import QuarantineReason
from idr_platform.sources.readers import header_detection
from idr_platform.sources.readers.table import LINE, ReadRequest, Table, build_quarantine
from idr_platform.sources.readers.text import get_decompression_limit
from idr_platform.sources.readers.values import format_rounded_ids

MAX_CELLS = 50_000_000
FILLED_CELL = re.compile(rb' r="([A-Z]+)(\d+)"[^>/]*>')
UNREADABLE_MESSAGE = (
    "It is not a readable workbook. It may be truncated, have a password, or be a misnamed .csv."
)


def read_excel(path: Path, request: ReadRequest) -> Table:
    """Read the sheet `request.table_name`, or else the sheet with the most known column names."""
    try:
        workbook = _open_workbook(path)
        if request.table_name and request.table_name not in workbook.sheet_names:
            raise IdrError(
                f"It has no sheet `{request.table_name}`. "
                f"Set `table` to one of: {', '.join(workbook.sheet_names)}."
            )
        sheets = {
            name: _load_sheet(workbook, name)
            for name in ([request.table_name] if request.table_name else workbook.sheet_names)
        }
        name = max(sheets, key=lambda name: _score_sheet(sheets[name], request))
        if request.columns and len(tied_sheets := _find_tied_sheets(sheets, name, request)) > 1:
            raise IdrError(
                f"Several sheets hold these columns. Set `table` to one of: {', '.join(tied_sheets)}."
            )
        return _read_sheet(workbook, name, sheets[name], request)
    except fastexcel.FastExcelError:
        raise IdrError(UNREADABLE_MESSAGE) from None


def list_sheet_names(path: Path) -> list[str]:
    return _open_workbook(path).sheet_names


def _open_workbook(path: Path) -> fastexcel.ExcelReader:
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > get_decompression_limit(path):
                    raise IdrError(
                        f"It decompresses to more than the limit of {MAX_COMPRESSION_RATIO} times its size."
                    )
                for name in archive.namelist():
                    if name.endswith(".xml") and "worksheets/" in name:
                        _check_cell_count(archive, name)
        return fastexcel.read_excel(path)
    except fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error:
        raise IdrError(UNREADABLE_MESSAGE) from None


def _check_cell_count(archive: zipfile.ZipFile, name: str) -> None:
    """Raise IdrError if the sheet spans more than MAX_CELLS cells.

    A sheet is loaded as a dense rectangle, so one distant value could exhaust memory.
    """
    with archive.open(name) as sheet:
        dimension = re.search(rb'dimension ref="(?:\w+:)?([A-Z]+)(\d+)"', sheet.read(4096))
        if dimension and 1 < _count_cells([dimension.groups()]) <= MAX_CELLS:
            return
        # The declared dimension includes cells that are only formatted.
        sheet.seek(0)
        if _count_cells(map(re.Match.groups, FILLED_CELL.finditer(sheet.read()))) > MAX_CELLS:
            raise IdrError(
                f"A sheet spans more than the limit of {MAX_CELLS:,} cells. "
                "Delete any stray value far from the table, or save the sheet as CSV."
            )


def _count_cells(references: Iterable[tuple[bytes, ...]]) -> int:
    """Count the cells from A1 to the furthest row and column of `references`, such as (`AB`, `12`)."""
    last_rows = {reference[0]: reference[1] for reference in references}
    widths = (reduce(lambda sum_, letter: sum_ * 26 + letter - ord("@"), name, 0) for name in last_rows)
    return max(widths, default=0) * max(map(int, last_rows.values()), default=0)


def _load_sheet(workbook: fastexcel.ExcelReader, name: str) -> pl.DataFrame:
    return workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()


def _score_sheet(cells: pl.DataFrame, request: ReadRequest) -> tuple[int, int]:
    head = cells.head(header_detection.HEAD_ROWS).rows()
    return max(
        (header_detection.count_known_columns(row, request) for row in head), default=0
    ), cells.height * cells.width


def _find_tied_sheets(sheets: dict[str, pl.DataFrame], best_sheet: str, request: ReadRequest) -> list[str]:
    best_count = _score_sheet(sheets[best_sheet], request)[0]
    return [
        name for name, cells in sheets.items() if best_count and _score_sheet(cells, request)[0] == best_count
    ]


def _read_sheet(
    workbook: fastexcel.ExcelReader, name: str, cells: pl.DataFrame, request: ReadRequest
) -> Table:
    if cells.is_empty():
        return Table(pl.DataFrame())
    header_index = header_detection.find_header_index(cells.head(header_detection.HEAD_ROWS).rows(), request)
    names = header_detection.build_column_names(cells.row(header_index), request)
    start = header_index + request.has_header
    body = cells.slice(start)
    columns = [
        _restore_cell_values(workbook, name, column, index, start).alias(names[index])
        for index, column in enumerate(body)
    ]
    frame = (
        header_detection.strip_spreadsheet_artifacts(pl.DataFrame(columns))
        .with_row_index(LINE, start + 1)
        .cast({LINE: pl.Int64})
    )
    is_filled = body.select(pl.any_horizontal(pl.all().str.contains(r"\S")).fill_null(False)).to_series()
    end = body.height - header_detection.count_footer_rows(body.tail(header_detection.TAIL_ROWS).rows())
    subheader_row_count = int(
        request.has_header and end > 0 and header_detection.is_subheader(body.row(0), cells.row(header_index))
    )
    rows_by_reason = {
        QuarantineReason.SUBHEADER: frame.head(subheader_row_count),
        QuarantineReason.FOOTER: frame.slice(end).filter(is_filled.slice(end)),
    }
    quarantined_rows = [
        (line, reason, "\t".join(cell or "" for cell in row))
        for reason, rows in rows_by_reason.items()
        for line, *row in rows.rows()
    ]
    table_name = name if len(workbook.sheet_names) > 1 else None
    return Table(
        frame[subheader_row_count:end].filter(is_filled[subheader_row_count:end]),
        build_quarantine(quarantined_rows),
        table_name,
    )


def _restore_cell_values(
    workbook: fastexcel.ExcelReader, sheet: str, text: pl.Series, column_index: int, start: int
) -> pl.Series:
    """Remove midnight from dates, and format numbers beyond Excel's 15 digits as rounded ids."""
    text = text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")
    is_long = text.str.contains(r"^\d{16,}$")
    if not is_long.any():
        return text
    # Only a numeric cell converts to a boolean, which distinguishes it from digits stored as text.
    cells = workbook.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="boolean")
    return format_rounded_ids(
        text, is_long & cells.to_polars().to_series(column_index).slice(start).is_not_null()
    )
