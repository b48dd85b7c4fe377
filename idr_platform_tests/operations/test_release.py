from dataclasses import replace
from datetime import UTC, datetime

import polars as pl
import pytest

from idr_platform.pipeline.gate.evaluation import HeldError, evaluate_checks
from idr_platform.pipeline.plan import plan_run
from idr_platform.queries.refs import follow_redirects
from idr_platform.settings.operations import Gate
from idr_platform.store.journal.runs import RunMetricsRepository, RunStatus
from idr_platform.store.run_history import record_run
from idr_platform.store.run_metrics import RunMetrics
from idr_platform.store.snapshot import read_current_snapshot, read_manifest
from idr_platform.store.tables import Table
from idr_platform.store.writer import open_writer
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.shop_project import (
    GUARDS_DISABLED,
    HEADER,
    WEB_SOURCE,
    build_shared_device_csv,
    build_visits_csv,
    create_shop,
    list_run_statuses,
)


@pytest.fixture
def held_shop(tmp_path):
    shop = create_shop(tmp_path, **GUARDS_DISABLED)
    shop.run_pipeline()
    with pytest.raises(HeldError, match="largest profile went from 1 to 60"):
        shop.write_files({"web/till.csv": build_shared_device_csv()}).run_pipeline()
    return shop


def test_held_run_is_served_only_after_approval(held_shop):
    assert len(held_shop.read_profiles()) == 80
    assert "Nothing is new. Snapshot 2 is held" in held_shop.run_cli("run", code=3).output

    held_shop.run_cli("approve")
    assert len(held_shop.read_profiles()) == 21
    held_shop.write_files({"web/later.csv": build_visits_csv([90])}).run_pipeline()
    assert list_run_statuses(held_shop) == ["published", "held", "approved", "published"]
    assert "Nothing is waiting" in held_shop.run_cli("approve").output


def test_held_run_is_replaced_after_setting_is_corrected(held_shop):
    before = held_shop.read_keyring()
    snapshot = held_shop.run_pipeline("guards.enabled=true")

    assert before.items() < held_shop.read_keyring().items()
    assert snapshot.state.metrics.device_degree == 60
    assert read_manifest(held_shop.project.directory).held is None


def test_held_run_is_replaced_after_file_is_retracted(held_shop):
    held_shop.run_cli("retract", "web/till.csv")
    held_shop.run_pipeline()
    assert len(held_shop.read_profiles()) == 80 and list_run_statuses(held_shop)[-1] == "published"


def test_held_run_is_discarded_after_file_is_deleted(held_shop):
    (held_shop.path / "web/till.csv").unlink()
    held_shop.run_pipeline()

    assert "Nothing is waiting" in held_shop.run_cli("approve").output
    assert len(held_shop.read_profiles()) == 80
    assert not plan_run(held_shop.project).has_work


def test_gate_holds_gradual_profile_growth(tmp_path):
    shop = create_shop(tmp_path, gate={"min_size": 3}, **GUARDS_DISABLED)
    shop.run_pipeline()
    with pytest.raises(HeldError, match="from 1 to 4, gradually since snapshot"):
        for person in range(9):
            shop.write_files({f"web/till{person}.csv": build_shared_device_csv([person])}).run_pipeline()


def test_gate_detects_drift_across_hundreds_of_runs(tmp_path):
    snapshot, now, first_held = create_shop(tmp_path, 1).run_pipeline(), datetime.now(UTC), None
    last = RunMetrics(1, 1, [(1, 10_000)], rows=1)
    for number in range(2, 400):
        metrics = replace(last, snapshot=number, sizes=[(1, 10_000 - 10 * number), (2, 5 * number)])
        with RunMetricsRepository.open(snapshot.directory) as repository:
            history = repository.sample_metrics(1, number, now.replace(year=2000))
        if any(result.level == "hold" for result in evaluate_checks(metrics, [last, *history], Gate())):
            first_held = number
            break
        if number % 16 == 2:  # the history is sampled, so gaps do not matter
            published = replace(snapshot, number=number).replace_state(metrics=metrics)
            record_run(snapshot.directory, now, RunStatus.PUBLISHED, published)
        last = metrics
    assert 290 < first_held < 330


def test_rollback_serves_old_profiles_and_redirects_later_ids(tmp_path):
    shop = create_shop(tmp_path, 3, **GUARDS_DISABLED)
    shop.write_files({"web/pair.csv": build_shared_device_csv([0, 1])}).run_pipeline()
    first = shop.read_keyring()
    shop.write_files(
        {
            "web/pair.csv": build_shared_device_csv([0, 1]).replace("till-4", "till-5", 1),
            "web/new.csv": build_visits_csv([7]),
        }
    )
    shop.run_pipeline()
    second = shop.read_keyring()
    (split,) = {second["web/v0"], second["web/v1"]} - set(first.values())

    shop.run_cli("rollback")
    redirects = dict(shop.read_table("tombstones").select("profile_id", "redirect_to").rows())
    assert shop.read_keyring() == first
    assert follow_redirects(split, redirects.get) == first["web/v0"]
    assert redirects[second["web/v7"]] is None
    assert "rollback" in shop.run_cli("run").output

    with pytest.raises(HeldError, match="rolled back"):
        shop.write_files({"web/newer.csv": build_visits_csv([8])}).run_pipeline()
    assert shop.read_keyring() == first
    shop.run_cli("approve")
    assert second.items() < shop.read_keyring().items()
    assert shop.read_keyring()["web/v8"] not in second.values()


