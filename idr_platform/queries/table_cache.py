"""Chooses the table files that a server keeps decoded in memory."""

from contextlib import suppress
from pathlib import Path

from idr_platform.store.file_cache import replace_cached_files
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table

# The tables that are filtered by a column that they are not sorted by.
CACHED_TABLES = (Table.RECORDS, Table.PROFILES, Table.GOLDEN_RECORD, Table.MEMBERSHIPS)


def cache_snapshot_tables(directory: Path, snapshot: Snapshot | None, max_records: int) -> None:
    """Cache `snapshot` if it has at most `max_records` records, and evict other files under `directory`."""
    paths: list[Path] = []
    # An erasure can delete the snapshot's files at any time.
    with suppress(FileNotFoundError):
        try:
            if snapshot and snapshot.count_rows(Table.RECORDS) <= max_records:
                paths = [path for table in CACHED_TABLES for path in snapshot.list_files(table)]
        finally:
            replace_cached_files(directory, paths)
