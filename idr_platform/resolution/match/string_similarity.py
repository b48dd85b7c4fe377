"""String similarity, computed only for the distinct pairs of values that pass a cheap prefilter."""

from collections.abc import Callable

import numpy as np
import polars as pl
from rapidfuzz import process
from rapidfuzz.distance import OSA

from idr_platform.core.factorisation import BoolArray, IntArray
from idr_platform.resolution.match.features import Lexicon
from idr_platform.resolution.match.packed_pairs import pack_pairs, unpack_pairs

type LevelCodes = np.ndarray  # one code of `comparison_levels.get_level_codes` per pair
type Comparator = Callable[[pl.Series, pl.Series], LevelCodes]


def is_possibly_similar(
    lexicon: Lexicon, left_codes: IntArray, right_codes: IntArray, min_overlap: float
) -> BoolArray:
    """Return whether the fraction `min_overlap` of the shorter value's bigrams may be in the other."""
    left_sketches, right_sketches = lexicon.bigram_sketches[left_codes], lexicon.bigram_sketches[right_codes]
    min_bit_counts = np.minimum(np.bitwise_count(left_sketches), np.bitwise_count(right_sketches))
    return np.bitwise_count(left_sketches & right_sketches) >= np.float32(min_overlap) * min_bit_counts


def compare_distinct_pairs(
    values: pl.Series, left_codes: IntArray, right_codes: IntArray, comparator: Comparator
) -> LevelCodes:
    """Return the level of each pair of indices into `values`. `comparator` sees each distinct pair once."""
    if not len(left_codes):
        return np.empty(0, np.uint8)
    distinct_pairs, inverse = np.unique(pack_pairs(left_codes, right_codes), return_inverse=True)
    distinct_left, distinct_right = unpack_pairs(distinct_pairs)
    return comparator(values.gather(distinct_left), values.gather(distinct_right))[inverse]


def assign_levels(
    lexicon: Lexicon,
    left_codes: IntArray,
    right_codes: IntArray,
    comparator: Comparator,
    *,
    min_overlap: float,
    different_level: int,
    pass_codes: bool = False,
    skip_prefilter: BoolArray | None = None,
    is_eligible: BoolArray | None = None,
) -> LevelCodes:
    """Return each pair's level: 0 if missing, 1 if equal, else by `comparator` or `different_level`.

    `comparator` is applied to the unequal pairs that reach `min_overlap` or are set in `skip_prefilter`, and
    are set in `is_eligible` if that is given. It receives romanised values or, with `pass_codes`, their
    codes.
    """
    is_present = (left_codes >= 0) & (right_codes >= 0)
    is_unequal = is_present & (left_codes != right_codes)
    levels = is_present + is_unequal * np.uint8(different_level - 1)
    indices = np.flatnonzero(is_unequal if is_eligible is None else is_unequal & is_eligible)
    if len(indices):
        is_compared = is_possibly_similar(lexicon, left_codes[indices], right_codes[indices], min_overlap)
        if skip_prefilter is not None:
            is_compared |= skip_prefilter[indices]
        indices = indices[is_compared]
        values = pl.int_range(len(lexicon.values), eager=True) if pass_codes else lexicon.romanised
        levels[indices] = compare_distinct_pairs(
            values, left_codes[indices], right_codes[indices], comparator
        )
    return levels


def compute_similarity(
    left: pl.Series, right: pl.Series, scorer: Callable[..., float], **options: float
) -> np.ndarray:
    """Return the rapidfuzz `scorer` result for each pair of strings."""
    return process.cpdist(left.to_list(), right.to_list(), scorer=scorer, **options)  # type: ignore[call-overload]


def compute_edit_distances(left: pl.Series, right: pl.Series, max_distance: int = 4) -> IntArray:
    """Return edit distances, capped at `max_distance` + 1. A transposition is one edit."""
    return compute_similarity(left, right, OSA.distance, score_cutoff=max_distance)


def get_min_lengths(left: pl.Series, right: pl.Series) -> IntArray:
    """Return the character count of the shorter string of each pair."""
    return np.minimum(left.str.len_chars().to_numpy(), right.str.len_chars().to_numpy())


def has_common_affix(left: pl.Series, right: pl.Series, *, at_start: bool = False) -> BoolArray:
    """Return whether one string of each pair is a suffix of the other or, with `at_start`, a prefix."""
    length = pl.lit(pl.Series(get_min_lengths(left, right)))
    left_affix, right_affix = (
        pl.lit(values).str.head(length) if at_start else pl.lit(values).str.tail(length)
        for values in (left, right)
    )
    return pl.select(left_affix == right_affix).to_series().to_numpy()


def select_first_level(level_codes: dict[str, int], **conditions: BoolArray | pl.Series) -> LevelCodes:
    """Return, per pair, the code of the first level that is true in `conditions`, else of `different`."""
    masks = [
        mask.fill_null(False).to_numpy() if isinstance(mask, pl.Series) else mask
        for mask in conditions.values()
    ]
    return np.select(
        masks, [np.uint8(level_codes[name]) for name in conditions], np.uint8(level_codes["different"])
    )
