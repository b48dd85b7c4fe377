from itertools import combinations

import numpy as np
import polars as pl
import pytest

from idr_platform.resolution.match.blocking import (
    MAX_BLOCK_SIZE,
    RETRAIN_BLOCK_SIZE,
    find_candidate_pairs,
    fit_blocking_rule,
    label_blocks,
)
from idr_platform.resolution.match.blocking_keys import BlockingKeyHashes
from idr_platform.resolution.match.features import Features
from idr_platform.resolution.match.pairs import has_oversized_block
from idr_platform_tests.resolution.match.frames import build_match_records, build_settings, explain_records


@pytest.mark.parametrize("anchor_count", [None, 0, 7, 150])
def test_find_candidate_pairs_returns_exactly_pairs_sharing_a_block(anchor_count):
    # Labels that differ only in their low bits must not be treated as one block.
    labels = np.array([0, 1, 2, 3, 1 << 60, (1 << 60) + 1, *range(1 << 40, 60 << 40, 1 << 40)], np.uint64)
    rules = np.random.default_rng(3).choice(labels, (2, 200))

    left, right = find_candidate_pairs(rules, anchor_count)

    assert list(zip(left, right, strict=True)) == [
        (first, second)
        for first, second in combinations(range(200), 2)
        if any(blocks[first] == blocks[second] != 0 for blocks in rules)
        and (anchor_count is None or first < anchor_count)
    ]


def test_fit_blocking_rule_splits_oversized_block(labelled_rows):
    key_hashes = BlockingKeyHashes(
        Features(build_match_records(labelled_rows.with_columns(postcode=pl.lit("10001")), build_settings()))
    )

    rule = fit_blocking_rule(key_hashes, ("postcode",))

    assert (len(rule.oversized), rule.split_by, rule.skipped_block_count) == (1, "initials", 0)
    assert (
        0
        < rule.pairs
        == len(find_candidate_pairs([label_blocks(key_hashes, rule)])[0])
        < MAX_BLOCK_SIZE * labelled_rows.height
    )


def build_namesakes(count):
    numbers = pl.int_range(count, eager=True).cast(pl.String)
    frame = pl.DataFrame({"email": "reader" + numbers + "@fernhill.org"})
    return build_match_records(
        frame.with_columns(first_name=pl.lit("Ann"), last_name=pl.lit("Lee")), build_settings()
    )


def test_fit_blocking_rule_skips_and_counts_unsplittable_block():
    key_hashes = BlockingKeyHashes(Features(build_namesakes(MAX_BLOCK_SIZE + 1)))

    rule = fit_blocking_rule(key_hashes, ("name",))

    assert (rule.skipped_block_count, rule.skipped_records, rule.pairs) == (1, MAX_BLOCK_SIZE + 1, 0)
    assert not label_blocks(key_hashes, rule).any()


def test_has_oversized_block_detects_new_skew(match_records, model):
    assert not has_oversized_block(match_records, model)
    assert has_oversized_block(build_namesakes(RETRAIN_BLOCK_SIZE + 1), model)


def test_blocking_finds_pair_with_typo_in_every_field():
    explanation = explain_records(
        {
            "first_name": "Marguerite",
            "last_name": "Castellanos",
            "date_of_birth": "1984-07-19",
            "address": "418 Alderwood St",
            "postcode": "97205",
        },
        {
            "first_name": "Narguerite",
            "last_name": "Vastellanos",
            "date_of_birth": "1984-07-18",
            "address": "418 Aldrewood St",
            "postcode": "97206",
        },
    )

    assert explanation.rules
    assert explanation.probability > 0.9
