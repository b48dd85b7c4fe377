"""Normalises identifier values and derives the keys on which they link."""

import re
from functools import partial

import polars as pl

from idr_platform.core.normalise.emails import DIGEST_PATTERN, fold_emails, normalise_emails, parse_email
from idr_platform.core.normalise.id_formats import (
    UUID_PATTERN,
    fold_cookie_id,
    fold_cookie_ids,
    fold_id,
    fold_ids,
)
from idr_platform.core.normalise.series import apply_where, is_all_null, make_null_series, map_values
from idr_platform.core.normalise.text import INVISIBLE_CHARACTERS
from idr_platform.settings.rules import IdentifierType

CONTACT_TYPES = ("email", "phone")
# iOS writes these in upper case and most other software in lower case.
_CASELESS_UUID_TYPES = ("device_id", "anonymous_id")
# Values that `_parse_id` would not change: no padding, no spreadsheet quoting, and not a float.
_CANONICAL_ID = (
    r"^(?:[0-9A-Za-z_-]+|(?:[A-Za-z#]|[0-9]+(?:\.[0-9]+\.|[A-DF-Za-df-z:|_-])|[0-9]{2,}\.[1-9])[!-~]*)$"
)
_ROUNDED = re.compile(r"-?[0-9](?:[.,][0-9]+e\+?|e\+)[0-9]{1,3}|-?[0-9]{16,}\.0", re.IGNORECASE)
_INTEGRAL_FLOAT = re.compile(r"(-?[0-9]+)\.0")
_TEXT_FORMULA = re.compile(r'="(.*)"')


def normalise_identifier(type_: str, values: pl.Series, region: str | pl.Series) -> pl.Series:
    """Return each value in its stored form, or null if it is not a valid identifier of `type_`.

    `region` is the ISO country code for phones without a calling code, as one string or one value per row.
    Well-formed placeholders are kept, so that their refusal can be recorded.
    """
    if is_all_null(values):
        return make_null_series(len(values)).alias(values.name)
    text = values.cast(pl.String)
    if type_ == "email":
        return normalise_emails(text).alias(values.name)
    if type_ == "phone":
        return _normalise_phones(text, region).alias(values.name)
    if type_ in _CASELESS_UUID_TYPES:
        is_canonical = text.str.contains("^[0-9a-z_-]+$")
        return apply_where(text, ~is_canonical, text, lambda subset: _lowercase_uuids(normalise_ids(subset)))
    return normalise_ids(text)


def parse_identifier(type_: str, text: str, region: str) -> str | None:
    """Normalise one value as `normalise_identifier` does.

    It runs no polars query, because a query can block until the thread pool is free.
    """
    if type_ == "email":
        return parse_email(text)
    if type_ == "phone":
        return _normalise_phones(pl.Series([text]), region).item()
    value = _parse_id(text)
    return (
        value.lower() if value and type_ in _CASELESS_UUID_TYPES and re.match(UUID_PATTERN, value) else value
    )


def _normalise_phones(values: pl.Series, region: str | pl.Series) -> pl.Series:
    from idr_platform.core.normalise.phones import (
        normalise_phones,  # slow import that most look-ups do not need
    )

    if isinstance(region, str):
        return normalise_phones(values, region.upper())
    regions = region.cast(pl.String).fill_null("")
    phones = make_null_series(len(values))
    for code in regions.unique():
        phones = apply_where(phones, regions == code, values, partial(normalise_phones, region=code.upper()))
    return phones


def normalise_ids(values: pl.Series) -> pl.Series:
    """Trim opaque ids and remove spreadsheet quoting. An id that a spreadsheet rounded becomes null."""
    return apply_where(values, ~values.str.contains(_CANONICAL_ID), values, _normalise_irregular_ids)


def _normalise_irregular_ids(values: pl.Series) -> pl.Series:
    # An apostrophe, padding or ".0" often affects a whole column, so these cases are vectorised.
    stripped = values.str.strip_chars(" ").str.strip_prefix("'").str.replace(r"^([0-9]{1,15})\.0$", "$1")
    return apply_where(
        stripped, ~stripped.str.contains(_CANONICAL_ID), values, partial(map_values, function=_parse_id)
    )


def _parse_id(text: str) -> str | None:
    text = text.strip().strip(INVISIBLE_CHARACTERS).strip().lstrip("'").lstrip()
    if formula := _TEXT_FORMULA.fullmatch(text):
        text = formula[1].strip()
    if _ROUNDED.fullmatch(text):
        return None
    integral = _INTEGRAL_FLOAT.fullmatch(text)
    return integral[1] if integral else text or None


def _lowercase_uuids(ids: pl.Series) -> pl.Series:
    return apply_where(ids, ids.str.contains(UUID_PATTERN), ids, lambda uuids: uuids.str.to_lowercase())


def compute_link_key(type_: str, value: str, rule: IdentifierType) -> str:
    """Return `build_link_key` of one value. With the default `rule`, it runs no polars query."""
    if rule.fold != "none" or rule.hashed != "no":
        return pl.select(build_link_key(type_, pl.lit(value), rule)).item()
    if type_ in CONTACT_TYPES:
        return value
    return fold_cookie_id(value) if type_ in _CASELESS_UUID_TYPES else fold_id(value)


def build_link_key(type_: str, values: pl.Expr, rule: IdentifierType) -> pl.Expr:
    """Return the key on which normalised `values` link: the value, folded and hashed if `rule` says so.

    The formats of an opaque id are always folded (see `id_formats`).
    """
    if type_ in _CASELESS_UUID_TYPES:
        values = fold_cookie_ids(values)
    elif type_ not in CONTACT_TYPES:
        values = fold_ids(values)
    elif type_ == "email" and rule.fold != "none":
        values = fold_emails(values)
    if rule.hashed == "no":
        return values
    import polars_hash  # noqa: F401  (registers `chash`)

    plaintext = (
        values.str.strip_prefix("+") if rule.hashed == "sha256_digits" and type_ == "phone" else values
    )
    digests = plaintext.chash.sha2_256()  # type: ignore[attr-defined]
    return pl.when(values.str.contains(DIGEST_PATTERN)).then(values).otherwise(digests)
