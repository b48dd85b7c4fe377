"""Estimates the peak memory of a run, which determines whether it is partitioned."""

import math
import os
from itertools import pairwise
from pathlib import Path

import polars as pl

from idr_platform.pipeline.plan import Plan, compute_fingerprint, get_load_key
from idr_platform.settings import Settings
from idr_platform.sources.compression import COMPRESSION_SUFFIXES
from idr_platform.sources.files import get_file_format
from idr_platform.sources.locations.source_file import SourceFile
from idr_platform.sources.source_inputs import SourceInput
from idr_platform.store.tables import Table

# Peak memory in a run, measured on the benchmark inputs and rounded up.
BYTES_PER_RECORD = 180
BYTES_PER_SIGNATURE = 600
BYTES_PER_MATCH_RECORD = 2_000
BYTES_PER_PROPERTY = 40  # an estimate: two copies of a short string
BYTES_PER_STORED_ROW = {
    Table.RECORDS: BYTES_PER_RECORD,
    Table.SIGNATURES: BYTES_PER_SIGNATURE,
    Table.MATCH_RECORDS: BYTES_PER_MATCH_RECORD,
}
BYTES_PER_NEW_ROW = {"event": 400, "user": BYTES_PER_RECORD + BYTES_PER_SIGNATURE + BYTES_PER_MATCH_RECORD}
FILE_BYTES_PER_ROW = {"json": 300, "excel": 30}
DEFAULT_FILE_BYTES_PER_ROW = 80
COMPRESSION_RATIO = 8
TASKS_PER_BUDGET = 5  # two tasks run concurrently, and partitions are uneven
MAX_TASK_BYTES = 1.5e9  # fits a Spark executor of typical size
SAMPLES_PER_TASK = 1_000
CGROUP_MEMORY_LIMIT = Path("/sys/fs/cgroup/memory.max")


def requires_partitions(plan: Plan, *, is_full: bool) -> bool:
    """Return whether the run exceeds the memory budget, or is a full run on Spark.

    The stored evidence counts only if `is_full`. A matcher that compares all records prevents partitioning.
    """
    settings = plan.settings
    if settings.matching.whole_store_matchers:
        return False
    if is_full and settings.engine == "spark":
        return True
    return estimate_run_bytes(plan, is_full=is_full) > get_memory_budget(settings)


def get_memory_budget(settings: Settings) -> float:
    """Return `memory_gb` in bytes or, by default, half of the memory of the machine or its container."""
    if settings.memory_gb:
        return settings.memory_gb * 1e9
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    if CGROUP_MEMORY_LIMIT.exists() and (text := CGROUP_MEMORY_LIMIT.read_text().strip()).isdigit():
        limits.append(int(text))
    return min(limits) / 2


def get_task_budget(settings: Settings) -> float:
    """Return the target memory of one task of a partitioned run, in bytes."""
    return min(get_memory_budget(settings) / TASKS_PER_BUDGET, MAX_TASK_BYTES)


def estimate_run_bytes(plan: Plan, *, is_full: bool) -> int:
    """Estimate the memory for the new inputs and, if `is_full`, for all stored evidence."""
    input_bytes = sum(estimate_input_bytes(each, plan) for each in plan.source_inputs)
    return input_bytes + (estimate_store_bytes(plan) if is_full else 0)


def estimate_input_bytes(source_input: SourceInput, plan: Plan) -> int:
    source = plan.settings.sources[source_input.source]
    row_bytes = BYTES_PER_NEW_ROW[source.kind] + BYTES_PER_PROPERTY * len(source.properties)
    return estimate_row_count(source_input, plan) * row_bytes


def estimate_store_bytes(plan: Plan) -> int:
    if plan.base is None:
        return 0
    # Every record has the property columns of every source.
    property_count = sum(len(source.properties) for source in plan.settings.sources.values())
    property_bytes = BYTES_PER_PROPERTY * property_count * plan.base.count_rows(Table.RECORDS)
    return property_bytes + sum(
        row_bytes * plan.base.count_rows(table) for table, row_bytes in BYTES_PER_STORED_ROW.items()
    )


def estimate_row_count(source_input: SourceInput, plan: Plan) -> int:
    """Estimate the rows that reading `source_input` returns. Exact for Parquet; 0 for received payloads."""
    if plan.settings.sources[source_input.source].database:
        return _estimate_fetched_row_count(source_input, plan)
    file = source_input.origin
    if not isinstance(file, SourceFile):
        return 0
    file_format = get_file_format(file)
    if file_format == "parquet" and (row_count := file.count_parquet_rows()) is not None:
        return row_count
    byte_count = file.size * (COMPRESSION_RATIO if file.name.lower().endswith(COMPRESSION_SUFFIXES) else 1)
    return byte_count // FILE_BYTES_PER_ROW.get(file_format or "json", DEFAULT_FILE_BYTES_PER_ROW)


def split_component_ranges(plan: Plan) -> list[tuple[int, int]]:
    """Split the stored components into half-open ranges that each fit the task budget.

    The boundaries come from a sample of the stored rows, because component numbers have gaps.
    """
    task_bytes = get_task_budget(plan.settings)
    range_count = math.ceil(estimate_store_bytes(plan) / task_bytes)
    if plan.base is None or not range_count:
        return []
    bytes_per_sample = max(task_bytes / SAMPLES_PER_TASK, BYTES_PER_MATCH_RECORD)
    samples = (
        plan.base.scan_table(table).select("component").gather_every(round(bytes_per_sample / row_bytes))
        for table, row_bytes in BYTES_PER_STORED_ROW.items()
    )
    components = pl.concat(samples).collect(engine="streaming")["component"].sort()
    boundaries = components.gather_every(len(components) // range_count + 1).to_list()[1:]
    return list(pairwise(sorted({0, *boundaries, plan.state.next_number})))


def _estimate_fetched_row_count(source_input: SourceInput, plan: Plan) -> int:
    """Estimate a read from a watermark as the growth of the table, and any other read as its size."""
    from idr_platform.sources.database.change_detection import SourceVersion

    row_count = SourceVersion.parse(source_input.version_token).total_row_count
    load = plan.state.loads.get(get_load_key(source_input, plan.settings))
    fingerprint = compute_fingerprint(plan.settings.sources[source_input.source])
    if source_input.is_full_read or load is None or load.mapping_fingerprint != fingerprint:
        return row_count
    return max(row_count - SourceVersion.parse(load.version_token).total_row_count, 0)
