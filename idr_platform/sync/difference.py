"""Computes the difference between an audience and the ledger of a destination."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from idr_platform.core.ledger_entries import (
    IS_MEMBER,
    MEMBER_COLUMNS,
    SENT_COLUMNS,
    EntryState,
    build_state_literal,
    to_entries,
)


@dataclass(frozen=True)
class Difference:
    """The changes that make a ledger match an audience. Every frame has ENTRY_COLUMNS."""

    adds: pl.DataFrame  # members that were not sent with these values; `entry` is null
    stale: pl.DataFrame  # entries that match no member
    removals: pl.DataFrame  # the stale entries, with only the sent values that no member has
    released: pl.DataFrame  # the stale entries, with only the sent values that just `adds` have


def compute_difference(
    members: pl.DataFrame,
    entries: pl.DataFrame,
    encode_members: Callable[[pl.DataFrame], pl.DataFrame],
    *,
    atomic_entries: bool = False,
) -> Difference:
    """Compare `members` (MEMBER_COLUMNS, one row per profile) with `entries` (ENTRY_COLUMNS).

    Only new members are encoded. A sent value that a remaining member also has is not removed. With
    `atomic_entries`, all values of an entry are kept if any of them is.
    """
    is_new, is_kept = _match_members(members, entries)
    adds = to_entries(encode_members(members.filter(is_new)))
    stale = entries.filter(~is_kept)
    in_kept = _find_shared_values(stale, entries, is_kept, atomic_entries)
    in_adds = _find_shared_values(stale, adds, pl.repeat(True, len(adds), eager=True), atomic_entries)
    removals = _mask_values(stale, {name: ~in_kept[name] & ~in_adds[name] for name in SENT_COLUMNS})
    released = _mask_values(stale, {name: ~in_kept[name] & in_adds[name] for name in SENT_COLUMNS})
    return Difference(
        adds, stale, removals, released.with_columns(build_state_literal(EntryState.RELEASED), removal=None)
    )


def _match_members(members: pl.DataFrame, entries: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
    """Return a mask of the `members` without an equal entry, and a mask of the `entries` with a member."""
    non_empty_columns = [name for name in MEMBER_COLUMNS if members[name].count() or entries[name].count()]
    key_columns = non_empty_columns or list(MEMBER_COLUMNS)
    indexed_members = members.lazy().select(key_columns).with_row_index("member_index")
    indexed_entries = (
        entries.lazy().with_row_index("entry_index").filter(IS_MEMBER).select("entry_index", *key_columns)
    )
    matches = (
        indexed_members.join(indexed_entries, on=key_columns, nulls_equal=True)
        .select("member_index", "entry_index")
        .collect()
    )
    is_new = pl.repeat(True, len(members), eager=True).scatter(matches["member_index"], False)
    is_kept = pl.repeat(False, len(entries), eager=True).scatter(matches["entry_index"], True)
    return is_new, is_kept


def _find_shared_values(
    stale: pl.DataFrame, others: pl.DataFrame, mask: pl.Series, atomic_entries: bool
) -> dict[str, pl.Expr]:
    """Return, for each of SENT_COLUMNS, whether a row of `others` within `mask` has the value of `stale`."""
    # `stale` is small and `others` is large, so the stale values are the hash set.
    queries = [
        others.lazy()
        .select(name, mask=mask)
        .filter("mask", pl.col(name).is_in(stale[name].drop_nulls().implode()))
        .select(name)
        if stale[name].count()
        else stale.lazy().select(name).clear()
        for name in SENT_COLUMNS
    ]
    is_shared = {
        name: pl.col(name).is_in(shared[name].implode()).fill_null(False)
        for name, shared in zip(SENT_COLUMNS, pl.collect_all(queries), strict=True)
    }
    return dict.fromkeys(SENT_COLUMNS, pl.any_horizontal(is_shared.values())) if atomic_entries else is_shared


def _mask_values(stale: pl.DataFrame, is_kept: dict[str, pl.Expr]) -> pl.DataFrame:
    """Null the personal values of `stale`, except the sent values where `is_kept`, and drop empty entries."""
    return stale.with_columns(
        *(pl.when(is_kept[name]).then(name) for name in SENT_COLUMNS),
        *(pl.lit(None, pl.String).alias(name) for name in MEMBER_COLUMNS if name != "profile_id"),
    ).filter(pl.any_horizontal(pl.col(*SENT_COLUMNS).is_not_null()))
