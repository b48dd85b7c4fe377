import numpy as np
import pytest

from idr_platform.resolution.match.comparisons import compare_pairs
from idr_platform.resolution.match.features import Features
from idr_platform.resolution.match.scoring import compute_match_weights
from idr_platform_tests.resolution.match.frames import explain_records

NAMED_RECORD = {"first_name": "Ines", "last_name": "Okafor"}


def get_pair_levels(first, second):
    results = [
        {contribution.field: contribution.level for contribution in explain_records(*pair).contributions}
        for pair in ((first, second), (second, first))
    ]
    assert results[0] == results[1]
    return results[0]


@pytest.mark.parametrize(
    ("role", "field", "first", "second", "expected_level"),
    [
        ("first_name", "given", "José", "JOSE", "same"),
        ("first_name", "given", "Margaret", "Peggy", "nickname"),
        ("first_name", "given", "Jennifer", "Jenniefr", "typo"),
        ("first_name", "given", "Ольга", "Olga", "typo"),
        ("first_name", "given", "Mario", "Maria", "similar"),
        ("first_name", "given", "Robert", "B.", "initial"),
        ("first_name", "given", "R", "R", "initial"),
        ("first_name", "given", "Robert", "Susan", "other_name"),
        ("first_name", "given", "Robert", "K", "different"),
        ("middle_name", "middle", "Louise", "L", "fits"),
        ("last_name", "family", "O'Hare", "Ohare", "same"),
        ("last_name", "family", "Castellanos", "Castelanos", "typo"),
        ("last_name", "family", "García López", "Garcia", "part"),
        ("last_name", "family", "Garcia Lopez", "Garcia Whitfield", "different"),
        ("last_name", "family", "Smith", "Smythe", "similar"),
        ("suffix", "suffix", "Jr", "Sr.", "different"),
        ("date_of_birth", "birth", "1984-07-09", "1984-09-07", "swapped"),
        ("date_of_birth", "birth", "1984-07-19", "1984-07-18", "typo"),
        ("date_of_birth", "birth", "1984-07-19", "1948-07-19", "transposed"),
        ("date_of_birth", "birth", "1984-07-19", "1984-11-02", "close"),
        ("date_of_birth", "birth", "1984-07-19", "1981-02-03", "different"),
        ("address", "address", "418 Alder Street", "418 ALDER ST.", "same"),
        ("address", "address", "418 Alder Street", "418 Aldre St", "typo"),
        ("address", "address", "1701 W Superior St", "1701 West Superior", "typo"),
        ("address", "address", "418 Alder St Apt 4", "418 Alder St #5", "other_unit"),
        ("address", "address", "418 Alder Street", "420 Alder Street", "same_street"),
        ("address", "address", "PO Box 1201", "PO Box 1202", "same_street"),
        ("address", "address", "418 Alder Street", "418 Quince Road", "different"),
        ("postcode", "address", "97205", "97250", "postcode_typo"),
        ("city", "address", "Swansea", "Swasea", "city_typo"),
        ("email", "email", "ines.okafor@fernhill.org", "ines.okafro@fernhill.org", "typo"),
        ("email", "email", "ines.okafor@fernhill.org", "ines.okafor2@fernhill.org", "namesake_mailbox"),
        ("email", "email", "ines.okafor84@fernhill.org", "ines.okafor84@gmail.com", "same_mailbox"),
        ("phone", "phone", "(312) 867-4410", "867-4410", "local"),
        ("phone", "phone", "(312) 867-4410", "(312) 867-4401", "typo"),
        ("number:ssn", "number:ssn", "521-21-2123", "521212132", "typo"),
        ("number:ssn", "number:ssn", "521-21-7390", "XXX-XX-7390", "ending"),
        ("organisation", "organisation", "Fernhill Foods, Inc.", "FERNHILL FOODS", "same"),
        ("organisation", "organisation", "Fernhill Foods", "Fern Hill Food", "typo"),
        ("organisation", "organisation", "Fernhill Foods", "Foods Fernhill", "most_words"),
        ("organisation", "organisation", "Fernhill Foods North Depot", "Fernhill Foods", "part"),
        ("organisation", "organisation", "Quell Maritime Holdings", "QMH", "part"),
        ("organisation", "organisation", "Fernhill Foods 12", "Fernhill Foods 13", "some_words"),
    ],
)
def test_compare_pairs_assigns_expected_level(role, field, first, second, expected_level):
    assert (
        get_pair_levels(NAMED_RECORD | {role: first}, NAMED_RECORD | {role: second})[field] == expected_level
    )


def test_compare_names_detects_swapped_columns():
    assert get_pair_levels(NAMED_RECORD, {"first_name": "Okafor", "last_name": "Ines"}) == {
        "given": "swapped",
        "family": "same",
    }
    assert get_pair_levels(NAMED_RECORD, {"first_name": "Okafor"}) == {"family": "alone"}
    assert (
        get_pair_levels(NAMED_RECORD | {"first_name": "Adaeze", "middle_name": "Ines"}, NAMED_RECORD)["given"]
        == "middle_name"
    )


def test_address_parts_form_one_field():
    home = NAMED_RECORD | {"address": "418 Alder St", "postcode": "97205", "city": "Portland"}

    assert get_pair_levels(home, home) == {"given": "same", "family": "same", "address": "same"}
    assert get_pair_levels(home, home | {"address": "9 Quince Rd"})["address"] == "same_postcode"
    assert get_pair_levels(home, home | {"postcode": "60614", "city": "Chicago"})["address"] == "other_area"


def test_missing_value_has_no_weight():
    assert (
        explain_records(NAMED_RECORD | {"date_of_birth": "1984-07-19"}, NAMED_RECORD).probability
        == explain_records(NAMED_RECORD, NAMED_RECORD).probability
    )


def test_gender_is_compared_only_if_given_names_do_not_agree():
    assert "gender" not in get_pair_levels(
        NAMED_RECORD | {"gender": "F"}, NAMED_RECORD | {"gender": "female"}
    )
    assert (
        get_pair_levels(NAMED_RECORD | {"gender": "F"}, NAMED_RECORD | {"gender": "M", "first_name": "I"})[
            "gender"
        ]
        == "different"
    )


def test_match_weights_are_symmetric(match_records, model):
    features = Features(match_records.sort("family", "address"))
    left = np.arange(match_records.height - 1)

    first, second = (
        compute_match_weights(features, *pairs, compare_pairs(features, *pairs, model), model, {})
        for pairs in ((left, left + 1), (left + 1, left))
    )

    assert {field: weights.tolist() for field, weights in first.items()} == {
        field: weights.tolist() for field, weights in second.items()
    }
