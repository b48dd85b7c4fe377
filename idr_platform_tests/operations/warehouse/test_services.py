"""Runs the three services of the systemd unit in docs/production.md concurrently."""

import os
import re
import socket
import subprocess
import sys
from configparser import ConfigParser
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest

from idr_platform.operations.warehouse.publish_state import is_warehouse_stale
from idr_platform.store.snapshot import read_manifest
from idr_platform_tests.operations.warehouse.database_project import DatabaseProject, find_differences
from idr_platform_tests.orchestration.test_daemon import wait_until
from idr_platform_tests.server_harness import SECRETS, build_bearer_header
from idr_platform_tests.shop_project import MockAlertServer

pytestmark = pytest.mark.slow
DOCS_PAGE = Path(__file__).parents[3] / "docs" / "production.md"


def read_service_commands():
    text, unit = DOCS_PAGE.read_text(encoding="utf-8"), ConfigParser(interpolation=None)
    unit.read_string(re.search(r"```ini\n(.*?)```", text, re.S)[1])
    program, *arguments = unit["Service"]["ExecStart"].split()
    installed = Path(sys.executable).with_name(Path(program).name)
    names = re.findall(r"idr@(\w+)", re.search(r"systemctl enable --now .*", text)[0])
    return {name: [installed, *(word.replace("%i", name) for word in arguments)] for name in names}


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_responding(port, path):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}{path}", headers=build_bearer_header()).is_success


def test_services_track_database_changes_and_stop_on_sigterm(tmp_path, database):
    automation, monitoring = {"database_seconds": 1}, {"heartbeat_env": "IDR_HEARTBEAT_URL"}
    directory = DatabaseProject(tmp_path, database, automation=automation, monitoring=monitoring)
    ports, services = {"ui": find_free_port(), "serve": find_free_port()}, []

    with MockAlertServer() as monitor, ExitStack() as stack:
        variables = os.environ | SECRETS | {"IDR_HEARTBEAT_URL": f"{monitor.url}/ping"}
        for name, command in read_service_commands().items():
            port = ["--port", str(ports[name])] if name in ports else []
            services.append(subprocess.Popen(command + port, cwd=tmp_path, env=variables))
            stack.callback(services[-1].wait, 120)
            stack.callback(services[-1].terminate)
        wait_until(
            lambda: (
                read_manifest(directory.project.directory).current
                and not is_warehouse_stale(directory.project)
            )
        )
        database.execute_statements("INSERT INTO customers VALUES (9, 'Ana Reyes', 'ana@reyes.org')")
        wait_until(lambda: database.fetch_rows("SELECT 1 FROM idr.golden_record WHERE last_name = 'Reyes'"))
        assert find_differences(directory, database) == []
        wait_until(
            lambda: is_responding(ports["ui"], "/server_info") and is_responding(ports["serve"], "/docs")
        )
        assert "/ping" in monitor.gets and "daemon" in directory.run_cli("status").output
    assert len(services) == 3 and {service.returncode for service in services} <= {0, -15}
