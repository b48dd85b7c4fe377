"""Amounts as integer millionths, because floating-point sums depend on row order."""

import polars as pl

from idr_platform.sources.readers.values import parse_formatted_amounts

MILLION = 1_000_000


def parse_numbers(text: pl.Series) -> pl.Series:
    """Return each value as a finite float, or null. Values are parsed independently, so `1,250` is 1250."""
    distinct = text.drop_nulls().unique()
    numbers = parse_formatted_amounts(distinct, ".")
    numbers = numbers.set(~numbers.is_finite(), None)
    return text.replace_strict(distinct, numbers, default=None, return_dtype=pl.Float64).cast(pl.Float64)


def to_millionths(amount: pl.Expr) -> pl.Expr:
    return (amount * MILLION).round().cast(pl.Int128, strict=False)


def from_millionths(total: pl.Expr) -> pl.Expr:
    return (total.cast(pl.Float64) / MILLION).round(6)
