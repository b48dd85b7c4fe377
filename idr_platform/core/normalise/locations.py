"""Normalises countries, cities, states and postcodes."""

import re
from functools import cache, partial

import polars as pl

from idr_platform.core.normalise.placeholders import NULL_MARKERS
from idr_platform.core.normalise.series import apply_to_rows_where, map_to_rows, map_values
from idr_platform.core.normalise.text import clean_text, make_key

_PLACEHOLDER_KEYS = frozenset(make_key(text) for text in NULL_MARKERS) - {"n", "nan"} | {""}
_COUNTRY_NAMES = {
    "US": "usa|america|united states of america|estados unidos|etats unis",
    "GB": "uk|great britain|britain|england|scotland|wales|northern ireland",
    "CA": "canada",
    "AU": "australia",
    "FR": "frankreich",
    "XK": "kosovo",
    "DE": "deutschland|allemagne",
    "ES": "espana",
    "IT": "italia",
    "NL": "holland|nederland",
    "BE": "belgie|belgique",
    "CH": "schweiz|suisse|svizzera",
    "AT": "osterreich",
    "SE": "sverige",
    "NO": "norge",
    "DK": "danmark",
    "FI": "suomi",
    "PL": "polska",
    "BR": "brasil",
    "IE": "eire|republic of ireland",
    "CZ": "czech republic",
    "TR": "turkey",
    "RU": "russia|россия",
    "KR": "korea|republic of korea|대한민국",
    "CN": "prc|中国",
    "JP": "日本",
    "AE": "uae",
    "CI": "ivory coast",
}
_CITY_ABBREVIATIONS = {"saint": "st", "sainte": "ste", "sankt": "st", "fort": "ft", "mount": "mt"}
_POSTCODE_DIGITS = {
    **dict.fromkeys(("US", "PR", "DE", "FR", "IT", "ES", "FI", "MX", "MY", "TR", "KR"), 5),
    **dict.fromkeys(("AU", "NZ", "NO", "ZA"), 4),
    "SG": 6,
}
_STATE_WITH_LEADING_ZERO_ZIP = re.compile(
    "ct|connecticut|ma|massachusetts|me|maine|nh|new hampshire|nj|new jersey|ri|rhode island|vt|vermont"
    "|ny|new york|pr|puerto rico|vi|virgin islands|ae"
)
_POSTCODE_SCHEMA = dict.fromkeys(("postcode", "postcode_key"), pl.String)


def is_placeholder_location(key: str) -> bool:
    return key in _PLACEHOLDER_KEYS


def normalise_countries(values: pl.Series) -> pl.Series:
    """Return ISO 3166 alpha-2 codes. An unrecognised name is kept as written."""
    return map_values(values, _parse_country)


def _parse_country(text: str) -> str | None:
    text = clean_text(text)
    if text.upper() in _COUNTRY_NAMES:
        return text.upper()
    # NA is far more often "not available" than Namibia.
    return None if is_placeholder_location(make_key(text)) else get_country_code(text) or text


def is_country_code(values: pl.Series) -> pl.Series:
    return map_values(
        values, lambda code: code in _COUNTRY_NAMES or get_country_code(code) == code, pl.Boolean
    )


def get_country_code(name: str) -> str | None:
    """Return the ISO 3166 alpha-2 code for a country's name or code, or None if it is unknown."""
    return _load_country_codes().get(make_key(name).removeprefix("the ").replace(" ", ""))


@cache
def _load_country_codes() -> dict[str, str]:
    import pycountry  # slow import that the most common codes do not need

    names = {name: code for code, names in _COUNTRY_NAMES.items() for name in names.split("|")}
    for country in pycountry.countries:
        for field in ("alpha_2", "alpha_3", "name", "official_name", "common_name"):
            names[dict(country).get(field, country.name)] = country.alpha_2
    return {make_key(name).replace(" ", ""): code for name, code in names.items()}


def normalise_localities(values: pl.Series) -> pl.DataFrame:
    """Return the columns name (the display value) and key for cities or states."""
    return map_to_rows(values, parse_locality, {"name": pl.String, "key": pl.String})


def parse_locality(text: str) -> tuple[str | None, str | None]:
    """Return the display value and the key of a city or state. Both are None for a placeholder."""
    text = clean_text(text)
    key = make_key(text)
    if is_placeholder_location(key):
        return None, None
    return text, " ".join(_CITY_ABBREVIATIONS.get(word, word) for word in key.split()) if " " in key else key


def normalise_postcodes(values: pl.Series, country: str) -> pl.DataFrame:
    """Return the columns postcode (the display value) and postcode_key (no spaces, no ZIP+4 extension)."""
    is_canonical = values.str.contains("^[0-9]{5}$") & ~values.is_in(["00000", "99999"]) & (country != "SG")
    parse = partial(map_to_rows, function=partial(parse_postcode, country=country), schema=_POSTCODE_SCHEMA)
    return apply_to_rows_where(
        pl.DataFrame(dict.fromkeys(_POSTCODE_SCHEMA, values)), ~is_canonical, values, parse
    )


def has_no_leading_zero_zip(states: pl.Series) -> pl.Series:
    """Return whether each state has no ZIP codes that start with zero."""
    return map_values(
        states, lambda state: not _STATE_WITH_LEADING_ZERO_ZIP.fullmatch(make_key(state)), pl.Boolean
    )


def parse_postcode(text: str, country: str) -> tuple[str | None, str | None]:
    """Return the display value and the key of a postcode in `country`. Both are None for a placeholder."""
    code = clean_text(text).upper().removesuffix(".0").removeprefix('="').removesuffix('"')
    key = make_key(code).replace(" ", "")
    if (
        is_placeholder_location(make_key(code))
        or not key.strip("0")
        or key in ("99999", "999999999", "xxxxx")
    ):
        return None, None
    is_zip = country in ("US", "PR") and re.fullmatch("[0-9]{5} ?[0-9]{4}|[0-9]{4}-[0-9]{4}", code)
    if is_zip or re.fullmatch("[0-9]{5}-[0-9]{4}", code):
        key = key.zfill(9)
        return key[:5] + ("" if key[5:] == "0000" else f"-{key[5:]}"), key[:5]
    if not code.isdigit() or len(code) < 3:
        return code, key
    # Restore leading zeros that a spreadsheet dropped. Keys are padded for every country, so that they equal
    # the keys of rows without a country.
    digit_count = _POSTCODE_DIGITS.get(country, 0)
    return code.zfill(digit_count), key.zfill(max(digit_count, 5))
