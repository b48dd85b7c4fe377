"""Finds the mapped columns that yield no usable value."""

from collections.abc import Iterator

import polars as pl

from idr_platform.core.columns import FIELD_PREFIX, ID_PREFIX, NUMBER_PREFIX, format_id_column
from idr_platform.core.normalise.identifiers import parse_identifier
from idr_platform.core.normalise.signatures import normalise_signatures
from idr_platform.settings import Settings
from idr_platform.settings.sources import SEGMENT_COLUMNS, Source, to_column_list
from idr_platform.sources.row_mapping import Batch

# These are computed from order statuses and lines, and are rightly null for orders that do not count.
_COMPUTED_ROLES = ("amount", "refund")
HEAD_ROW_COUNT = 50  # rows that are normalised first, which nearly always have a usable value


def list_empty_columns(batch: Batch, source_name: str, settings: Settings) -> tuple[str, ...] | None:
    """Return the mapped columns without a usable value in `batch`, or None if it has no rows.

    A column that the source may lack is returned only if it has values, and all of them are invalid.
    """
    if batch.rows.is_empty():
        return None
    source = settings.sources[source_name]
    optional = {*source.optional, *source.derived}
    if source.format == "segment":
        optional.update(*map(to_column_list, SEGMENT_COLUMNS.values()))
    empty_columns = []
    for column, names in _iter_mapped_columns(source):
        if column not in batch.rows:
            continue
        values = batch.rows[column]
        if values.count() and (values.dtype != pl.String or (values != "").any()):
            is_empty = not _has_usable_value(batch.rows, column, source_name, settings)
        else:
            may_be_blank = optional.issuperset(names) or column in _COMPUTED_ROLES
            is_empty = column in batch.invalid_counts or not may_be_blank
        empty_columns += names if is_empty else []
    return tuple(dict.fromkeys(empty_columns))


def _iter_mapped_columns(source: Source) -> Iterator[tuple[str, list[str]]]:
    """Yield each column of the mapped rows, with the source's columns that fill it."""
    identifier_types = source.identifier_types
    for role, names in source.roles.items():
        if role in identifier_types:
            yield from ((format_id_column(role, number), [name]) for number, name in enumerate(names, 1))
        else:
            yield role, names
    yield from ((NUMBER_PREFIX + name, to_column_list(names)) for name, names in source.numbers.items())
    yield from ((FIELD_PREFIX + name, [field.column]) for name, field in source.typed_fields.items())


def _has_usable_value(rows: pl.DataFrame, column: str, source_name: str, settings: Settings) -> bool:
    """Return whether normalising keeps a value. Only identifiers and birth dates are validated."""
    output_column = "birth_key" if column == "date_of_birth" else column
    if column.startswith(ID_PREFIX):
        first_value = rows[column][rows[column].is_not_null().arg_max() or 0]
        if parse_identifier(column.split(":")[1], first_value, settings.sources[source_name].region):
            return True
    elif column != "date_of_birth":
        return True
    candidates = rows.select(pl.selectors.by_name(column, "country", require_all=False)).drop_nulls(column)
    for subset in (candidates.head(HEAD_ROW_COUNT), candidates):
        signatures = subset.unique().with_columns(source=pl.lit(source_name)).with_row_index("signature")
        if normalise_signatures(signatures, settings)[output_column].count():
            return True
    return False
