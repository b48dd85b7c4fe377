from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from scipy.stats import wasserstein_distance

from idr_platform.pipeline.gate.checks import compute_size_distance
from idr_platform.pipeline.gate.evaluation import evaluate_checks
from idr_platform.pipeline.gate.freshness import find_overdue_sources, record_deliveries
from idr_platform.settings.operations import Gate
from idr_platform.store.run_metrics import RunMetrics

BASELINE = RunMetrics(
    1, 1, [(1, 6000), (2, 3000), (3, 900), (6, 100)], revenue=500_000, rows=40_000, sources=["web"]
)


def get_levels(changes, baseline=BASELINE, gate=None, **options):
    results = evaluate_checks(replace(baseline, **changes), [baseline], gate or Gate(), **options)
    return {result.check: result.level for result in results if result.level != "pass"}


@pytest.mark.parametrize(
    ("changes", "check", "level"),
    [
        ({"sizes": [(1, 5600), *BASELINE.sizes[1:], (400, 1)]}, "largest_profile", "hold"),
        ({"sizes": [(1, 1000), *BASELINE.sizes[1:], (40, 125)]}, "size_p99", "hold"),
        ({"sizes": [(2, 3000), (4, 1500), (6, 550)]}, "size_distribution", "hold"),
        ({"sizes": [(1, 2000), (2, 5000), *BASELINE.sizes[2:]]}, "profiles_against_revenue", "hold"),
        ({"ceiling_refusals": 300}, "ceiling_refusals", "hold"),
        ({"device_degree": 400}, "device_degree", "warn"),
        ({"changed_ids": 3000}, "id_churn", "hold"),
        ({"changed_ids": 1500}, "id_churn", "warn"),
        ({"rows": 40_100, "quarantined": 900}, "quarantine_rate", "hold"),
    ],
)
def test_evaluate_checks_detects_each_anomaly(changes, check, level):
    assert get_levels(changes)[check] == level


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"sizes": [(size, count * 50) for size, count in BASELINE.sizes] + [(45, 1)], "revenue": 9e7},
        {"sizes": [(size * 2, count) for size, count in BASELINE.sizes]},  # a second record of everyone
        {"sizes": [(size, count * 8 // 10) for size, count in BASELINE.sizes], "revenue": 400_000},
        {"rows": 40_005, "quarantined": 20},
    ],
)
def test_evaluate_checks_passes_ordinary_changes(changes):
    assert get_levels(changes) == {}


def test_evaluate_checks_passes_small_data_and_first_runs():
    tiny = RunMetrics(1, 1, [(1, 20)], rows=20)
    assert get_levels({"sizes": [(20, 1)], "changed_ids": 19, "quarantined": 30}, tiny) == {}
    assert get_levels({"sizes": [(400, 1)], "rows": 400}, RunMetrics(1, 1, [])) == {}


def test_evaluate_checks_allows_new_source_to_merge_pairs_but_not_giant_profiles():
    paired = {"sizes": [(2, 3000), (4, 1500), (6, 550)], "changed_ids": 5000, "sources": ["crm", "web"]}
    assert set(get_levels(paired).values()) == {"warn"}
    assert get_levels(paired | {"sizes": [*paired["sizes"], (400, 1)]})["largest_profile"] == "hold"


def test_evaluate_checks_only_warns_if_intended_or_disabled():
    assert get_levels({"changed_ids": 9000}, is_intended=True) == {"id_churn": "warn"}
    assert get_levels({"changed_ids": 9000}, gate=Gate(enabled=False)) == {"id_churn": "warn"}


def test_compute_size_distance_matches_scipy():
    rng = np.random.default_rng(0)
    for _ in range(20):
        sizes = [np.unique(rng.integers(1, 300, 9)) for _ in "ab"]
        counts = [rng.integers(1, 1000, len(each)) for each in sizes]
        metrics = [
            RunMetrics(1, 1, list(zip(*pair, strict=True))) for pair in zip(sizes, counts, strict=True)
        ]
        expected = wasserstein_distance(*map(np.log2, sizes), *map(np.multiply, sizes, counts, strict=False))
        assert compute_size_distance(*metrics) == pytest.approx(expected)


def test_find_overdue_sources_requires_history_or_setting():
    start = datetime(2026, 3, 1, tzinfo=UTC)
    deliveries = record_deliveries({}, ["once"], start)
    for day in range(8):
        deliveries = record_deliveries(deliveries, ["daily"], start + timedelta(days=day))

    assert find_overdue_sources(deliveries, Gate(), start + timedelta(days=9)) == {}
    assert find_overdue_sources(deliveries, Gate(), start + timedelta(days=11)) == {"daily": 96}
    assert find_overdue_sources(deliveries, Gate(fresh_hours={"once": 24}), start + timedelta(days=9)) == {
        "once": 216
    }
