"""Comparison levels for given, middle and family names."""

import jellyfish
import numpy as np
import polars as pl
from rapidfuzz.distance import JaroWinkler

from idr_platform.core.factorisation import BoolArray, IntArray
from idr_platform.core.normalise.agreement import compare_given_names
from idr_platform.core.normalise.given_names import is_known_name, load_known_names, load_name_variants
from idr_platform.resolution.match.comparison_levels import get_level_codes
from idr_platform.resolution.match.features import Features, Lexicon
from idr_platform.resolution.match.packed_pairs import pack_pairs
from idr_platform.resolution.match.string_similarity import (
    Comparator,
    LevelCodes,
    assign_levels,
    compare_distinct_pairs,
    compute_edit_distances,
    compute_similarity,
    get_min_lengths,
    select_first_level,
)

GIVEN_LEVELS, MIDDLE_LEVELS, FAMILY_LEVELS = map(get_level_codes, ("given", "middle", "family"))
MIN_BIGRAM_OVERLAP = 0.4


def compare_names(features: Features, left: IntArray, right: IntArray) -> dict[str, LevelCodes]:
    """Return the levels of the fields given, middle and family, allowing for names in swapped columns."""
    lexicon = features.get_lexicon("given")
    (left_given, right_given), (left_middle, right_middle), (left_family, right_family) = (
        (features.get_codes(name)[left], features.get_codes(name)[right])
        for name in ("given", "middle", "family")
    )
    given = _assign_given_levels(lexicon, left_given, right_given)
    family = _assign_family_levels(lexicon, left_family, right_family, _compare_family_values)
    middle = assign_levels(
        lexicon,
        left_middle,
        right_middle,
        _compare_middle_values,
        min_overlap=0.2,
        different_level=MIDDLE_LEVELS["different"],
    )

    # If neither name agrees, compare each given name with the other record's family name.
    indices = np.flatnonzero(
        ~(_is_at_least(given, GIVEN_LEVELS["typo"]) | _is_at_least(family, FAMILY_LEVELS["part"]))
    )
    cross_levels = [
        _assign_family_levels(lexicon, left_given[indices], right_family[indices], _compare_typos),
        _assign_family_levels(lexicon, right_given[indices], left_family[indices], _compare_typos),
    ]
    agreement_counts = np.sum(
        [_is_at_least(levels, FAMILY_LEVELS["typo"]) for levels in cross_levels], axis=0
    )
    fully_swapped, half_swapped = indices[agreement_counts == 2], indices[agreement_counts == 1]
    given[fully_swapped], family[fully_swapped] = GIVEN_LEVELS["swapped"], FAMILY_LEVELS["same"]
    # If only one name agrees across columns, the remaining name either differs or is missing.
    has_remaining_name = np.count_nonzero(cross_levels, axis=0)[agreement_counts == 1] == 2
    given[half_swapped] = np.where(has_remaining_name, GIVEN_LEVELS["different"], 0)
    family[half_swapped] = np.where(has_remaining_name, FAMILY_LEVELS["swapped"], FAMILY_LEVELS["alone"])

    indices = np.flatnonzero(given == GIVEN_LEVELS["different"])
    is_known = lexicon.compute_cached(_build_known_name_mask)
    given[indices[is_known[left_given[indices]] & is_known[right_given[indices]]]] = GIVEN_LEVELS[
        "other_name"
    ]
    uses_middle_name = (left_given[indices] == right_middle[indices]) | (
        right_given[indices] == left_middle[indices]
    )
    given[indices[uses_middle_name]], middle[indices[uses_middle_name]] = GIVEN_LEVELS["middle_name"], 0
    return {"given": given, "middle": middle, "family": family}


def is_given_name_agreement(given_levels: LevelCodes) -> BoolArray:
    """Return whether each level is `same`, `nickname`, `typo` or `swapped`."""
    return _is_at_least(given_levels, GIVEN_LEVELS["swapped"])


def _is_at_least(levels: LevelCodes, weakest_level: int) -> BoolArray:
    """Return whether each level is present and at least as strong as `weakest_level`. Lower is stronger."""
    return (levels > 0) & (levels <= weakest_level)


