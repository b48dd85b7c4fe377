"""Profile ids that come with new records: existing customer ids, and the id of an edited keyless row."""

import polars as pl

from idr_platform.core.columns import ADOPTED_ID_COLUMN
from idr_platform.core.normalise.placeholders import is_placeholder
from idr_platform.resolution.cluster.profile_ids import ID_COLUMNS
from idr_platform.resolution.link.identifier_columns import get_person_columns
from idr_platform.settings import Settings
from idr_platform.sources.record_versions import RecordStatus


def list_adoptable_ids(
    members: pl.DataFrame, records: pl.DataFrame, first_serial: int, snapshot_number: int
) -> pl.DataFrame:
    """Return each customer id with the profile of the oldest record that has it: profile and ID_COLUMNS.

    `members` has the columns profile, age, first_seen, first_row (a row index of `records`) and, if a source
    sets `adopt_ids`, adopted_id. `records` has source and record_id. Placeholder ids are skipped.
    """
    if ADOPTED_ID_COLUMN not in members.columns:
        return pl.DataFrame(schema={"profile": pl.UInt32(), **ID_COLUMNS})
    oldest = (
        members.select("profile", "age", "first_row", "first_seen", profile_id=ADOPTED_ID_COLUMN)
        .drop_nulls("profile")
        .filter(pl.col("profile_id").is_not_null() & ~is_placeholder("user_id", pl.col("profile_id")))
        .sort("age")
        .filter(pl.col("profile_id").is_first_distinct())
    )
    return oldest.select(
        "profile",
        "profile_id",
        serial=pl.col("age").cast(pl.Int64) + first_serial,
        published=pl.lit(snapshot_number, pl.Int64),
        born="first_seen",
        anchor_source=records["source"][oldest["first_row"]],
        anchor_record_id=records["record_id"][oldest["first_row"]],
    )


def inherit_ids(records: pl.DataFrame, normalised: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Return `records`, with the profile_id of each removed row copied to the new row that replaces it.

    `records` has the columns source, signature, status and profile_id. In a file without a key, an edited row
    appears as one removed and one new row. They are the same customer if given_key and one person identifier
    in `normalised` are unchanged. Phones are excluded, because phone numbers are reassigned.
    """
    if not records["status"].count():
        return records
    rows = records.select("source", "signature", "status", "profile_id").with_row_index("row")
    removed_rows = rows.filter(pl.col("status") == RecordStatus.REMOVED, pl.col("profile_id").is_not_null())
    new_rows = rows.filter(pl.col("status").is_null(), pl.col("profile_id").is_null()).drop("profile_id")
    columns_by_type = get_person_columns(normalised, settings)
    id_columns = [
        column for name, columns in columns_by_type.items() if name != "phone" for column in columns
    ]
    if removed_rows.is_empty() or not id_columns:
        return records

    def unpivot_identifiers(frame: pl.DataFrame) -> pl.DataFrame:
        values = normalised.select("given_key", *id_columns)[frame["signature"]]
        return (
            frame.hstack(values).unpivot(id_columns, index=[*frame.columns, "given_key"]).drop_nulls("value")
        )

    join_columns = ["source", "variable", "value", "given_key"]
    unambiguous_ids = (
        unpivot_identifiers(removed_rows)
        .group_by(join_columns)
        .agg(pl.col("profile_id").unique())
        .filter(pl.col("profile_id").list.len() == 1)
    )
    inherited = (
        unpivot_identifiers(new_rows)
        .join(unambiguous_ids, on=join_columns, nulls_equal=True)
        .group_by("row")
        .agg(pl.col("profile_id").list.first().min())
    )
    return records.with_columns(
        records["profile_id"].clone().scatter(inherited["row"], inherited["profile_id"])
    )
