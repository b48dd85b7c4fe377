"""Estimates the model parameters from unlabelled pairs by expectation-maximisation (EM).

The mixture covers all pairs of records, not only the candidates: a pair that blocking omits counts as
unrelated. The priors therefore do not depend on the blocking rules, and the probabilities are calibrated.
"""

from typing import NamedTuple

import numpy as np

from idr_platform.resolution.match.comparison_levels import (
    CUSTOM_KINDS,
    RELATIONS,
    ComparisonLevel,
    get_field_kind,
    get_levels,
)
from idr_platform.resolution.match.comparisons import ComparisonVectors
from idr_platform.resolution.match.features import FloatArray
from idr_platform.resolution.match.model import LevelParameters, MatchModel, Relation
from idr_platform.resolution.match.scoring import (
    MATCH_CLASS,
    MatchWeights,
    compute_class_odds,
    compute_level_weights,
)
from idr_platform.resolution.match.term_frequencies import round_significant

ITERATION_COUNT = 12
PSEUDO_COUNT = 30  # the weight of a default probability, in pairs
# Higher for m probabilities. Otherwise a few false matches in a small input would make every level plausible.
M_PSEUDO_COUNT = 150
# A small input is treated as part of a larger one, in which each class has a few pairs.
PRIOR_PSEUDO_PAIR_COUNT = 20_000
PRIOR_PSEUDO_COUNTS = {MATCH_CLASS: 2.0, "household": 3.0, "namesakes": 3.0, "branches": 0.3}
# Without this floor, a model trained on an input with no duplicates would never predict one.
MIN_PARTNERS_PER_RECORD = {MATCH_CLASS: 0.02, "household": 0.004, "namesakes": 0.02, "branches": 0.002}
# Given names and surnames are correlated, but namesakes are at most this many times as frequent as they would
# be by chance. More pairs with one full name than that are people with several records.
MAX_NAMESAKE_EXCESS = 10
MIN_CHANCE_NAMESAKE_COUNT = 1  # in pairs; a small input does not show how common its names are
MIN_TRAINING_POSTERIOR = 1e-4  # a pair that is less likely to be a match or related is dropped before EM
MIN_CUSTOM_FIELD_BAYES_FACTOR = 0.08  # custom fields may be edited in ways that the sample does not show


class TrainingSample(NamedTuple):
    vectors: ComparisonVectors
    frequency_adjustments: MatchWeights
    pair_count: int

    def select_pairs(self, indices: np.ndarray) -> TrainingSample:
        return TrainingSample(
            {field: levels[indices] for field, levels in self.vectors.items()},
            {field: weights[indices] for field, weights in self.frequency_adjustments.items()},
            len(indices),
        )


def get_default_parameters(field: str) -> dict[str, LevelParameters]:
    """Return the initial m and u probabilities for each comparison level of `field`."""
    return {
        level.name: LevelParameters(m_probability=level.m_probability, u_probability=level.u_probability)
        for level in get_levels(field)
    }


def get_default_sharing(relation: str, fields: list[str]) -> dict[str, float]:
    """Return the initial `Relation.sharing` for those of `fields` that apply to `relation`."""
    defaults = RELATIONS[relation]
    return {
        field: defaults[kind].probability for field in fields if (kind := get_field_kind(field)) in defaults
    }


def estimate_prior(class_name: str, pair_count: float, total_pair_count: float, record_count: int) -> float:
    """Return the smoothed prior odds of a class that contains `pair_count` of `total_pair_count` pairs."""
    min_prior = MIN_PARTNERS_PER_RECORD[class_name] / (record_count + PRIOR_PSEUDO_PAIR_COUNT**0.5)
    prior = (pair_count + PRIOR_PSEUDO_COUNTS[class_name]) / (total_pair_count + PRIOR_PSEUDO_PAIR_COUNT)
    return round_significant(max(prior, min_prior))


def estimate_pair_count(class_name: str, prior: float, record_count: int) -> float:
    """Return the number of pairs that the `prior` of a class implies. This inverts `estimate_prior`."""
    total_pair_count = record_count * (record_count - 1) / 2
    return max(prior * (total_pair_count + PRIOR_PSEUDO_PAIR_COUNT) - PRIOR_PSEUDO_COUNTS[class_name], 0)


def compute_posteriors(
    sample: TrainingSample, model: MatchModel
) -> tuple[dict[str, FloatArray], dict[str, FloatArray]]:
    """Return each pair's posterior probability by class, except unrelated, and its Bayes factor by field."""
    bayes_factors: dict[str, FloatArray] = {
        field: np.exp2(weights + sample.frequency_adjustments[field], dtype=np.float64)
        for field, weights in compute_level_weights(sample.vectors, model, {}).items()
    }
    odds = compute_class_odds(bayes_factors, sample.pair_count, model)
    total_odds = 1 + sum(odds.values())
    return {name: class_odds / total_odds for name, class_odds in odds.items()}, bayes_factors