def _assign_given_levels(lexicon: Lexicon, left_codes: IntArray, right_codes: IntArray) -> LevelCodes:
    levels = assign_levels(
        lexicon,
        left_codes,
        right_codes,
        _compare_given_values,
        min_overlap=MIN_BIGRAM_OVERLAP,
        different_level=GIVEN_LEVELS["different"],
    )
    # Nicknames and initials need not resemble the name, so they bypass the bigram prefilter.
    nickname_pairs, has_nickname = lexicon.compute_cached(_find_nickname_pairs)
    indices = np.flatnonzero(
        (levels > GIVEN_LEVELS["nickname"]) & has_nickname[left_codes] & has_nickname[right_codes]
    )
    pairs = pl.Series(pack_pairs(left_codes[indices], right_codes[indices]))
    levels[indices[pairs.is_in(pl.Series(nickname_pairs).implode()).to_numpy()]] = GIVEN_LEVELS["nickname"]
    is_initial = lexicon.compute_cached(_build_initial_mask)
    indices = np.flatnonzero((levels > 0) & (is_initial[left_codes] | is_initial[right_codes]))
    levels[indices] = compare_distinct_pairs(
        lexicon.romanised, left_codes[indices], right_codes[indices], _compare_initials
    )
    return levels


def _find_nickname_pairs(lexicon: Lexicon) -> tuple[IntArray, BoolArray]:
    """Return the packed pairs of codes that are variants of one name, and a mask of the codes in any pair."""
    variants = load_name_variants()
    listed_codes = lexicon.values.is_in(list(variants)).arg_true()
    codes = dict(zip(lexicon.values[listed_codes].to_list(), listed_codes.to_list(), strict=True))
    pairs = [
        (code, codes[variant])
        for name, code in codes.items()
        for variant in variants[name]
        if variant in codes
    ]
    left_codes, right_codes = np.array(pairs, np.int64).reshape(-1, 2).T
    has_nickname = np.zeros(len(lexicon.values) + 1, np.bool_)
    has_nickname[left_codes] = True
    return pack_pairs(left_codes, right_codes), has_nickname


def _build_known_name_mask(lexicon: Lexicon) -> BoolArray:
    return np.append(lexicon.values.is_in(list(load_known_names())).to_numpy(), False)


def _build_initial_mask(lexicon: Lexicon) -> BoolArray:
    return np.append(lexicon.romanised.str.len_bytes().to_numpy() == 1, False)


def _compute_agreements(
    left: pl.Series, right: pl.Series, is_selected: pl.Series | None = None
) -> np.ndarray:
    """Return `compare_given_names`, which the guards use too, per pair. Unselected pairs get "differ"."""
    agreements = np.full(len(left), "differ")
    indices = np.arange(len(left)) if is_selected is None else is_selected.arg_true().to_numpy()
    pairs = zip(left[indices].to_list(), right[indices].to_list(), strict=True)
    agreements[indices] = [compare_given_names(*pair) for pair in pairs]
    return agreements


def _compare_initials(left: pl.Series, right: pl.Series) -> LevelCodes:
    return select_first_level(GIVEN_LEVELS, initial=_compute_agreements(left, right) != "differ")


def _compare_given_values(left: pl.Series, right: pl.Series) -> LevelCodes:
    is_typo, is_similar = _classify_similarity(left, right)
    indices = np.flatnonzero(is_typo)
    # Two known names, such as Mario and Maria, are not a typo at any edit distance.
    is_typo[indices] = [
        left_name == right_name or not (is_known_name(left_name) and is_known_name(right_name))
        for left_name, right_name in zip(left[indices], right[indices], strict=True)
    ]
    # A short form, such as Beth for Bethany, is much shorter than its name.
    may_be_short_form = (left.str.len_bytes().cast(pl.Int32) - right.str.len_bytes()).abs() > 2
    has_several_words = _has_several_words(left) | _has_several_words(right)
    agreements = _compute_agreements(left, right, has_several_words | may_be_short_form)
    return select_first_level(
        GIVEN_LEVELS,
        typo=is_typo,
        nickname=agreements == "agree",
        middle_name=(agreements == "fits") & has_several_words.to_numpy(),
        similar=is_similar,
    )


