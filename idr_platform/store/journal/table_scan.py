"""Schema-independent access to the journal tables that have no erasure rule of their own."""

from collections.abc import Iterable
from typing import Any

from idr_platform.store.journal.connection import Journal
from idr_platform.store.journal.schema import JournalTable

# Erasure has specific rules for these. Sync must keep what it sent until the destination confirms a removal.
EXCLUDED_PREFIXES = (
    JournalTable.DECISIONS,
    JournalTable.RECEIVED,
    JournalTable.OPT_OUTS,
    JournalTable.ERASURES,
    JournalTable.PROTECTED_FILES,
    "sync_",
    "sqlite_",
)


class TableScanner:
    """Discovers tables at run time, so that erasure covers a new table without a code change."""

    def __init__(self, journal: Journal) -> None:
        self._connection = journal.connection

    def list_tables(self) -> list[str]:
        rows = self._connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        return [name for (name,) in rows if not name.startswith(EXCLUDED_PREFIXES)]

    def read_rows(self, table: str) -> dict[int, dict[str, Any]]:
        """Return the rows of `table` by row id."""
        rows = map(dict, self._connection.execute(f'SELECT rowid AS "$row", * FROM "{table}"'))
        return {row.pop("$row"): row for row in rows}

    def delete_rows(self, table: str, row_ids: Iterable[int]) -> None:
        self._connection.executemany(f'DELETE FROM "{table}" WHERE rowid = ?', zip(row_ids))
