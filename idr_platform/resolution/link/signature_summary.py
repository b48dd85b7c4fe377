"""Summarises the current records of each signature: their count, the oldest and the newest."""

import numpy as np
import polars as pl

from idr_platform.core.concurrency import run_concurrently
from idr_platform.core.factorisation import (
    INT64_MAX,
    BoolArray,
    IntArray,
    compute_group_minimum,
    to_nullable_series,
)
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS

# Sorts after every timestamp, and before the minimum of an empty group.
UNDATED = INT64_MAX - 1


def get_creation_times(records: pl.DataFrame) -> pl.Series:
    """Return the `created` column of `records`, with nulls filled from its `time` column."""
    return records["created"].fill_null(records["time"]) if records["created"].count() else records["time"]


def summarise_records(records: pl.DataFrame, signature_count: int) -> pl.DataFrame:
    """Return one row per signature, summarising its current records.

    `records` has the columns signature, source, record_id, status, time and created. The result has:

    - records: the number of current records;
    - age: the rank of the oldest record, by creation time with undated records last, then by record key;
    - first_row, first_seen: the row index in `records` and the creation time of the oldest record;
    - time, record_id: those of the newest record.
    """
    current_rows = (
        np.flatnonzero(records["status"].is_null().to_numpy()) if records["status"].count() else None
    )
    selection = slice(None) if current_rows is None else current_rows
    signatures = records["signature"].to_numpy()[selection].astype(np.intp)
    creation_times = get_creation_times(records)
    update_times = (
        records["time"].fill_null(records["created"]) if records["created"].count() else creation_times
    )
    record_keys = records.select(RECORD_KEY_COLUMNS)

    def select_minimum_rows(sort_keys: IntArray) -> tuple[pl.Series, IntArray]:
        minimums = compute_group_minimum(signatures, sort_keys, signature_count)
        is_minimum = sort_keys == minimums[signatures]
        return _select_row_per_signature(
            record_keys, current_rows, signatures, is_minimum, signature_count
        ), minimums

    def find_oldest_rows() -> tuple[pl.Series, IntArray]:
        rows, timestamps = select_minimum_rows(
            creation_times.to_physical().fill_null(UNDATED).to_numpy()[selection]
        )
        return rows, _rank_by_age(timestamps, rows, record_keys)

    def find_newest_rows() -> pl.Series:
        rows, _ = select_minimum_rows(-update_times.to_physical().fill_null(-UNDATED).to_numpy()[selection])
        return rows

    (oldest_rows, ages), newest_rows = run_concurrently(len(signatures), find_oldest_rows, find_newest_rows)
    return pl.DataFrame(
        {
            "records": np.bincount(signatures, minlength=signature_count).astype(np.uint32),
            "age": ages,
            "first_row": oldest_rows,
            "first_seen": creation_times.gather(oldest_rows),
            "time": update_times.gather(newest_rows),
            "record_id": record_keys["record_id"].gather(newest_rows),
        }
    )


def _select_row_per_signature(
    record_keys: pl.DataFrame,
    current_rows: IntArray | None,
    signatures: IntArray,
    is_candidate: BoolArray,
    signature_count: int,
) -> pl.Series:
    """Return the row index of each signature's candidate with the lowest record_id, or null if it has none.

    `signatures` and `is_candidate` are aligned with `current_rows`, which is None if every row is current.
    """
    candidates = np.flatnonzero(is_candidate)
    signatures = signatures[candidates]
    rows = candidates if current_rows is None else current_rows[candidates].astype(np.intp, copy=False)
    selected_rows = np.full(signature_count, -1)
    selected_rows[signatures] = rows
    is_tied = np.bincount(signatures, minlength=signature_count)[signatures] > 1
    if is_tied.any():
        tied_rows = rows[is_tied]
        ties = pl.DataFrame(
            {
                "signature": signatures[is_tied],
                "row": tied_rows,
                "record_id": record_keys["record_id"][tied_rows],
            }
        )
        winners = ties.group_by("signature").agg(pl.col("row").min_by("record_id"))
        selected_rows[winners["signature"].to_numpy()] = winners["row"].to_numpy()
    return to_nullable_series(selected_rows)


def _rank_by_age(timestamps: IntArray, oldest_rows: pl.Series, record_keys: pl.DataFrame) -> IntArray:
    """Rank signatures by `timestamps`, then by the source and record_id at `oldest_rows` of `record_keys`."""
    order = pl.Series(timestamps).arg_sort().to_numpy(writable=True)
    equals_next = np.diff(timestamps[order]) == 0
    if equals_next.any():
        # Only ties are sorted by record_id. Sorting strings alone is ten times faster than with other
        # columns.
        tied_positions = np.flatnonzero(np.append(equals_next, False) | np.append(False, equals_next))
        tied = order[tied_positions]
        tied = tied[record_keys["record_id"].gather(oldest_rows[tied]).arg_sort().to_numpy()]
        ties = pl.DataFrame(
            {"timestamp": timestamps[tied], "source": record_keys["source"].gather(oldest_rows[tied])}
        )
        tie_order = ties.select(pl.arg_sort_by("timestamp", "source", maintain_order=True)).to_series()
        order[tied_positions] = tied[tie_order]
    ranks = np.empty(len(order), np.uint32)
    ranks[order] = np.arange(len(order))
    return ranks
