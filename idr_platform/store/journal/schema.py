"""The journal's tables and migrations. SQLite's `user_version` is the number of migrations applied."""

import sqlite3
from collections.abc import Callable
from enum import StrEnum, auto

from idr_platform.errors import IdrError
from idr_platform.store.checksums import compute_checksum
from idr_platform.store.paths import StorePaths

UNKNOWN_CHECKSUM = "unknown"  # in `protected_files`: the file must exist


class JournalTable(StrEnum):
    RUNS = auto()
    RUN_METRICS = "shapes"
    RECEIVED = auto()
    RECEIVED_MONTHS = auto()
    COLLECTOR = auto()
    DECISIONS = auto()
    OPT_OUTS = auto()
    ERASURES = auto()
    SYNC_TARGETS = auto()
    SYNC_BATCHES = auto()
    SYNC_PAUSE = auto()
    SYNC_ERASED = auto()
    SYNC_DELETIONS = auto()
    INCIDENTS = auto()
    INCIDENT_NOTICES = auto()
    PROTECTED_FILES = auto()


# SQLite has no checksums, but `PRAGMA integrity_check` compares each row with its index entries. These tables
# have an index over all of their columns, so that it detects a changed byte in a value.
VERIFIED_TABLES = (
    JournalTable.DECISIONS,
    JournalTable.OPT_OUTS,
    JournalTable.ERASURES,
    JournalTable.RECEIVED_MONTHS,
    JournalTable.COLLECTOR,
    JournalTable.SYNC_TARGETS,
    JournalTable.SYNC_ERASED,
    JournalTable.SYNC_DELETIONS,
    JournalTable.PROTECTED_FILES,
)

# A journal of version 0 has any subset of these tables.
_VERSION_1_STATEMENTS = (
    """CREATE TABLE IF NOT EXISTS runs (
        run INTEGER PRIMARY KEY AUTOINCREMENT,
        started TEXT NOT NULL,
        finished TEXT NOT NULL,
        status TEXT NOT NULL,
        snapshot INTEGER,
        mode TEXT,
        reason TEXT,
        new_records INTEGER,
        scope_records INTEGER,
        records INTEGER,
        profiles INTEGER,
        detail TEXT)""",
    # Separate from `runs`, which is copied whole into every SQL connection that uses it.
    """CREATE TABLE IF NOT EXISTS shapes (
        snapshot INTEGER PRIMARY KEY, time TEXT NOT NULL, shape TEXT NOT NULL)""",
    """CREATE TABLE IF NOT EXISTS received (
        position INTEGER PRIMARY KEY AUTOINCREMENT,
        source TEXT NOT NULL,
        message_id TEXT NOT NULL,
        time TEXT NOT NULL,
        payload TEXT NOT NULL,  -- a JSON object on one line
        UNIQUE (source, message_id))""",
    "CREATE INDEX IF NOT EXISTS received_order ON received (source, position)",
    # These rows outlive the payloads, so that pruning does not look like a change to the source.
    """CREATE TABLE IF NOT EXISTS received_months (
        source TEXT NOT NULL, month TEXT NOT NULL, last INTEGER NOT NULL, PRIMARY KEY (source, month))""",
    "CREATE TABLE IF NOT EXISTS collector (one INTEGER PRIMARY KEY, region TEXT NOT NULL)",
    """CREATE TABLE IF NOT EXISTS decisions (
        decision INTEGER PRIMARY KEY AUTOINCREMENT,
        kind TEXT NOT NULL,
        subject TEXT NOT NULL,  -- JSON; empty once everything that it refers to is erased
        author TEXT NOT NULL,
        time TEXT NOT NULL,
        note TEXT,
        undoes INTEGER)""",
    """CREATE TABLE IF NOT EXISTS opt_outs (
        purpose TEXT NOT NULL, identifiers TEXT NOT NULL, time TEXT NOT NULL, source TEXT, record_id TEXT,
        PRIMARY KEY (purpose, identifiers))""",
    # `traces` lists, in plain text, what remains to be deleted. It is null once the erasure is complete.
    "CREATE TABLE IF NOT EXISTS erasures (erasure TEXT PRIMARY KEY, traces TEXT)",
    """CREATE TABLE IF NOT EXISTS sync_targets (
        target TEXT PRIMARY KEY, name TEXT NOT NULL, destination TEXT NOT NULL, audience TEXT NOT NULL,
        approved TEXT, synced TEXT, snapshot INTEGER, error TEXT, waiting TEXT)""",
    """CREATE TABLE IF NOT EXISTS sync_batches (
        number INTEGER PRIMARY KEY, target TEXT NOT NULL, entries BLOB NOT NULL)""",
    "CREATE TABLE IF NOT EXISTS sync_pause (reason TEXT NOT NULL)",
    """CREATE TABLE IF NOT EXISTS sync_erased (
        number INTEGER PRIMARY KEY AUTOINCREMENT, profile_id TEXT NOT NULL)""",
    """CREATE TABLE IF NOT EXISTS sync_deletions (
        target TEXT NOT NULL, type TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (target, type, value))""",
    """CREATE TABLE IF NOT EXISTS incidents (
        incident TEXT PRIMARY KEY, identity TEXT NOT NULL, alert TEXT NOT NULL)""",
    """CREATE TABLE IF NOT EXISTS incident_notices (
        identity TEXT NOT NULL,
        channel TEXT NOT NULL,
        due REAL,  -- null once it is sent
        PRIMARY KEY (identity, channel))""",
    """CREATE TABLE IF NOT EXISTS protected_files (
        name TEXT NOT NULL,  -- relative to the store directory
        checksum TEXT NOT NULL,
        PRIMARY KEY (name, checksum))""",
)


