import json
import random
from datetime import UTC, date, datetime, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from idr_platform.core.columns import DISPLAY_COLUMNS, KEY_COLUMNS, UTC_DATETIME
from idr_platform.core.schemas.golden import FieldConflicts, GoldenOrigins, GoldenRecord
from idr_platform.resolution.golden.origins import unpack_origins
from idr_platform.resolution.golden.record import build_golden_records
from idr_platform.settings.model import Settings

SOURCES = {"crm": {"fields": {"tier": "Tier"}}, "shop": {}, "web": {"kind": "event"}}
SCHEMA = {
    "profile": pl.UInt32,
    "profile_id": pl.String,
    "source": pl.Categorical,
    "record_id": pl.String,
    "is_user": pl.Boolean,
    "records": pl.UInt32,
    "age": pl.UInt32,
    "time": UTC_DATETIME,
    "first_seen": UTC_DATETIME,
    **DISPLAY_COLUMNS,
    **dict.fromkeys([*KEY_COLUMNS, "id:email", "id:email:2", "id:phone", "field:tier"], pl.String),
}


def build_members(rows):
    complete_rows = []
    for age, row in enumerate(rows):
        row = {"profile": 0, "source": "crm", "records": 1, "age": age, "record_id": str(age)} | row
        day = row.pop("day", None)
        row["time"] = None if day is None else datetime(2020, 1, 1, tzinfo=UTC) + timedelta(day)
        complete_rows.append(row | {"profile_id": f"p{row['profile']}", "is_user": row["source"] != "web"})
    return pl.DataFrame(complete_rows, schema=SCHEMA)


def build_golden_result(members, **golden):
    profiles = members.select("profile", "profile_id").unique().sort("profile")
    return build_golden_records(members, profiles, Settings(sources=SOURCES, golden=golden))


def build_first_record(rows, **golden):
    return build_golden_result(build_members(rows), **golden).record.row(0, named=True)


def resolve_tier(values, strategy):
    return build_first_record([{"field:tier": value} for value in values], fields={"tier": strategy})["tier"]


def test_golden_record_takes_newest_value_per_field_and_lists_origins():
    golden = build_golden_result(
        build_members(
            [
                {"day": 1, "first_name": "Hugo", "last_name": "Maes", "date_of_birth": date(1988, 3, 14)},
                {"day": 2, "last_name": "Peeters", "source": "shop"},
            ]
        )
    )
    assert golden.record.select("first_name", "last_name").rows() == [("Hugo", "Peeters")]
    origins = unpack_origins(golden.origins.lazy()).cast({"field": pl.Categorical}).collect()
    assert origins.select("field", "source", "record_id").rows() == [
        ("first_name", "crm", "0"),
        ("date_of_birth", "crm", "0"),
        ("last_name", "shop", "1"),
    ]
    assert golden.conflicts.rows() == [(0, "p0", "last_name", "crm", "0", "Maes", "Peeters")]
    for model, table in (
        (GoldenRecord, golden.record),
        (GoldenOrigins, origins),
        (FieldConflicts, golden.conflicts),
    ):
        model.validate(table.drop("profile"))


@pytest.mark.parametrize(
    ("older", "newer", "expected"),
    [
        ("Eugene", "EUGENE", "Eugene"),
        ("Eugene", "eugene", "Eugene"),
        ("Jose", "JOSÉ", "JOSÉ"),
        ("Gene", "EUGENE", "EUGENE"),
    ],
)
def test_golden_name_prefers_mixed_case(older, newer, expected):
    assert (
        build_first_record([{"day": 1, "first_name": older}, {"day": 2, "first_name": newer}])["first_name"]
        == expected
    )


@pytest.mark.parametrize(
    ("trusted_day", "golden", "expected"),
    [
        (70, {}, "Trusted"),
        (69, {}, "Fresh"),
        (None, {}, "Trusted"),
        (69, {"stale_after_days": None}, "Trusted"),
        (70, {"fields": {"last_name": {"source_priority": ["shop"]}}}, "Fresh"),
        (70, {"strategy": "most_recent"}, "Fresh"),
    ],
)
def test_source_priority_expires_after_stale_days(trusted_day, golden, expected):
    rows = [
        {"day": trusted_day, "last_name": "Trusted"},
        {"day": 800, "last_name": "Fresh", "source": "shop"},
    ]
    assert build_first_record(rows, source_priority=["crm"], **golden)["last_name"] == expected


def test_golden_address_comes_from_one_record():
    rows = [
        {"day": 1, "address": "1 Elm St", "city": "Salem", "state": "OR", "postcode": "97301"},
        {"day": 2, "address": "9 Oak Ave", "city": "Boston"},
        {"day": 3, "state": "TX"},
    ]
    golden_record = build_first_record(rows)
    parts = [golden_record[part] for part in ("address", "city", "state", "postcode")]
    assert parts == ["9 Oak Ave", "Boston", None, None]


