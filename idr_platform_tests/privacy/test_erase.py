import json
from dataclasses import replace

import polars as pl
import pytest

from idr_platform.errors import IdrError
from idr_platform.privacy import erase
from idr_platform.store.journal.connection import open_journal
from idr_platform.store.journal.opt_outs import read_opt_outs
from idr_platform.store.paths import StorePaths
from idr_platform.store.snapshot import read_current_snapshot, read_manifest
from idr_platform.store.sql import connect
from idr_platform.store.tables import Table
from idr_platform.store.writer import StoreWriter, open_writer
from idr_platform_tests.privacy.shop_dataset import (
    EDDA,
    FINN,
    FINN_PROFILES,
    HEADER,
    SECRETS,
    create_shop_project,
    find_leaks,
    format_event,
    receive_payloads,
)
from idr_platform_tests.projects import ProjectDirectory


def is_equal_to_rebuild(shop):
    shop.run_pipeline()
    names = ("keyring", "golden_record", "identifiers", "refusals", "profiles", "consents")
    before = [shop.read_table(name).rows() for name in names]
    shop.run_pipeline(full=True)
    return before == [shop.read_table(name).rows() for name in names]


def count_erased_rows(shop):
    return shop.read_table("metrics").filter(metric="erased_rows")["value"].sum()


def test_erase_leaves_no_value_in_any_store_file(tmp_path):
    old = "c-edda1,Edda,Thorsby,edda.old@thorsby.org,,yes,2025-01-01\n"
    shop = create_shop_project(tmp_path, old + FINN)
    invalid_rows = (
        ",Edda,Thorsby,,,,2026-01-01\n,,,EDDA@thorsby.org,,,2026-01-01\n,Gil,Hart,gil@hart.org,,,2026-01-01\n"
    )
    shop.write_files({"crm/b.csv": HEADER + EDDA + invalid_rows}).run_pipeline()
    shop.write_files({"crm/c.csv": HEADER + "c-edda2,,,edda.old@thorsby.org,,,2026-01-09\n"}).run_pipeline()
    shop.run_cli("retract", "crm/c-edda2", "--note", "Edda's duplicate")
    shop.run_cli("split", "crm/c-edda1", "crm/c-2", "--note", "Edda is his lodger")
    shop.run_cli("block", "anonymous_id:k-edda2")
    shop.write_files(
        {"web/b.jsonl": format_event("m-edda5", 9, "k-edda2", email="edda@thorsby.org")}
    ).run_pipeline()
    shop.run_cli("opt-out", "email:edda@thorsby.org")
    store, original_ids = shop.project.directory, shop.read_keyring()
    sent = [
        format_event("m-8", 9, "k8", email="edda@thorsby.org"),
        format_event("m-9", 9, "k9", email="gil@hart.org"),
    ]
    receive_payloads(shop, "collector", sent)
    (store / "staging").mkdir()
    (store / "staging" / "scope").write_text("Edda")
    assert len(find_leaks(shop)) > 20

    output = shop.run_cli(
        "erase", "email: Edda@Thorsby.org", "--include", "crm/b.csv:3", "--note", "Asked by edda@thorsby.org"
    ).stdout

    assert find_leaks(shop) == []
    assert shop.read_profiles() == FINN_PROFILES
    assert "c-edda2" in output.partition("upstream")[2]
    assert "phone:+14158672214" in output.partition("Kept for other people")[2]
    assert ["gil" in payload for payload in shop.read_table("quarantine")["payload"]] == [
        False,
        False,
        True,
    ]
    assert shop.read_table("tombstones").filter(profile_id=original_ids["crm/c-edda1"])[
        "reason"
    ].to_list() == ["erased"]
    assert count_erased_rows(shop) == 8
    for snapshot in read_manifest(store).snapshots.values():
        assert connect(shop.project, snapshot).sql("SELECT first_name FROM golden_record").fetchall() == [
            ("Finn",)
        ]
    assert is_equal_to_rebuild(shop)
    assert shop.read_profiles() == [["collector/m-9"], *FINN_PROFILES]
    assert shop.read_keyring()["crm/c-2"] == original_ids["crm/c-2"]
    assert "cannot be undone" in shop.run_cli("undo", "4", code=1).stderr


