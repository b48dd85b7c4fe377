"""Read delimited text. polars parses the well-formed lines, and the `csv` module the others."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from idr_platform.sources.quarantine_reasons import QuarantineReason
from idr_platform.sources.readers.header_detection import (
    HEAD_ROWS,
    TAIL_ROWS,
    build_column_names,
    count_footer_rows,
    count_known_columns,
    find_header_index,
    get_non_empty_cells,
    is_subheader,
    strip_spreadsheet_artifacts,
)
from idr_platform.sources.readers.table import LINE, PAYLOAD, ReadRequest, Table, build_quarantine
from idr_platform.sources.readers.text import (
    BLOCK_SIZE,
    INVALID_BYTES_MARKER,
    estimate_line_count,
    join_lines,
    read_blocks,
    split_lines,
)

DELIMITERS = ",;\t|"
MAX_ROW_LINES = 1000  # the maximum number of lines that a quoted value may span
ROWS_PER_SLICE = 200_000
PREAMBLE = re.compile(r'"?sep=.?"?\W*$|# \w+:')

csv.field_size_limit(2 * BLOCK_SIZE)


class _Layout(NamedTuple):
    """The result of parsing a file's first lines with one delimiter."""

    delimiter: str
    header: list[str]  # the first row's cells, if the file has no header
    data_start: int  # the index of the first data line
    known_column_count: int
    matching_row_count: int  # rows with as many cells as the header; 0 for a single column

    @property
    def score(self) -> tuple[int, ...]:
        # One known column is weak evidence, since a single cell can match by chance.
        strong_match_count = self.known_column_count if self.known_column_count > 1 else 0
        is_tabular = self.matching_row_count > 1
        return (
            strong_match_count,
            is_tabular,
            self.known_column_count,
            self.matching_row_count,
            len(self.header),
        )


def read_delimited(path: Path, request: ReadRequest) -> Table:
    """Return the requested columns as text, with LINE and PAYLOAD. Malformed rows go to quarantine."""
    lines, total_row_count = _read_lines(path, request)
    head = lines.head(HEAD_ROWS).to_list()
    if not any(map(str.strip, head)) and not lines.str.contains(r"\S").any():
        return Table(pl.DataFrame())
    layout = _detect_layout(head, request)
    names = build_column_names(layout.header, request)
    selected = request.select_columns(names)
    parser = _BodyParser(lines, layout, has_header=request.has_header)
    regular_lines, irregular_rows = parser.partition_lines()

    schema = dict.fromkeys(names, pl.String)
    irregular = pl.DataFrame(irregular_rows, schema | {LINE: pl.Int64, PAYLOAD: pl.String}, orient="row")
    frames = [irregular[[*selected, LINE, PAYLOAD]]]
    for chunk in regular_lines.iter_slices(ROWS_PER_SLICE):
        cells = pl.read_csv(
            b"\n" + join_lines(chunk[PAYLOAD]),
            skip_lines=1,
            has_header=False,
            separator=layout.delimiter,
            schema=schema,
            columns=[names.index(name) for name in selected],
        )
        frames.append(cells.hstack(chunk))
    frame = pl.concat(frames).sort(LINE) if irregular_rows else pl.concat(frames)
    return Table(
        strip_spreadsheet_artifacts(frame.drop(LINE, PAYLOAD)).hstack(frame[[LINE, PAYLOAD]]),
        build_quarantine(parser.quarantined_rows),
        total_row_count=total_row_count,
        delimiter=layout.delimiter if len(names) > 1 else None,
    )


def _read_lines(path: Path, request: ReadRequest) -> tuple[pl.Series, int | None]:
    """Return the lines, and the file's estimated row count if they are only a sample."""
    blocks = islice(read_blocks(path, request.encoding), 1 if request.sample_size else None)
    lines = pl.concat([pl.Series("line", [], pl.String), *map(split_lines, blocks)])
    if request.sample_size:
        max_line_count = request.sample_size + HEAD_ROWS
        if len(lines) > max_line_count or path.stat().st_size > BLOCK_SIZE:
            return lines.head(max_line_count), estimate_line_count(path) - request.has_header
    return lines, None


def _detect_layout(head: list[str], request: ReadRequest) -> _Layout:
    """Return the best layout of the lines `head`.

    `request.delimiter` is used unless another delimiter yields more of the requested columns, as it does
    for a later export that was saved with other regional settings.
    """
    delimiters = [delimiter for delimiter in DELIMITERS if any(delimiter in line for line in head)] or ","
    layouts = [_parse_layout(head, delimiter, request) for delimiter in delimiters]
    detected = max(layouts, key=lambda layout: layout.score)
    if request.delimiter is None:
        return detected
    configured = _parse_layout(head, request.delimiter, request)
    return detected if detected.known_column_count > configured.known_column_count else configured


def _parse_layout(head: list[str], delimiter: str, request: ReadRequest) -> _Layout:
    rows, line_spans = [], []
    start = 0
    while start < len(head):
        cells, end = _parse_row(head, start, delimiter)
        rows.append([] if PREAMBLE.match(head[start]) else cells or [])
        line_spans.append((start, end))
        start = end
    header_index = find_header_index(rows, request)
    header = rows[header_index]
    header_start, header_end = line_spans[header_index]
    names = header if request.has_header else [f"column_{number}" for number in range(1, len(header) + 1)]
    return _Layout(
        delimiter,
        header or [""],
        data_start=header_end if request.has_header else header_start,
        known_column_count=count_known_columns(names, request),
        matching_row_count=Counter(map(len, rows[header_index:]))[len(header)] if len(header) > 1 else 0,
    )


