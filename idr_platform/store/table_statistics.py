"""Counts the rows of the public tables, and the rows in which two snapshots differ."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import duckdb
import numpy as np
import polars as pl

from idr_platform.core.link_outcomes import MatchStatus
from idr_platform.store.history import count_history_rows
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.sql import connect_snapshot, get_view_definitions
from idr_platform.store.state import RunMode
from idr_platform.store.tables import Table

# These tables are always current, so they have no earlier version to be compared with.
UNVERSIONED_TABLES = ("decisions", "entities", "entity_mappings", "runs", "sync_ledger")
# A row of these tables depends on several components, so only whole tables can be compared.
AGGREGATE_TABLES = ("households", "metrics", "profile_history")
# These are computed when they are read, and can change with the clock, so they are never compared.
COMPUTED_TABLES = ("traits",)
# Counting the rows of these tables takes a group-by over every signature.
GROUPED_TABLES = ("identifiers", "metrics")
# Above this, a comparison or such a count would slow the run noticeably, and is omitted.
MAX_COMPARED_RECORDS = 200_000


@dataclass(frozen=True)
class TableStatistics:
    """The size and schema of a whole table, and its difference from the previous snapshot, if known."""

    row_count: int | None  # None for GROUPED_TABLES in a large store
    column_types: dict[str, str]  # DuckDB type names
    changed_row_count: int | None = None  # rows that are new, or have a new value
    removed_row_count: int | None = None  # earlier rows that are deleted, or replaced by a changed one


def list_versioned_tables() -> list[str]:
    return [name for name in get_view_definitions() if name not in UNVERSIONED_TABLES]


def count_table_rows(snapshot: Snapshot, names: Collection[str]) -> dict[str, TableStatistics]:
    """Return the row count and column types of each table in `names`."""
    with connect_snapshot(snapshot, names) as connection:
        return _count_rows(connection, snapshot, names)


def _count_rows(
    connection: duckdb.DuckDBPyConnection, snapshot: Snapshot, names: Collection[str]
) -> dict[str, TableStatistics]:
    counts = snapshot.state.counts
    # These views have a row per record, so counting them would scan the largest stored table.
    known_row_counts: dict[str, int | None] = {
        "keyring": counts.records,
        "traits": counts.profiles,
        "profile_history": count_history_rows(snapshot),
        "profile_changes": snapshot.count_rows(Table.PROFILE_CHANGES),
        "unplaced": counts.without_profile,
        "refusals": sum(counts.refusals.values()),
    }
    if "records" in names:
        known_row_counts["records"] = snapshot.scan_table(Table.RECORDS).select(pl.len()).collect().item()
    if "links" in names:
        known_row_counts["links"] = _count_links(snapshot)
    if snapshot.state.stored_record_count > MAX_COMPARED_RECORDS:
        known_row_counts |= dict.fromkeys(GROUPED_TABLES)
    statistics = {}
    for name in names:
        relation = connection.view(name)
        row_count = known_row_counts[name] if name in known_row_counts else len(relation)
        column_types = dict(zip(relation.columns, map(str, relation.types), strict=True))
        statistics[name] = TableStatistics(row_count, column_types)
    return statistics


def _count_links(snapshot: Snapshot) -> int:
    """Return the row count of the view `links` without its join to the records."""
    deterministic = snapshot.scan_table(Table.LINKS).filter(pl.col("refusal").is_null())
    probabilistic = snapshot.scan_table(Table.SCORED_PAIRS).filter(status=MatchStatus.LINKED.value)
    counts = [deterministic.select(pl.col("records").cast(pl.Int64).sum()), probabilistic.select(pl.len())]
    return sum(count.item() for count in pl.collect_all(counts))


def compare_snapshots(snapshot: Snapshot, previous: Snapshot | None) -> dict[str, TableStatistics]:
    """Return the statistics of every versioned table of `snapshot`, with its difference from `previous`.

    `previous` is the snapshot that was served before, or None if there was none.
    """
    names = list_versioned_tables()
    compared_names = [name for name in names if name not in COMPUTED_TABLES]
    is_small = all(
        each.state.stored_record_count <= MAX_COMPARED_RECORDS for each in (snapshot, previous) if each
    )
    with connect_snapshot(snapshot, names, copy_rows=is_small) as connection:
        statistics = _count_rows(connection, snapshot, names)
        differences: Mapping[str, tuple[int | None, int]]
        if previous is None:
            differences = {name: (each.row_count, 0) for name, each in statistics.items()}
        elif previous.tables == snapshot.tables:
            differences = dict.fromkeys(compared_names, (0, 0))
        elif is_small:
            with connect_snapshot(previous, compared_names, copy_rows=True) as previous_connection:
                differences = _count_differences(connection, previous_connection, compared_names)
        else:
            differences = _compare_changed_components(snapshot, previous, compared_names)
    return {
        name: TableStatistics(each.row_count, each.column_types, *differences.get(name, ()))
        for name, each in statistics.items()
    }


def count_records_by_source(snapshot: Snapshot) -> dict[str, int]:
    """Return the number of current records of each source."""
    records = pl.col("records").cast(pl.Int64).sum()
    return dict(snapshot.scan_table(Table.MEMBERSHIPS).group_by("source").agg(records).collect().iter_rows())


def _compare_changed_components(
    snapshot: Snapshot, previous: Snapshot, names: list[str]
) -> dict[str, tuple[int, int]]:
    """Return `_count_differences` for the components that a small incremental run replaced, else nothing."""
    # Only an incremental run keeps the numbers of the components that it does not change.
    is_incremental = snapshot.state.mode == RunMode.INCREMENTAL and previous.state.mode != RunMode.ROLLBACK
    if not is_incremental or snapshot.state.scope_record_count > MAX_COMPARED_RECORDS:
        return {}
    names = [name for name in names if name not in AGGREGATE_TABLES]
    new_components = _subtract_components(snapshot, previous)
    old_components = _subtract_components(previous, snapshot)
    with (
        connect_snapshot(snapshot, names, components=new_components, copy_rows=True) as new,
        connect_snapshot(previous, names, components=old_components, copy_rows=True) as old,
    ):
        return _count_differences(new, old, names)


def _count_differences(
    new: duckdb.DuckDBPyConnection, old: duckdb.DuckDBPyConnection, names: list[str]
) -> dict[str, tuple[int, int]]:
    """Return the number of rows that are only in `new`, and only in `old`, for each table in `names`."""
    hashes = {name: (_hash_rows(new, name), _hash_rows(old, name)) for name in names}
    return {
        name: (int((~np.isin(after, before)).sum()), int((~np.isin(before, after)).sum()))
        for name, (after, before) in hashes.items()
    }


def _subtract_components(left: Snapshot, right: Snapshot) -> pl.Series:
    """Return the numbers of the components that are in `left` and not in `right`."""
    in_left, in_right = (each.scan_table(Table.SIGNATURES).select("component") for each in (left, right))
    return in_left.join(in_right, on="component", how="anti").unique().collect().to_series()


def _hash_rows(connection: duckdb.DuckDBPyConnection, table_name: str) -> np.ndarray:
    query = f"SELECT hash(whole_row) AS row_hash FROM {table_name} AS whole_row"
    return np.asarray(connection.sql(query).fetchnumpy()["row_hash"])
