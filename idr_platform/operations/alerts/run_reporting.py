"""Records the result of a run in the journal, and opens or closes the corresponding incidents."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from idr_platform.errors import IdrError
from idr_platform.operations.alerts.alert import AlertKind, build_alert, format_command
from idr_platform.operations.alerts.incidents import (
    close_incidents,
    open_incident,
    send_pending_alerts,
    tolerate_journal_errors,
)
from idr_platform.pipeline.gate.evaluation import (
    CHECK_DESCRIPTIONS,
    FRESHNESS,
    HeldError,
    evaluate_freshness,
    explain_hold,
    read_check_results,
)
from idr_platform.settings import Project
from idr_platform.store.journal.errors import JournalUnavailableError
from idr_platform.store.journal.runs import RunStatus
from idr_platform.store.run_history import record_run
from idr_platform.store.run_metrics import CheckLevel, CheckResult
from idr_platform.store.snapshot import Snapshot

# The command that shows the cause of each check's warning.
DIAGNOSTIC_COMMANDS = {
    FRESHNESS: "status",
    "quarantine_rate": "export quarantine",
    "ceiling_refusals": "export refusals",
    "device_degree": "export refusals",
}
DEFAULT_DIAGNOSTIC_COMMAND = "export profile_changes"


def report_published_run(
    project: Project, started_at: datetime, status: RunStatus, snapshot: Snapshot
) -> None:
    """Record that `snapshot` is published, close the resolved incidents, and alert on its warnings."""
    warnings = read_check_results(snapshot, CheckLevel.WARN) if status == RunStatus.PUBLISHED else []
    resolved = {AlertKind.HELD, AlertKind.FAILED, *CHECK_DESCRIPTIONS} - {result.check for result in warnings}
    with tolerate_journal_errors():
        record_run(project.directory, started_at, status, snapshot, _join_summaries(warnings))
        close_incidents(project.directory, resolved)
        for result in warnings:
            _report_warning(project, result)
        send_pending_alerts(project)


def report_held_run(project: Project, started_at: datetime, snapshot: Snapshot) -> None:
    """Record that the gate held `snapshot`, and open the incident for it."""
    results = read_check_results(snapshot, CheckLevel.HOLD)
    with tolerate_journal_errors():
        record_run(project.directory, started_at, RunStatus.HELD, snapshot, _join_summaries(results))
        close_incidents(project.directory, [AlertKind.FAILED])
    options = (word for override in project.overrides for word in ("--set", _redact_override(override)))
    preview, approve = format_command(project, "preview", *options), format_command(project, "approve")
    alert = build_alert(
        project,
        AlertKind.HELD,
        "A run is held, and the last snapshot keeps serving",
        [result.summary for result in results],
        explain_hold(snapshot),
        f"{preview}, then correct the setting or the data, or publish it with {approve}",
    )
    with tolerate_journal_errors():
        open_incident(project, AlertKind.HELD, alert)


def report_idle_run(project: Project, snapshot: Snapshot | None) -> None:
    """Handle a run without new input: close the failure incident, and check that every source is fresh."""
    deliveries = snapshot.state.metrics.deliveries if snapshot else {}
    freshness = evaluate_freshness(deliveries, project.settings, datetime.now(UTC))
    with tolerate_journal_errors():
        if freshness.level == CheckLevel.PASS:
            close_incidents(project.directory, [AlertKind.FAILED, FRESHNESS])
        else:
            close_incidents(project.directory, [AlertKind.FAILED])
            _report_warning(project, freshness)
        send_pending_alerts(project)


@contextmanager
def report_failures(project: Project, started_at: datetime, stage: str) -> Iterator[None]:
    """Report an exception of the block as a failure of `stage`, and raise it again. A hold is no failure."""
    try:
        yield
    except HeldError:
        raise
    except Exception as error:
        report_failed_run(project, started_at, stage, error)
        raise


def report_failed_run(project: Project, started_at: datetime, stage: str, error: BaseException) -> None:
    """Record that `error` stopped a run at `stage`, and open the incident for it."""
    # The message of any other exception may contain personal values.
    has_safe_message = isinstance(error, IdrError | OSError | JournalUnavailableError)
    cause = str(error) if has_safe_message else f"a bug in idr-platform ({type(error).__name__})"
    with tolerate_journal_errors():
        record_run(project.directory, started_at, RunStatus.FAILED, detail=f"{stage}: {cause}")
    alert = build_alert(
        project,
        AlertKind.FAILED,
        "A run failed, and the last snapshot keeps serving",
        [f"it stopped at `{stage}`"],
        cause,
        format_command(project, "run"),
    )
    with tolerate_journal_errors():
        open_incident(project, AlertKind.FAILED, alert)


def report_verification(project: Project, differences: list[str]) -> None:
    """Open the incident for `differences` from a rebuild, or close it if there are none."""
    if not differences:
        close_incidents(project.directory, [AlertKind.DIVERGED])
        return
    alert = build_alert(
        project,
        AlertKind.DIVERGED,
        "The published profiles differ from a rebuild",
        differences,
        "a bug in idr-platform's incremental runs, or a store that was edited",
        format_command(project, "run", "--full"),
    )
    open_incident(project, AlertKind.DIVERGED, alert)


def _report_warning(project: Project, result: CheckResult) -> None:
    command = format_command(project, DIAGNOSTIC_COMMANDS.get(result.check, DEFAULT_DIAGNOSTIC_COMMAND))
    title = f"The check {result.check} warns"
    alert = build_alert(project, AlertKind.WARNING, title, [result.summary], result.cause, command)
    open_incident(project, result.check, alert)


def _redact_override(override: str) -> str:
    """Return `key=...` for `key=value`, because a value such as `guards.blocked` may be personal."""
    return f"{override.partition('=')[0]}=..."


def _join_summaries(results: list[CheckResult]) -> str | None:
    return "; ".join(result.summary for result in results) or None
