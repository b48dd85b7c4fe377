"""Normalises values that the matcher scores but that never link: gender, id numbers, invalid contacts."""

from functools import reduce
from operator import or_

import polars as pl

from idr_platform.core.columns import group_id_columns
from idr_platform.core.normalise.identifiers import normalise_ids
from idr_platform.core.normalise.placeholders import is_placeholder
from idr_platform.core.normalise.series import apply_where, keep_where, map_values
from idr_platform.core.normalise.text import make_key

_GENDERS = {
    word: gender
    for gender, words in {
        "female": "f female woman girl w femme feminin femenino feminino mujer donna weiblich vrouw ж 女",
        "male": "m male man men boy homme masculin masculino hombre uomo maschio mannlich mann herr м 男",
        "other": "x o other nonbinary nb d divers diverse genderqueer",
    }.items()
    for word in words.split()
}
_PLACEHOLDER_NUMBER = rf"^(?:{'|'.join(f'{digit}+' for digit in range(10))}|X+|0?1234567890?|[^0-9]*)$"


def normalise_genders(values: pl.Series) -> pl.Series:
    """Map each value to female, male, other or null. Numeric codes vary by system, so they give null."""
    return map_values(values, lambda text: _GENDERS.get(make_key(text).replace(" ", "")))


def normalise_id_numbers(values: pl.Series) -> pl.Series:
    """Reduce personal id numbers to upper-case letters and digits. Masked digits (***-**-1234) become X."""
    numbers = normalise_ids(values.cast(pl.String)).str.to_uppercase()
    numbers = apply_where(
        numbers,
        ~numbers.str.contains("^[0-9A-Z]+$"),
        numbers,
        lambda subset: subset.str.replace_all("*", "X", literal=True).str.replace_all(r"[\W_]", ""),
    )
    return keep_where(numbers, ~numbers.str.contains(_PLACEHOLDER_NUMBER))


def make_contact_keys(
    raw: pl.DataFrame, identifiers: dict[str, pl.Series], person: dict[str, pl.Series]
) -> dict[str, pl.Series]:
    """Return email_key and phone_key: the first email and phone of each signature that has a name.

    `raw` has the unnormalised `id:` columns, `identifiers` the normalised ones, and `person` the name keys. A
    value too invalid to link is only cleaned: an email is lower-cased, and a phone keeps its digits.
    """
    names = [person[key] for key in ("given_key", "family_key", "organisation_key") if key in person]
    if not names:
        return {}
    is_named = reduce(or_, (name.is_not_null() for name in names))
    keys: dict[str, pl.Series] = {}
    for type_, clean in (("email", _clean_emails), ("phone", _clean_phones)):
        name = f"{type_}_key"
        for column in group_id_columns(identifiers).get(type_, []):
            is_invalid = is_named & identifiers[column].is_null() & raw[column].is_not_null()
            values = apply_where(
                keep_where(identifiers[column], is_named), is_invalid, raw[column].cast(pl.String), clean
            )
            values = keep_where(
                values, ~values.to_frame().select(is_placeholder(type_, pl.first())).to_series()
            )
            keys[name] = keys[name].fill_null(values) if name in keys else values
    return keys


def _clean_emails(values: pl.Series) -> pl.Series:
    emails = values.str.to_lowercase().str.replace_all(r"""[\s'"<>]""", "")
    is_evidence = emails.str.contains(r"^[^@]+@.|^[^.]{3,}\..*[a-z]{2}$") & (emails.str.len_bytes() < 255)
    return keep_where(emails, is_evidence)


def _clean_phones(values: pl.Series) -> pl.Series:
    digits = normalise_ids(values).str.replace_all("[^0-9]", "")
    is_evidence = digits.str.len_bytes().is_between(6, 17) & ~digits.str.contains(_PLACEHOLDER_NUMBER)
    return keep_where(digits, is_evidence)
