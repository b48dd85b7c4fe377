"""Helpers that compare a partitioned run with an unpartitioned run on the same inputs."""

import math
from collections import Counter

import yaml

from idr_platform.demo.retailer import write_retailer
from idr_platform.pipeline.memory_estimate import TASKS_PER_BUDGET, estimate_run_bytes
from idr_platform.pipeline.plan import plan_run
from idr_platform_tests.projects import ProjectDirectory


def run_in_partitions(directory, partition_count=3, **options):
    """Execute a full run with a memory budget that forces at least `partition_count` partitions."""
    plan = plan_run(directory.project, full=True)
    run_bytes = estimate_run_bytes(plan, is_full=True)
    # The budget must be below the estimate, or the run is not partitioned.
    budget = math.floor(run_bytes * min(TASKS_PER_BUDGET / partition_count, 0.99)) / 1e9
    snapshot = directory.run_pipeline(f"memory_gb={budget:.12f}", full=True, **options)
    assert "partitions" in snapshot.state.reason
    return snapshot


def assert_same_tables(actual, expected):
    actual_tables, expected_tables = actual.read_tables_without_ids(), expected.read_tables_without_ids()
    for name in expected_tables:
        assert actual_tables[name] == expected_tables[name], name
    for name in ("review_queue", "quarantine", "unplaced", "tombstones", "profile_changes"):
        assert actual.read_table(name).height == expected.read_table(name).height, name
    assert Counter(actual.read_table("profile_changes")["change"]) == Counter(
        expected.read_table("profile_changes")["change"]
    )


def create_retailer_project(path, person_count):
    write_retailer(path, person_count)
    return ProjectDirectory(path, {}, yaml.safe_load((path / "idr.yaml").read_text(encoding="utf-8")))
