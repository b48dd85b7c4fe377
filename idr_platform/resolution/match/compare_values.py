"""Comparison levels for birth dates, emails, phones and id numbers."""

import numpy as np
import polars as pl

from idr_platform.core.factorisation import BoolArray, IntArray
from idr_platform.resolution.match.blocking_keys import extract_local_part, hash_transformed_values
from idr_platform.resolution.match.comparison_levels import get_level_codes
from idr_platform.resolution.match.features import Features, Lexicon
from idr_platform.resolution.match.string_similarity import (
    LevelCodes,
    assign_levels,
    compute_edit_distances,
    get_min_lengths,
    has_common_affix,
    select_first_level,
)

BIRTH_LEVELS, EMAIL_LEVELS, PHONE_LEVELS, NUMBER_LEVELS = map(
    get_level_codes, ("birth", "email", "phone", "number")
)

# Birth dates are binary-coded decimals, 0xYYYYMMDD, so that all pairs are compared by bit operations.
# An unknown part is zero.
_YEAR_MASK, _MONTH_MASK, _DAY_MASK = 0xFFFF0000, 0xFF00, 0xFF
_WITHOUT_CENTURY_MASK = 0x00FFFFFF
_LOW_BIT_OF_EACH_DIGIT = np.uint32(0x11111111)


def compare_birth_dates(features: Features, left: IntArray, right: IntArray) -> LevelCodes:
    """Return the `birth` level of each pair of rows."""
    dates, codes = features.get_lexicon("birth").compute_cached(_encode_dates), features.get_codes("birth")
    left_dates, right_dates = dates[codes[left]], dates[codes[right]]
    levels = ((left_dates > 0) & (right_dates > 0)) * np.uint8(BIRTH_LEVELS["different"])
    differences = left_dates ^ right_dates
    has_same_year_or_birthday = (differences & _YEAR_MASK == 0) | (
        differences & (_MONTH_MASK | _DAY_MASK) == 0
    )
    lacks_day = (left_dates & _DAY_MASK == 0) | (right_dates & _DAY_MASK == 0)
    lacks_year = np.minimum(left_dates, right_dates) & _YEAR_MASK == 0
    may_agree = has_same_year_or_birthday | lacks_day | lacks_year | (_count_nonzero_digits(differences) <= 2)
    indices = np.flatnonzero((levels > 0) & may_agree)
    levels[indices] = _classify_date_pairs(left_dates[indices], right_dates[indices])
    return levels


def _classify_date_pairs(left: IntArray, right: IntArray) -> LevelCodes:
    differences = left ^ right
    changed_digit_counts = _count_nonzero_digits(differences)
    is_same_year = differences & _YEAR_MASK == 0
    is_same_birthday = differences & (_MONTH_MASK | _DAY_MASK) == 0
    is_day_month_swap = (left & _DAY_MASK == (right & _MONTH_MASK) >> 8) & (
        right & _DAY_MASK == (left & _MONTH_MASK) >> 8
    )
    unknown_bits = sum(
        ((left & mask == 0) | (right & mask == 0)) * np.uint32(mask)
        for mask in (_YEAR_MASK, _MONTH_MASK, _DAY_MASK)
    )
    # Swapping two adjacent digits flips the same bits, their XOR, in both positions.
    is_transposition = np.zeros(len(left), np.bool_)
    for shift in range(0, 28, 4):
        flipped_bits = ((left >> shift) ^ (left >> (shift + 4))) & 0xF
        is_transposition |= differences == (flipped_bits * 0x11) << shift
    return select_first_level(
        BIRTH_LEVELS,
        partial=(unknown_bits > 0) & (differences & ~unknown_bits == 0) & (changed_digit_counts != 1),
        same=changed_digit_counts == 0,
        swapped=is_same_year & is_day_month_swap,
        transposed=is_transposition,
        typo=(changed_digit_counts == 1) | (differences & _WITHOUT_CENTURY_MASK == 0),
        close=is_same_year | is_same_birthday | (changed_digit_counts == 2),
    )


def _encode_dates(lexicon: Lexicon) -> IntArray:
    """Return each YYYYMMDD value as a binary-coded decimal, followed by 0 for the code -1."""
    dates = lexicon.values.str.to_integer(base=16, strict=False).fill_null(0).to_numpy()
    return np.append(dates, 0).astype(np.uint32)


def _count_nonzero_digits(values: IntArray) -> IntArray:
    folded = values | values >> 1
    return np.bitwise_count((folded | folded >> 2) & _LOW_BIT_OF_EACH_DIGIT)


