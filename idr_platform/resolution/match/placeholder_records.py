"""Distinguishes a placeholder that many people's orders use from the record of a frequent customer."""

import numpy as np
import polars as pl

from idr_platform.core.factorisation import BoolArray
from idr_platform.core.normalise.given_names import load_known_names
from idr_platform.resolution.match.features import NAME_COLUMNS, Features
from idr_platform.resolution.match.match_records import COMPARED_COLUMNS

# Romanised, in lower case. Some are also surnames, so one alone applies only to very many copies.
_PLACEHOLDER_WORDS = (
    "walk ?in|walk ?up|customers?|cust|guest|cash|sales?|counter|retail|store|shop|pos|till|default|generic"
    "|anonym[a-z]*|anonim[a-z]*|unknown|test|dummy|sample|user|visitor|member|patient|donor|resident|occupant"
    "|general|public[oa]?|misc[a-z]*|no ?name|first ?name|last ?name|doe|clients?|clientes?|comptoir|divers"
    "|passage|consumidor|mostrador|contado|balcao|[a-z]*kund(?:e|in|schaft)?|barverkauf|gast|klant|passant"
    "|kontant|klient|pokupatel|gost|mustermann"
)
# The placeholder words that are real surnames after a known given name: Anita Cash.
_REAL_SURNAMES = ("cash", "guest", "sale", "sales", "till", "gast", "sample", "kunde")


def has_placeholder_name(features: Features) -> BoolArray:
    """Return whether both the given name and the surname of each row have only placeholder words.

    Such a row identifies nobody, however few copies it has. A real name such as Till Gast is excepted.
    """
    given_names, surnames = (features.get_lexicon(column).romanised for column in ("given", "family"))

    def select_rows(column: str, is_selected: pl.Series) -> BoolArray:
        # The extra last element, False, is for the code -1.
        return np.append(is_selected.fill_null(False).to_numpy(), False)[features.get_codes(column)]

    pattern = rf"^(?:d[eio] )?(?:{_PLACEHOLDER_WORDS})(?: (?:{_PLACEHOLDER_WORDS}))*$"
    is_placeholder = select_rows("given", given_names.str.contains(pattern))
    if is_placeholder.any():
        is_placeholder &= select_rows("family", surnames.str.contains(pattern))
        is_known = select_rows("given", given_names.is_in(list(load_known_names())))
        is_placeholder &= ~(is_known & select_rows("family", surnames.is_in(_REAL_SURNAMES)))
    return is_placeholder


def is_placeholder_record(features: Features) -> BoolArray:
    """Return whether each row of `features`, if it has very many copies, is unlikely to be one customer.

    That is so if its name has a word such as "guest", if it has only part of a name, or if it has nothing but
    a name. The words of an organisation count only if the record has no full name.
    """

    def has_value(column: str) -> BoolArray:
        return features.get_codes(column) >= 0

    def get_romanised(column: str) -> pl.Series:
        codes = pl.Series(features.get_codes(column)).replace(-1, None)
        return features.get_lexicon(column).romanised.gather(codes).alias(column)

    names = pl.DataFrame([get_romanised(column) for column in (*NAME_COLUMNS, "organisation")])
    has_full_name = has_value("given") & has_value("family")
    is_real_name = pl.col("given").is_in(list(load_known_names())) & pl.col("family").is_in(_REAL_SURNAMES)
    text = pl.concat_str(
        *NAME_COLUMNS,
        pl.when(pl.Series(~has_full_name)).then("organisation"),
        separator=" ",
        ignore_nulls=True,
    )
    has_placeholder_word = names.select(
        text.str.contains(rf"\b(?:{_PLACEHOLDER_WORDS})\b") & ~is_real_name.fill_null(False)
    ).to_series()
    other_columns = COMPARED_COLUMNS.keys() - {*NAME_COLUMNS, "suffix", "gender", "organisation"}
    has_other_value = np.any([has_value(column) for column in other_columns], axis=0)
    has_organisation = has_value("organisation")
    is_specific = (has_full_name & has_organisation) | ((has_full_name | has_organisation) & has_other_value)
    return has_placeholder_word.to_numpy() | ~is_specific
