"""Whole `idr run` processes that are killed, run out of disk space, or run concurrently."""

import random
import resource
import subprocess
import sys
import time

import pytest

from idr_platform.store.snapshot import read_manifest
from idr_platform_tests.shop_project import (
    SECRET,
    MockAlertServer,
    build_visits_csv,
    create_shop,
    list_run_statuses,
)

pytestmark = pytest.mark.slow

MAIN = "from idr_platform.cli.main import main; main()"
# Kills the process just before its nth fsync.
EXIT_AT_FSYNC = """
import itertools, os
calls, fsync = itertools.count(1), os.fsync
os.fsync = lambda file: os.kill(os.getpid(), 9) if next(calls) == {} else fsync(file)
"""
# Kills the process inside the Dagster run. Table files may be written before that run has been created.
EXIT_AT_PUBLISH = """
import os
from idr_platform.store.writer import StoreWriter
StoreWriter.publish_snapshot = lambda *_: os.kill(os.getpid(), 9)
"""


def limit_file_size(size):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def start_command(shop, *arguments, command="run", prelude="", **options):
    return subprocess.Popen(
        [sys.executable, "-c", prelude + MAIN, command, *arguments],
        cwd=shop.path,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


def wait_for_exit(process, code=0):
    output, _ = process.communicate(timeout=300)
    assert process.returncode == code, output
    return output


@pytest.fixture
def shop(tmp_path):
    shop = create_shop(tmp_path, 50)
    shop.run_pipeline()
    return shop.write_files({"web/later.csv": build_visits_csv(range(50, 20_000))})


def assert_store_intact(shop, before):
    """Assert that every table is from the old snapshot, or every table from the new one."""
    keyring = shop.read_keyring()
    assert len(keyring) in (50, 20_000) and before.items() <= keyring.items()
    assert (
        shop.read_table("golden_record").height == shop.read_table("profile_changes").height == len(keyring)
    )


def assert_next_run_finishes(shop, before):
    wait_for_exit(start_command(shop))
    assert_store_intact(shop, before)
    assert len(shop.read_keyring()) == 20_000
    snapshots = read_manifest(shop.project.directory).snapshots.values()
    referenced = {path for each in snapshots for table in each.tables for path in each.list_files(table)}
    assert set((shop.project.directory / "tables").iterdir()) == referenced


def test_store_survives_a_kill_at_each_fsync(shop):
    before, fsync_number = shop.read_keyring(), 1
    wait_for_exit(start_command(shop, prelude=EXIT_AT_PUBLISH), -9)
    while len(shop.read_keyring()) == 50:
        wait_for_exit(start_command(shop, prelude=EXIT_AT_FSYNC.format(fsync_number)), -9)
        assert_store_intact(shop, before)
        fsync_number += 4 if fsync_number < 8 else 1
    assert "interrupted" in list_run_statuses(shop)
    assert_next_run_finishes(shop, before)


def test_store_survives_a_kill_at_random_times(shop, tmp_path_factory):
    start_time = time.monotonic()
    wait_for_exit(start_command(create_shop(tmp_path_factory.mktemp("timing"), 50)))
    before, seconds, rng = shop.read_keyring(), time.monotonic() - start_time, random.Random(4)
    for delay in sorted(rng.uniform(0.3, 1) * seconds for _ in range(6)):
        process = start_command(shop)
        time.sleep(delay)
        process.kill()
        process.communicate()
        assert_store_intact(shop, before)
    assert_next_run_finishes(shop, before)


@pytest.mark.parametrize("max_file_size", [0, 40_000, 3_000_000])
def test_run_fails_cleanly_on_a_full_disk(shop, max_file_size):
    """A file size limit simulates a full disk. The limits stop the journal, then Dagster, then a table."""
    long_devices = "".join(f"w{n},,,{random.Random(n).randbytes(100).hex()}\n" for n in range(19_950))
    before = shop.write_files({"web/later.csv": build_visits_csv([]) + long_devices}).read_keyring()

    output = wait_for_exit(start_command(shop, preexec_fn=limit_file_size(max_file_size)), 1)

    assert "Traceback" not in output and "bug in idr-platform" not in output
    assert shop.read_keyring() == before
    assert_next_run_finishes(shop, before)


def test_full_disk_sends_an_alert_and_allows_look_ups(tmp_path, monkeypatch):
    monkeypatch.setenv("IDR_ALERT_SECRET", SECRET)
    with MockAlertServer() as receiver:
        shop = create_shop(tmp_path, 3, alerts={"webhook": {"url": receiver.url}})
        shop.run_pipeline()
        wait_for_exit(
            start_command(
                shop.write_files({"web/later.csv": build_visits_csv([9])}), preexec_fn=limit_file_size(0)
            ),
            1,
        )
        assert receiver.kinds == ["idr.failed"]
    assert "pat1@" in wait_for_exit(
        start_command(shop, "web/v1", command="show", preexec_fn=limit_file_size(0))
    )
    assert "Traceback" not in wait_for_exit(
        start_command(shop, "web/v1", command="opt-out", preexec_fn=limit_file_size(0)), 1
    )


def test_concurrent_runs_publish_once(shop):
    before = shop.read_keyring()
    outputs = sorted(wait_for_exit(process) for process in [start_command(shop), start_command(shop)])

    assert sum("Published snapshot 2" in each for each in outputs) == 1
    assert sum("Nothing is new since snapshot 2" in each for each in outputs) == 1
    assert list_run_statuses(shop) == ["published", "published"]
    assert_next_run_finishes(shop, before)