def test_rollback_reaches_oldest_retained_snapshot_and_approve_reverts_it(tmp_path):
    shop = create_shop(tmp_path, 1)
    shop.run_pipeline()
    assert "No earlier snapshot" in shop.run_cli("rollback", code=1).output
    for person in range(1, 6):
        shop.write_files({f"web/{person}.csv": build_visits_csv([person])}).run_pipeline()

    for profiles in (5, 4, 3, 2):
        shop.run_cli("rollback")
        assert len(shop.read_profiles()) == profiles
    assert "Choose from" in shop.run_cli("rollback", "--to", "1", code=1).output
    shop.run_cli("approve")
    assert len(shop.read_profiles()) == 6


def test_rollback_keeps_later_withdrawals(tmp_path):
    crm = {
        "path": "crm",
        "key": "id",
        "columns": {"email": "email", "time": "at"},
        "consent": {"email": "ok"},
    }
    row = "id,email,at,ok\n1,ana@fernhill.org,{}\n"
    shop = ProjectDirectory(tmp_path, {"crm/a.csv": row.format("2026-01-01,yes")}, {"sources": {"crm": crm}})
    shop.run_pipeline()
    shop.write_files({"crm/b.csv": row.format("2026-02-01,unsubscribed")}).run_pipeline()

    shop.run_cli("rollback")
    assert "withdrawn" in shop.read_table("consents")["state"]


def test_gate_does_not_hold_operator_decisions(tmp_path):
    shop = create_shop(tmp_path, 300)
    shop.write_files({"web/more.csv": build_visits_csv(range(300, 600))}).run_pipeline()
    shop.run_cli("retract", "web/more.csv")
    shop.run_pipeline()
    shop.write_files({"web/later.csv": build_visits_csv([900])}).run_pipeline()

    assert len(shop.read_profiles()) == 301


def test_preview_shows_mass_merge_and_leaves_store_unchanged(tmp_path):
    audiences = {"all": {"sql": "SELECT profile_id FROM profiles", "require_grant": False}}
    destinations = {"list": {"type": "file", "audience": "all", "path": "list.csv"}}
    shop = create_shop(tmp_path, audiences=audiences, destinations=destinations)
    shop.write_files({"web/till.csv": build_shared_device_csv()}).run_pipeline()
    shop.run_cli("sync")
    files = {
        path: path.read_bytes()
        for path in tmp_path.rglob("*")
        if path.suffix in (".parquet", ".json", ".csv")
    }

    output = shop.run_cli(
        "preview", "--set", "guards.enabled=false", "--out", str(tmp_path / "changes.txt")
    ).output

    assert "59 merged, 0 split, 0 emptied. 118 records would change id" in output
    assert "merges into" in output and "0 added  59 removed" in output and "would hold" in output
    assert pl.read_csv(tmp_path / "changes.txt").height == 59
    assert files == {
        path: path.read_bytes()
        for path in tmp_path.rglob("*")
        if path.suffix in (".parquet", ".json", ".csv")
    }
    assert list_run_statuses(shop) == ["published"]
    assert "would change nothing" in shop.run_cli("preview").output


def test_preview_names_records_of_a_profile_that_is_both_split_and_merged_away(tmp_path):
    shop = ProjectDirectory(
        tmp_path, {"web/1.csv": HEADER + "a,,ana@moss.org,\n"}, {"sources": {"web": WEB_SOURCE}}
    )
    shop.run_pipeline()
    shop.write_files({"web/2.csv": HEADER + "b,,ben@moss.org,\nc,,ben@moss.org,\n"}).run_pipeline()
    shop.write_files({"web/3.csv": HEADER + "b,,ana@moss.org,\n"})

    output = shop.run_cli("preview").output
    assert "splits from" in output and "merges into" in output and "()" not in output


def test_preview_reads_new_source_from_copied_settings(tmp_path, monkeypatch):
    shop = create_shop(tmp_path / "shop", 2)
    shop.run_pipeline()
    shop.write_files({"app.csv": HEADER + "a,u5,new@larkspur.net,\n"})
    copy = ProjectDirectory(
        tmp_path, {}, {"sources": {"web": WEB_SOURCE, "app": WEB_SOURCE | {"path": "app.csv"}}}
    )
    monkeypatch.chdir(shop.path)

    assert "1 created, 0 merged" in copy.run_cli("preview").output
    assert not (tmp_path / ".idr").exists()


def test_verify_reports_differences_from_rebuild(tmp_path):
    shop = create_shop(tmp_path, 5)
    shop.run_pipeline()
    shop.write_files({"web/till.csv": build_shared_device_csv([0, 1])}).run_pipeline()
    shop.write_files({"web/unread.csv": build_visits_csv([9])})
    assert "equals a rebuild" in shop.run_cli("run", "--verify").output

    snapshot = read_current_snapshot(shop.project.directory)
    profile_id = snapshot.scan_table(Table.PROFILES).collect()["profile_id"][0]
    corrupted = {
        Table.RECORDS: snapshot.scan_table(Table.RECORDS).with_columns(profile_id=pl.lit(profile_id)),
        Table.GOLDEN_RECORD: snapshot.scan_table(Table.GOLDEN_RECORD).with_columns(city=pl.lit("Oslo")),
    }
    with open_writer(snapshot.directory) as writer:
        writer.publish_snapshot(writer.write_tables(snapshot, replaced=corrupted))
    output = shop.run_cli("run", "--verify", code=1).output
    assert "records are in another profile" in output and "5 golden records differ" in output


def test_verify_reports_corrupt_file_that_a_rebuild_does_not_read(tmp_path):
    shop = create_shop(tmp_path, 5)
    (path,) = shop.run_pipeline().list_files(Table.GOLDEN_ORIGINS)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)

    assert path.name in shop.run_cli("run", "--verify", code=1).output
