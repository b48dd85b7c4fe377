"""Expiry of events, quarantined payloads and snapshots."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from idr_platform.operations.retention import apply_retention
from idr_platform.operations.verification import verify_snapshot
from idr_platform.pipeline.gate.evaluation import HeldError
from idr_platform.pipeline.memory_estimate import estimate_store_bytes
from idr_platform.pipeline.plan import plan_run
from idr_platform.settings import load_project
from idr_platform.store.journal.received import list_received_months
from idr_platform.store.snapshot import read_current_snapshot, read_manifest
from idr_platform_tests import shop_project
from idr_platform_tests.privacy.shop_dataset import find_leaks
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.properties import generated_datasets
from idr_platform_tests.server_harness import open_client, send_batch

NOW = datetime.now(UTC)
HEADER = "id,time,email,cookie,event,news\n"
WEB = {
    "path": "web",
    "kind": "event",
    "key": "id",
    "columns": {"time": "time", "email": "email", "anonymous_id": "cookie", "event": "event"},
    "consent": {"news": "news"},
}


def format_past_time(days):
    return (NOW - timedelta(days=days)).isoformat()


def create_site_project(path, *rows, **retention):
    settings = {"sources": {"web": WEB}, "retention": retention, "audiences": {"news": {"purpose": "news"}}}
    return ProjectDirectory(path, {"web/a.csv": HEADER + "".join(f"{row}\n" for row in rows)}, settings)


def test_run_deletes_expired_events_and_drops_them_when_reread(tmp_path):
    site = create_site_project(
        tmp_path,
        f"e-thorsby,{format_past_time(90)},edda@thorsby.org,jar-1,view,",
        f"e2,{format_past_time(80)},finn@garrow.org,,view,",
        f"e3,{format_past_time(1)},finn@garrow.org,,view,",
        "e4,,gus@hale.org,,view,",
        event_days=30,
    )
    assert "Events expired in snapshot 2: 2." in site.run_cli("run").output
    ids = site.read_keyring()
    assert list(ids) == ["web/e3", "web/e4"] and find_leaks(site, ["thorsby"]) == []
    assert site.read_table("tombstones")["reason"].to_list() == ["emptied"]

    site.write_files({"web/a.csv": (tmp_path / "web/a.csv").read_text() + "\n"}).run_pipeline(full=True)
    assert site.read_keyring() == ids and find_leaks(site, ["thorsby"]) == []
    assert site.read_table("metrics").filter(metric="expired_rows")["value"].item() == 2


def test_expiry_retains_linking_event_without_its_details(tmp_path):
    site = create_site_project(
        tmp_path,
        f"bridge,{format_past_time(90)},finn@garrow.org,jar-1,secret-page,",
        f"old,{format_past_time(80)},,jar-1,secret-page,",
        f"browse,{format_past_time(2)},,jar-1,view,",
        f"mail,{format_past_time(1)},finn@garrow.org,,open,",
        event_days=30,
    )
    site.run_pipeline()
    ids = site.read_keyring()
    assert "needs them: 1" in apply_retention(site.project, NOW)[0]
    del ids["web/old"]
    assert site.read_keyring() == ids and find_leaks(site, ["secret-page"]) == []

    # It is deleted with the last event that needs it.
    apply_retention(site.project, NOW + timedelta(days=40))
    assert site.read_keyring() == {}


def test_expiry_preserves_withdrawals_and_grants(tmp_path):
    site = create_site_project(
        tmp_path,
        f"e1,{format_past_time(90)},ana@reyes.org,,form,yes",
        f"e2,{format_past_time(80)},bo@lind.org,,form,unsubscribed",
        "e3,,bo@lind.org,,import,yes",
        event_days=30,
    )
    site.run_pipeline()
    apply_retention(site.project, NOW)
    site.run_cli("sync")
    assert site.read_table("sync_ledger")["email"].to_list() == ["ana@reyes.org"]


@pytest.mark.parametrize(("seed", "extra_settings"), [(1, {}), (2, {"matching": {}})])
def test_expiry_keeps_surviving_ids_and_equals_rebuild(tmp_path, seed, extra_settings):
    settings = generated_datasets.build_settings(retention={"event_days": 1}, **extra_settings)
    site = ProjectDirectory(
        tmp_path,
        generated_datasets.to_csv_files(generated_datasets.generate_records(seed, 60), "a"),
        settings,
    )
    site.run_pipeline()
    # Some rows come twice, and replace themselves.
    site.write_files(
        generated_datasets.to_csv_files(generated_datasets.generate_records(seed, 5), "b")
    ).run_pipeline()
    before, cutoff = site.read_keyring(), datetime(2026, 3, 1, 7 * seed, tzinfo=UTC)
    is_recent = (pl.col("source") == "crm") | (pl.col("time") >= cutoff).fill_null(True)
    recent = site.read_table("records").filter(is_recent).select(pl.format("{}/{}", "source", "record_id"))
    apply_retention(site.project, cutoff + timedelta(days=1))
    after = site.read_keyring()
    assert after.items() < before.items() and set(recent.to_series()) <= set(after)
    assert verify_snapshot(site.project) == []
    site.run_pipeline(full=True)
    assert site.read_keyring() == after


def test_expiry_works_in_partitioned_store(tmp_path):
    rows = (f"e{n},{format_past_time(n * 20)},pat{n % 2}@moss.org,,," for n in range(4))
    site = create_site_project(tmp_path, *rows, event_days=30)
    site.run_pipeline()
    ids = site.read_keyring()
    memory_gb = estimate_store_bytes(plan_run(site.project)) * 0.99 / 1e9
    apply_retention(load_project(site.config, overrides=[f"memory_gb={memory_gb:.12f}"]), NOW)
    assert "partitions" in read_current_snapshot(site.project.directory).state.reason
    assert site.read_keyring() == {name: ids[name] for name in ("web/e0", "web/e1")}


def test_expiry_is_postponed_while_run_is_held(tmp_path):
    shop = shop_project.create_shop(tmp_path, retention={"event_days": 1}, **shop_project.GUARDS_DISABLED)
    shop.run_pipeline()
    with pytest.raises(HeldError):
        shop.write_files({"web/till.csv": shop_project.build_shared_device_csv()}).run_pipeline()
    manifest = read_manifest(shop.project.directory)
    assert apply_retention(shop.project, NOW) == [] and read_manifest(shop.project.directory) == manifest


def test_expiry_deletes_received_payloads(tmp_path, monkeypatch):
    site = create_site_project(tmp_path, f"e1,{format_past_time(0)},finn@garrow.org,,view,", event_days=30)
    event = {"type": "identify", "messageId": "m1", "userId": "u-thorsby", "timestamp": format_past_time(90)}
    assert send_batch(open_client(site, monkeypatch), event).is_success
    site.run_pipeline()
    assert len(site.read_keyring()) == 2 and list_received_months(site.project.directory)
    apply_retention(site.project, NOW)
    assert list(site.read_keyring()) == ["web/e1"] and find_leaks(site, ["thorsby"]) == []


def test_expiry_deletes_quarantine_payload_and_keeps_row(tmp_path):
    site = create_site_project(
        tmp_path, f",{format_past_time(1)},edda@thorsby.org,,view,", "e2,,gus@hale.org,,,", quarantine_days=7
    )
    site.run_pipeline()
    assert apply_retention(site.project, NOW + timedelta(days=6)) == [] and find_leaks(site, ["thorsby"])
    apply_retention(site.project, NOW + timedelta(days=8))
    site.write_files(
        {"web/a.csv": (tmp_path / "web/a.csv").read_text() + "e3,,cy@moss.org,,,\n"}
    ).run_pipeline()
    assert site.read_table("quarantine").select("line", "reason", "payload").rows() == [
        (2, "missing_key", None)
    ]
    assert find_leaks(site, ["thorsby"]) == []


def test_expiry_deletes_old_snapshots_except_served_one(tmp_path):
    site = create_site_project(tmp_path, "e1,,gus@hale.org,,,", snapshots=2, snapshot_days=7)
    for _ in range(3):
        served = site.run_pipeline(full=True)
    directory = site.project.directory
    assert list(read_manifest(directory).snapshots) == [2, 3]
    apply_retention(site.project, NOW + timedelta(days=8))
    assert list(read_manifest(directory).snapshots) == [3]
    assert set(directory.glob("tables/*")) == {
        path for table in served.tables for path in served.list_files(table)
    }
