"""SQL over a snapshot: an in-memory DuckDB whose views read the snapshot's files, and so take no lock."""

import json
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from idr_platform.settings import Project
from idr_platform.store.attribute_views import create_event_views, create_trait_view, list_trait_inputs
from idr_platform.store.attributes import Attributes
from idr_platform.store.journal.connection import open_journal
from idr_platform.store.journal.protected_files import ProtectedFileRepository
from idr_platform.store.journal.schema import VERIFIED_TABLES, JournalTable
from idr_platform.store.past_snapshot import PastSnapshot
from idr_platform.store.paths import StorePaths
from idr_platform.store.protected_files import read_protected_file
from idr_platform.store.snapshot import Snapshot, read_current_snapshot
from idr_platform.store.sql_quoting import quote_literal
from idr_platform.store.tables import Table

if TYPE_CHECKING:
    import polars as pl

# By default, DuckDB downloads an extension the first time that a query needs it.
DUCKDB_CONFIG = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
DUCKDB_TYPES = {"INTEGER": "BIGINT", "REAL": "DOUBLE", "TEXT": "VARCHAR"}  # by SQLite type
_TRAITS_INPUT = ("stored", "traits")  # a view over other stored tables
_HISTORY_TABLES = (Table.RECORD_CHANGES, Table.RUN_TIMES)  # a snapshot of version 0.1.0 lacks them


@cache
def get_view_definitions() -> dict[str, str]:
    """Return the CREATE VIEW statement of each public table, by name, in dependency order.

    A view in `views/` may use the views above it in its file, and those in files that sort earlier.
    """
    paths = sorted(files(__package__).joinpath("views").iterdir(), key=lambda path: path.name)
    script = "\n".join(path.read_text(encoding="utf-8") for path in paths)
    return {match[1]: match[0] for match in re.finditer(r"^CREATE VIEW (\w+) AS.*?;$", script, re.M | re.S)}


def connect(
    project: Project, snapshot: Snapshot | None = None, *, only: Iterable[str] | None = None
) -> duckdb.DuckDBPyConnection:
    """Return a connection with the public tables of `snapshot`, by default the one being served.

    `only` restricts it to the named tables and their dependencies, which makes it faster to open.
    """
    return connect_snapshot(snapshot or read_current_snapshot(project.directory), only)


def connect_snapshot(
    snapshot: Snapshot,
    only: Iterable[str] | None = None,
    *,
    components: pl.Series | None = None,
    copy_rows: bool = False,
) -> duckdb.DuckDBPyConnection:
    """Return a new connection that `create_views` has set up with these arguments."""
    connection = duckdb.connect(config=DUCKDB_CONFIG)  # type: ignore[arg-type]
    return create_views(connection, snapshot, only, components=components, copy_rows=copy_rows)


def create_views(
    connection: duckdb.DuckDBPyConnection,
    snapshot: Snapshot,
    only: Iterable[str] | None = None,
    *,
    components: pl.Series | None = None,
    copy_rows: bool = False,
    now: datetime | None = None,
) -> duckdb.DuckDBPyConnection:
    """Create the public tables of `snapshot`, or `only` the named ones, in `connection`, and return it.

    `components` restricts the rows that belong to a component to those of these component numbers. In
    `only`, `events` stands for the view of every source. The windows of traits are measured back from `now`.
    `copy_rows` reads each stored table into memory once, which is faster for many queries over few rows.
    """
    only = None if only is None else set(only)
    statements, attributes = _select_view_statements(only), snapshot.state.attributes
    inputs = set(re.findall(r"\b(stored|journal)\.(\w+)", "".join(statements)))
    has_traits = _TRAITS_INPUT in inputs
    if has_traits:
        inputs |= {("stored", table.value) for table in list_trait_inputs(attributes)}
    event_sources = {trait.source for trait in attributes.traits if has_traits and trait.source}
    if only is None or "events" in only:
        event_sources |= {*attributes.sources, *(load.source for load in snapshot.state.loads.values())}
    if event_sources:
        inputs.add(("stored", Table.RECORDS.value))
    connection.execute("SET TimeZone = 'UTC'; CREATE SCHEMA stored; CREATE SCHEMA journal")
    # Spilled data is personal data, and must not be written to the working directory.
    connection.execute(f"SET temp_directory = {quote_literal(str(StorePaths(snapshot.directory).spill))}")
    for schema, name in sorted(inputs - {_TRAITS_INPUT}):
        if schema == "journal":
            _copy_journal_table(connection, snapshot.directory, JournalTable(name))
        elif name in _DERIVED_TABLE_FACTORIES:
            _DERIVED_TABLE_FACTORIES[name](connection, snapshot)
        else:
            _create_table_view(connection, snapshot, Table(name), components, copy_rows=copy_rows)
    if event_sources:
        create_event_views(connection, attributes, event_sources)
    if has_traits:
        create_trait_view(connection, attributes, now or snapshot.get_reference_time())
    for statement in statements:
        connection.execute(statement)
    return connection


