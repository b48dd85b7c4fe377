"""Records the runs and snapshots of the command line in the instance that the Dagster UI shows."""

import os

import dagster as dg
from filelock import FileLock
from sqlalchemy.exc import OperationalError

from idr_platform.errors import IdrError
from idr_platform.operations.alerts.run_reporting import report_failures
from idr_platform.orchestration.history import COMMAND_TAG, cancel_killed_runs, delete_old_runs
from idr_platform.orchestration.home import prepare_home
from idr_platform.orchestration.job import BRAND_TAG, RESOLVE_JOB, build_resolve_job, list_partition_keys
from idr_platform.orchestration.reporting import list_unreported_events
from idr_platform.orchestration.resources import ProjectResource
from idr_platform.pipeline.background import BackgroundRun
from idr_platform.pipeline.gate.evaluation import HeldError, describe_hold
from idr_platform.settings import Project, load_projects
from idr_platform.store.snapshot import Snapshot, read_manifest

QUIET_RUN_CONFIG = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def open_instance(project: Project) -> dg.DagsterInstance:
    """Return the Dagster instance of `project`, and set DAGSTER_HOME, to which its settings refer."""
    home = prepare_home(project)
    os.environ["DAGSTER_HOME"] = str(home)
    # Two first runs would both try to create Dagster's tables.
    with FileLock(home / "setup.lock"):
        return dg.DagsterInstance.from_config(str(home))


def materialise_run(run: BackgroundRun) -> Snapshot:
    """Complete `run` as a Dagster job, and return the published snapshot. Requires the writer lock."""
    plan = run.plan
    cause = None
    try:
        result = _execute_job(run)
    except (OperationalError, OSError) as error:
        cause = f"Dagster's run history could not be written: {getattr(error, 'orig', error)}."
    # The manifest has the outcome, even if Dagster could not record it.
    manifest = read_manifest(plan.project.directory)
    if manifest.current == plan.snapshot_number:
        return manifest.snapshots[plan.snapshot_number]
    if manifest.held == plan.snapshot_number:
        raise HeldError(describe_hold(manifest.snapshots[plan.snapshot_number]))
    if cause:
        with report_failures(plan.project, plan.started_at, "Dagster"):
            raise IdrError(f"{cause}\nThe run stopped, and the last snapshot stays as it was.")
    raise IdrError(f"{_describe_failure(result)}\nThe run stopped, and the last snapshot stays as it was.")


def report_served_snapshot(project: Project) -> None:
    """Record the served snapshot of `project` in its instance, unless the instance already shows it."""
    with open_instance(project) as instance:
        for event in list_unreported_events(project, instance):
            instance.report_runless_asset_event(event)


def _execute_job(run: BackgroundRun) -> dg.ExecuteInProcessResult:
    project = run.plan.project
    resource = ProjectResource(
        config=str(project.config), environment=project.environment, overrides=list(project.overrides)
    )
    projects = load_projects(project.config, environment=project.environment, overrides=project.overrides)
    job = build_resolve_job(resource, projects, run).resolve_job_def(RESOLVE_JOB)
    with open_instance(project) as instance:
        cancel_killed_runs(instance, project)
        delete_old_runs(instance, RESOLVE_JOB)
        return job.execute_in_process(
            QUIET_RUN_CONFIG,
            instance=instance,
            partition_key=project.brand if list_partition_keys(projects) else None,
            tags={COMMAND_TAG: "true", BRAND_TAG: project.brand},
            raise_on_error=False,
        )


def _describe_failure(result: dg.ExecuteInProcessResult) -> str:
    for check in result.get_asset_check_evaluations():
        if violations := check.metadata.get("violations"):
            return f"{check.asset_key.path[-1]} failed the check {check.check_name}: {violations.value}"
    for event in result.all_events:
        if error := getattr(event.event_specific_data, "error", None):
            if failure := getattr(event.event_specific_data, "user_failure_data", None):
                return failure.description
            if "Interrupt" not in (error.cls_name or ""):
                trace = (error.cause or error).to_string()
                return f"Step {event.step_key} failed, which is a bug in idr-platform:\n{trace}"
    return "The run was interrupted."
