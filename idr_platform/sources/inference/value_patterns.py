"""Classify a column by the patterns of its values."""

import polars as pl
from anyascii import anyascii

from idr_platform.core.normalise.given_names import is_known_name
from idr_platform.core.normalise.times import parse_times
from idr_platform.core.normalise.titles import infer_title_genders
from idr_platform.sources.inference.vocabulary import ORGANISATION_WORDS, ROLE_MAILBOXES
from idr_platform.sources.readers.values import parse_amounts

MAX_SAMPLE_SIZE = 500
EMAIL = r"^[^@\s]+@[^@\s]+\.[^@\s]+$"
DIGEST = r"^[0-9a-fA-F]{64}$"
PHONE = r"^(\+\d[\d\s().-]{7,18}|\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}|\(?0\d{1,4}\)?[ /]\d[\d ]{5,11})$"
DATE = r"^(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})"
STREET = r"(?i)^\d+\w? .*\b(st|street|ave|avenue|rd|road|dr|drive|ln|lane|blvd|way|ct|court|pl|place)\b"
BRITISH_POSTCODE = r"(?i)^[a-z]{1,2}\d[a-z\d]? ?\d[a-z]{2}$"
STATUS = r"(?i)^(enabled|disabled|invited|declined|active|inactive|open|closed|pending|paid|complete\w*|new)$"
ROLE_PATTERNS = {
    "email": EMAIL,
    "phone": PHONE,
    "number:ssn": r"^\d{3}-\d\d-\d{4}$",
    "gender": r"(?i)^(fe)?male$",
    "postcode": BRITISH_POSTCODE,
    "address": STREET,
    "time": DATE + r"[T ]\d\d?:\d\d",
}


def sample_values(column: pl.Series) -> pl.Series:
    """Return up to MAX_SAMPLE_SIZE non-null values, evenly spaced over the column."""
    values = column.drop_nulls() if column.has_nulls() else column
    return (
        values.gather_every(len(values) // MAX_SAMPLE_SIZE + 1) if len(values) > MAX_SAMPLE_SIZE else values
    )


def measure_match_rate(column: pl.Series, pattern: str) -> float:
    values = sample_values(column)
    return int(values.str.contains(pattern).sum()) / max(len(values), 1)


def is_plausible_role(role: str, column: pl.Series) -> bool:
    """Return whether the column's values are consistent with `role`. True for an empty column."""
    values = sample_values(column)
    if values.is_empty():
        return True
    if measure_match_rate(values, r"(?i)^(true|false|yes|no)$") > 0.9 and role != "country":
        return False
    if role in ("time", "updated", "created"):
        return parse_times(values, None).count() >= len(values) / 2
    if role in ("amount", "refund"):
        return parse_amounts(values, ".").count() >= len(values) / 2
    if role == "email":
        # In a small sample, every value may be malformed. Digests other than SHA-256 are not supported.
        is_small_sample = len(values) < 20 and measure_match_rate(values, r"^[0-9a-fA-F]+$|\s") < 0.5
        return is_small_sample or measure_match_rate(values, f"@|{DIGEST}") > 0
    if role == "salutation":
        return infer_title_genders(values).count() > len(values) / 2
    if role == "phone":
        return measure_match_rate(values, r"(\d\D{0,3}){5}") > 0.2
    if role == "date_of_birth":
        return measure_match_rate(values, r"\d") > 0.2
    if role in ("name", "full_name", "first_name", "last_name", "city"):
        # Ad platform exports contain hashed names, which cannot be compared.
        return measure_match_rate(values, r"\p{L}") > 0.5 and measure_match_rate(values, f"{DIGEST}|@") < 0.5
    return measure_match_rate(values, STATUS if role == "state" else DIGEST) < 0.5 or role.endswith(
        ("_id", "_key")
    )


def infer_role_from_values(column: pl.Series) -> str | None:
    """Return the role that the column's values clearly indicate, or None."""
    column = sample_values(column)
    for role, pattern in ROLE_PATTERNS.items():
        if measure_match_rate(column, pattern) >= (0.6 if role == "address" else 0.8):
            return role
    if (
        column.n_unique() >= 3
        and measure_given_name_rate(column) >= 0.5
        and measure_organisation_rate(column) < 0.1
    ):
        if measure_match_rate(column, r"^[\p{L}'-]+$") > 0.8:
            return "first_name"
        if measure_match_rate(column, r"^[\p{L}'.-]+([ ,/]+[\p{L}'.-]+){1,3}$") > 0.8:
            return "full_name"
    return None


def measure_given_name_rate(column: pl.Series) -> float:
    """Return the fraction of distinct values with a known given name first, or after `LAST,`."""
    names = sample_values(column).unique().str.extract(r"^(?:[^,/]+[,/] ?)?([\p{L}]+)(?:[ .-]|$)")
    return sum(is_known_name(anyascii(name).lower()) for name in names.drop_nulls()) / max(len(names), 1)


def measure_organisation_rate(column: pl.Series) -> float:
    word = rf"\b({'|'.join(sorted(ORGANISATION_WORDS))})\b"
    return measure_match_rate(column, rf"(?i){word}.|.{word}|&|'s\b")


def has_personal_emails(column: pl.Series) -> bool:
    is_role = rf"(?i)^({'|'.join(sorted(ROLE_MAILBOXES))})@"
    return column.count() > len(column) / 2 and measure_match_rate(column, is_role) < 0.3


def are_mutually_exclusive(first: pl.Series, second: pl.Series) -> bool:
    """Return whether both columns have values but never in the same row, as after a rename."""
    return bool(first.count() and second.count() and not (first.is_not_null() & second.is_not_null()).any())
