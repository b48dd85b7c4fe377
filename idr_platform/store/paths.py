"""The location of every file in a store."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class StorePaths:
    """The paths in the store `directory` of one brand and environment. They need not exist."""

    directory: Path

    @property
    def manifest(self) -> Path:
        """The list of retained snapshots and their files."""
        return self.directory / "manifest.json"

    @property
    def tables(self) -> Path:
        """The directory of the immutable Parquet files of all snapshots."""
        return self.directory / "tables"

    @property
    def journal(self) -> Path:
        """The SQLite database for state that is written outside runs."""
        return self.directory / "journal.sqlite"

    @property
    def journal_marker(self) -> Path:
        """An empty file that records that the journal was created, so that its deletion is detected."""
        return self.directory / "journal.created"

    @property
    def erasure_log(self) -> Path:
        """The keyed hashes of erased data subjects."""
        return self.directory / "erasures.jsonl"

    @property
    def erasure_key(self) -> Path:
        """The key of the hashes in the erasure log."""
        return self.directory / "erasure.key"

    @property
    def privacy_log(self) -> Path:
        """The store's own copy of the erasures and opt-outs that a restore replays."""
        return self.directory / "privacy.jsonl"

    @property
    def expiry(self) -> Path:
        """The retention cutoffs that were last applied."""
        return self.directory / "expiry.json"

    @property
    def warehouse_marker(self) -> Path:
        """The version that was last published to the warehouse."""
        return self.directory / "warehouse.mark"

    @property
    def heartbeat(self) -> Path:
        """The file that records when the Dagster daemon was last active."""
        return self.directory / "daemon.seen"

    @property
    def tokens(self) -> Path:
        """The server's tokens, which all brands of an environment share."""
        return self.directory.parent / "tokens.json"

    @property
    def admin_token(self) -> Path:
        """The secret of the token that the server creates for its first administrator."""
        return self.directory.parent / "admin.token"

    @property
    def ledgers(self) -> Path:
        """The directory of the destinations' ledgers."""
        return self.directory / "sync"

    @property
    def staging(self) -> Path:
        """The scratch directory for intermediate results."""
        return self.directory / "staging"

    @property
    def partitions(self) -> Path:
        """The scratch directory of a partitioned run."""
        return self.staging / "partitions"

    @property
    def scratch_tables(self) -> Path:
        """The scratch directory for the table files of a snapshot that is never published."""
        return self.staging / "candidate"

    @property
    def spill(self) -> Path:
        """The scratch directory for DuckDB queries that exceed memory."""
        return self.directory / "spill"

    @property
    def writer_lock(self) -> Path:
        """The lock for the manifest and the table files."""
        return self.directory / "writer.lock"

    @property
    def sync_lock(self) -> Path:
        """The lock for the ledgers."""
        return self.ledgers / "writer.lock"

    @property
    def erasure_key_lock(self) -> Path:
        """The lock for creating the erasure key."""
        return self.directory / "erasure.lock"

    @property
    def privacy_log_lock(self) -> Path:
        """The lock for the privacy log."""
        return self.directory / "log" / "writer.lock"

    @property
    def scratch_directories(self) -> tuple[Path, ...]:
        """The directories that can contain personal data but no state."""
        return self.staging, self.spill

    def get_table_file(self, file_name: str) -> Path:
        return self.tables / file_name

    def get_ledger(self, target_key: str) -> Path:
        return self.ledgers / f"{target_key}.parquet"

    def list_ledgers(self) -> list[Path]:
        """Return the ledger files that exist, sorted."""
        return sorted(self.ledgers.glob("*.parquet"))

    def list_protected_files(self) -> list[Path]:
        """Return the existing files whose checksums the journal records."""
        candidates = (self.erasure_log, self.erasure_key, self.expiry)
        return [*filter(Path.exists, candidates), *self.list_ledgers()]

    def has_journal_dependents(self) -> bool:
        """Return whether any file exists that is written only after the journal has been created."""
        dependents = (self.journal_marker, self.manifest, self.erasure_log, self.privacy_log, self.expiry)
        return any(map(Path.exists, dependents)) or any(self.tables.glob("*")) or bool(self.list_ledgers())
