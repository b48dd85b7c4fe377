"""Parses timestamps in common text and numeric formats into UTC datetimes."""

from datetime import date

import polars as pl

from idr_platform.core.columns import UTC_DATETIME
from idr_platform.core.normalise.dates import parse_date_parts
from idr_platform.core.normalise.extended_json import unwrap_dates
from idr_platform.core.normalise.series import (
    apply_to_distinct,
    apply_where,
    is_all_null,
    keep_where,
    make_null_series,
    map_values,
)

_MONTH_FIRST_REGIONS = {"US", "AS", "FM", "GU", "MH", "MP", "PH", "PR", "PW", "UM", "VI"}
_ZONE_HOURS = {
    **dict.fromkeys(("z", "utc", "gmt", "wet"), 0),
    **{"bst": 1, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "msk": 3, "ist": 5.5},
    **{"sgt": 8, "hkt": 8, "awst": 8, "jst": 9, "kst": 9, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13},
    **{"edt": -4, "est": -5, "cdt": -5, "cst": -6, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8, "hst": -10},
}
# Matches a time of day and its zone in lower-case text. Removing the match leaves the date.
TIME_OF_DAY_PATTERN = (
    r"(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2}(?:[.,][0-9]+)?))?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?"
    rf" ?(?P<zone>{'|'.join(_ZONE_HOURS)})?"
    r" ?(?:(?P<sign>[-+])(?P<hours>[0-9]{1,2}):?(?P<minutes>[0-9]{2})?)?"
    r"(?: ?\([a-z ]+\)|\[[a-z/_]+\]| utc)?"
)
_NUMBER = r"^-?[0-9]+(?:\.[0-9]+)?(?:e\+?[0-9]+)?$"
_SECOND, _DAY = 1_000_000, 86_400_000_000
EXCEL_UNIX_EPOCH = 25_569
# 1900-01-02 and 2200-01-01. Times outside this range are sentinels for a missing value.
_EARLIEST, _LATEST = -25_566 * _DAY, 84_006 * _DAY


def get_region_date_order(region: str) -> str:
    """Return "mdy" if the country `region` writes the month first, and otherwise "dmy"."""
    return "mdy" if region.upper() in _MONTH_FIRST_REGIONS else "dmy"


def infer_date_order(values: pl.Series) -> str | None:
    """Return "dmy" or "mdy" if the unambiguous dates in `values` determine the order, else None."""
    if values.dtype != pl.String:
        return None
    pattern = r"^[' ]*([0-9]{1,2})[-/. ]+([0-9]{1,2})[-/. ]+(?:[0-9]{4}|[0-9]{2})(?:[^0-9]|$)"
    parts = values.str.head(14).unique().str.extract_groups(pattern).struct.unnest().cast(pl.Int8)
    first, second = parts.get_columns()
    day_first_count = (first.is_between(13, 31) & (second <= 12)).sum()
    month_first_count = (second.is_between(13, 31) & (first <= 12)).sum()
    # A 4:1 majority is enough, so that a few dates in the other order are tolerated.
    if day_first_count > 4 * month_first_count:
        return "dmy"
    return "mdy" if month_first_count > 4 * day_first_count else None


def parse_times(values: pl.Series, order: str | None) -> pl.Series:
    """Parse text, epoch numbers, Excel serials or temporal values as UTC datetimes. Failures give null.

    A time without a zone is taken as UTC. `order` is "dmy" or "mdy", for ambiguous dates.
    """
    if is_all_null(values):
        return make_null_series(len(values), UTC_DATETIME).alias(values.name)
    if isinstance(values.dtype, pl.Datetime) or values.dtype == pl.Date:
        return _keep_plausible_times(values.dt.epoch("us").cast(UTC_DATETIME))
    if values.dtype.is_numeric():
        return _keep_plausible_times(_parse_numeric_times(values.cast(pl.Float64), order)).alias(values.name)
    text = values.cast(pl.String)
    times = _keep_plausible_times(_parse_common_format(text, order)).alias(values.name)
    is_unparsed = times.is_null() & text.is_not_null()
    return apply_where(
        times, is_unparsed, text, lambda subset: _keep_plausible_times(_parse_mixed_formats(subset, order))
    )


def _keep_plausible_times(times: pl.Series) -> pl.Series:
    return keep_where(times, times.to_physical().is_between(_EARLIEST, _LATEST))


