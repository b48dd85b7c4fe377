"""The candidate values for one field of the golden record.

`members` has one row per signature that is in a profile: the normalised columns, profile and profile_id.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from idr_platform.core.columns import FIELD_PREFIX, group_id_columns

type RowIndices = NDArray[np.intp]

UNDATED = np.iinfo(np.int64).min
DIGEST_LENGTH = 64

# Display values with one comparison key, such as "ZOE" and "Zoé", count as one value.
COMPARISON_KEYS = {
    "first_name": "given_key",
    "last_name": "family_key",
    "organisation": "organisation_key",
    "address": "address_key",
    "city": "city_key",
    "postcode": "postcode_key",
}


class MemberAttributes:
    """The attributes by which all fields rank members, converted to arrays once."""

    def __init__(self, members: pl.DataFrame, profile_count: int) -> None:
        """Wrap `members`, with the columns profile, records, source, time, first_seen, age and is_user."""
        self.frame = members
        self.profile_count = profile_count
        self.profiles = members["profile"].to_numpy()
        self.record_counts = members["records"].to_numpy()

    @cached_property
    def timestamps(self) -> NDArray[np.int64]:
        """The time of each member's newest record in microseconds, or UNDATED."""
        timestamps = self.frame.select(pl.coalesce("time", "first_seen").dt.epoch("us").fill_null(UNDATED))
        return timestamps.to_series().to_numpy()

    @cached_property
    def age_score(self) -> NDArray[np.int64]:
        """A unique score per member that is highest for the oldest."""
        return -self.frame["age"].to_numpy().astype(np.int64)

    @cached_property
    def is_user(self) -> NDArray[np.bool_]:
        return self.frame["is_user"].to_numpy()

    def rank_sources(self, source_priority: list[str]) -> NDArray[np.int64]:
        """Return a score per member: highest for the first of `source_priority`, and 0 if unlisted."""
        scores = np.zeros(self.frame.height, np.int64)
        for score, name in enumerate(reversed(source_priority), start=1):
            scores[(self.frame["source"] == name).to_numpy()] = score
        return scores


@dataclass(frozen=True)
class Candidates:
    """One row per candidate value. The address has several columns, and every other field has one."""

    member_rows: RowIndices
    values: pl.DataFrame
    keys: pl.DataFrame  # the comparison keys of `values`, under the same column names
    is_fallback: NDArray[np.bool_]  # survives only if the profile has no other candidate


def find_candidates(members: pl.DataFrame, field: str, columns: list[str], *, is_custom: bool) -> Candidates:
    """Return the non-null values of `field`, which fills the golden record's `columns`.

    The values of a record's first email or phone column precede those of its other columns.
    """
    # Each mapping goes from golden record columns to the columns of `members` that supply one candidate.
    if is_custom:
        mappings = [{field: FIELD_PREFIX + field}]
    elif field in ("email", "phone"):
        mappings = [{field: column} for column in group_id_columns(members.columns).get(field, [])]
    else:
        mappings = [{column: column for column in columns}]
    has_keys = field in COMPARISON_KEYS and not is_custom
    schema = {column: pl.Date() if column == "date_of_birth" else pl.String() for column in columns}
    member_rows = [np.empty(0, np.intp)]
    value_frames, key_frames = [pl.DataFrame(schema=schema)], [pl.DataFrame(schema=schema)]
    for mapping in mappings:
        if not any(column in members.columns and members[column].count() for column in mapping.values()):
            continue
        has_value = members.select(pl.any_horizontal(pl.col(*mapping.values()).is_not_null())).to_series()
        member_rows.append(np.flatnonzero(has_value.to_numpy()))
        value_frames.append(members.select(**mapping).filter(has_value))
        key_frames.append(
            members.select(map(_select_key, columns)).filter(has_value) if has_keys else value_frames[-1]
        )
    values = pl.concat(value_frames, rechunk=True)
    is_fallback = values.with_columns(is_fallback=False if is_custom else _is_fallback(field)).to_series(-1)
    return Candidates(
        np.concatenate(member_rows), values, pl.concat(key_frames, rechunk=True), is_fallback.to_numpy()
    )


def _select_key(column: str) -> pl.Expr:
    if column not in COMPARISON_KEYS:
        return pl.col(column)
    return (
        pl.when(pl.col(column).is_not_null()).then(pl.coalesce(COMPARISON_KEYS[column], column)).alias(column)
    )


def _is_fallback(field: str) -> pl.Expr:
    """Return whether the value is a digest, an initial, or an address with only a state or country."""
    value = pl.col(field)
    if field in ("email", "phone"):
        return (value.str.len_bytes() >= DIGEST_LENGTH) & ~value.str.contains("@", literal=True)
    if field in ("first_name", "last_name"):
        return value.str.strip_suffix(".").str.len_bytes() == 1
    if field == "address":
        return pl.all_horizontal(pl.col("address", "city", "postcode").is_null())
    return pl.lit(False)
