import random
from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from idr_platform.core.columns import DISPLAY_COLUMNS, KEY_COLUMNS, PERSON_COLUMNS
from idr_platform.core.normalise.full_names import split_full_name, split_full_names
from idr_platform.core.normalise.signatures import count_unusable_values, normalise_signatures
from idr_platform.core.normalise.text import make_key, make_keys
from idr_platform.settings.model import Settings

SETTINGS = Settings(sources={"us": {}, "uk": {"region": "GB"}, "mixed": {"birth_date_order": "dmy"}})
NAME_COLUMNS = ("first_name", "middle_name", "last_name", "suffix_key")
LOCATION_COLUMNS = ("address_key", "city_key", "postcode_key")


def build_name(*parts):
    return dict(zip(NAME_COLUMNS, (*parts, None, None, None), strict=False))


def build_location(*parts):
    return dict(zip(LOCATION_COLUMNS, (*parts, None, None), strict=False))


CASES = [
    ({"full_name": "MARCHAL/ZOE MRS"}, build_name("ZOE", None, "MARCHAL")),
    ({"full_name": "Okafor, Walter J., Jr."}, build_name("Walter", "J.", "Okafor", "jr")),
    ({"full_name": "Dr. Walter Okafor Sr, PhD"}, build_name("Walter", None, "Okafor", "sr")),
    (
        {"full_name": "Jan van der Berg"},
        build_name("Jan", None, "van der Berg") | {"family_key": "vanderberg"},
    ),
    ({"full_name": "Berg, Jan van der"}, build_name("Jan", None, "van der Berg")),
    ({"full_name": 'Robert "Bob"  Haldane'}, build_name("Robert", None, "Haldane")),
    ({"full_name": "R.A. Cosway"}, build_name("R.", "A.", "Cosway")),
    ({"full_name": "Mrs Okafor"}, build_name(None, None, "Okafor")),
    ({"full_name": "Silva, Junior"}, build_name("Junior", None, "Silva")),
    ({"full_name": "Christopher Guest"}, build_name("Christopher", None, "Guest")),
    ({"full_name": "Jennifer Null"}, build_name("Jennifer", None, "Null")),
    ({"full_name": "张秀英"}, build_name("秀英", None, "张")),
    ({"full_name": "ВЕТРОВА, Ольга"}, {"given_key": "ольга", "family_key": "ветрова"}),
    *(
        ({"full_name": text}, build_name())
        for text in ("Guest Customer", "N/A", "a@oakes.org", ",", "null null")
    ),
    ({"first_name": "Guest", "last_name": "Customer"}, build_name()),
    ({"first_name": "unknown", "last_name": "Guest"}, build_name()),
    ({"first_name": "NaN", "last_name": "NULL"}, build_name()),
    ({"first_name": "Ida", "last_name": "Minor"}, build_name("Ida", None, "Minor")),
    ({"last_name": "Null"}, build_name(None, None, "Null")),
    ({"first_name": "Nan", "last_name": "Senior"}, build_name("Nan", None, "Senior")),
    ({"first_name": "Mr. Geoff", "last_name": "Brown, Jr."}, build_name("Geoff", None, "Brown", "jr")),
    ({"first_name": " Zoe\u0308 ", "last_name": "O’Groß"}, {"first_name": "Zoë", "family_key": "ogross"}),
    ({"first_name": "Łukasz", "suffix": "III"}, {"given_key": "lukasz", "suffix_key": "iii"}),
    ({"first_name": "Bob", "full_name": "Robert E Haldane"}, build_name("Bob", "E", "Haldane")),
    ({"last_name": "Meyer Toms", "full_name": "Sue Meyer Toms"}, build_name("Sue", None, "Meyer Toms")),
    ({"last_name": "Haldane", "full_name": "Haldane"}, build_name(None, None, "Haldane")),
    ({"date_of_birth": "03/04/1984"}, {"date_of_birth": date(1984, 3, 4)}),
    ({"date_of_birth": "03/04/1984", "source": "uk"}, {"date_of_birth": date(1984, 4, 3)}),
    ({"date_of_birth": "03/04/1984", "source": "mixed"}, {"birth_key": "19840403"}),
    ({"address": "418 NORTH ALDER STREET."}, build_location("418 n alder st")),
    ({"address": "1 North West First Street"}, build_location("1 n w 1st st")),
    *(
        (lines, build_location("418 alder st unit 4b"))
        for lines in (
            {"address": "418 Alder St #4B"},
            {"address": "Apt. 4b, 418 Alder Street"},
            {"address": "418 Alder St", "address2": "4B"},
            {"address": "418 Alder St", "address2": "Apartment #4B"},
        )
    ),
    ({"address": "9 Birch Rd", "address2": "Flat 2"}, {"address": "9 Birch Rd, Flat 2"}),
    ({"address": "9 Birch Rd", "address2": "N/A"}, {"address": "9 Birch Rd"}),
    ({"address": "P.O. Box 12987"}, build_location("po box 12987")),
    ({"address": "Hauptstraße 87"}, build_location("haupt st 87")),
    ({"address": "Calle Mayor, 12"}, build_location("calle mayor 12")),
    ({"address": "Hauptstr. 87, 10623 Berlin, Germany"}, build_location("haupt st 87", "berlin", "10623")),
    ({"address": "9 Birch Rd, Saint Paul, MN 55101-2233"}, build_location("9 birch rd", "st paul", "55101")),
    ({"address": "9 Birch Rd\nSalem, OR"}, build_location("9 birch rd", "salem")),
    (
        {"address": "80 Delaware Ave SE Washington DC 20003"},
        build_location("80 delaware ave se", "washington", "20003"),
    ),
    (
        {"address": "3212 W. 32nd St Palm Harbor, FL 60527"},
        build_location("3212 w 32nd st", "palm harbor", "60527"),
    ),
    ({"address": "18 Danver Place, Leeds, LS1 1UU, UK"}, build_location("18 danver pl", "leeds", "ls11uu")),
    (
        {"address": "unknown", "city": "n/a", "postcode": "00000"},
        build_location() | {"address": None, "city": None},
    ),
    ({"postcode": "2139"}, {"postcode": "02139", "postcode_key": "02139"}),
    ({"postcode": "'02139", "state": "MA"}, {"postcode": "02139", "state": "MA"}),
    ({"postcode": "021394307"}, {"postcode": "02139-4307", "postcode_key": "02139"}),
    ({"postcode": "9000", "country": "Belgium"}, {"postcode": "9000", "country": "BE"}),
    ({"postcode": "3036", "state": "vic"}, {"postcode": "3036"}),
    ({"postcode": "wc2h 7na"}, {"postcode": "WC2H 7NA", "postcode_key": "wc2h7na"}),
    ({"country": "U.S.A.", "gender": "F"}, {"country": "US", "gender": "female"}),
    ({"country": "deu", "gender": "Unknown"}, {"country": "DE", "gender": None}),
    ({"organisation": "The Müller & Sons Co., Ltd."}, {"organisation_key": "muller sons"}),
    ({"organisation": "n/a"}, {"organisation": None, "organisation_key": None}),
    ({"id:phone": "020 7946 0958", "source": "uk"}, {"id:phone": "+442079460958", "phone_key": None}),
    ({"id:phone": "020 7946 0958", "country": "England"}, {"id:phone": "+442079460958"}),
    ({"id:phone": "415 867 2214", "country": "ZZ"}, {"id:phone": "+14158672214"}),
    ({"id:phone": "867-2214", "first_name": "Al"}, {"id:phone": None, "phone_key": "8672214"}),
    ({"id:email": "Lucas@com", "last_name": "Oakes"}, {"id:email": None, "email_key": "lucas@com"}),
    (
        {"id:email": "test@test.com", "id:email:2": "Al@oakes.org", "first_name": "Al"},
        {"id:email": "test@test.com", "email_key": "al@oakes.org"},
    ),
    ({"number:ssn": "294-66-9999", "adopted_id": "'007"}, {"number:ssn": "294669999", "adopted_id": "007"}),
    ({"number:ssn": "000-00-0000", "field:tier": " Gold "}, {"number:ssn": None, "field:tier": "Gold"}),
    ({"consent:ads": "granted"}, {"consent:ads": "granted"}),
]