def _parse_common_format(text: pl.Series, order: str | None) -> pl.Series:
    """Parse the values that have the format of the first non-null one, if that is an integer or ISO 8601."""
    first = text[text.is_not_null().arg_max() or 0]
    if first.isdigit():
        return _parse_numeric_times(text.cast(pl.Int64, strict=False).cast(pl.Float64), order)
    if len(first) < 10 or first[4] != "-":
        return make_null_series(len(text), UTC_DATETIME)
    time_format = "%Y-%m-%d"
    if len(first) > 10:
        time_format += ("T" if first[10] == "T" else " ") + "%H:%M:%S"
        fraction_digits = len(first[20:]) - len(first[20:].lstrip("0123456789")) if first[19:20] == "." else 0
        time_format += {0: "", 3: ".%3f", 6: ".%6f", 9: ".%9f"}.get(fraction_digits, "%.f")
        zone = first[20 + fraction_digits if fraction_digits else 19 :]
        time_format += zone if zone in ("", "Z", " UTC", "+00:00", "+00") else "%#z"
    return (
        text.str.to_datetime(time_format, time_unit="us", strict=False, cache=False)
        .dt.epoch("us")
        .cast(UTC_DATETIME)
    )


def _parse_mixed_formats(text: pl.Series, order: str | None) -> pl.Series:
    def parse_distinct(distinct: pl.Series) -> pl.DataFrame:
        clean = unwrap_dates(distinct).str.replace_all("[\u00a0\u202f]", " ")
        clean = clean.str.strip_chars(" \t\r\n'").str.to_lowercase()
        is_number = clean.str.contains(_NUMBER)
        times = apply_where(
            make_null_series(len(clean), UTC_DATETIME),
            ~is_number,
            clean,
            lambda subset: _parse_textual_times(subset, order),
        )
        return apply_where(
            times, is_number, clean, lambda subset: _parse_numeric_times(subset.cast(pl.Float64), order)
        ).to_frame()

    return apply_to_distinct(text, parse_distinct).to_series()


def _parse_numeric_times(numbers: pl.Series, order: str | None) -> pl.Series:
    """Parse epoch times, Excel serials and compact dates. The magnitude determines the unit."""
    number = pl.col("number")
    micros = (
        pl.when(number.is_between(10_000, 80_000))
        .then(((number - EXCEL_UNIX_EPOCH) * 86_400_000).round() * 1_000)
        .when(number.is_between(1e8, 1e10))
        .then(number * _SECOND)
        .when(number.is_between(1e11, 1e13))
        .then(number * 1_000)
        .when(number.is_between(1e14, 1e16))
        .then(number)
        .when(number.is_between(1e17, 1e19))
        .then(number / 1_000)
    )
    times = numbers.to_frame("number").select(micros.round().cast(pl.Int64).cast(UTC_DATETIME)).to_series()
    is_compact = numbers.is_between(1e6, 1e8, "left") | numbers.is_between(1e13, 1e14, "none")
    return apply_where(
        times,
        is_compact,
        numbers,
        lambda subset: _parse_textual_times(subset.cast(pl.Int64).cast(pl.String).str.zfill(8), order),
    )


def _parse_textual_times(text: pl.Series, order: str | None) -> pl.Series:
    text = text.str.replace(r"^([0-9]{8})t?([0-9]{2})([0-9]{2})([0-9]{2})", "$1 $2:$3:$4")
    text = text.str.replace("^([0-9]{2}/[a-z]{3}/[0-9]{4}):", "$1 ")  # web server logs
    days = map_values(
        text.str.replace(TIME_OF_DAY_PATTERN, " "), lambda day: _parse_epoch_days(day, order), pl.Int64
    )
    hour, minute, hours, minutes = (
        pl.col(name).cast(pl.Int64) for name in ("hour", "minute", "hours", "minutes")
    )
    second = pl.col("second").str.replace(",", ".", literal=True).cast(pl.Float64).fill_null(0)
    meridiem = pl.col("half")
    hour = pl.when(meridiem.is_null() | (hour > 12)).then(hour).otherwise(hour % 12 + 12 * (meridiem == "p"))
    offset = (hours * 60 + minutes.fill_null(0)) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    zone_offset = pl.col("zone").replace_strict(
        {zone: int(offset_hours * 60) for zone, offset_hours in _ZONE_HOURS.items()}
    )
    elapsed = (
        (hour * 60 + minute - pl.coalesce(offset, zone_offset.cast(pl.Int64), 0)).fill_null(0) * 60 * _SECOND
    )
    micros = pl.col("days") * _DAY + elapsed + (second * _SECOND + 1e-4).cast(pl.Int64)
    is_valid_time = ((hour <= 24) & (minute < 60) & (second < 61)).fill_null(True)
    parts = text.str.extract_groups(TIME_OF_DAY_PATTERN).struct.unnest().with_columns(days=days)
    return parts.select(pl.when(is_valid_time).then(micros).cast(UTC_DATETIME)).to_series()


def _parse_epoch_days(text: str, order: str | None) -> int | None:
    """Return the date in `text` as days since 1970-01-01, or None if it is invalid."""
    parts = parse_date_parts(text, order, pivot_year=68)
    try:
        return (date(*parts) - date(1970, 1, 1)).days if parts else None
    except ValueError:
        return None