def compare_emails(
    features: Features, left: IntArray, right: IntArray, has_same_name: BoolArray
) -> LevelCodes:
    """Return the `email` level of each pair of rows.

    People derive addresses from their names, so where `has_same_name`, `similar` becomes the weaker level
    `namesake_mailbox`.
    """
    lexicon, codes = features.get_lexicon("email"), features.get_codes("email")
    left_codes, right_codes = codes[left], codes[right]
    local_part_hashes = lexicon.compute_cached(hash_transformed_values, extract_local_part)
    levels = assign_levels(
        lexicon,
        left_codes,
        right_codes,
        _compare_email_values,
        min_overlap=0.75,
        different_level=EMAIL_LEVELS["different"],
        skip_prefilter=local_part_hashes[left_codes] == local_part_hashes[right_codes],
    )
    levels[has_same_name & (levels == EMAIL_LEVELS["similar"])] = EMAIL_LEVELS["namesake_mailbox"]
    return levels


def _compare_email_values(left: pl.Series, right: pl.Series) -> LevelCodes:
    local_parts = extract_local_part(left), extract_local_part(right)
    distances = compute_edit_distances(left, right)
    local_distances = compute_edit_distances(*local_parts, max_distance=2)
    indices = np.flatnonzero((distances <= 4) | (local_distances <= 2))
    distances, local_distances = distances[indices], local_distances[indices]
    local_lengths = get_min_lengths(*local_parts)[indices]
    left_digits, right_digits = (values[indices].str.replace_all(r"[^0-9]+", "") for values in local_parts)
    left_letters, right_letters = (values[indices].str.replace_all(r"[^a-z]+", "") for values in local_parts)
    has_same_digits = (left_digits == right_digits).to_numpy()
    has_same_letters = (left_letters == right_letters).to_numpy()
    has_same_number = has_same_digits & (left_digits.str.len_bytes() > 1).to_numpy()
    has_same_local_part = local_distances == 0
    has_near_local_part = local_distances <= local_lengths // 5
    # ann.lee1 and ann.lee2, or annlee and ann.lee, are more likely two people with one name than a typo.
    # The same holds for ann.lee@school12.edu and ann.lee@school13.edu.
    left_numbers, right_numbers = (
        values[indices].str.replace_all(r"[^0-9]+", "") for values in (left, right)
    )
    may_be_typo = (left_numbers == right_numbers).to_numpy() & (
        ~has_same_letters | has_same_number | has_same_local_part
    )
    levels = np.full(len(left), EMAIL_LEVELS["different"], np.uint8)
    levels[indices] = select_first_level(
        EMAIL_LEVELS,
        typo=may_be_typo & (distances <= 2) & has_near_local_part,
        same_mailbox=has_same_local_part & has_same_number,
        similar=(local_lengths >= 4) & (has_same_letters | has_near_local_part),
    )
    return levels


def compare_phones(features: Features, left: IntArray, right: IntArray) -> LevelCodes:
    """Return the `phone` level of each pair of rows."""
    lexicon, codes = features.get_lexicon("phone"), features.get_codes("phone")
    return assign_levels(
        lexicon,
        codes[left],
        codes[right],
        _compare_phone_values,
        min_overlap=0.65,
        different_level=PHONE_LEVELS["different"],
    )


def _compare_phone_values(left: pl.Series, right: pl.Series) -> LevelCodes:
    left, right = (values.str.strip_chars_start("+0") for values in (left, right))
    # An invalid number keeps the digits as typed, with or without its country code.
    is_typo = (compute_edit_distances(left, right, 1) <= 1) | (
        compute_edit_distances(left.str.tail(9), right.str.tail(9), 1) <= 1
    )
    return select_first_level(PHONE_LEVELS, local=has_common_affix(left, right), typo=is_typo)


def compare_id_numbers(features: Features, column: str, left: IntArray, right: IntArray) -> LevelCodes:
    """Return the level of each pair of rows in `column`, which is a `number:NAME` column."""
    lexicon, codes = features.get_lexicon(column), features.get_codes(column)
    return assign_levels(
        lexicon,
        codes[left],
        codes[right],
        _compare_id_number_values,
        min_overlap=0.4,
        different_level=NUMBER_LEVELS["different"],
    )


def _compare_id_number_values(left: pl.Series, right: pl.Series) -> LevelCodes:
    left, right = (values.str.strip_chars_start("X0") for values in (left, right))
    lengths = get_min_lengths(left, right)
    return select_first_level(
        NUMBER_LEVELS,
        typo=(compute_edit_distances(left, right, 1) <= 1) & (lengths >= 6),
        ending=has_common_affix(left, right) & (lengths >= 4),
    )
