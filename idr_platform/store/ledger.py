"""The sync ledger of one target: a Parquet file, plus the later changes in the journal.

Writers must hold the sync lock. Readers take no lock.
"""

import io
from pathlib import Path

import polars as pl

from idr_platform.core.ledger_entries import ENTRY_COLUMNS, to_entries
from idr_platform.store.errors import DamagedStoreError
from idr_platform.store.journal.connection import open_journal, truncate_write_ahead_log
from idr_platform.store.journal.sync_state import (
    DeletionQueueRepository,
    LedgerBatchRepository,
    SyncTargetRepository,
)
from idr_platform.store.paths import StorePaths
from idr_platform.store.protected_files import (
    delete_protected_file,
    read_protected_file,
    write_protected_file,
)


class Ledger:
    """The entries of the target `target_key`. Raises DamagedStoreError if its file is missing or corrupt."""

    def __init__(self, directory: Path, target_key: str) -> None:
        self.directory, self.target_key = directory, target_key
        paths = StorePaths(directory)
        self._path = paths.get_ledger(target_key)
        # Read the journal first. If the file is compacted in between, these changes are only applied twice.
        with LedgerBatchRepository.open(directory) as repository:
            batches = repository.list_batches(target_key)
        self._unapplied_changes = [_decode_entries(batch, paths.journal) for batch in batches]
        self._is_compacted = not batches
        content = read_protected_file(directory, self._path)
        self._entries = (
            pl.DataFrame(schema=ENTRY_COLUMNS) if content is None else _decode_entries(content, self._path)
        )
        last_id = pl.concat([rows["entry"] for rows in (self._entries, *self._unapplied_changes)]).max()
        self._next_id = last_id + 1 if isinstance(last_id, int) else 0

    @property
    def entries(self) -> pl.DataFrame:
        """The current entries, with ENTRY_COLUMNS."""
        if self._unapplied_changes:
            changes = pl.concat(self._unapplied_changes).filter(pl.col("entry").is_last_distinct())
            unchanged = self._entries.filter(~pl.col("entry").is_in(changes["entry"].implode()))
            # A change with a null state is a deletion.
            self._entries = pl.concat([unchanged, changes.drop_nulls("state")])
            self._unapplied_changes = []
        return self._entries

    def assign_entry_ids(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return `rows` with unused ids in the `entry` column."""
        first_id, self._next_id = self._next_id, self._next_id + len(rows)
        return rows.with_columns(entry=pl.int_range(first_id, self._next_id, eager=True))

    def write_changes(self, *upserts: pl.DataFrame, drop: pl.DataFrame | None = None) -> None:
        """Delete the entries in `drop`, then store `upserts`, atomically and durably.

        Every frame needs the `entry` column, and `upserts` may have any of ENTRY_COLUMNS.
        """
        frames = upserts if drop is None else (drop.select("entry"), *upserts)
        changes = pl.concat(map(to_entries, frames))
        if changes.is_empty():
            return
        batch = _encode_entries(changes)
        with LedgerBatchRepository.open(self.directory) as repository:
            repository.add_batch(self.target_key, batch)
        self._unapplied_changes.append(changes)
        self._is_compacted = False

    def compact(self) -> None:
        """Move the journal's changes into the file. Afterwards, no deleted entry remains on disk."""
        if self._is_compacted:
            return
        write_protected_file(self.directory, self._path, _encode_entries(self.entries))
        with LedgerBatchRepository.open(self.directory) as repository:
            repository.delete_batches(self.target_key)
        truncate_write_ahead_log(self.directory)
        self._is_compacted = True


def delete_ledger(directory: Path, target_key: str) -> None:
    """Delete the ledger of `target_key`, and everything that the journal has about that target."""
    delete_protected_file(directory, StorePaths(directory).get_ledger(target_key))
    with open_journal(directory) as journal:
        LedgerBatchRepository(journal).delete_batches(target_key)
        DeletionQueueRepository(journal).clear_deletions(target_key)
        SyncTargetRepository(journal).delete_target(target_key)


def _encode_entries(entries: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    entries.write_parquet(buffer, compression="lz4", statistics=False)
    return buffer.getvalue()


def _decode_entries(content: bytes, path: Path) -> pl.DataFrame:
    """Parse Parquet `content` that was read from `path`. Batches and older files have no checksum."""
    try:
        return pl.read_parquet(io.BytesIO(content))
    except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError:
        raise DamagedStoreError.from_path(path, "has sync ledger entries that cannot be read") from None
