"""Applies expensive functions to a Series once per distinct value, or only to masked rows."""

from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

# Up to this row count, a Python loop finishes before polars has planned a query.
MAX_ROWS_FOR_PYTHON = 64


def make_null_series(length: int, dtype: pl.DataType | type[pl.DataType] = pl.String) -> pl.Series:
    """Return a Series of `length` nulls."""
    return pl.Series([None], dtype=dtype).new_from_index(0, length)


def keep_where(values: pl.Series, mask: pl.Series) -> pl.Series:
    """Return `values` with null in every row where `mask` is not true."""
    return (
        values if mask.all(ignore_nulls=False) else values.zip_with(mask, make_null_series(1, values.dtype))
    )


def is_all_null(values: pl.Series) -> bool:
    return values.null_count() == len(values)


def apply_to_distinct(values: pl.Series, function: Callable[[pl.Series], pl.DataFrame]) -> pl.DataFrame:
    """Return `function(values)`, evaluating each distinct value once. A null gives a row of nulls."""
    if len(values) <= MAX_ROWS_FOR_PYTHON and not values.has_nulls():
        return function(values)
    if 0 < values.count() < len(values) // 8:
        results = apply_to_distinct(values.drop_nulls(), function)
        indices = values.is_not_null().arg_true()
        return pl.DataFrame(
            make_null_series(len(values), column.dtype).alias(column.name).scatter(indices, column)
            for column in results
        )
    distinct = values.drop_nulls().unique().alias("_value")
    results = function(distinct).with_columns(distinct)
    return values.to_frame("_value").join(results, "_value", "left", maintain_order="left").drop("_value")


def map_values(
    values: pl.Series, function: Callable[[str], Any], dtype: pl.DataType | type[pl.DataType] = pl.String
) -> pl.Series:
    """Map `function` over `values`, calling it once per distinct value. Nulls stay null."""
    if len(values) <= MAX_ROWS_FOR_PYTHON:
        return pl.Series(values.name, [None if value is None else function(value) for value in values], dtype)
    if is_all_null(values):
        return make_null_series(len(values), dtype).alias(values.name)
    distinct = values.drop_nulls().unique()
    results = pl.Series([function(value) for value in distinct.to_list()], dtype=dtype)
    return values.replace_strict(distinct, results, default=None, return_dtype=dtype)


def map_to_rows(
    values: pl.Series, function: Callable[[str], tuple[Any, ...]], schema: Mapping[str, Any]
) -> pl.DataFrame:
    """Map each distinct value to a row with `function`, and return a frame with the columns of `schema`."""

    def map_distinct(distinct: pl.Series) -> pl.DataFrame:
        return pl.DataFrame([function(value) for value in distinct.to_list()], schema=schema, orient="row")

    return apply_to_distinct(values, map_distinct)


def apply_where(
    results: pl.Series, mask: pl.Series, values: pl.Series, function: Callable[[pl.Series], pl.Series]
) -> pl.Series:
    """Return `results` with `function(values)` in the rows where `mask` is true.

    `function` receives only those rows.
    """
    indices = mask.arg_true()
    if len(indices) == len(values) > 0:
        return function(values).alias(results.name)
    return results.clone().scatter(indices, function(values.gather(indices))) if len(indices) else results


def apply_to_rows_where(
    results: pl.DataFrame, mask: pl.Series, values: pl.Series, function: Callable[[pl.Series], pl.DataFrame]
) -> pl.DataFrame:
    """Return `results` with the columns of `function(values)` replaced in the rows where `mask` is true."""
    indices = mask.arg_true()
    if indices.is_empty():
        return results
    if len(indices) == len(values):
        return results.with_columns(function(values))
    replacements = function(values.gather(indices))
    return results.with_columns(
        results[column.name].clone().scatter(indices, column) for column in replacements
    )