def _migrate_to_version_1(connection: sqlite3.Connection, paths: StorePaths) -> None:
    """Create the missing tables and the integrity indexes, and register the store's required files."""
    for statement in _VERSION_1_STATEMENTS:
        connection.execute(statement)
    for table in VERIFIED_TABLES:
        columns = ", ".join(f"[{row['name']}]" for row in connection.execute(f"PRAGMA table_info({table})"))
        # An index on an expression, so that the query planner never uses it.
        connection.execute(f"CREATE INDEX IF NOT EXISTS {table}_integrity ON {table} (json_array({columns}))")

    checksums = {path: compute_checksum(path.read_bytes()) for path in paths.list_protected_files()}
    if paths.manifest.exists() or connection.execute("SELECT 1 FROM runs WHERE snapshot NOT NULL").fetchone():
        checksums[paths.manifest] = UNKNOWN_CHECKSUM
    if connection.execute("SELECT 1 FROM erasures").fetchone():
        checksums = dict.fromkeys((paths.erasure_log, paths.erasure_key), UNKNOWN_CHECKSUM) | checksums
    rows = [(path.relative_to(paths.directory).as_posix(), checksum) for path, checksum in checksums.items()]
    connection.executemany("INSERT OR IGNORE INTO protected_files VALUES (?, ?)", rows)


# Append only. A released migration never changes.
MIGRATIONS: tuple[Callable[[sqlite3.Connection, StorePaths], None], ...] = (_migrate_to_version_1,)
SCHEMA_VERSION = len(MIGRATIONS)


def migrate_schema(connection: sqlite3.Connection, paths: StorePaths) -> None:
    """Apply the pending migrations in one transaction. Raises IdrError if the schema is too new."""
    if _read_schema_version(connection, paths) == SCHEMA_VERSION:
        return
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        # Read again under the lock, because another process may have migrated it.
        for apply_migration in MIGRATIONS[_read_schema_version(connection, paths) :]:
            apply_migration(connection, paths)
        connection.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")


def _read_schema_version(connection: sqlite3.Connection, paths: StorePaths) -> int:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > SCHEMA_VERSION:
        raise IdrError(
            f"{paths.journal} has schema version {version}, and this version of idr-platform reads up to "
            f"version {SCHEMA_VERSION}. Upgrade idr-platform."
        )
    return version