def _compare_middle_values(left: pl.Series, right: pl.Series) -> LevelCodes:
    return select_first_level(MIDDLE_LEVELS, fits=_compute_agreements(left, right) != "differ")


def _assign_family_levels(
    lexicon: Lexicon, left_codes: IntArray, right_codes: IntArray, comparator: Comparator
) -> LevelCodes:
    levels = assign_levels(
        lexicon,
        left_codes,
        right_codes,
        comparator,
        min_overlap=MIN_BIGRAM_OVERLAP,
        different_level=FAMILY_LEVELS["different"],
    )
    # Two characters that are romanised alike, as Wang and Zhang are, are not a misspelling of each other.
    is_character = lexicon.compute_cached(_build_single_character_mask)
    indices = np.flatnonzero(is_character[left_codes] & is_character[right_codes])
    is_unequal = lexicon.romanised[left_codes[indices]] != lexicon.romanised[right_codes[indices]]
    levels[indices[is_unequal.to_numpy()]] = FAMILY_LEVELS["different"]
    return levels


def _build_single_character_mask(lexicon: Lexicon) -> BoolArray:
    return np.append(lexicon.values.str.len_chars().to_numpy() == 1, False)


def _compare_typos(left: pl.Series, right: pl.Series) -> LevelCodes:
    """Return `typo` or `different`, which is much faster than finding the weaker levels too."""
    is_typo = _is_typo(compute_edit_distances(left, right, 2), get_min_lengths(left, right))
    return select_first_level(FAMILY_LEVELS, typo=is_typo)


def _is_typo(distances: IntArray, lengths: IntArray) -> BoolArray:
    return (distances <= np.where(lengths > 6, 2, 1)) & (lengths > 1)


def _compare_family_values(left: pl.Series, right: pl.Series) -> LevelCodes:
    is_typo, is_similar = _classify_similarity(left, right)
    is_part = np.zeros(len(left), np.bool_)
    indices = (_has_several_words(left) | _has_several_words(right)).arg_true().to_numpy()
    is_part[indices] = [_is_word_subset(*pair) for pair in zip(left[indices], right[indices], strict=True)]
    is_initial = (get_min_lengths(left, right) == 1) & (left.str.head(1) == right.str.head(1)).to_numpy()
    return select_first_level(FAMILY_LEVELS, typo=is_typo, part=is_part, similar=is_similar | is_initial)


def _has_several_words(names: pl.Series) -> pl.Series:
    return names.str.contains(" ", literal=True)


def _is_word_subset(left: str, right: str) -> bool:
    """Return whether all words of one name occur in the other, and are not only initials.

    True for Garcia and Garcia Lopez. False for de Vries and de Jong, and for Garcia Lopez and Garcia Ruiz.
    """
    fewer_words, more_words = sorted((set(left.split()), set(right.split())), key=len)
    return fewer_words <= more_words and max(map(len, fewer_words)) > 1


def _classify_similarity(left: pl.Series, right: pl.Series) -> tuple[BoolArray, BoolArray]:
    """Return whether each pair is within typo distance, and whether it is similar in spelling or sound."""
    distances, lengths = compute_edit_distances(left, right), get_min_lengths(left, right)
    similarity = compute_similarity(left, right, JaroWinkler.similarity)
    # By length: 1 edit for 3 characters, 2 for 4 to 6, and 3 for more.
    max_similar_distances = np.minimum(lengths // 3 + (lengths > 3), 3) - (lengths == 6)
    # Two edits that include the first letter, as in Wang and Zhang, leave too little of a short name.
    max_similar_distances -= (lengths == 4) & (left.str.head(1) != right.str.head(1)).to_numpy()
    is_similar = (similarity >= 0.86) | (distances <= max_similar_distances)
    indices = np.flatnonzero(~is_similar & (similarity >= 0.65))
    names = pl.concat([left[indices], right[indices]])
    distinct_names = names.unique()
    sounds = pl.Series([jellyfish.metaphone(name) for name in distinct_names.to_list()], dtype=pl.String)
    name_sounds = names.replace_strict(distinct_names, sounds, return_dtype=pl.String)
    is_similar[indices] = (name_sounds[: len(indices)] == name_sounds[len(indices) :]).to_numpy()
    return _is_typo(distances, lengths), is_similar
