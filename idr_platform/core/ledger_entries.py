"""The columns and states of sync ledger entries."""

from enum import StrEnum

import polars as pl

from idr_platform.core.columns import UTC_DATETIME


class EntryState(StrEnum):
    """The delivery state of a ledger entry."""

    SENDING = "sending"  # written before the request, so the destination may or may not have the member
    ACCEPTED = "accepted"
    CONFIRMED = "confirmed"
    REJECTED = "rejected"
    # The remaining states belong to former members.
    RELEASED = "released"  # its values pass to another member, once that member is sent
    REMOVING = "removing"  # a removal must be sent, or sent again
    LEAVING = "leaving"  # the removal was accepted, but it or the addition is not final yet
    BLOCKED = "blocked"  # the destination refuses the removal


STATE_DTYPE = pl.Enum([state.value for state in EntryState])
MEMBER_STATES = [EntryState.SENDING, EntryState.ACCEPTED, EntryState.CONFIRMED, EntryState.REJECTED]
IS_MEMBER = pl.col("state").is_in(MEMBER_STATES)

# The values that the audience yields. `fields` is JSON.
MEMBER_COLUMNS = dict.fromkeys(["profile_id", "email", "phone", "fields"], pl.String())
# The values by which the destination identifies the member.
SENT_COLUMNS = dict.fromkeys(["sent_id", "sent_email", "sent_phone"], pl.String())
ENTRY_COLUMNS: dict[str, pl.DataType] = {
    "entry": pl.Int64(),  # the primary key
    **MEMBER_COLUMNS,
    **SENT_COLUMNS,
    "state": STATE_DTYPE,
    "time": UTC_DATETIME,  # of the last request
    "addition": pl.String(),  # the receipt of an addition that the destination is still processing
    "removal": pl.String(),  # the receipt of such a removal
    "settles": UTC_DATETIME,  # until this time, an addition without a receipt can still take effect
}


def build_state_literal(state: EntryState) -> pl.Expr:
    """Return an expression for a `state` column that is `state` in every row."""
    return pl.lit(state.value, STATE_DTYPE).alias("state")


def to_entries(rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` with exactly ENTRY_COLUMNS. Missing columns are null."""
    return pl.concat([pl.DataFrame(schema=ENTRY_COLUMNS), rows], how="diagonal_relaxed").select(
        pl.col(name).cast(dtype) for name, dtype in ENTRY_COLUMNS.items()
    )


def count_states(entries: pl.DataFrame) -> dict[str, int]:
    """Return the number of `entries` for each value of their `state` column."""
    return dict(entries["state"].value_counts().sort("state").iter_rows())
