"""`idr backup` and `idr restore`."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from zipfile import ZipFile

import pytest
import yaml

from idr_platform.operations import restore
from idr_platform.operations.verification import verify_snapshot
from idr_platform.store import backup_archive
from idr_platform.store.snapshot import read_current_snapshot
from idr_platform.store.tables import Table
from idr_platform.store.writer import StoreWriter
from idr_platform_tests import shop_project
from idr_platform_tests.privacy.shop_dataset import FINN_PROFILES, HEADER, create_shop_project, find_leaks
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.server_harness import open_client, send_batch

AUDIENCES = {"news": {"purpose": "email"}}
GUS = "c-3,Gus,Hale,gus@hale.org,,yes,2026-01-03\n"


@pytest.fixture
def backup_path(tmp_path):
    return str(tmp_path / "backup.zip")


def copy_without_store(project, name="new", *, sources=True):
    """Return a new project directory with the same settings and no store."""
    path = project.path.with_name(name)
    shutil.copytree(project.path, path, ignore=shutil.ignore_patterns(".idr" if sources else "*"))
    return ProjectDirectory(path, {}, yaml.safe_load(project.config.read_text()))


def sync_and_list_emails(project):
    project.run_cli("sync")
    return set(project.read_table("sync_ledger").filter(state="confirmed")["email"])


def test_backup_during_run_restores_served_keyring(tmp_path, backup_path, monkeypatch):
    shop = create_shop_project(tmp_path / "old").write_files({"crm/b.csv": HEADER + GUS})
    publish_snapshot, record_counts = StoreWriter.publish_snapshot, []

    def verify_backup():
        # In another thread, which would block if the backup needed the run's lock.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(shop.run_cli, "backup", backup_path).result(60)
        restored = copy_without_store(shop, f"copy{len(record_counts)}", sources=False)
        restored.run_cli("restore", backup_path)
        assert restored.read_keyring() == shop.read_keyring()
        assert restored.read_tables_without_ids() == shop.read_tables_without_ids()
        record_counts.append(len(restored.read_keyring()))

    def publish_between_backups(*arguments, **options):
        verify_backup()
        publish_snapshot(*arguments, **options)
        verify_backup()

    monkeypatch.setattr(StoreWriter, "publish_snapshot", publish_between_backups)
    shop.run_pipeline()
    assert record_counts == [8, 9]


@pytest.mark.parametrize("function_name", ["copy_journal", "_write_entry"])
def test_backup_survives_concurrent_deletion_of_table_files(
    tmp_path, backup_path, monkeypatch, function_name
):
    shop = create_shop_project(tmp_path / "old", retention={"snapshots": 1})
    before, original_function, once = (
        shop.read_keyring(),
        getattr(backup_archive, function_name),
        threading.Lock(),
    )

    def run_then_delegate(*arguments):
        if once.acquire(blocking=False):
            shop.write_files({"crm/b.csv": HEADER + GUS}).run_pipeline(full=True)
        return original_function(*arguments)

    monkeypatch.setattr(backup_archive, function_name, run_then_delegate)
    shop.run_cli("backup", backup_path)
    restored = copy_without_store(shop)
    restored.run_cli("restore", backup_path)
    # It starts again if the journal may be newer than the snapshot, and otherwise keeps what it has open.
    assert (
        restored.read_keyring() == (shop.read_keyring() if function_name == "copy_journal" else before) != {}
    )
    assert len(shop.read_keyring()) == len(before) + 1 and verify_snapshot(restored.project) == []


def test_restore_keeps_ids_and_never_reissues_later_ones(tmp_path, backup_path):
    rows = "id,first,last,street,zip\n1,Ana,Reyes,12 Elm St,02101\n2,Bo,Lind,14 Oak St,02101\n"
    columns = {"first_name": "first", "last_name": "last", "address": "street", "postcode": "zip"}
    crm = {"path": "crm", "key": "id", "columns": columns}
    shop = ProjectDirectory(tmp_path / "old", {"crm/a.csv": rows}, {"sources": {"crm": crm}})
    shop.run_pipeline()
    shop.run_cli("backup", backup_path)
    ids, households, new_ids = shop.read_keyring(), shop.read_table("households").rows(), set()
    copies = [copy_without_store(shop, name) for name in ("first", "second")]
    for project in (*copies, shop):
        if project is not shop:
            project.run_cli("restore", backup_path)
        project.write_files({"crm/b.csv": "id,first,last,street,zip\n3,Cy,Moss,,\n"}).run_pipeline(full=True)
        assert (
            project.read_keyring().items() > ids.items()
            and project.read_table("households").rows() == households != []
        )
        new_ids.add(project.read_keyring()["crm/3"])
    assert len(new_ids) == 3


def test_restore_replays_later_erasures_and_opt_outs_and_pauses_sync(tmp_path, backup_path):
    (logs := tmp_path / "logs").mkdir()
    shop = create_shop_project(tmp_path / "old", audiences=AUDIENCES, backup={"log_folder": str(logs)})
    assert sync_and_list_emails(shop) == {"edda@thorsby.org", "finn@garrow.org"}
    shop.run_cli("backup", backup_path)
    shop.run_cli("opt-out", "email:edda@thorsby.org")
    shop.run_cli("erase", "email:edda@thorsby.org")
    shop.run_cli("opt-out", "email:finn@garrow.org")
    assert "thorsby" not in next(logs.iterdir()).read_text()

    restored = copy_without_store(shop)
    shutil.rmtree(shop.path)
    assert "Replayed 1 erasure and 1 opt-out" in restored.run_cli("restore", backup_path).output
    assert restored.read_profiles() == FINN_PROFILES
    restored.write_files({"crm/b.csv": HEADER + GUS}).run_pipeline()
    assert sync_and_list_emails(restored) == set() and find_leaks(restored) == []
    assert "restored from a backup" in restored.run_cli("status", code=1).output
    restored.run_cli("approve")
    assert sync_and_list_emails(restored) == {"gus@hale.org"}


def test_restore_refuses_missing_log_and_backup_never_shortens_it(tmp_path, backup_path):
    (logs := tmp_path / "logs").mkdir()
    shop = create_shop_project(tmp_path / "old", backup={"log_folder": str(logs)})
    shop.run_cli("backup", backup_path)
    shop.run_cli("erase", "email:edda@thorsby.org")
    restored, moved_logs = copy_without_store(shop), logs.rename(tmp_path / "away")
    assert "--no-log" in restored.run_cli("restore", backup_path, code=1).output
    assert "not applied" in restored.run_cli("restore", backup_path, "--no-log").output

    moved_logs.rename(logs)
    assert "has erasures that this store lacks" in restored.run_cli("backup", backup_path, code=1).output
    assert "Replayed 1 erasure" in restored.run_cli("restore", backup_path, "--force").output
    assert restored.read_profiles() == FINN_PROFILES


def test_restore_needs_force_and_keeps_later_decisions_and_erasures(tmp_path, backup_path):
    shop = create_shop_project(tmp_path / "old")
    shop.run_cli("backup", backup_path)
    shop.run_cli("erase", "email:edda@thorsby.org")
    shop.run_cli("retract", "web/m-4")
    shop.run_pipeline()
    assert "--force" in shop.run_cli("restore", backup_path, code=1).output
    shop.run_cli("restore", backup_path, "--force")
    assert shop.read_profiles() == FINN_PROFILES and find_leaks(shop) == []
    shop.run_pipeline()
    assert shop.read_profiles() == [["crm/c-2", "web/m-3"]]


@pytest.mark.parametrize("is_lost", [False, True])
def test_restore_keeps_acknowledged_events(tmp_path, backup_path, monkeypatch, is_lost):
    shop = create_shop_project(tmp_path / "old")

    def send_event(name):
        send_batch(open_client(shop, monkeypatch), {"type": "page", "messageId": name, "userId": name})

    send_event("before")
    shop.run_cli("backup", backup_path)
    if is_lost:
        shutil.rmtree(shop.path / ".idr")
    send_event("after")
    shop.run_cli("restore", backup_path, "--force")
    shop.run_pipeline()
    assert {"collector/before", "collector/after"} < set(shop.read_keyring())


@pytest.mark.parametrize("is_deleted", [False, True])
@pytest.mark.parametrize(
    "pattern",
    [
        "manifest.json",
        "journal.sqlite",
        "erasure.key",
        "erasures.jsonl",
        "backup_directories.json",
        "sync/*.parquet",
    ],
)
def test_restore_repairs_any_one_damaged_file(tmp_path, backup_path, pattern, is_deleted):
    shop = create_shop_project(tmp_path / "old", audiences=AUDIENCES)
    shop.run_cli("sync")
    shop.run_cli("backup", backup_path)
    shop.run_cli("erase", "edda@thorsby.org")
    shop.run_cli("opt-out", "finn@garrow.org")
    expected, [path] = shop.read_keyring(), shop.project.directory.glob(pattern)
    path.unlink() if is_deleted else path.write_bytes(b"\xff" * 5000)

    assert path.name in shop.run_cli("status", code=2).output
    shop.run_cli("restore", backup_path, "--force")

    shop.run_pipeline()
    assert shop.read_keyring() == expected
    assert sync_and_list_emails(shop) == set() and find_leaks(shop) == []


def test_restore_covers_held_snapshot_and_every_brand(tmp_path, backup_path):
    shop = shop_project.create_shop(
        tmp_path / "old", brands={"north": {}, "south": {}}, **shop_project.GUARDS_DISABLED
    )
    shop.run_cli("run")
    shop.write_files({"web/till.csv": shop_project.build_shared_device_csv()}).run_cli(
        "run", "--brand", "south", code=3
    )
    shop.run_cli("backup", backup_path)
    restored = copy_without_store(shop)
    restored.run_cli("restore", backup_path)
    for project in (shop, restored):
        assert "Published snapshot 2" in project.run_cli("approve", "--brand", "south").output
    for brand in ("north", "south"):
        old, new = (each.run_cli("export", "keyring", "--brand", brand).output for each in (shop, restored))
        assert old == new


def test_restore_of_damaged_backup_changes_nothing(tmp_path, backup_path):
    shop = create_shop_project(tmp_path / "old")
    shop.run_cli("backup", backup_path)
    intact_bytes, served = (
        (tmp_path / "backup.zip").read_bytes(),
        read_current_snapshot(shop.project.directory),
    )
    assert (tmp_path / "backup.zip").stat().st_mode & 0o077 == 0
    assert "--env prod" in shop.run_cli("restore", backup_path, "--env", "dev", code=1).output
    flipped = intact_bytes.replace(b"PAR1", b"PAR2", 1)
    with ZipFile(tmp_path / "other.zip", "w") as other:
        other.writestr("a.txt", "a")
    for content in (b"", intact_bytes[:-100], flipped, (tmp_path / "other.zip").read_bytes()):
        (tmp_path / "backup.zip").write_bytes(content)
        assert "Nothing was restored" in shop.run_cli("restore", backup_path, "--force", code=1).output
    assert read_current_snapshot(shop.project.directory) == served


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("crm/a.csv", "is not a backup"),
        (".idr/backup.zip", "lost with it"),
        ("no/backup.zip", "does not exist"),
    ],
)
def test_backup_refuses_unsafe_path(tmp_path, name, cause):
    assert cause in create_shop_project(tmp_path).run_cli("backup", str(tmp_path / name), code=1).output


def test_restore_finds_log_beside_backup_and_names_lost_decisions(tmp_path, backup_path):
    shop = create_shop_project(tmp_path / "old", audiences=AUDIENCES)
    shop.run_cli("block", "device_id:till-1")
    shop.run_cli("backup", backup_path)
    shop.run_cli("retract", "web/m-4")
    shop.run_cli("erase", "edda@thorsby.org")
    shop.run_cli("opt-out", "finn@garrow.org")
    shutil.rmtree(shop.path / ".idr")

    output = shop.run_cli("restore", backup_path).output

    assert "Replayed 1 erasure and 1 opt-out" in output
    assert "Could not restore 1 decision" in output and "web/m-4" in output and "till-1" not in output
    assert shop.read_profiles() == FINN_PROFILES and find_leaks(shop) == []


@pytest.mark.parametrize("kept_line_count", [None, 0, 1])
def test_restore_refuses_deleted_or_truncated_log(tmp_path, backup_path, kept_line_count):
    shop = create_shop_project(tmp_path / "old")
    shop.run_cli("backup", backup_path)
    shop.run_cli("erase", "edda@thorsby.org")
    shutil.rmtree(shop.path / ".idr")
    [log] = tmp_path.glob("*.jsonl")
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:kept_line_count]))
    if kept_line_count is None:
        log.unlink()

    assert "--no-log" in shop.run_cli("restore", backup_path, code=1).output
    assert "are lost" in shop.run_cli("restore", backup_path, "--no-log").output


def test_privacy_log_stays_current_beside_earlier_backups(tmp_path):
    shop = create_shop_project(tmp_path / "old")
    for day in ("monday", "tuesday"):
        (tmp_path / day).mkdir()
        shop.run_cli("backup", str(tmp_path / day / "backup.zip"))
    shop.run_cli("erase", "edda@thorsby.org")
    shutil.rmtree(shop.path / ".idr")

    shop.run_cli("restore", str(tmp_path / "monday/backup.zip"))
    assert shop.read_profiles() == FINN_PROFILES


def test_status_reports_missing_backup_directory_once_log_is_stale(tmp_path):
    shop = create_shop_project(tmp_path / "old")
    (tmp_path / "disk").mkdir()
    shop.run_cli("backup", str(tmp_path / "disk/backup.zip"))
    shutil.rmtree(tmp_path / "disk")
    shop.run_cli("erase", "edda@thorsby.org", "--dry-run")
    shop.run_cli("status")
    shop.run_cli("opt-out", "finn@garrow.org")
    assert "alert:privacy_log" in shop.run_cli("status", code=2).output


def copy_with_store(project, name, transfer=shutil.copytree):
    """Return the project after `transfer(source_path, target_path)` has copied or moved it to `name`."""
    settings, path = yaml.safe_load(project.config.read_text()), project.path.with_name(name)
    transfer(project.path, path)
    return ProjectDirectory(path, {}, settings)


@pytest.mark.parametrize("backup_name", ["backup.zip", "old/backup.zip"])
def test_copied_project_does_not_change_log_of_original(tmp_path, backup_name):
    shop, backup_path = create_shop_project(tmp_path / "old"), str(tmp_path / backup_name)
    profiles = shop.read_profiles()
    shop.run_cli("backup", backup_path)
    copy = copy_with_store(shop, "copy")
    copy.run_cli("status")
    shop.run_cli("opt-out", "finn@garrow.org")

    copy.run_cli("erase", "edda@thorsby.org")
    shutil.rmtree(shop.path / ".idr")

    assert "Replayed 0 erasures and 1 opt-out" in shop.run_cli("restore", backup_path).output
    assert shop.read_profiles() == profiles


def test_copied_project_alerts_until_it_has_its_own_backup(tmp_path, backup_path):
    shop = create_shop_project(tmp_path / "old")
    shop.run_cli("backup", backup_path)
    copy = copy_with_store(shop, "copy")
    copy.run_cli("opt-out", "finn@garrow.org")
    assert "is a copy of" in copy.run_cli("run", code=1).output

    copy.run_cli("backup", str(copy.path / "backup.zip"))
    copy.run_cli("erase", "edda@thorsby.org")

    copy.run_cli("status")
    assert "Replayed 0 erasures and 0 opt-outs" in shop.run_cli("restore", backup_path, "--force").output


@pytest.mark.parametrize("backup_directory", ["..", "."])
def test_moved_project_keeps_its_log_current(tmp_path, backup_directory):
    shop = create_shop_project(tmp_path / "old")
    shop.run_cli("backup", str(shop.path / backup_directory / "backup.zip"))
    moved = copy_with_store(shop, "moved", shutil.move)
    moved.run_cli("erase", "edda@thorsby.org")
    shutil.rmtree(moved.path / ".idr")

    moved.run_cli("restore", str(moved.path / backup_directory / "backup.zip"))

    assert moved.read_profiles() == FINN_PROFILES


class SimulatedKill(BaseException):
    pass


@pytest.mark.parametrize(
    "kill_point",
    [
        (restore, "pause_sync"),
        (StoreWriter, "write_manifest"),
        (StoreWriter, "install_snapshots"),
        (restore, "finish_erasures"),
    ],
)
def test_interrupted_restore_never_serves_erased_subject(tmp_path, backup_path, monkeypatch, kill_point):
    shop = create_shop_project(tmp_path / "old")
    shop.run_cli("backup", backup_path)
    shop.run_cli("erase", "edda@thorsby.org")

    def raise_kill(*_, **__):
        raise SimulatedKill

    with monkeypatch.context() as patch, pytest.raises(SimulatedKill):
        patch.setattr(*kill_point, raise_kill)
        shop.run_cli("restore", backup_path, "--force")

    assert shop.read_profiles() == FINN_PROFILES
    shop.run_cli("restore", backup_path, "--force")
    assert shop.read_profiles() == FINN_PROFILES and find_leaks(shop) == []


@pytest.mark.parametrize("is_truncated", [False, True])
def test_backup_of_damaged_store_keeps_previous_backup(tmp_path, backup_path, is_truncated):
    shop = create_shop_project(tmp_path / "old")
    shop.run_cli("backup", backup_path)
    expected = (tmp_path / "backup.zip").read_bytes()
    [path] = read_current_snapshot(shop.project.directory).list_files(Table.GOLDEN_RECORD)
    content = path.read_bytes()
    path.write_bytes(content[:-10] if is_truncated else content.replace(b"finn@", b"fynn@"))

    assert path.name in shop.run_cli("backup", backup_path, code=1).output
    assert (tmp_path / "backup.zip").read_bytes() == expected
    assert list(tmp_path.glob(".backup.zip*")) == []


def test_backup_of_new_store_keeps_backup_of_lost_one(tmp_path, backup_path):
    shop = create_shop_project(tmp_path / "old")
    shop.run_cli("backup", backup_path)
    expected = shop.read_keyring()
    shutil.rmtree(shop.path / ".idr")
    shop.run_pipeline()

    assert "another store" in shop.run_cli("backup", backup_path, code=1).output
    shop.run_cli("restore", backup_path, "--force")
    assert shop.read_keyring() == expected


@pytest.mark.parametrize("name_part", ["golden_record", "journal.sqlite", "erasure.key"])
def test_restore_refuses_repacked_archive_with_changed_entry(tmp_path, backup_path, name_part):
    shop = create_shop_project(tmp_path / "old")
    shop.run_cli("backup", backup_path)
    with ZipFile(backup_path) as original, ZipFile(tmp_path / "changed.zip", "w") as changed:
        for name in original.namelist():
            content = original.read(name)
            changed.writestr(name, content[:-1] + b"?" if name_part in name else content)

    assert (
        "Nothing was restored"
        in shop.run_cli("restore", str(tmp_path / "changed.zip"), "--force", code=1).output
    )
