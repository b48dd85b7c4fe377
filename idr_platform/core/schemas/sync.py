"""The schemas of the `consents` and `sync_ledger` tables."""

from typing import Annotated

import pandera.polars as pa
import polars as pl

from idr_platform.core.consent import ConsentState
from idr_platform.core.ledger_entries import EntryState

Time = Annotated[pl.Datetime, "us", "UTC"]


class Consents(pa.DataFrameModel):
    """One row per consent event and identifier. Only withdrawals outlive their record's replacement."""

    purpose: str = pa.Field(description="What the consent is for, such as `email`.")
    type: str = pa.Field(description="The identifier's type, or `record` for a record that has none.")
    value: str = pa.Field(description="The identifier for which it was stated.")
    state: str = pa.Field(
        isin=[state.value for state in ConsentState],
        description="`granted`, `withdrawn`, or `lapsed` for a grant whose row was removed from its file.",
    )
    time: Time = pa.Field(
        nullable=True,
        description="When it was last stated; for a grant in a `user` source, when it began.",
    )
    source: pl.Categorical = pa.Field(description="The record's source.")
    record_id: str = pa.Field(description="The record. Of identical events, the newest.")

    class Config:
        strict = True


class SyncLedger(pa.DataFrameModel):
    """One row per destination and member, and per former member whose removal is not complete."""

    destination: str = pa.Field(description="Its name in `idr.yaml`.")
    type: str = pa.Field(description="The destination's type.")
    audience: str = pa.Field(description="The audience that it receives.")
    profile_id: str = pa.Field(description="The profile, by the id that it had when it was sent.")
    email: str = pa.Field(nullable=True, description="The member's email. Null for a former member.")
    phone: str = pa.Field(nullable=True, description="The member's phone. Null for a former member.")
    fields: str = pa.Field(nullable=True, description="The additional fields that were sent, as JSON.")
    sent_id: str = pa.Field(nullable=True, description="The destination's id for the member.")
    sent_email: str = pa.Field(nullable=True, description="The email as it was sent: for ads, a hash.")
    sent_phone: str = pa.Field(nullable=True, description="The phone as it was sent: for ads, a hash.")
    state: str = pa.Field(isin=[state.value for state in EntryState], description="The delivery state.")
    time: Time = pa.Field(description="When the last request was made.")

    class Config:
        strict = True
