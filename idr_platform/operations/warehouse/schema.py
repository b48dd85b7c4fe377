"""The warehouse schema that snapshots are published to, and its state table.

Rows are changed only by DELETE and INSERT. TRUNCATE or a table swap would show an empty table to a reader
whose transaction began earlier, and would break the views, grants and indexes that users have added.
"""

import json
from dataclasses import dataclass
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc

from idr_platform.errors import IdrError
from idr_platform.operations.warehouse.publish_state import get_schema_name
from idr_platform.settings import Project
from idr_platform.sources.database.catalog import STATE_TABLE, list_tables
from idr_platform.sources.database.connection import Session
from idr_platform.store.erasure_log import get_key_fingerprint, read_erasure_key

STATE_COLUMNS = {
    "table_name": "TEXT",
    "owner": "TEXT",
    "store": "TEXT",
    "mark": "TEXT",
    "columns": "TEXT",
    "snapshot": "BIGINT",
    "published": "TIMESTAMPTZ",
}
BIGQUERY_TYPES = {"TEXT": "STRING", "DOUBLE PRECISION": "FLOAT64", "TIMESTAMPTZ": "TIMESTAMP"}


@dataclass(frozen=True)
class TableState:
    """The content version and column types that were last published to a table."""

    content_version: str
    columns: dict[str, str]


