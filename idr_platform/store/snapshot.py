"""The snapshot reader. Readers take no lock."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from idr_platform.core.file_versions import FileVersion, get_file_version
from idr_platform.errors import IdrError
from idr_platform.store.checksums import FileChecksum, verify_table_file
from idr_platform.store.errors import DamagedStoreError, StaleSnapshotError
from idr_platform.store.file_cache import get_cached_file
from idr_platform.store.manifest_file import (
    STORE_FORMAT,
    ManifestDocument,
    SnapshotEntry,
    encode_document,
    read_document,
)
from idr_platform.store.paths import StorePaths
from idr_platform.store.state import SnapshotState
from idr_platform.store.tables import Table, TableFiles

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Snapshot:
    """The tables and state of one run. Its files are immutable."""

    directory: Path
    number: int
    created: str
    tables: dict[Table, TableFiles]
    state: SnapshotState
    # By file name. A file that no manifest lists yet has no entry.
    checksums: Mapping[str, FileChecksum] = field(
        default_factory=dict, compare=False, repr=False, kw_only=True
    )

    @property
    def file_names(self) -> set[str]:
        return {name for files in self.tables.values() for name in files}

    def get_reference_time(self) -> datetime:
        """Return the time from which the windows of traits are measured back."""
        return datetime.now(UTC)

    def replace_state(self, **fields: Any) -> Snapshot:
        """Return a copy in which the given fields of `state` are replaced."""
        return replace(self, state=replace(self.state, **fields))

    def has_table(self, table: Table) -> bool:
        return bool(self.tables.get(table))

    def count_rows(self, table: Table) -> int:
        """Return the number of rows in the files of `table`, including superseded rows."""
        return sum(self.tables.get(table, {}).values())

    def list_files(self, table: Table) -> list[Path]:
        """Return the verified files of `table`, oldest first."""
        return [self.verify_file(name) for name in self.tables[table]]

    def list_all_files(self) -> list[Path]:
        """Return the verified files of every table."""
        return [path for table in self.tables for path in self.list_files(table)]

    def verify_file(self, file_name: str, *, force: bool = False) -> Path:
        """Verify a table file as `verify_table_file` does, and return its path.

        Raises StaleSnapshotError if a later write deleted it, and DamagedStoreError for any other problem.
        """
        path = StorePaths(self.directory).get_table_file(file_name)
        try:
            verify_table_file(path, self.checksums.get(file_name), force=force)
        except FileNotFoundError:
            if file_name in read_manifest(self.directory).file_names:
                raise DamagedStoreError.from_path(path, "is missing") from None
            raise StaleSnapshotError(
                f"Snapshot {self.number} is stale: a later write to the store deleted its files. Try again."
            ) from None
        return path

    def scan_table(self, table: Table, record_ids: pl.Series | None = None) -> pl.LazyFrame:
        """Return the live rows of `table`, with all of its stored columns, in no particular order.

        `record_ids` is a hint from a caller that filters for those ids: rows with other ids may be omitted.
        """
        import polars as pl

        rows = pl.concat([self._scan_file(name, record_ids) for name in self.tables[table]], how="diagonal")
        if (
            table != Table.SUPERSEDED
            and self.has_table(Table.SUPERSEDED)
            and "component" in rows.collect_schema()
        ):
            return rows.join(self.scan_table(Table.SUPERSEDED), on="component", how="anti")
        return rows

    def _scan_file(self, file_name: str, record_ids: pl.Series | None) -> pl.LazyFrame:
        import polars as pl

        if cached_file := get_cached_file(StorePaths(self.directory).get_table_file(file_name)):
            return cached_file.scan_rows(record_ids)
        return pl.scan_parquet(self.verify_file(file_name), glob=False)


@dataclass
class Manifest:
    """The retained snapshots, by number, and their roles."""

    snapshots: dict[int, Snapshot] = field(default_factory=dict)
    current: int | None = None  # served to readers
    newest: int | None = None  # the base of the next run; differs from `current` after a rollback
    held: int | None = None  # complete, and waiting for approval

    @property
    def file_names(self) -> set[str]:
        return {name for snapshot in self.snapshots.values() for name in snapshot.file_names}

    @property
    def checksums(self) -> dict[str, FileChecksum]:
        """The recorded checksums of the snapshots' files, by file name."""
        return {
            name: snapshot.checksums[name]
            for snapshot in self.snapshots.values()
            for files in snapshot.tables.values()
            for name in files
            if name in snapshot.checksums
        }

    @property
    def active_snapshots(self) -> list[Snapshot]:
        """The current, newest and held snapshots. The others are retained only for rollback."""
        numbers = (self.current, self.newest, self.held)
        return [snapshot for number, snapshot in self.snapshots.items() if number in numbers]

    def index_files(self) -> dict[str, Snapshot]:
        """Return one snapshot that lists each table file, by file name."""
        return {
            name: snapshot for snapshot in self.snapshots.values() for name in sorted(snapshot.file_names)
        }

    def get_snapshot(self, number: int | None) -> Snapshot | None:
        return None if number is None else self.snapshots[number]


def read_manifest(directory: Path) -> Manifest:
    """Read the manifest, which is empty before the first run. Raises DamagedStoreError if it was lost."""
    document = read_document(directory)
    if document is None:
        return Manifest()
    snapshots = {
        entry.number: Snapshot(
            directory, entry.number, entry.created, entry.tables, entry.state, checksums=document.files
        )
        for entry in document.snapshots
    }
    return Manifest(snapshots, document.current, document.newest, document.held)


def encode_manifest(manifest: Manifest) -> bytes:
    """Return the content of `manifest.json` for `manifest`."""
    entries = [
        SnapshotEntry(snapshot.number, snapshot.created, snapshot.tables, snapshot.state)
        for snapshot in manifest.snapshots.values()
    ]
    roles = manifest.current, manifest.newest, manifest.held
    return encode_document(ManifestDocument(STORE_FORMAT, entries, *roles, files=manifest.checksums))


def get_manifest_version(directory: Path) -> FileVersion | None:
    """Return a value that changes whenever the manifest is written, or None if there is no manifest."""
    return get_file_version(StorePaths(directory).manifest)


def read_current_snapshot(directory: Path) -> Snapshot:
    """Return the snapshot that is being served. Raises IdrError if there is none."""
    manifest = read_manifest(directory)
    if manifest.current is None:
        raise IdrError("Nothing is published yet. Run `idr run` first.")
    return manifest.snapshots[manifest.current]


def read_newest_snapshot(directory: Path) -> Snapshot | None:
    """Return the published snapshot with the newest evidence and ids, or None before the first run."""
    manifest = read_manifest(directory)
    return manifest.get_snapshot(manifest.newest)


def read_held_snapshot(directory: Path) -> Snapshot | None:
    """Return the snapshot that is waiting for approval, if any."""
    manifest = read_manifest(directory)
    return manifest.get_snapshot(manifest.held)
