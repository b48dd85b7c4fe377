"""Split mapped rows into records and their signatures (the identifying values)."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from idr_platform.core.columns import RECORD_COLUMNS
from idr_platform.core.factorisation import BoolArray, IntArray
from idr_platform.core.properties import list_property_columns

RECORD_KEY_COLUMNS = ["source", "record_id"]
STORED_RECORD_COLUMNS: dict[str, pl.DataType] = {
    "source": pl.Categorical(),
    **RECORD_COLUMNS,
    "signature": pl.UInt32(),
    "load": pl.UInt32(),  # the number of the source input
    "version": pl.UInt32(),  # incremented each time that input is read
    "status": pl.Categorical(),  # null for a current record, otherwise a RecordStatus
    "profile_id": pl.String(),
}


@dataclass(frozen=True)
class Evidence:
    """Records and their signatures. `records.signature` is a row index into `signatures`."""

    records: pl.DataFrame
    signatures: pl.DataFrame

    def to_rows(self) -> pl.DataFrame:
        """Return one row per record, with the columns of its signature appended."""
        values = self.signatures.drop("source")
        return self.records.hstack(values[self.records["signature"]]) if values.width else self.records


def build_evidence(rows: pl.DataFrame, source: str, *, load: int, version: int) -> Evidence:
    """Split `rows` into records and signatures, one signature per row. SignatureAccumulator deduplicates."""
    rows = rows.with_columns(source=pl.lit(source, pl.Categorical))
    properties = list_property_columns(rows.columns)
    signatures = rows.drop(*RECORD_COLUMNS, *properties, strict=False)
    record_columns = [name for name in rows.columns if name in STORED_RECORD_COLUMNS]
    records = rows.select(*record_columns, *properties).with_columns(
        signature=pl.int_range(pl.len(), dtype=pl.UInt32),
        load=pl.lit(load, pl.UInt32),
        version=pl.lit(version, pl.UInt32),
    )
    return Evidence(records, signatures)


def separate_signatures(
    records: pl.DataFrame, needs_own_signature: BoolArray, signature_count: int
) -> tuple[pl.DataFrame, IntArray]:
    """Give each record in `needs_own_signature` that shares its signature a new one.

    Returns `records` with new `signature` values numbered from `signature_count`, and the index of the
    original signature for each new one.
    """
    indexes = records["signature"].to_numpy()
    rows = np.flatnonzero(needs_own_signature)
    if len(rows):
        rows = rows[np.bincount(indexes, minlength=signature_count)[indexes[rows]] > 1]
    if not len(rows):
        return records, rows
    new_indexes = indexes.copy()
    new_indexes[rows] = signature_count + np.arange(len(rows))
    return records.with_columns(signature=pl.Series(new_indexes)), indexes[rows]
