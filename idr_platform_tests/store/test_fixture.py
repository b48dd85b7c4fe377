"""Compatibility with the stores, backups and Dagster homes that released versions wrote."""

import json
import re
import shutil
from zipfile import ZipFile

import dagster as dg
import polars as pl
import pytest
import yaml

from idr_platform.operations.alerts.incidents import read_open_incidents
from idr_platform.operations.verification import verify_snapshot
from idr_platform.store.manifest_file import STORE_FORMAT
from idr_platform.store.snapshot import read_current_snapshot, read_manifest
from idr_platform.store.tables import Table
from idr_platform_tests.privacy.shop_dataset import EDDA, HEADER
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.store.fixture import EXPECTED_TABLES_FILE, FIXTURE_DIRECTORY, read_tables

ABSOLUTE_PATH = re.compile(rb"/(tmp|home|root|work|Users|var)/")


@pytest.fixture(params=range(1, STORE_FORMAT + 1))
def shop(request, tmp_path):
    with ZipFile(FIXTURE_DIRECTORY / f"format-{request.param}.zip") as archive:
        archive.extractall(tmp_path)
    return ProjectDirectory(tmp_path, {}, yaml.safe_load((tmp_path / "idr.yaml").read_text()))


def test_released_store_opens_with_all_rows(shop):
    tables = read_tables(shop.project)
    for name, rows in json.loads((shop.path / EXPECTED_TABLES_FILE).read_text()).items():
        # A later release may add columns.
        assert len(tables[name]) == len(rows), name
        assert all(any(row.items() <= found.items() for found in tables[name]) for row in rows), name
    stored = "keyring golden_record consents tombstones quarantine sync_ledger entities households revenue"
    assert all(tables[name] for name in stored.split())
    assert {row["kind"] for row in tables["decisions"]} >= {"merge", "split", "retract", "erase", "entity"}
    assert {row["class"] for row in tables["links"]} == {"observed", "guessed"}

    manifest = read_manifest(shop.project.directory)
    assert len({manifest.current, manifest.newest, manifest.held} - {None}) == 3
    newest = manifest.get_snapshot(manifest.newest)
    assert len(newest.tables[Table.RECORDS]) > 1 and newest.tables[Table.SUPERSEDED]
    for snapshot in manifest.snapshots.values():
        for table, files in snapshot.tables.items():
            assert [pl.read_parquet(path).height for path in snapshot.list_files(table)] == list(
                files.values()
            )
    assert list(read_open_incidents(shop.project.directory)) == ["held"]
    assert "reports" in shop.run_cli("token", "list").output
    assert [
        path for path in shop.path.rglob("*") if path.is_file() and ABSOLUTE_PATH.search(path.read_bytes())
    ] == []


def test_released_store_keeps_ids_decisions_erasures_and_opt_outs_in_later_runs(shop):
    shop.run_cli("approve")
    ids = shop.read_keyring()
    new_rows = EDDA.replace("c-edda1", "c-9") + "c-10,Gus,Hale,gus@hale.org,,,2026-04-01\n"
    shop.write_files({"crm/d.csv": HEADER + new_rows}).run_pipeline()
    assert shop.read_keyring() == ids | {"crm/c-10": ids["crm/c-3"], "collector/unread": ids["crm/c-2"]}
    assert ids["crm/c-3"] == ids["crm/c-4"] == ids["collector/read"] and "crm/p0" not in ids
    assert ids["club/k1"] == ids["club/k2"] != ids["club/k3"] and verify_snapshot(shop.project) == []

    shop.run_cli("sync")
    sent = pl.read_csv(shop.path / "audiences/news.csv")["email"]
    assert sorted(sent) == ["finn@garrow.org", "gus@hale.org", "noa@quist.org"]
    shop.run_cli("registry", "map", "domain", "unknown.example", "--to", "Alder Legal")
    shop.run_pipeline()
    assert "forms/f2" in shop.read_keyring()


def test_released_store_starts_its_history_at_its_newest_snapshot(shop):
    shop.run_cli("approve")
    start = read_current_snapshot(shop.project.directory).created
    keyring, changes = shop.run_cli("export", "keyring").stdout, shop.read_table("profile_changes")
    assert shop.run_cli("export", "keyring", "--as-of", start).stdout == keyring
    assert changes["time"].null_count() == 0

    shop.run_cli("retract", "crm/c-3", "--yes")
    shop.run_pipeline()

    assert shop.run_cli("export", "keyring", "--as-of", start).stdout == keyring
    assert "crm/c-3" in shop.run_cli("show", "crm/c-3", "--as-of", start).output
    assert shop.read_table("profile_changes").head(changes.height).equals(changes)
    assert shop.read_table("profile_history").filter(record_id="c-3")["valid_to"].count() == 1


def extract_backup_and_dagster_home(directory):
    with ZipFile(FIXTURE_DIRECTORY / "format-1-backup-and-dagster.zip") as archive:
        archive.extractall(directory)


def test_released_backup_restores_ids_erasures_and_opt_outs(shop):
    extract_backup_and_dagster_home(shop.path)
    shutil.move(shop.project.directory / "privacy.jsonl", shop.path)
    shutil.rmtree(shop.path / ".idr")

    shop.run_cli("restore", str(shop.path / "backup.zip"), "--log", str(shop.path / "privacy.jsonl"))
    shop.run_cli("approve")
    shop.write_files({"crm/d.csv": HEADER + EDDA.replace("c-edda1", "c-9")}).run_pipeline()
    shop.run_cli("sync")

    expected = pl.read_csv(shop.path / "keyring.csv", infer_schema=False).rows()
    assert shop.read_keyring() == {f"{source}/{record}": profile for source, record, profile in expected}
    sent = pl.read_csv(shop.path / "audiences/news.csv")["email"]
    assert sorted(sent) == ["finn@garrow.org", "gus@hale.org", "noa@quist.org"]


def test_released_dagster_home_keeps_its_history_and_records_new_runs(shop, monkeypatch):
    extract_backup_and_dagster_home(shop.path)
    monkeypatch.setenv("DAGSTER_HOME", str(shop.path / ".idr/.dagster/prod"))

    shop.run_cli("approve")
    shop.run_cli("run")

    with dg.DagsterInstance.get() as instance:
        runs = instance.get_runs(dg.RunsFilter(job_name="resolve_identities"))
        assert [run.is_success for run in runs] == [True, True]
        history = instance.fetch_materializations(dg.AssetKey(["idr", "published_snapshot"]), limit=10)
        assert {run.run_id for run in runs} <= {record.run_id for record in history.records}
