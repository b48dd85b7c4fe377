"""Unwraps the dates of MongoDB's extended JSON."""

import polars as pl

from idr_platform.core.normalise.series import apply_where

DATE_KEY = "$date"
_DATE_OBJECT = r'^\{\s*"\$date"\s*:\s*(?:\{\s*"\$numberLong"\s*:\s*)?"?([^"{}]*?)"?[\s}]*\}$'


def unwrap_dates(text: pl.Series) -> pl.Series:
    """Replace each `{"$date": ...}` with its time as ISO 8601 text. Other values are unchanged."""
    return apply_where(text, text.str.starts_with("{"), text, _unwrap_objects)


def _unwrap_objects(objects: pl.Series) -> pl.Series:
    times = objects.str.extract(_DATE_OBJECT)
    # A number is in milliseconds whatever its magnitude. The range is that of four-digit years.
    milliseconds = times.cast(pl.Int64, strict=False).clip(-62_135_596_800_000, 253_402_300_799_999)
    formatted = milliseconds.cast(pl.Datetime("ms")).dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ")
    return formatted.fill_null(times).fill_null(objects)
