"""Lists the changes that a run made to the profile ids."""

import polars as pl

from idr_platform.core.profile_lifecycle import ChangeEvidence, ProfileChange
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS

# `explain_changes` replaces these where it finds a link or a refusal that accounts for the change.
DEFAULT_EVIDENCE = {
    ProfileChange.CREATED.value: ChangeEvidence.NEW_RECORD.value,
    ProfileChange.MERGED.value: ChangeEvidence.REASSIGNED.value,
    ProfileChange.SPLIT.value: ChangeEvidence.LINK_GONE.value,
    ProfileChange.EMPTIED.value: ChangeEvidence.RECORDS_GONE.value,
}


def list_changes(
    records: pl.DataFrame, profiles: pl.DataFrame, previous_profiles: pl.DataFrame, tombstones: pl.DataFrame
) -> pl.DataFrame:
    """Return one row per profile that was created, merged into another, split from another, or emptied.

    `records` has the columns source, record_id, former_id and profile_id. `profiles` and `previous_profiles`
    have ID_COLUMNS, and `tombstones` has TOMBSTONE_COLUMNS. The result has profile_id, source, record_id,
    change, other_profile_id, evidence and type.
    """
    moves = records.select(*RECORD_KEY_COLUMNS, "former_id", "profile_id").clear()
    if previous_profiles.height:
        moves = (
            records.select(moves.columns)
            .filter(pl.col("former_id") != pl.col("profile_id"))
            .sort(RECORD_KEY_COLUMNS)
            .filter(pl.struct("former_id", "profile_id").is_first_distinct())
        )
    new_tombstones = tombstones.join(previous_profiles, on="profile_id", how="semi")
    merged_or_emptied = new_tombstones.select("profile_id", other_profile_id="redirect_to", change="reason")
    split = moves.join(
        new_tombstones,
        left_on=["former_id", "profile_id"],
        right_on=["profile_id", "redirect_to"],
        how="anti",
    ).select(
        "profile_id", *RECORD_KEY_COLUMNS, other_profile_id="former_id", change=pl.lit(ProfileChange.SPLIT)
    )
    known_ids = pl.concat([previous_profiles["profile_id"], split["profile_id"]])
    created = (
        profiles.filter(~pl.col("profile_id").is_in(known_ids.implode())) if len(known_ids) else profiles
    )
    created = created.select(
        "profile_id",
        source="anchor_source",
        record_id="anchor_record_id",
        change=pl.lit(ProfileChange.CREATED),
    )
    return pl.concat([created, merged_or_emptied, split], how="diagonal").with_columns(
        evidence=pl.col("change").replace_strict(DEFAULT_EVIDENCE, return_dtype=pl.Categorical),
        type=pl.lit(None, pl.Categorical),
    )
