"""Converts comparison levels to match weights, and weights to probabilities.

A match competes with the unrelated class and with each relation in the model, such as `household`.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from idr_platform.core.factorisation import IntArray
from idr_platform.resolution.match.comparison_levels import get_levels
from idr_platform.resolution.match.comparisons import ComparisonVectors
from idr_platform.resolution.match.features import Features, FloatArray, Lexicon
from idr_platform.resolution.match.model import MatchModel, TermFrequencies
from idr_platform.resolution.match.term_frequencies import get_frequency_column, get_term_frequencies

type MatchWeights = dict[str, FloatArray]  # by field, one weight per pair
type WeightOverrides = Mapping[str, Mapping[str, float]]  # by field and level name

MATCH_CLASS = (
    "same"  # the class of pairs that are one person; the other classes are named after the relations
)
MAX_FUZZY_ADJUSTMENT = 4.0  # the largest term frequency adjustment, in bits, for a level that is not exact
# The largest fraction of a name's misspellings that give one particular other name.
MAX_MISSPELLING_SHARE = 0.3
# Namesakes explain an equal surname only up to this many bits above the weight of a typical surname.
MAX_NAMESAKE_ADJUSTMENT = 2.0


class Scores(NamedTuple):
    probability: FloatArray
    related_weight: FloatArray  # at most 0: the weight lost because a relation also explains the pair


def compute_level_weights(
    vectors: ComparisonVectors, model: MatchModel, overrides: WeightOverrides
) -> MatchWeights:
    """Return log2(m / u), or its override, for the level of each pair in each field."""

    def build_weight_table(field: str) -> FloatArray:
        field_overrides = overrides.get(field, {})
        weights = [
            field_overrides.get(name, parameters.match_weight)
            for name, parameters in model.fields[field].items()
        ]
        return np.array([0, *weights], np.float32)

    return {field: build_weight_table(field)[levels] for field, levels in vectors.items()}


def compute_frequency_adjustments(
    features: Features,
    left: IntArray,
    right: IntArray,
    vectors: ComparisonVectors,
    model: MatchModel,
    overrides: WeightOverrides,
) -> MatchWeights:
    """Return the term frequency adjustments: positive for a rare value, and negative for a common one.

    The more common value of the pair is used. A level in `overrides` gets no adjustment.
    """
    adjustments: MatchWeights = {}
    for field, levels in vectors.items():
        weights = adjustments[field] = np.zeros(len(levels), np.float32)
        for code, level in enumerate(get_levels(field), start=1):
            if not level.frequency_key or level.name in overrides.get(field, {}):
                continue
            indices = np.flatnonzero(levels == code)
            if len(indices):
                table, column = (
                    model.frequencies[level.frequency_key],
                    get_frequency_column(level.frequency_key),
                )
                frequencies = features.get_lexicon(column).compute_cached(_get_lexicon_frequencies, table)
                codes = features.get_codes(column)
                pair_frequencies = frequencies[codes[left[indices]]], frequencies[codes[right[indices]]]
                adjustment = np.log2(np.float32(table.typical) / np.maximum(*pair_frequencies))
                if not level.is_exact:
                    adjustment = np.minimum(adjustment, MAX_FUZZY_ADJUSTMENT)
                if level.name == "typo" and field in ("given", "family"):
                    # Where both names are common, as Wang and Yang are, neither is likely to be a typo.
                    lower_frequency = np.minimum(*pair_frequencies)
                    u_probability = model.fields[field][level.name].u_probability
                    limit = np.log2(MAX_MISSPELLING_SHARE * u_probability / lower_frequency)
                    is_listed = lower_frequency > np.float32(table.rare)
                    adjustment = np.where(is_listed, np.minimum(adjustment, limit), adjustment)
                weights[indices] = adjustment
    return adjustments


def _get_lexicon_frequencies(lexicon: Lexicon, table: TermFrequencies) -> FloatArray:
    return get_term_frequencies(table, lexicon.hashes)


def compute_match_weights(
    features: Features,
    left: IntArray,
    right: IntArray,
    vectors: ComparisonVectors,
    model: MatchModel,
    overrides: WeightOverrides,
) -> MatchWeights:
    """Return the level weight plus the term frequency adjustment of each pair in each field."""
    adjustments = compute_frequency_adjustments(features, left, right, vectors, model, overrides)
    level_weights = compute_level_weights(vectors, model, overrides)
    return {field: weights + adjustments[field] for field, weights in level_weights.items()}


def compute_class_odds(
    bayes_factors: Mapping[str, FloatArray], pair_count: int, model: MatchModel
) -> dict[str, FloatArray]:
    """Return the posterior odds against unrelated for MATCH_CLASS and for each relation."""
    odds = {MATCH_CLASS: np.full(pair_count, model.prior)}
    for field in model.fields:
        if field in bayes_factors:
            odds[MATCH_CLASS] *= bayes_factors[field]
    for name, relation in model.relations.items():
        odds[name] = np.full(pair_count, relation.prior)
        for field, probability in relation.sharing.items():
            if field in bayes_factors:
                factors = bayes_factors[field]
                if (name, field) == ("namesakes", "family"):
                    # A rare surname has few bearers, and so few namesakes. Its rarity favours a match.
                    max_weight = model.fields[field]["same"].match_weight + MAX_NAMESAKE_ADJUSTMENT
                    factors = np.minimum(factors, 2**max_weight)
                odds[name] *= 1 - probability + probability * factors
    return odds


def compute_scores(weights: MatchWeights, pair_count: int, model: MatchModel) -> Scores:
    """Return the match probability of each pair, and the weight that the relations subtract from it."""
    bayes_factors = {field: np.exp2(bits, dtype=np.float64) for field, bits in weights.items()}
    odds = compute_class_odds(bayes_factors, pair_count, model)
    match_odds = odds.pop(MATCH_CLASS)
    non_match_odds = 1 + sum(odds.values(), np.zeros(pair_count))
    return Scores(match_odds / (match_odds + non_match_odds), -np.log2(non_match_odds))
