"""Removes the evidence that is counted twice when an email address is built from its owner's name."""

import numpy as np
import polars as pl

from idr_platform.core.factorisation import BoolArray, IntArray
from idr_platform.resolution.match.blocking_keys import extract_local_part
from idr_platform.resolution.match.compare_names import FAMILY_LEVELS, GIVEN_LEVELS
from idr_platform.resolution.match.compare_values import EMAIL_LEVELS
from idr_platform.resolution.match.features import Features
from idr_platform.resolution.match.string_similarity import LevelCodes

MIN_NAME_LENGTH = 3  # a shorter name occurs in an address by chance


def discount_derived_emails(
    features: Features, left: IntArray, right: IntArray, vectors: dict[str, LevelCodes]
) -> None:
    """Lower, in place, the email and name levels of the pairs whose emails are alike only as their names are.

    Where each email has its own record's spelling of a name, as with Hall in sarah.hall@ and Hill in
    sarah.hill@, both spellings are intended: the emails are `different`, and the names are no `typo`. Where
    both emails contain one name, their similarity is the weak level `namesake_mailbox`.
    """
    email = vectors["email"]
    is_name_typo = {
        "given": vectors["given"] == GIVEN_LEVELS["typo"],
        "family": vectors["family"] == FAMILY_LEVELS["typo"],
    }
    is_alike = (email > EMAIL_LEVELS["same"]) & (email < EMAIL_LEVELS["different"])
    has_name_typo = (
        (is_name_typo["given"] | is_name_typo["family"])
        & (vectors["given"] <= GIVEN_LEVELS["typo"])
        & (vectors["family"] <= FAMILY_LEVELS["typo"])
    )
    indices = np.flatnonzero(is_alike | (has_name_typo & (email == EMAIL_LEVELS["different"])))
    if not len(indices):
        return
    row_pairs = left[indices], right[indices]
    left_local, right_local = (
        extract_local_part(features.get_text("email", rows)).str.replace_many([".", "_", "-"], [""])
        for rows in row_pairs
    )
    has_other_name = np.zeros(len(indices), np.bool_)
    has_common_name = np.zeros(len(indices), np.bool_)
    for field, similar_level in (("given", GIVEN_LEVELS["similar"]), ("family", FAMILY_LEVELS["similar"])):
        left_name, right_name = (_get_name_letters(features, field, rows) for rows in row_pairs)
        are_derived = _contains_name(left_local, left_name) & _contains_name(right_local, right_name)
        is_in_left, is_in_right = (
            _contains_name(left_local, right_name),
            _contains_name(right_local, left_name),
        )
        has_common_name |= are_derived & is_in_left & is_in_right
        # A nickname does not make another person, and neither does a name that only lost its last letter.
        is_variant = is_in_left | is_in_right
        if field == "given":
            is_variant |= vectors[field][indices] == GIVEN_LEVELS["nickname"]
        is_other = are_derived & ~is_variant
        has_other_name |= is_other
        vectors[field][indices[is_other & is_name_typo[field][indices]]] = similar_level
    email[indices[has_common_name & (email[indices] == EMAIL_LEVELS["similar"])]] = EMAIL_LEVELS[
        "namesake_mailbox"
    ]
    email[indices[has_other_name]] = EMAIL_LEVELS["different"]


def _get_name_letters(features: Features, column: str, rows: IntArray) -> pl.Series:
    """Return the romanised name in `column` at `rows` without spaces, or null if it is too short."""
    codes = pl.Series(features.get_codes(column)[rows]).replace(-1, None)
    letters = features.get_lexicon(column).romanised.gather(codes).str.replace_all(" ", "", literal=True)
    return letters.set((letters.str.len_bytes() < MIN_NAME_LENGTH).fill_null(False), None)


def _contains_name(local_parts: pl.Series, names: pl.Series) -> BoolArray:
    return local_parts.str.contains(pl.lit(names), literal=True).fill_null(False).to_numpy()