def test_erase_suppresses_replayed_rows_and_keeps_other_people(tmp_path):
    shop = create_shop_project(
        tmp_path, EDDA + FINN + "c-edda2,Edda,Thorsby,edda@thorsby.org,(415) 867-9931,,2026-01-01\n"
    )
    shop.run_cli("erase", "crm/c-edda1")
    later = """\
c-edda1,,,,,,2026-02-01
n-1,Eda,Thorsby,EDDA@thorsby.org,,,2026-02-01
n-2,Edda,Thorsby,,(415) 867-2214,,2026-02-01
n-3,,,,415-867-9931,,2026-02-01
,Edda,Thorsby,edda@thorsby.org,,,2026-02-01
c-5,Finn,Garrow,,(415) 867-2214,,2026-02-01
c-6,Hugo,Park,,(415) 867-9931,,2026-02-01
c-7,,,ida@quill.org,(415) 867-9931,,2026-02-01
"""
    events = format_event("m-6", 20, "k-edda") + format_event("m-7", 21, "tablet")
    shop.write_files(
        {"crm/a.csv": HEADER + FINN + EDDA, "crm/b.csv": HEADER + later, "web/b.jsonl": events}
    ).run_pipeline()

    kept = ["crm/c-2", "crm/c-5", "crm/c-6", "crm/c-7", "web/m-3", "web/m-4", "web/m-7"]
    assert sorted(shop.read_keyring()) == kept
    assert count_erased_rows(shop) == 1 + 4 + 4 + 1
    assert find_leaks(shop) == []


def test_erase_keeps_shared_email_and_its_withdrawal(tmp_path):
    rows = "c-edda1,Edda,Thorsby,home@moss.org,,unsubscribed,2026-01-05\n"
    rows += "c-2,Finn,Garrow,home@moss.org,,yes,2026-01-02\n"
    shop = create_shop_project(tmp_path, rows)
    assert "2 profiles hold" in shop.run_cli("erase", "home@moss.org", code=1).stderr
    shop.run_cli("erase", "crm/c-edda1")
    later = "n-1,Edda,Thorsby,home@moss.org,,,2026-02-01\nc-3,,,home@moss.org,,,2026-02-01\n"
    shop.write_files({"crm/b.csv": HEADER + later}).run_pipeline()

    assert [record for record in shop.read_keyring() if record.startswith("crm")] == ["crm/c-2", "crm/c-3"]
    assert read_opt_outs(shop.project.directory).select("purpose", "value").rows() == [
        ("email", "home@moss.org")
    ]


def test_erase_keeps_other_person_of_undone_merge(tmp_path):
    shop = create_shop_project(tmp_path)
    shop.run_cli("merge", "crm/c-edda1", "crm/c-2")
    shop.run_pipeline()
    shop.run_cli("undo", "1")
    assert "Run `idr run` first" in shop.run_cli("erase", "crm/c-edda1", code=1).stderr
    shop.run_pipeline()
    shop.run_cli("erase", "crm/c-edda1")

    assert find_leaks(shop) == []
    shop.run_cli("rollback")
    assert shop.read_profiles() == FINN_PROFILES
    assert find_leaks(shop) == []


def test_erase_makes_next_run_resolve_neighbours_again(tmp_path):
    office = "".join(
        f"o-{name},{name},Wolde,desk@firm.org,,,2026-01-01\n"
        for name in ("Ana", "Ben", "Carl", "Dora", "Hugo", "Ivy")
    )
    office += "c-edda2,Edda,Thorsby,desk@firm.org,,,2026-01-01\no-x,,,desk@firm.org,,,2026-01-02\n"
    shop = create_shop_project(tmp_path, EDDA + FINN + office)
    assert ["crm/o-x"] in shop.read_profiles()
    shop.run_cli("erase", "crm/c-edda2")

    assert is_equal_to_rebuild(shop)
    assert ["crm/o-Ana", "crm/o-x"] in shop.read_profiles()


