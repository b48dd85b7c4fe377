"""Normalises birth dates, which are calendar dates without a time zone."""

import re
from datetime import date, timedelta
from functools import partial

import polars as pl

from idr_platform.core.normalise.dates import DateParts, parse_date_parts
from idr_platform.core.normalise.series import apply_to_distinct, apply_where, map_values
from idr_platform.core.normalise.times import EXCEL_UNIX_EPOCH, TIME_OF_DAY_PATTERN

# Two-digit years up to this are 20xx. It is a constant so that results never depend on the run date.
_PIVOT_YEAR = 26
# Sentinel values for a missing date, as YYYYMMDD.
_PLACEHOLDER_DATE = (
    "^(?:00000000|00010101|11111111|17530101|18000101|1899123[01]|1900(?:010[01]|0000)|19010101|9999....)$"
)
# Unix time zero is a sentinel but also a real birth date, so it is displayed but not used as evidence.
_EPOCH = "19700101"
_CLOCK = re.compile(TIME_OF_DAY_PATTERN)
_OCR_DIGITS = str.maketrans("o|lizsbgq", "011125899")
_OCR_DATE = re.compile(r"(?=(?:\D*\d){5})[\w|/.-]{8,10}")
_NUMBER = re.compile(r"(-?[0-9]+)(?:\.[0-9]+)?")


def normalise_birth_dates(values: pl.Series, order: str) -> pl.DataFrame:
    """Return the columns date_of_birth and birth_key for `values`.

    date_of_birth is null unless the text is a complete, valid date. birth_key is YYYYMMDD, with zeros for the
    missing parts of a partial date, and is set whenever the text is usable as evidence. `order` is "dmy" or
    "mdy", for ambiguous dates.
    """

    def normalise_distinct(text: pl.Series) -> pl.DataFrame:
        is_iso = text.str.contains("^[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]|$)")
        keys = text.str.head(10).str.replace_all("-", "", literal=True)
        keys = apply_where(
            keys,
            ~is_iso,
            text,
            lambda subset: map_values(subset, lambda value: _parse_birth_key(value, order)),
        )
        is_unparsed = keys.is_null()
        keys = apply_where(
            keys, is_unparsed, text, lambda subset: map_values(subset, partial(_parse_ocr_date, order=order))
        )
        key = pl.when(~pl.col("key").str.contains(_PLACEHOLDER_DATE)).then("key")
        is_plausible = pl.col("key").is_between(pl.lit("1000"), pl.lit("2100"))
        return keys.to_frame("key").select(
            date_of_birth=pl.when(is_plausible & ~is_unparsed).then(key.str.to_date("%Y%m%d", strict=False)),
            birth_key=pl.when(key != _EPOCH).then(key),
        )

    return apply_to_distinct(values, normalise_distinct)


def _parse_birth_key(text: str, order: str) -> str | None:
    """Return the YYYYMMDD key of `text`, or None if it is not a date."""
    text = text.strip().lstrip("'").lower()
    if not re.search("[1-9]", text):
        return None
    number = _NUMBER.fullmatch(text)
    if number:
        parts = _parse_numeric_date(number[1], order)
    else:
        parts = parse_date_parts(
            _CLOCK.sub(" ", text) if ":" in text else text, order, pivot_year=_PIVOT_YEAR
        )
    return f"{parts.year:04}{parts.month:02}{parts.day:02}" if parts else None


def _parse_ocr_date(text: str, order: str) -> str | None:
    """Return the key of a date in which OCR read digits as letters. It is evidence, but not displayed."""
    return _parse_birth_key(text.lower().translate(_OCR_DIGITS), order) if _OCR_DATE.fullmatch(text) else None


def _parse_numeric_date(number: str, order: str) -> DateParts | None:
    """Parse a year, an Excel serial, a date without separators, or epoch seconds or milliseconds."""
    digit_count = len(number.lstrip("-"))
    if digit_count > 13 or digit_count < 4:
        return None
    if digit_count > 8 or number.startswith("-"):
        days = int(number) // (86_400_000 if digit_count > 10 else 86_400)
    elif digit_count == 5:
        days = int(number) - EXCEL_UNIX_EPOCH
    elif digit_count == 4:
        return DateParts(int(number), 0, 0) if "1000" <= number < "2100" else None
    else:
        # Spreadsheets drop the leading zero of a date such as 01021984.
        return parse_date_parts(
            number.zfill(8) if digit_count == 7 else number, order, pivot_year=_PIVOT_YEAR
        )
    day = date(1970, 1, 1) + timedelta(days)
    return DateParts(day.year, day.month, day.day) if 1900 <= day.year < 2100 else None