class WarehouseSchema:
    """The target schema, within one transaction.

    The constructor waits for other publishers, creates the schema if necessary, and raises IdrError if the
    schema belongs to another brand, environment or store.
    """

    def __init__(self, session: Session, project: Project) -> None:
        self.session, self.name = session, get_schema_name(project)
        self.owner = f"{project.environment}/{project.brand}"
        self.store_fingerprint = get_key_fingerprint(
            read_erasure_key(project.directory)
        )  # stable across a restore
        if session.is_postgres:
            # A publisher whose connection was lost may still be committing.
            session.execute_statement("SET LOCAL lock_timeout = '60s'")
            escaped_name = self.name.replace("'", "''")
            session.execute_statement(
                f"SELECT pg_advisory_xact_lock(hashtext('idr-platform'), hashtext('{escaped_name}'))"
            )
            # Even CREATE SCHEMA IF NOT EXISTS needs the CREATE privilege, which a minimal role lacks.
            schema_exists = bool(
                session.fetch_rows(f"SELECT 1 FROM pg_namespace WHERE nspname = '{escaped_name}'")
            )
        if not (session.is_postgres and schema_exists):
            session.execute_statement(f"CREATE SCHEMA IF NOT EXISTS {session.quote_identifier(self.name)}")
        self.existing_columns = {table.table: table.columns for table in list_tables(session, self.name)}
        if STATE_TABLE not in self.existing_columns:
            self._create_table(STATE_TABLE, STATE_COLUMNS)
        self.table_states: dict[str, TableState] = {}
        for row in self.read_table(STATE_TABLE, list(STATE_COLUMNS)).to_pylist():
            if row["owner"] != self.owner:
                raise IdrError(
                    f"The schema `{self.name}` holds the tables of {row['owner']}. "
                    f"Give {self.owner} its own `warehouse.schema`, or leave that setting out."
                )
            if row["store"] not in (None, self.store_fingerprint):
                raise IdrError(
                    f"The schema `{self.name}` holds the ids of another store, which these would replace. "
                    "Restore that store with `idr restore --force`, or discard its ids with: "
                    f"UPDATE {self._quote_table(STATE_TABLE)} SET store = NULL WHERE TRUE;"
                )
            if row["table_name"] in self.existing_columns:
                self.table_states[row["table_name"]] = TableState(row["mark"], json.loads(row["columns"]))

    def migrate_table(self, table: str, columns: dict[str, str]) -> bool:
        """Create or alter `table` to have `columns`, and return whether all its rows must be reloaded."""
        if table not in self.existing_columns:
            self._create_table(table, columns)
            return True
        if table not in self.table_states:
            raise IdrError(
                f"The table `{self.name}.{table}` exists, and idr-platform did not create it. "
                "Rename it, or choose another `warehouse.schema`."
            )
        current_columns = {
            name: type_
            for name, type_ in self.table_states[table].columns.items()
            if name in self.existing_columns[table]
        }
        for name, _ in current_columns.items() - columns.items():
            self.session.execute_statement(
                f"ALTER TABLE {self._quote_table(table)} DROP COLUMN {self.session.quote_identifier(name)}"
            )
        for name, type_ in columns.items():
            if current_columns.get(name) != type_:
                definition = self._format_column_definition(name, type_)
                self.session.execute_statement(
                    f"ALTER TABLE {self._quote_table(table)} ADD COLUMN {definition}"
                )
        return current_columns != columns

    def drop_table(self, table: str) -> None:
        self.session.execute_statement(f"DROP TABLE {self._quote_table(table)}")

    def read_table(self, table: str, columns: list[str]) -> pa.Table:
        return self.session.fetch_table(
            f"SELECT {', '.join(map(self.session.quote_identifier, columns))} FROM {self._quote_table(table)}"
        )

    def stage_deletion(self, table: str, keys: pa.Table) -> list[str]:
        """Upload `keys` to temporary tables, and return the statements that delete the matching rows."""
        has_null = pa.repeat(False, len(keys))
        for column in keys.columns:
            has_null = pc.or_(has_null, column.is_null())
        statements: list[str] = []
        # Only `=` allows a hash join, so the few keys that contain a null get a separate statement.
        for mask, operator in ((pc.invert(has_null), "="), (has_null, "IS NOT DISTINCT FROM")):
            if len(selected_keys := keys.filter(mask)):
                staging_table = f"idr_stale_{table}_{len(statements)}"
                self.session.ingest_rows(staging_table, selected_keys, temporary=True)
                names = map(self.session.quote_identifier, keys.column_names)
                condition = " AND ".join(f"stale.{name} {operator} target.{name}" for name in names)
                subquery = (
                    f"SELECT 1 FROM {self.session.quote_identifier(staging_table)} AS stale WHERE {condition}"
                )
                statements.append(
                    f"DELETE FROM {self._quote_table(table)} AS target WHERE EXISTS ({subquery})"
                )
        return statements

    def delete_all_rows(self, table: str) -> int:
        return self.session.execute_statement(f"DELETE FROM {self._quote_table(table)} WHERE TRUE")

    def insert_rows(self, table: str, rows: pa.Table | pa.RecordBatchReader) -> int:
        return self.session.ingest_rows(table, rows, mode="append", db_schema_name=self.name)

    def write_state(self, snapshot_number: int, tables: dict[str, TableState]) -> None:
        """Replace the rows of the state table with `tables`, as of the given snapshot number."""
        now = datetime.now(UTC)
        rows = [
            (
                table,
                self.owner,
                self.store_fingerprint,
                state.content_version,
                json.dumps(state.columns),
                snapshot_number,
                now,
            )
            for table, state in tables.items()
        ]
        self.delete_all_rows(STATE_TABLE)
        self.insert_rows(STATE_TABLE, pa.table(list(zip(*rows, strict=True)), names=list(STATE_COLUMNS)))

    def _create_table(self, table: str, columns: dict[str, str]) -> None:
        definitions = ", ".join(
            self._format_column_definition(name, type_) for name, type_ in columns.items()
        )
        self.session.execute_statement(f"CREATE TABLE {self._quote_table(table)} ({definitions})")

    def _format_column_definition(self, name: str, type_: str) -> str:
        dialect_type = BIGQUERY_TYPES.get(type_, type_) if self.session.driver == "bigquery" else type_
        return f"{self.session.quote_identifier(name)} {dialect_type}"

    def _quote_table(self, table: str) -> str:
        return self.session.quote_identifier(self.name, table)
