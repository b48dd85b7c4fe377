"""Bounds Dagster's run history, and closes its killed runs. The `runs` table keeps every run."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import dagster as dg

from idr_platform.orchestration.home import INSTANCES_DIRECTORY
from idr_platform.orchestration.job import BRAND_TAG
from idr_platform.settings import Project
from idr_platform.store.journal.runs import RunStatus
from idr_platform.store.run_history import record_run

RETAINED_RUN_COUNT = 50  # of each job
COMMAND_TAG = "idr/command_line"
FINISHED_STATUSES = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
UNFINISHED_STATUSES = [
    dg.DagsterRunStatus.QUEUED,
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
]
# A run that is killed with its daemon never finishes. A longer live run is protected by the writer lock.
STALE_RUN_TIMEOUT = timedelta(minutes=10)


def list_active_runs(instance: dg.DagsterInstance, job_name: str | None = None) -> Sequence[dg.DagsterRun]:
    cutoff = datetime.now(UTC) - STALE_RUN_TIMEOUT
    return instance.get_runs(
        dg.RunsFilter(job_name=job_name, statuses=UNFINISHED_STATUSES, created_after=cutoff)
    )


def delete_old_runs(instance: dg.DagsterInstance, job_name: str) -> None:
    """Delete all but the last RETAINED_RUN_COUNT finished runs, unless `instance` is the user's own."""
    if Path(instance.root_directory).parts[-3:-1] != (".idr", INSTANCES_DIRECTORY):
        return
    run_ids = instance.get_run_ids(dg.RunsFilter(job_name=job_name, statuses=FINISHED_STATUSES))
    for run_id in run_ids[RETAINED_RUN_COUNT:]:
        instance.delete_run(run_id)


def cancel_killed_runs(instance: dg.DagsterInstance, project: Project) -> None:
    """Mark the unfinished command-line runs of `project` as cancelled.

    The caller must hold the writer lock, which proves that none of them is alive.
    """
    tags = {COMMAND_TAG: "true", BRAND_TAG: project.brand}
    statuses = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTED]
    for record in instance.get_run_records(dg.RunsFilter(tags=tags, statuses=statuses)):
        instance.report_run_canceled(record.dagster_run, "Its process was killed.")
        record_run(project.directory, record.create_timestamp, RunStatus.INTERRUPTED)