def build_signatures(rows):
    frame = pl.DataFrame([{"source": "us"} | row for row in rows], infer_schema_length=None)
    return frame.with_columns(pl.col("source").cast(pl.Categorical)).with_row_index("signature")


@pytest.mark.parametrize(("raw", "expected"), CASES, ids=str)
def test_normalise_signatures_returns_expected_values_for_single_row(raw, expected):
    assert (
        normalise_signatures(build_signatures([raw]), SETTINGS).select(*expected).row(0, named=True)
        == expected
    )


def test_normalise_signatures_returns_expected_values_in_shuffled_batch():
    cases = CASES * 3
    random.Random(1).shuffle(cases)
    normalised = normalise_signatures(build_signatures([raw for raw, _ in cases]), SETTINGS)
    assert normalised["signature"].to_list() == list(range(len(cases)))
    for row, (_, expected) in zip(normalised.iter_rows(named=True), cases, strict=True):
        assert {column: row[column] for column in expected} == expected


@pytest.mark.parametrize("rows", [0, 1])
def test_normalise_signatures_fills_missing_columns_with_null(rows):
    normalised = normalise_signatures(build_signatures([{"id:user_id": "u1"}]).head(rows), SETTINGS)
    person = normalised.drop("signature", "source", "id:user_id")
    assert dict(person.schema) == DISPLAY_COLUMNS | dict.fromkeys(KEY_COLUMNS, pl.String) | {
        "is_order_assumed": pl.Boolean
    }
    assert person.null_count().row(0) == (rows,) * person.width


