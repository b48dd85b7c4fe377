import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from idr_platform.resolution.match.match_records import select_match_records
from idr_platform.resolution.match.pairs import find_neighbours, score_pairs
from idr_platform_tests.resolution.match.explanations import explain_pair
from idr_platform_tests.resolution.match.frames import (
    build_match_records,
    build_normalised,
    build_settings,
    explain_records,
)

SETTINGS = build_settings()
HOME = {"last_name": "Quell", "address": "9 Birch Road", "postcode": "60614"}


@pytest.fixture(scope="module")
def pairs(match_records, model):
    return score_pairs(match_records, model, SETTINGS).sort("left", "right")


def test_score_pairs_weights_sum_to_log_odds(pairs):
    uncertain_pairs = pairs.filter(pl.col("probability") < 0.9999)
    probability = uncertain_pairs["probability"].to_numpy()

    assert pairs["probability"].min() >= SETTINGS.matching.review_threshold
    assert uncertain_pairs.height > 50
    assert uncertain_pairs.select("^weight:.*$").sum_horizontal().to_numpy() == pytest.approx(
        np.log2(probability / (1 - probability)), abs=1e-3
    )


def test_score_pairs_is_independent_of_other_records(match_records, model):
    match_records = match_records.unique(
        match_records.drop("signature", "record_id").columns, keep="none", maintain_order=True
    )
    pairs = score_pairs(match_records, model, SETTINGS).sort("left", "right")
    sample = match_records.sample(fraction=0.5, shuffle=True, seed=4)
    is_in_sample = pl.all_horizontal(pl.col("left", "right").is_in(sample["signature"].implode()))

    assert_frame_equal(
        score_pairs(sample, model, SETTINGS).sort("left", "right"),
        pairs.filter(is_in_sample),
        check_exact=True,
    )


def test_find_neighbours_returns_stored_records_paired_with_new_ones(match_records, model, pairs):
    new, stored = (
        match_records.filter(pl.col("signature") % 10 == 0),
        match_records.filter(pl.col("signature") % 10 != 0),
    )
    new_to_stored_pairs = pairs.filter((pl.col("left") % 10 == 0) != (pl.col("right") % 10 == 0))

    result = find_neighbours(new, stored.lazy(), model, SETTINGS)

    assert result.height > 100
    assert set(result["signature"]) == {
        signature
        for signature in (*new_to_stored_pairs["left"], *new_to_stored_pairs["right"])
        if signature % 10
    }


def test_score_pairs_is_linear_in_duplicate_count(model):
    text = "first_name,last_name,address\n" + "Oona,Pellerin,5 Weir Lane\n" * 500 + "Oona,Pelerin,5 Weir Lane"

    pairs = score_pairs(build_match_records(text, SETTINGS), model, SETTINGS)

    assert pairs.height == 499 + 500


def test_score_pairs_scores_extra_candidates(match_records, model, pairs):
    proposed = pairs.filter(pl.col("weight:given") < 0).select(left="right", right="left")
    unblocked = model.model_copy(update={"rules": []})

    result = score_pairs(match_records, unblocked, SETTINGS, proposed).filter(pl.col("weight:given") < 0)

    assert_frame_equal(result.sort("left", "right"), pairs.filter(pl.col("weight:given") < 0))


def test_explain_pair_reproduces_score(match_records, model, pairs):
    left, right, probability = pairs.sort("probability").select("left", "right", "probability").row(0)

    result = explain_pair(
        match_records.filter(signature=left), match_records.filter(signature=right), model, SETTINGS
    )

    assert result.probability == probability
    assert result.rules


def test_related_pairs_are_classified_as_household_or_namesakes():
    housemates = explain_records(HOME | {"first_name": "Marco"}, HOME | {"first_name": "Jennifer"})
    namesakes = explain_records(*[{"first_name": "Marco", "last_name": "Quell"}] * 2)

    assert (housemates.likeliest_non_match_class, namesakes.likeliest_non_match_class) == (
        "household",
        "namesakes",
    )
    assert housemates.probability < 0.1
    assert namesakes.probability < SETTINGS.matching.threshold


def test_configured_weight_overrides_learned_weight():
    result = explain_records(HOME, HOME, weights={"family": {"same": 1.5}})

    assert result.contributions[0].weight == 1.5


def test_select_match_records_keeps_current_signatures_with_personal_attributes():
    text = "first_name,postcode,gender\nAnn,10001,F\n,10001,F\nBo,10001,M"
    settings = build_settings(ignore=["gender"])
    normalised = build_normalised(text, settings).with_columns(records=pl.Series([1, 1, 0]))

    match_records = select_match_records(normalised, settings)

    assert match_records.select("given", "postcode", "gender").rows() == [("ann", "10001", None)]
    assert match_records.columns == select_match_records(normalised.clear(), SETTINGS).columns
