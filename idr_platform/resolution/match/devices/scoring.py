"""The probability that a visitor is a known person who uses the same network.

The main alternative is a housemate. Pairs of different known people on one network give the u probabilities,
and the excess of similar visitors over that baseline gives the prior.
"""

import math
from datetime import timedelta

import numpy as np
import polars as pl

from idr_platform.resolution.match.pairs import PRIOR_WEIGHT, WEIGHT_PREFIX

NETWORK_WEIGHT, USER_AGENT_WEIGHT, TIMING_WEIGHT, COMPETITION_WEIGHT = (
    WEIGHT_PREFIX + name for name in ("ip", "user_agent", "timing", "rivals")
)
# The fraction of unrecognised returning people who keep their user agent, and also the fraction who return
# soon after an identified visit. The others are distributed as housemates are.
INFORMATIVE_FRACTION = 0.5
# For each upper bound of a time gap: its probability among those who return soon, and its default among
# housemates.
GAP_PROBABILITIES = {timedelta(minutes=30): (0.7, 0.05), timedelta(days=1): (0.3, 0.1)}
DEFAULT_SAME_AGENT_PROBABILITY = 0.05  # among housemates
DEFAULT_AGENT_FREQUENCY = 0.1
DEFAULT_MATCH_PRIOR = 0.5  # the fraction of visitors who are the known person
PSEUDO_COUNT = 20  # the weight of each default, in observations, which stabilises small inputs
MULTI_NETWORK_WEIGHT = 2.0  # devices that co-occur on a second network move together
ITERATION_COUNT = 50


def compute_user_agent_frequencies(observations: pl.DataFrame) -> pl.DataFrame:
    """Return user_agent and agent_frequency, its smoothed fraction of the observed devices."""
    devices = (
        observations.filter(pl.col("cluster") >= 0).select("cluster", "user_agent").drop_nulls().unique()
    )
    frequency = (pl.len() + PSEUDO_COUNT * DEFAULT_AGENT_FREQUENCY) / (devices.height + PSEUDO_COUNT)
    return devices.group_by("user_agent").agg(agent_frequency=frequency)


def score_co_occurrences(
    candidates: pl.DataFrame, housemates: pl.DataFrame, person_count: int
) -> pl.DataFrame:
    """Return `candidates` with probability, and with weight columns that sum to its log2 odds.

    Both frames have the columns cluster, gap, agent_frequency, network_count and has_same_agent.
    """

    def estimate_u_probability(condition: pl.Expr, default: float) -> float:
        return (housemates.filter(condition).height + PSEUDO_COUNT * default) / (
            housemates.height + PSEUDO_COUNT
        )

    has_same_agent = pl.col("has_same_agent")
    agent_ratio = has_same_agent / pl.max_horizontal(
        "agent_frequency", estimate_u_probability(has_same_agent, DEFAULT_SAME_AGENT_PROBABILITY)
    )
    timing_ratio, lower_bound = pl.lit(0.0), timedelta(0)
    for upper_bound, (m_probability, default_u_probability) in GAP_PROBABILITIES.items():
        is_in_range = pl.col("gap").is_between(lower_bound, upper_bound, closed="left")
        timing_ratio += is_in_range * (
            m_probability / estimate_u_probability(is_in_range, default_u_probability)
        )
        lower_bound = upper_bound
    weighted = candidates.with_columns(
        (1 - INFORMATIVE_FRACTION + INFORMATIVE_FRACTION * ratio).log(2).alias(name)
        for name, ratio in ((USER_AGENT_WEIGHT, agent_ratio), (TIMING_WEIGHT, timing_ratio))
    )
    # Sorting makes the floating-point sums independent of row order.
    prior = _estimate_match_prior(
        np.sort(2 ** (weighted[USER_AGENT_WEIGHT] + weighted[TIMING_WEIGHT]).to_numpy())
    )
    # Without the network, the visitor could be any of the known people.
    population_weight = math.log2(person_count + 1)
    network_weight = (
        population_weight
        + math.log2(prior / (1 - prior))
        + MULTI_NETWORK_WEIGHT * (pl.col("network_count") > 1)
    )
    odds = pl.col("odds")
    total_odds = 1 + odds.sort().sum().over("cluster")
    return (
        weighted.with_columns(
            pl.lit(-population_weight).alias(PRIOR_WEIGHT), network_weight.alias(NETWORK_WEIGHT)
        )
        .with_columns(
            odds=2 ** pl.sum_horizontal(PRIOR_WEIGHT, NETWORK_WEIGHT, USER_AGENT_WEIGHT, TIMING_WEIGHT)
        )
        .with_columns(-(total_odds - odds).log(2).alias(COMPETITION_WEIGHT), probability=odds / total_odds)
    )


def _estimate_match_prior(bayes_factors: np.ndarray) -> float:
    """Return the fraction of matches among pairs with these `bayes_factors`, by expectation-maximisation."""
    prior = DEFAULT_MATCH_PRIOR
    for _ in range(ITERATION_COUNT):
        expected_match_count = (prior * bayes_factors / (prior * bayes_factors + 1 - prior)).sum()
        prior = (expected_match_count + PSEUDO_COUNT * DEFAULT_MATCH_PRIOR) / (
            len(bayes_factors) + PSEUDO_COUNT
        )
    return prior
