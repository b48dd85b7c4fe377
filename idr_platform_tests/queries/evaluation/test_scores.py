import itertools
import random

import polars as pl
import pytest

from idr_platform.queries.evaluation.pair_sampling import sample_pairs
from idr_platform.queries.evaluation.scores import (
    build_contingency_table,
    count_pairs,
    estimate_proportion,
    score_b_cubed,
)


def build_labelled_frame(rows):
    return pl.DataFrame(rows, schema=["profile", "entity_id"], orient="row")


@pytest.mark.parametrize("seed", range(10))
def test_scores_match_brute_force_pair_counts(seed):
    rng = random.Random(seed)
    rows = sorted(((rng.randrange(8), rng.randrange(6)) for _ in range(40)), key=lambda row: row[::-1])
    pairs = list(itertools.combinations(range(len(rows)), 2))
    predicted, actual = ({(a, b) for a, b in pairs if rows[a][index] == rows[b][index]} for index in (0, 1))
    precision, recall = (
        sum(rows.count(row) / sum(other[index] == row[index] for other in rows) for row in rows) / len(rows)
        for index in (0, 1)
    )

    contingency_table = build_contingency_table(build_labelled_frame(rows))

    assert count_pairs(contingency_table) == (
        len(predicted & actual),
        len(predicted - actual),
        len(actual - predicted),
    )
    assert score_b_cubed(contingency_table)[:2] == pytest.approx((precision, recall))
    sampled = sample_pairs(build_labelled_frame(rows), within="entity_id", across="profile", size=10_000)
    assert sorted(zip(*sampled, strict=True)) == sorted(actual - predicted)


def test_large_cluster_is_counted_and_sampled_without_enumerating_pairs():
    size = 300_000
    rows = pl.select(profile=pl.int_range(size) // (size // 2), entity_id=pl.lit("one"))

    left, right = sample_pairs(rows, within="entity_id", across="profile", size=1000)

    assert count_pairs(build_contingency_table(rows)).missed == (size // 2) ** 2
    assert len(set(zip(left, right, strict=True))) == 1000
    assert left.max() < size // 2 <= right.min()


def test_precision_is_none_without_predicted_pairs():
    assert count_pairs(build_contingency_table(build_labelled_frame([(1, "a"), (2, "a")]))).score == (
        None,
        0,
        0,
    )


def test_estimate_proportion_returns_wilson_interval():
    assert estimate_proportion(81, 263)[1:] == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert estimate_proportion(20, 20) == pytest.approx((1, 0.8389, 1), abs=1e-4)
    assert estimate_proportion(0, 0) is None