def compute_households(homes: pl.DataFrame) -> pl.DataFrame:
    """Return profile_id and household_id for rows of `Table.HOUSEHOLD_KEYS`, by the `households` view."""
    with duckdb.connect(config=DUCKDB_CONFIG) as connection:  # type: ignore[arg-type]
        connection.register("selected_homes", homes)
        connection.execute("CREATE SCHEMA stored; CREATE TABLE stored.homes AS FROM selected_homes")
        return connection.execute(get_view_definitions()["households"]).sql("FROM households").pl()


def compute_trait_rows(
    tables: Mapping[Table, pl.DataFrame], attributes: Attributes, now: datetime
) -> pl.DataFrame:
    """Return the rows of `traits` for `tables`, which has some profiles' rows of `list_trait_inputs`."""
    # An empty `temp_directory` disables spilling, which would write personal data to the working directory.
    with duckdb.connect(config=DUCKDB_CONFIG | {"temp_directory": ""}) as connection:
        connection.execute("SET TimeZone = 'UTC'; CREATE SCHEMA stored")
        for table, rows in tables.items():
            connection.register(f"selected_{table}", rows.to_arrow())
            connection.execute(f"CREATE TABLE stored.{table} AS FROM selected_{table}")
        if sources := {trait.source for trait in attributes.traits if trait.source}:
            create_event_views(connection, attributes, sources)
        create_trait_view(connection, attributes, now)
        return connection.sql("FROM stored.traits").pl()


def _select_view_statements(names: Iterable[str] | None) -> list[str]:
    """Return the statements of the named views and their dependencies, in creation order."""
    required = set(get_view_definitions() if names is None else names)
    statements: list[str] = []
    for name, statement in reversed(get_view_definitions().items()):
        if name in required:
            statements.insert(0, statement)
            required.update(re.findall(r"(?:FROM|JOIN) (\w+)", statement))
    return statements


def _create_table_view(
    connection: duckdb.DuckDBPyConnection,
    snapshot: Snapshot,
    table: Table,
    components: pl.Series | None,
    *,
    copy_rows: bool,
) -> None:
    if isinstance(snapshot, PastSnapshot) or (table in _HISTORY_TABLES and not snapshot.has_table(table)):
        _copy_unwritten_table(connection, snapshot, table)
        return
    query = f"SELECT * FROM {_format_read_parquet(snapshot.list_files(table))} AS live"
    if components is not None and "component" in connection.sql(query).columns:
        connection.register("selected_components", components.to_frame("component").to_arrow())
        query += " SEMI JOIN selected_components USING (component)"
    elif snapshot.has_table(Table.SUPERSEDED) and "component" in connection.sql(query).columns:
        superseded = _format_read_parquet(snapshot.list_files(Table.SUPERSEDED))
        query += f" ANTI JOIN {superseded} AS superseded USING (component)"
    connection.execute(f"CREATE {'TABLE' if copy_rows else 'VIEW'} stored.{table} AS {query}")


