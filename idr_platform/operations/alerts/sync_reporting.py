"""Runs a sync, and keeps an incident open for each destination that fails or awaits approval."""

from collections.abc import Sequence
from typing import Any

from idr_platform.operations.alerts.alert import Alert, AlertKind, build_alert, format_command
from idr_platform.operations.alerts.incidents import (
    close_incidents,
    open_incident,
    read_open_incidents,
    tolerate_journal_errors,
)
from idr_platform.settings import Project
from idr_platform.sync.run import SyncResult, abandon_target, run_sync

SYNC_ALERT_KINDS = (AlertKind.SYNC_FAILED, AlertKind.SYNC_HELD)


def sync_and_report(project: Project, **options: Any) -> list[SyncResult]:
    """Call `run_sync` with `options`, and update the incidents while the sync lock is held."""
    return run_sync(project, on_results=lambda results: _report_results(project, results), **options)


def abandon_and_report(project: Project, name: str) -> int:
    """Call `abandon_target`, close the incidents of the destination `name`, and return its entry count."""
    entry_count = abandon_target(project, name)
    close_incidents(project.directory, [f"{kind}:{name}" for kind in SYNC_ALERT_KINDS])
    return entry_count


def _report_results(project: Project, results: Sequence[SyncResult]) -> None:
    """Open an incident for each of `results` that needs one, and close all other sync incidents."""
    alerts = {
        f"{alert.kind}:{result.target.name}": alert
        for result in results
        if (alert := _build_sync_alert(project, result))
    }
    with tolerate_journal_errors():
        incidents = read_open_incidents(project.directory)
        open_names = {name for name, alert in incidents.items() if alert.kind in SYNC_ALERT_KINDS}
        close_incidents(project.directory, open_names - set(alerts))
        for name, alert in alerts.items():
            open_incident(project, name, alert)


def _build_sync_alert(project: Project, result: SyncResult) -> Alert | None:
    name = result.target.name
    if result.error:
        return build_alert(
            project,
            AlertKind.SYNC_FAILED,
            f"The sync to {name} failed",
            ["changes, including opt-outs, may not have been delivered"],
            result.error,
            format_command(project, "sync"),
        )
    if result.hold_reason:
        dry_run, approve = format_command(project, "sync", "--dry-run"), format_command(project, "approve")
        return build_alert(
            project,
            AlertKind.SYNC_HELD,
            f"The sync to {name} awaits approval, and only opt-outs and erasures are sent",
            [result.hold_reason],
            "the settings changed, or the store was restored",
            f"{dry_run}, then correct the setting or release it with {approve}",
        )
    return None
