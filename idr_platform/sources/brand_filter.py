"""Filter the rows of a source that several brands share."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from idr_platform.sources.quarantine_reasons import QuarantineReason
from idr_platform.sources.row_mapping import Batch


def filter_by_brand(batch: Batch, brand: str, brands: Sequence[str]) -> Batch:
    """Keep the rows whose `brand` column equals `brand`, and drop that column.

    Rows that match none of `brands` go to the quarantine of the first brand.
    """
    row_brand = pl.col("brand").cast(pl.String).str.strip_chars().str.to_lowercase()
    quarantine = batch.quarantine
    if brand == brands[0]:
        unknown_rows = batch.rows.filter(~row_brand.is_in([name.lower() for name in brands]).fill_null(False))
        quarantined = unknown_rows.select(payload=pl.struct(pl.all()).struct.json_encode()).with_columns(
            reason=pl.lit(QuarantineReason.UNKNOWN_BRAND)
        )
        quarantine = pl.concat([quarantine, quarantined], how="diagonal")
    return replace(
        batch, rows=batch.rows.filter(row_brand == brand.lower()).drop("brand"), quarantine=quarantine
    )