def generate_random_strings(rng, count):
    fragments = [
        *"aZéİßя林ก٣²019 ,,/.-'\"#@+()<>\n\u0301\u200b",
        " ",
        " ",
        "Jr",
        "van",
        "Mr",
        "1984",
        "May",
        "St",
        "NY",
    ]
    return ["".join(rng.choices(fragments, k=rng.randint(0, 9))) for _ in range(count)]


def test_normalise_signatures_is_independent_of_batch_size():
    rng = random.Random(2)
    columns = (*PERSON_COLUMNS, "id:email", "id:phone", "id:device_id", "number:ssn")
    rows = [dict(zip(columns, generate_random_strings(rng, len(columns)), strict=True)) for _ in range(600)]
    raw = build_signatures(rows)
    batches = [normalise_signatures(batch, SETTINGS) for batch in raw.iter_slices(60)]
    assert_frame_equal(normalise_signatures(raw, SETTINGS), pl.concat(batches))


def test_make_keys_matches_make_key():
    noise = generate_random_strings(random.Random(3), 5000)
    assert make_keys(pl.Series(noise)).to_list() == [make_key(text) or None for text in noise]


def test_split_full_names_matches_split_full_name():
    rng = random.Random(4)
    words = ["Ana", "O'Hare", "Ольга", "Jean-Paul", "J", "J.", "I", "van", "JR", "Mr", "Guest", "Zoé", "Null"]
    formats = ["{} {}", "{} {} {}", "{}, {}", "{}, {} {}", "{}/{}", "{}/{} {}"]
    names = [rng.choice(formats).format(*rng.choices(words, k=3)) for _ in range(3000)]
    assert split_full_names(pl.Series(names)).rows() == [split_full_name(each) for each in names]


def test_count_unusable_values_excludes_blanks_and_partial_dates():
    raw = build_signatures(
        [
            {"id:email": "lucas@com", "id:loyalty_id": "9.0072E+15", "date_of_birth": "1984"},
            {"id:email": " ", "id:loyalty_id": "7", "date_of_birth": "soon", "full_name": "Guest"},
            {"id:email": "nope", "full_name": "Mrs Okafor"},
        ]
    )
    counts = count_unusable_values(raw, normalise_signatures(raw, SETTINGS))
    assert counts == {"id:email": 2, "id:loyalty_id": 1, "date_of_birth": 1, "full_name": 1}
