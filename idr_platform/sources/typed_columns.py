"""Map a source's properties and typed custom fields."""

from collections import Counter
from collections.abc import Mapping

import polars as pl

from idr_platform.core.columns import FIELD_PREFIX
from idr_platform.core.normalise.times import get_region_date_order
from idr_platform.core.properties import PROPERTY_PREFIX, format_property_column, list_property_columns
from idr_platform.settings.attributes import TypedColumn, ValueType
from idr_platform.settings.sources import Source
from idr_platform.sources.readers.values import to_text, trim_text
from idr_platform.sources.typed_values import cast_values


def map_properties(
    source: Source, columns: Mapping[str, pl.Series], invalid_counts: Counter[str]
) -> dict[str, pl.Series]:
    """Return the property columns of `source`, and add the values that become null to `invalid_counts`."""
    properties = {}
    for name, mapping in source.typed_properties.items():
        values, invalid_count = _cast_column(source, mapping, columns[mapping.column])
        invalid_counts[PROPERTY_PREFIX + name] += invalid_count
        properties[format_property_column(name, mapping.type, has_lines=source.line_items)] = values
    return properties


def map_fields(
    source: Source, columns: Mapping[str, pl.Series], invalid_counts: Counter[str]
) -> dict[str, pl.Series]:
    """Return the signature columns of the custom fields. A typed value is stored as canonical text."""
    fields = {}
    for name, mapping in source.typed_fields.items():
        values = columns[mapping.column]
        if mapping.type != ValueType.TEXT:
            values, invalid_count = _cast_column(source, mapping, values)
            invalid_counts[FIELD_PREFIX + name] += invalid_count
        fields[FIELD_PREFIX + name] = to_text(values)
    return fields


def merge_line_items(rows: pl.DataFrame) -> pl.DataFrame:
    """Make each of the `rows` with one record_id a copy of the merged record, to be counted as a duplicate.

    Each property becomes a list of the lines' values. Only the last copy has the lists, which keeps their
    size linear in the number of lines. That copy becomes the current one, because null sorts first.
    """
    properties = list_property_columns(rows.columns)
    merged = rows.drop(properties).with_columns(
        pl.exclude("record_id").drop_nulls().first().over("record_id")
    )
    if not properties:
        return merged
    lines = rows.with_row_index("row").group_by("record_id").agg(pl.col("row").max(), *properties)
    indexed = merged.with_row_index("row")
    return indexed.join(lines.drop("record_id"), on="row", how="left", maintain_order="left").drop("row")


def _cast_column(source: Source, mapping: TypedColumn, column: pl.Series) -> tuple[pl.Series, int]:
    """Return `column` with the type of `mapping`, and the number of non-blank values that became null."""
    # A column without a date order of its own follows the source's other columns.
    orders = source.date_orders
    date_order = orders.get(mapping.column) or next(iter(orders.values()), None)
    values = cast_values(
        column,
        mapping.type,
        decimal_mark=source.decimal_mark,
        date_order=date_order or get_region_date_order(source.region),
    )
    if values.null_count() == column.null_count():
        return values, 0
    return values, trim_text(column.filter(values.is_null())).count()
