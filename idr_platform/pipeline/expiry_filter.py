"""Keeps expired rows from returning when a source is read again."""

from datetime import datetime

import polars as pl

from idr_platform.core.columns import CONSENT_PREFIX, UTC_DATETIME, filter_by_prefix
from idr_platform.core.consent import ConsentState
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table


def is_before(cutoff: datetime, columns: tuple[str, ...] = ("time", "created")) -> pl.Expr:
    """Return whether the first non-null of `columns` is before `cutoff`. An undated event never is."""
    return (pl.coalesce(*columns, pl.lit(None, UTC_DATETIME)) < cutoff).fill_null(False)


def drop_expired_rows(rows: pl.DataFrame, cutoff: datetime | None) -> pl.DataFrame:
    """Drop the `rows` whose column time or created is before `cutoff`, unless they withdraw consent."""
    if cutoff is None:
        return rows
    time_columns = tuple(name for name in ("time", "created") if name in rows)
    withdrawals = [
        pl.col(name).eq_missing(ConsentState.WITHDRAWN.value)
        for name in filter_by_prefix(rows.columns, CONSENT_PREFIX)
    ]
    return rows.filter(pl.any_horizontal(~is_before(cutoff, time_columns), *withdrawals))


def hash_payload() -> pl.Expr:
    """Hash the column payload. An expired row keeps this digest, so that it is recognised when read again."""
    import polars_hash  # noqa: F401  (registers `nchash`)

    return pl.col("payload").nchash.xxh3_64()  # type: ignore[attr-defined]


def add_quarantine_times(
    rows: pl.DataFrame, base: Snapshot | None, source: str, now: datetime, *, only_new: bool
) -> pl.DataFrame:
    """Add the columns time and digest to the quarantined `rows` (payload) of `source`.

    A row that `base` already has keeps its time, and loses its payload if that has expired. `only_new` drops
    such rows.
    """
    current_time = pl.lit(now, UTC_DATETIME)
    if base is None or rows.is_empty():
        return rows.with_columns(time=current_time, digest=pl.lit(None, pl.UInt64))
    stored = (
        base.scan_table(Table.QUARANTINE)
        .filter(pl.col("source") == source)
        .group_by(payload_hash=pl.coalesce("digest", hash_payload()))
        .agg(pl.col("time").min(), pl.col("digest").max())
        .collect()
    )
    joined = rows.with_columns(payload_hash=hash_payload()).join(
        stored, on="payload_hash", how="left", maintain_order="left"
    )
    if only_new:
        joined = joined.filter(pl.col("time").is_null())
    payload = pl.when(pl.col("digest").is_null()).then("payload")
    return joined.drop("payload_hash").with_columns(pl.col("time").fill_null(current_time), payload)
