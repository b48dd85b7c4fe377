"""Formats values and tables for a terminal."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime

CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def format_cell(value: object) -> str:
    """Format `value` as one line. Control characters become spaces, to prevent escape-sequence injection."""
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}"
    return "" if value is None else CONTROL_CHARACTERS.sub(" ", str(value))


def format_table(rows: Iterable[Sequence[object]], indent: int = 2) -> str:
    """Format `rows`, which must have equal lengths, as left-aligned columns."""
    cells = [[format_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        (" " * indent + "  ".join(map(str.ljust, row, widths, strict=True))).rstrip() for row in cells
    )
