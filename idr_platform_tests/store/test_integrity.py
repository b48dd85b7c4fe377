"""Checksums, the detection of lost state, and the migration of a store that predates both."""

import json
import os
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import pytest

from idr_platform.errors import IdrError
from idr_platform.store import checksums, protected_files
from idr_platform.store.errors import DamagedStoreError
from idr_platform.store.integrity import find_store_damage
from idr_platform.store.journal.connection import open_journal
from idr_platform.store.journal.schema import SCHEMA_VERSION, JournalTable
from idr_platform.store.paths import StorePaths
from idr_platform.store.protected_files import (
    delete_protected_file,
    read_protected_file,
    write_protected_file,
)
from idr_platform.store.snapshot import encode_manifest, read_current_snapshot, read_manifest
from idr_platform.store.tables import Table
from idr_platform.store.writer import StoreWriter, open_writer
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.store.sample_rows import SETTINGS, build_csv


@pytest.fixture
def paths(workspace):
    return StorePaths(workspace.project.directory)


@pytest.fixture
def released_paths(tmp_path):
    """Return the paths of a store that has no checksums and a journal of schema version 0."""
    with ZipFile(Path(__file__).parent / "fixture" / "format-1.zip") as archive:
        archive.extractall(tmp_path)
    return StorePaths(tmp_path / ".idr/prod/default")


def replace_bytes(path, old, new):
    content = path.read_bytes()
    assert old in content and len(old) == len(new)
    path.write_bytes(content.replace(old, new, 1))


def corrupt_without_ctime_change(paths, table):
    """Simulate a storage fault: change one byte, and give the manifest the resulting ctime."""
    manifest = read_manifest(paths.directory)
    snapshot = manifest.snapshots[manifest.current]
    [path] = snapshot.list_files(table)
    replace_bytes(path, b"p17@moss", b"q17@moss")
    snapshot.checksums[path.name] = replace(snapshot.checksums[path.name], ctime_ns=path.stat().st_ctime_ns)
    paths.manifest.write_bytes(encode_manifest(manifest))
    return path


def test_show_refuses_changed_byte_even_with_restored_mtime(workspace, paths):
    [path] = read_current_snapshot(paths.directory).list_files(Table.GOLDEN_RECORD)
    status = path.stat()
    replace_bytes(path, b"p17@moss", b"q17@moss")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    assert f"{path} is damaged" in workspace.run_cli("show", "crm/17", code=1).output


def test_unchanged_files_are_not_hashed_by_reads_or_incremental_runs(workspace, paths, monkeypatch):
    [records_path] = read_current_snapshot(paths.directory).list_files(Table.RECORDS)
    hashed_paths, compute = [], checksums.compute_file_checksum
    monkeypatch.setattr(
        checksums, "compute_file_checksum", lambda path: hashed_paths.append(path) or compute(path)
    )

    workspace.run_cli("show", "crm/17")
    assert hashed_paths == []
    workspace.write_files({"crm/1.csv": build_csv([60])}).run_pipeline()
    assert hashed_paths and records_path not in hashed_paths


def test_full_run_does_not_give_corrupt_rows_a_new_checksum(workspace, paths):
    path = corrupt_without_ctime_change(paths, Table.SIGNATURES)
    manifest = paths.manifest.read_bytes()
    assert find_store_damage(paths.directory) == []

    with pytest.raises(DamagedStoreError, match="checksum"):
        workspace.run_pipeline(full=True)

    assert paths.manifest.read_bytes() == manifest
    [message] = find_store_damage(paths.directory, verify_checksums=True)
    assert message.startswith(str(path))


def test_compaction_does_not_give_corrupt_rows_a_new_checksum(paths):
    corrupt_without_ctime_change(paths, Table.GOLDEN_RECORD)
    with open_writer(paths.directory) as writer:
        compacted = writer.drop_superseded_rows(replace(read_current_snapshot(paths.directory), number=2))
        with pytest.raises(DamagedStoreError, match="checksum"):
            writer.publish_snapshot(compacted)


def test_damaged_old_snapshot_blocks_rollback_but_not_runs(workspace, paths):
    [path] = read_current_snapshot(paths.directory).list_files(Table.GOLDEN_RECORD)
    workspace.run_pipeline(full=True)
    replace_bytes(path, b"p17@moss", b"q17@moss")

    assert workspace.write_files({"crm/1.csv": build_csv([60])}).run_pipeline().number == 3
    assert f"{path} is damaged" in workspace.run_cli("rollback", "--to", "1", code=1).output


@pytest.mark.parametrize("content", ["{}", "[]", "null", '{"format": 1}', '{"format": "x"}', ""])
def test_read_manifest_refuses_invalid_document(paths, content):
    paths.manifest.write_text(content)
    with pytest.raises(DamagedStoreError, match=r"manifest.json is damaged.*idr restore"):
        read_manifest(paths.directory)


def test_read_manifest_refuses_changed_value(paths):
    replace_bytes(paths.manifest, b'"next_serial": 60', b'"next_serial": 40')
    with pytest.raises(DamagedStoreError, match="checksum"):
        read_manifest(paths.directory)


def test_run_refuses_store_without_manifest_and_journal(workspace, paths):
    table_files = set(paths.tables.iterdir())
    for path in (paths.manifest, paths.journal, paths.journal_marker):
        path.unlink()

    assert "journal.sqlite is missing" in workspace.run_cli("run", code=1).output
    assert set(paths.tables.iterdir()) == table_files and not paths.journal.exists()


