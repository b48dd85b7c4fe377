"""Cast cells to the type of a property or a custom field."""

import polars as pl

from idr_platform.core.normalise.times import parse_times
from idr_platform.settings.attributes import ValueType
from idr_platform.sources.readers.values import parse_formatted_amounts, trim_text

BOOLEAN_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1", "ja", "oui", "si", "sí", "wahr", "vrai"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0", "nein", "non", "falsch", "faux"), False),
}
MAX_EXACT_FLOAT = 2**53


def cast_values(
    column: pl.Series, type_: ValueType, *, decimal_mark: str = ".", date_order: str | None = None
) -> pl.Series:
    """Return `column` as `type_`, with null for each value that cannot be cast.

    Each value is cast independently, so the result does not depend on how the rows are batched.
    """
    match type_:
        case ValueType.TEXT:
            return trim_text(column)
        case ValueType.INTEGER:
            return _parse_integers(column, decimal_mark)
        case ValueType.NUMBER:
            return _parse_numbers(column, decimal_mark)
        case ValueType.BOOLEAN:
            if column.dtype == pl.Boolean:
                return column
            words = trim_text(column).str.to_lowercase()
            return words.replace_strict(BOOLEAN_WORDS, default=None, return_dtype=pl.Boolean)
        case ValueType.DATE:
            return parse_times(column, date_order).dt.date()
        case ValueType.TIMESTAMP:
            return parse_times(column, date_order)


def _parse_numbers(column: pl.Series, decimal_mark: str) -> pl.Series:
    if column.dtype.is_numeric():
        numbers = column.cast(pl.Float64)
    else:
        text = trim_text(column)
        distinct = text.drop_nulls().unique()
        parsed = parse_formatted_amounts(distinct, decimal_mark)
        numbers = text.replace_strict(distinct, parsed, default=None).cast(pl.Float64)
    return numbers.set(~numbers.is_finite(), None)


def _parse_integers(column: pl.Series, decimal_mark: str) -> pl.Series:
    if column.dtype.is_integer():
        return column.cast(pl.Int64, strict=False)
    text = trim_text(column)
    integers = text.cast(pl.Int64, strict=False)
    if integers.count() == text.count():
        return integers
    # Values such as `1,250` and `3.0`. One with a letter is a code, and not an amount with a currency.
    formatted = column if column.dtype.is_numeric() else text.set(text.str.contains(r"\p{L}"), None)
    numbers = _parse_numbers(formatted, decimal_mark)
    is_inexact = (numbers != numbers.floor()) | (numbers.abs() > MAX_EXACT_FLOAT)
    return integers.fill_null(numbers.set(is_inexact, None).cast(pl.Int64))
