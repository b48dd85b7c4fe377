"""Selects the email and phone that are sent for each profile of an audience."""

import numpy as np
import polars as pl

from idr_platform.core.consent import ADDRESS_TYPES
from idr_platform.core.ledger_entries import MEMBER_COLUMNS
from idr_platform.core.normalise.emails import DIGEST_PATTERN
from idr_platform.sync.consent.suppression import Suppression


def select_members(
    profiles: pl.DataFrame,
    memberships: pl.LazyFrame,
    addresses: pl.LazyFrame,
    suppression: Suppression,
    address_types: list[str],
) -> pl.DataFrame:
    """Return one row, with MEMBER_COLUMNS, for each of `profiles` that has an address that may be sent.

    `profiles` has profile_id, fields, and the golden email and phone. `memberships` has signature and
    profile_id. `addresses` has the signature, type, value and time of each permitted address. The golden
    address is preferred, and otherwise the latest.
    """
    members = profiles.filter(~suppression.is_profile_suppressed())
    # This is the only join on a string. Below, `row` (the index in `members`) identifies a profile.
    indexed_members = members.lazy().select("profile_id").with_row_index("row")
    signature_rows = memberships.join(indexed_members, on="profile_id").select("signature", "row").collect()
    value = pl.col("value")
    for type_ in ADDRESS_TYPES:
        values = pl.repeat(None, len(members), dtype=pl.String, eager=True)
        if type_ in address_types:
            permitted = addresses.filter(type=type_).filter(
                ~value.str.contains(DIGEST_PATTERN), ~suppression.is_address_suppressed(type_, value)
            )
            candidates = permitted.join(signature_rows.lazy(), on="signature").select("row", "value", "time")
            best = _select_best_candidates(candidates.collect(), members[type_])
            # For each member, the index of its address in `best`, or null.
            best_indices = pl.repeat(None, len(members), dtype=pl.UInt32, eager=True)
            best_indices = best_indices.scatter(best["row"], pl.int_range(len(best), eager=True))
            values = best["value"].gather(best_indices)
        members = members.with_columns(values.alias(type_))
    return members.filter(pl.any_horizontal(pl.col(ADDRESS_TYPES).is_not_null())).select(*MEMBER_COLUMNS)


def _select_best_candidates(candidates: pl.DataFrame, golden_values: pl.Series) -> pl.DataFrame:
    """Return one of `candidates` (row, value, time) per `row`, which is an index into `golden_values`."""
    # Most profiles have a single candidate, so only the others are sorted.
    rows = candidates["row"].to_numpy()
    has_alternatives = pl.Series(np.bincount(rows)[rows] > 1)
    ambiguous = candidates.filter(has_alternatives)
    is_golden = pl.col("value").eq_missing(golden_values.gather(ambiguous["row"]))
    ranked = ambiguous.sort(is_golden, "time", "value")
    return pl.concat([candidates.filter(~has_alternatives), ranked.filter(pl.col("row").is_last_distinct())])
