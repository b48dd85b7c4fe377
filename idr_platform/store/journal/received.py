"""Payloads that were received over HTTP or entered manually. The journal keeps them for runs to read."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import batched, chain, starmap
from pathlib import Path
from typing import NamedTuple

from idr_platform.store.errors import DamagedStoreError
from idr_platform.store.journal.connection import has_journal
from idr_platform.store.journal.repository import Repository
from idr_platform.store.journal.schema import JournalTable
from idr_platform.store.paths import StorePaths

INSERT_BATCH_SIZE = 2_000  # within SQLite's limit on parameters
DELETE_BATCH_SIZE = 2_000  # small enough that new events do not wait long for the journal's write lock


class Message(NamedTuple):
    id: str  # a second message of the same source with this id is a duplicate
    payload: str


class Month(NamedTuple):
    """A source's payloads of one month: positions above `after`, up to and including `last`."""

    name: str  # YYYY-MM
    after: int
    last: int


class ReceivedRepository(Repository):
    """The payloads, and their index by month in `received_months`."""

    table = JournalTable.RECEIVED

    def add_messages(self, source: str, messages: Iterable[Message]) -> None:
        """Append `messages` to `source`, skipping duplicates."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        inserted_count = 0
        # `executemany` reacquires the GIL after each row, which is slow in a busy server.
        for batch in batched(messages, INSERT_BATCH_SIZE, strict=False):
            inserted_count += self._connection.execute(
                f"""INSERT OR IGNORE INTO received (source, time, message_id, payload)
                SELECT ?, ?, * FROM (VALUES {", ".join(["(?, ?)"] * len(batch))})""",
                (source, now, *chain.from_iterable(batch)),
            ).rowcount
        if inserted_count:
            # `max` keeps the months in position order even if the clock is set back.
            self._connection.execute(
                """REPLACE INTO received_months
                SELECT :source, max(:month, coalesce(max(month), '')), last_insert_rowid()
                FROM received_months WHERE source = :source""",
                {"source": source, "month": now[:7]},
            )

    def read_payloads(self, source: str, after: int, last: int, limit: int = -1) -> list[tuple[int, str]]:
        """Return (position, payload) for positions above `after` up to `last`, oldest first."""
        cursor = self._connection.cursor()
        cursor.row_factory = None
        return cursor.execute(
            """SELECT position, payload FROM received WHERE source = ? AND position > ? AND position <= ?
            ORDER BY position LIMIT ?""",
            (source, after, last, limit),
        ).fetchall()

    def list_messages(self, source: str) -> Iterator[Message]:
        """Iterate over the messages of `source`, oldest first. Consume it before the transaction ends."""
        query = "SELECT message_id, payload FROM received WHERE source = ? ORDER BY position"
        return starmap(Message, self._connection.execute(query, (source,)))

    def list_months(self) -> dict[str, list[Month]]:
        """Return the months of each source, oldest first."""
        months_by_source: dict[str, list[Month]] = {}
        query = "SELECT source, month, last FROM received_months ORDER BY source, month"
        for source, name, last in self._connection.execute(query):
            months = months_by_source.setdefault(source, [])
            months.append(Month(name, months[-1].last if months else 0, last))
        return months_by_source

    def delete_batch(self, source: str, after: int, last: int) -> int:
        """Delete up to DELETE_BATCH_SIZE payloads after `after` up to `last`, and return the count."""
        return self._connection.execute(
            """DELETE FROM received WHERE position IN (
                SELECT position FROM received WHERE source = ? AND position > ? AND position <= ?
                ORDER BY position LIMIT ?)""",
            (source, after, last, DELETE_BATCH_SIZE),
        ).rowcount

    def delete_positions(self, positions: Iterable[int]) -> None:
        self._connection.executemany("DELETE FROM received WHERE position = ?", zip(positions))

    def delete_older_than(self, source: str, time: datetime) -> None:
        """Delete the payloads that `source` received before `time`, which must be in UTC."""
        query = "DELETE FROM received WHERE source = ? AND time < ?"
        self._connection.execute(query, (source, time.isoformat(timespec="seconds")))

    def copy_missing_from(self, other: ReceivedRepository) -> None:
        """Insert the payloads that only `other`, an earlier copy of this journal, still has."""
        rows = other._connection.execute("SELECT * FROM received")
        self._connection.executemany("INSERT OR IGNORE INTO received VALUES (?, ?, ?, ?, ?)", rows)


class CollectorRepository(Repository):
    """Whether the brand accepts tracking events, and their default region."""

    table = JournalTable.COLLECTOR

    def enable_collector(self, region: str) -> None:
        """Record that the brand accepts tracking events. Only the first call sets `region`."""
        self._connection.execute("INSERT OR IGNORE INTO collector VALUES (1, ?)", (region,))

    def get_region(self) -> str | None:
        """Return the region, or None if the collector was never enabled."""
        return next((region for (region,) in self._connection.execute("SELECT region FROM collector")), None)


def read_collector_region(directory: Path) -> str | None:
    """Return the collector's region, or None if it was never enabled. Creates no store.

    A missing or damaged journal also gives None, because `idr restore` must be able to load the settings.
    """
    if StorePaths(directory).journal.exists():
        with suppress(DamagedStoreError), CollectorRepository.open(directory) as collector:
            return collector.get_region()
    return None


def list_received_months(directory: Path) -> dict[str, list[Month]]:
    """Return the months of each source, oldest first. Creates no store."""
    if not has_journal(directory):
        return {}
    with ReceivedRepository.open(directory) as received:
        return received.list_months()