def test_erase_covers_unknown_columns_and_journal_tables(tmp_path):
    shop = create_shop_project(tmp_path)
    store = shop.project.directory
    snapshot = read_current_snapshot(store)
    golden = snapshot.scan_table("golden_record").collect()
    # No rule knows these columns.
    added = {
        Table.HOUSEHOLD_KEYS: golden.select("component", "profile_id", nickname="first_name"),
        Table.MODEL: snapshot.scan_table("records")
        .select(seen_source="source", seen_record_id="record_id")
        .collect(),
    }
    with open_writer(store) as writer:
        writer.publish_snapshot(writer.write_tables(replace(snapshot, number=2), replaced=added))
    with open_journal(store) as journal:
        journal.connection.execute("CREATE TABLE memos (text TEXT)")
        journal.connection.executemany(
            "INSERT INTO memos VALUES (?)", [("write to edda@thorsby.org",), ("order tea",)]
        )
    shop.run_cli("erase", "crm/c-edda1")

    assert find_leaks(shop) == []
    assert read_current_snapshot(store).scan_table(Table.HOUSEHOLD_KEYS).collect()["nickname"].to_list() == [
        "Finn"
    ]
    assert read_current_snapshot(store).scan_table(Table.MODEL).select(pl.len()).collect().item() == 3
    with open_journal(store) as journal:
        assert [row[0] for row in journal.connection.execute("SELECT text FROM memos")] == ["order tea"]


class SimulatedKill(BaseException):
    pass


KILL_POINTS = [
    (erase, "_record_decisions"),
    (StoreWriter, "write_manifest"),
    (erase, "redact_journal"),
    (erase, "queue_erasure"),
    (erase, "truncate_write_ahead_log"),
]


def interrupt_erase(shop, monkeypatch, kill_point, *arguments):
    def raise_kill(*_, **__):
        raise SimulatedKill

    with monkeypatch.context() as patch, pytest.raises(SimulatedKill):
        patch.setattr(*kill_point, raise_kill)
        shop.run_cli("erase", *arguments)


@pytest.mark.parametrize("kill_point", KILL_POINTS)
def test_erase_repeated_after_interruption_writes_complete_receipt(tmp_path, monkeypatch, kill_point):
    shop = create_shop_project(tmp_path, EDDA + FINN + ",,,edda@thorsby.org,,,\n")
    path = tmp_path / "receipt.json"
    arguments = (shop.read_keyring()["crm/c-edda1"], "--receipt", str(path))
    interrupt_erase(shop, monkeypatch, kill_point, *arguments)

    for _ in range(2):
        output = shop.run_cli("erase", *arguments).stdout
        [receipt] = json.loads(path.read_text())
        assert receipt["upstream"][0] == {"source": "crm", "file": "a.csv", "record_ids": ["c-edda1"]}
        assert receipt["quarantined_rows"] == [{"source": "crm", "file": "a.csv", "line": 4}]
    assert "Already erased" in output
    assert find_leaks(shop) == []
    assert shop.read_table("decisions")["kind"].to_list() == ["erase"]


def test_erase_refuses_unwritable_receipt_before_erasing(tmp_path):
    shop = create_shop_project(tmp_path)
    result = shop.run_cli("erase", "crm/c-edda1", "--receipt", str(tmp_path / "absent/receipt.json"), code=1)
    assert "--receipt cannot be written" in result.stderr
    assert "crm/c-edda1" in shop.read_keyring()


@pytest.mark.parametrize("kill_point", KILL_POINTS)
def test_run_finishes_interrupted_erasure_and_sync_removes_subject(tmp_path, monkeypatch, kill_point):
    audiences = {"all": {"sql": "SELECT profile_id FROM golden_record", "purpose": "email"}}
    shop = create_shop_project(
        tmp_path, audiences=audiences, destinations={"out": {"audience": "all", "path": "out.csv"}}
    )
    shop.run_cli("sync")
    assert "edda@" in (tmp_path / "out.csv").read_text()

    interrupt_erase(shop, monkeypatch, kill_point, "crm/c-edda1")
    shop.run_pipeline()
    shop.run_cli("sync")

    assert shop.read_profiles() == FINN_PROFILES
    assert find_leaks(shop) == []
    assert ["finn@" in line for line in (tmp_path / "out.csv").read_text().splitlines()[1:]] == [True]
    assert shop.read_table("decisions")["kind"].to_list() == ["erase"]


