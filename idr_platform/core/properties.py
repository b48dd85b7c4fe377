"""The record columns that hold a source's properties.

A column's name includes its type, so that files written under different settings never disagree on a type.
It is in lower case, because DuckDB ignores case. For line items, the column has a list with a value per line.
"""

from collections.abc import Iterable
from typing import Any

from idr_platform.settings.attributes import ValueType

PROPERTY_PREFIX = "property:"
LINES_PREFIX = "lines:"


def format_property_column(name: str, type_: ValueType, *, has_lines: bool) -> str:
    return f"{LINES_PREFIX if has_lines else PROPERTY_PREFIX}{type_}:{name.lower()}"


def get_property_name(column: str) -> str:
    return column.split(":", 2)[2]


def list_property_columns(columns: Iterable[str]) -> list[str]:
    """Return the property columns among `columns`, sorted."""
    return sorted(name for name in columns if name.startswith((PROPERTY_PREFIX, LINES_PREFIX)))


def pop_properties(record: dict[str, Any]) -> dict[str, Any]:
    """Remove the property columns from `record`, and return the non-null values by property name."""
    values = {column: record.pop(column) for column in list_property_columns(record)}
    return {get_property_name(column): value for column, value in values.items() if value is not None}
