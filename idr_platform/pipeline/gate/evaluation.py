"""Converts the measurements of the checks into results that pass, warn about or hold a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from idr_platform.core.formatting import format_count
from idr_platform.errors import IdrError
from idr_platform.pipeline.gate.checks import CHECKS, WARNING_FRACTION, Check
from idr_platform.pipeline.gate.freshness import find_overdue_sources, get_hours_since_delivery
from idr_platform.settings import Settings
from idr_platform.settings.operations import Gate
from idr_platform.store.run_metrics import CheckLevel, CheckResult, RunMetrics, SourceDelivery
from idr_platform.store.snapshot import Manifest, Snapshot

HELD_EXIT_CODE = 3
FRESHNESS = "freshness"
ROLLBACK = "no_rollback"
TRUNCATED_SNAPSHOT = "truncated_snapshot"
CHECK_DESCRIPTIONS = {
    **{check.name: check.description for check in CHECKS},
    FRESHNESS: "No source has been silent for much longer than it usually is. It warns, and never holds.",
    TRUNCATED_SNAPSHOT: "No snapshot file that ends in the middle of a row removes records.",
    ROLLBACK: "No rollback is waiting for `idr approve`.",
}


class HeldError(IdrError):
    """The snapshot of the run is complete, but the gate holds it until it is approved."""


@dataclass(frozen=True)
class TruncatedInput:
    """A file of a `snapshot: true` source that was cut off, and the stored records that it lacks."""

    source: str
    file: str
    missing_count: int


def evaluate_checks(
    current: RunMetrics, history: list[RunMetrics], gate: Gate, *, is_intended: bool = False
) -> list[CheckResult]:
    """Return the worst result of each check against `history`, which starts with the last snapshot.

    A change that `is_intended`, such as an operator's own decisions, is never held.
    """
    baselines = [metrics for metrics in history if metrics.profile_count or metrics.rows]
    can_hold = gate.enabled and not is_intended
    return [_evaluate_check(check, current, baselines, gate, can_hold=can_hold) for check in CHECKS]


def evaluate_freshness(
    deliveries: Mapping[str, SourceDelivery], settings: Settings, now: datetime
) -> CheckResult:
    """Warn if a source that `settings` lists is overdue at `now`."""
    deliveries = {source: each for source, each in deliveries.items() if source in settings.sources}
    overdue = find_overdue_sources(deliveries, settings.gate, now)
    summary = ", ".join(
        f"`{source}` has been silent for {hours:,.1f} hours" for source, hours in overdue.items()
    )
    return CheckResult(
        FRESHNESS,
        CheckLevel.WARN if overdue else CheckLevel.PASS,
        summary or "no source is overdue",
        "the export or the collector that feeds it has stopped",
        {
            f"hours_since_{source}": round(get_hours_since_delivery(delivery, now), 2)
            for source, delivery in deliveries.items()
        },
    )


def evaluate_truncation(truncated_inputs: Sequence[TruncatedInput], gate: Gate) -> CheckResult:
    """Hold the run if there are any `truncated_inputs`, however few records they lack."""
    if not truncated_inputs:
        return CheckResult(TRUNCATED_SNAPSHOT, CheckLevel.PASS, "no snapshot file is truncated", "", {})
    summary = "; ".join(
        f"`{each.file}` of the source `{each.source}` ends in the middle of a row, and "
        f"{format_count(each.missing_count, 'record')} would be removed"
        for each in truncated_inputs
    )
    return CheckResult(
        TRUNCATED_SNAPSHOT,
        CheckLevel.HOLD if gate.enabled else CheckLevel.WARN,
        summary,
        "the export or its transfer was interrupted",
        {"missing_records": sum(each.missing_count for each in truncated_inputs)},
    )


def evaluate_rollback(is_rollback_active: bool) -> CheckResult:
    """Hold the run while a rollback is active."""
    if is_rollback_active:
        cause = "runs wait after `idr rollback`"
        return CheckResult(ROLLBACK, CheckLevel.HOLD, "the store was rolled back", cause, {})
    return CheckResult(ROLLBACK, CheckLevel.PASS, "no rollback is active", "", {})


def is_rolled_back(manifest: Manifest) -> bool:
    return manifest.current != manifest.newest


def read_check_results(snapshot: Snapshot, level: CheckLevel) -> list[CheckResult]:
    """Return the results of `level` that the gate stored with `snapshot`. Passes are not stored."""
    return [result for result in snapshot.state.check_results if result.level == level]


def describe_hold(snapshot: Snapshot) -> str:
    """Return the message for a held `snapshot`: the failed checks, the likely cause and the next commands."""
    return "\n".join(
        [
            f"Snapshot {snapshot.number} is held, and the last one keeps serving:",
            *(f"  - {result.summary}" for result in read_check_results(snapshot, CheckLevel.HOLD)),
            f"Likely cause: {explain_hold(snapshot)}.",
            "`idr preview` shows what would change. Correct the setting or the data and run again, "
            "or publish it with `idr approve`.",
        ]
    )


def explain_hold(snapshot: Snapshot) -> str:
    """Return the likely cause of the first check that holds `snapshot`, followed by the run's context."""
    return "; ".join([read_check_results(snapshot, CheckLevel.HOLD)[0].cause, *snapshot.state.run_context])


def _evaluate_check(
    check: Check, current: RunMetrics, baselines: list[RunMetrics], gate: Gate, *, can_hold: bool
) -> CheckResult:
    if not baselines:
        metrics = check.measure(current, current, gate).metrics
        return CheckResult(
            check.name, CheckLevel.PASS, "there is no earlier run to compare with", "", metrics
        )
    comparisons = [
        (check.measure(current, baseline, gate), baseline)
        for baseline in (baselines if check.detects_drift else baselines[:1])
    ]
    # `max` returns the first of the worst: the most recent baseline that shows a failure explains it best.
    measurement, baseline = max(
        comparisons, key=lambda pair: (pair[0].limit_fraction > 1, pair[0].limit_fraction > WARNING_FRACTION)
    )
    is_relaxed = check.is_relaxed_for_new_source and not set(current.sources) <= set(baseline.sources)
    level = CheckLevel.PASS
    if measurement.limit_fraction > 1 and can_hold and check.can_hold and not is_relaxed:
        level = CheckLevel.HOLD
    elif measurement.limit_fraction > WARNING_FRACTION:
        level = CheckLevel.WARN
    period = "" if baseline is baselines[0] else f", gradually since snapshot {baseline.snapshot}"
    metrics = measurement.metrics | {"compared_with_snapshot": baseline.snapshot}
    return CheckResult(check.name, level, measurement.summary + period, check.cause, metrics)
