"""The sensors and schedules of the resolve job. Each tick loads the settings again."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import dagster as dg
from pydantic import BaseModel, Field, TypeAdapter

from idr_platform.errors import IdrError
from idr_platform.operations.alerts.incidents import send_pending_alerts
from idr_platform.operations.alerts.run_reporting import report_failed_run, report_idle_run
from idr_platform.orchestration.asset_graph import is_run_asset
from idr_platform.orchestration.assets import RESOLVE_STEP_TAG, STABLE_ONLY_TAG
from idr_platform.orchestration.errors import convert_errors
from idr_platform.orchestration.history import delete_old_runs, list_active_runs
from idr_platform.orchestration.job import BRAND_TAG, PARTITION_TAG, RESOLVE_JOB
from idr_platform.orchestration.reporting import list_unreported_events
from idr_platform.pipeline.plan import plan_run
from idr_platform.settings import Project, load_projects
from idr_platform.settings.operations import Automation
from idr_platform.settings.project import DEFAULT_BRAND

TICK_SECONDS = 5
FIRST_RETRY_SECONDS, MAX_RETRY_SECONDS = 60, 3600


class BrandCursor(BaseModel):
    """The state of one brand in the cursor of `idr_new_data`. The aliases are the stored keys."""

    local_digest: str | None = None  # of the inputs other than databases, at the last poll
    polled_at: float = 0
    requested_digest: str | None = Field(default=None, alias="work")  # of the inputs of the last request
    requested_at: float = Field(default=0, alias="time")
    retry_seconds: float = Field(default=FIRST_RETRY_SECONDS, alias="wait")


CURSOR_ADAPTER = TypeAdapter(dict[str, BrandCursor])


@dataclass(frozen=True)
class Triggers:
    """The shared context with which sensors and schedules load the projects and request their runs."""

    config: Path
    environment: str
    partitions: list[str]  # the brands at the time when the definitions were loaded

    def load_projects(self) -> dict[str, Project]:
        return load_projects(self.config, environment=self.environment)

    def find_pending_work(self, project: Project, instance: dg.DagsterInstance) -> str | dg.SkipReason:
        """Return a digest of the pending inputs of `project`, or the reason why no run should start."""
        if project.brand not in (self.partitions or [DEFAULT_BRAND]):
            return dg.SkipReason("The brand is new. Reload the definitions.")
        if _is_run_active(project, instance):
            return dg.SkipReason("A run is in progress.")
        send_pending_alerts(project)
        try:
            plan = plan_run(project, stable_only=True)
        except (IdrError, OSError) as error:
            # If the error persists, the run raises it too, and reports it.
            return str(error)
        if plan.is_waiting_for_files:
            return dg.SkipReason("A file is still being written.")
        if plan.is_already_held:
            return dg.SkipReason("The last run is held, and nothing has changed since.")
        if not plan.has_work:
            report_idle_run(project, plan.base)
            return dg.SkipReason("Nothing is new.")
        return plan.input_digest

    def build_run_request(self, brand: str) -> dg.RunRequest:
        tags = {BRAND_TAG: brand, STABLE_ONLY_TAG: "true"}
        return dg.RunRequest(partition_key=brand if self.partitions else None, tags=tags)


def _is_run_active(project: Project, instance: dg.DagsterInstance) -> bool:
    return any(
        _is_resolution_run(run) and _get_brand(run) == project.brand for run in list_active_runs(instance)
    )


def _is_resolution_run(run: dg.DagsterRun) -> bool:
    """Return whether `run` resolves identities. The asset graph and users' jobs have other job names."""
    is_selected = any(map(is_run_asset, run.asset_selection or ()))
    return run.job_name == RESOLVE_JOB or is_selected or RESOLVE_STEP_TAG in run.tags


def _get_brand(run: dg.DagsterRun) -> str:
    return run.tags.get(PARTITION_TAG, DEFAULT_BRAND)


def group_by_cron(
    projects: Mapping[str, Project], name: str, get_cron: Callable[[Automation], str | None]
) -> Iterator[tuple[str, str, list[str]]]:
    """Yield a schedule name, the cron expression and its brands, for each distinct expression."""
    crons = {brand: get_cron(project.settings.automation) for brand, project in projects.items()}
    for number, cron in enumerate(dict.fromkeys(filter(None, crons.values())), 1):
        yield name if number == 1 else f"{name}_{number}", cron, [b for b in crons if crons[b] == cron]


def build_automation(triggers: Triggers, projects: Mapping[str, Project]) -> dg.Definitions:
    schedules = [
        _build_schedule(triggers, *group)
        for group in group_by_cron(projects, "idr_schedule", lambda a: a.schedule)
    ]
    return dg.Definitions(
        sensors=[_build_sensor(triggers), _build_crash_sensor(triggers), _build_snapshot_sensor(triggers)],
        schedules=schedules,
    )


