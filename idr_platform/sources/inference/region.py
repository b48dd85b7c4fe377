"""Infer the country whose phone and date formats a source uses."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import phonenumbers
import polars as pl

from idr_platform.core.normalise.locations import get_country_code
from idr_platform.sources.inference.value_patterns import (
    BRITISH_POSTCODE,
    DIGEST,
    measure_match_rate,
    sample_values,
)

DEFAULT_REGION = "US"
# The regions that national numbers alone can select. Other regions need a second kind of evidence.
CANDIDATE_REGIONS = [
    "US",
    "GB",
    "DE",
    "FR",
    "AU",
    "IN",
    "BR",
    "ES",
    "IT",
    "NL",
    "MX",
    "JP",
    "CN",
    "SE",
    "PL",
    "CH",
    "BE",
    "AT",
    "IE",
    "NZ",
    "ZA",
    "PT",
    "DK",
    "NO",
    "FI",
    "SG",
    "TR",
    "RU",
    "KR",
    "AE",
]
MAX_PHONE_SAMPLE_SIZE = 60
MIN_BARE_PHONE_COUNT = 10
POSTCODES = {
    "GB": BRITISH_POSTCODE,
    "CA": r"(?i)^[a-z]\d[a-z] ?\d[a-z]\d$",
    "NL": r"^\d{4} ?[A-Z]{2}$",
    "BR": r"^\d{5}-\d{3}$",
    "PL": r"^\d\d-\d{3}$",
    "JP": r"^〒? ?\d{3}-\d{4}$",
    "PT": r"^\d{4}-\d{3}$",
}
AUSTRALIAN_STATES = r"(?i)^(nsw|vic|qld|tas|act)$"
CODE_PAGES = {
    **dict.fromkeys(("PL", "CZ", "SK", "HU", "RO", "SI", "HR"), "cp1250"),
    **dict.fromkeys(("EE", "LV", "LT"), "cp1257"),
    **dict.fromkeys(("RU", "UA", "BY", "BG", "KZ", "MK"), "cp1251"),
    **dict.fromkeys(("AE", "EG", "SA", "IR", "JO", "KW", "QA"), "cp1256"),
    **{"GR": "cp1253", "TR": "cp1254", "IL": "cp1255", "VN": "cp1258", "TH": "cp874"},
    **{"JP": "cp932", "CN": "gb18030", "KR": "cp949", "TW": "big5", "HK": "big5"},
}
VANITY_DOMAINS = {"IO", "CO", "AI", "ME", "TV", "CC", "FM", "LY"}


def infer_region(columns: dict[str, pl.Series]) -> tuple[str, str]:
    """Return the region and the kind of evidence for it ("" if none). `columns` has each role's values."""
    empty = pl.Series(dtype=pl.String)
    phones = sample_values(columns.get("phone", empty))
    phones = phones.filter(~phones.str.contains(DIGEST) & phones.str.contains(r"[1-9].*[1-9]"))
    is_international = phones.str.contains(r"^\W*(\+|00)")
    national = (
        phones.filter(~is_international).unique(maintain_order=True).head(MAX_PHONE_SAMPLE_SIZE).to_list()
    )
    hints = dict(_iter_region_hints(columns, phones.filter(is_international), has_phones=bool(national)))
    if national:
        for region, reason in hints.items():
            if _measure_valid_fraction(national, region) >= 0.6:
                return region, reason
        # Fictitious and newly assigned US numbers are invalid in the US, but often valid in another country.
        if measure_match_rate(pl.Series(national), r"^\D*(1\D*)?[2-9]\d\d\D{0,2}\d{3}\D?\d{4}(\D|$)") >= 0.6:
            return DEFAULT_REGION, "phones"
        # A spreadsheet drops the leading zero, and what is left is often a valid number elsewhere.
        for region, reason in hints.items():
            if _measure_valid_fraction([f"0{phone}" for phone in national], region) >= 0.6:
                return region, reason
        # A few unformatted numbers are valid in too many countries to count as evidence.
        is_digits_only = measure_match_rate(pl.Series(national), r"^[1-9]\d+$") > 0.5
        if not (is_digits_only and len(national) < MIN_BARE_PHONE_COUNT):
            match _list_fitting_regions(national):
                case [region]:
                    return region, "phones"
    return next(iter(hints.items()), (DEFAULT_REGION, ""))


