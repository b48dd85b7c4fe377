import numpy as np
import polars as pl
import pytest

from idr_platform.resolution.match import greedy_clustering, merge
from idr_platform.resolution.match.match_records import select_match_records
from idr_platform.resolution.match.merge import merge_probabilistic_matches
from idr_platform.resolution.match.pairs import score_pairs
from idr_platform.resolution.match.training import train_model
from idr_platform_tests.resolution.match.frames import build_match_records, build_normalised, build_settings


def score_and_merge(normalised, labels=None, cannot_link=(), model=None, **matching):
    settings = build_settings(normalised.columns, **matching)
    match_records = select_match_records(normalised, settings)
    model = model or train_model(match_records, settings)
    labels = normalised["signature"] if labels is None else pl.Series(labels, dtype=pl.UInt32)
    pairs = score_pairs(match_records, model, settings)
    return merge_probabilistic_matches(
        normalised, labels, pairs, cannot_link, settings, match_records=match_records, model=model
    )


def group_by_label(labels, names=None):
    members = {}
    for name, group in zip(range(len(labels)) if names is None else names, labels, strict=True):
        members.setdefault(group, []).append(name)
    return sorted(map(sorted, members.values()))


def resolve_csv(text, labels=None, cannot_link=(), **matching):
    """Return the profiles as lists of row indices, and the reasons of the unlinked pairs."""
    columns = text.strip().partition("\n")[0].split(",")
    merged = score_and_merge(build_normalised(text, build_settings(columns)), labels, cannot_link, **matching)
    return group_by_label(merged.groups), sorted(merged.probabilistic_matches["reason"].drop_nulls())


def build_household_csv(*rows, columns="first_name,date_of_birth"):
    return "\n".join([f"{columns},last_name,address", *(f"{row},Pellerin,5 Weir Lane" for row in rows)])


@pytest.mark.parametrize("last", ["Oona", "Onoa"])
def test_singleton_joins_older_cluster_without_bridging(last):
    text = build_household_csv(*["Oona,1979-11-23"] * 4, f"{last},1979-11-23")

    assert resolve_csv(text, [0, 0, 2, 2, 4]) == ([[0, 1, 4], [2, 3]], ["probabilistic_bridge"])


def test_cannot_link_holds_through_third_record():
    text = build_household_csv("Oona,1979-11-23", "Oona,", "Onoa,1979-11-23")

    assert resolve_csv(text, cannot_link=[(0, 1)]) == ([[0, 2], [1]], ["kept_apart"])


def test_unassigned_signature_is_not_merged():
    merged = score_and_merge(
        build_normalised(build_household_csv(*["Oona,1979-11-23"] * 3), build_settings()), [0, 1, None]
    )

    assert merged.groups[0] == merged.groups[1]
    assert merged.groups[2] is None


@pytest.mark.parametrize(
    ("rows", "profiles"),
    [
        (["Patrick,", "Pat,", "Patricia,"], 2),
        (["John,", "J,", "Jane,"], 2),
        (["Walter,1950-03-02", "Walter,", "Walter,1981-10-25"], 2),
        (["Arthur,", "Art,", "Artgur,"], 1),
    ],
    ids=["short form", "initial", "generations", "stray typo"],
)
def test_ambiguous_record_does_not_merge_two_people(rows, profiles):
    assert len(resolve_csv(build_household_csv(*rows))[0]) == profiles


def test_twins_with_separate_emails_are_not_merged():
    rows = "Daniel,2001-06-09,daniel@quell.org", "Daniela,2001-06-09,dq2001@larkspur.net"

    assert resolve_csv(build_household_csv(*rows, columns="first_name,date_of_birth,email")) == (
        [[0], [1]],
        ["conflicting_person"],
    )


def test_cluster_score_overrides_pair_score():
    text = """
organisation,address,postcode
Fernhill Foods,418 Alder Street,97205
Fernhill Foods,,
Fernhill Foods,9 Birch Road,60614
"""

    assert resolve_csv(text, threshold=0.6) == ([[0, 1], [2]], ["group_evidence"])


def test_pair_between_thresholds_goes_to_review():
    text = "first_name,last_name\nOona,Pellerin\nOona,Pellerin"

    assert resolve_csv(text) == ([[0], [1]], ["below_threshold"])
    assert resolve_csv(text, threshold=0.3) == ([[0, 1]], [])
    assert resolve_csv(text, review_threshold=0.8) == ([[0], [1]], [])


