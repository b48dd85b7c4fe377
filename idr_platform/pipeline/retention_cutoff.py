"""Tracks which events have expired. Every run calls this module, so it imports nothing heavy."""

from datetime import UTC, date, datetime, timedelta

from idr_platform.settings import Project
from idr_platform.settings.production import Retention
from idr_platform.store.expiry_state import ExpiryState, read_expiry_state, write_expiry_state
from idr_platform.store.snapshot import get_manifest_version


def record_expiry(project: Project, now: datetime, cutoffs: dict[str, datetime]) -> None:
    """Record that expiry completed at `now`, with these `cutoffs` by source."""
    encoded_cutoffs = {source: cutoff.isoformat() for source, cutoff in cutoffs.items()}
    state = ExpiryState(now.date().isoformat(), project.settings.retention.model_dump_json(), encoded_cutoffs)
    write_expiry_state(project.directory, state)


def count_overdue_days(project: Project, now: datetime) -> int:
    """Return the days since expiry last ran, or 0 if it is not due.

    Expiry is due once per UTC day, and when the `retention` settings change.
    """
    retention = project.settings.retention
    if retention.model_dump() == Retention().model_dump() or get_manifest_version(project.directory) is None:
        return 0
    state = read_expiry_state(project.directory)
    if state.settings != retention.model_dump_json():
        return 1
    return max((now.date() - date.fromisoformat(state.day)).days, 0)


def get_retention_cutoff(project: Project, source: str) -> datetime | None:
    """Return the time before which events of `source` are dropped when read, or None if none has expired.

    Raising `retention.event_days` moves the cutoff back, so that older events are read again.
    """
    event_days = project.settings.retention.event_days
    if event_days is None or project.settings.sources[source].kind != "event":
        return None
    if (applied_cutoff := read_expiry_state(project.directory).horizons.get(source)) is None:
        return None
    return min(datetime.fromisoformat(applied_cutoff), datetime.now(UTC) - timedelta(days=event_days))