def _copy_unwritten_table(connection: duckdb.DuckDBPyConnection, snapshot: Snapshot, table: Table) -> None:
    """Create `stored.{table}` from rows in memory, because `snapshot` has no files for it."""
    from idr_platform.store.history import scan_record_changes, scan_run_times

    scanners = {Table.RECORD_CHANGES: scan_record_changes, Table.RUN_TIMES: scan_run_times}
    rows = scanners[table](snapshot) if table in scanners else snapshot.scan_table(table)
    connection.register(f"memory_{table}", rows.collect().to_arrow())
    connection.execute(f"CREATE TABLE stored.{table} AS FROM memory_{table}")
    connection.unregister(f"memory_{table}")


def _create_loads_table(connection: duckdb.DuckDBPyConnection, snapshot: Snapshot) -> None:
    types = {"load": "BIGINT", "file": "VARCHAR", "erased": "BIGINT", "expired": "BIGINT"}
    rows = [
        {"load": load.number, "file": load.file, "erased": load.erased_count, "expired": load.expired_count}
        for load in snapshot.state.loads.values()
    ]
    _create_table(connection, "stored.loads", types, rows)


def _create_unusable_table(connection: duckdb.DuckDBPyConnection, snapshot: Snapshot) -> None:
    rows = [{"key": column, "value": count} for column, count in snapshot.state.unusable_counts.items()]
    _create_table(connection, "stored.unusable", {"key": "VARCHAR", "value": "BIGINT"}, rows)


def _create_ledger_view(connection: duckdb.DuckDBPyConnection, snapshot: Snapshot) -> None:
    """Expose the ledgers as the last sync left them. They belong to no snapshot."""
    paths = StorePaths(snapshot.directory)
    with ProtectedFileRepository.open(snapshot.directory) as protected_files:
        registered_paths = protected_files.list_paths()
    for path in registered_paths:
        if path.parent == paths.ledgers:
            read_protected_file(snapshot.directory, path)  # raises if it is missing or damaged
    if ledger_paths := paths.list_ledgers():
        query = f"SELECT *, filename FROM {_format_read_parquet(ledger_paths)}"
        connection.execute(f"CREATE VIEW stored.sync_entries AS {query}")
    else:
        text_columns = "profile_id email phone fields sent_id sent_email sent_phone state filename"
        types = dict.fromkeys(text_columns.split(), "VARCHAR") | {"time": "TIMESTAMPTZ"}
        _create_table(connection, "stored.sync_entries", types, [])


# The tables of the schema `stored` that are not table files.
_DERIVED_TABLE_FACTORIES = {
    "loads": _create_loads_table,
    "unusable": _create_unusable_table,
    "sync_entries": _create_ledger_view,
}


def _copy_journal_table(connection: duckdb.DuckDBPyConnection, directory: Path, table: JournalTable) -> None:
    with open_journal(directory) as journal:
        if table in VERIFIED_TABLES:
            journal.verify_integrity(table)
        columns = journal.connection.execute(f"PRAGMA table_info({table})")
        types = {column["name"]: DUCKDB_TYPES[column["type"]] for column in columns}
        rows = [dict(row) for row in journal.connection.execute(f"SELECT * FROM {table}")]
    _create_table(connection, f"journal.{table}", types, rows)


def _create_table(
    connection: duckdb.DuckDBPyConnection, name: str, types: dict[str, str], rows: list[dict[str, Any]]
) -> None:
    parsed_rows = f"from_json({quote_literal(json.dumps(rows))}, {quote_literal(json.dumps([types]))})"
    connection.execute(f"CREATE TABLE {name} AS SELECT unnest({parsed_rows}, recursive := true)")


def _format_read_parquet(paths: list[Path]) -> str:
    """Return a `read_parquet` call for `paths`, with glob characters escaped."""
    literals = ", ".join(quote_literal(re.sub(r"([*?[])", r"[\1]", str(path))) for path in paths)
    return f"read_parquet([{literals}], union_by_name = true, hive_partitioning = false)"
