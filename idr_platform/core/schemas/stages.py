"""Schemas of the frames that pipeline stages exchange. They are large, so most checks are types and nulls."""

from enum import StrEnum
from typing import Annotated

import pandera.polars as pa
import polars as pl

from idr_platform.core.link_outcomes import CLUSTER_REFUSAL_REASONS, VALUE_REFUSAL_REASONS

UtcTime = Annotated[pl.Datetime, "us", "UTC"]


def list_values(*members: StrEnum) -> list[str]:
    """Return the plain string values of `members`, for an `isin` check."""
    return [member.value for member in members]


class StrictModel(pa.DataFrameModel):
    class Config:
        strict = True


class NewRecords(StrictModel):
    """Every row that was read has a source and a record id."""

    source: pl.Categorical = pa.Field(description="The source's name in idr.yaml.")
    record_id: str = pa.Field(description="The row's key, or a digest of its content.")
    load: pl.UInt32 = pa.Field(description="The file that it came from.")


class Records(NewRecords):
    """Every record has a signature, and its times are in UTC."""

    time: UtcTime = pa.Field(nullable=True, description="When the event happened, or the row was updated.")
    created: UtcTime = pa.Field(nullable=True, description="When the row was created.")
    event: pl.Categorical = pa.Field(nullable=True, description="The event's name.")
    amount: float = pa.Field(nullable=True, description="The amount paid.")
    refund: float = pa.Field(nullable=True, description="The amount refunded.")
    currency: pl.Categorical = pa.Field(nullable=True, description="The currency of `amount` and `refund`.")
    ip: str = pa.Field(nullable=True, description="The client's IP address.")
    user_agent: str = pa.Field(nullable=True, description="The client's user agent.")
    entity_id: str = pa.Field(nullable=True, description="The registry's organisation.")
    signature: pl.UInt32 = pa.Field(description="The code of its personal attributes.")
    version: pl.UInt32 = pa.Field(description="The version of its source file.")
    status: pl.Categorical = pa.Field(nullable=True, description="Why it is not current; null if it is.")
    profile_id: str = pa.Field(nullable=True, description="Its profile before this run.")

    class Config:
        # Properties add columns with user-defined names.
        strict = False


class Signatures(pa.DataFrameModel):
    """Identifiers are text, birth dates are dates, and every signature has a rank by age."""

    signature: pl.UInt32 = pa.Field(description="The row number.")
    source: pl.Categorical = pa.Field(description="The signature's source.")
    given_key: str = pa.Field(nullable=True, description="The given name's comparison key.")
    family_key: str = pa.Field(nullable=True, description="The surname's comparison key.")
    date_of_birth: pl.Date = pa.Field(nullable=True, description="A calendar date, in no time zone.")
    records: pl.UInt32 = pa.Field(description="The number of current records that have it.")
    age: pl.UInt32 = pa.Field(description="Its rank by its oldest record.")


class SignatureLinks(StrictModel):
    """Every link has a type and a value, and any refusal is of a blocked or shared value."""

    signature: pl.UInt32 = pa.Field(description="The signature that has the value.")
    type: pl.Categorical = pa.Field(description="The identifier type.")
    value: str = pa.Field(description="The normalised value.")
    identifier: pl.UInt32 = pa.Field(
        nullable=True, description="Equal for values that link; null if blocked."
    )
    refusal: pl.Categorical = pa.Field(
        nullable=True, isin=list(VALUE_REFUSAL_REASONS), description="Why the value does not link."
    )


class Components(StrictModel):
    """Every signature is in one component."""

    signature: pl.UInt32 = pa.Field(description="The signature.")
    component: pl.Int32 = pa.Field(ge=0, description="One signature of its component.")


class Conflicts(StrictModel):
    """Every refusal between two clusters identifies both and has a known reason."""

    link: pl.UInt32 = pa.Field(description="The link that was refused.")
    other: pl.UInt32 = pa.Field(description="A member of the cluster that it was refused from.")
    reason: pl.Categorical = pa.Field(isin=list(CLUSTER_REFUSAL_REASONS), description="The guard.")


class KeyringRecords(StrictModel):
    """Every current record is in the keyring."""

    source: pl.Categorical = pa.Field(description="The record's source.")
    record_id: str = pa.Field(description="Its id within the source.")
    profile_id: str = pa.Field(nullable=True, description="Its profile; null for an unassigned event.")


class ProfileIds(StrictModel):
    """No two profiles share an id."""

    profile: pl.UInt32 = pa.Field(description="The row number.")
    profile_id: str = pa.Field(unique=True, description="The stable profile id.")
    serial: int = pa.Field(description="The serial number that the id is derived from.")
    published: int = pa.Field(description="The first snapshot that had it.")
    born: UtcTime = pa.Field(nullable=True, description="The time of the anchor record.")
    anchor_source: pl.Categorical = pa.Field(
        description="The source of the anchor record, which keeps the id."
    )
    anchor_record_id: str = pa.Field(description="That record's id.")
