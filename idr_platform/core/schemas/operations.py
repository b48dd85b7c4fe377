"""Schemas of the run history and the profile change log."""

import pandera.polars as pa

from idr_platform.core.profile_lifecycle import ProfileChange
from idr_platform.core.schemas.stages import StrictModel, UtcTime, list_values

RUN_STATUSES = ["published", "held", "failed", "interrupted", "approved", "rolled_back"]


class Runs(StrictModel):
    """One row for each run, approval and rollback."""

    run: int = pa.Field(unique=True, description="The run number.")
    started: UtcTime = pa.Field(description="Start time.")
    finished: UtcTime = pa.Field(description="End time, or when the interruption was detected.")
    status: str = pa.Field(isin=RUN_STATUSES, description=f"One of {', '.join(RUN_STATUSES)}.")
    snapshot: int = pa.Field(nullable=True, description="The snapshot that it created.")
    mode: str = pa.Field(nullable=True, description="`full`, `incremental` or `rollback`.")
    reason: str = pa.Field(nullable=True, description="Why it ran in that mode.")
    new_records: int = pa.Field(nullable=True, description="Input rows read.")
    scope_records: int = pa.Field(nullable=True, description="Records that it resolved, old and new.")
    records: int = pa.Field(nullable=True, description="Current records in the snapshot.")
    profiles: int = pa.Field(nullable=True, description="Profiles in the snapshot.")
    detail: str = pa.Field(nullable=True, description="The failed gate checks, or the run's error.")


class ProfileChanges(StrictModel):
    """One row per change that a published run made to a profile id, with its evidence."""

    snapshot: int = pa.Field(description="The snapshot of the change.")
    change: str = pa.Field(isin=list_values(*ProfileChange), description="Kind of change.")
    profile_id: str = pa.Field(description="The changed profile.")
    other_profile_id: str = pa.Field(nullable=True, description="The profile it merged into, or split from.")
    evidence: str = pa.Field(
        description="For a merge: `observed`, `guessed`, `decision`, or `reassigned` (anonymous "
        "events were assigned). For a split: the refusal's reason, or `link_gone` (a row or a rule "
        "changed). Otherwise `new_record` or `records_gone`."
    )
    type: str = pa.Field(nullable=True, description="The type of the identifier that linked, or was refused.")
    source: str = pa.Field(nullable=True, description="The source of the record that is the evidence.")
    record_id: str = pa.Field(nullable=True, description="That record's id.")
    time: UtcTime = pa.Field(nullable=True, description="When the run of that snapshot started.")


class ProfileHistory(StrictModel):
    """One row per record and interval in which it was current and its profile did not change."""

    source: str = pa.Field(description="The record's source.")
    record_id: str = pa.Field(description="The record's id within its source.")
    profile_id: str = pa.Field(
        nullable=True, description="Its profile. Null if it was unassigned, or that profile was erased."
    )
    valid_from: UtcTime = pa.Field(description="When the run that began the interval started.")
    valid_to: UtcTime = pa.Field(
        nullable=True, description="When the run that ended it started (exclusive). Null if it is current."
    )
