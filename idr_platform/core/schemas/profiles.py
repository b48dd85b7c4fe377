"""Schemas of the public tables of records, profiles and links."""

import pandera.polars as pa

from idr_platform.core.link_outcomes import LinkClass, RefusalReason, UnplacedReason
from idr_platform.core.schemas.stages import StrictModel, UtcTime, list_values


class RecordKeyModel(StrictModel):
    source: str = pa.Field(description="The record's source.")
    record_id: str = pa.Field(description="The record's id within its source.")


class Keyring(RecordKeyModel):
    """One row per current record."""

    profile_id: str = pa.Field(
        nullable=True, description="Its profile. Null for an unassigned event: see `unplaced`."
    )

    class Config:
        unique = ("source", "record_id")


class Records(RecordKeyModel):
    """One row per stored record, whether or not it is current."""

    profile_id: str = pa.Field(nullable=True, description="Its profile, if it is current and has one.")
    status: str = pa.Field(
        isin=["current", "replaced", "retracted", "removed"],
        description="`current`; `replaced` by a row with its id; `retracted` by a decision, or with its "
        "source; or `removed` from its file.",
    )
    file: str = pa.Field(description="The file that it came from.")
    time: UtcTime = pa.Field(nullable=True, description="When the event happened, or the row was updated.")
    created: UtcTime = pa.Field(nullable=True, description="When the row was created.")
    event: str = pa.Field(nullable=True, description="The event's name.")
    amount: float = pa.Field(nullable=True, description="The amount paid.")
    refund: float = pa.Field(nullable=True, description="The amount refunded.")
    currency: str = pa.Field(nullable=True, description="The currency of `amount` and `refund`.")
    entity_id: str = pa.Field(nullable=True, description="Its organisation in the registry.")


class Unplaced(RecordKeyModel):
    """One row per event that is not assigned to a profile."""

    reason: str = pa.Field(
        isin=list_values(*UnplacedReason),
        description="`shared_identifier`, `blocked_value` or `no_identifier`.",
    )


class Profiles(StrictModel):
    """One row per profile."""

    profile_id: str = pa.Field(unique=True, description="The stable profile id.")
    records: int = pa.Field(ge=1, description="The number of records.")
    size: int = pa.Field(
        ge=0,
        description="Its distinct combinations of person identifiers and name; 0 for an anonymous visitor.",
    )
    confidence: float = pa.Field(
        gt=0,
        le=1,
        description="1 if deterministic links alone connect it, else its lowest match probability.",
    )


class Identifiers(StrictModel):
    """One row per profile and identifier. Blocked values are excluded."""

    profile_id: str = pa.Field(description="The profile.")
    type: str = pa.Field(description="The identifier's type.")
    value: str = pa.Field(description="Its normalised value.")
    records: int = pa.Field(ge=1, description="The number of the profile's records that have it.")
    first_seen: UtcTime = pa.Field(nullable=True, description="The time of the oldest of them.")
    last_seen: UtcTime = pa.Field(nullable=True, description="The time of the newest of them.")
    is_shared: bool = pa.Field(description="Whether too many people share it for it to link.")


class Links(RecordKeyModel):
    """One row per record and identifier that is neither blocked nor shared, and per probabilistic link."""

    profile_id: str = pa.Field(nullable=True, description="The record's profile.")
    class_: str = pa.Field(
        alias="class",
        isin=list_values(*LinkClass),
        description="`observed` (deterministic) or `guessed` (probabilistic).",
    )
    type: str = pa.Field(nullable=True, description="For an `observed` link, the identifier's type.")
    value: str = pa.Field(nullable=True, description="For an `observed` link, its value.")
    other_source: str = pa.Field(
        nullable=True, description="For a `guessed` link, the other record's source."
    )
    other_record_id: str = pa.Field(nullable=True, description="For a `guessed` link, the other record.")
    probability: float = pa.Field(nullable=True, description="For a `guessed` link, the match probability.")
    time: UtcTime = pa.Field(nullable=True, description="The record's time.")


class Refusals(RecordKeyModel):
    """One row per link that a guard refused. Between two clusters, one record represents each."""

    reason: str = pa.Field(
        isin=list_values(*RefusalReason),
        description="The guard.",
    )
    type: str = pa.Field(nullable=True, description="The identifier's type; null for a probabilistic match.")
    value: str = pa.Field(nullable=True, description="Its value; null for a probabilistic match.")
    other_source: str = pa.Field(
        nullable=True, description="The source of the record that it was not linked to."
    )
    other_record_id: str = pa.Field(
        nullable=True, description="That record; null if the value itself was refused."
    )


class Crosswalk(StrictModel):
    """The outcome for each customer id in a source's `adopt_ids` column."""

    adopted_id: str = pa.Field(description="The adopted customer id.")
    profile_id: str = pa.Field(description="A profile that has records with that id.")
    outcome: str = pa.Field(
        isin=["kept", "merged", "split"],
        description="`kept` as the profile id; `merged`, and redirecting to it; or `split`, where the id "
        "went to another profile that also has it.",
    )


class Metrics(StrictModel):
    """Snapshot metrics: counts, dedup rate, profile sizes, links by type, per-source counts and revenue."""

    metric: str = pa.Field(description="The metric's name.")
    key: str = pa.Field(
        nullable=True,
        description="The source, type, size, reason or currency, if the metric is grouped by one.",
    )
    value: float = pa.Field(nullable=True, description="The metric's value.")
