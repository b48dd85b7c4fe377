"""Normalises street addresses and splits one-line addresses."""

import re
from functools import partial

import polars as pl

from idr_platform.core.normalise.locations import get_country_code
from idr_platform.core.normalise.placeholders import NULL_MARKERS
from idr_platform.core.normalise.series import (
    apply_to_rows_where,
    apply_where,
    is_all_null,
    keep_where,
    make_null_series,
    map_to_rows,
)
from idr_platform.core.normalise.text import clean_text_column, make_key, make_keys

_STREET_TYPES = {
    "st": "street str strasse",
    "ave": "avenue av avenida avda",
    "rd": "road",
    "dr": "drive drv",
    "ln": "lane",
    "blvd": "boulevard boul bd",
    "ct": "court crt",
    "pl": "place",
    "ter": "terrace terr tce",
    "cir": "circle",
    "cct": "circuit",
    "cres": "crescent",
    "cl": "close",
    "sq": "square",
    "hwy": "highway",
    "pkwy": "parkway pky",
    "pde": "parade",
    "trl": "trail",
    "way": "wy",
    "plz": "plaza",
    "gdns": "gardens",
    "cv": "cove",
    "aly": "alley",
}
_OTHER_ABBREVIATIONS = {
    **{"n": "north", "s": "south", "e": "east", "w": "west"},
    **{"ne": "northeast", "nw": "northwest", "se": "southeast", "sw": "southwest"},
    **{"1st": "first", "2nd": "second", "3rd": "third", "4th": "fourth", "5th": "fifth"},
    **{"6th": "sixth", "7th": "seventh", "8th": "eighth", "9th": "ninth", "10th": "tenth"},
    **{"st": "saint", "mt": "mount", "ft": "fort", "hts": "heights", "rte": "route"},
    **{"fl": "floor flr", "bldg": "building bld"},
    "unit": "apartment apt appt suite ste flat room rm",
}
_ABBREVIATION_BY_WORD = {
    word: short
    for table in (_STREET_TYPES, _OTHER_ABBREVIATIONS)
    for short, long_forms in table.items()
    for word in long_forms.split()
}
_UNABBREVIATED_WORD = f"(?:(?:^| )(?:{'|'.join(_ABBREVIATION_BY_WORD)})|strasse|str)(?: |$)"
_PLACEHOLDER_KEYS = sorted(
    {make_key(text) for text in NULL_MARKERS}
    | {"no address", "no fixed abode", "no fixed address", "homeless", "same", "same as above", "test", "0"}
)
_UNIT = "(?:[a-z]?[0-9]+[a-z]?|[a-z])"

_ZIP = "[0-9]{5}(?:-[0-9]{4})?"
_POSTCODE = f"(?:{_ZIP}|[0-9]{{6}}|[A-Z][A-Z]?[0-9][A-Z0-9]? ?[0-9][A-Z][A-Z0-9])"
_TRAILING_POSTCODE = re.compile(
    rf"(?:^| )({_POSTCODE}|(?<=[A-Za-z]{{2}} )[0-9]{{4}}|^[0-9]{{4}})$", re.IGNORECASE
)
_POSTCODE_AND_CITY = re.compile(r"(?:[A-Z]{1,2}-)?([0-9]{4,6}(?: ?[A-Z]{2}(?= ))?) (\D+)")
_STATE = re.compile(r"(?:^| )(?!(?:ST|RD|DR|LN|PL|NW|SW|SE)$)(?:[A-Z]{2}|NSW|VIC|QLD|TAS|ACT)$")
_STREET_WORDS = "|".join([*_STREET_TYPES, *" ".join(_STREET_TYPES.values()).split()])
_STREET_THEN_CITY = re.compile(
    rf"(.*?\d.*? \S+ (?:{_STREET_WORDS})\b\.?(?: [ns]?[ew]?\b)?"
    r"(?: (?:(?:apt|unit|suite|ste)\.? |# ?)\S+)?) (\D{3,})",
    re.IGNORECASE,
)
_LINE_SCHEMA = dict.fromkeys(("street", "city", "postcode"), pl.String)
# The most common one-line format, which is parsed without a Python call per value.
_US_ADDRESS_LINE = (
    "^(?P<street>[0-9][^,]*(?:, [^,]*[0-9][^,]*)?), (?P<city>[A-Za-z .'-]+), [A-Z]{2},? "
    f"(?P<postcode>{_ZIP})$"
)


def normalise_addresses(first_lines: pl.Series, second_lines: pl.Series) -> pl.DataFrame:
    """Normalise addresses that have one or two lines.

    Returns the columns city and postcode (null unless the first line contains them), address (the display
    value) and address_key. The key is the street followed by any unit, as in `418 alder st unit 4b`.
    """
    first_lines, second_lines = _clean_lines(first_lines), _clean_lines(second_lines)
    parts = pl.DataFrame(
        {
            "street": first_lines,
            "city": make_null_series(len(first_lines)),
            "postcode": make_null_series(len(first_lines)),
        }
    )
    may_have_locality = first_lines.str.contains(f",|[A-Za-z] {_ZIP}$| [0-9][A-Z]{{2}}$")
    parts = apply_to_rows_where(parts, may_have_locality, first_lines, _split_lines)
    address, street = first_lines, parts["street"]
    if not is_all_null(second_lines):
        address = _join_lines(first_lines, second_lines)
        is_bare_unit = second_lines.str.contains(f"(?i-u)^{_UNIT}$")
        street = _join_lines(
            street, apply_where(second_lines, is_bare_unit, second_lines, lambda unit: "#" + unit)
        )
    return parts.select("city", "postcode", address=address, address_key=_make_address_keys(street))


