"""Decomposes the score of two match records, whether or not blocking pairs them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from idr_platform.resolution.match.blocking import label_blocks
from idr_platform.resolution.match.blocking_keys import BlockingKeyHashes
from idr_platform.resolution.match.comparison_levels import get_levels
from idr_platform.resolution.match.comparisons import compare_pairs
from idr_platform.resolution.match.features import Features
from idr_platform.resolution.match.model import MatchModel
from idr_platform.resolution.match.scoring import compute_class_odds, compute_match_weights, compute_scores
from idr_platform.settings import Settings


@dataclass(frozen=True)
class Contribution:
    field: str
    level: str
    weight: float


@dataclass(frozen=True)
class Explanation:
    """`prior`, the contributions and `related_weight` sum to the log2 odds of `probability`."""

    probability: float
    prior: float
    contributions: list[Contribution]  # only the fields that both records have
    related_weight: float
    likeliest_non_match_class: str  # "unrelated", or a relation such as "household"
    rules: list[tuple[str, ...]]  # the blocking rules that propose the pair; with none, no run scores it


def explain_pair(
    left_records: pl.DataFrame, right_records: pl.DataFrame, model: MatchModel, settings: Settings
) -> Explanation | None:
    """Explain the best pair of rows from two frames of match records. Return None if either is empty."""
    if left_records.is_empty() or right_records.is_empty():
        return None
    features = Features(pl.concat([left_records, right_records]))
    left, right = np.divmod(np.arange(left_records.height * right_records.height), right_records.height)
    right += left_records.height
    vectors = compare_pairs(features, left, right, model)
    weights = compute_match_weights(features, left, right, vectors, model, settings.matching.weights)
    scores = compute_scores(weights, len(left), model)
    best = int(np.argmax(scores.probability))

    bayes_factors = {field: np.exp2(weight[[best]], dtype=np.float64) for field, weight in weights.items()}
    non_match_odds = {
        name: float(odds[0])
        for name, odds in compute_class_odds(bayes_factors, 1, model).items()
        if name != "same"
    }
    non_match_odds["unrelated"] = 1.0
    key_hashes = BlockingKeyHashes(features)
    blocks = ((rule.keys, label_blocks(key_hashes, rule)) for rule in model.rules)
    return Explanation(
        probability=float(scores.probability[best]),
        prior=float(np.log2(model.prior)),
        contributions=[
            Contribution(field, get_levels(field)[levels[best] - 1].name, float(weights[field][best]))
            for field, levels in vectors.items()
            if levels[best]
        ],
        related_weight=float(scores.related_weight[best]),
        likeliest_non_match_class=max(non_match_odds, key=non_match_odds.__getitem__),
        rules=[keys for keys, labels in blocks if labels[left[best]] == labels[right[best]] != 0],
    )
