"""The address and surname keys of each profile. The `households` view groups them when it is read."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from idr_platform.core.factorisation import IntArray, to_nullable_series
from idr_platform.resolution.cluster.profile_ids import generate_ids

# Prevents a household id from revealing the id of one of its profiles.
HOUSEHOLD_SALT = 0x9E3779B97F4A7C15


def list_household_keys(
    members: pl.DataFrame, profiles: pl.DataFrame, origin_rows: Mapping[str, IntArray], salt: int
) -> pl.DataFrame:
    """Return the comparison keys of the golden address and surname, for each profile with a street address.

    `members` has profile and the key columns. `profiles` has profile, profile_id and serial, with profile n
    in row n. `origin_rows` is that of `GoldenResult`. The result has those three columns, street, postcode,
    city, surname and own_id, which is the id of any household in which this profile is the oldest.
    """
    member_profiles = members["profile"].to_numpy()
    address_rows, surname_rows = origin_rows["address"], origin_rows["last_name"]
    surname_row_by_profile = np.full(profiles.height, -1)
    surname_row_by_profile[member_profiles[surname_rows]] = surname_rows
    # A surname that `collect_all` took from several records is treated as missing.
    surname_row_by_profile[np.bincount(member_profiles[surname_rows], minlength=profiles.height) > 1] = -1
    profiles_with_address = member_profiles[address_rows]
    rows = profiles.select("profile", "profile_id", "serial")[profiles_with_address]
    return rows.with_columns(
        own_id="h" + generate_ids(rows["serial"].to_numpy(), salt ^ HOUSEHOLD_SALT).str.slice(1),
        street=members["address_key"].gather(address_rows),
        postcode=members["postcode_key"].gather(address_rows),
        city=members["city_key"].gather(address_rows),
        surname=members["family_key"].gather(
            to_nullable_series(surname_row_by_profile[profiles_with_address])
        ),
    )