def _list_fitting_regions(phones: list[str]) -> list[str]:
    """Return the regions in which most `phones` are valid. Their digit grouping breaks a tie, if it can."""
    valid_fractions = {region: _measure_valid_fraction(phones, region) for region in CANDIDATE_REGIONS}
    regions = _list_best_regions(valid_fractions)
    grouped_fractions = {region: _measure_grouped_fraction(phones, region) for region in regions}
    return _list_best_regions(grouped_fractions) or regions


def _list_best_regions(fractions: dict[str, float]) -> list[str]:
    threshold = max(0.6, max(fractions.values(), default=0) - 0.05)
    return [region for region, fraction in fractions.items() if fraction >= threshold]


def _measure_grouped_fraction(phones: list[str], region: str) -> float:
    """Return the fraction of `phones` whose digits are grouped as in the national format of `region`."""
    grouped_count = 0
    for phone in phones:
        if number := _parse_phone(phone, region):
            national = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL)
            groups = re.findall(r"\d+", phone)
            grouped_count += len(groups) > 1 and groups == re.findall(r"\d+", national)
    return grouped_count / len(phones)


def _iter_region_hints(
    columns: dict[str, pl.Series], international: pl.Series, *, has_phones: bool
) -> Iterator[tuple[str, str]]:
    values = {
        role: sample_values(columns.get(role, pl.Series(dtype=pl.String)))
        for role in ("country", "postcode", "state", "email")
    }
    if values["country"].len() and columns["country"].count() >= 0.5 * len(columns["country"]):
        yield from _find_majority_region(map(get_country_code, values["country"]), "countries")
    yield from _find_majority_region(map(_get_phone_region, international), "phones")
    yield from (
        (region, "postcodes")
        for region, pattern in POSTCODES.items()
        if measure_match_rate(values["postcode"], pattern) > 0.5
    )
    if measure_match_rate(values["state"], AUSTRALIAN_STATES) > 0.4:
        yield "AU", "states"
    top_level_domains = (
        values["email"].unique().str.extract(r"\.(\w+)$").str.to_uppercase().replace("UK", "GB")
    )
    # Fewer than three addresses count only if there are phones to confirm them.
    if len(top_level_domains) >= 3 or has_phones:
        yield from _find_majority_region(
            (None if domain in VANITY_DOMAINS else domain for domain in top_level_domains), "email domains"
        )


def _find_majority_region(regions: Iterable[str | None], reason: str) -> Iterator[tuple[str, str]]:
    counts = Counter(regions)
    for region, count in counts.most_common(1):
        if region and region in phonenumbers.SUPPORTED_REGIONS and count > counts.total() / 2:
            yield region, reason


def _get_phone_region(phone: str) -> str | None:
    number = _parse_phone("+" + phonenumbers.normalize_digits_only(phone).removeprefix("00"), None)
    if number is None:
        return None
    return phonenumbers.region_code_for_number(number) or phonenumbers.region_code_for_country_code(
        number.country_code or 0
    )


def _measure_valid_fraction(phones: list[str], region: str) -> float:
    """Return the fraction of `phones` that are valid in `region` and include its trunk prefix, if any."""
    valid_count = 0
    for phone in phones:
        number = _parse_phone(phone, region)
        if number and phonenumbers.is_valid_number(number):
            national = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL)
            digits, national_digits = map(phonenumbers.normalize_digits_only, (phone, national))
            valid_count += digits.endswith(national_digits) or (len(digits) >= 10 and region == "IN")
    return valid_count / len(phones)


def _parse_phone(phone: str, region: str | None) -> phonenumbers.PhoneNumber | None:
    try:
        return phonenumbers.parse(phone, region)
    except phonenumbers.NumberParseException:
        return None
