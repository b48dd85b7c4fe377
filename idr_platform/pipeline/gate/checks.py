"""The gate's checks on run metrics. Each compares the `current` metrics with one earlier `baseline`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, pairwise

from idr_platform.settings.operations import Gate
from idr_platform.store.run_metrics import RunMetrics

WARNING_FRACTION = 0.5  # of a limit
OVER_MERGE_CAUSE = "an identifier that many people share is joining them, or a guard was loosened"


@dataclass(frozen=True)
class Measurement:
    """The result of comparing two runs on one check."""

    limit_fraction: float  # 1 at the limit; 0 if too few profiles or rows are affected to apply it
    summary: str
    metrics: dict[str, float]


@dataclass(frozen=True)
class Check:
    """A named comparison between runs, and how its result is applied."""

    name: str
    description: str
    measure: Callable[[RunMetrics, RunMetrics, Gate], Measurement]
    cause: str  # the likely cause of a failure
    can_hold: bool = True
    detects_drift: bool = True  # if not, the only baseline is the last snapshot
    # A new source with two identifiers for each person correctly merges many pairs of profiles.
    is_relaxed_for_new_source: bool = False


def measure_size_distribution(current: RunMetrics, baseline: RunMetrics, gate: Gate) -> Measurement:
    distance = compute_size_distance(current, baseline)
    growth = abs(math.log2(max(current.total_size, 1) / max(baseline.total_size, 1)))
    applies = min(current.total_size, baseline.total_size) >= 2 * gate.min_affected
    return Measurement(
        max(distance - growth, 0) / gate.size_distance if applies else 0,
        f"the distribution of profile sizes moved by {distance:.2f} doublings",
        {"distance": round(distance, 4), "explained_by_growth": round(growth, 4)},
    )


def measure_size_p99(current: RunMetrics, baseline: RunMetrics, gate: Gate) -> Measurement:
    sizes = current.get_percentile(0.99), baseline.get_percentile(0.99)
    return _measure_size("the 99th percentile of profile size", *sizes, _get_growth(current, baseline), gate)


def measure_largest_profile(current: RunMetrics, baseline: RunMetrics, gate: Gate) -> Measurement:
    sizes = current.max_size, baseline.max_size
    return _measure_size("the size of the largest profile", *sizes, _get_growth(current, baseline), gate)


def measure_ceiling_refusals(current: RunMetrics, baseline: RunMetrics, gate: Gate) -> Measurement:
    count, baseline_count = current.ceiling_refusals, baseline.ceiling_refusals
    excess = count - baseline_count * _get_growth(current, baseline)
    return Measurement(
        max(excess, 0) / max(gate.min_affected, gate.ceiling_refusals * current.profile_count),
        f"merges refused at the ceiling went from {baseline_count:,} to {count:,}",
        {"refusals": count, "before": baseline_count},
    )


def measure_device_degree(current: RunMetrics, baseline: RunMetrics, gate: Gate) -> Measurement:
    degree, baseline_degree = current.device_degree, baseline.device_degree
    return Measurement(
        float(degree > max(gate.min_size, gate.size_factor * baseline_degree)),
        f"the most people on one device went from {baseline_degree:,} to {degree:,}",
        {"degree": degree, "before": baseline_degree},
    )


def measure_profile_loss(current: RunMetrics, baseline: RunMetrics, gate: Gate) -> Measurement:
    count, baseline_count = current.profile_count, baseline.profile_count
    revenue_fraction = min(current.revenue / baseline.revenue, 1) if baseline.revenue > 0 else 1
    lost_count = baseline_count * revenue_fraction - count
    value, baseline_value = current.revenue / max(count, 1), baseline.revenue / max(baseline_count, 1)
    summary = f"profiles went from {baseline_count:,} to {count:,}"
    if baseline_value:
        summary += f", and revenue per profile from {baseline_value:,.2f} to {value:,.2f}"
    return Measurement(
        lost_count / max(baseline_count, 1) / gate.profile_loss if lost_count >= gate.min_affected else 0,
        summary,
        {
            "profiles": count,
            "before": baseline_count,
            "revenue_per_profile": round(value, 2),
            "revenue_per_profile_before": round(baseline_value, 2),
        },
    )


def measure_id_churn(current: RunMetrics, baseline: RunMetrics, gate: Gate) -> Measurement:
    fraction = current.changed_ids / max(baseline.profile_count, 1)
    return Measurement(
        fraction / gate.id_churn if current.changed_ids >= gate.min_affected else 0,
        f"{current.changed_ids:,} of {baseline.profile_count:,} ids were merged, split or emptied",
        {"changed_ids": current.changed_ids, "share": round(fraction, 4)},
    )


def measure_quarantine_rate(current: RunMetrics, baseline: RunMetrics, gate: Gate) -> Measurement:
    quarantined_count = max(current.quarantined - baseline.quarantined, 0)
    accepted_count = max(current.rows - baseline.rows, 0)
    rate = quarantined_count / max(quarantined_count + accepted_count, 1)
    baseline_rate = baseline.quarantined / max(baseline.quarantined + baseline.rows, 1)
    return Measurement(
        max(rate - baseline_rate, 0) / gate.quarantine_rate if quarantined_count >= gate.min_affected else 0,
        f"{rate:.0%} of the new rows ({quarantined_count:,}) went to quarantine, "
        f"against {baseline_rate:.0%} before",
        {"rate": round(rate, 4), "before": round(baseline_rate, 4), "quarantined": quarantined_count},
    )


def compute_size_distance(left: RunMetrics, right: RunMetrics) -> float:
    """Return the earth mover's distance between two profile size distributions, on a log2 scale.

    It is 1 if every profile has doubled. Profiles are weighted by size, so that one giant profile counts.
    """
    weight_differences: dict[int, float] = {}
    for metrics, sign in ((left, 1), (right, -1)):
        total_size = metrics.total_size
        for size, count in metrics.sizes:
            weight_differences[size] = weight_differences.get(size, 0) + sign * size * count / total_size
    sizes = sorted(weight_differences)
    cdf_differences = accumulate(weight_differences[size] for size in sizes)
    return sum(
        abs(difference) * math.log2(larger / smaller)
        for (smaller, larger), difference in zip(pairwise(sizes), cdf_differences, strict=False)
    )


def _get_growth(current: RunMetrics, baseline: RunMetrics) -> float:
    """Return the factor by which the profile count has grown, which is at least 1."""
    return max(current.profile_count / max(baseline.profile_count, 1), 1)


def _measure_size(subject: str, size: int, baseline_size: int, growth: float, gate: Gate) -> Measurement:
    # More profiles give a longer tail of sizes. Over-merging adds no profiles, so it gets no allowance.
    allowance = growth**0.25
    limit = max(gate.min_size, gate.size_factor * baseline_size) * allowance
    return Measurement(
        max(size - baseline_size, 0) / (limit - baseline_size) if size > gate.min_size * allowance else 0,
        f"{subject} went from {baseline_size:,} to {size:,}",
        {"size": size, "before": baseline_size, "limit": math.floor(limit)},
    )


CHECKS = (
    Check(
        "largest_profile",
        "The size of the largest profile has not grown by more than `gate.size_factor`.",
        measure_largest_profile,
        OVER_MERGE_CAUSE,
    ),
    Check(
        "size_p99",
        "The 99th percentile of profile size has not grown by more than `gate.size_factor`.",
        measure_size_p99,
        OVER_MERGE_CAUSE,
    ),
    Check(
        "size_distribution",
        "The distribution of profile sizes has moved no further than the growth of the data explains.",
        measure_size_distribution,
        OVER_MERGE_CAUSE,
        is_relaxed_for_new_source=True,
    ),
    Check(
        "profiles_against_revenue",
        "The profile count has not fallen faster than revenue, which would inflate revenue per profile.",
        measure_profile_loss,
        OVER_MERGE_CAUSE,
        is_relaxed_for_new_source=True,
    ),
    Check(
        "ceiling_refusals",
        "Few more merges than before are refused at the ceiling on profile size.",
        measure_ceiling_refusals,
        "a chain of shared values is joining different people, up to the ceiling",
    ),
    Check(
        "device_degree",
        "No device or cookie has far more people than any had before. It warns, and never holds.",
        measure_device_degree,
        "a terminal or a default device id is new in the data",
        can_hold=False,
        detects_drift=False,
    ),
    Check(
        "id_churn",
        "One run merges, splits or empties few of the published ids.",
        measure_id_churn,
        "a rule changed, or a source's rows changed or went missing",
        detects_drift=False,
        is_relaxed_for_new_source=True,
    ),
    Check(
        "quarantine_rate",
        "The fraction of new rows in quarantine is close to that of earlier rows.",
        measure_quarantine_rate,
        "a source has changed its format",
    ),
)