def _parse_row(lines: Sequence[str] | pl.Series, start: int, delimiter: str) -> tuple[list[str] | None, int]:
    """Return the cells of the row at line index `start`, and the index of the line after the row.

    The cells are None if a quote is not closed.
    """

    def iter_lines() -> Iterator[str]:
        for index in range(start, min(len(lines), start + MAX_ROW_LINES)):
            yield lines[index].rstrip(" ") + "\n"

    reader = csv.reader(iter_lines(), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return next(reader), start + reader.line_num
    except csv.Error:
        # `"Bob" Smith` violates RFC 4180, but is unambiguous if the line's quotes are balanced.
        if lines[start].count('"') % 2:
            return None, start + 1
        return next(csv.reader([lines[start]], delimiter=delimiter, skipinitialspace=True)), start + 1


class _BodyParser:
    """Classifies the lines below the header, and collects the malformed ones in `quarantined_rows`."""

    def __init__(self, lines: pl.Series, layout: _Layout, *, has_header: bool) -> None:
        self.lines, self.has_header = lines, has_header
        self.delimiter, self.header, self.start = layout.delimiter, layout.header, layout.data_start
        self.min_cell_count = max((n for n, cell in enumerate(self.header, 1) if cell.strip()), default=1)
        self.quarantined_rows: list[tuple[int, QuarantineReason, str]] = []

    def partition_lines(self) -> tuple[pl.DataFrame, list[list[object]]]:
        """Return the lines that polars can parse (LINE, PAYLOAD), and the other valid rows.

        Each of those rows is a list of its cells, its line number and its text.
        """
        end = self._quarantine_footer()
        start = self._quarantine_subheader() if self.has_header and end > self.start else self.start
        body = (
            self.lines.slice(start, max(end - start, 0))
            .to_frame(PAYLOAD)
            .with_row_index(LINE, start + 1)
            .cast({LINE: pl.Int64})
        )
        is_regular = body.lazy().select(self._is_regular_line()).collect().to_series()
        if is_regular.all():
            return body, []
        rows: list[list[object]] = []
        continuation_lines: list[int] = []  # lines inside a multi-line quoted value
        last_parsed_line = 0
        for line in body[LINE].filter(~is_regular):
            if line > last_parsed_line:
                last_parsed_line = self._parse_irregular_row(line - 1, rows)
                continuation_lines.extend(range(line + 1, last_parsed_line + 1))
        return body.filter(is_regular & ~body[LINE].is_in(continuation_lines)), rows

    def _is_regular_line(self) -> pl.Expr:
        """Match a non-blank line that has the header's number of well-quoted cells and is not the header."""
        delimiter, text = rf"\x{ord(self.delimiter):02x}", pl.col(PAYLOAD)
        cell = f'(?:"(?:[^"]|"")*"|[^"{delimiter}]*)'
        return (
            text.str.contains(f"^{cell}(?:{delimiter}{cell}){{{len(self.header) - 1}}}$")
            & text.str.contains(rf'[^\s"{delimiter}]')
            & ~text.str.contains(INVALID_BYTES_MARKER, literal=True)
            & (text != (self.lines[self.start - 1] if self.has_header else ""))
        )

    def _parse_irregular_row(self, start: int, rows: list[list[object]]) -> int:
        """Append the row at line index `start` to `rows`, or quarantine it. Return the next line's index."""
        cells, end = _parse_row(self.lines, start, self.delimiter)
        width, reason = len(self.header), None
        if cells is None:
            reason = QuarantineReason.UNCLOSED_QUOTE
        elif not get_non_empty_cells(cells):
            return end
        elif len(cells) < self.min_cell_count:
            reason, end = QuarantineReason.TOO_FEW_FIELDS, start + 1
        elif get_non_empty_cells(cells[width:]):
            reason, end = QuarantineReason.TOO_MANY_FIELDS, start + 1
        elif self.has_header and cells == self.header:
            reason = QuarantineReason.REPEATED_HEADER
        elif any(INVALID_BYTES_MARKER in cell for cell in cells):
            reason = QuarantineReason.BAD_ENCODING
        payload = "\n".join(self.lines[index] for index in range(start, end))
        if reason:
            self.quarantined_rows.append((start + 1, reason, payload))
        elif cells:
            padded_cells = (cells + [""] * width)[:width]
            rows.append([*(cell or None for cell in padded_cells), start + 1, payload])
        return end

    def _quarantine_subheader(self) -> int:
        """Quarantine a row of units below the header, if any. Return the index of the first data line."""
        cells, end = _parse_row(self.lines, self.start, self.delimiter)
        if cells in (None, self.header) or not is_subheader(cells or [], self.header):
            return self.start
        payload = "\n".join(self.lines[self.start : end])
        self.quarantined_rows.append((self.start + 1, QuarantineReason.SUBHEADER, payload))
        return end

    def _quarantine_footer(self) -> int:
        """Quarantine the footer rows, if any. Return the index of the line after the last data line."""
        tail = self.lines.slice(self.start).tail(TAIL_ROWS).to_list()
        rows = [_parse_row([line], 0, self.delimiter)[0] for line in tail]
        # A line with an odd number of quotes ends a multi-line value, so it must count as data.
        data_row = ["", "?", "?"]
        padded_rows = [
            data_row if row is None or line.count('"') % 2 else row + [""] * (len(self.header) - len(row))
            for row, line in zip(rows, tail, strict=True)
        ]
        footer_row_count = count_footer_rows(padded_rows)
        first_tail_line = len(self.lines) - len(tail) + 1
        for index in range(len(tail) - footer_row_count, len(tail)):
            if get_non_empty_cells(rows[index] or []):
                self.quarantined_rows.append((first_tail_line + index, QuarantineReason.FOOTER, tail[index]))
        return len(self.lines) - footer_row_count
