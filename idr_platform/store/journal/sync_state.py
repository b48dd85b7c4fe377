"""The journal tables of sync. A target key identifies the location that a destination points to."""

from collections.abc import Iterable
from typing import NamedTuple

from idr_platform.store.journal.repository import Repository
from idr_platform.store.journal.schema import JournalTable


class TargetRow(NamedTuple):
    """One row of `sync_targets`."""

    key: str
    name: str
    destination_json: str
    audience_json: str
    approved_fingerprint: str | None
    synced_at: str | None
    snapshot_number: int | None
    error: str | None
    hold_reason: str | None


class SyncTargetRepository(Repository):
    """Every target that may have members, with its settings and the result of its last sync."""

    table = JournalTable.SYNC_TARGETS

    def list_targets(self) -> list[TargetRow]:
        """Return all targets, sorted by name and key."""
        self.verify_integrity()
        rows = self._connection.execute("SELECT * FROM sync_targets ORDER BY name, target")
        return [TargetRow(*row) for row in rows]

    def upsert_target(
        self, key: str, name: str, destination_json: str, audience_json: str, approved_fingerprint: str
    ) -> None:
        """Store the settings of the target `key`. The result of its last sync is kept."""
        self._connection.execute(
            """INSERT INTO sync_targets (target, name, destination, audience, approved) VALUES (?, ?, ?, ?, ?)
            ON CONFLICT DO UPDATE SET name = excluded.name, destination = excluded.destination,
                audience = excluded.audience, approved = excluded.approved""",
            (key, name, destination_json, audience_json, approved_fingerprint),
        )

    def approve_settings(self, key: str, fingerprint: str) -> None:
        """Allow the target `key` to be synced under the settings with `fingerprint`."""
        query = "UPDATE sync_targets SET approved = ?, waiting = NULL WHERE target = ?"
        self._connection.execute(query, (fingerprint, key))

    def record_result(self, key: str, *, error: str | None, hold_reason: str | None) -> None:
        query = "UPDATE sync_targets SET error = ?, waiting = ? WHERE target = ?"
        self._connection.execute(query, (error, hold_reason, key))

    def mark_synced(self, key: str, synced_at: str, snapshot_number: int) -> None:
        query = "UPDATE sync_targets SET synced = ?, snapshot = ? WHERE target = ?"
        self._connection.execute(query, (synced_at, snapshot_number, key))

    def delete_target(self, key: str) -> None:
        self._connection.execute("DELETE FROM sync_targets WHERE target = ?", (key,))


class LedgerBatchRepository(Repository):
    """Changed ledger entries, encoded as Parquet, that are not in the ledger file yet."""

    table = JournalTable.SYNC_BATCHES

    def list_batches(self, target_key: str) -> list[bytes]:
        """Return the batches of `target_key`, oldest first."""
        query = "SELECT entries FROM sync_batches WHERE target = ? ORDER BY number"
        return [batch for (batch,) in self._connection.execute(query, (target_key,))]

    def add_batch(self, target_key: str, batch: bytes) -> None:
        query = "INSERT INTO sync_batches (target, entries) VALUES (?, ?)"
        self._connection.execute(query, (target_key, batch))

    def delete_batches(self, target_key: str) -> None:
        self._connection.execute("DELETE FROM sync_batches WHERE target = ?", (target_key,))


class SyncPauseRepository(Repository):
    """The reasons why all destinations await approval."""

    table = JournalTable.SYNC_PAUSE

    def get_latest_reason(self) -> str | None:
        row = self._connection.execute("SELECT reason FROM sync_pause ORDER BY rowid DESC").fetchone()
        return row["reason"] if row else None

    def add_reason(self, reason: str) -> None:
        self._connection.execute("INSERT INTO sync_pause VALUES (?)", (reason,))

    def clear_reasons(self) -> None:
        self._connection.execute("DELETE FROM sync_pause")


class ErasedProfileRepository(Repository):
    """The queue of erased profiles whose ledger entries must be removed."""

    table = JournalTable.SYNC_ERASED

    def list_profiles(self) -> dict[int, str]:
        """Return the profile ids by queue number."""
        self.verify_integrity()
        return dict(map(tuple, self._connection.execute("SELECT number, profile_id FROM sync_erased")))

    def add_profiles(self, profile_ids: Iterable[str]) -> None:
        self._connection.executemany("INSERT INTO sync_erased (profile_id) VALUES (?)", zip(profile_ids))

    def delete_profiles(self, queue_numbers: Iterable[int]) -> None:
        self._connection.executemany("DELETE FROM sync_erased WHERE number = ?", zip(queue_numbers))


class DeletionQueueRepository(Repository):
    """The addresses whose data a destination must be asked to delete."""

    table = JournalTable.SYNC_DELETIONS

    def list_deletions(self, target_key: str) -> list[tuple[str, str]]:
        """Return the type and value of each address that is queued for `target_key`."""
        self.verify_integrity()
        rows = self._connection.execute(
            "SELECT type, value FROM sync_deletions WHERE target = ?", (target_key,)
        )
        return [(type_, value) for type_, value in rows]

    def add_deletion(self, target_key: str, type_: str, value: str) -> None:
        query = "INSERT OR IGNORE INTO sync_deletions VALUES (?, ?, ?)"
        self._connection.execute(query, (target_key, type_, value))

    def remove_deletion(self, target_key: str, type_: str, value: str) -> None:
        query = "DELETE FROM sync_deletions WHERE target = ? AND type = ? AND value = ?"
        self._connection.execute(query, (target_key, type_, value))

    def clear_deletions(self, target_key: str) -> None:
        self._connection.execute("DELETE FROM sync_deletions WHERE target = ?", (target_key,))
