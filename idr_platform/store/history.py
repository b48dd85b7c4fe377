"""The stored history of records, from which the state at any earlier time is derived.

A record version is dated by its `load` and `version`, through `Table.RUN_TIMES`, so a new record needs no
history row. `Table.RECORD_CHANGES` is an undo log: when a run changes the profile or the current version of a
stored record, it gets a row with the state before that run.
"""

from collections.abc import Iterable
from datetime import datetime

import polars as pl

from idr_platform.core.columns import UTC_DATETIME
from idr_platform.errors import IdrError
from idr_platform.store.journal.runs import RunRepository
from idr_platform.store.row_selection import RECORD_KEY_SCHEMA
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.state import Load
from idr_platform.store.tables import Table

VERSION_COLUMNS = {"load": pl.UInt32(), "version": pl.UInt32()}
# Each run has one row without a load, and one row for each input that it read.
RUN_TIME_COLUMNS = {"snapshot": pl.Int64(), "time": UTC_DATETIME, **VERSION_COLUMNS}
RECORD_CHANGE_COLUMNS = {
    "source": pl.Categorical(),
    "record_id": pl.String(),
    "profile_id": pl.String(),
    **VERSION_COLUMNS,  # null if the record had no current version
    "is_move": pl.Boolean(),  # false if the record's row in the keyring did not change
    "time": UTC_DATETIME,
}


def build_run_times(snapshot_number: int, time: datetime, loads: Iterable[Load]) -> pl.DataFrame:
    """Return the RUN_TIME_COLUMNS of a run that read `loads` at `time`."""
    versions = [(None, None), *((load.number, load.version) for load in loads)]
    return pl.DataFrame([(snapshot_number, time, *each) for each in versions], RUN_TIME_COLUMNS, orient="row")


def scan_run_times(snapshot: Snapshot) -> pl.LazyFrame:
    """Return RUN_TIME_COLUMNS. The history of a snapshot that has no such table starts at that snapshot."""
    if snapshot.has_table(Table.RUN_TIMES):
        return snapshot.scan_table(Table.RUN_TIMES)
    with RunRepository.open(snapshot.directory) as runs:
        times = runs.get_finish_times(range(1, snapshot.number)) | {snapshot.number: snapshot.created}
    rows: list[tuple[object, ...]] = [
        (number, datetime.fromisoformat(time), None, None) for number, time in times.items()
    ]
    rows += [
        (snapshot.number, datetime.fromisoformat(snapshot.created), load.number, version)
        for load in snapshot.state.loads.values()
        for version in range(load.version + 1)
    ]
    return pl.LazyFrame(rows, RUN_TIME_COLUMNS, orient="row")


def scan_snapshot_times(snapshot: Snapshot) -> pl.LazyFrame:
    """Return snapshot and time for `snapshot` and each of its predecessors."""
    return scan_run_times(snapshot).filter(pl.col("load").is_null()).select("snapshot", "time")


def scan_profile_changes(snapshot: Snapshot) -> pl.LazyFrame:
    """Return `Table.PROFILE_CHANGES`, with the `time` of each row's snapshot."""
    changes = snapshot.scan_table(Table.PROFILE_CHANGES)
    return changes.join(scan_snapshot_times(snapshot), on="snapshot", how="left")


def scan_record_changes(snapshot: Snapshot) -> pl.LazyFrame:
    """Return RECORD_CHANGE_COLUMNS."""
    if snapshot.has_table(Table.RECORD_CHANGES):
        return snapshot.scan_table(Table.RECORD_CHANGES)
    return pl.LazyFrame(schema=RECORD_CHANGE_COLUMNS)


def count_history_rows(snapshot: Snapshot) -> int:
    """Return the row count of the `profile_history` table, without reading any record."""
    closed = scan_record_changes(snapshot).filter("is_move", pl.col("load").is_not_null())
    return snapshot.state.counts.records + closed.select(pl.len()).collect().item()


def check_history_covers(snapshot: Snapshot, time: datetime) -> None:
    """Raise IdrError if the history of `snapshot` starts after `time`."""
    start = scan_run_times(snapshot).drop_nulls("load").select(pl.col("time").min()).collect().item()
    if start and time < start:
        raise IdrError(f"Nothing is known as of {time.isoformat()}: history starts at {start.isoformat()}.")


def scan_past_records(snapshot: Snapshot, time: datetime) -> pl.LazyFrame:
    """Return the rows of `Table.RECORDS` that were current at `time`, with their profile_id at that time.

    A record key occurs more than once only if one read of an input had several rows with that key.
    """
    key, version = list(RECORD_KEY_SCHEMA), list(VERSION_COLUMNS)
    known_versions = scan_run_times(snapshot).filter(pl.col("time") <= time)
    records = snapshot.scan_table(Table.RECORDS).join(known_versions, on=version, how="semi")
    past_states = (
        scan_record_changes(snapshot)
        .filter(pl.col("time") > time)
        .sort("time")
        .unique(key, keep="first")
        .select(*key, *version, past_profile_id="profile_id")
    )
    unchanged = records.filter(pl.col("status").is_null()).join(past_states, on=key, how="anti")
    changed = records.join(past_states, on=[*key, *version]).with_columns(
        profile_id="past_profile_id", status=pl.lit(None, pl.Categorical)
    )
    return pl.concat([unchanged, changed.drop("past_profile_id")])
