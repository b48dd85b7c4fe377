"""Reads and writes the mutable files whose checksums the journal records, such as ledgers.

A file and the journal cannot change in one transaction. A write therefore first adds the new checksum to the
accepted ones, then replaces the file, and then removes the old checksum. A crash leaves an accepted version.

A writer must hold the file's lock, and must not have a journal transaction open.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from idr_platform.core.atomic_files import delete_temporary_files, fsync_paths, write_atomically
from idr_platform.core.directories import create_private_directory
from idr_platform.core.file_versions import get_file_version
from idr_platform.store.checksums import CHECKSUM_MISMATCH, compute_checksum
from idr_platform.store.errors import DamagedStoreError
from idr_platform.store.journal.connection import has_journal
from idr_platform.store.journal.protected_files import ProtectedFileRepository
from idr_platform.store.paths import StorePaths

ABSENT = "absent"  # the checksum of a file that does not exist


def read_protected_file(directory: Path, path: Path) -> bytes | None:
    """Return the content of `path` in the store `directory`, or None if it was never written. Takes no lock.

    Raises DamagedStoreError if the file was deleted or changed.
    """
    while True:
        version = get_file_version(path)
        try:
            content = path.read_bytes()
        except FileNotFoundError:
            content = None
        if not has_journal(directory):
            return content
        with ProtectedFileRepository.open(directory) as repository:
            accepted = repository.get_checksums(path)
        if not accepted or (ABSENT if content is None else compute_checksum(content)) in accepted:
            return content
        # A changed version means that a concurrent writer replaced the file, so it is read again.
        if version == get_file_version(path):
            raise DamagedStoreError.from_path(path, "is missing" if content is None else CHECKSUM_MISMATCH)


def write_protected_file(directory: Path, path: Path, content: str | bytes) -> None:
    """Replace `path` in the store `directory` atomically, and record its checksum."""
    encoded = content.encode() if isinstance(content, str) else content
    with _record_change(directory, path, compute_checksum(encoded)):
        create_private_directory(path.parent)
        write_atomically(path, encoded, delete_orphans=True)


def delete_protected_file(directory: Path, path: Path) -> None:
    """Delete `path` in the store `directory`, if it exists, and its recorded checksum."""
    with _record_change(directory, path, ABSENT):
        delete_temporary_files(path)
        if path.exists():
            path.unlink()
            fsync_paths(path.parent)


def register_protected_files(directory: Path) -> None:
    """Record the protected files as they are now, and forget those that do not exist. Only for a restore."""
    paths = StorePaths(directory)
    with ProtectedFileRepository.open(directory, immediate=True) as repository:
        for path in repository.list_paths():
            if path != paths.manifest:
                repository.delete_checksums(path)
        for path in paths.list_protected_files():
            repository.add_checksum(path, compute_checksum(path.read_bytes()))


@contextmanager
def _record_change(directory: Path, path: Path, checksum: str) -> Iterator[None]:
    """Accept both the old state of `path` and `checksum` during the block, and only `checksum` after it."""
    with ProtectedFileRepository.open(directory, immediate=True) as repository:
        if not repository.get_checksums(path):
            repository.add_checksum(path, compute_checksum(path.read_bytes()) if path.exists() else ABSENT)
        repository.add_checksum(path, checksum)
    yield
    with ProtectedFileRepository.open(directory) as repository:
        repository.delete_checksums(path)
        if checksum != ABSENT:
            repository.add_checksum(path, checksum)
