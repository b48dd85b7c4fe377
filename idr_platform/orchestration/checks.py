"""The table contracts and the gate's drift checks, as blocking asset checks."""

import inspect
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import dagster as dg

from idr_platform.orchestration.asset_graph import GATE_KEY, TABLE_NODES, get_asset_key
from idr_platform.pipeline.contracts import CONTRACTS
from idr_platform.pipeline.gate.evaluation import CHECK_DESCRIPTIONS
from idr_platform.pipeline.stage_reports import StageReport
from idr_platform.store.run_metrics import CheckLevel, CheckResult, RunMetrics

CONTRACT_CHECK = "contract"
HISTOGRAM_CHECKS = ("size_distribution", "size_p99", "largest_profile")
HISTOGRAM_BAR_WIDTH = 24


def build_check_specs(brands: dg.PartitionsDefinition | None) -> list[dg.AssetCheckSpec]:
    """Return the checks, partitioned by `brands` so that one brand's result does not replace another's."""
    descriptions = {
        (get_asset_key(name), CONTRACT_CHECK): "\n\n".join(
            inspect.getdoc(contract.model) or ""
            for stage in node.stages
            for contract in CONTRACTS.get(stage, [])
        )
        for name, node in TABLE_NODES.items()
        if node.stages
    } | {(GATE_KEY, name): description for name, description in CHECK_DESCRIPTIONS.items()}
    # Partitioned checks are a preview feature of Dagster 1.13, and each spec would print a warning.
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        return [
            dg.AssetCheckSpec(name, asset=key, blocking=True, description=description, partitions_def=brands)
            for (key, name), description in descriptions.items()
        ]


def evaluate_contracts(
    partition: str | None, reports: Iterable[StageReport] | None = None
) -> Iterator[dg.AssetCheckEvaluation]:
    """Yield the contract check of each table that has a stage among `reports`.

    Without `reports`, yield those of a stored snapshot, which exists only if it passed every contract.
    """
    contracts_by_stage = {report.stage: report.contracts for report in reports or ()}
    for name, node in TABLE_NODES.items():
        if not (node.stages if reports is None else contracts_by_stage.keys() & node.stages):
            continue
        violations = [
            violation
            for stage in node.stages
            for contract in contracts_by_stage.get(stage, [])
            for violation in contract.violations
        ]
        yield dg.AssetCheckEvaluation(
            get_asset_key(name),
            CONTRACT_CHECK,
            passed=not violations,
            metadata={"violations": violations} if violations else {},
            partition=partition,
        )


def evaluate_gate_checks(
    partition: str | None,
    results: Iterable[CheckResult],
    metrics: RunMetrics,
    previous: RunMetrics | None,
    *,
    is_held: bool,
) -> Iterator[dg.AssetCheckEvaluation]:
    """Yield every check of the gate. A check that is not in `results` passed.

    If the snapshot is served, a result that held it has been approved, and so passes.
    """
    results_by_name = {result.check: result for result in results}
    for name in CHECK_DESCRIPTIONS:
        result = results_by_name.get(name)
        level, description = (result.level, result.summary) if result else (CheckLevel.PASS, None)
        if level == CheckLevel.HOLD and not is_held:
            level, description = CheckLevel.PASS, f"Approved: {description}"
        metadata: dict[str, Any] = dict(result.metrics) if result else {}
        if name in HISTOGRAM_CHECKS:
            metadata["histogram"] = dg.MetadataValue.md(render_histogram(metrics, previous))
        yield dg.AssetCheckEvaluation(
            GATE_KEY,
            name,
            passed=level == CheckLevel.PASS,
            severity=dg.AssetCheckSeverity.ERROR if level == CheckLevel.HOLD else dg.AssetCheckSeverity.WARN,
            description=description,
            metadata=metadata,
            partition=partition,
        )


def render_histogram(current: RunMetrics, previous: RunMetrics | None) -> str:
    """Return a Markdown table of profile sizes. Bars have a log scale, so that one outlier is visible."""
    counts, previous_counts = current.build_histogram(), previous.build_histogram() if previous else {}
    max_bit_length = max(counts.values(), default=1).bit_length()
    lines = ["| Size | Profiles before | Profiles now | |", "|---|---:|---:|---|"]
    for label in sorted(counts | previous_counts, key=lambda label: int(label.partition("-")[0])):
        count = counts.get(label, 0)
        bar = "█" * (HISTOGRAM_BAR_WIDTH * count.bit_length() // max_bit_length)
        lines.append(f"| {label} | {previous_counts.get(label, 0):,} | {count:,} | {bar} |")
    return "\n".join(lines)
