"""Adjusts a trained model to labelled pairs.

Labelled pairs are few, and are usually chosen for being uncertain, so they would bias the counts of
expectation-maximisation. They are used discriminatively instead: the weights move to where they predict the
labels best, against a Gaussian prior at their unsupervised values.
"""

import math
from typing import NamedTuple

import numpy as np
import polars as pl

from idr_platform.core.factorisation import BoolArray, IntArray
from idr_platform.resolution.match.comparisons import compare_pairs
from idr_platform.resolution.match.features import Features, FloatArray
from idr_platform.resolution.match.model import LevelParameters, MatchModel
from idr_platform.resolution.match.scoring import MatchWeights, compute_match_weights, compute_scores
from idr_platform.resolution.match.term_frequencies import round_significant

PRIOR_STANDARD_DEVIATION = 1.0  # of each adjustment, in bits
MAX_PAIR_COUNT = 20_000
# A labelled match below this probability was recognised from facts that the records do not have.
MIN_MATCH_PROBABILITY = 1e-4
_DERIVATIVE_STEP = 1e-3  # in bits


class LabelledPairs(NamedTuple):
    """Pairs of rows of `match_records`, in an order that does not depend on the order of the input."""

    match_records: pl.DataFrame
    left: IntArray
    right: IntArray
    is_match: BoolArray


def fit_to_labels(model: MatchModel, labelled: LabelledPairs) -> MatchModel:
    """Return `model` with the m probabilities and the prior that are most probable given `labelled`."""
    # Imported here because it is slow to import, and most models have no labels.
    from scipy.optimize import minimize

    step = len(labelled.left) // MAX_PAIR_COUNT + 1
    left, right, is_match = labelled.left[::step], labelled.right[::step], labelled.is_match[::step]
    features = Features(labelled.match_records)
    vectors = compare_pairs(features, left, right, model)
    if not vectors:
        return model
    weights: MatchWeights = {
        field: bits.astype(np.float64)
        for field, bits in compute_match_weights(features, left, right, vectors, model, {}).items()
    }
    is_used = ~is_match | (compute_scores(weights, len(left), model).probability >= MIN_MATCH_PROBABILITY)
    # A decision about two profiles labels every pair of their records, but is one observation.
    degrees = np.bincount(np.append(left, right))
    pair_weights = is_used / np.maximum(degrees[left], degrees[right])

    # The parameters are the adjustment of the prior, then one for each level code of each field.
    code_counts = [len(model.fields[field]) + 1 for field in vectors]
    starts = dict(zip(vectors, np.cumsum([1, *code_counts]).tolist(), strict=False))
    parameter_indices = {field: starts[field] + levels.astype(np.int64) for field, levels in vectors.items()}
    bounds: list[tuple[float | None, float | None]] = [(None, None)]
    for field in vectors:
        # A missing value keeps the weight 0, and a probability cannot exceed 1.
        bounds += [
            (0, 0),
            *((None, -math.log2(level.m_probability)) for level in model.fields[field].values()),
        ]

    def compute_log_odds(adjusted: MatchWeights) -> FloatArray:
        related_weight = compute_scores(adjusted, len(left), model).related_weight
        return sum(adjusted.values(), related_weight + math.log2(model.prior))

    def compute_loss(adjustments: FloatArray) -> tuple[float, FloatArray]:
        """Return the negative log posterior and its gradient."""
        adjusted = {field: bits + adjustments[parameter_indices[field]] for field, bits in weights.items()}
        log_odds = compute_log_odds(adjusted)
        logits = (log_odds + adjustments[0]) * math.log(2)
        losses = np.logaddexp(0, np.where(is_match, -logits, logits))
        residuals = pair_weights * (np.exp(-np.logaddexp(0, -logits)) - is_match) * math.log(2)
        gradient = adjustments / PRIOR_STANDARD_DEVIATION**2
        loss = float(pair_weights @ losses + adjustments @ gradient / 2)
        gradient[0] += residuals.sum()
        for field, bits in adjusted.items():
            # The slope is below 1 where a relation explains the same agreement.
            slopes = (
                compute_log_odds(adjusted | {field: bits + _DERIVATIVE_STEP}) - log_odds
            ) / _DERIVATIVE_STEP
            gradient += np.bincount(parameter_indices[field], residuals * slopes, len(gradient))
        return loss, gradient

    factors = np.exp2(minimize(compute_loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x).tolist()
    fields = model.fields | {
        field: {
            name: LevelParameters(
                m_probability=round_significant(level.m_probability * factors[starts[field] + code]),
                u_probability=level.u_probability,
            )
            for code, (name, level) in enumerate(model.fields[field].items(), start=1)
        }
        for field in vectors
    }
    prior = round_significant(model.prior * factors[0])
    return model.model_copy(update={"fields": fields, "prior": prior, "label_count": int(is_used.sum())})
