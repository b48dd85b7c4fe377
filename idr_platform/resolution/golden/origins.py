"""The record that supplied each golden value. One stored row lists several fields of a record."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import polars as pl

if TYPE_CHECKING:
    from idr_platform.resolution.golden.candidates import RowIndices

SEPARATOR = ","
FIELDS_PER_ROW = 12  # bounds the number of distinct combinations, however many fields there are
ORIGIN_COLUMNS: dict[str, pl.DataType] = {
    "profile": pl.UInt32(),
    "profile_id": pl.String(),
    "fields": pl.Categorical(),
    "source": pl.Categorical(),
    "record_id": pl.String(),
}


def pack_origins(members: pl.DataFrame, origin_rows: Mapping[str, RowIndices]) -> pl.DataFrame:
    """Return ORIGIN_COLUMNS, where fields lists the names of the fields that each member supplied.

    `members` has the columns profile, profile_id, source and record_id. `origin_rows` has, for each field,
    the row indices of `members` that supplied its values.
    """
    import numpy as np  # look-ups only unpack, and must not pay for this import

    names, frames = list(origin_rows), [pl.DataFrame(schema=ORIGIN_COLUMNS)]
    for start in range(0, len(names), FIELDS_PER_ROW):
        bit_by_field = {name: 1 << index for index, name in enumerate(names[start : start + FIELDS_PER_ROW])}
        bitmasks = np.zeros(members.height, np.uint16)
        for name, bit in bit_by_field.items():
            bitmasks[origin_rows[name]] |= bit
        labels = [
            SEPARATOR.join(name for name, bit in bit_by_field.items() if bitmask & bit) if count else None
            for bitmask, count in enumerate(np.bincount(bitmasks))
        ]
        fields = pl.Series("fields", labels, pl.Categorical).gather(bitmasks)
        rows = members.select("profile", "profile_id", fields, "source", "record_id").filter(bitmasks > 0)
        frames.append(rows.cast(pl.Schema(ORIGIN_COLUMNS)))
    return pl.concat(frames)


def unpack_origins(origins: pl.LazyFrame) -> pl.LazyFrame:
    """Return `origins` with its column fields exploded into one row per name, in the column field."""
    fields = pl.col("fields").cast(pl.String).str.split(SEPARATOR)
    return origins.with_columns(fields).explode("fields").rename({"fields": "field"})
