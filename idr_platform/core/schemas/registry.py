"""Schemas of the registry's tables, and of the two tables that it shares with profiles."""

import pandera.polars as pa


class Entities(pa.DataFrameModel):
    """One row per organisation in the registry that is neither merged nor blocked."""

    entity_id: str = pa.Field(unique=True, description="From a trusted source, or generated in its format.")
    name: str = pa.Field(description="Its name.")
    fields: str = pa.Field(description="Its other imported fields, as JSON.")

    class Config:
        strict = True


class EntityMappings(pa.DataFrameModel):
    """One row per key in the mapping tables that look-ups use."""

    mapping: str = pa.Field(description="The table, such as `domain`.")
    key: str = pa.Field(description="The parts of the key, as a JSON list.")
    entity_id: str = pa.Field(nullable=True, description="The entity as it was mapped. Null for a block.")
    decision: int = pa.Field(description="The decision that created it.")

    class Config:
        strict = True


class Tombstones(pa.DataFrameModel):
    """One row per profile id or entity id that is no longer in use."""

    profile_id: str = pa.Field(nullable=True, description="The old id, if it is a profile's.")
    redirect_to: str = pa.Field(nullable=True, description="Its successor, which may have a tombstone too.")
    reason: str = pa.Field(description="`merged`, or why it has no successor, such as `blocked`.")
    entity_id: str = pa.Field(nullable=True, description="The old id, if it is an entity's.")

    class Config:
        strict = True


class Quarantine(pa.DataFrameModel):
    """One row per input row that could not be parsed, or that the registry could not map to an entity."""

    source: str = pa.Field(description="Its source.")
    file: str = pa.Field(description="Its file; `$mail` for saved mail, `$received` for HTTP payloads.")
    line: int = pa.Field(nullable=True, description="Its line number or position in the file.")
    record_id: str = pa.Field(nullable=True, description="Its id, if it lacks only an entity.")
    reason: str = pa.Field(description="Why it is quarantined, such as `invalid_json` or `no_entity`.")
    payload: str = pa.Field(nullable=True, description="The whole row. Null once erased or expired.")

    class Config:
        strict = True
