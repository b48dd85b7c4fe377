"""The temporary files that the tasks of a partitioned run exchange, in storage that all of them can read."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from idr_platform.core.factorisation import IntArray
from idr_platform.pipeline.partitioned.engine import IPC_COMPAT_LEVEL, ShuffleBlock
from idr_platform.pipeline.plan import Plan
from idr_platform.pipeline.stages.affected_components import AffectedComponents
from idr_platform.sources.evidence import Evidence
from idr_platform.store.tables import Table


class Dataset(StrEnum):
    """A directory of Parquet files with one schema, to which several tasks write."""

    REMOVED = auto()  # REMOVED_COLUMNS
    NEW_QUARANTINE = auto()  # STORED_QUARANTINE_COLUMNS
    DUPLICATE_CANDIDATES = auto()  # chunk, row and key of records whose record key hash repeats
    STATUSES = auto()  # chunk, row and status of those records
    HIGH_CARDINALITY_MEMBERS = auto()  # key, node
    KNOWN_SHARED = auto()  # SHARED_COLUMNS
    MATCH_RECORDS = auto()  # with node
    LABELLED_RECORDS = auto()  # the match records that labelled pairs name, with record
    EDGES = auto()  # left and right nodes
    LABELS = auto()  # node, label
    KNOWN_IDS = auto()  # profile_id
    MOVED_RECORDS = auto()  # source, record_id, former_id, profile_id


@dataclass(frozen=True)
class ScratchStore:
    """The context and files of a partitioned run.

    The evidence is divided into chunks, each of which has all copies of its signatures. A node is the
    number of a signature across all chunks.
    """

    plan: Plan
    affected: AffectedComponents
    directory: Path
    bucket_count: int  # of every shuffle, and therefore the number of chunks and of partitions
    node_offsets: tuple[int, ...] = ()  # the first node of each chunk, followed by the node count

    @property
    def chunks(self) -> range:
        return range(self.bucket_count)

    def with_chunk_sizes(self, signature_counts: list[int]) -> ScratchStore:
        return replace(self, node_offsets=tuple(np.cumsum([0, *signature_counts]).tolist()))

    def write_dataset(self, dataset: Dataset | Table, file_name: object, rows: pl.DataFrame) -> None:
        """Add `rows` to `dataset`. A retried task overwrites its file, because it passes the same name."""
        (self.directory / dataset).mkdir(exist_ok=True)
        rows.write_parquet(self.directory / dataset / f"{file_name}.parquet", compression="lz4")

    def scan_dataset(self, dataset: Dataset | Table) -> pl.LazyFrame:
        return pl.scan_parquet(sorted((self.directory / dataset).glob("*.parquet")), glob=False)

    def save_object(self, name: str, value: Any) -> None:
        (self.directory / f"{name}.pickle").write_bytes(pickle.dumps(value))

    def load_object(self, name: str) -> Any:
        return pickle.loads((self.directory / f"{name}.pickle").read_bytes())

    def save_frame(self, name: str, rows: pl.DataFrame) -> None:
        rows.write_ipc(self.directory / f"{name}.arrow", compat_level=IPC_COMPAT_LEVEL)

    def load_frame(self, name: str, columns: list[str] | None = None) -> pl.DataFrame:
        return pl.read_ipc(self.directory / f"{name}.arrow", columns=columns)

    def save_chunk(self, chunk: int, evidence: Evidence) -> None:
        self.save_frame(f"records-{chunk}", drop_null_columns(evidence.records))
        self.save_frame(f"signatures-{chunk}", evidence.signatures)

    def load_chunk(self, chunk: int) -> Evidence:
        return Evidence(self.load_chunk_records(chunk), self.load_frame(f"signatures-{chunk}"))

    def load_chunk_records(self, chunk: int, columns: list[str] | None = None) -> pl.DataFrame:
        return self.load_frame(f"records-{chunk}", columns)

    def to_nodes(self, chunk: int, signatures: pl.Series) -> pl.Series:
        """Convert the signature numbers of `chunk` to a series named `node`."""
        return signatures.cast(pl.Int64).alias("node") + self.node_offsets[chunk]

    def is_in_chunk(self, chunk: int) -> pl.Expr:
        """Return a filter for the rows whose `node` is in `chunk`."""
        return pl.col("node").is_between(
            self.node_offsets[chunk], self.node_offsets[chunk + 1], closed="left"
        )

    def assign_buckets(self, hashes: IntArray) -> IntArray:
        """Return the bucket of each 64-bit hash, from its high bits. Later stages sort by the low bits."""
        return ((hashes >> np.uint64(40)) % np.uint64(self.bucket_count)).astype(np.uint16)

    def split_by_key(self, rows: pl.DataFrame) -> Iterator[tuple[int, ShuffleBlock]]:
        """Yield a shuffle block for each bucket of the hashes in the `key` column of `rows`."""
        buckets = self.assign_buckets(rows["key"].to_numpy())
        return ((bucket, [bucket_rows]) for bucket, bucket_rows in _group_by_bucket(rows, buckets))

    def write_edges(self, file_name: str, members: pl.DataFrame) -> None:
        """Write edges that connect the `members` (node, key) that have the same key."""
        edges = members.select(left="node", right=pl.col("node").min().over("key")).cast(pl.Int64)
        self.write_dataset(Dataset.EDGES, file_name, edges.filter(pl.col("left") != pl.col("right")))


def split_evidence(evidence: Evidence, buckets: IntArray) -> Iterator[tuple[int, ShuffleBlock]]:
    """Yield a block of records and signatures for each bucket. `buckets` has one entry per signature."""
    order = np.argsort(buckets, kind="stable")
    sorted_buckets = buckets[order]
    bucket_starts = np.searchsorted(sorted_buckets, sorted_buckets)
    index_in_bucket = np.empty(len(order), np.uint32)
    index_in_bucket[order] = np.arange(len(order)) - bucket_starts

    record_signatures = evidence.records["signature"].to_numpy()
    signatures_by_bucket = dict(_group_by_bucket(drop_null_columns(evidence.signatures), buckets))
    records = drop_null_columns(evidence.records).with_columns(
        signature=pl.Series(index_in_bucket[record_signatures])
    )
    for bucket, bucket_records in _group_by_bucket(records, buckets[record_signatures]):
        yield bucket, [bucket_records, signatures_by_bucket[bucket]]


def drop_null_columns(rows: pl.DataFrame) -> pl.DataFrame:
    """Drop the columns of `rows` that are entirely null. `combine_evidence` restores them."""
    return rows.select(name for name in rows.columns if rows[name].count() or rows.is_empty())


def _group_by_bucket(rows: pl.DataFrame, buckets: IntArray) -> Iterator[tuple[int, pl.DataFrame]]:
    """Yield each non-empty bucket with its rows, in their original order."""
    rows, order = rows.rechunk(), np.argsort(buckets, kind="stable").astype(np.uint32)
    row_counts = np.bincount(buckets)
    ends = np.cumsum(row_counts)
    for bucket in np.flatnonzero(row_counts):
        yield int(bucket), rows[order[ends[bucket] - row_counts[bucket] : ends[bucket]]]
