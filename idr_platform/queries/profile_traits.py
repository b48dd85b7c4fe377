"""Computes the traits of one profile."""

from typing import Any

import polars as pl

from idr_platform.queries.profile_reader import ProfileReader
from idr_platform.store.tables import Table


def describe_traits(reader: ProfileReader) -> dict[str, Any]:
    """Return `traits`, the profile's row of that table without profile_id, and `trait_error`.

    If a trait fails on the profile's values, as a CAST can, `traits` is empty and `trait_error` is set.
    """
    attributes = reader.snapshot.state.attributes
    if not attributes.traits:
        return {"traits": _compute_built_in_traits(reader), "trait_error": None}
    import duckdb

    from idr_platform.store.attribute_views import list_trait_inputs
    from idr_platform.store.sql import compute_trait_rows

    # The reader may have prefetched only some columns, so the snapshot is scanned.
    selection = {"component": reader.row["component"], "profile_id": reader.profile_id}
    tables = list_trait_inputs(attributes)
    frames = pl.collect_all(reader.snapshot.scan_table(table).filter(**selection) for table in tables)
    try:
        rows = compute_trait_rows(
            dict(zip(tables, frames, strict=True)), attributes, reader.snapshot.get_reference_time()
        )
    except (duckdb.DataError, duckdb.InvalidInputException) as error:
        return {"traits": {}, "trait_error": describe_trait_error(error)}
    return {"traits": rows.drop("profile_id").row(0, named=True), "trait_error": None}


def describe_trait_error(error: Exception) -> str:
    """Describe `error` without its message, which may quote a personal value."""
    return f'A trait failed on a stored value ({type(error).__name__}). `idr sql "FROM traits"` shows why.'


def _compute_built_in_traits(reader: ProfileReader) -> dict[str, Any]:
    """Return what the view would, without the time that it takes to import and start DuckDB."""
    revenue = reader.scan_profile(Table.REVENUE).collect()
    memberships = reader.memberships.filter(profile_id=reader.profile_id)
    return {
        "order_count": revenue["orders"].sum(),
        "lifetime_value": round(revenue["revenue"].sum(), 6) if revenue["currency"].count() <= 1 else None,
        **memberships.select(pl.col("first_seen").min(), pl.col("last_seen").max()).row(0, named=True),
    }
