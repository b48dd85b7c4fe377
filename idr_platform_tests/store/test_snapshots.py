import json
import stat

import polars as pl
import pytest

from idr_platform.errors import IdrError
from idr_platform.store import table_files
from idr_platform.store.errors import StaleSnapshotError
from idr_platform.store.manifest_file import STORE_FORMAT
from idr_platform.store.paths import StorePaths
from idr_platform.store.snapshot import read_current_snapshot, read_manifest
from idr_platform.store.sql import connect
from idr_platform.store.tables import Table
from idr_platform.store.writer import open_writer
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.store.sample_rows import SETTINGS, build_csv


def test_connect_keeps_its_snapshot_and_does_not_wait_for_writer(workspace):
    connection = connect(workspace.project)
    workspace.write_files({"crm/1.csv": build_csv([60])}).run_pipeline(full=True)
    with open_writer(workspace.project.directory):
        assert connection.sql("SELECT count(*) FROM keyring").fetchall() == [(60,)]
        assert len(workspace.read_keyring()) == 61


def test_scan_table_reports_discarded_snapshot_as_stale(workspace):
    snapshot = read_current_snapshot(workspace.project.directory)
    workspace.run_pipeline("retention.snapshots=2", full=True)
    workspace.run_pipeline("retention.snapshots=2", full=True)
    with pytest.raises(StaleSnapshotError):
        snapshot.scan_table(Table.RECORDS)


def test_writer_refuses_writes_after_its_block(workspace):
    snapshot = read_current_snapshot(workspace.project.directory)
    with open_writer(snapshot.directory) as writer:
        pass
    with pytest.raises(RuntimeError, match="released the lock"):
        writer.write_table_file(Table.MODEL, pl.DataFrame({"json": ["{}"]}))
    with pytest.raises(RuntimeError, match="released the lock"):
        writer.publish_snapshot(snapshot)
    with pytest.raises(RuntimeError, match="released the lock"):
        writer.delete_unreferenced_files()


def test_scratch_file_writer_leaves_no_files(workspace):
    snapshot = read_current_snapshot(workspace.project.directory)
    paths = StorePaths(snapshot.directory)
    with open_writer(snapshot.directory) as writer, writer.open_scratch_file_writer() as file_writer:
        doubled = file_writer.write_tables(snapshot, {Table.RECORDS: snapshot.scan_table(Table.RECORDS)}, {})
        assert doubled.scan_table(Table.RECORDS).collect().height == 120
        assert set(paths.tables.iterdir()) == set(snapshot.list_all_files())
    assert not paths.scratch_tables.exists()


def test_compaction_bounds_file_count_and_superseded_rows(workspace, monkeypatch):
    monkeypatch.setattr(table_files, "MAX_SMALL_FILE_COUNT", 3)
    for run in range(1, 9):
        new_rows = build_csv(range(100 * run, 100 * run + 4), person_count=7)
        snapshot = workspace.write_files({f"crm/{run}.csv": new_rows}).run_pipeline()
        assert max(map(len, snapshot.tables.values())) <= 4
        assert snapshot.count_rows(Table.RECORDS) <= (60 + 4 * run) / (
            1 - table_files.MAX_SUPERSEDED_FRACTION
        )

    assert (len(workspace.read_keyring()), len(workspace.read_profiles())) == (92, 60)
    file_names = {path.name for path in StorePaths(snapshot.directory).tables.iterdir()}
    assert file_names == read_manifest(snapshot.directory).file_names


def test_store_directories_are_private(workspace):
    for path in (workspace.project.home, workspace.project.directory):
        assert stat.S_IMODE(path.stat().st_mode) == 0o700


def test_run_refuses_newer_store_format(workspace):
    path = StorePaths(workspace.project.directory).manifest
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": STORE_FORMAT + 1}))
    with pytest.raises(IdrError, match="Upgrade idr-platform"):
        workspace.run_pipeline()


def test_evidence_survives_removal_of_its_file_and_source(workspace):
    before = workspace.read_keyring()
    (workspace.path / "crm/0.csv").unlink()
    workspace.run_pipeline(full=True)
    assert workspace.read_keyring() == before

    settings = workspace.config.read_text()
    other_settings = settings.replace("path: crm", "path: other.csv").replace("crm:", "other:")
    workspace.write_files({"other.csv": build_csv([1]), "idr.yaml": other_settings}).run_pipeline()
    assert list(workspace.read_keyring()) == ["other/1"]
    workspace.write_files({"idr.yaml": settings}).run_pipeline()
    assert workspace.read_keyring().keys() == before.keys()
    assert workspace.read_keyring()["crm/7"] == before["crm/7"]


def test_counts_exclude_free_text_in_currency_column(tmp_path):
    source = {
        "path": "o.csv",
        "kind": "event",
        "key": "id",
        "columns": {name: name for name in ("email", "amount", "currency")},
    }
    files = {"o.csv": "id,email,amount,currency\n1,a@moss.org,5,EUR\n2,b@moss.org,7,+14155552671\n"}
    snapshot = ProjectDirectory(tmp_path, files, {"sources": {"orders": source}}).run_pipeline()
    assert snapshot.state.counts.revenue == {"EUR": 5, "other": 7}


def test_sparse_records_file_reads_back_with_all_columns(tmp_path, monkeypatch, workspace):
    monkeypatch.setattr(table_files, "MIN_SPARSE_ROW_COUNT", 1)
    sparse = ProjectDirectory(tmp_path / "sparse", {"crm/0.csv": build_csv(range(60))}, SETTINGS)
    assert 0 in sparse.run_pipeline().tables[Table.RECORDS].values()
    for each in (workspace, sparse):
        each.write_files({"crm/1.csv": build_csv(range(55, 70), 30)}).run_pipeline()
        each.run_cli("erase", "crm/40", "--yes")
    assert sparse.read_tables_without_ids() == workspace.read_tables_without_ids()
    actual, expected = (each.read_table("records").drop("profile_id") for each in (sparse, workspace))
    assert actual.equals(expected)
