import random
import re

import phonenumbers
import polars as pl
import pytest

from idr_platform.core.normalise.identifiers import build_link_key, normalise_identifier
from idr_platform.core.normalise.phones import normalise_phones_vectorised, parse_phone
from idr_platform.core.normalise.placeholders import is_placeholder
from idr_platform.settings.rules import IdentifierType

DIGEST = "f1904cf1a9d73a55fa5de0ac823c4403ded71afd4c3248d00bdcd0866552bb79"  # of mary@example.com
UUID = "6D92078A-8246-4BA4-AE5B-76104861E7DC"
VALUES = {
    "email": {
        " ALMA@Fernhill.ORG\u00a0": "alma@fernhill.org",
        "a.b+tag@gmail.com": "a.b+tag@gmail.com",
        '"Jay Jones" <JJ@larkspur.net>': "jj@larkspur.net",
        "mailto:jj@larkspur.net.": "jj@larkspur.net",
        "'o'hare@larkspur.net\u200b": "o'hare@larkspur.net",
        "a@oakes.org; b@oakes.org": "a@oakes.org",
        "Jose\u0301@münchen.de": "josé@münchen.de",
        DIGEST.upper(): DIGEST,
        **dict.fromkeys(["", "N/A", "lucas@com", "jo smith@oakes.org", "a@@b.org", "a@b..org", "@b.org"]),
        "क" * 60 + "@@": None,
        "a" * 300 + "@oakes.org": None,
    },
    "phone": {
        **dict.fromkeys(
            [
                *("(415) 867-2214", "415.867.2214", "1-415-867-2214", "'+14158672214", "4158672214.0"),
                *("415-867-2214 x12", "Cell: 415 867 2214 (evenings)", "415/867-2214", "tel:+1-415-867-2214"),
                *(
                    "415-867-2214 / 415-867-9931",
                    "４１５８６７２２１４",
                    '="4158672214"',
                    "(+1) 415 867 2214",
                ),
            ],
            "+14158672214",
        ),
        "001-555-010-0199x4": "+15550100199",
        "555-010-0199": "+15550100199",
        "+44 (0)20 7946 0958": "+442079460958",
        "011 44 20 7946 0958": "+442079460958",
        "0044 20 7946 0958": "+442079460958",
        "442079460958": "+442079460958",
        "+52 1 55 1234 5678": "+525512345678",
        "000-000-0000": "+10000000000",
        DIGEST.upper(): DIGEST,
        **dict.fromkeys(
            ["", "none", "867-2214", "4.158672214E+09", "4158672214@sms.example.com", "+999 1234567"]
        ),
    },
    "loyalty_id": {
        "00731": "00731",
        " '00731\t": "00731",
        '="00731"': "00731",
        "731.0": "731",
        "1.10": "1.10",
        "9007199254740993": "9007199254740993",
        "12e34567": "12e34567",
        "#1001": "#1001",
        "Ab C": "Ab C",
        UUID: UUID,
        **dict.fromkeys(
            ["", " ", "'", "9.0072E+15", "9,0072E+15", "1e+16", "'9.0072E+15", "9007199254740992.0"]
        ),
    },
    "device_id": {UUID: UUID.lower(), f" {UUID}": UUID.lower(), "Till-4": "Till-4", "undefined": "undefined"},
}


@pytest.mark.parametrize("type_", VALUES)
@pytest.mark.parametrize("copies", [1, 20])
def test_normalise_identifier_returns_expected_values_and_is_idempotent(type_, copies):
    raw, expected = [*VALUES[type_], None] * copies, [*VALUES[type_].values(), None] * copies
    normalised = normalise_identifier(type_, pl.Series(raw), "US")
    assert normalised.to_list() == expected
    assert normalise_identifier(type_, normalised, "DE").to_list() == expected


def test_normalise_identifier_accepts_a_region_per_row():
    phones = pl.Series(["020 7946 0958", "06 12 34 56 78", "+14158672214", "415 867 2214"])
    normalised = normalise_identifier("phone", phones, pl.Series(["GB", "FR", None, None]))
    assert normalised.to_list() == ["+442079460958", "+33612345678", "+14158672214", None]


