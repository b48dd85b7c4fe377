import io
import json
import random
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from idr_platform.core.schemas.operations import ProfileHistory
from idr_platform.operations.retention import apply_retention
from idr_platform.store.history import count_history_rows
from idr_platform.store.snapshot import read_current_snapshot, read_manifest
from idr_platform.store.tables import Table
from idr_platform_tests.pipeline.partitioned.comparison import create_retailer_project, run_in_partitions
from idr_platform_tests.projects import ProjectDirectory

CRM_HEADER, ORDER_HEADER = "id,name,email,updated\n", "id,email,placed,total,quantity\n"
SETTINGS = {
    "sources": {
        "crm": {
            "path": "crm",
            "key": "id",
            "columns": {"first_name": "name", "email": "email", "time": "updated"},
        },
        "orders": {
            "path": "orders.csv",
            "kind": "event",
            "key": "id",
            "snapshot": True,
            "columns": {"email": "email", "time": "placed", "amount": "total"},
            "properties": {"quantity": {"column": "quantity", "type": "integer"}},
        },
    },
    "traits": {
        "unit_count": {"from": "orders", "select": "sum(quantity)"},
        "recent_count": {"from": "orders", "select": "count(*)", "window_days": 30},
        "mailbox": {"select": "split_part(email, '@', 1)"},
    },
    "matching": {"enabled": False},
    "gate": {"enabled": False},
}
FILES = {
    "crm/0.csv": CRM_HEADER + "ana1,Ana,ana@moss.org,2026-01-01\nben1,Ben,ben@moss.org,2026-01-02\n",
    "orders.csv": ORDER_HEADER + "o1,ana@moss.org,2026-01-05,10,2\no2,ben@moss.org,2026-01-06,20,3\n",
}


@pytest.fixture
def shop(tmp_path):
    shop = ProjectDirectory(tmp_path, FILES, SETTINGS)
    shop.run_pipeline()
    return shop


def get_time():
    return datetime.now(UTC).isoformat()


def show_profile(shop, ref, *options):
    return json.loads(shop.run_cli("show", ref, "--json", *options).stdout)[0]


def list_intervals(shop, record_id):
    rows = shop.read_table("profile_history").filter(record_id=record_id).sort("valid_from")
    return rows.select("profile_id", "valid_from", "valid_to").rows()


def merge_and_split(shop):
    """Merge Ana with Ben, and undo that. Return the start time of each of the two runs."""
    shop.run_cli("merge", "crm/ana1", "crm/ben1", "--yes")
    merged = shop.run_pipeline()
    shop.run_cli("undo", "1", "--yes")
    return [datetime.fromisoformat(each.created) for each in (merged, shop.run_pipeline())]


@pytest.mark.parametrize("seed", range(3))
def test_export_as_of_equals_the_export_at_that_time(shop, seed):
    generator, exports, retractions = random.Random(seed), {}, []

    def draw_email():
        return generator.choice(["", *(f"person{index}@moss.org" for index in range(5))])

    for step in range(1, 9):
        action = generator.choice(["crm", "orders", "orders", "retract"])
        if action == "crm":
            rows = [
                f"c{generator.randrange(4)},,{draw_email()},2026-02-0{generator.randint(1, 9)}\n"
                for _ in range(3)
            ]
            shop.write_files({f"crm/{step}.csv": CRM_HEADER + "".join(rows)})
        elif action == "orders":
            rows = [
                f"o{index},{draw_email()},2026-03-01,5,{generator.randrange(2)}\n"
                for index in generator.sample(range(6), 4)
            ]
            shop.write_files({"orders.csv": ORDER_HEADER + "".join(rows)})
        elif retractions:
            shop.run_cli("undo", str(retractions.pop()), "--yes")
        else:
            shop.run_cli("retract", generator.choice(sorted(shop.read_keyring())), "--yes")
            retractions.append(shop.read_table("decisions").height)
        if step % 4:
            shop.run_pipeline(full=step == 6)
        else:
            run_in_partitions(shop)
        exports[get_time()] = {name: shop.run_cli("export", name).stdout for name in ("keyring", "traits")}

    for time, expected in exports.items():
        assert {name: shop.run_cli("export", name, "--as-of", time).stdout for name in expected} == expected
    history = ProfileHistory.validate(shop.read_table("profile_history"))
    assert history.height == count_history_rows(read_current_snapshot(shop.project.directory))
    assert history.filter(pl.col("valid_to") <= pl.col("valid_from")).is_empty()


def test_show_as_of_now_equals_show_on_the_demo(tmp_path):
    shop = create_retailer_project(tmp_path, 200)
    shop.run_pipeline()
    assert (
        shop.run_cli("export", "traits", "--as-of", get_time()).stdout
        == shop.run_cli("export", "traits").stdout
    )
    for profile_id in shop.read_table("profiles").sort("records")["profile_id"].tail(2):
        past, present = show_profile(shop, profile_id, "--as-of", get_time()), show_profile(shop, profile_id)
        for name in present.keys() - {"confidence", "guesses", "kept_apart"}:
            assert past[name] == present[name], name