def test_golden_address_prefers_complete_version_of_newer_fragment():
    rows = [
        {"day": 1, "address": "1 Elm St", "postcode": "97301"},
        {"day": 2, "address": "9 Oak Ave", "postcode": "02139"},
        {"day": 3, "postcode": "97301"},
    ]
    assert build_first_record(rows)["address"] == "1 Elm St"


def test_digests_and_initials_are_only_fallbacks():
    fallback_row = {"day": 900, "id:email": "a" * 64, "id:phone": "b" * 64, "first_name": "A."}
    plaintext_row = {
        "day": 1,
        "id:email:2": "ana@example.com",
        "id:phone": "+16175550100",
        "first_name": "Ana",
    }
    golden = build_golden_result(build_members([fallback_row, plaintext_row]))
    assert golden.record.select("email", "phone", "first_name").row(0) == (
        "ana@example.com",
        "+16175550100",
        "Ana",
    )
    assert golden.conflicts.is_empty()
    assert build_first_record([fallback_row])["email"] == "a" * 64


def test_golden_email_prefers_first_column():
    assert (
        build_first_record([{"id:email": "z@example.com", "id:email:2": "a@example.com"}])["email"]
        == "z@example.com"
    )


def test_values_with_equal_comparison_key_do_not_conflict():
    rows = [{"first_name": "Zoé", "given_key": "zoe"}, {"first_name": "ZOE", "given_key": "zoe"}]
    assert build_golden_result(build_members(rows)).conflicts.is_empty()


def test_undated_values_are_selected_by_frequency():
    assert (
        build_first_record([{"last_name": name} for name in ("Smiht", "Smith", "Smith")])["last_name"]
        == "Smith"
    )


def test_most_frequent_counts_repeated_events():
    rows = [{"last_name": "Often", "records": 3, "day": 1}, *[{"last_name": "Twice", "day": 2}] * 2]
    assert build_first_record(rows, strategy="most_frequent")["last_name"] == "Often"


def test_custom_field_supports_each_strategy():
    values = [None, "9", "$1,000.10", "n/a", "10", "9"]
    assert resolve_tier(values, "first_non_null") == "9"
    assert resolve_tier(values, "min") == "9"
    assert resolve_tier(values, "max") == "$1,000.10"
    assert resolve_tier(values, "sum") == 1028.1
    assert resolve_tier(["2024-03-01", "2023-12-31"], "min") == "2023-12-31"
    assert json.loads(resolve_tier(['say "b"', "a", "a"], "collect_all")) == ["a", 'say "b"']


@pytest.mark.parametrize("strategy", ["source_priority", "most_frequent", "collect_all", "min", "sum"])
def test_golden_schema_depends_only_on_settings(strategy):
    full = build_members([{"field:tier": "1", "id:email": "a@example.com", "city": "Salem"}])
    bare = build_members([{}]).drop("field:tier", "id:email", "id:email:2", "id:phone")
    schemas = [
        [table.schema for table in build_golden_result(members, fields={"tier": strategy})[:3]]
        for members in (full, bare, bare.clear())
    ]
    assert schemas[0] == schemas[1] == schemas[2]


@pytest.mark.parametrize(
    ("strategy", "custom"),
    [
        ("source_priority", "sum"),
        ("most_recent", "max"),
        ("most_frequent", "collect_all"),
        ("first_non_null", "min"),
    ],
)
def test_golden_record_is_independent_of_row_order_and_other_profiles(strategy, custom):
    choose = random.Random(1).choice
    rows = [
        {"profile": row % 40, "source": choose(list(SOURCES)), "day": choose([None, 1, 1, 900])}
        | {
            name: choose([None, "11", "0.1", "3.3"])
            for name in ("last_name", "address", "city", "field:tier")
        }
        | {name: choose([None, "a@example.com", "b@example.com"]) for name in ("id:email", "id:email:2")}
        for row in range(200)
    ]
    golden = {"strategy": strategy, "source_priority": ["shop"], "fields": {"tier": custom}}
    members, in_scope = build_members(rows), pl.col("profile") < 15
    scoped = build_golden_result(members.filter(in_scope).sample(fraction=1, shuffle=True, seed=2), **golden)
    for full_table, part in zip(build_golden_result(members, **golden)[:3], scoped[:3], strict=True):
        assert_frame_equal(
            full_table.filter(in_scope), part, check_exact=True, check_row_order="fields" not in part
        )


@pytest.mark.parametrize(
    ("golden", "custom", "message"),
    [
        ({"source_priority": ["cmr"]}, "tier", "golden.source_priority: no source is named 'cmr'"),
        ({"fields": {"teir": "max"}}, "tier", "golden.fields.teir: not one of"),
        ({"fields": {"city": "most_recent"}}, "tier", "survives whole"),
        ({"fields": {"email": "sum"}}, "tier", "does not apply"),
        ({}, "Email", "already has a column"),
    ],
)
def test_check_rules_rejects_inapplicable_rules(golden, custom, message):
    with pytest.raises(ValueError, match=message):
        settings = Settings(sources={"crm": {"fields": {custom: "Column"}}}, golden=golden)
        settings.golden.check_rules(settings.sources)