def generate_phone_formats(region, rng, count):
    plan = phonenumbers.PhoneMetadata.metadata_for_region(region)
    examples = [
        kind.example_number for kind in (plan.mobile, plan.fixed_line) if kind and kind.example_number
    ]
    code, trunk = str(plan.country_code), plan.national_prefix or "0"
    for _ in range(count):
        example = rng.choice(examples)
        prefix_length = rng.choice([0, 1, 3, len(example)])
        size = len(example) - prefix_length + rng.choice([0, 0, 0, -1, 1, 2])
        number = example[:prefix_length] + "".join(rng.choices("0123456789", k=max(size, 0)))
        prefix = rng.choice(
            ["", trunk, trunk, f"+{code}", f"+{code}", f"+{code}{trunk}", code, "00", "011", "+"]
        )
        yield rng.choice(["{}{}", "{} {}", "{}({})"]).format(prefix, re.sub("^...", r"\g<0>-", number))
        yield prefix + number + rng.choice(["", "", ".0", "x12", " ext. 7"])


@pytest.mark.parametrize("count", [20, pytest.param(1000, marks=pytest.mark.slow)])
def test_normalise_phones_vectorised_matches_parser_in_every_region(count):
    rng = random.Random(7)
    vectorised_count = total_count = 0
    for region in sorted(phonenumbers.SUPPORTED_REGIONS):
        numbers = list(generate_phone_formats(region, rng, count))
        total_count += len(numbers)
        for number, vectorised in zip(
            numbers, normalise_phones_vectorised(pl.Series(numbers), region), strict=True
        ):
            if vectorised is not None:
                vectorised_count += 1
                assert vectorised == parse_phone(number, region), (number, region)
    assert vectorised_count > total_count / 5


def evaluate_expression(build_expression, values):
    return pl.DataFrame({"value": values}).select(build_expression(pl.col("value"))).to_series().to_list()


@pytest.mark.parametrize(
    ("type_", "placeholders", "real"),
    [
        (
            "email",
            [
                "test@test.com",
                "noreply@shop.com",
                "no-reply@a.shop.com",
                "none@none.com",
                "4411@noemail.com",
                "keine@keine.de",
            ],
            [
                "a@example.com",
                "tester@oakes.org",
                "x1@privaterelay.appleid.com",
                "na@oakes.org",
                DIGEST,
                None,
            ],
        ),
        (
            "phone",
            ["+10000000000", "+19999999999", "+11234567890", "+15555555555", "+440000000000"],
            ["+14158672214", "+15550100199", "+12345678901", "+18005550000"],
        ),
        (
            "device_id",
            [
                "undefined",
                '"NULL"',
                "[object Object]",
                "0",
                "-1",
                "NaN",
                "#N/A",
                "9774d56d682e549c",
                "0000-0000",
            ],
            ["1", "007", "nullable", "guest-41", UUID],
        ),
    ],
)
def test_is_placeholder_distinguishes_placeholders_from_real_values(type_, placeholders, real):
    actual = evaluate_expression(lambda values: is_placeholder(type_, values), placeholders + real)
    assert actual == [True] * len(placeholders) + [False] * len(real)


def test_is_placeholder_detects_digest_of_empty_string():
    rule = IdentifierType(hashed="sha256")
    assert evaluate_expression(
        lambda values: is_placeholder("email", build_link_key("email", values, rule)), [""]
    ) == [True]


@pytest.mark.parametrize(
    ("type_", "rule", "value", "key"),
    [
        ("email", {}, "a.b+c@gmail.com", "a.b+c@gmail.com"),
        ("email", {"fold": "v1"}, "a.b+c@googlemail.com", "ab@gmail.com"),
        ("email", {"fold": "v1"}, "a.b+c@outlook.com", "a.b@outlook.com"),
        ("email", {"fold": "v1"}, "a.b+c@oakes.org", "a.b+c@oakes.org"),
        ("email", {"hashed": "sha256"}, "mary@example.com", DIGEST),
        ("email", {"hashed": "sha256", "fold": "v1"}, DIGEST, DIGEST),
        ("email", {"hashed": "sha256"}, None, None),
        (
            "phone",
            {"hashed": "sha256"},
            "+18005550100",
            "fb4f73a6ec5fdb7077d564cdd22c3554b43ce49168550c3b12c547b78c517b30",
        ),
        (
            "phone",
            {"hashed": "sha256_digits"},
            "+16505551212",
            "e323ec626319ca94ee8bff2e4c87cf613be6ea19919ed1364124e16807ab3176",
        ),
    ],
)
def test_build_link_key_applies_folding_and_hashing(type_, rule, value, key):
    values = pl.Series([value], dtype=pl.String)
    assert evaluate_expression(lambda each: build_link_key(type_, each, IdentifierType(**rule)), values) == [
        key
    ]