def estimate_u_probabilities(random_sample: TrainingSample, model: MatchModel) -> MatchModel:
    """Return `model` with u probabilities from random pairs, each weighted by its non-match probability."""
    posteriors, _ = compute_posteriors(random_sample, model)
    pair_weights = 1 - posteriors[MATCH_CLASS]
    fields = {}
    for field, parameters in model.fields.items():
        fields[field] = dict(parameters)
        for level, count, total in _count_levels(field, random_sample.vectors, pair_weights):
            if level.is_fixed:
                u_probability = level.u_probability
            elif level.is_exact and level.frequency_key and count < PSEUDO_COUNT:
                u_probability = model.frequencies[level.frequency_key].typical
            else:
                pseudo_count = max(1 / level.u_probability, 2 * PSEUDO_COUNT)
                smoothed = (count + pseudo_count * level.u_probability) / (total + pseudo_count)
                u_probability = max(smoothed, (count - 2) / (total + 200))
            fields[field][level.name] = LevelParameters(
                m_probability=parameters[level.name].m_probability,
                u_probability=round_significant(u_probability),
            )
    return model.model_copy(update={"fields": fields})


def fit_classes(
    sample: TrainingSample, pair_weights: FloatArray, total_pair_count: int, model: MatchModel
) -> MatchModel:
    """Return `model` with priors, m probabilities and relations fitted by EM.

    `sample` contains the candidates among `total_pair_count` pairs. Each counts as its `pair_weights`.
    """
    posteriors, _ = compute_posteriors(sample, model)
    indices = np.flatnonzero(sum(posteriors.values()) > MIN_TRAINING_POSTERIOR)
    sample, pair_weights = sample.select_pairs(indices), pair_weights[indices]
    chance_namesake_rate = model.frequencies["given"].typical * model.frequencies["family"].typical
    chance_namesake_count = max(chance_namesake_rate * total_pair_count, MIN_CHANCE_NAMESAKE_COUNT)
    max_pair_counts = {"namesakes": MAX_NAMESAKE_EXCESS * chance_namesake_count}
    for _ in range(ITERATION_COUNT):
        posteriors, bayes_factors = compute_posteriors(sample, model)
        posteriors = {name: probabilities * pair_weights for name, probabilities in posteriors.items()}
        priors = {
            name: estimate_prior(
                name,
                min(float(probabilities.sum()), max_pair_counts.get(name, np.inf)),
                total_pair_count,
                model.trained_on,
            )
            for name, probabilities in posteriors.items()
        }
        relations = {
            name: Relation(
                prior=priors[name],
                sharing=_estimate_sharing(name, relation, posteriors[name], sample, bayes_factors),
            )
            for name, relation in model.relations.items()
        }
        fields = {
            field: _estimate_m_probabilities(field, parameters, posteriors[MATCH_CLASS], sample)
            for field, parameters in model.fields.items()
        }
        model = model.model_copy(
            update={"prior": priors[MATCH_CLASS], "relations": relations, "fields": fields}
        )
    return model


def _count_levels(
    field: str, vectors: ComparisonVectors, pair_weights: FloatArray
) -> list[tuple[ComparisonLevel, float, float]]:
    """Return each level of `field` with the total weight of its pairs, and of all pairs in its context."""
    levels = get_levels(field)
    codes = vectors.get(field, np.zeros(len(pair_weights), np.uint8))
    counts = np.bincount(codes, pair_weights, len(levels) + 1)[1:]
    context_totals = np.bincount([level.context for level in levels], counts)
    return [
        (level, float(count), float(context_totals[level.context]))
        for level, count in zip(levels, counts, strict=True)
    ]


def _estimate_m_probabilities(
    field: str,
    parameters: dict[str, LevelParameters],
    match_probabilities: FloatArray,
    sample: TrainingSample,
) -> dict[str, LevelParameters]:
    estimates = {}
    for level, count, total in _count_levels(field, sample.vectors, match_probabilities):
        u_probability = parameters[level.name].u_probability
        if level.is_fixed:
            m_probability = level.m_probability
        elif get_field_kind(field) in CUSTOM_KINDS:
            smoothed = (count + PSEUDO_COUNT * u_probability) / (total + PSEUDO_COUNT)
            m_probability = max(smoothed, MIN_CUSTOM_FIELD_BAYES_FACTOR * u_probability)
        else:
            m_probability = (count + M_PSEUDO_COUNT * level.m_probability) / (total + M_PSEUDO_COUNT)
        estimates[level.name] = LevelParameters(
            m_probability=round_significant(m_probability), u_probability=u_probability
        )
    return estimates


def _estimate_sharing(
    name: str,
    relation: Relation,
    posteriors: FloatArray,
    sample: TrainingSample,
    bayes_factors: dict[str, FloatArray],
) -> dict[str, float]:
    """Return the updated `sharing` of the relation `name`, given each pair's probability of that relation."""
    sharing = dict(relation.sharing)
    for field, probability in relation.sharing.items():
        default = RELATIONS[name][get_field_kind(field)]
        if default.is_learned and field in bayes_factors:
            pair_weights = posteriors * (sample.vectors[field] > 0)
            shared_likelihoods = probability * bayes_factors[field]
            sharing_posteriors = shared_likelihoods / (1 - probability + shared_likelihoods)
            count, total = float((pair_weights * sharing_posteriors).sum()), float(pair_weights.sum())
            smoothed = (count + PSEUDO_COUNT * default.probability) / (total + PSEUDO_COUNT)
            sharing[field] = min(round_significant(smoothed), 0.99)
    return sharing
