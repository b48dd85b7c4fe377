import pytest

from idr_platform.core.normalise.agreement import (
    compare_birth_keys,
    compare_given_names,
    compare_names,
    count_years_between,
    is_within_typo_distance,
)
from idr_platform.core.normalise.text import make_key

GIVEN_NAME_PAIRS = {
    "agree": "Robert/Bob, Bob/Robbie, Jennifer/Jenny, Deb/Debbie, José/Pepe, Zoé/ZOE, Sara/Sarah, Eric/Erik, "
    "Geoffrey/Jeffrey, Mohamed/Muhammad, Jürgen/Juergen, John/Jhon, Jennifer/Jenifre, Jessica/Jessic, "
    "Mary Ann/Maryann, Anna Maria/Anna, Jean-Paul/Jean, John R/John, Xiu Ying/秀英, Ольга/Olga, "
    "Kristin/Kristen, Jordan/Jordyn, Sarah/Sahra, "
    "Bob/Robby, Александр/Саша, 杰/杰, مُحَمَّد/محمد, Νίκος/ΝΙΚΟΣ",
    "fits": "R/Robert, B/Robert, J/J, J R/John, JP/Jean-Paul, Anna Maria/Maria, О/Ольга, 美月/Mizuki, "
    "Oluwa/Oluwadamilare, さくら/桜, Александр/Аляксандр",
    "differ": "Dan/Don, Александр/Александра, "
    "Mario/Maria, Daniel/Daniela, Daniel/Danielle, Fabrizio/Fabrizia, Francis/Frances, Tim/Tom, "
    "Jason/Mason, Rajesh/Ramesh, Robert/Judith, Robert/Bill, Louis/Louise, Christina/Christopher, "
    "Jean-Paul/Jean-Pierre, Anna Maria/Anna Lena, K/Robert, J/K, Марина/Карина, 伟/薇, 美月/美, "
    "Ольга/Dmitri, Ji Min/Ji Woo, Xiu Ying/Xiu Ling, Al/Ed",
}


@pytest.mark.parametrize(
    ("pair", "expected"),
    [(pair, expected) for expected, pairs in GIVEN_NAME_PAIRS.items() for pair in pairs.split(", ")],
)
def test_compare_given_names_returns_expected_agreement_symmetrically(pair, expected):
    left, right = map(make_key, pair.split("/"))
    assert compare_given_names(left, right) == compare_given_names(right, left) == expected


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        (("jennifer", "castellanos"), ("castelanos", "jenny"), "agree"),
        (("ana", "brisco"), ("ana", "quell"), "agree"),
        (("james", "taylor"), ("taylor", "smith"), "differ"),
        (("robert", "haldane"), ("judith", "haldane"), "differ"),
        (("haldane", None), ("judith", "haldane"), "fits"),
        ((None, "haldane"), ("judith", "haldane"), "fits"),
        (("中学", "田"), ("学", "田中"), "agree"),
    ],
)
def test_compare_names_allows_swapped_given_name_and_surname(left, right, expected):
    assert compare_names(*left, *right) == compare_names(*right, *left) == expected


def test_is_within_typo_distance_allows_two_edits_in_long_names():
    assert is_within_typo_distance("smith", "smtih")
    assert not is_within_typo_distance("smith", "snitz")
    assert is_within_typo_distance("castellanos", "castelanoz")
    assert not is_within_typo_distance("ветрова", "петрова")


@pytest.mark.parametrize(
    ("other", "expected", "years"),
    [
        ("19840709", "equal", 0),
        ("19840907", "near", 0),
        ("19480709", "near", 36),
        ("19840708", "near", 0),
        ("19840000", "near", 0),
        ("00000709", "near", 0),
        ("19850000", "near", 1),
        ("00000907", "near", 0),
        ("00001123", "differ", 0),
        ("19600000", "differ", 24),
        ("19990708", "differ", 14),
        ("19990710", "differ", 15),
    ],
)
def test_birth_key_comparisons_return_expected_results_symmetrically(other, expected, years):
    assert compare_birth_keys("19840709", other) == compare_birth_keys(other, "19840709") == expected
    assert count_years_between("19840709", other) == count_years_between(other, "19840709") == years