def test_show_as_of_has_no_later_value_event_or_decision(shop):
    expected, time = show_profile(shop, "crm/ben1"), get_time()
    shop.write_files(
        {
            "crm/1.csv": CRM_HEADER + "ben1,Benedict,benedict@moss.org,2026-02-01\n",
            "orders.csv": ORDER_HEADER + "o0,benedict@moss.org,2025-12-01,99,1\n",
        }
    ).run_pipeline()
    shop.run_cli("merge", "crm/ana1", "crm/ben1", "--yes")
    shop.run_pipeline()

    for ref in ("email:ben@moss.org", "orders/o2", expected["profile_id"]):
        assert show_profile(shop, ref, "--as-of", time) == expected | {"confidence": None}
    assert "Benedict" not in shop.run_cli("show", "crm/ben1", "--as-of", time).output
    assert "No record" in shop.run_cli("show", "email:benedict@moss.org", "--as-of", time, code=1).output
    survivor_id = shop.read_keyring()["crm/ben1"]
    assert show_profile(shop, expected["profile_id"], "--as-of", get_time())["profile_id"] == survivor_id


def test_trait_windows_are_measured_from_the_given_time(shop):
    now = datetime.now(UTC)
    shop.write_files({"orders.csv": ORDER_HEADER + f"o3,ana@moss.org,{now.date()},1,1\n"}).run_pipeline()
    for days, expected in ((1, 1), (40, 0)):
        time = (now + timedelta(days=days)).isoformat()
        traits = pl.read_csv(io.StringIO(shop.run_cli("export", "traits", "--as-of", time).stdout))
        assert traits["recent_count"].sum() == expected
        assert show_profile(shop, "crm/ana1", "--as-of", time)["traits"]["recent_count"] == expected


def test_as_of_refuses_bad_input(shop):
    assert "history starts at" in shop.run_cli("export", "keyring", "--as-of", "2020-01-01", code=1).output
    assert "ISO 8601" in shop.run_cli("show", "crm/ana1", "--as-of", "last month", code=2).output
    assert "keyring and traits" in shop.run_cli("export", "links", "--as-of", get_time(), code=1).output


def test_history_stores_only_changes(shop):
    first = read_current_snapshot(shop.project.directory)
    ids, started_at = shop.read_keyring(), datetime.fromisoformat(first.created)
    shop.write_files({"crm/1.csv": CRM_HEADER + "ana2,Ana,ana@moss.org,2026-02-01\n"}).run_pipeline()
    assert shop.run_pipeline(full=True).count_rows(Table.RECORD_CHANGES) == 0

    merged_at, split_at = merge_and_split(shop)

    assert list_intervals(shop, "ana1") == [(ids["crm/ana1"], started_at, None)]
    assert list_intervals(shop, "ben1") == [
        (ids["crm/ben1"], started_at, merged_at),
        (ids["crm/ana1"], merged_at, split_at),
        (shop.read_keyring()["crm/ben1"], split_at, None),
    ]
    assert shop.read_table("profile_changes").filter(change="merged")["time"].to_list() == [merged_at]


def test_access_lists_own_intervals_without_another_persons_id(shop):
    merge_and_split(shop)

    intervals = json.loads(shop.run_cli("access", "crm/ben1").stdout)[0]["profile_history"]

    assert [row["record_id"] for row in intervals] == ["ben1"] * 3 + ["o2"] * 3
    assert intervals[2]["profile_id"] == shop.read_keyring()["crm/ben1"]
    assert intervals[1]["profile_id"] is None


@pytest.mark.parametrize(("erased", "other"), [("ana1", "ben1"), ("ben1", "ana1")])
def test_erasure_removes_only_the_subject_from_history(shop, erased, other):
    merge_and_split(shop)
    erased_id, before = shop.read_keyring()[f"crm/{erased}"], list_intervals(shop, other)

    shop.run_cli("erase", f"crm/{erased}", "--yes")

    for snapshot in read_manifest(shop.project.directory).snapshots.values():
        for path in snapshot.list_files(Table.RECORD_CHANGES):
            assert not any(text.encode() in path.read_bytes() for text in (erased, erased_id))
    assert list_intervals(shop, erased) == []
    assert list_intervals(shop, other) == [
        (None if id_ == erased_id else id_, *times) for id_, *times in before
    ]


def test_retention_removes_expired_events_from_history(tmp_path):
    expired = {"orders.csv": FILES["orders.csv"] + "order-of-2020,ben@moss.org,2020-01-01,5,1\n"}
    shop = ProjectDirectory(tmp_path, FILES | expired, SETTINGS)
    shop.run_pipeline()
    merge_and_split(shop)
    expected = shop.read_table("profile_history").filter(pl.col("record_id") != "order-of-2020")
    shop.config.write_text(shop.config.read_text() + "retention: {event_days: 365}\n")

    apply_retention(shop.project, datetime(2026, 6, 1, tzinfo=UTC))

    assert shop.read_table("profile_history").equals(expected)


def test_history_follows_rollback_and_restore(shop):
    original = shop.read_table("profile_history")
    merge_and_split(shop)
    latest = shop.read_table("profile_history")

    shop.run_cli("rollback", "--to", "1")
    assert shop.read_table("profile_history").equals(original)
    shop.run_cli("approve")
    shop.run_cli("backup", str(shop.path / "backup.zip"))
    shop.run_cli("restore", str(shop.path / "backup.zip"), "--force")

    assert shop.read_table("profile_history").equals(latest)