def _join_lines(first: pl.Series, second: pl.Series) -> pl.Series:
    """Join `first` and `second` with a comma, skipping nulls."""
    return (first + ", " + second).fill_null(first).fill_null(second)


def _clean_lines(lines: pl.Series) -> pl.Series:
    """Return `lines` with clean whitespace, and null for placeholders."""
    return apply_where(lines, ~lines.str.contains("^[1-9][!-~]*(?: [!-~]+)+$"), lines, _clean_irregular_lines)


def _clean_irregular_lines(lines: pl.Series) -> pl.Series:
    lines = clean_text_column(lines.str.strip_chars().str.replace_all(r",?[ \r]*\n\s*", ", "))
    may_be_placeholder = (lines.str.len_bytes() < 20) & ~lines.str.contains("[1-9]")
    return apply_where(
        lines,
        may_be_placeholder,
        lines,
        lambda subset: keep_where(subset, ~make_keys(subset).is_in(_PLACEHOLDER_KEYS)),
    )


def _make_address_keys(streets: pl.Series) -> pl.Series:
    """Return comparison keys for `streets`, with abbreviated words and the unit last."""
    has_number_sign = streets.str.contains("#", literal=True)
    keys = make_keys(
        apply_where(
            streets, has_number_sign, streets, lambda subset: subset.str.replace_many(["#"], [" unit "])
        )
    )
    abbreviated = apply_where(keys, keys.str.contains(_UNABBREVIATED_WORD), keys, _abbreviate_words)
    return apply_where(abbreviated, abbreviated.str.contains("unit |box "), abbreviated, _normalise_units)


def _abbreviate_words(keys: pl.Series) -> pl.Series:
    # German appends the street type to the name: Hauptstrasse, Hauptstr.
    long_forms = [*(f" {word} " for word in _ABBREVIATION_BY_WORD), "strasse ", "str "]
    abbreviations = [*(f" {word} " for word in _ABBREVIATION_BY_WORD.values()), " st ", " st "]
    # Adjacent matches overlap on the space between them, so the second word needs a second pass.
    return (
        (" " + keys + " ")
        .str.replace_many(long_forms, abbreviations)
        .str.replace_many(long_forms, abbreviations)
        .str.strip_chars(" ")
    )


def _normalise_units(keys: pl.Series) -> pl.Series:
    """Move a leading unit to the end of each key, and write post office boxes as `po box`."""
    return (
        keys.str.replace("unit (?:unit|no|number) ", "unit ")
        .str.replace(f"^(unit {_UNIT}) (.+)$", "$2 $1")
        .str.replace("(?:^| )(?:p ?o|post office) ?box ", " po box ")
        .str.strip_chars_start(" ")
    )


def _split_lines(lines: pl.Series) -> pl.DataFrame:
    """Split one-line addresses into the columns street, city and postcode."""
    parts = lines.str.extract_groups(_US_ADDRESS_LINE).struct.unnest()
    return apply_to_rows_where(
        parts,
        parts["street"].is_null(),
        lines,
        partial(map_to_rows, function=split_address_line, schema=_LINE_SCHEMA),
    )


def split_address_line(line: str) -> tuple[str, str | None, str | None]:
    """Return the street, city and postcode of a one-line address. The city and postcode may be None."""
    segments = [segment.strip() for segment in line.split(",") if segment.strip()]
    city = postcode = None
    has_state = False
    while segments and len(line) < 300:
        last, is_street = segments[-1], len(segments) == 1
        if (
            not postcode
            and (match := _TRAILING_POSTCODE.search(last))
            and not _is_house_number(last, match, is_street)
        ):
            postcode, segments[-1] = match[1], last[: match.start()]
        elif is_street and not postcode:
            break
        elif not has_state and (match := _STATE.search(last)):
            has_state, segments[-1] = True, last[: match.start()]
        elif not is_street and len(last) > 2 and not has_state and get_country_code(last):
            segments[-1] = ""
        elif (
            not is_street
            and not postcode
            and (match := _POSTCODE_AND_CITY.fullmatch(last))
            and not _is_street(last)
        ):
            postcode, segments[-1] = match[1], match[2]
        else:
            break
        if not segments[-1]:
            segments.pop()
    # The street ends at the last segment that has a digit or a street word. The next segment is the city.
    street_length = (
        max(
            (
                index
                for index, segment in enumerate(segments)
                if _is_street(segment) or re.search(r"\d", segment)
            ),
            default=0,
        )
        + 1
    )
    if street_length < len(segments) and not segments[street_length - 1].isdigit():
        city, segments = segments[street_length], segments[:street_length]
    elif segments and (postcode or has_state) and (match := _STREET_THEN_CITY.fullmatch(segments[-1])):
        segments[-1], city = match[1], match[2]
    return (", ".join(segments), city, postcode) if segments else (line, None, None)


def _is_house_number(segment: str, match: re.Match[str], is_street: bool) -> bool:
    """Return whether the postcode `match` in `segment` is really a box, unit, route or house number."""
    preceding_words = make_key(segment[: match.start()]).split()
    if preceding_words and _ABBREVIATION_BY_WORD.get(preceding_words[-1], preceding_words[-1]) in (
        "box",
        "unit",
        "rte",
        "hwy",
    ):
        return True
    return is_street and not re.search(r"\d", segment[: match.start()])


def _is_street(segment: str) -> bool:
    words = [_ABBREVIATION_BY_WORD.get(word, word) for word in make_key(segment).split()]
    return "unit" in words or any(word in _STREET_TYPES for word in words[1:])
