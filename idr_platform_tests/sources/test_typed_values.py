from datetime import UTC, date, datetime

import polars as pl
import pytest

from idr_platform.settings.attributes import ValueType
from idr_platform.sources.typed_values import cast_values


@pytest.mark.parametrize(
    ("type_", "cells", "expected"),
    [
        ("text", [" a ", "", None], ["a", None, None]),
        ("integer", ["9007199254740993", "1,250", "3.0", "2.5", "XL5"], [2**53 + 1, 1250, 3, None, None]),
        ("integer", [2.0, 2.5, float("nan")], [2, None, None]),
        ("number", ["$1,234.50", "12,5", "inf", "some"], [1234.5, 12.5, None, None]),
        ("boolean", ["Yes", "0", "maybe"], [True, False, None]),
        ("boolean", [1, 0], [True, False]),
        ("date", ["02/03/2026", "soon"], [date(2026, 3, 2), None]),
        ("date", [date(2026, 3, 2)], [date(2026, 3, 2)]),
        ("timestamp", ["2026-03-02T10:00:00+01:00"], [datetime(2026, 3, 2, 9, tzinfo=UTC)]),
    ],
)
def test_cast_values(type_, cells, expected):
    assert cast_values(pl.Series(cells), ValueType(type_), date_order="dmy").to_list() == expected


@pytest.mark.parametrize("type_", ValueType)
@pytest.mark.parametrize("dtype", [pl.String, pl.Null])
@pytest.mark.parametrize("row_count", [0, 2])
def test_blank_column_has_the_type_of_a_filled_one(type_, dtype, row_count):
    blank = cast_values(pl.Series([None] * row_count, dtype=dtype), type_)
    assert (blank.dtype, blank.null_count()) == (cast_values(pl.Series(["1"]), type_).dtype, row_count)
