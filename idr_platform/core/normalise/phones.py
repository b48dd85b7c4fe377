"""Normalises phone numbers to E.164.

`parse_phone` is the reference implementation. The vectorised functions use the same numbering plans to give
the same results for common formats, much faster.
"""

import re
from functools import partial

import phonenumbers
import polars as pl
from phonenumbers import PhoneMetadata, PhoneNumber, ValidationResult

from idr_platform.core.normalise.emails import DIGEST_PATTERN
from idr_platform.core.normalise.series import (
    MAX_ROWS_FOR_PYTHON,
    apply_where,
    keep_where,
    make_null_series,
    map_values,
)
from idr_platform.core.normalise.text import clean_text

_SIMPLE = r"^'?\+?[0-9(][0-9() .-]{4,24}[0-9]{2}$"
_CALLING_CODE = rf"^\+({'|'.join(map(str, phonenumbers.COUNTRY_CODE_TO_REGION_CODE))})"
_FIRST_NUMBER = re.compile(r"(?:\(?[+＋] ?)?\(?\d(?:[\d() .\u2010-\u2015\u2212-]|/(?! ?\S{10}))*")
_SPREADSHEET_FLOAT = re.compile(r"(\+?\d+)\.0")
_ROUNDED = re.compile(r"\d[.,]?\d*e\+?\d+$")


def normalise_phones(values: pl.Series, region: str) -> pl.Series:
    """Return the E.164 number or SHA-256 digest in each value, or null if there is none.

    `region` is the ISO country code for numbers in national format.
    """
    parse = partial(map_values, function=partial(parse_phone, region=region))
    if len(values) - values.null_count() <= MAX_ROWS_FOR_PYTHON:
        return parse(values)
    normalised = normalise_phones_vectorised(values, region)
    return apply_where(
        normalised,
        normalised.is_null() & values.is_not_null(),
        values,
        partial(_parse_unless_digest, region=region),
    )


def _parse_unless_digest(values: pl.Series, region: str) -> pl.Series:
    parse = partial(map_values, function=partial(parse_phone, region=region))
    return apply_where(values, ~values.str.contains(DIGEST_PATTERN), values, parse)


def normalise_phones_vectorised(values: pl.Series, region: str) -> pl.Series:
    """Return the E.164 form of the values that need no parser, and null for the others."""
    compact = apply_where(values, ~values.str.contains(r"^\+?[0-9]{6,17}$"), values, _drop_punctuation)
    is_international = compact.str.starts_with("+")
    normalised = apply_where(
        make_null_series(len(values)), is_international, compact, _normalise_international
    )
    plan = PhoneMetadata.metadata_for_region(region)
    return (
        apply_where(normalised, ~is_international, compact, partial(_normalise_national, plan=plan))
        if plan
        else normalised
    )


def _drop_punctuation(values: pl.Series) -> pl.Series:
    is_simple = values.str.contains(_SIMPLE)
    values = apply_where(values, ~is_simple, values, _drop_extension)
    return values.str.replace_many(list("'() .-"), [""])


def _drop_extension(values: pl.Series) -> pl.Series:
    """Remove an extension or a spreadsheet's ".0". Return null unless a simple number remains."""
    stripped = values.str.replace(r"^([0-9]+)\.0$| ?(?:x|ext\.? ?)[0-9]+$", "$1")
    return keep_where(stripped, stripped.str.contains(_SIMPLE))


def _normalise_international(numbers: pl.Series) -> pl.Series:
    normalised = make_null_series(len(numbers))
    calling_codes = numbers.str.head(4).unique().str.extract(_CALLING_CODE)
    for code in calling_codes.drop_nulls().unique().cast(pl.Int32):
        plan = PhoneMetadata.metadata_for_region(phonenumbers.region_code_for_country_code(code))
        if plan:
            normalised = apply_where(
                normalised,
                numbers.str.starts_with(f"+{code}"),
                numbers,
                partial(_keep_complete_numbers, plan=plan),
            )
    return normalised


def _keep_complete_numbers(numbers: pl.Series, plan: PhoneMetadata) -> pl.Series:
    number = pl.col("number")
    is_complete = _is_complete_number(number.str.slice(len(f"+{plan.country_code}")), plan)
    return numbers.to_frame("number").select(pl.when(is_complete).then(number)).to_series()


