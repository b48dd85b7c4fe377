"""Assigns a stable id to each profile.

Every id stores its *anchor*, the oldest record that it was assigned to, and stays with the profile of that
record. If a profile contains several anchors, the oldest id survives and the others become tombstones.
Tombstones keep their anchors, so a cluster recovers its former id after a split.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from idr_platform.core.columns import UTC_DATETIME
from idr_platform.core.factorisation import BoolArray, IntArray, compute_group_minimum
from idr_platform.core.profile_lifecycle import TombstoneReason
from idr_platform.resolution.link.signature_summary import get_creation_times
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS

# The prefix and ten characters are 12 bytes, the longest string that polars stores inline.
ID_PREFIX = b"p_"
ID_BITS = 50
BITS_PER_CHARACTER = 5
ID_ALPHABET = np.frombuffer(b"0123456789abcdefghjkmnpqrstvwxyz", np.uint8)
# Odd, so that multiplication modulo 2**ID_BITS is a bijection.
PERMUTATION_MULTIPLIERS = (0xD6E8FEB86659FD93, 0xA0761D6478BD642F, 0xE7037ED1A0B428DB)
ANCHOR_KEY = ["anchor_source", "anchor_record_id"]
ID_COLUMNS: dict[str, pl.DataType] = {
    "profile_id": pl.String(),
    "serial": pl.Int64(),  # the counter value that the id was generated from
    "published": pl.Int64(),  # the number of the first snapshot that contained the id
    "born": UTC_DATETIME,  # the creation time of the anchor
    "anchor_source": pl.Categorical(),
    "anchor_record_id": pl.String(),
}
TOMBSTONE_COLUMNS = ID_COLUMNS | {"redirect_to": pl.String(), "reason": pl.String()}


class IdAssignment(NamedTuple):
    profiles: pl.DataFrame  # profile, which equals the row index, and ID_COLUMNS
    tombstones: pl.DataFrame  # TOMBSTONE_COLUMNS, including the tombstones outside the run's scope


def number_profiles(
    cluster_labels: IntArray, ages: IntArray, is_anonymous: BoolArray
) -> tuple[IntArray, IntArray]:
    """Return the profile number of each signature (-1 for none), and the anchor signature of each profile.

    The arguments are indexed by signature. The anchor signature is the oldest one that is not anonymous, or
    the oldest if all are.
    """
    signature_count = len(cluster_labels)
    assigned = np.flatnonzero(cluster_labels >= 0)
    assigned_labels = cluster_labels[assigned]
    ranks = (ages + is_anonymous * np.int64(signature_count))[assigned]
    best_ranks = compute_group_minimum(assigned_labels, ranks, signature_count)
    anchor_signatures = assigned[best_ranks[assigned_labels] == ranks]
    profile_by_label = np.full(signature_count + 1, -1, np.int32)  # the last element is for the label -1
    profile_by_label[cluster_labels[anchor_signatures]] = np.arange(len(anchor_signatures))
    return profile_by_label[cluster_labels], anchor_signatures


def generate_ids(serials: IntArray, salt: int) -> pl.Series:
    """Return an id such as `p_3fa9kc1xd2` for each serial. For one `salt`, the mapping is injective."""
    permuted = serials.astype(np.uint64)
    bit_mask = np.uint64((1 << ID_BITS) - 1)
    for round_index, multiplier in enumerate(PERMUTATION_MULTIPLIERS):
        round_key = np.uint64(salt >> 7 * round_index)
        permuted = ((permuted + round_key) * np.uint64(multiplier)) & bit_mask
        permuted ^= permuted >> np.uint64(ID_BITS // 2)
    id_length = len(ID_PREFIX) + ID_BITS // BITS_PER_CHARACTER
    characters = np.empty((len(permuted), id_length), np.uint8)
    characters[:, : len(ID_PREFIX)] = list(ID_PREFIX)
    for index in range(len(ID_PREFIX), id_length):
        characters[:, index] = ID_ALPHABET[permuted.astype(np.uint8) & (len(ID_ALPHABET) - 1)]
        permuted >>= np.uint64(BITS_PER_CHARACTER)
    ids = pa.Array.from_buffers(pa.binary(id_length), len(permuted), [None, pa.py_buffer(characters)])
    return pl.Series("profile_id", ids).cast(pl.String)


def assign_ids(
    records: pl.DataFrame,
    anchors: pl.DataFrame,
    *,
    previous_profiles: pl.DataFrame,
    tombstones: pl.DataFrame,
    adoptable_ids: pl.DataFrame,
    salt: int,
) -> IdAssignment:
    """Give each profile an existing id if it has a claim to one, else a new id, and update the tombstones.

    - `records`: source, record_id, time, created, the new profile number and the former profile_id.
    - `anchors`: one row per profile, with profile, the ID_COLUMNS of a new id except profile_id, and is_new,
      which says that the anchor record had no profile before.
    - `previous_profiles`: the ID_COLUMNS of the live ids in the run's scope.
    - `tombstones`: TOMBSTONE_COLUMNS.
    - `adoptable_ids`: profile and ID_COLUMNS of the customer ids that are not yet in use.
    """
    generated = anchors.with_columns(profile_id=generate_ids(anchors["serial"].to_numpy(), salt))
    claims = pl.concat(
        [
            _list_live_id_claims(records, previous_profiles),
            _join_anchor_profiles(records, tombstones),
            adoptable_ids,
        ],
        how="diagonal",
    )
    # Live ids sort first, so a tombstone is revived only for a profile that has no live id.
    is_not_live = ~pl.col("profile_id").is_in(previous_profiles["profile_id"].implode())
    claims = claims.sort(is_not_live, "published", "born", *ANCHOR_KEY, "profile_id", nulls_last=True)
    is_surviving = pl.col("profile").is_first_distinct()
    profiles = _apply_surviving_claims(generated, claims.filter(is_surviving))

    losing_claims = claims.filter(~is_surviving)
    merged = losing_claims.select(
        *ID_COLUMNS,
        redirect_to=profiles["profile_id"][losing_claims["profile"]],
        reason=pl.lit(TombstoneReason.MERGED),
    )
    emptied = previous_profiles.join(claims, on="profile_id", how="anti").select(
        *ID_COLUMNS, reason=pl.lit(TombstoneReason.EMPTIED)
    )
    unchanged = tombstones.join(claims, on="profile_id", how="anti")
    return IdAssignment(profiles, pl.concat([unchanged, merged, emptied], how="diagonal"))


def _apply_surviving_claims(generated: pl.DataFrame, claims: pl.DataFrame) -> pl.DataFrame:
    """Return profile and ID_COLUMNS for each profile: from its row of `claims`, else from `generated`."""
    if claims.is_empty():
        return generated.select("profile", *ID_COLUMNS)
    is_unclaimed = pl.col("profile_id").is_null()

    def select_column(name: str) -> pl.Expr:
        # A newly loaded record that is older than the anchor replaces it. A record from a merged id does not.
        is_generated = is_unclaimed | pl.col("is_new") if name in (*ANCHOR_KEY, "born") else is_unclaimed
        return pl.when(is_generated).then(generated[name]).otherwise(name).alias(name)

    return (
        generated.select("profile", "is_new")
        .join(claims, on="profile", how="left", maintain_order="left")
        .select("profile", *map(select_column, ID_COLUMNS))
    )


def _join_anchor_profiles(records: pl.DataFrame, ids: pl.DataFrame) -> pl.DataFrame:
    """Return profile and ID_COLUMNS for each of `ids` whose anchor record is in a profile."""
    assigned = (
        records.select(*RECORD_KEY_COLUMNS, "profile").drop_nulls("profile")
        if ids.height
        else records.clear()
    )
    return ids.join(assigned, left_on=ANCHOR_KEY, right_on=RECORD_KEY_COLUMNS).select("profile", *ID_COLUMNS)


def _list_live_id_claims(records: pl.DataFrame, previous_profiles: pl.DataFrame) -> pl.DataFrame:
    """Return profile and ID_COLUMNS for each live id. Its oldest record replaces a missing anchor."""
    anchored = _join_anchor_profiles(records, previous_profiles)
    unanchored = previous_profiles.join(anchored, on="profile_id", how="anti").drop(ANCHOR_KEY)
    if unanchored.is_empty():
        return anchored
    remaining_records = records.filter(
        pl.col("profile").is_not_null(), pl.col("profile_id").is_in(unanchored["profile_id"].implode())
    )
    new_anchors = (
        remaining_records.with_columns(creation_time=get_creation_times(remaining_records))
        .sort("creation_time", *RECORD_KEY_COLUMNS, nulls_last=True)
        .filter(pl.col("profile_id").is_first_distinct())
        .select("profile", "profile_id", anchor_source="source", anchor_record_id="record_id")
    )
    return pl.concat([anchored, new_anchors.join(unanchored, on="profile_id").select(anchored.columns)])
