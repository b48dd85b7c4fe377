"""Schemas of the golden record, its provenance and revenue."""

import pandera.polars as pa
import polars as pl

from idr_platform.core.schemas.stages import UtcTime


class GoldenRecord(pa.DataFrameModel):
    """One row per profile, with the surviving value of each field. Custom fields follow, by name."""

    profile_id: str = pa.Field(unique=True, description="The profile.")
    first_name: str = pa.Field(nullable=True, description="Given name.")
    last_name: str = pa.Field(nullable=True, description="Family name.")
    email: str = pa.Field(nullable=True, description="Normalised; a digest only if no plaintext is known.")
    phone: str = pa.Field(nullable=True, description="In E.164; a digest only if no plaintext is known.")
    address: str = pa.Field(nullable=True, description="Street address. All its parts come from one record.")
    city: str = pa.Field(nullable=True, description="City of that address.")
    state: str = pa.Field(nullable=True, description="State or region of that address.")
    postcode: str = pa.Field(nullable=True, description="Postcode of that address.")
    date_of_birth: pl.Date = pa.Field(nullable=True, description="Birth date.")
    organisation: str | None = pa.Field(nullable=True, description="Present when a source maps it.")
    country: str | None = pa.Field(nullable=True, description="Present when a source maps it.")

    class Config:
        # Custom fields add columns with user-defined names.
        strict = False


class GoldenOrigins(pa.DataFrameModel):
    """One row per golden value and its source record. A collected or summed value has several rows."""

    profile_id: str = pa.Field(description="The profile.")
    field: pl.Categorical = pa.Field(description="The column of `golden_record`.")
    source: pl.Categorical = pa.Field(description="The record's source.")
    record_id: str = pa.Field(description="The record; among identical events, the newest.")

    class Config:
        strict = True


class FieldConflicts(GoldenOrigins):
    """One row per record whose value differs from the golden value."""

    value: str = pa.Field(description="The record's value.")
    kept: str = pa.Field(nullable=True, description="The golden value; null if the address lacks this part.")


class Traits(pa.DataFrameModel):
    """One row per profile, computed when it is read. The traits of the settings follow, by name."""

    profile_id: str = pa.Field(unique=True, description="The profile.")
    order_count: int = pa.Field(description="Orders placed, in any currency.")
    lifetime_value: float = pa.Field(
        nullable=True, description="Revenue net of refunds; null if the orders have several currencies."
    )
    first_seen: UtcTime = pa.Field(nullable=True, description="Time of the earliest record.")
    last_seen: UtcTime = pa.Field(nullable=True, description="Time of the latest record.")

    class Config:
        strict = False


class Revenue(pa.DataFrameModel):
    """One row per profile and currency, with each order counted once."""

    profile_id: str = pa.Field(description="The profile.")
    currency: str = pa.Field(nullable=True, description="Null for orders without a currency.")
    orders: pl.UInt32 = pa.Field(description="Orders placed, refunded ones included.")
    revenue: float = pa.Field(description="Their total, net of refunds.")
    first_order: UtcTime = pa.Field(nullable=True, description="Time of the first order.")
    last_order: UtcTime = pa.Field(nullable=True, description="Time of the last order.")

    class Config:
        strict = True
