"""Settings for production: the warehouse, retention, backup and monitoring."""

from pydantic import Field

from idr_platform.settings.database import Uri
from idr_platform.settings.section import EnvironmentVariableName, Name, Section

PUBLISHED_TABLES = [
    "keyring",
    "golden_record",
    "tombstones",
    "profiles",
    "identifiers",
    "revenue",
    "households",
    "refusals",
    "review_queue",
    "field_conflicts",
    "profile_changes",
]


class Warehouse(Section):
    """A database to which each snapshot is published, in one transaction."""

    database: Uri | None = Field(
        None, description="Its URI, without a password. Unset, nothing is published."
    )
    password_env: EnvironmentVariableName | None = Field(
        None, description="The environment variable with the password."
    )
    schema_name: str | None = Field(
        None,
        alias="schema",
        min_length=1,
        max_length=63,
        description="Default: `idr`, then the brand and the environment where they are not the defaults.",
    )
    tables: list[Name] = Field(PUBLISHED_TABLES, min_length=1, description="The tables to publish.")


class Retention(Section):
    """How long data stays in the store. Unset, it stays indefinitely."""

    event_days: int | None = Field(
        None, ge=1, le=36_500, description="Events expire this many days after their own time."
    )
    quarantine_days: int | None = Field(
        None,
        ge=1,
        le=36_500,
        description="A quarantined row loses its payload this many days after it was read.",
    )
    snapshots: int = Field(5, ge=1, description="How many snapshots are kept, for `idr rollback`.")
    snapshot_days: int | None = Field(
        None,
        ge=1,
        le=36_500,
        description="A snapshot that is no longer served is deleted at this age.",
    )


class Backup(Section):
    log_folder: str | None = Field(
        None,
        description="The directory for the log of erasures and opt-outs. Default: that of the latest backup.",
    )


class Monitoring(Section):
    """The thresholds of `idr status`, and the daemon's heartbeat."""

    max_snapshot_hours: float | None = Field(None, gt=0, description="An older snapshot is critical.")
    min_free_gb: float = Field(
        1, ge=0, description="Less free disk is critical. Less than the store's size is a warning."
    )
    max_sync_hours: float = Field(
        2, gt=0, description="How long a destination may lack the served snapshot without a warning."
    )
    heartbeat_env: EnvironmentVariableName | None = Field(
        None, description="The environment variable with a URL that the daemon requests every minute."
    )
