"""Warehouse publishing, retention and the heartbeat. A failure of this job does not fail a run."""

import json
import time
from datetime import UTC, datetime

import dagster as dg

from idr_platform.errors import IdrError
from idr_platform.operations import tasks
from idr_platform.operations.heartbeat import send_heartbeat
from idr_platform.operations.warehouse.publish_state import is_warehouse_stale
from idr_platform.orchestration.asset_graph import KEY_PREFIX, SNAPSHOT_KEY, Group
from idr_platform.orchestration.automation import Triggers
from idr_platform.orchestration.errors import convert_errors
from idr_platform.orchestration.history import delete_old_runs, list_active_runs
from idr_platform.pipeline.retention_cutoff import count_overdue_days
from idr_platform.settings import Project
from idr_platform.store.snapshot import get_manifest_version

MAINTENANCE_JOB = "publish_and_expire"
RETRY_SECONDS = 300


def build_maintenance(triggers: Triggers) -> dg.Definitions:
    @dg.asset(
        key_prefix=KEY_PREFIX,
        deps=[SNAPSHOT_KEY],
        group_name=Group.SYNC_LEDGER.value,
    )
    def warehouse_tables(context: dg.AssetExecutionContext) -> dg.MaterializeResult:
        """The served snapshot in your database, if one is configured. Retention is applied first."""
        with convert_errors():
            projects = triggers.load_projects()
        messages: dict[str, list[str]] = {brand: [] for brand in projects}
        failures = [
            f"{brand}: {failure}"
            for brand, project in projects.items()
            for failure in tasks.run_tasks(
                project, [tasks.Task.RETENTION, tasks.Task.WAREHOUSE], messages[brand].append
            )
        ]
        metadata = {brand: " ".join(lines) or "No change." for brand, lines in messages.items()}
        if failures:
            raise dg.Failure("\n".join(failures), metadata=metadata, allow_retries=False)
        return dg.MaterializeResult(metadata=metadata)

    job = dg.define_asset_job(
        MAINTENANCE_JOB,
        [warehouse_tables],
        description="Apply retention, and update the warehouse.",
        executor_def=dg.in_process_executor,
    )

    @dg.sensor(job=job, minimum_interval_seconds=15, default_status=dg.DefaultSensorStatus.RUNNING)
    def idr_upkeep(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Copy the log of erasures and opt-outs, and start the job if retention or the warehouse is due."""
        projects = [project for project in triggers.load_projects().values() if project.directory.exists()]
        for project in projects:
            tasks.run_tasks(project, [tasks.Task.PRIVACY_LOG], context.log.info)
        if not (due := [project for project in projects if _is_due(project)]):
            return dg.SkipReason("Nothing is due.")
        versions = [get_manifest_version(project.directory) for project in due]
        cursor = json.dumps([versions, time.time() // RETRY_SECONDS])
        if cursor == context.cursor or list_active_runs(context.instance, MAINTENANCE_JOB):
            return dg.SkipReason("The job is in progress, or will be retried shortly.")
        delete_old_runs(context.instance, MAINTENANCE_JOB)
        context.update_cursor(cursor)
        return dg.RunRequest()

    @dg.sensor(minimum_interval_seconds=60, default_status=dg.DefaultSensorStatus.RUNNING)
    def idr_heartbeat() -> dg.SkipReason:
        """Record for `idr status`, and send to the heartbeat URL if one is set, that the daemon is alive."""
        try:
            send_heartbeat(triggers.load_projects().values())
        except IdrError as error:
            raise dg.Failure(f"No heartbeat was sent. {error}") from None
        return dg.SkipReason("The daemon is alive.")

    return dg.Definitions([warehouse_tables], jobs=[job], sensors=[idr_upkeep, idr_heartbeat])


def _is_due(project: Project) -> bool:
    return is_warehouse_stale(project) or count_overdue_days(project, datetime.now(UTC)) > 0
