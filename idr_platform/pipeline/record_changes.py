"""Compares the records before and after a run, for the undo log that `store.history` describes."""

from datetime import datetime

import polars as pl

from idr_platform.sources.evidence import RECORD_KEY_COLUMNS
from idr_platform.store.history import RECORD_CHANGE_COLUMNS, VERSION_COLUMNS

_STATE_COLUMNS = ["profile_id", *VERSION_COLUMNS]
COMPARED_COLUMNS = [*RECORD_KEY_COLUMNS, "status", *_STATE_COLUMNS]


def list_record_changes(
    before: pl.LazyFrame, after: pl.LazyFrame, moved_records: pl.DataFrame, time: datetime
) -> pl.DataFrame:
    """Return RECORD_CHANGE_COLUMNS for each record of `before` with another profile or version in `after`.

    Both frames have COMPARED_COLUMNS. `moved_records` has the source and record_id of at least the records
    that had a profile and no longer have that profile.
    """
    is_current = pl.col("status").is_null()
    # Any other record has one version and an unchanged profile, so it need not be joined.
    candidates = (
        moved_records.lazy(),
        before.filter(pl.col("profile_id").is_null()),
        after.filter(~is_current),
    )
    keys = (
        pl.concat(rows.select(RECORD_KEY_COLUMNS) for rows in candidates).unique().collect(engine="streaming")
    )
    if keys.is_empty():
        return pl.DataFrame(schema=RECORD_CHANGE_COLUMNS)
    old, new = (
        rows.select(COMPARED_COLUMNS)
        .join(keys.lazy(), on=RECORD_KEY_COLUMNS, how="semi")
        .collect(engine="streaming")
        for rows in (before, after)
    )
    is_changed = {name: pl.col(name).ne_missing(pl.col(f"{name}_new")) for name in _STATE_COLUMNS}
    is_move = is_changed["profile_id"] | (pl.col("load").is_null() != pl.col("load_new").is_null())
    return (
        old.select(RECORD_KEY_COLUMNS)
        .unique()
        .join(old.filter(is_current), on=RECORD_KEY_COLUMNS, how="left")
        .join(new.filter(is_current), on=RECORD_KEY_COLUMNS, how="left", suffix="_new")
        .filter(pl.any_horizontal(is_changed.values()))
        .with_columns(is_move=is_move, time=pl.lit(time, RECORD_CHANGE_COLUMNS["time"]))
        .select(list(RECORD_CHANGE_COLUMNS))
    )