def _normalise_national(numbers: pl.Series, plan: PhoneMetadata) -> pl.Series:
    """Return the E.164 form of national `numbers` whose prefix is unambiguous under `plan`, else null."""
    code, trunk = str(plan.country_code), plan.national_prefix or ""
    main_plan = (
        PhoneMetadata.metadata_for_region(phonenumbers.region_code_for_country_code(int(code))) or plan
    )
    number, rest = pl.col("number"), pl.col("rest")
    is_complete = _is_complete_number(rest, plan, main_plan) & ~_has_prefix(number, plan.international_prefix)
    frame = numbers.to_frame("number").with_columns(rest=number.str.strip_prefix(trunk))
    is_unambiguous = rest.str.len_bytes() == number.str.len_bytes()
    if trunk and plan.general_desc and frame.select((~is_unambiguous).any()).item():
        # The parser drops a trunk prefix only if the remainder matches the national number pattern.
        is_national_number = _has_prefix(rest, f"(?:{plan.general_desc.national_number_pattern})$")
        if plan.national_prefix_for_parsing != trunk:
            is_national_number &= number.str.extract(f"^(?:{plan.national_prefix_for_parsing})", 0) == trunk
        is_unambiguous |= is_national_number
    if code != trunk:
        is_unambiguous &= ~number.str.starts_with(code)
    return frame.select(pl.when(is_complete & is_unambiguous).then(f"+{code}" + rest)).to_series()


def _is_complete_number(
    national: pl.Expr, plan: PhoneMetadata, main_plan: PhoneMetadata | None = None
) -> pl.Expr:
    """Return whether `national` is a complete national number without a prefix.

    Its length must be possible in `plan` and in `main_plan`, the plan of the calling code's main region.
    """
    lengths = set.intersection(
        *(
            set(metadata.general_desc.possible_length)
            for metadata in (plan, main_plan)
            if metadata and metadata.general_desc
        )
    )
    return national.str.len_bytes().is_in(lengths) & ~_has_prefix(national, plan.national_prefix_for_parsing)


def _has_prefix(digits: pl.Expr, pattern: str | None) -> pl.Expr:
    if not pattern:
        return pl.lit(False)
    if pattern.isdigit():
        return digits.str.starts_with(pattern)
    return digits.str.contains(f"^(?-u:{pattern})")


def parse_phone(text: str, region: str) -> str | None:
    """Return the first number in `text` in E.164, without its label or extension, or None.

    The number must have a possible length, but need not be assigned, because numbering plans lag behind
    carriers. A SHA-256 digest is returned unchanged.
    """
    text = clean_text(text[:200]).lower()
    if re.match(DIGEST_PATTERN, text):
        return text
    if float_match := _SPREADSHEET_FLOAT.fullmatch(text):
        text = float_match[1]
    match = _FIRST_NUMBER.search(text)
    if not match or _ROUNDED.search(text) or "@" in text:
        return None
    digits = phonenumbers.normalize_digits_only(match[0])
    if "+" in match[0] or "＋" in match[0]:
        number = _parse_possible_number(f"+{_strip_mexican_mobile_prefix(digits)}", None)
    else:
        number = _parse_possible_number(digits, region) or _parse_without_plus(digits)
    return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164) if number else None


def _strip_mexican_mobile_prefix(digits: str) -> str:
    """Remove the 1 that followed the country code in Mexican mobile numbers until 2019."""
    return f"52{digits[3:]}" if digits.startswith("521") and len(digits) == 13 else digits


def _parse_without_plus(digits: str) -> PhoneNumber | None:
    """Parse an international number that lacks its plus sign. Unless it starts with 00, it must be valid."""
    stripped = _strip_mexican_mobile_prefix(digits.removeprefix("00"))
    number = _parse_possible_number(f"+{stripped}", None) if len(stripped) > 10 else None
    return number if number and (digits.startswith("00") or phonenumbers.is_valid_number(number)) else None


def _parse_possible_number(digits: str, region: str | None) -> PhoneNumber | None:
    try:
        number = phonenumbers.parse(digits, region)
    except phonenumbers.NumberParseException:
        return None
    is_possible = phonenumbers.is_possible_number_with_reason(number) == ValidationResult.IS_POSSIBLE
    return number if is_possible else None
