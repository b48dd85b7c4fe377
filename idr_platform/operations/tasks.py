"""The maintenance tasks that follow a change to the store: the privacy log, retention and the warehouse.

A task that fails opens an incident, does not stop the others, and is retried on the next occasion. If no task
has work, this module imports nothing heavy.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from enum import StrEnum

from idr_platform.errors import IdrError
from idr_platform.operations.alerts.alert import AlertKind, build_alert, format_command
from idr_platform.operations.alerts.incidents import close_incidents, open_incident, tolerate_journal_errors
from idr_platform.operations.warehouse.publish_state import is_warehouse_stale
from idr_platform.pipeline.retention_cutoff import count_overdue_days
from idr_platform.privacy.recovery import finish_erasures
from idr_platform.settings import Project
from idr_platform.store.integrity import has_store
from idr_platform.store.journal.errors import JournalUnavailableError
from idr_platform.store.privacy_log import update_privacy_log
from idr_platform.store.snapshot import read_manifest

logger = logging.getLogger("idr_platform")

type Reporter = Callable[[str], object]  # receives one line of output per call


class Task(StrEnum):
    """A maintenance task. Its value is the name of the incident that a failure opens."""

    PRIVACY_LOG = "privacy_log"
    RETENTION = "retention"
    WAREHOUSE = "warehouse"


FAILURE_TITLES = {
    Task.PRIVACY_LOG: "The log of erasures and opt-outs could not be copied",
    Task.RETENTION: "Old data could not be expired",
    Task.WAREHOUSE: "The warehouse could not be brought up to date",
}


@contextmanager
def run_tasks_around_run(project: Project, report: Reporter) -> Iterator[None]:
    """Run the tasks before and after the run in the block. Raises IdrError if only a task fails."""
    finish_erasures(project)
    # Expiry deletes the older snapshots. Running it first leaves one to roll this run back to.
    failures = run_tasks(project, [Task.RETENTION], report)
    try:
        yield
    except IdrError:
        # A held or failed run must not keep an erasure from reaching the warehouse.
        _log_failures(failures + run_tasks(project, [Task.PRIVACY_LOG, Task.WAREHOUSE], report))
        raise
    has_rollback_target = len(read_manifest(project.directory).snapshots) != 1
    if not has_rollback_target or failures or count_overdue_days(project, datetime.now(UTC)) > 1:
        failures = run_tasks(project, [Task.RETENTION], report)
    _raise_failures(failures + run_tasks(project, [Task.PRIVACY_LOG, Task.WAREHOUSE], report))


def run_tasks_after_publish(project: Project, report: Reporter) -> None:
    """Update the warehouse after an approval or a rollback. Raises IdrError if that fails."""
    _raise_failures(run_tasks(project, [Task.WAREHOUSE], report))


def update_privacy_log_or_warn(project: Project) -> None:
    """Update the privacy log after an opt-out or a decision, and log a failure. Never waits for a run."""
    _log_failures(run_tasks(project, [Task.PRIVACY_LOG], logger.info))


def run_tasks_after_erasure(project: Project) -> None:
    """Update the privacy log and the warehouse. A failure is only logged, because the erasure is complete."""
    _log_failures(run_tasks(project, [Task.PRIVACY_LOG, Task.WAREHOUSE], logger.info))


def run_tasks(project: Project, tasks: Sequence[Task], report: Reporter) -> list[str]:
    """Run `tasks` in order, and return a message for each one that fails."""
    failures: list[str] = []
    for task in tasks if has_store(project.directory) else []:
        try:
            for line in _execute_task(project, task):
                report(line)
        except (IdrError, OSError, JournalUnavailableError) as error:
            title, advice = FAILURE_TITLES[task], f"fix that, then {format_command(project, 'run')}"
            with tolerate_journal_errors():
                open_incident(
                    project, task, build_alert(project, AlertKind(task), title, [], str(error), advice)
                )
            failures.append(f"{title}. {error} The next `idr run` tries again.")
        else:
            with tolerate_journal_errors():
                close_incidents(project.directory, [task])
    return failures


def _execute_task(project: Project, task: Task) -> list[str]:
    """Run `task` if it has work, and return its output lines."""
    now = datetime.now(UTC)
    match task:
        case Task.PRIVACY_LOG:
            update_privacy_log(project)
        case Task.RETENTION if count_overdue_days(project, now):
            from idr_platform.operations.retention import apply_retention

            return apply_retention(project, now)
        case Task.WAREHOUSE if is_warehouse_stale(project):
            from idr_platform.operations.warehouse.publish import publish_tables

            return [str(publish_tables(project))]
    return []


def _log_failures(failures: list[str]) -> None:
    for failure in failures:
        logger.warning(f"Warning: {failure}")


def _raise_failures(failures: list[str]) -> None:
    if failures:
        raise IdrError("\n".join(failures))
