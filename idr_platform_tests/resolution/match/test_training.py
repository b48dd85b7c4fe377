import json
import math

import numpy as np
import polars as pl
import pytest

from idr_platform.errors import IdrError
from idr_platform.resolution.match import training
from idr_platform.resolution.match.features import hash_text
from idr_platform.resolution.match.model import MatchModel
from idr_platform.resolution.match.pairs import score_pairs
from idr_platform.resolution.match.term_frequencies import get_term_frequencies
from idr_platform.resolution.match.training import train_model
from idr_platform_tests.resolution.match.frames import build_match_records, build_settings


def is_true_match(pairs, labelled_rows):
    return (
        labelled_rows["entity_id"][pairs["left"]] == labelled_rows["entity_id"][pairs["right"]]
    ).to_numpy()


def test_train_model_is_independent_of_row_order(match_records, model):
    assert train_model(match_records.sample(fraction=1, shuffle=True, seed=1), build_settings()) == model


def test_model_round_trips_through_json(model):
    assert MatchModel.from_json(model.to_json()) == model


def test_model_json_keeps_stored_key_names(model):
    document = json.loads(model.to_json())

    assert list(document["fields"]["given"]["typo"]) == ["same", "strangers"]
    assert list(document["frequencies"]["family"]) == ["typical", "rare", "hashes", "chances"]


def test_match_probabilities_are_calibrated(labelled_rows, match_records, model):
    pairs = score_pairs(match_records, model, build_settings(review_threshold=0.01))
    is_match, probability = is_true_match(pairs, labelled_rows), pairs["probability"].to_numpy()

    assert probability.sum() == pytest.approx(is_match.sum(), rel=0.04)
    assert is_match[probability > 0.99].mean() > 0.99
    assert is_match[probability < 0.2].mean() < 0.2


def test_train_model_separates_households_from_matches(model):
    assert model.relations["household"].prior > model.prior / 4
    assert model.fields["given"]["other_name"].m_probability < 0.02


def test_train_model_samples_large_input_and_selects_rules(labelled_rows, match_records, model, monkeypatch):
    monkeypatch.setattr(training, "MAX_ANCHOR_COUNT", 600)
    monkeypatch.setattr(training, "SMALL_INPUT_RECORD_COUNT", 1_000)

    sampled = train_model(match_records, build_settings())

    assert sampled.prior == pytest.approx(model.prior, rel=0.2)
    assert len(sampled.rules) < len(model.rules) / 2
    match_count, baseline_count = (
        is_true_match(score_pairs(match_records, trained_model, build_settings()), labelled_rows).sum()
        for trained_model in (sampled, model)
    )
    assert match_count > 0.97 * baseline_count


def test_model_trained_without_duplicates_still_matches_them(labelled_rows):
    clean = labelled_rows.drop_nulls(["address", "date_of_birth"]).unique(
        "entity_id", keep="first", maintain_order=True
    )
    model = train_model(build_match_records(clean, build_settings()), build_settings())
    doubled = pl.concat([clean[:50], clean[:50].with_columns(email=None, phone=None)], how="vertical_relaxed")

    pairs = score_pairs(build_match_records(doubled, build_settings()), model, build_settings())

    assert pairs.filter(pl.col("probability") > 0.95).height == 50


def test_frequency_table_lists_only_values_of_many_people(labelled_rows):
    one_person_rows = pl.DataFrame({"address": [f"{house} Weir Lane" for house in range(1, 9)]}).with_columns(
        first_name=pl.lit("Osric"), last_name=pl.lit("Zylstra"), date_of_birth=pl.lit("1961-03-27")
    )
    match_records = build_match_records(
        pl.concat([labelled_rows, one_person_rows], how="diagonal"), build_settings()
    )

    table = train_model(match_records, build_settings()).frequencies["family"]

    rare, common = get_term_frequencies(
        table, hash_text(pl.Series(["zylstra", match_records["family"].drop_nulls().mode()[0]]))[:2]
    )
    assert rare == np.float32(table.rare)
    assert common > 5 * rare


def test_train_model_selects_only_informative_custom_fields(labelled_rows):
    person = pl.col("entity_id").cast(pl.Int64)
    labelled_rows = labelled_rows.with_columns(
        (person * 7919 % 200).cast(pl.String).alias("field:birthplace"),
        (pl.int_range(pl.len()).shuffle(seed=2) % 5).cast(pl.String).alias("field:tier"),
        pl.concat_str("first_name", "last_name").alias("field:display_name"),
    )
    settings = build_settings(labelled_rows.columns)

    fields = train_model(build_match_records(labelled_rows, settings), settings).fields

    assert [name for name in fields if name.startswith("field:")] == ["field:birthplace"]
    assert fields["field:birthplace"]["same"].match_weight > 6


@pytest.mark.parametrize(
    "text",
    [
        "first_name,last_name",
        "first_name,last_name\nAnn,Lee",
        "first_name,middle_name,last_name,postcode\nОльга,,Ветрова,10001\n美月,,林,10001\n,,,10001",
        "first_name,last_name,postcode\n" + "Ann,Lee,10001\n" * 300,
        "organisation\n株式会社\n!!!\nA",
    ],
    ids=["no rows", "one row", "no candidates", "one value", "odd names"],
)
def test_train_model_gives_finite_weights_for_degenerate_input(text):
    match_records = build_match_records(text, build_settings())

    model = train_model(match_records, build_settings())

    assert all(
        math.isfinite(parameters.match_weight)
        for levels in model.fields.values()
        for parameters in levels.values()
    )
    assert 0 < model.prior < 1
    assert score_pairs(match_records, model, build_settings())["probability"].is_finite().all()


def test_train_model_adds_configured_blocking_rules():
    settings = build_settings(blocking=[["city", "birth_year"]])

    assert train_model(build_match_records("first_name\nAnn", settings), settings).rules[-1].keys == (
        "city",
        "birth_year",
    )


@pytest.mark.parametrize(
    ("matching", "message"),
    [
        ({"ignore": ["surname"]}, "matching.ignore: 'surname' is not one of given, middle, family"),
        ({"blocking": [["zip"]]}, "matching.blocking: 'zip' is not one of"),
        ({"weights": {"dob": {"same": 3}}}, "matching.weights.dob: not one of"),
        ({"weights": {"birth": {"equal": 3}}}, "matching.weights.birth.equal: not one of same, swapped"),
    ],
)
def test_unknown_name_in_settings_raises_error_listing_valid_names(matching, message):
    settings = build_settings(**matching)
    match_records = build_match_records("first_name\nAnn", settings)

    with pytest.raises(IdrError, match=message):
        score_pairs(match_records, train_model(match_records, settings), settings)


def test_model_without_transposed_level_scores_it_as_typo(model):
    document = json.loads(model.to_json())
    del document["fields"]["birth"]["transposed"]

    birth = MatchModel.from_json(json.dumps(document)).fields["birth"]

    assert list(birth) == list(model.fields["birth"])
    assert birth == model.fields["birth"] | {"transposed": birth["typo"]}
