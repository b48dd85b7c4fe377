"""Predicates and scans that select rows of stored tables."""

from collections.abc import Iterable, Mapping

import polars as pl

from idr_platform.store.decision_subjects import RecordKey
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table

RECORD_KEY_SCHEMA = {"source": pl.Categorical, "record_id": pl.String}


def is_in_series(column: str, values: pl.Series) -> pl.Expr:
    return pl.col(column).is_in(values.implode())


def build_record_key_frame(record_keys: Iterable[RecordKey]) -> pl.DataFrame:
    """Return `record_keys` as a frame with the columns source and record_id."""
    return pl.DataFrame(list(record_keys), schema=RECORD_KEY_SCHEMA, orient="row")


def has_record_key_in(record_keys: pl.DataFrame) -> pl.Expr:
    """Return a predicate for rows whose source and record_id occur in the same columns of `record_keys`."""
    keys_by_source = record_keys.select(*RECORD_KEY_SCHEMA).partition_by("source", as_dict=True)
    predicates = [
        (pl.col("source") == source) & is_in_series("record_id", keys["record_id"])
        for (source,), keys in keys_by_source.items()
    ]
    return pl.any_horizontal(predicates) if predicates else pl.lit(False)


def scan_records_by_key(snapshot: Snapshot, record_keys: pl.DataFrame) -> pl.LazyFrame:
    """Return every stored version of the records in `record_keys`, which has source and record_id."""
    return snapshot.scan_table(Table.RECORDS, record_keys["record_id"]).filter(has_record_key_in(record_keys))


def read_table(
    snapshot: Snapshot | None, table: Table, schema: Mapping[str, pl.DataType], where: pl.Expr | None = None
) -> pl.DataFrame:
    """Return the `schema` columns of the rows of `table` that satisfy `where`. No snapshot gives no rows."""
    if snapshot is None:
        return pl.DataFrame(schema=schema)
    rows = snapshot.scan_table(table)
    return (rows if where is None else rows.filter(where)).select(list(schema)).collect()
