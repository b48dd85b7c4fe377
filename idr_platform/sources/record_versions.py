"""Select the current version among the rows that share a record key."""

from collections.abc import Mapping
from enum import StrEnum, auto

import polars as pl

from idr_platform.core.columns import RECORD_COLUMNS
from idr_platform.core.factorisation import find_duplicate_candidates
from idr_platform.core.properties import list_property_columns
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS, STORED_RECORD_COLUMNS, Evidence


class RecordStatus(StrEnum):
    """Why a stored row is not current. The `status` of a current row is null."""

    REPLACED = auto()  # a newer row has the same record key
    RETRACTED = auto()  # an operator retracted it, or its source was removed from the settings
    REMOVED = auto()  # its file was read again without it; the only status that is permanent


def assign_record_status(
    evidence: Evidence, retracted: pl.Expr | None, files: Mapping[int, str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the records with their `status`, and the groups of rows that share a record key.

    Within a group, the current row is the last by time, file name (`files` maps each load to one), version
    and content. It inherits the `profile_id` of the row that it replaces. The second frame has the columns
    `row` (an index into the records) and `other` (the lowest index in the same group).
    """
    records = evidence.records
    if retracted is not None or records["status"].count():
        status = pl.when(pl.col("status") == RecordStatus.REMOVED).then("status")
        if retracted is not None:
            status = status.when(retracted).then(pl.lit(RecordStatus.RETRACTED, pl.Categorical))  # type: ignore[assignment]
        records = records.with_columns(status=status)
    rows = find_duplicate_candidates(
        records.select(RECORD_KEY_COLUMNS if evidence.signatures["source"].n_unique() > 1 else "record_id")
    )
    if not len(rows):
        return records, pl.DataFrame(schema={"row": pl.Int64, "other": pl.Int64})
    versions = Evidence(records[rows], evidence.signatures).to_rows()
    content = [*RECORD_COLUMNS, *sorted(evidence.signatures.columns), *list_property_columns(records.columns)]
    order = [pl.col("time"), pl.col("load").replace_strict(files), pl.col("version"), *map(pl.col, content)]
    is_superseded = pl.col("status").is_null() & ~pl.struct(*RECORD_KEY_COLUMNS, "status").is_last_distinct()
    ranked = (
        versions.with_columns(row=pl.Series(rows))
        .sort([key.alias(str(index)) for index, key in enumerate(order)])
        .select(
            "row",
            other=pl.col("row").min().over(RECORD_KEY_COLUMNS),
            status=pl.when(is_superseded)
            .then(pl.lit(RecordStatus.REPLACED, pl.Categorical))
            .otherwise("status"),
            profile_id=pl.col("profile_id").max().over(RECORD_KEY_COLUMNS),
        )
    )
    changed = [name for name in ("status", "profile_id") if ranked[name].count()]
    updated_columns = (records[name].clone().scatter(ranked["row"], ranked[name]) for name in changed)
    return records.with_columns(updated_columns), ranked.select("row", "other")


def find_changed_rows(rows: pl.DataFrame, earlier: Evidence) -> tuple[pl.DataFrame, pl.Series]:
    """Compare the mapped `rows` of a file with its previously stored records, `earlier`.

    Returns all rows whose `record_id` is new or changed, and the record ids that are no longer in the file.
    """
    is_last_version = pl.col("version") == pl.col("version").max().over("record_id")
    previous_rows = (
        earlier.to_rows().filter(pl.col("status").ne_missing(RecordStatus.REMOVED)).filter(is_last_version)
    )
    content_columns = [
        name for name in previous_rows.columns if name in RECORD_COLUMNS or name not in STORED_RECORD_COLUMNS
    ]
    combined = pl.concat([previous_rows.select(content_columns), rows], how="diagonal")
    combined = combined.select("record_id", content=combined.hash_rows())
    old, new = combined.head(previous_rows.height), combined.slice(previous_rows.height)
    differing = pl.concat([new.join(old, on="content", how="anti"), old.join(new, on="content", how="anti")])
    missing = old.join(new, on="record_id", how="anti")["record_id"].unique()
    return rows.join(differing, on="record_id", how="semi"), missing
