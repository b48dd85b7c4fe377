"""Computes the rows to delete and insert to bring a warehouse table up to date."""

from dataclasses import dataclass

import duckdb
import polars as pl
import pyarrow as pa

from idr_platform.settings import Project
from idr_platform.sources.database.connection import quote_ansi_identifier
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.sql import connect
from idr_platform.store.tables import Table

RECORD_KEY, PROFILE_KEY = ["source", "record_id"], ["profile_id"]
# Rows with the same key are replaced together. In these tables, they all come from one component or snapshot.
INCREMENTAL_KEYS = {
    **dict.fromkeys(["keyring", "links", "refusals", "review_queue", "unplaced"], RECORD_KEY),
    **dict.fromkeys(
        ["golden_record", "golden_origins", "field_conflicts", "identifiers", "profiles", "revenue"],
        PROFILE_KEY,
    ),
    "profile_changes": ["snapshot"],
}
REPLACEMENT_KEYS = INCREMENTAL_KEYS | {
    "records": RECORD_KEY,
    "consents": RECORD_KEY,
    "sync_ledger": PROFILE_KEY,
}
# Any other type is published as text.
PORTABLE_TYPES = {
    **dict.fromkeys(
        ["bigint", "integer", "smallint", "tinyint", "uinteger", "usmallint", "hugeint"], "BIGINT"
    ),
    **dict.fromkeys(["double", "float", "decimal"], "DOUBLE PRECISION"),
    "boolean": "BOOLEAN",
    "date": "DATE",
    "timestamp with time zone": "TIMESTAMPTZ",
}
MAX_IDENTIFIER_BYTES = 63  # bytes, above which PostgreSQL truncates an identifier
BATCH_ROWS = 65_536


@dataclass(frozen=True)
class TableDiff:
    deleted_keys: pa.Table
    inserted_rows: pa.Table


class PublicTables:
    """The public tables of a snapshot, cast to types that every supported database has."""

    def __init__(self, project: Project, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.connection = connect(project, snapshot, only=project.settings.warehouse.tables)

    def get_column_types(self, table: str) -> dict[str, str]:
        """Return the SQL type of each column of `table`, by published column name."""
        view = self.connection.view(table)
        pairs = zip(view.columns, view.types, strict=True)
        return {_truncate_identifier(name): PORTABLE_TYPES.get(type_.id, "TEXT") for name, type_ in pairs}

    def select_rows(self, table: str) -> duckdb.DuckDBPyRelation:
        """Return `table` with the published column names and types."""
        view, expressions = self.connection.view(table), []
        for name, (published_name, type_) in zip(
            view.columns, self.get_column_types(table).items(), strict=True
        ):
            value = f"CAST({quote_ansi_identifier(name)} AS {type_})"
            if type_ == "TEXT":
                # PostgreSQL rejects NUL characters, so one such value would make every later publish fail.
                value = f"replace({value}, chr(0), chr(65533))"
            expressions.append(f"{value} AS {quote_ansi_identifier(published_name)}")
        return view.project(", ".join(expressions))

    def stream_rows(self, table: str) -> pa.RecordBatchReader:
        return self.select_rows(table).to_arrow_reader(BATCH_ROWS)

    def compute_diff(self, table: str, previous_rows: pa.Table) -> TableDiff:
        """Return the changes that turn `previous_rows`, which has the columns of `table`, into `table`."""
        key_names = list(
            map(quote_ansi_identifier, REPLACEMENT_KEYS.get(table) or previous_rows.column_names[:1])
        )
        key_columns, all_columns = (
            ", ".join(key_names),
            ", ".join(map(quote_ansi_identifier, previous_rows.column_names)),
        )
        self.connection.register("idr_before", previous_rows)
        self.select_rows(table).create_view("idr_after")
        self.connection.execute(
            f"""CREATE OR REPLACE TEMP TABLE idr_differing AS SELECT DISTINCT {key_columns} FROM (
                SELECT *, 1 AS idr_side FROM idr_after UNION ALL SELECT *, -1 FROM idr_before
            ) GROUP BY {all_columns} HAVING sum(idr_side) <> 0"""
        )
        join_condition = " AND ".join(
            f"compared.{name} IS NOT DISTINCT FROM idr_differing.{name}" for name in key_names
        )
        changed_filter = f"AS compared SEMI JOIN idr_differing ON {join_condition}"
        return TableDiff(
            self.connection.sql(
                f"SELECT DISTINCT {key_columns} FROM idr_before {changed_filter}"
            ).to_arrow_table(),
            self.connection.sql(f"FROM idr_after {changed_filter}").to_arrow_table(),
        )


def restrict_to_changed_components(
    project: Project, old: Snapshot, new: Snapshot
) -> tuple[PublicTables, PublicTables] | None:
    """Return the tables of `old` and `new` without the components that both contain.

    The result is valid only for the tables in INCREMENTAL_KEYS. Returns None if a full run separates the
    snapshots, because it renumbers the components.
    """
    if old.list_files(Table.RECORDS)[0] != new.list_files(Table.RECORDS)[0]:
        return None
    components = [snapshot.scan_table(Table.SIGNATURES).select("component") for snapshot in (old, new)]
    is_successor = not any(snapshot.state.rolled_back_to is not None for snapshot in (old, new))
    table_pair = PublicTables(project, old), PublicTables(project, new)
    for tables, own_components, other_components in zip(
        table_pair, components, reversed(components), strict=True
    ):
        _filter_stored_views(
            tables.connection,
            own_components.join(other_components, on="component", how="anti").unique().collect(),
            old.number if is_successor else 0,
        )
    return table_pair


def _filter_stored_views(
    connection: duckdb.DuckDBPyConnection, components: pl.DataFrame, after_snapshot: int
) -> None:
    """Restrict stored views to `components` (column: component), and history to after `after_snapshot`."""
    connection.from_arrow(components.to_arrow()).create("idr_components")
    for (name,) in connection.execute(
        "SELECT view_name FROM duckdb_views() WHERE schema_name = 'stored'"
    ).fetchall():
        if name == Table.PROFILE_CHANGES:
            condition = f"snapshot > {after_snapshot}"
        elif "component" in connection.sql(f"FROM stored.{name}").columns:
            condition = "component IN (FROM idr_components)"
        else:
            continue
        connection.execute(f"ALTER VIEW stored.{name} RENAME TO all_{name}")
        connection.execute(f"CREATE VIEW stored.{name} AS FROM stored.all_{name} WHERE {condition}")


def _truncate_identifier(name: str) -> str:
    return name.encode()[:MAX_IDENTIFIER_BYTES].decode(errors="ignore")
