"""Computes accuracy from the contingency table of profiles and entities, without enumerating pairs."""

import math
from typing import NamedTuple

import polars as pl

Z_95 = 1.959964


class Score(NamedTuple):
    """Precision, recall and F1. A ratio whose denominator is zero is None."""

    precision: float | None
    recall: float | None
    f1: float | None


class PairCounts(NamedTuple):
    """True positives, false positives and false negatives, under their names in the JSON report."""

    right: int
    false: int
    missed: int

    @property
    def score(self) -> Score:
        right, false, missed = self
        return Score(
            _divide_or_none(right, right + false),
            _divide_or_none(right, right + missed),
            _divide_or_none(2 * right, 2 * right + false + missed),
        )


class ProportionEstimate(NamedTuple):
    """A proportion with the bounds of its 95% confidence interval."""

    proportion: float
    low: float
    high: float


def build_contingency_table(labelled: pl.DataFrame) -> pl.DataFrame:
    """Count the rows of `labelled` by profile and entity_id, in the column records."""
    return labelled.group_by("profile", "entity_id").agg(records=pl.len().cast(pl.Int64))


def count_unordered_pairs(records: pl.Expr) -> pl.Expr:
    """Return n choose 2 for each count in `records`."""
    return records * (records - 1) // 2


def count_pairs(contingency_table: pl.DataFrame) -> PairCounts:
    """Count record pairs from a `contingency_table` with the columns profile, entity_id and records."""

    def count_pairs_within(*columns: str) -> int:
        sizes = contingency_table.group_by(columns).agg(pl.col("records").sum())
        return sizes.select(count_unordered_pairs(pl.col("records")).sum()).item()

    true_positives = count_pairs_within("profile", "entity_id")
    return PairCounts(
        true_positives,
        count_pairs_within("profile") - true_positives,
        count_pairs_within("entity_id") - true_positives,
    )


def score_b_cubed(contingency_table: pl.DataFrame) -> Score:
    """Return B-cubed scores from a `contingency_table` with the columns profile, entity_id and records.

    B-cubed averages over records, so one large cluster does not dominate the result.
    """
    records = pl.col("records")
    precision, recall = (
        contingency_table.select(
            (records * records / records.sum().over(column)).sort().sum() / records.sum()
        ).item()
        for column in ("profile", "entity_id")
    )
    return Score(precision, recall, 2 * precision * recall / (precision + recall))


def estimate_proportion(successes: int, trials: int) -> ProportionEstimate | None:
    """Return `successes` / `trials` with its 95% Wilson interval, or None if `trials` is 0.

    Unlike the normal approximation, the interval has a non-zero width when every trial succeeds.
    """
    if not trials:
        return None
    proportion, spread = successes / trials, Z_95**2 / trials
    centre = (proportion + spread / 2) / (1 + spread)
    margin = math.sqrt(spread * proportion * (1 - proportion) + spread**2 / 4) / (1 + spread)
    return ProportionEstimate(proportion, max(0.0, centre - margin), min(1.0, centre + margin))


def _divide_or_none(numerator: int, denominator: int) -> float | None:
    return numerator / denominator if denominator else None
