"""Combines an unpacked backup with what remains of a store: the journal, the ledgers and the erasure log.

Any file of the existing store may be missing or damaged.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from idr_platform.core.atomic_files import write_atomically
from idr_platform.core.directories import create_private_directory
from idr_platform.errors import IdrError
from idr_platform.store.checksums import compute_checksum
from idr_platform.store.erasure_log import Erasure, encode_erasures, read_erasure_log
from idr_platform.store.errors import DamagedStoreError
from idr_platform.store.journal.connection import (
    copy_journal,
    delete_journal,
    is_journal_intact,
    open_journal,
)
from idr_platform.store.journal.erasures import ErasureRepository
from idr_platform.store.journal.opt_outs import OptOutRepository
from idr_platform.store.journal.protected_files import ProtectedFileRepository
from idr_platform.store.journal.received import ReceivedRepository
from idr_platform.store.paths import StorePaths
from idr_platform.store.privacy_log import read_privacy_log
from idr_platform.store.protected_files import (
    delete_protected_file,
    read_protected_file,
    write_protected_file,
)


@dataclass(frozen=True)
class StoreRemains:
    """The state that is still readable in the directory that a backup is restored into."""

    directory: Path
    has_intact_journal: bool
    is_same_store: bool  # the journal is intact, and belongs to the store that was backed up
    erasures: list[Erasure]
    lost_erasure_ids: set[str]  # the journal lists them, but the erasure log cannot be read
    has_intact_erasure_log: bool


def has_manifest(directory: Path) -> bool:
    return StorePaths(directory).manifest.exists()


def inspect_remains(directory: Path, backup_key: str) -> StoreRemains:
    """Inspect the store in `directory`, which need not exist. `backup_key` identifies the backed-up store."""
    paths, erasures = StorePaths(directory), list[Erasure]()
    if not is_journal_intact(directory):
        with suppress(FileNotFoundError, IdrError):
            erasures = read_privacy_log(paths.erasure_log).erasures
        return StoreRemains(directory, False, False, erasures, set(), has_intact_erasure_log=False)

    with open_journal(directory) as journal:
        # The journal's checksum identifies the key even if the key file is lost.
        key_checksums = ProtectedFileRepository(journal).get_checksums(paths.erasure_key)
        finished_ids = ErasureRepository(journal).list_finished_ids()
    is_same_store = compute_checksum(backup_key.encode()) in key_checksums
    try:
        return StoreRemains(directory, True, is_same_store, read_erasure_log(directory), set(), True)
    except DamagedStoreError:
        return StoreRemains(directory, True, is_same_store, [], finished_ids, has_intact_erasure_log=False)


def install_state(remains: StoreRemains, backup_directory: Path, erasures: list[Erasure]) -> list[Path]:
    """Install everything except the snapshots, with `erasures` as the erasure log.

    The caller must hold the writer lock and the sync lock. Returns the store's damaged ledgers, which were
    replaced by the backup's.
    """
    StorePaths(remains.directory).warehouse_marker.unlink(missing_ok=True)
    if erasures:
        write_protected_file(
            backup_directory, StorePaths(backup_directory).erasure_log, encode_erasures(erasures)
        )
    if remains.is_same_store:
        return _merge_into_journal(remains.directory, backup_directory)
    _replace_journal(remains, backup_directory)
    return []


def _merge_into_journal(directory: Path, backup_directory: Path) -> list[Path]:
    """Keep the store's journal and intact ledgers, which are newer. Return the damaged ledgers."""
    paths = StorePaths(directory)
    with ProtectedFileRepository.open(directory) as protected_files:
        ledgers = [path for path in protected_files.list_paths() if path.parent == paths.ledgers]
    damaged_ledgers = [path for path in ledgers if not _is_intact(directory, path)]
    for path in (paths.erasure_key, paths.erasure_log, paths.expiry, *damaged_ledgers):
        source_path = backup_directory / path.relative_to(directory)
        if source_path.exists():
            write_protected_file(directory, path, source_path.read_bytes())
        else:
            delete_protected_file(directory, path)

    with open_journal(backup_directory) as backup, open_journal(directory, immediate=True) as journal:
        # The backup's snapshots and payloads still contain the subjects of later erasures.
        repository = ErasureRepository(journal)
        repository.clear_progress(
            repository.list_finished_ids() - ErasureRepository(backup).list_finished_ids()
        )
        # These were deleted after a snapshot that the restore discards had read them.
        ReceivedRepository(journal).copy_missing_from(ReceivedRepository(backup))
    return damaged_ledgers


def _replace_journal(remains: StoreRemains, backup_directory: Path) -> None:
    """Replace the journal and the protected files with the backup's."""
    directory = remains.directory
    if remains.has_intact_journal:
        # A server that started before the restore has acknowledged these payloads and opt-outs.
        with open_journal(directory) as journal, open_journal(backup_directory) as backup:
            received = ReceivedRepository(journal)
            for source in received.list_months():
                ReceivedRepository(backup).add_messages(source, received.list_messages(source))
            OptOutRepository(backup).add_withdrawals(OptOutRepository(journal).list_withdrawals())
    else:
        delete_journal(directory)
    restored_paths = set()
    for source_path in StorePaths(backup_directory).list_protected_files():
        restored_paths.add(path := directory / source_path.relative_to(backup_directory))
        create_private_directory(path.parent)
        write_atomically(path, source_path.read_bytes())
    for path in set(StorePaths(directory).list_protected_files()) - restored_paths:
        path.unlink()
    # Last, so that the backup's payloads are never in a store whose log lacks a later erasure.
    copy_journal(backup_directory, directory)


def _is_intact(directory: Path, path: Path) -> bool:
    try:
        read_protected_file(directory, path)
    except DamagedStoreError:
        return False
    return True
