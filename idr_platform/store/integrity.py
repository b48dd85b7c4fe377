"""Verifies a whole store: the manifest, the table files, the journal and the protected files."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from idr_platform.store.errors import DamagedStoreError, StaleSnapshotError
from idr_platform.store.journal.connection import has_journal, open_journal
from idr_platform.store.journal.protected_files import ProtectedFileRepository
from idr_platform.store.journal.schema import VERIFIED_TABLES
from idr_platform.store.paths import StorePaths
from idr_platform.store.protected_files import read_protected_file
from idr_platform.store.snapshot import Manifest, read_manifest

MAX_REPORTED_FILES = 5


def has_store(directory: Path) -> bool:
    """Return whether `directory` contains any stored state, intact or not."""
    return has_journal(directory)


def verify_store(directory: Path, *, verify_checksums: bool = False, run_inputs_only: bool = False) -> None:
    """Raise DamagedStoreError if `find_store_damage` finds any."""
    messages = find_store_damage(
        directory, verify_checksums=verify_checksums, run_inputs_only=run_inputs_only
    )
    if omitted_count := len(messages[MAX_REPORTED_FILES:]):
        messages[MAX_REPORTED_FILES:] = [f"{omitted_count:,} more files are missing or damaged."]
    if messages:
        raise DamagedStoreError("\n".join(messages))


def find_store_damage(
    directory: Path, *, verify_checksums: bool = False, run_inputs_only: bool = False
) -> list[str]:
    """Return one message for each missing or damaged file of the store in `directory`. Takes no lock.

    By default, a table file is hashed only if its ctime changed, and the journal's large tables are skipped.
    `verify_checksums` reads everything. `run_inputs_only` skips the files that a run does not read: ledgers,
    and snapshots that are retained only for rollback.
    """
    if not has_store(directory):
        return []
    paths, messages = StorePaths(directory), list[str]()

    manifest = Manifest()
    with _collect_damage(messages):
        manifest = read_manifest(directory)
    if run_inputs_only:
        manifest = Manifest({snapshot.number: snapshot for snapshot in manifest.active_snapshots})
    for file_name, snapshot in manifest.index_files().items():
        # A concurrent writer may delete the files of a snapshot that it discards.
        with _collect_damage(messages), suppress(StaleSnapshotError):
            snapshot.verify_file(file_name, force=verify_checksums)

    protected_paths = []
    with _collect_damage(messages), open_journal(directory) as journal:
        for table in [None] if verify_checksums else VERIFIED_TABLES:
            journal.verify_integrity(table)
        protected_paths = ProtectedFileRepository(journal).list_paths()
    for path in protected_paths:
        if path != paths.manifest and not (run_inputs_only and path.parent == paths.ledgers):
            with _collect_damage(messages):
                read_protected_file(directory, path)
    return list(dict.fromkeys(messages))


@contextmanager
def _collect_damage(messages: list[str]) -> Iterator[None]:
    """Append the message of a DamagedStoreError to `messages` instead of raising it."""
    try:
        yield
    except DamagedStoreError as error:
        messages.append(str(error))