def test_open_journal_detects_deletion_before_first_run(tmp_path):
    with open_journal(tmp_path):
        pass
    StorePaths(tmp_path).journal.unlink()
    with pytest.raises(DamagedStoreError, match="is missing"), open_journal(tmp_path):
        pass


def test_first_run_can_be_repeated_after_dying_before_publication(tmp_path, monkeypatch):
    workspace = ProjectDirectory(tmp_path, {"crm/0.csv": build_csv(range(5))}, SETTINGS)
    paths = StorePaths(workspace.project.directory)

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(StoreWriter, "write_manifest", raise_interrupt)
        patch.setattr(StoreWriter, "delete_unreferenced_files", lambda _: None)
        workspace.run_pipeline()
    assert any(paths.tables.iterdir())

    snapshot = workspace.run_pipeline()
    assert set(paths.tables.iterdir()) == set(snapshot.list_all_files())


@pytest.mark.parametrize("occurrence", [0, 1])
def test_find_store_damage_detects_changed_byte_in_decision(workspace, paths, occurrence):
    workspace.run_cli("block", "email:p17@moss.org")
    content = paths.journal.read_bytes()
    offset = content.rindex(b"p17@moss") if occurrence else content.index(b"p17@moss")
    paths.journal.write_bytes(content[:offset] + b"q" + content[offset + 1 :])

    [message] = find_store_damage(paths.directory)
    assert "journal.sqlite is damaged" in message


@pytest.mark.parametrize(("old", "new"), [(b"json_array", b"json_arsay"), (b"TABLE runs", b"TABL\xc5 runs")])
def test_find_store_damage_detects_corrupt_journal_schema(paths, old, new):
    paths.journal.write_bytes(paths.journal.read_bytes().replace(old, new))

    [message] = find_store_damage(paths.directory)
    assert "journal.sqlite is damaged" in message


def test_open_journal_refuses_newer_schema(paths):
    with closing(sqlite3.connect(paths.journal)) as connection:
        connection.execute(f"PRAGMA user_version = {SCHEMA_VERSION + 1}")
    with pytest.raises(IdrError, match="Upgrade idr-platform"), open_journal(paths.directory):
        pass


@pytest.mark.parametrize("old_content", [None, b"old"])
@pytest.mark.parametrize("is_replaced", [False, True])
def test_write_protected_file_leaves_accepted_version_after_crash(
    paths, monkeypatch, old_content, is_replaced
):
    path = paths.get_ledger("target")
    if old_content:
        write_protected_file(paths.directory, path, old_content)

    def write_and_crash(path, content, **_):
        if is_replaced:
            path.write_bytes(content)
        raise KeyboardInterrupt

    monkeypatch.setattr(protected_files, "write_atomically", write_and_crash)
    with pytest.raises(KeyboardInterrupt):
        write_protected_file(paths.directory, path, b"new")
    assert read_protected_file(paths.directory, path) == (b"new" if is_replaced else old_content)


def test_read_protected_file_refuses_outdated_or_missing_file(paths):
    path = paths.get_ledger("target")
    for content in (b"old", b"new"):
        write_protected_file(paths.directory, path, content)
    path.write_bytes(b"old")
    with pytest.raises(DamagedStoreError, match="checksum"):
        read_protected_file(paths.directory, path)
    path.unlink()
    with pytest.raises(DamagedStoreError, match="is missing"):
        read_protected_file(paths.directory, path)

    delete_protected_file(paths.directory, path)
    assert read_protected_file(paths.directory, path) is None


def test_open_writer_migrates_released_store_and_keeps_its_state(released_paths):
    before = json.loads(released_paths.manifest.read_text())

    with open_writer(released_paths.directory):
        pass

    after = json.loads(released_paths.manifest.read_text())
    assert after["format"] == 1
    assert after["files"].keys() == {path.name for path in released_paths.tables.iterdir()}
    for old, new in zip(before["snapshots"], after["snapshots"], strict=True):
        assert_contains(new, old)
        assert ("rolled_back_to" in new["state"]) == ("rolled_back_to" in old["state"])
    with closing(sqlite3.connect(released_paths.journal)) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (SCHEMA_VERSION,)
        assert {name for (name,) in connection.execute("SELECT name FROM sqlite_master")} >= set(JournalTable)
    assert find_store_damage(released_paths.directory, verify_checksums=True) == []


def assert_contains(actual, expected):
    """Assert that two JSON values are equal, except that objects in `actual` may have more keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    else:
        assert actual == expected


@pytest.mark.parametrize("name", ["manifest", "journal", "erasure_log", "erasure_key"])
def test_open_writer_refuses_released_store_with_missing_file(released_paths, name):
    path = getattr(released_paths, name)
    path.unlink()
    with (
        pytest.raises(DamagedStoreError, match=f"{path.name} is missing"),
        open_writer(released_paths.directory),
    ):
        pass


def test_open_writer_records_no_checksum_for_truncated_released_file(released_paths):
    manifest = released_paths.manifest.read_bytes()
    path = read_current_snapshot(released_paths.directory).list_files(Table.RECORDS)[0]
    os.truncate(path, 100)
    with pytest.raises(DamagedStoreError, match=path.name), open_writer(released_paths.directory):
        pass
    assert released_paths.manifest.read_bytes() == manifest
