"""`idr status`, and the heartbeat."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from idr_platform.errors import IdrError
from idr_platform.operations.heartbeat import send_heartbeat
from idr_platform.operations.status import check_health
from idr_platform.pipeline.gate.evaluation import HeldError
from idr_platform.store.snapshot import read_current_snapshot
from idr_platform.store.tables import Table
from idr_platform_tests import shop_project
from idr_platform_tests.privacy import shop_dataset


def list_failing_checks(shop, **time_offset):
    checks = check_health(shop.project, datetime.now(UTC) + timedelta(**time_offset))
    return {check.name: check.severity.name for check in checks if check.severity}


def test_status_of_healthy_store_exits_0_without_importing_dagster(tmp_path):
    shop = shop_project.create_shop(tmp_path)
    assert (
        "nothing is published" in shop.run_cli("status", code=2).output and not (tmp_path / ".idr").exists()
    )
    shop.run_pipeline()
    program = "import sys; sys.modules['dagster'] = None; from idr_platform.cli.main import main; main()"
    report = json.loads(
        subprocess.check_output([sys.executable, "-c", program, "status", "--json"], cwd=tmp_path)
    )
    checks = report["brands"]["default"]
    assert report["status"] == "ok" and checks["snapshot"]["profiles"] == 80
    assert checks["snapshot"]["age_hours"] < 1 and checks["disk"]["store_bytes"] > 0


def test_status_is_critical_for_held_run_and_warns_for_rollback(tmp_path):
    shop = shop_project.create_shop(tmp_path, **shop_project.GUARDS_DISABLED)
    shop.run_pipeline()
    with pytest.raises(HeldError):
        shop.write_files({"web/till.csv": shop_project.build_shared_device_csv()}).run_pipeline()
    assert shop.run_cli("status", code=2).output.startswith("CRITICAL: gate\n")
    shop.run_cli("approve")
    shop.run_cli("status")
    shop.run_cli("rollback")
    assert shop.run_cli("status", code=1).output.startswith("WARNING: gate\n")


def test_status_is_critical_until_run_succeeds(tmp_path):
    shop = shop_project.create_shop(tmp_path)
    shop.run_pipeline()
    with pytest.raises(IdrError):
        shop.write_files({"web/bad.csv": "id,mail\n1,x\n"}).run_pipeline()
    assert list_failing_checks(shop) == {"last_run": "CRITICAL"}
    (tmp_path / "web/bad.csv").unlink()
    shop.run_cli("run")
    assert list_failing_checks(shop) == {}


def test_status_applies_age_and_disk_limits(tmp_path):
    shop = shop_project.create_shop(tmp_path, monitoring={"max_snapshot_hours": 6, "min_free_gb": 10**9})
    shop.run_pipeline()
    assert list_failing_checks(shop, hours=5) == {"disk": "CRITICAL"}
    assert list_failing_checks(shop, hours=7) == {"disk": "CRITICAL", "snapshot": "CRITICAL"}


def test_status_warns_for_sync_lag_and_is_critical_for_sync_failure(tmp_path):
    shop = shop_dataset.create_shop_project(tmp_path, audiences={"news": {"purpose": "email"}})
    assert (list_failing_checks(shop), list_failing_checks(shop, hours=3)) == ({}, {"sync:news": "WARNING"})
    shop.run_cli("sync")
    assert list_failing_checks(shop, hours=3) == {}
    (tmp_path / "audiences/news.csv").unlink()
    (tmp_path / "audiences/news.csv").mkdir()
    shop.run_cli("opt-out", "email:finn@garrow.org")
    shop.run_cli("sync", code=1)
    assert list_failing_checks(shop) == {"sync:news": "CRITICAL"}


def test_status_is_critical_for_missing_file_and_invalid_settings(tmp_path):
    shop = shop_project.create_shop(tmp_path)
    shop.run_pipeline()
    read_current_snapshot(shop.project.directory).list_files(Table.RECORDS)[0].unlink()
    assert "is missing" in shop.run_cli("status", code=2).output
    assert "no such setting" in shop.write_files({"idr.yaml": "sorces: {}"}).run_cli("status", code=2).output


def test_heartbeat_requests_url_and_status_reports_its_absence(tmp_path, monkeypatch):
    shop = shop_project.create_shop(tmp_path, monitoring={"heartbeat_env": "IDR_HEARTBEAT_URL"})
    shop.run_pipeline()
    assert list_failing_checks(shop) == {"daemon": "CRITICAL"}
    with shop_project.MockAlertServer() as monitor:
        monkeypatch.setenv("IDR_HEARTBEAT_URL", f"{monitor.url}/secret")
        send_heartbeat([shop.project, shop.project])
        assert monitor.gets == ["/secret"]
        monitor.status = 404
        with pytest.raises(IdrError, match="HTTP 404") as caught:
            send_heartbeat([shop.project])
    assert "secret" not in str(caught.value)
    assert (list_failing_checks(shop, minutes=5), list_failing_checks(shop, minutes=11)) == (
        {},
        {"daemon": "CRITICAL"},
    )


@pytest.mark.parametrize("file_name", ["manifest.json", "journal.sqlite"])
def test_status_names_deleted_state_file(tmp_path, file_name):
    shop = shop_dataset.create_shop_project(tmp_path)
    (shop.project.directory / file_name).unlink()
    output = shop.run_cli("status", code=2).output
    assert output.startswith("CRITICAL: store") and file_name in output and "idr restore" in output


def test_status_names_truncated_table_file(tmp_path):
    shop = shop_dataset.create_shop_project(tmp_path)
    [path] = read_current_snapshot(shop.project.directory).list_files(Table.GOLDEN_RECORD)
    path.write_bytes(path.read_bytes()[:-10])
    assert path.name in shop.run_cli("status", code=2).output
