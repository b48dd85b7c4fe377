import pytest

from idr_platform.settings.database import PASSWORD_VARIABLE
from idr_platform_tests.postgres import PASSWORD, find_postgres_bin_directory, start_postgres


@pytest.fixture(scope="session")
def server():
    if find_postgres_bin_directory() is None:
        pytest.skip("PostgreSQL is not installed: apt-get install postgresql")
    with start_postgres() as started:
        yield started


@pytest.fixture
def database(server, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
    return server.create()
