"""The assets of a run. A snapshot is published atomically, so they are the outputs of one step."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack

import dagster as dg

from idr_platform.operations.run import complete_run, report_stage_failures
from idr_platform.operations.run_planning import open_run
from idr_platform.orchestration.asset_graph import GATE_KEY, build_run_specs
from idr_platform.orchestration.checks import build_check_specs, evaluate_contracts, evaluate_gate_checks
from idr_platform.orchestration.errors import convert_errors
from idr_platform.orchestration.materialisations import build_materialisations, get_partition_key
from idr_platform.orchestration.reporting import (
    AssetEvent,
    describe_served_snapshot,
    describe_stored_checks,
    is_served_snapshot_reported,
)
from idr_platform.pipeline.background import BackgroundRun
from idr_platform.pipeline.gate.evaluation import HeldError, describe_hold
from idr_platform.settings import Project, load_projects
from idr_platform.store.snapshot import read_manifest

STABLE_ONLY_TAG = "idr/settled_only"  # on the daemon's runs, which exclude files that are still being written
RESOLVE_STEP_TAG = "idr/resolves"  # on any run that has started the step, including a run of a user's job

type StepResult = dg.MaterializeResult | dg.AssetCheckResult


def build_run_assets(
    projects: Collection[Project], brands: dg.PartitionsDefinition | None, started_run: BackgroundRun | None
) -> dg.AssetsDefinition:
    """Return the assets of the sources, the tables, the gate and the snapshot.

    `started_run` is a run that `idr run` has begun while Dagster was loading. Otherwise the step starts one.
    """

    @dg.multi_asset(
        specs=build_run_specs(projects),
        check_specs=build_check_specs(brands),
        partitions_def=brands,
        can_subset=True,
        required_resource_keys={"idr"},
    )
    def idr_resolve(context: dg.AssetExecutionContext):  # type: ignore[no-untyped-def]
        """Resolve what is new, and publish a snapshot. If nothing is new, report the served snapshot."""
        with convert_errors(), ExitStack() as stack:
            if started_run:
                # This job has no downstream step, and an output would cost one more stored event per asset.
                yield from _execute_run(started_run)
            elif brands and not context.has_partition_key and not context.selected_asset_keys:
                yield from _describe_checks_of_all_brands(context)
            else:
                yield from _plan_and_execute_run(context, stack)

    return idr_resolve


def _describe_checks_of_all_brands(context: dg.AssetExecutionContext) -> Iterator[dg.AssetCheckEvaluation]:
    """Yield the stored results of the selected checks. Dagster gives a job of only checks no partition."""
    resource = context.resources.idr
    projects = load_projects(resource.config, environment=resource.environment, overrides=resource.overrides)
    for project in projects.values():
        manifest = read_manifest(project.directory)
        if manifest.current is not None:
            for evaluation in describe_stored_checks(project, manifest):
                if evaluation.asset_check_key in context.selected_asset_check_keys:
                    yield evaluation


def _plan_and_execute_run(context: dg.AssetExecutionContext, stack: ExitStack) -> Iterator[StepResult]:
    """Yield the results of a run. The writer lock stays in `stack` until they are recorded."""
    resource = context.resources.idr
    project = resource.load_project(context.partition_key if context.has_partition_key else None)
    context.instance.add_run_tags(context.run.run_id, {RESOLVE_STEP_TAG: "true"})
    stable_only = STABLE_ONLY_TAG in context.run.tags
    plan, writer = stack.enter_context(
        open_run(project, full=resource.full, retrain=resource.retrain, stable_only=stable_only)
    )
    manifest = read_manifest(project.directory)
    if plan.held and plan.is_already_held and not (resource.full or resource.retrain):
        yield from _emit_events(context, describe_stored_checks(project, manifest), report_unselected=False)
        raise HeldError(f"Nothing is new. {describe_hold(plan.held)}")
    if plan.has_work:
        events = _execute_run(stack.enter_context(BackgroundRun(plan, writer)))
    else:
        events = describe_served_snapshot(project, manifest, manifest.get_snapshot(manifest.current))
    is_new = plan.has_work or not is_served_snapshot_reported(project, context.instance)
    yield from _emit_events(context, events, report_unselected=is_new)


def _execute_run(run: BackgroundRun) -> Iterator[AssetEvent]:
    """Wait for the candidate of `run`, publish it unless the gate holds it, and yield the events."""
    executor, project = run.executor, run.plan.project
    partition = get_partition_key(project)
    try:
        with report_stage_failures(executor):
            gate = executor.evaluate_gate(run.wait_for_candidate())
            # Publishing may delete the files of the snapshot that these are compared with.
            statistics = run.wait_for_statistics()
            snapshot = complete_run(executor, gate)
    except HeldError:
        metadata = {"snapshot": gate.snapshot.number, "is_held": True}
        yield dg.AssetMaterialization(GATE_KEY, metadata=metadata, partition=partition)
        yield from evaluate_contracts(partition, run.reports)
        yield from evaluate_gate_checks(
            partition, gate.check_results, gate.metrics, gate.previous_metrics, is_held=True
        )
        raise
    except Exception:
        yield from evaluate_contracts(partition, run.reports)
        raise
    yield from build_materialisations(project, snapshot, statistics, run.reports)
    yield from evaluate_contracts(partition, run.reports)
    yield from evaluate_gate_checks(
        partition, gate.check_results, gate.metrics, gate.previous_metrics, is_held=False
    )


def _emit_events(
    context: dg.AssetExecutionContext, events: Iterable[AssetEvent], *, report_unselected: bool
) -> Iterator[StepResult]:
    """Yield the selected `events` as outputs of the step.

    A new snapshot replaces every table, so with `report_unselected` the others are recorded outside the run.
    """
    for event in events:
        if result := _to_selected_result(context, event):
            yield result
        elif report_unselected:
            context.instance.report_runless_asset_event(event)


def _to_selected_result(context: dg.AssetExecutionContext, event: AssetEvent) -> StepResult | None:
    """Convert `event` to an output of the step, or return None if its asset or check is not selected."""
    if isinstance(event, dg.AssetMaterialization):
        if event.asset_key not in context.selected_asset_keys:
            return None
        return dg.MaterializeResult(asset_key=event.asset_key, metadata=event.metadata)
    if event.asset_check_key not in context.selected_asset_check_keys:
        return None
    return dg.AssetCheckResult(
        asset_key=event.asset_key,
        check_name=event.check_name,
        passed=event.passed,
        severity=event.severity,
        description=event.description,
        metadata=event.metadata,
    )
