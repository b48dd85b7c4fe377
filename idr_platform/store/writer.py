"""The store's writer, which exists only while the writer lock is held."""

import shutil
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from idr_platform.core.atomic_files import fsync_paths, write_atomically
from idr_platform.core.directories import create_private_directory
from idr_platform.store.checksums import FileChecksum, get_cached_checksum, verify_table_file
from idr_platform.store.errors import DamagedStoreError
from idr_platform.store.integrity import verify_store
from idr_platform.store.journal.connection import open_journal
from idr_platform.store.journal.protected_files import ProtectedFileRepository
from idr_platform.store.locks import hold_lock
from idr_platform.store.paths import StorePaths
from idr_platform.store.snapshot import Manifest, Snapshot, encode_manifest, read_manifest
from idr_platform.store.tables import Table, TableFiles

if TYPE_CHECKING:
    from idr_platform.store.table_files import Rows, TableFileWriter

RETAINED_SNAPSHOT_COUNT = 5


@contextmanager
def open_writer(
    directory: Path, on_wait: Callable[[], object] | None = None, *, verify: bool = True
) -> Iterator[StoreWriter]:
    """Take the writer lock of the store in `directory`, and yield a writer that is valid within the block.

    `on_wait` is called once if another writer holds the lock. Raises DamagedStoreError if the store is
    damaged. Only a restore passes `verify=False`, which also leaves the store unmigrated.
    """
    with hold_lock(StorePaths(directory).writer_lock, on_wait):
        writer = StoreWriter(directory)
        try:
            if verify:
                writer._prepare_store()
            yield writer
        finally:
            writer._is_open = False


