"""The last stages: evaluate the gate on a candidate snapshot, and publish it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

import polars as pl

from idr_platform.core.profile_lifecycle import ProfileChange
from idr_platform.pipeline.gate.evaluation import (
    TruncatedInput,
    evaluate_checks,
    evaluate_freshness,
    evaluate_rollback,
    evaluate_truncation,
    is_rolled_back,
)
from idr_platform.pipeline.gate.measure import describe_run_context, measure_run
from idr_platform.pipeline.plan import Plan
from idr_platform.pipeline.stage_reports import StageResult
from idr_platform.pipeline.stages.snapshot import SnapshotResult
from idr_platform.store.journal.runs import RunMetricsRepository
from idr_platform.store.run_metrics import CheckLevel, CheckResult, RunMetrics
from idr_platform.store.snapshot import Snapshot, read_current_snapshot, read_manifest
from idr_platform.store.tables import Table
from idr_platform.store.writer import StoreWriter


@dataclass(frozen=True)
class GateResult(StageResult):
    """The outcome of every gate check on a candidate."""

    snapshot: Snapshot  # the candidate, with its metrics and its failed checks added to its state
    check_results: list[CheckResult]  # including those that passed
    metrics: RunMetrics
    previous_metrics: RunMetrics | None

    @property
    def is_held(self) -> bool:
        return any(result.level == CheckLevel.HOLD for result in self.check_results)

    @property
    def counts(self) -> dict[str, int]:
        return {"snapshot": self.snapshot.number}


def evaluate_candidate(
    plan: Plan, candidate: Snapshot, truncated_inputs: Sequence[TruncatedInput] = ()
) -> GateResult:
    """Compare the metrics of `candidate` with those of earlier runs. Writes nothing."""
    changes = (
        candidate.scan_table(Table.PROFILE_CHANGES)
        .filter(pl.col("change") != ProfileChange.CREATED.value, snapshot=plan.snapshot_number)
        .collect()
    )
    metrics, history = measure_run(plan, candidate, changes), _read_metrics_history(plan)
    applies_only_decisions = not (plan.source_inputs or plan.full_run_reason)
    results = evaluate_checks(metrics, history, plan.settings.gate, is_intended=applies_only_decisions)
    if applies_only_decisions and any(result.level != CheckLevel.PASS for result in results):
        # Reset the baseline, or the next run would be held for the same change.
        metrics = replace(metrics, since=metrics.snapshot)
    # First, because a truncated file is the likely cause of any other failed check.
    results.insert(0, evaluate_truncation(truncated_inputs, plan.settings.gate))
    results.append(evaluate_freshness(metrics.deliveries, plan.settings, plan.started_at))
    results.append(evaluate_rollback(plan.has_work and is_rolled_back(read_manifest(plan.project.directory))))
    snapshot = candidate.replace_state(
        metrics=metrics,
        check_results=[result for result in results if result.level != CheckLevel.PASS],
        run_context=describe_run_context(plan, changes),
        inputs_digest=plan.input_digest,
    )
    return GateResult(snapshot, results, metrics, next(iter(history), None))


def publish_candidate(plan: Plan, candidate: Snapshot, writer: StoreWriter) -> SnapshotResult:
    """Serve `candidate`, which advances ids and watermarks, and return the served snapshot."""
    if not plan.has_work:
        # An unchanged copy would only displace an older snapshot that a rollback might need.
        writer.delete_unreferenced_files()
        return SnapshotResult(read_current_snapshot(plan.project.directory))
    writer.publish_snapshot(candidate, plan.settings.retention.snapshots)
    return SnapshotResult(candidate)


def _read_metrics_history(plan: Plan) -> list[RunMetrics]:
    """Return the metrics of the base snapshot, followed by a sample of earlier ones, newest first."""
    if plan.base is None:
        return []
    last = plan.state.metrics
    earliest_time = plan.started_at - timedelta(days=plan.settings.gate.history_days)
    with RunMetricsRepository.open(plan.project.directory) as repository:
        return [last, *repository.sample_metrics(last.since, last.snapshot, earliest_time)]
