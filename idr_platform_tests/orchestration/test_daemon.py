"""`idr dev`, with Dagster's real daemon."""

import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx
import pytest
from playwright.sync_api import sync_playwright

from idr_platform.settings import load_projects
from idr_platform.store.journal.runs import RunRepository
from idr_platform.store.snapshot import read_current_snapshot, read_manifest
from idr_platform_tests.shop_project import (
    GUARDS_DISABLED,
    SECRET,
    MockAlertServer,
    build_shared_device_csv,
    build_visits_csv,
    create_shop,
    list_run_statuses,
)

pytestmark = pytest.mark.slow


def wait_until(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.5)


@contextmanager
def run_dev_server(shop):
    """Start `idr dev`, and yield the URL of the UI once it responds."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    main, url = "from idr_platform.cli.main import main; main()", f"http://127.0.0.1:{port}"

    def is_responding():
        assert dev.poll() is None
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/server_info").is_success

    with subprocess.Popen([sys.executable, "-c", main, "dev", "--port", str(port)], cwd=shop.path) as dev:
        try:
            wait_until(is_responding)
            yield url
        finally:
            dev.terminate()


def read_last_status(directory):
    with RunRepository.open(directory) as runs:
        return runs.get_last_run().status


def test_daemon_resolves_a_new_file_and_holds_a_false_merge_with_one_alert(tmp_path, monkeypatch):
    monkeypatch.setenv("IDR_ALERT_SECRET", SECRET)
    with MockAlertServer() as receiver:
        settings = {"alerts": {"webhook": {"url": receiver.url}}, "automation": {"settle_seconds": 1}}
        shop = create_shop(
            tmp_path, **settings, **GUARDS_DISABLED, audiences={"all": {"require_grant": False}}
        )
        directory, audience = shop.project.directory, tmp_path / "audiences/all.csv"
        with run_dev_server(shop):
            wait_until(lambda: read_manifest(directory).current)
            shop.write_files({"web/new.csv": build_visits_csv([500])})
            wait_until(lambda: "web/v500" in shop.read_keyring())
            wait_until(lambda: audience.exists() and "pat500@" in audience.read_text())

            shop.write_files({"web/till.csv": build_shared_device_csv()})
            wait_until(lambda: receiver.posts)
            shop.run_cli("opt-out", "pat500@fernhill.org")
            wait_until(lambda: "pat500@" not in audience.read_text())
            time.sleep(15)  # several ticks of each sensor, in which a duplicate run or alert would occur
            assert receiver.kinds == ["idr.held"]
            assert list_run_statuses(shop) == ["published", "published", "held"]
            assert len(shop.read_profiles()) == 81

            shop.config.write_text(shop.config.read_text().replace("enabled: false", "enabled: true"))
            wait_until(lambda: read_last_status(directory) == "published")
            assert len(shop.read_profiles()) == 81 and "web/till0" in shop.read_keyring()


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
@pytest.mark.parametrize("brands", [{}, {"north": {}, "south": {}}], ids=["one brand", "two brands"])
def test_materialise_all_in_the_ui_publishes(tmp_path, brands):
    shop = create_shop(tmp_path, 7, brands=brands, automation={"sensor": False, "schedule": None})
    directories = [project.directory for project in load_projects(shop.config).values()]
    with run_dev_server(shop) as url, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(120_000)
        page.goto(f"{url}/asset-groups")
        page.get_by_role("button", name="Materialize all").click()
        if brands:
            page.get_by_role("button", name="All", exact=True).click()
            page.get_by_role("button", name="Launch backfill").click()
        wait_until(lambda: all(read_manifest(directory).current for directory in directories))

        page.goto(f"{url}/assets/idr/gate_verdict?view=checks&checkDetail=largest_profile")
        page.get_by_text("[Show Markdown]").first.click()
        page.get_by_text("Profiles now").wait_for()
    assert {read_current_snapshot(directory).state.counts.profiles for directory in directories} == {7}


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_ui_materialises_one_asset_and_shows_a_hold_and_its_approval(tmp_path):
    shop = create_shop(tmp_path, **GUARDS_DISABLED, automation={"sensor": False, "schedule": None})
    directory = shop.project.directory
    shop.run_cli("run")
    with run_dev_server(shop) as url, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(120_000)

        def wait_for_text(path, text):
            page.goto(f"{url}/assets/idr/{path}")
            page.get_by_text(text, exact=False).first.wait_for()

        def materialise_golden_record():
            page.goto(f"{url}/assets/idr/golden_record")
            page.get_by_role("button", name="Materialize").first.click()

        shop.write_files({"web/new.csv": build_visits_csv(range(500, 557))})
        materialise_golden_record()
        wait_until(lambda: read_manifest(directory).current == 2)
        wait_for_text("golden_record", re.compile(r"^137$"))

        shop.write_files({"web/till.csv": build_shared_device_csv()})
        materialise_golden_record()
        wait_until(lambda: read_manifest(directory).held)
        check_path = "gate_verdict?view=checks&checkDetail=largest_profile"
        wait_for_text(check_path, "Failed")

        shop.run_cli("approve")
        wait_for_text(check_path, "Approved:")
        wait_for_text("golden_record", re.compile(r"^78$"))