class StoreWriter:
    """The only way to write or delete table files or the manifest. Create it with `open_writer`.

    New table files are invisible to readers until a manifest lists them.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._is_open = True

    @property
    def _paths(self) -> StorePaths:
        """The store's paths. Every write needs them, so this is where a closed writer is refused."""
        if not self._is_open:
            raise RuntimeError("The StoreWriter was used after its `open_writer` block released the lock.")
        return StorePaths(self.directory)

    def create_file_writer(self) -> TableFileWriter:
        """Return a picklable writer of new table files, for tasks that end before this writer is closed."""
        # Imported here because a run with nothing to do must not import polars.
        from idr_platform.store.table_files import TableFileWriter

        return TableFileWriter(self._paths, self._paths.tables)

    @contextmanager
    def open_scratch_file_writer(self) -> Iterator[TableFileWriter]:
        """Yield a writer for an unpublished snapshot, whose files are deleted when the block ends."""
        directory = self._paths.scratch_tables
        shutil.rmtree(directory, ignore_errors=True)
        try:
            yield replace(self.create_file_writer(), output_directory=directory)
        finally:
            shutil.rmtree(directory, ignore_errors=True)

    def write_table_file(self, table: Table, rows: Rows) -> TableFiles:
        """Write `rows` durably, and return the manifest entries of the new files."""
        return self.create_file_writer().write_table_file(table, rows)

    def write_tables(
        self,
        snapshot: Snapshot,
        *,
        added: Mapping[Table, Rows] | None = None,
        replaced: Mapping[Table, Rows] | None = None,
    ) -> Snapshot:
        """Return `snapshot` with the `added` rows appended and the `replaced` tables overwritten."""
        return self.create_file_writer().write_tables(snapshot, added or {}, replaced or {})

    def compact_tables(self, snapshot: Snapshot, live_record_count: int) -> Snapshot:
        """Return `snapshot` with small files merged and, if there are many, superseded rows dropped."""
        return self.create_file_writer().compact_tables(snapshot, live_record_count)

    def drop_superseded_rows(self, snapshot: Snapshot) -> Snapshot:
        """Return `snapshot` with files that contain only live rows."""
        return self.create_file_writer().drop_superseded_rows(snapshot)

    def publish_snapshot(self, snapshot: Snapshot, retained_count: int = RETAINED_SNAPSHOT_COUNT) -> None:
        """Serve `snapshot`, discard any held snapshot, and retain the last `retained_count` snapshots."""
        manifest = self._read_manifest_with(snapshot)
        manifest.current = manifest.newest = snapshot.number
        manifest.snapshots = dict(sorted(manifest.snapshots.items())[-retained_count:])
        self.write_manifest(manifest)

    def hold_snapshot(self, snapshot: Snapshot) -> None:
        """Store `snapshot` without serving it, and discard any other held snapshot."""
        manifest = self._read_manifest_with(snapshot)
        manifest.held = snapshot.number
        self.write_manifest(manifest)

    def write_manifest(self, manifest: Manifest) -> None:
        """Replace the manifest atomically, then delete the table files that it does not list.

        Raises DamagedStoreError, and changes nothing, if a file that is served or replaced is damaged.
        """
        previous = read_manifest(self.directory)
        _verify_replaced_files(previous, manifest)
        self._commit_manifest(manifest, previous.checksums)

    def install_snapshots(self, source_directory: Path, manifest: Manifest) -> None:
        """Replace all snapshots with those of `manifest`, moving their files from `source_directory`.

        The previous manifest is not read, so it may be missing or damaged.
        """
        source_paths = [
            (file_name, replace(snapshot, directory=source_directory).verify_file(file_name, force=True))
            for file_name, snapshot in manifest.index_files().items()
        ]
        create_private_directory(self._paths.tables)
        for file_name, source_path in source_paths:
            fsync_paths(source_path.replace(self._paths.get_table_file(file_name)))
        self._commit_manifest(manifest, manifest.checksums)

    def delete_unreferenced_files(self) -> None:
        """Delete the table files that the manifest does not list, such as those of failed runs."""
        self._delete_files_except(read_manifest(self.directory).file_names)

    def delete_scratch_directories(self) -> None:
        """Delete staged results and query spill files, which can contain personal data."""
        for directory in self._paths.scratch_directories:
            with suppress(FileNotFoundError):
                shutil.rmtree(directory)

    def _prepare_store(self) -> None:
        """Verify the store, and record the checksums of a store that has none."""
        # The journal must exist before any table file does: table files without it mean that it was deleted.
        with open_journal(self.directory):
            verify_store(self.directory, run_inputs_only=True)
        manifest = read_manifest(self.directory)
        if manifest.snapshots and not manifest.checksums:
            self._commit_manifest(manifest, {})

    def _read_manifest_with(self, snapshot: Snapshot) -> Manifest:
        """Read the manifest, remove its held snapshot, and add `snapshot`."""
        manifest = read_manifest(self.directory)
        if manifest.held is not None:
            del manifest.snapshots[manifest.held]
            manifest.held = None
        manifest.snapshots[snapshot.number] = snapshot
        return manifest

    def _commit_manifest(self, manifest: Manifest, recorded: dict[str, FileChecksum]) -> None:
        checksums = self._update_checksums(manifest, recorded)
        snapshots = {
            number: replace(each, checksums=checksums) for number, each in manifest.snapshots.items()
        }
        fsync_paths(create_private_directory(self._paths.tables))
        content = encode_manifest(replace(manifest, snapshots=snapshots))
        write_atomically(self._paths.manifest, content, delete_orphans=True)
        # The snapshot is published by now. If the journal is full or busy, the next write registers it.
        with suppress(sqlite3.OperationalError), ProtectedFileRepository.open(self.directory) as repository:
            repository.register_manifest()
        self._delete_files_except(manifest.file_names)

    def _update_checksums(
        self, manifest: Manifest, recorded: dict[str, FileChecksum]
    ) -> dict[str, FileChecksum]:
        """Return the `recorded` checksums, verified, plus those of new files. No hash is overwritten."""
        active_names = {name for snapshot in manifest.active_snapshots for name in snapshot.file_names}
        checksums = dict(recorded)
        for name in manifest.file_names:
            path = self._paths.get_table_file(name)
            try:
                checksums[name] = verify_table_file(path, recorded.get(name)) or get_cached_checksum(path)
            except FileNotFoundError:
                if name in active_names:
                    raise DamagedStoreError.from_path(path, "is missing") from None
            except DamagedStoreError:
                # Damage to a snapshot that is retained only for rollback must not block new snapshots.
                if name in active_names:
                    raise
        return checksums

    def _delete_files_except(self, file_names: set[str]) -> None:
        for path in self._paths.tables.glob("*"):
            if path.name not in file_names:
                path.unlink()


def _verify_replaced_files(previous: Manifest, manifest: Manifest) -> None:
    """Verify the full content of each file that a new or rewritten snapshot replaces.

    Its rows may have been copied into a new file, where corruption would get a valid checksum. A ctime
    comparison is not enough here, because a storage fault does not change the ctime.
    """
    replaced: dict[str, Snapshot] = {}
    for number, snapshot in manifest.snapshots.items():
        origin_number = number if number in previous.snapshots else previous.newest
        if origin := previous.get_snapshot(origin_number):
            replaced |= dict.fromkeys(origin.file_names - snapshot.file_names, origin)
    for file_name, origin in replaced.items():
        origin.verify_file(file_name, force=True)
