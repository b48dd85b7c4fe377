import pytest


@pytest.fixture(autouse=True)
def restore_dagster_home(monkeypatch):
    """Restore DAGSTER_HOME after a test, because `open_instance` sets it."""
    monkeypatch.setenv("DAGSTER_HOME", "")