def test_run_fails_without_erasure_key(tmp_path):
    shop = create_shop_project(tmp_path)
    shop.run_cli("erase", "crm/c-edda1")
    (shop.project.directory / "erasure.key").unlink()
    with pytest.raises(IdrError, match=r"erasure\.key"):
        shop.write_files({"crm/b.csv": HEADER + EDDA}).run_pipeline()


def test_erase_writes_nothing_for_dry_run_or_unknown_ref(tmp_path):
    shop = create_shop_project(tmp_path)
    assert "crm 1, web 4" in shop.run_cli("erase", "crm/c-edda1", "--dry-run").stdout
    assert "Nothing is held" in shop.run_cli("erase", "nobody@moss.org", code=1).stderr
    assert len(shop.read_profiles()) == 2
    assert not StorePaths(shop.project.directory).erasure_log.exists()
    assert not StorePaths(shop.project.directory).erasure_key.exists()


def test_erase_finds_subject_only_in_quarantine(tmp_path):
    shop = create_shop_project(tmp_path, EDDA + FINN + ",Gil,Hart,gil@hart.org,,,2026-01-01\n")
    shop.run_cli("erase", "gil@hart.org")
    assert find_leaks(shop, ["gil@"]) == []
    assert len(shop.read_profiles()) == 2


def test_erase_deletes_and_suppresses_adopted_id(tmp_path):
    source = {
        "path": "crm",
        "kind": "user",
        "key": "id",
        "columns": {"email": "email"},
        "adopt_ids": "number",
    }
    rows = "id,number,email\n1,no-edda,edda@thorsby.org\n2,no-2,finn@garrow.org\n"
    shop = ProjectDirectory(tmp_path, {"crm/a.csv": rows}, {"sources": {"crm": source}})
    shop.run_pipeline()
    shop.run_cli("erase", "no-edda")
    shop.write_files({"crm/b.csv": "id,number,email\n3,no-edda,\n"}).run_pipeline()
    assert shop.read_keyring() == {"crm/2": "no-2"}
    assert find_leaks(shop) == []


@pytest.mark.parametrize("arrives_late", [False, True])
def test_erase_covers_both_snapshots_of_rollback(tmp_path, arrives_late):
    shop = create_shop_project(tmp_path, FINN + EDDA)
    late = "c-gil,Gil,Hart,gil@hart.org,,yes,2025-01-01\n"
    shop.write_files({"crm/b.csv": HEADER + late}).run_pipeline(full=True)
    shop.run_cli("rollback")
    shop.run_cli("erase", "gil@hart.org" if arrives_late else "edda@thorsby.org")

    assert find_leaks(shop, ["gil@", "c-gil"] if arrives_late else SECRETS) == []
    assert "finn@garrow.org" in shop.read_table("consents")["value"]
    [document] = json.loads(shop.run_cli("access", "finn@garrow.org").stdout)
    assert {row["record_id"] for row in document["consents"]} == {"c-2"}


def test_erase_clears_anchor_times_and_survives_rollback(tmp_path):
    shop = create_shop_project(tmp_path)
    shop.write_files({"crm/b.csv": HEADER + "c-gil,Gil,Hart,gil@hart.org,,yes,2019-05-05\n"}).run_pipeline()
    gil = shop.read_keyring()["crm/c-gil"]
    for decision in (("merge", "crm/c-gil", "crm/c-2"), ("undo", "1")):
        shop.run_cli(*decision)
        shop.run_pipeline()
    shop.run_cli("erase", "gil@hart.org")
    shop.run_cli("rollback", "--to", "1")

    for snapshot in read_manifest(shop.project.directory).snapshots.values():
        for table in ("profiles", "tombstones"):
            assert 2019 not in snapshot.scan_table(table).collect()["born"].dt.year()
    assert "(erased)" in shop.run_cli("show", gil, code=1).output


def test_erase_finds_subject_only_in_unread_payload(tmp_path):
    shop = create_shop_project(tmp_path)
    line = format_event("m-9", 9, "k9", email="gil@hart.org").strip()
    receive_payloads(shop, "collector", [line])
    shop.run_cli("erase", "gil@hart.org")
    assert find_leaks(shop, ["gil@"]) == []
