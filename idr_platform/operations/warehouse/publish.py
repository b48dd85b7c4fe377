"""Publishes the current snapshot to the warehouse in one transaction."""

import hashlib
from dataclasses import dataclass
from functools import cache

from idr_platform.errors import IdrError
from idr_platform.operations.warehouse.publish_state import (
    compute_snapshot_fingerprint,
    describe_expected_state,
)
from idr_platform.operations.warehouse.schema import TableState, WarehouseSchema
from idr_platform.operations.warehouse.table_diff import (
    INCREMENTAL_KEYS,
    PublicTables,
    TableDiff,
    restrict_to_changed_components,
)
from idr_platform.settings import Project
from idr_platform.sources.database.connection import open_session
from idr_platform.store.snapshot import Snapshot, read_current_snapshot, read_manifest
from idr_platform.store.sql import get_view_definitions
from idr_platform.store.warehouse_marker import write_warehouse_marker
from idr_platform.store.writer import open_writer


@dataclass(frozen=True)
class PublishResult:
    snapshot: int
    schema: str
    written_row_counts: dict[str, int]  # by table
    deleted_row_count: int

    def __str__(self) -> str:
        return (
            f"The warehouse has snapshot {self.snapshot}, in the schema {self.schema}: "
            f"{sum(self.written_row_counts.values()):,} rows written, {self.deleted_row_count:,} deleted."
        )


def publish_tables(project: Project) -> PublishResult:
    """Update the warehouse tables to the current snapshot, writing only changed rows where possible.

    A failure leaves the warehouse unchanged, and a later call catches up over any number of snapshots.
    """
    settings = project.settings.warehouse
    public_tables = sorted(get_view_definitions())
    if unknown_tables := [table for table in settings.tables if table not in public_tables]:
        raise IdrError(f"warehouse.tables: `{unknown_tables[0]}` is not one of {', '.join(public_tables)}.")
    with (
        open_writer(project.directory),
        open_session(str(settings.database), settings.password_env) as session,
    ):
        snapshot = read_current_snapshot(project.directory)
        expected_state = describe_expected_state(project, snapshot)
        tables, schema = PublicTables(project, snapshot), WarehouseSchema(session, project)
        expected_tables = {
            table: TableState(_compute_content_version(snapshot), tables.get_column_types(table))
            for table in settings.tables
        }
        # Erasures would not reach a table that is no longer published.
        for table in schema.table_states.keys() - expected_tables.keys():
            schema.drop_table(table)
        reloaded_tables = [
            table for table, state in expected_tables.items() if schema.migrate_table(table, state.columns)
        ]
        diffs = _compute_diffs(
            project, tables, schema, [table for table in expected_tables if table not in reloaded_tables]
        )
        # All DDL precedes the first row change, because DDL commits the transaction in Snowflake.
        deletions = [
            statement
            for table in diffs
            for statement in schema.stage_deletion(table, diffs[table].deleted_keys)
        ]
        deleted_row_count = sum(map(session.execute_statement, deletions))
        written_row_counts = {
            table: schema.insert_rows(table, diff.inserted_rows) for table, diff in diffs.items()
        }
        for table in reloaded_tables:
            deleted_row_count += schema.delete_all_rows(table)
            written_row_counts[table] = schema.insert_rows(table, tables.stream_rows(table))
        schema.write_state(snapshot.number, expected_tables)
        session.commit()
        write_warehouse_marker(project.directory, expected_state)
    return PublishResult(snapshot.number, schema.name, written_row_counts, deleted_row_count)


def _compute_diffs(
    project: Project, tables: PublicTables, schema: WarehouseSchema, names: list[str]
) -> dict[str, TableDiff]:
    """Diff each of the tables `names` against its published version.

    That version is read from a retained snapshot if one is comparable, and from the warehouse otherwise.
    """
    snapshots_by_version = {
        _compute_content_version(snapshot): snapshot
        for snapshot in read_manifest(project.directory).snapshots.values()
    }

    @cache
    def get_changed_components(content_version: str) -> tuple[PublicTables, PublicTables] | None:
        return (
            restrict_to_changed_components(project, snapshots_by_version[content_version], tables.snapshot)
            if content_version in snapshots_by_version
            else None
        )

    diffs = {}
    for table in names:
        if table in INCREMENTAL_KEYS and (
            table_pair := get_changed_components(schema.table_states[table].content_version)
        ):
            old_tables, new_tables = table_pair
            diffs[table] = new_tables.compute_diff(table, old_tables.select_rows(table).to_arrow_table())
        else:
            diffs[table] = tables.compute_diff(
                table, schema.read_table(table, list(tables.get_column_types(table)))
            )
    return diffs


def _compute_content_version(snapshot: Snapshot) -> str:
    """Identify the rows to publish. They also depend on the view definitions, which a release can change."""
    views_digest = hashlib.sha256(repr(get_view_definitions()).encode()).hexdigest()[:8]
    return f"{compute_snapshot_fingerprint(snapshot)}-{views_digest}"
