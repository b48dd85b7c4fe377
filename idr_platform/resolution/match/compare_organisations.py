"""Comparison levels for organisation names, with words weighted by their rarity."""

from typing import NamedTuple

import numpy as np
import polars as pl
from rapidfuzz import fuzz
from scipy.sparse import csr_array

from idr_platform.core.factorisation import IntArray
from idr_platform.resolution.match.comparison_levels import get_level_codes
from idr_platform.resolution.match.features import Features, FloatArray, Hashes, Lexicon, hash_text
from idr_platform.resolution.match.model import TermFrequencies
from idr_platform.resolution.match.string_similarity import (
    LevelCodes,
    assign_levels,
    compute_similarity,
    select_first_level,
)
from idr_platform.resolution.match.term_frequencies import get_term_frequencies

ORGANISATION_LEVELS = get_level_codes("organisation")
WORD_FREQUENCY_KEY = "organisation_word"
STEM_LENGTH = 5  # words are truncated, so that plurals, abbreviations and late typos compare equal


def split_words(names: pl.Series) -> pl.DataFrame:
    """Return one row per distinct word stem of each name: index (in `names`) and word (the stem's hash)."""
    words = names.str.split(" ").to_frame("word").with_row_index().explode("word")
    return words.with_columns(word=hash_text(words["word"].str.head(STEM_LENGTH))[:-1]).unique(
        maintain_order=True
    )


class OrganisationTokens(NamedTuple):
    """Arrays indexed by lexicon code."""

    word_weights: csr_array  # one column per word
    total_weights: FloatArray
    names_without_spaces: pl.Series
    digit_hashes: Hashes
    acronym_hashes: Hashes


def _tokenise_names(lexicon: Lexicon, word_frequencies: TermFrequencies) -> OrganisationTokens:
    names = lexicon.romanised
    words = split_words(names)
    frequencies = get_term_frequencies(word_frequencies, words["word"].to_numpy())
    # The weights are integers, so that their sum does not depend on the order of addition.
    weights = np.rint(np.log2(frequencies, dtype=np.float64) ** 2) + 1
    word_indices = words["word"].rank("dense").to_numpy()
    word_weights = csr_array(
        (weights, (words["index"].to_numpy(), word_indices)), (len(names), len(word_indices) + 1)
    )
    return OrganisationTokens(
        word_weights=word_weights,
        total_weights=word_weights.sum(axis=1),
        names_without_spaces=names.str.replace_all(" ", "", literal=True),
        digit_hashes=hash_text(names.str.replace_all("[^0-9]+", "")),
        acronym_hashes=hash_text(names.str.split(" ").list.eval(pl.element().str.head(1)).list.join("")),
    )


def compare_organisations(
    features: Features, left: IntArray, right: IntArray, word_frequencies: TermFrequencies
) -> LevelCodes:
    """Return the `organisation` level of each pair of rows. An acronym has the level `part`."""
    lexicon, codes = features.get_lexicon("organisation"), features.get_codes("organisation")
    tokens = lexicon.compute_cached(_tokenise_names, word_frequencies)

    def compare_tokens(left_series: pl.Series, right_series: pl.Series) -> LevelCodes:
        left_codes, right_codes = left_series.to_numpy(), right_series.to_numpy()
        common_weight = tokens.word_weights[left_codes].minimum(tokens.word_weights[right_codes]).sum(axis=1)
        min_weight, max_weight = np.sort(
            [tokens.total_weights[left_codes], tokens.total_weights[right_codes]], axis=0
        )
        names = tokens.names_without_spaces
        similarity = compute_similarity(names[left_codes], names[right_codes], fuzz.ratio, score_cutoff=65)
        return select_first_level(
            ORGANISATION_LEVELS,
            # Different digits, as in Store 12 and Store 13, are not a typo.
            typo=(similarity >= 91) & (tokens.digit_hashes[left_codes] == tokens.digit_hashes[right_codes]),
            most_words=common_weight >= 0.72 * max_weight,
            part=common_weight >= 0.9 * min_weight,
            some_words=(common_weight >= 0.45 * min_weight) | (similarity >= 80),
            few_words=(common_weight >= 0.15 * min_weight) | (similarity >= 65),
        )

    left_codes, right_codes = codes[left], codes[right]
    levels = assign_levels(
        lexicon,
        left_codes,
        right_codes,
        compare_tokens,
        min_overlap=0.3,
        different_level=ORGANISATION_LEVELS["different"],
        pass_codes=True,
    )
    acronyms, hashes = tokens.acronym_hashes, lexicon.hashes
    is_acronym = (acronyms[left_codes] == hashes[right_codes]) | (acronyms[right_codes] == hashes[left_codes])
    levels[is_acronym & (levels > ORGANISATION_LEVELS["part"])] = ORGANISATION_LEVELS["part"]
    return levels
