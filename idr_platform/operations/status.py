"""Checks the health of a store. Takes no lock, and contacts no database or destination."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum
from pathlib import Path
from typing import Any

from idr_platform.operations.alerts.alert import AlertKind
from idr_platform.operations.alerts.incidents import read_open_incidents
from idr_platform.operations.heartbeat import get_last_heartbeat
from idr_platform.operations.warehouse.publish_state import is_warehouse_stale
from idr_platform.pipeline.gate.evaluation import FRESHNESS, is_rolled_back
from idr_platform.pipeline.gate.freshness import find_overdue_sources
from idr_platform.pipeline.retention_cutoff import count_overdue_days
from idr_platform.settings import Project
from idr_platform.store.erasure_log import list_unfinished_erasures
from idr_platform.store.integrity import find_store_damage, has_store
from idr_platform.store.journal.runs import RunRepository
from idr_platform.store.paths import StorePaths
from idr_platform.store.run_metrics import CheckLevel
from idr_platform.store.snapshot import Manifest, Snapshot, read_manifest

BYTES_PER_GB = 10**9
MAX_DAEMON_SILENCE_HOURS = 10 / 60
MAX_WAREHOUSE_LAG_HOURS = 1
MAX_RETENTION_OVERDUE_DAYS = 2


class Severity(IntEnum):
    """The value is the exit code, by the convention of monitoring plugins."""

    OK = 0
    WARNING = 1
    CRITICAL = 2


@dataclass(frozen=True)
class HealthCheck:
    """The result of one check. It contains no personal value."""

    name: str
    severity: Severity
    summary: str
    metrics: dict[str, Any] = field(default_factory=dict)


def check_health(project: Project, now: datetime) -> list[HealthCheck]:
    """Run every check that applies to `project`. A damaged store is reported alone."""
    if damage := find_store_damage(project.directory):
        others = f" {len(damage) - 1:,} more files are missing or damaged." if damage[1:] else ""
        return [HealthCheck("store", Severity.CRITICAL, damage[0] + others, {"damage": damage})]
    manifest = read_manifest(project.directory)
    served = manifest.get_snapshot(manifest.current)
    if not has_store(project.directory):
        return [_check_snapshot(project, served, now)]
    snapshot_age_hours = _count_hours_since(served.created, now) if served else 0
    return [
        _check_snapshot(project, served, now),
        _check_gate(manifest),
        *_check_runs(project, now),
        *_check_erasures(project),
        *_check_sources(project, manifest, now),
        _check_disk(project),
        *_check_sync(project, snapshot_age_hours, now),
        *_check_tasks(project, snapshot_age_hours, now),
        *_check_daemon(project, now),
    ]


def _check_snapshot(project: Project, served: Snapshot | None, now: datetime) -> HealthCheck:
    if served is None:
        return HealthCheck("snapshot", Severity.CRITICAL, "nothing is published yet; run `idr run`")
    age_hours, counts = _count_hours_since(served.created, now), served.state.counts
    metrics = {
        "number": served.number,
        "created": served.created,
        "age_hours": round(age_hours, 3),
        "records": counts.records,
        "profiles": counts.profiles,
    }
    size = f"{counts.records:,} records, {counts.profiles:,} profiles"
    summary = f"{served.number}, {_format_duration(age_hours)} old: {size}"
    max_hours = project.settings.monitoring.max_snapshot_hours
    if max_hours and age_hours > max_hours:
        summary += f"; the limit is {_format_duration(max_hours)}"
        return HealthCheck("snapshot", Severity.CRITICAL, summary, metrics)
    return HealthCheck("snapshot", Severity.OK, summary, metrics)


def _check_gate(manifest: Manifest) -> HealthCheck:
    severity, summary = Severity.OK, "no run is held"
    if held := manifest.get_snapshot(manifest.held):
        causes = "; ".join(
            result.summary for result in held.state.check_results if result.level == CheckLevel.HOLD
        )
        severity, summary = Severity.CRITICAL, f"snapshot {held.number} is held ({causes}); see `idr preview`"
    elif is_rolled_back(manifest):
        severity, summary = Severity.WARNING, "rolled back, so runs are held until `idr approve`"
    return HealthCheck(
        "gate", severity, summary, {"held": manifest.held, "rolled_back": is_rolled_back(manifest)}
    )


def _check_runs(project: Project, now: datetime) -> Iterator[HealthCheck]:
    """Check the last run, and report the open incidents that no other check covers."""
    incidents = read_open_incidents(project.directory)
    with RunRepository.open(project.directory) as repository:
        run = repository.get_last_run()
    if run:
        age = _format_duration(_count_hours_since(run.finished, now))
        severity, summary = Severity.OK, f"{run.status.replace('_', ' ')} {age} ago"
        if failure := incidents.get(AlertKind.FAILED):
            severity, summary = Severity.CRITICAL, f"{summary}: {run.detail or failure.cause}"
        yield HealthCheck("last_run", severity, summary, {"outcome": run.status, "finished": run.finished})
    for name, alert in incidents.items():
        if name not in (AlertKind.HELD, AlertKind.FAILED, FRESHNESS) and not name.startswith("sync_"):
            severity = Severity.WARNING if alert.kind == AlertKind.WARNING else Severity.CRITICAL
            yield HealthCheck(
                f"alert:{name}", severity, f"{alert.title}: {'; '.join(alert.moved) or alert.cause}"
            )


def _check_erasures(project: Project) -> Iterator[HealthCheck]:
    if unfinished := list_unfinished_erasures(project.directory):
        yield HealthCheck(
            "erasures", Severity.CRITICAL, f"{len(unfinished):,} not finished; `idr run` finishes them"
        )


def _check_sources(project: Project, manifest: Manifest, now: datetime) -> Iterator[HealthCheck]:
    newest = manifest.get_snapshot(manifest.newest)
    deliveries = newest.state.metrics.deliveries if newest else {}
    for source, hours in find_overdue_sources(deliveries, project.settings.gate, now).items():
        if source in project.settings.sources:
            summary = f"silent for {_format_duration(hours)}"
            yield HealthCheck(
                f"source:{source}", Severity.WARNING, summary, {"silent_hours": round(hours, 3)}
            )


def _check_disk(project: Project) -> HealthCheck:
    store_bytes, free_bytes = _measure_directory(project.directory), shutil.disk_usage(project.directory).free
    severity = Severity.OK
    store_gb, free_gb = store_bytes / BYTES_PER_GB, free_bytes / BYTES_PER_GB
    summary = f"the store takes {store_gb:,.2f} GB, and {free_gb:,.1f} GB are free"
    if free_gb < (min_free_gb := project.settings.monitoring.min_free_gb):
        severity, summary = Severity.CRITICAL, f"{summary}, which is under {min_free_gb:g} GB"
    elif free_bytes < store_bytes:
        severity, summary = Severity.WARNING, f"{summary}, which a full run may use up"
    return HealthCheck("disk", severity, summary, {"store_bytes": store_bytes, "free_bytes": free_bytes})


def _check_sync(project: Project, snapshot_age_hours: float, now: datetime) -> Iterator[HealthCheck]:
    if not (project.settings.audiences or StorePaths(project.directory).list_ledgers()):
        return
    from idr_platform.sync.planning import read_pause_reason
    from idr_platform.sync.status import read_backlog

    pause_reason = read_pause_reason(project.directory)
    for backlog in read_backlog(project):
        # The time since the last sync counts too, so that new snapshots cannot hide a sync that has stopped.
        sync_age_hours = _count_hours_since(backlog.synced, now) if backlog.synced else 0
        lag_hours = max(snapshot_age_hours, sync_age_hours) if backlog.is_behind else 0
        severity = Severity.WARNING if lag_hours > project.settings.monitoring.max_sync_hours else Severity.OK
        state = "behind" if backlog.is_behind else "has"
        summary = f"{state} the served snapshot, {backlog.unsent:,} changes unsent"
        if hold_reason := pause_reason or backlog.hold_reason:
            severity, summary = Severity.WARNING, f"waiting for `idr approve`: {hold_reason}"
        if backlog.error:
            severity, summary = Severity.CRITICAL, f"{backlog.unsent:,} changes unsent: {backlog.error}"
        metrics = {
            "behind": backlog.is_behind,
            "unsent": backlog.unsent,
            "synced": backlog.synced,
            "ledger": backlog.states,
        }
        suffix = ":retired" if backlog.is_retired else ""
        yield HealthCheck(f"sync:{backlog.destination}{suffix}", severity, summary, metrics)


def _check_tasks(project: Project, snapshot_age_hours: float, now: datetime) -> Iterator[HealthCheck]:
    if project.settings.warehouse.database:
        is_stale = is_warehouse_stale(project)
        severity = (
            Severity.WARNING if is_stale and snapshot_age_hours > MAX_WAREHOUSE_LAG_HOURS else Severity.OK
        )
        summary = (
            "behind the served snapshot; `idr run` catches up" if is_stale else "has the served snapshot"
        )
        yield HealthCheck("warehouse", severity, summary, {"behind": is_stale})
    if (days := count_overdue_days(project, now)) > MAX_RETENTION_OVERDUE_DAYS:
        yield HealthCheck(
            "retention", Severity.WARNING, f"nothing has been expired for {days:,} days", {"days": days}
        )


def _check_daemon(project: Project, now: datetime) -> Iterator[HealthCheck]:
    """Check the daemon's heartbeat. Only `monitoring.heartbeat_env` says that a daemon is expected to run."""
    is_expected, last_heartbeat = bool(project.settings.monitoring.heartbeat_env), get_last_heartbeat(project)
    if last_heartbeat:
        hours = _count_hours_since(last_heartbeat.isoformat(), now)
        severity = Severity.CRITICAL if is_expected and hours > MAX_DAEMON_SILENCE_HOURS else Severity.OK
        yield HealthCheck(
            "daemon",
            severity,
            f"last seen {_format_duration(hours)} ago",
            {"seen": last_heartbeat.isoformat()},
        )
    elif is_expected:
        yield HealthCheck("daemon", Severity.CRITICAL, "has never been seen")


def _measure_directory(directory: Path) -> int:
    """Return the total size in bytes of the files under `directory`."""
    total_bytes = 0
    for path in directory.rglob("*"):
        with suppress(FileNotFoundError):  # a run may be deleting files
            total_bytes += path.stat().st_size
    return total_bytes


def _count_hours_since(iso_time: str, now: datetime) -> float:
    return max((now - datetime.fromisoformat(iso_time)).total_seconds(), 0) / 3600


def _format_duration(hours: float) -> str:
    if hours < 2:
        return f"{hours * 60:.0f} min"
    return f"{hours:.0f} hours" if hours < 48 else f"{hours / 24:,.0f} days"
