"""Selects the custom fields that are evidence for a match, such as a birthplace.

Match weights can be added only for conditionally independent fields. A copy of another field is therefore
excluded, and a field that another implies, as a birth date implies an age, counts only where that one
differs.
"""

import math
from typing import NamedTuple

import numpy as np

from idr_platform.core.factorisation import BoolArray, IntArray
from idr_platform.resolution.match.comparisons import ComparisonVectors, is_exact_agreement
from idr_platform.resolution.match.features import Features, FloatArray
from idr_platform.resolution.match.string_similarity import LevelCodes

MAX_FIELD_COUNT = 6
MAX_PAIR_COUNT = 30_000
MIN_MATCH_COUNT = 200  # with fewer matches, the selection would be dominated by noise
MIN_PAIRS_PER_RATE = 25
MIN_DIVERGENCE = 0.15  # the weight, in bits, that a field must add to the average match

type RowPairs = tuple[IntArray, IntArray]


class _FieldCandidate(NamedTuple):
    field: str
    expected_weight: float
    levels: LevelCodes
    m_probability: float
    u_probability: float


def select_custom_fields(
    features: Features,
    fields: list[str],
    pairs: RowPairs,
    vectors: ComparisonVectors,
    match_probabilities: FloatArray,
    random_pairs: RowPairs,
) -> dict[str, list[str]]:
    """Return the selected `fields`, each with the fields that imply it.

    `vectors` and `match_probabilities` describe the candidate `pairs` without any custom field.
    """
    step = len(match_probabilities) // MAX_PAIR_COUNT + 1
    pairs = pairs[0][::step], pairs[1][::step]
    random_pairs = random_pairs[0][:MAX_PAIR_COUNT], random_pairs[1][:MAX_PAIR_COUNT]
    is_match, is_non_match = match_probabilities[::step] > 0.9, match_probabilities[::step] < 0.1
    if is_match.sum() < MIN_MATCH_COUNT:
        return {}
    candidates = []
    for field in filter(features.has_values, fields):
        levels = _compare_text(features, field, pairs)
        m_probability = _estimate_agreement_rate(levels, is_match)
        u_probability = _estimate_agreement_rate(_compare_text(features, field, random_pairs), True)
        if m_probability is None or u_probability is None:
            continue
        if (divergence := _compute_kl_divergence(m_probability, u_probability)) >= MIN_DIVERGENCE:
            coverage = float((levels[is_match] > 0).mean())
            candidates.append(
                _FieldCandidate(field, divergence * coverage, levels, m_probability, u_probability)
            )
    candidates.sort(key=lambda candidate: (-candidate.expected_weight, candidate.field))

    model_levels = {
        field: levels[::step] for field, levels in vectors.items() if field not in ("gender", "suffix")
    }
    selected: dict[str, list[str]] = {}
    for field, _, levels, m_probability, u_probability in candidates:
        dependencies, is_copy = [], False
        for other_field, other_levels in model_levels.items() if m_probability > u_probability else ():
            other_agrees = is_exact_agreement(other_field, other_levels)
            # A copy rarely agrees in a match where the original disagrees.
            independent_rate = _estimate_agreement_rate(levels, is_match & ~other_agrees & (other_levels > 0))
            is_copy |= independent_rate is not None and independent_rate < 0.3 * m_probability
            # An implied field agrees even in a non-match, if the other field does.
            implied_rate = _estimate_agreement_rate(levels, is_non_match & other_agrees)
            if implied_rate is not None and implied_rate > u_probability + 0.4 * (
                m_probability - u_probability
            ):
                dependencies.append(other_field)
        if not is_copy and len(selected) < MAX_FIELD_COUNT:
            selected[field], model_levels[field] = dependencies, levels
    return selected


def _compare_text(features: Features, field: str, pairs: RowPairs) -> LevelCodes:
    """Return the levels of `compare_codes` without encoding `field`, which may not be selected."""
    is_unequal = features.get_text(field, pairs[0]) != features.get_text(field, pairs[1])
    return (is_unequal.cast(int) + 1).fill_null(0).to_numpy()


def _estimate_agreement_rate(levels: LevelCodes, is_selected: BoolArray | bool) -> float | None:
    """Return the smoothed fraction of selected pairs that agree, or None if too few have the field."""
    present_count = np.count_nonzero((levels > 0) & is_selected)
    if present_count < MIN_PAIRS_PER_RATE:
        return None
    return (np.count_nonzero((levels == 1) & is_selected) + 0.5) / (present_count + 1)


def _compute_kl_divergence(m_probability: float, u_probability: float) -> float:
    """Return the expected match weight of a two-level field, given a match."""
    agreement_weight = math.log2(m_probability / u_probability)
    disagreement_weight = math.log2((1 - m_probability) / (1 - u_probability))
    return m_probability * agreement_weight + (1 - m_probability) * disagreement_weight
