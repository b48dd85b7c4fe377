"""An in-memory index of a snapshot. Table files are immutable, so each is indexed only once."""

import secrets
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import polars_hash  # noqa: F401  (registers `nchash`)
import pyarrow.parquet as pq
from xxhash import xxh3_64_intdigest

from idr_platform.resolution.link.observed import build_link_key_expression
from idr_platform.settings import Settings
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table

BATCH_ROW_COUNT = 65_536  # rows read at a time, so that concurrent look-ups get time on polars' threads
# String keys are stored as 64-bit hashes. With a secret seed, the probability that a look-up among ten
# million keys hits a collision is below one in a trillion.
_HASH_SEED = secrets.randbits(63)


class IndexKey(StrEnum):
    """What rows can be looked up by. The first three are strings, and are passed through `hash_key`."""

    PROFILE = "profile"
    RECORD = "record"
    VALUE = "value"
    SIGNATURE = "signature"
    COMPONENT = "component"


def hash_key(text: str) -> int:
    """Return the same hash as `_hash_column`, without the overhead of a query."""
    return xxh3_64_intdigest(text.encode(), _HASH_SEED)


def get_key_rules(settings: Settings) -> list[tuple[str, str, str]]:
    """Return the settings that an index depends on."""
    return [(name, rule.fold, rule.hashed) for name, rule in settings.types.items()]


def _hash_column(column: pl.Expr) -> pl.Expr:
    return column.nchash.xxh3_64(seed=_HASH_SEED)  # type: ignore[attr-defined]


@dataclass(frozen=True)
class _TableLayout:
    keys: dict[IndexKey, pl.Expr]
    columns: list[str] | None  # the columns to keep; None for all
    derived_columns: tuple[pl.Expr, ...] = ()


def _build_layouts(settings: Settings) -> dict[Table, _TableLayout]:
    profile_hash = _hash_column(pl.col("profile_id"))
    by_profile = {IndexKey.PROFILE: profile_hash}
    by_signature = {IndexKey.SIGNATURE: pl.col("signature")}
    return {
        Table.RECORDS: _TableLayout(
            {IndexKey.RECORD: _hash_column(pl.col("record_id"))},
            ["source", "status", "signature", "time"],
            # Keeping the profile id of every record would double the memory use.
            (profile_hash.alias("profile_hash"),),
        ),
        Table.LINKS: _TableLayout(
            {IndexKey.VALUE: _hash_column(build_link_key_expression(settings))} | by_signature,
            ["type", "value", "refusal", "signature"],
        ),
        Table.MEMBERSHIPS: _TableLayout(
            by_profile | by_signature,
            ["profile_id", "signature", "source", "records", "first_seen", "last_seen", "reason"],
        ),
        Table.PROFILES: _TableLayout(by_profile, ["profile_id", "records", "confidence"]),
        Table.GOLDEN_RECORD: _TableLayout(by_profile, None),
        Table.GOLDEN_ORIGINS: _TableLayout(by_profile, ["fields", "source", "record_id"]),
        Table.TOMBSTONES: _TableLayout(by_profile, ["redirect_to", "reason"]),
        Table.SUPERSEDED: _TableLayout({IndexKey.COMPONENT: pl.col("component")}, []),
    }


class _FileIndex:
    """The rows of one table file, with a sorted array for each key."""

    def __init__(self, path: Path, layout: _TableLayout) -> None:
        row_batches, key_batches = [], []
        key_columns = [expression.alias(key) for key, expression in layout.keys.items()]
        with path.open("rb") as stream, pq.ParquetFile(stream) as file:
            kept = file.schema_arrow.names
            if layout.columns is not None:
                kept = [name for name in kept if name in (*layout.columns, "component")]
            inputs = (expression.meta.root_names() for expression in (*key_columns, *layout.derived_columns))
            required = list(set(kept).union(*inputs))
            for arrow_batch in file.iter_batches(BATCH_ROW_COUNT, columns=required, use_threads=False):
                # Converted by column: a batch converted whole stays in memory while any of its columns does.
                batch = pl.DataFrame(
                    {name: pl.Series(arrow_batch[name]) for name in arrow_batch.schema.names}
                )
                row_batches.append(batch.select(*kept, *layout.derived_columns))
                key_batches.append(batch.select(key_columns))
        self._batches = [(batch.columns, batch) for batch in row_batches]
        self._batch_ends = np.cumsum([batch.height for batch in row_batches]).tolist()
        # By key: its values in ascending order, and the row index of each.
        self._sorted_keys: dict[IndexKey, tuple[memoryview, memoryview]] = {}
        for key in layout.keys:
            # A null would make numpy convert every key to a float.
            values = np.concatenate([batch[key].fill_null(0).to_numpy() for batch in key_batches])
            row_indexes = np.argsort(values).astype(np.uint32)
            self._sorted_keys[key] = values[row_indexes].data, row_indexes.data

    def find_row_indexes(self, key: IndexKey, value: int) -> memoryview:
        values, row_indexes = self._sorted_keys[key]
        start = bisect_left(values, value)
        is_present = start < len(values) and values[start] == value
        end = bisect_left(values, value + 1, start) if is_present else start
        return row_indexes[start:end]

    def get_row(self, row_index: int) -> dict[str, Any]:
        batch_index = bisect_left(self._batch_ends, row_index + 1)
        columns, batch = self._batches[batch_index]
        index_from_end = row_index - self._batch_ends[batch_index]  # negative
        return dict(zip(columns, batch.row(index_from_end), strict=True))


class SnapshotIndex:
    """The index of `snapshot`. Files that `previous` has already indexed are reused."""

    def __init__(self, snapshot: Snapshot, settings: Settings, previous: SnapshotIndex | None = None) -> None:
        self.snapshot, self.key_rules = snapshot, get_key_rules(settings)
        reusable = previous._files if previous and previous.key_rules == self.key_rules else {}
        self._files: dict[Table, dict[str, _FileIndex]] = {
            table: {
                name: reusable.get(table, {}).get(name) or _FileIndex(snapshot.verify_file(name), layout)
                for name, row_count in snapshot.tables.get(table, {}).items()
                if row_count
            }
            for table, layout in _build_layouts(settings).items()
        }

    def find_rows(self, table: Table, key: IndexKey, value: int) -> Iterator[dict[str, Any]]:
        """Yield the live rows of `table` whose `key` equals `value`, in no particular order."""
        superseded_files = self._files[Table.SUPERSEDED].values()
        for file in self._files[table].values():
            for row_index in file.find_row_indexes(key, value):
                row = file.get_row(row_index)
                component = row.pop("component", None)
                if component is None or not any(
                    each.find_row_indexes(IndexKey.COMPONENT, component) for each in superseded_files
                ):
                    yield row