@pytest.mark.parametrize("order_count", [50, 2_000])
def test_frequent_customer_is_one_profile(order_count):
    text = build_household_csv(*["Oona,"] * order_count, "Onoa,1979-11-23", "Oona,1979-11-23")

    assert resolve_csv(text) == ([list(range(order_count + 2))], [])


@pytest.mark.parametrize(
    "row",
    [
        "Barverkauf,Theke,12 Weir Lane,97301",
        "Cliente,Mostrador,12 Weir Lane,97301",
        "Oona,,12 Weir Lane,97301",
        "Oona,Pellerin,,",
    ],
)
def test_placeholder_record_with_many_copies_goes_to_review(row):
    text = "first_name,last_name,address,postcode\n" + "\n".join([row] * 200)

    profiles, reasons = resolve_csv(text, threshold=0.01)

    assert (len(profiles), set(reasons)) == (200, {"too_many_alike"})


@pytest.mark.parametrize("name", ["Anita,Cash,", "Oona,Pellerin,General Castings"])
def test_placeholder_word_in_a_real_surname_or_employer_does_not_split_a_frequent_customer(name):
    rows = [f"{name},12 Weir Lane,97301"] * 200
    text = "\n".join(["first_name,last_name,organisation,address,postcode", *rows])

    profiles, _ = resolve_csv(text, threshold=0.01)

    assert profiles == [list(range(200))]


def test_person_with_more_variants_than_max_rounds_is_one_profile(monkeypatch):
    monkeypatch.setattr(greedy_clustering, "MAX_ROUNDS", 30)
    rows = [*(f"Oona,Pellerin,1979-11-23,{house} Weir Lane" for house in range(1, 141)), "Oona,,,1 Weir Lane"]
    text = "\n".join(["first_name,last_name,date_of_birth,address", *rows])
    settings = build_settings()
    default_model = train_model(build_match_records(text, settings).head(1), settings)

    profiles, reasons = resolve_csv(text, model=default_model)

    assert profiles[0][:140] == list(range(140))
    assert "too_many_alike" not in reasons


def test_edges_left_after_max_rounds_go_to_review(monkeypatch):
    monkeypatch.setattr(greedy_clustering, "MAX_ROUNDS", 1)

    _, reasons = resolve_csv(build_household_csv("Patrick,", "Pat,", "Patricia,"))

    assert reasons == ["too_many_alike"]


@pytest.fixture(scope="module")
def clustered_signatures(labelled_rows):
    """Return normalised records, clustered by email and given name in the column `group`."""
    normalised = build_normalised(labelled_rows, build_settings())
    first = pl.col("signature").min().over("email_key", "given_key")
    return normalised.with_columns(
        group=pl.when(pl.col("email_key").is_null()).then("signature").otherwise(first)
    )


def resolve_scope(clustered_signatures, model):
    """Renumber the signatures as an incremental run does, and return the profiles as lists of `age`."""
    scope = clustered_signatures.drop("signature").with_row_index("signature")
    labels = scope.select(pl.col("signature").max().over("group")).to_series()
    return group_by_label(score_and_merge(scope, labels, model=model).groups, scope["age"])


def test_merge_never_joins_two_multi_record_clusters(clustered_signatures, model):
    clustered_signatures = clustered_signatures.with_columns(
        records=pl.col("records") + (pl.col("signature") % 3 == 0)
    )
    merged = score_and_merge(clustered_signatures, clustered_signatures["group"], model=model)
    multi_record_clusters = clustered_signatures.with_columns(profile=merged.groups).filter(
        pl.col("records").sum().over("group") > 1
    )

    assert "probabilistic_bridge" in merged.probabilistic_matches["reason"]
    assert multi_record_clusters.group_by("profile").agg(pl.col("group").n_unique())["group"].max() == 1


def test_merge_is_independent_of_row_order(clustered_signatures, model):
    assert resolve_scope(
        clustered_signatures.sample(fraction=1, shuffle=True, seed=5), model
    ) == resolve_scope(clustered_signatures, model)


def test_order_independent_fast_path_equals_greedy_clustering(clustered_signatures, model, monkeypatch):
    expected = resolve_scope(clustered_signatures, model)
    monkeypatch.setattr(
        merge, "_find_conflicting_components", lambda normalised, *_: np.ones(normalised.height, bool)
    )

    assert resolve_scope(clustered_signatures, model) == expected
