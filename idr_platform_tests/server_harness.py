"""Runs the server for tests, in process or as a subprocess on a loopback port."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager

from fastapi.testclient import TestClient

from idr_platform.settings import load_projects
from idr_platform.web.app import create_app

TOKEN, WRITE_KEY = "test-token", "test-write-key"
SECRETS = {"IDR_TOKEN": TOKEN, "IDR_WRITE_KEY": WRITE_KEY}
IDR_COMMAND = [sys.executable, "-m", "idr_platform.cli"]


def build_bearer_header(token=TOKEN):
    return {"Authorization": f"Bearer {token}"}


def open_client(directory, monkeypatch, **variables):
    """Return an in-process client that sends the admin token. `variables` are set in the environment."""
    for name, value in (SECRETS | variables).items():
        monkeypatch.setenv(name, value)
    return TestClient(
        create_app(list(load_projects(directory.config).values())), headers=build_bearer_header()
    )


def send_batch(client, *events, key=WRITE_KEY, **envelope):
    return client.post("/v1/batch", json={"batch": events, **envelope}, auth=(key, ""))


@contextmanager
def start_server(path, variables=SECRETS, command=(*IDR_COMMAND, "serve", "--port", "0")):
    """Start the server in `path` and yield its process and URL. The rest of its log is in `stderr`."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("IDR_")}
    with subprocess.Popen(
        command, cwd=path, env=inherited | variables, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            first_line = server.stderr.readline()
            url = re.search(r"http://127\.0\.0\.1:\d+", first_line)
            assert url, first_line + server.stderr.read()
            yield server, url[0]
        finally:
            server.kill()