def _build_sensor(triggers: Triggers) -> dg.SensorDefinition:
    @dg.sensor(
        job_name=RESOLVE_JOB,
        minimum_interval_seconds=TICK_SECONDS,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def idr_new_data(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Start a run for each brand with new data, decisions or settings."""
        states, requests, reasons = CURSOR_ADAPTER.validate_json(context.cursor or "{}"), [], []
        for brand, project in triggers.load_projects().items():
            state = states.setdefault(brand, BrandCursor())
            if skip := _find_skip_reason(triggers, project, context.instance, state):
                reasons.append(f"{brand}: {skip.skip_message}")
            else:
                requests.append(triggers.build_run_request(brand))
        if requests:
            delete_old_runs(context.instance, RESOLVE_JOB)
        cursor = CURSOR_ADAPTER.dump_json(states, by_alias=True).decode()
        return dg.SensorResult(requests, None if requests else " ".join(reasons), cursor)

    return idr_new_data


def _find_skip_reason(
    triggers: Triggers, project: Project, instance: dg.DagsterInstance, state: BrandCursor
) -> dg.SkipReason | None:
    """Return why no run should start for `project`, or None. Updates `state`, which is kept in the cursor."""
    automation, now = project.settings.automation, time.time()
    if not automation.sensor:
        return dg.SkipReason("The sensor is off.")
    if any(source.database for source in project.settings.sources.values()):
        local_digest = _digest_local_inputs(project)
        if local_digest == state.local_digest and now < state.polled_at + automation.database_seconds:
            return dg.SkipReason("The databases were polled recently, and nothing else is new.")
        if not _is_run_active(project, instance):
            state.local_digest, state.polled_at = local_digest, now
    work = triggers.find_pending_work(project, instance)
    if isinstance(work, dg.SkipReason):
        return work
    is_retry = work == state.requested_digest
    if is_retry and now < state.requested_at + state.retry_seconds:
        return dg.SkipReason("The last run failed, and will be tried again.")
    retry_delay = min(2 * state.retry_seconds, MAX_RETRY_SECONDS) if is_retry else FIRST_RETRY_SECONDS
    state.requested_digest, state.requested_at, state.retry_seconds = work, now, retry_delay
    return None


def _digest_local_inputs(project: Project) -> str:
    """Return a digest of every input of a run except the rows in databases."""
    settings = project.settings
    local = {name: source for name, source in settings.sources.items() if not source.database}
    try:
        return plan_run(
            replace(project, settings=settings.model_copy(update={"sources": local})), stable_only=True
        ).input_digest
    except (IdrError, OSError) as error:
        return str(error)


def _build_schedule(triggers: Triggers, name: str, cron: str, brands: list[str]) -> dg.ScheduleDefinition:
    @dg.schedule(cron, name=name, job_name=RESOLVE_JOB, default_status=dg.DefaultScheduleStatus.RUNNING)
    def request_pending_runs(context: dg.ScheduleEvaluationContext) -> list[dg.RunRequest]:
        """Start a run for each brand with pending work, even if the sensor is disabled."""
        delete_old_runs(context.instance, RESOLVE_JOB)
        projects = [project for brand, project in triggers.load_projects().items() if brand in brands]
        return [
            triggers.build_run_request(each.brand)
            for each in projects
            if isinstance(triggers.find_pending_work(each, context.instance), str)
        ]

    return request_pending_runs


def _build_crash_sensor(triggers: Triggers) -> dg.SensorDefinition:
    @dg.run_failure_sensor(default_status=dg.DefaultSensorStatus.RUNNING, minimum_interval_seconds=15)
    def idr_crashes(context: dg.RunFailureSensorContext) -> None:
        """Report a run whose process was killed. Any other failed run reports itself."""
        run = context.dagster_run
        project = triggers.load_projects().get(_get_brand(run)) if _is_resolution_run(run) else None
        if project and not context.get_step_failure_events():
            error = IdrError("its process was killed, perhaps for lack of memory, or could not start")
            report_failed_run(project, datetime.now(UTC), "the run's process", error)

    return idr_crashes


def _build_snapshot_sensor(triggers: Triggers) -> dg.SensorDefinition:
    @dg.sensor(minimum_interval_seconds=TICK_SECONDS, default_status=dg.DefaultSensorStatus.RUNNING)
    def idr_served_snapshot(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Report a snapshot that changed outside this Dagster instance, as by an approval in the explorer."""
        with convert_errors():
            events = [
                event
                for project in triggers.load_projects().values()
                if not _is_run_active(project, context.instance)
                for event in list_unreported_events(project, context.instance)
            ]
        return dg.SensorResult(asset_events=events, skip_reason=None if events else "Nothing has changed.")

    return idr_served_snapshot
