"""Opens the journal, which stores what must be writable while a run holds the writer lock."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from idr_platform.core.directories import create_private_directory
from idr_platform.store.errors import DamagedStoreError
from idr_platform.store.journal.schema import JournalTable, migrate_schema
from idr_platform.store.paths import StorePaths

BUSY_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Journal:
    """One transaction on the journal of the store in `directory`. Only repositories use `connection`."""

    directory: Path
    connection: sqlite3.Connection

    def verify_integrity(self, table: JournalTable | None = None) -> None:
        """Raise DamagedStoreError if SQLite finds corruption in `table` or, by default, anywhere."""
        with _translate_schema_errors(path := StorePaths(self.directory).journal):
            (result,) = self.connection.execute(f"PRAGMA integrity_check({table or 1})").fetchone()
        if result != "ok":
            raise _build_damage_error(path)


@contextmanager
def open_journal(directory: Path, *, immediate: bool = False) -> Iterator[Journal]:
    """Yield a transaction that commits durably when the block ends, and rolls back if it raises.

    The transaction begins with the first write or, if `immediate`, at once, which excludes other writers from
    the whole block. The journal is created for a new store and migrated for an old one. Raises
    DamagedStoreError if it is damaged, or is missing from an existing store.
    """
    paths = StorePaths(create_private_directory(directory))
    _require_journal_file(paths)
    with _translate_corruption(paths.journal), closing(_connect_database(paths.journal)) as connection:
        connection.row_factory = sqlite3.Row
        connection.execute("PRAGMA synchronous = FULL")
        # An erased value must not remain in a free page.
        connection.execute("PRAGMA secure_delete = ON")
        migrate_schema(connection, paths)
        if not paths.journal_marker.exists():
            paths.journal_marker.touch(mode=0o600)
        with connection:
            if immediate:
                connection.execute("BEGIN IMMEDIATE")
            yield Journal(directory, connection)


def has_journal(directory: Path) -> bool:
    """Return whether the store has a journal, or has lost it. Readers test this to avoid creating a store."""
    paths = StorePaths(directory)
    return paths.journal.exists() or paths.has_journal_dependents()


def is_journal_intact(directory: Path) -> bool:
    """Return whether the journal exists and passes a full integrity check."""
    if not StorePaths(directory).journal.exists():
        return False
    try:
        with open_journal(directory) as journal:
            journal.verify_integrity()
    except DamagedStoreError:
        return False
    return True


def truncate_write_ahead_log(directory: Path) -> bool:
    """Empty the write-ahead log, which keeps old versions of pages and so deleted values.

    Returns False if another connection prevented it.
    """
    with open_journal(directory) as journal:
        is_busy, *_ = journal.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    return not is_busy


def copy_journal(source_directory: Path, target_directory: Path) -> None:
    """Copy a consistent state of one store's journal over another's. Both may have concurrent writers."""
    target_path = StorePaths(target_directory).journal
    with open_journal(source_directory) as source, closing(sqlite3.connect(target_path)) as target:
        source.connection.backup(target)


def delete_journal(directory: Path) -> None:
    """Delete the journal with its write-ahead log and shared-memory files. Only for a restore."""
    for path in directory.glob(f"{StorePaths(directory).journal.name}*"):
        if path.suffix in (".sqlite", ".sqlite-wal", ".sqlite-shm"):
            path.unlink()


def _require_journal_file(paths: StorePaths) -> None:
    """Refuse a missing or empty journal in an existing store, where SQLite would create a new one."""
    # The journal is tested again last, because another process may be creating the store.
    if not _has_content(paths.journal) and paths.has_journal_dependents() and not _has_content(paths.journal):
        state = "empty" if paths.journal.exists() else "missing"
        problem = f"is {state}, so the store's decisions, opt-outs and sync state are unknown"
        raise DamagedStoreError.from_path(paths.journal, problem)


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def _connect_database(path: Path, locking_mode: str = "NORMAL") -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=BUSY_TIMEOUT_SECONDS)
    try:
        with _translate_schema_errors(path):
            connection.executescript(f"PRAGMA locking_mode = {locking_mode}; PRAGMA journal_mode = WAL")
    except DamagedStoreError:
        connection.close()
        raise
    except sqlite3.Error as error:
        connection.close()
        if locking_mode != "NORMAL" or not error.sqlite_errorname.startswith("SQLITE_IOERR_SHM"):
            raise
        # A full disk has no room for the shared-memory index. An exclusive connection does not need it.
        return _connect_database(path, "EXCLUSIVE")
    return connection


@contextmanager
def _translate_corruption(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        # The subclasses mean a busy database, a full disk or a rejected statement.
        if type(error) is not sqlite3.DatabaseError:
            raise
        raise _build_damage_error(path) from None


@contextmanager
def _translate_schema_errors(path: Path) -> Iterator[None]:
    """Report a corrupt schema as damage. The block must run only statements that a valid schema accepts."""
    try:
        yield
    except UnicodeDecodeError:  # SQLite's error message quotes the corrupt bytes
        raise _build_damage_error(path) from None
    except sqlite3.OperationalError as error:
        # Without a code, the error is Python's failure to decode a result.
        if getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) != sqlite3.SQLITE_ERROR:
            raise
        raise _build_damage_error(path) from None


def _build_damage_error(path: Path) -> DamagedStoreError:
    return DamagedStoreError.from_path(path, "is damaged")
