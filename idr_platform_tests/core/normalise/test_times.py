from datetime import UTC, date, datetime

import polars as pl
import pytest

from idr_platform.core.columns import UTC_DATETIME
from idr_platform.core.normalise.birth_dates import normalise_birth_dates
from idr_platform.core.normalise.times import get_region_date_order, infer_date_order, parse_times

TIMES = {
    "2026-03-01T09:40:00Z": "2026-03-01 09:40",
    "2026-03-01T09:40:00.250Z": "2026-03-01 09:40:00.250",
    "2026-03-01T09:40:00.123456789Z": "2026-03-01 09:40:00.123456",
    "2026-03-01 09:40:00.5+00": "2026-03-01 09:40:00.500",
    "2026-03-01T09:40:00+05:30": "2026-03-01 04:10",
    "2026-03-01 09:40:00 -0500": "2026-03-01 14:40",
    "2026-03-01 09:40:00 UTC": "2026-03-01 09:40",
    "2026-03-01 09:40:00 PST": "2026-03-01 17:40",
    "2026-03-01T09:40": "2026-03-01 09:40",
    "2026-03-01": "2026-03-01",
    " '2026/3/1 ": "2026-03-01",
    "3/1/2026 12:05 AM": "2026-03-01 00:05",
    "3/1/26 1:05:09\u202fPM": "2026-03-01 13:05:09",
    "25.03.2026, 18:00": "2026-03-25 18:00",
    "01-MAR-26": "2026-03-01",
    "March 1st, 2026 at 9:40am": "2026-03-01 09:40",
    "1. März 2026": "2026-03-01",
    "2026年3月1日": "2026-03-01",
    "Sun, 01 Mar 2026 09:40:00 GMT": "2026-03-01 09:40",
    "Sun Mar 01 2026 09:40:00 GMT+0100 (Central European Time)": "2026-03-01 08:40",
    "Sun Mar 01 09:40:00 +0000 2026": "2026-03-01 09:40",
    "01/Mar/2026:09:40:00 +0100": "2026-03-01 08:40",
    "20260301": "2026-03-01",
    "20260301094000": "2026-03-01 09:40",
    "20260301T094000Z": "2026-03-01 09:40",
    "1772358000": "2026-03-01 09:40",
    "1772358000.5": "2026-03-01 09:40:00.500",
    "1772358000123": "2026-03-01 09:40:00.123",
    "1772358000123456": "2026-03-01 09:40:00.123456",
    "46082.5": "2026-03-01 12:00",
    **dict.fromkeys(["", "soon", "0", "2026", "2026-02-30", "2026-03-01 25:00", "09:40", "9" * 40, "²²²"]),
    **dict.fromkeys(["0000-00-00 00:00:00", "0001-01-01T00:00:00Z", "9999-12-31", "1900-01-01"]),
}
EXPECTED = [time and datetime.fromisoformat(time).replace(tzinfo=UTC) for time in TIMES.values()]


@pytest.mark.parametrize("first", TIMES)
def test_parse_times_parses_every_format_regardless_of_first_value(first):
    times = parse_times(pl.Series("at", [None, first, *TIMES]), "mdy")
    assert (times.name, times.dtype) == ("at", UTC_DATETIME)
    assert times.to_list() == [None, EXPECTED[list(TIMES).index(first)], *EXPECTED]


def test_parse_times_preserves_instant_of_typed_values():
    noon = datetime(2026, 3, 1, 12, tzinfo=UTC)
    tokyo = pl.Series([noon]).dt.convert_time_zone("Asia/Tokyo").dt.cast_time_unit("ns")
    for values in (tokyo, pl.Series([noon]).dt.replace_time_zone(None), pl.Series([1772366400])):
        assert parse_times(values, None).to_list() == [noon]
    assert parse_times(pl.Series([noon.date()]), None).to_list() == [noon.replace(hour=0)]
    assert parse_times(pl.Series([float("nan"), float("inf")]), None).to_list() == [None, None]


def test_parse_times_applies_order_only_to_ambiguous_dates():
    dates = pl.Series(["03/04/2026", "04/13/2026", "2026/04/03"])
    assert parse_times(dates, "dmy").dt.day().to_list() == [3, 13, 3]
    assert parse_times(dates, "mdy").dt.day().to_list() == [4, 13, 3]
    assert (get_region_date_order("us"), get_region_date_order("GB")) == ("mdy", "dmy")


@pytest.mark.parametrize(
    ("values", "order"),
    [
        (["03/04/2026", "13/04/2026 10:00"], "dmy"),
        (["3.4.26", "4.13.26", None], "mdy"),
        (["03/04/2026", "2026-04-13"], None),
        (["13/04/2026", "04/13/2026"], None),
        ([*(f"{day}/04/2026" for day in range(13, 20)), "04/13/2026"], "dmy"),
        ([], None),
    ],
)
def test_infer_date_order_requires_unambiguous_dates(values, order):
    assert infer_date_order(pl.Series(values, dtype=pl.String)) == order


@pytest.mark.parametrize(
    ("text", "key", "is_displayed"),
    [
        ("1988-03-14T00:00:00+09:00", "19880314", True),
        ("3/14/1988 11:30:00 PM -0800", "19880314", True),
        ("14/3/88", "19880314", True),
        ("2/4/31", "19310204", True),
        ("25-Jun-08", "20080625", True),
        ("14 de marzo de 1988", "19880314", True),
        ("19880314", "19880314", True),
        ("19880314.0", "19880314", True),
        ("14031988", "19880314", True),
        ("3141988", "19880314", True),
        ("32216", "19880314", True),
        ("574300800000", "19880314", True),
        ("-315619200", "19600101", True),
        ("19881403", "19881403", False),
        ("O3/14/|988", "19880314", False),
        ("1988-02-31", "19880231", False),
        ("1988", "19880000", False),
        ("1988-03", "19880300", False),
        ("March 1988", "19880300", False),
        ("--03-14", "00000314", False),
        ("0000-03-14", "00000314", False),
        ("14 March", "00000314", False),
        ("1970-01-01", None, True),
        *(
            (text, None, False)
            for text in ("1900-01-01", "1/1/1900", "0000-00-00", "9999-12-31", "N/A", "42")
        ),
        *((text, None, False) for text in ("-9999999999999", "9999999999999", "00/00/00", "")),
    ],
)
def test_normalise_birth_dates_returns_expected_date_and_key(text, key, is_displayed):
    expected_date = date.fromisoformat(key or text) if is_displayed else None
    assert normalise_birth_dates(pl.Series([text]), "mdy").row(0) == (expected_date, key)
