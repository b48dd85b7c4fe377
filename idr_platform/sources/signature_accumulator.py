"""Accumulate the evidence of many source inputs, and store each distinct event signature once."""

import threading
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from idr_platform.core.concurrency import map_concurrently
from idr_platform.core.factorisation import IncrementalFactoriser, IntArray, hash_non_null_cells
from idr_platform.core.properties import list_property_columns
from idr_platform.sources.evidence import STORED_RECORD_COLUMNS, Evidence

MIN_FLUSH_ROWS = 200_000
EMPTY_EVIDENCE = Evidence(
    pl.DataFrame(schema=STORED_RECORD_COLUMNS), pl.DataFrame(schema={"source": pl.Categorical})
)


class SignatureAccumulator:
    """Deduplicates signatures as inputs arrive, so memory use stays close to the distinct signatures."""

    def __init__(self, event_sources: Sequence[str]) -> None:
        self.event_sources = event_sources  # only these sources' signatures are deduplicated
        self._hash_index = IncrementalFactoriser()
        self._lock = threading.Lock()
        self._pending: list[tuple[Evidence, IntArray]] = []
        self._pending_row_count = 0
        self._records: list[pl.DataFrame] = []
        self._signature_indexes: list[IntArray] = []  # one per record
        self._signatures: list[pl.DataFrame] = []

    def add_evidence(self, evidence: Evidence) -> None:
        """Add the evidence of one input. Thread-safe."""
        if evidence.records.is_empty():
            return
        sources = evidence.signatures["source"]
        hashes: IntArray = np.zeros(len(sources), np.uint64)
        if sources.is_in(self.event_sources).any():
            hashes = hash_non_null_cells(evidence.signatures.with_columns(sources.to_physical()))
        with self._lock:
            self._pending.append((evidence, hashes))
            self._pending_row_count += len(hashes)
            # Each flush scans the hash index, so small inputs are buffered.
            if self._pending_row_count > max(MIN_FLUSH_ROWS, self._hash_index.code_count / 4):
                self._flush_pending()

    def to_evidence(self) -> Evidence:
        if self._pending:
            self._flush_pending()
        if not self._records:
            return EMPTY_EVIDENCE
        self._hash_index = IncrementalFactoriser()
        indexes, self._signature_indexes = pl.Series("signature", np.concatenate(self._signature_indexes)), []
        return Evidence(
            _concat_rechunked(self._records).with_columns(indexes), _concat_rechunked(self._signatures)
        )

    def _flush_pending(self) -> None:
        inputs, hashes = zip(*self._pending, strict=True)
        self._pending, self._pending_row_count = [], 0
        signatures = pl.concat([evidence.signatures for evidence in inputs], how="diagonal")
        is_event = signatures["source"].is_in(self.event_sources).to_numpy()
        indexes, is_new = self._hash_index.factorise(np.concatenate(hashes), is_event)
        if not is_new.all():
            # Copy the strings: views of the remaining values would keep the file's buffers alive.
            signatures = signatures.filter(is_new).with_columns(pl.col(pl.String) + "")
        self._signatures.append(signatures)
        offset = 0
        for evidence in inputs:
            input_indexes, offset = (
                indexes[offset : offset + evidence.signatures.height],
                offset + evidence.signatures.height,
            )
            records = (
                evidence.records.clone()
            )  # `drop` would first copy every column into chunks like this one's
            self._signature_indexes.append(input_indexes[records.drop_in_place("signature").to_numpy()])
            self._records.append(records)


def _concat_rechunked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate `frames` into one chunk, for the repeated gathers of later stages. Empties `frames`.

    Columns are copied one at a time, so each reuses the memory that the previous one released.
    """
    columns = dict(enumerate(pl.concat(frames, how="diagonal").get_columns()))
    frames.clear()
    indexes = range(len(columns))
    return pl.DataFrame(
        map_concurrently(lambda index: columns.pop(index).rechunk(), indexes, len(columns[0]))
    )


def combine_evidence(
    parts: Sequence[Evidence], event_sources: Sequence[str], *, has_duplicates: bool = False
) -> Evidence:
    """Merge `parts` into one Evidence with all STORED_RECORD_COLUMNS.

    Unless `has_duplicates`, each part must already be deduplicated.
    """
    parts = [part for part in parts if part.records.height]
    combined = (
        parts[0] if len(parts) == 1 and not has_duplicates else accumulate_evidence(parts, event_sources)
    )
    records, signatures = combined.records.rechunk(), combined.signatures.rechunk()
    # Absent columns are added last, so that each is a scalar null rather than one null per record.
    columns = (
        pl.col(name) if name in records.columns else pl.lit(None, dtype).alias(name)
        for name, dtype in STORED_RECORD_COLUMNS.items()
    )
    return Evidence(records.select(*columns, *list_property_columns(records.columns)), signatures)


def accumulate_evidence(parts: Iterable[Evidence], event_sources: Sequence[str]) -> Evidence:
    accumulator = SignatureAccumulator(event_sources)
    for part in parts:
        accumulator.add_evidence(part)
    return accumulator.to_evidence()
