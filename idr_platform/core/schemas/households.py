"""Schema of the households table."""

import pandera.polars as pa


class Households(pa.DataFrameModel):
    """One row per profile with a street address. Profiles with one address and surname share a household."""

    profile_id: str = pa.Field(unique=True, description="The profile.")
    household_id: str = pa.Field(description="Stable as long as the household's oldest profile stays in it.")

    class Config:
        strict = True
