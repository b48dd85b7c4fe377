"""The sync job. It does not take the writer lock, so a long or held run never delays an opt-out."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from idr_platform.errors import IdrError
from idr_platform.operations.alerts.sync_reporting import sync_and_report
from idr_platform.orchestration.asset_graph import (
    AUDIENCES_PREFIX,
    IO_MANAGER_KEY,
    SNAPSHOT_KEY,
    Group,
    build_table_spec,
    get_asset_key,
)
from idr_platform.orchestration.automation import Triggers
from idr_platform.orchestration.errors import convert_errors
from idr_platform.orchestration.history import delete_old_runs, list_active_runs
from idr_platform.orchestration.named_keys import map_audience_key_parts
from idr_platform.settings import Project
from idr_platform.store.snapshot import read_current_snapshot, read_manifest
from idr_platform.sync.audiences import AudienceEvaluator
from idr_platform.sync.status import compute_sync_token

SYNC_JOB = "sync_destinations"
LEDGER_TABLE = "sync_ledger"


def build_sync(triggers: Triggers, projects: Mapping[str, Project]) -> dg.Definitions:
    """Return the assets of the audiences and the ledger, their job, and the sensor that starts it.

    The assets cover every brand. They are one step, so that an invalid audience does not block removals.
    """
    audience_names = {
        get_asset_key(AUDIENCES_PREFIX, key_part): name
        for name, key_part in map_audience_key_parts(projects.values()).items()
    }
    audience_specs = [
        dg.AssetSpec(
            key,
            deps=[SNAPSHOT_KEY],
            description=f"The members of the audience `{name}`, after consent is applied.",
            group_name=Group.SYNC_LEDGER.value,
            skippable=True,
        ).with_io_manager_key(IO_MANAGER_KEY)
        for key, name in audience_names.items()
    ]
    ledger_spec = build_table_spec(
        LEDGER_TABLE, Group.SYNC_LEDGER, [spec.key for spec in audience_specs] or [SNAPSHOT_KEY]
    )

    @dg.multi_asset(specs=[*audience_specs, ledger_spec], can_subset=True)
    def idr_sync_audiences(context: dg.AssetExecutionContext):  # type: ignore[no-untyped-def]
        """Evaluate the audiences, and send each destination its difference."""
        failures: list[str] = []
        with convert_errors():
            current_projects = _select_published(list(triggers.load_projects().values()))
            is_ledger_selected = ledger_spec.key in context.selected_asset_keys
            metadata = _sync_projects(context, current_projects, failures) if is_ledger_selected else {}
            is_ledger_current = is_ledger_selected and not failures
            selected = {
                key: name for key, name in audience_names.items() if key in context.selected_asset_keys
            }
            yield from _count_members(current_projects, selected, failures)
        if is_ledger_current:
            yield dg.MaterializeResult(asset_key=ledger_spec.key, metadata=metadata)
        if failures:
            raise dg.Failure("\n".join(failures), metadata=metadata, allow_retries=False)

    job = dg.define_asset_job(
        SYNC_JOB,
        [idr_sync_audiences],
        description="Make each destination equal to its audience.",
        executor_def=dg.in_process_executor,
    )

    @dg.sensor(job=job, minimum_interval_seconds=10, default_status=dg.DefaultSensorStatus.RUNNING)
    def idr_sync(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Start a sync after a snapshot, an opt-out, an erasure, an approval or a change of audience."""
        now = datetime.now(UTC)
        tokens = (compute_sync_token(project, now) for project in triggers.load_projects().values())
        cursor = " ".join(filter(None, tokens))
        if not cursor or cursor == context.cursor:
            return dg.SkipReason("There is nothing new to sync.")
        if list_active_runs(context.instance, SYNC_JOB):
            return dg.SkipReason("A sync is in progress.")
        delete_old_runs(context.instance, SYNC_JOB)
        context.update_cursor(cursor)
        return dg.RunRequest()

    return dg.Definitions([idr_sync_audiences], jobs=[job], sensors=[idr_sync])


def _select_published(projects: list[Project]) -> list[Project]:
    """Return the `projects` that serve a snapshot. If none does, return all, so that the step fails."""
    return [each for each in projects if read_manifest(each.directory).current is not None] or projects


def _sync_projects(
    context: dg.AssetExecutionContext, projects: list[Project], failures: list[str]
) -> dict[str, Any]:
    """Sync each of `projects`, append any errors to `failures`, and return the ledger's metadata."""
    metadata: dict[str, Any] = {"dagster/row_count": 0, "rows_changed": 0, "rows_removed": 0}
    for project in projects:
        try:
            results = sync_and_report(project)
        except IdrError as error:
            failures.append(f"{project.brand}: {error}")
            continue
        for result in results:
            name = f"{project.brand}/{result.target.name}{' (retired)' if result.target.is_retired else ''}"
            metadata[name] = {"added": result.added, "removed": result.removed, **result.states}
            metadata["dagster/row_count"] += sum(result.states.values())
            metadata["rows_changed"] += result.added
            metadata["rows_removed"] += result.removed
            for warning in filter(None, [*result.notes, result.hold_reason]):
                context.log.warning(f"{name}: {warning}")
            if result.error:
                failures.append(f"{name}: {result.error}")
    return metadata


def _count_members(
    projects: list[Project], names: Mapping[dg.AssetKey, str], failures: list[str]
) -> Iterator[dg.MaterializeResult]:
    """Yield the member count of each audience in `names`, or append its error to `failures`."""
    now = datetime.now(UTC)
    evaluators = [
        AudienceEvaluator(project, read_current_snapshot(project.directory), now)
        for project in projects
        if names and project.settings.audiences
    ]
    for key, name in names.items():
        try:
            counts = {
                evaluator.project.brand: evaluator.get_members(audience).height
                for evaluator in evaluators
                if (audience := evaluator.project.settings.audiences.get(name))
            }
        except IdrError as error:
            failures.append(f"audiences.{name}: {error}")
        else:
            metadata: dict[str, Any] = {"dagster/row_count": sum(counts.values()), "members_by_brand": counts}
            yield dg.MaterializeResult(asset_key=key, metadata=metadata)
