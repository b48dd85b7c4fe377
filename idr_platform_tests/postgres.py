"""A temporary PostgreSQL server on a free loopback port, and the fixtures that use it."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import pytest

from idr_platform.settings.database import PASSWORD_VARIABLE

PASSWORD = "p@ss/w:rd #1%"  # every character that a URI must escape


def find_postgres_bin_directory():
    """Return the directory that contains initdb, or None. On Debian it is not on PATH."""
    candidates = [
        *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True),
        shutil.which("initdb"),
    ]
    return Path(candidates[0]).resolve().parent if candidates[0] else None


@dataclass(frozen=True)
class Database:
    port: int
    name: str = "postgres"

    @property
    def uri(self):
        return f"postgresql://idr@127.0.0.1:{self.port}/{self.name}"

    def connect(self, autocommit=True):
        from adbc_driver_postgresql import dbapi

        return dbapi.connect(f"{self.uri}?password={quote(PASSWORD, safe='')}", autocommit=autocommit)

    def execute_statements(self, *statements):
        with self.connect() as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.executescript(statement)

    def fetch_rows(self, query):
        with self.connect() as connection, connection.cursor() as cursor:
            return cursor.execute(query).fetchall()

    def create_database(self):
        """Create an empty database on the same server."""
        name = f"test_{secrets.token_hex(4)}"
        self.execute_statements(f"CREATE DATABASE {name}")
        return Database(self.port, name)


@contextmanager
def start_postgres(*, durable=False):
    """Start a server and yield its default Database. `durable` enables fsync."""
    bin_directory = find_postgres_bin_directory()
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="idr-postgres-") as name:
        directory = Path(name)
        (directory / "password").write_text(PASSWORD)
        if user:
            shutil.chown(directory, user)
            shutil.chown(directory / "password", user)

        def run_program(program, *arguments):
            command = [bin_directory / program, "-D", directory / "data", *arguments]
            subprocess.run(command, user=user, cwd=directory, check=True, stdout=subprocess.DEVNULL)

        run_program(
            "initdb", "-U", "idr", "-A", "password", "--pwfile", "password", "-E", "UTF8", "--no-locale", "-N"
        )
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        options = f"-h 127.0.0.1 -p {port} -k '' -c fsync={'on' if durable else 'off'}"
        run_program("pg_ctl", "start", "-l", "log", "-o", options)
        try:
            yield Database(port)
        finally:
            run_program("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture(scope="session")
def postgres_server():
    if find_postgres_bin_directory() is None:
        pytest.skip("PostgreSQL is not installed: apt-get install postgresql")
    with start_postgres() as server:
        yield server


@pytest.fixture
def database(postgres_server, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    return postgres_server.create_database()
