from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from pydantic import TypeAdapter

from idr_platform.core.http_client import RetryingClient, RetryPolicy
from idr_platform.core.ledger_entries import MEMBER_COLUMNS, count_states
from idr_platform.settings.sync import Destination
from idr_platform.store.ledger import Ledger
from idr_platform.sync.targets import ADAPTERS
from idr_platform.sync.transfer import Transfer
from idr_platform_tests.sync.mock_servers import MOCK_SERVERS, SECRETS


@pytest.fixture
def start_server(monkeypatch):
    """Yield a function that starts a mock server by type. Fail the test if a request violated its API."""
    for name, secret in SECRETS.items():
        monkeypatch.setenv(name, secret)
    servers = []

    def start_mock_server(type_):
        servers.append(MOCK_SERVERS[type_]())
        return servers[-1]

    yield start_mock_server
    for server in servers:
        server.close()
    assert [violation for server in servers for violation in server.violations] == []


class TransferHarness:
    """One destination with a fake clock. Every transfer reads its ledger from disk."""

    def __init__(self, directory, server, client):
        self.directory, self.server, self.client = directory, server, client
        self.now = datetime(2026, 3, 1, tzinfo=UTC)
        settings = TypeAdapter(Destination).validate_python({"audience": "news", **server.settings})
        self.adapter = ADAPTERS[settings.type](client, settings)

    def sync_members(self, *members, hours_later=0, compact=True):
        """Run one transfer. Each member is a profile id, an email, and optionally a phone and fields."""
        self.now += timedelta(hours=hours_later)
        rows = pl.DataFrame([(*row, None, None)[:4] for row in members], schema=MEMBER_COLUMNS, orient="row")
        transfer = Transfer(self.ledger, self.adapter, lambda: self.now)
        transfer.sync_members(rows)
        if compact:
            transfer.ledger.compact()
        return transfer

    def sync_until_final(self, *members):
        """Run transfers over as many days as the slowest destination may need."""
        for _ in range(5):
            self.sync_members(*members, hours_later=25)
            self.server.run_jobs()

    def encode_members(self, *members):
        """Return the values that the server is expected to store for `members`."""
        return {value for row in members for value in self.server.encode_member(*(*row, None)[1:3])}

    @property
    def ledger(self):
        return Ledger(self.directory, "test")

    @property
    def states(self):
        return count_states(self.ledger.entries)


@pytest.fixture
def create_harness(tmp_path, start_server):
    with RetryingClient(RetryPolicy(max_attempts=3, initial_backoff=0)) as client:
        yield lambda type_: TransferHarness(tmp_path, start_server(type_), client)
