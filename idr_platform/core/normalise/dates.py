"""Parses calendar dates from free text."""

import re
from typing import NamedTuple

from idr_platform.core.normalise.text import make_key


class DateParts(NamedTuple):
    """A date as written, which may be invalid. A missing part is zero."""

    year: int
    month: int
    day: int


# English, French, German, Spanish, Italian, Portuguese, Dutch and Nordic.
_MONTH_NAMES = (
    "january janvier januar janner enero gennaio janeiro januari",
    "february fevrier februar febrero febbraio fevereiro februari",
    "march mars marz maerz mrz marzo marco maart mrt marts",
    "april avril abril aprile",
    "may mai mayo maggio maio mei maj",
    "june juin juni junio giugno junho",
    "july juillet juli julio luglio julho",
    "august aout agosto augustus augusti",
    "september septembre septiembre settembre setembro",
    "october octobre oktober octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december decembre dezember diciembre dicembre dezembro desember",
)
_MONTHS = {
    name[:length]: number
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"
}
_IGNORED_WORD = re.compile(
    "st|nd|rd|th|er|o|of|the|de|del|at|um|t|(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?"
)
_TOKEN = re.compile("[0-9]+|[a-z]+")


def parse_date_parts(text: str, order: str | None, *, pivot_year: int) -> DateParts | None:
    """Parse a date that has no time of day. Return None if `text` is not a date.

    Two-digit years up to `pivot_year` are 20xx, and later ones 19xx. `order` ("dmy" or "mdy") applies only to
    ambiguous dates; with None, the month comes first.
    """
    numbers, months = [], []
    for token in _TOKEN.findall(make_key(text)):
        if token.isdigit():
            numbers.append(token)
        elif token in _MONTHS:
            months.append(_MONTHS[token])
        elif not _IGNORED_WORD.fullmatch(token):
            return None
    if len(months) > 1 or not 1 <= len(numbers) <= 3 - len(months):
        return None
    if len(numbers) == 1 and not months:
        numbers = _split_digits(numbers[0])
    if any(len(number) > 4 for number in numbers):
        return None

    year = _pop_year(numbers, is_complete=len(numbers) + len(months) == 3)
    full_year = int(year or 0)
    if len(year) == 2:
        full_year += 2000 if full_year <= pivot_year else 1900
    is_year_first = bool(year) and text.lstrip("' ").startswith(year) and (len(year) == 4 or int(year) > 31)
    remaining = [int(number) for number in numbers]
    if any(number > 99 for number in remaining) or len(year) in (1, 3):
        return None
    if months:
        return DateParts(full_year, months[0], remaining[0] if remaining else 0)
    if len(remaining) < 2:
        return DateParts(full_year, remaining[0] if remaining else 0, 0) if year else None
    month, day = remaining[::-1] if order == "dmy" and not is_year_first else remaining
    if month > 12 and 1 <= day <= 12 and month <= 31 and not is_year_first:
        month, day = day, month
    return DateParts(full_year, month, day)


def _split_digits(digits: str) -> list[str]:
    """Split a date of six or eight digits, written without separators, into its three parts."""
    if len(digits) not in (6, 8):
        return [digits]
    if len(digits) == 6:
        return [digits[:2], digits[2:4], digits[4:]]
    starts_with_year = digits[:2] in ("18", "19", "20") and digits[4:6] <= "12"
    if digits[4:6] in ("19", "20") and not starts_with_year and max(digits[:2], digits[2:4]) <= "31":
        return [digits[:2], digits[2:4], digits[4:]]
    return [digits[:4], digits[4:6], digits[6:]]


def _pop_year(numbers: list[str], *, is_complete: bool) -> str:
    """Remove the year from `numbers` and return it, or "" if there is none."""
    for index, number in enumerate(numbers):
        if len(number) > 2:
            return numbers.pop(index)
    if int(numbers[-1]) <= 31 < int(numbers[0]):
        return numbers.pop(0)
    return numbers.pop() if is_complete or int(numbers[-1]) > 31 else ""
