"""Detect the header, subheader and footer rows of a table that was laid out for people to read."""

import re
from collections import Counter
from collections.abc import Sequence

import polars as pl

from idr_platform.errors import IdrError
from idr_platform.sources.readers.table import ReadRequest, escape_column_name, fold_column_name

HEAD_ROWS = 50  # the number of leading rows searched for the header
TAIL_ROWS = 12  # the number of trailing rows searched for a footer
MAX_COLUMNS = 2000
TOTAL = re.compile(
    r"(?i)(grand |sub-?)?(totals?|totale|totaal|summe|gesamt|итого|合计|合計)\s*(:|\(.*\)|\d+ \w+)?"
)
# The units, types and format hints of a subheader row.
UNIT = re.compile(
    r"(?i)[-–—=_:]+|[\[(]\D*[\])]|required|optional"
    r"|(in )?([$€£¥₹%#]|usd|eur|gbp|cad|aud|chf|jpy|inr|brl|cents|years|days|points)"
    r"|((dd|mmm?|yy|tt|jj|aa|hh|ss)+[-/.: ]+)+(dd|mm|yy|jj|aa|ss)+|y{4}(mmdd)?|utc"
    r"|y(es)? ?/ ?no?|true ?/ ?false|ja ?/ ?nein"
    r"|text|string|varchar(\(\d+\))?|number|numeric|int(eger)?|float|decimal|bool(ean)?|date(time)?|timestamp"
)

type Row = Sequence[str | None]


def get_non_empty_cells(row: Row) -> list[str]:
    return [cell.strip() for cell in row if cell and cell.strip()]


def count_known_columns(row: Row, request: ReadRequest) -> int:
    return sum(map(request.is_known_column, set(get_non_empty_cells(row[:MAX_COLUMNS]))))


def find_header_index(rows: Sequence[Row], request: ReadRequest) -> int:
    """Return the index of the row with the most known column names, or else of the first nearly full row."""
    widths = [len(get_non_empty_cells(row)) for row in rows]
    first_full_index = next(
        index for index, width in enumerate(widths) if width > 0.6 * max(widths) or not any(widths)
    )
    known_counts = [count_known_columns(rows[0], request)]
    # If the first row has every requested column, no later row can score higher.
    if known_counts[0] < max(2, len(request.columns) if request.columns else max(widths)):
        known_counts += [count_known_columns(row, request) for row in rows[1:]]
    best_index = known_counts.index(max(known_counts))
    is_header = known_counts[best_index] > 1 or (
        known_counts[best_index]
        and ((best_index < first_full_index and widths[best_index] > 1) or request.columns)
    )
    return best_index if is_header and request.has_header else first_full_index


def is_subheader(row: Row, header: Row) -> bool:
    """Return whether `row` contains only units, formats or longer versions of the names in `header`."""
    pairs = [
        ((cell or "").strip(), column_name or "")
        for cell, column_name in zip(row, header, strict=False)
        if get_non_empty_cells([cell])
    ]
    labels = [
        (fold_column_name(cell), fold_column_name(column_name))
        for cell, column_name in pairs
        if not UNIT.fullmatch(cell)
    ]
    repeated_name_count = sum(len(column_name) > 2 and column_name in cell for cell, column_name in labels)
    has_values = any(re.search(r"[@\d]", cell) for cell, _ in pairs)
    return bool(pairs) and (not labels or (repeated_name_count >= max(2, len(labels) / 2) and not has_values))


def build_column_names(header: Row, request: ReadRequest) -> list[str]:
    """Return a unique name for each cell. A second `Email` is `Email_2`; a blank third cell is `column_3`."""
    if len(header) > MAX_COLUMNS:
        raise IdrError(f"It has more than the limit of {MAX_COLUMNS:,} columns.")
    names, name_counts = [], Counter[str]()
    for number, cell in enumerate(header, 1):
        stem = name = (
            escape_column_name(" ".join((cell or "").split())) if request.has_header else ""
        ) or f"column_{number}"
        while name_counts[fold_column_name(name)]:
            name_counts[fold_column_name(stem)] += 1
            name = f"{stem}_{name_counts[fold_column_name(stem)]}"
        name_counts[fold_column_name(name)] = 1
        names.append(name)
    return names


def count_footer_rows(tail: Sequence[Row]) -> int:
    """Count the trailing rows that are totals, or notes separated from the table by a blank row."""
    count = 0
    for offset, row in enumerate(reversed(tail), 1):
        cells = get_non_empty_cells(row)
        is_total = (
            cells
            and TOTAL.fullmatch(cells[0])
            and not any(re.search(r"@|[^\W\d]{4}", cell) for cell in cells[1:])
        )
        if is_total or not cells:
            count = offset
        elif len(cells) > 1 or len(row) < 3 or " " not in cells[0]:
            break
    return count


def strip_spreadsheet_artifacts(cells: pl.DataFrame) -> pl.DataFrame:
    """Remove text escapes (`'02139`, `="02139"`), and the `.0` that spreadsheets append to integers."""
    text = pl.all()
    is_protected, has_fraction = pl.collect_all(
        cells.lazy().select(predicate.any())
        for predicate in (
            text.str.starts_with("'") | text.str.starts_with('="'),
            text.str.ends_with(".0"),
        )
    )
    for name, protected, fraction in zip(
        cells.columns, is_protected.row(0), has_fraction.row(0), strict=True
    ):
        if protected:
            cells = cells.with_columns(cells[name].str.replace(r"""^(?:'([-+=@(\d].*?)|="(.*)")$""", "$1$2"))
        if fraction and cells[name].str.contains(r"^\s*(\d+\.0)?$").all():
            cells = cells.with_columns(cells[name].str.strip_suffix(".0"))
    return cells
