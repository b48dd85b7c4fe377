"""The first shuffle: reads the stored and new evidence, and collects equal signatures in one chunk."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from idr_platform.core.factorisation import hash_non_null_cells
from idr_platform.core.findings import intersect_empty_columns, merge_findings
from idr_platform.pipeline.memory_estimate import (
    estimate_input_bytes,
    estimate_row_count,
    get_task_budget,
    split_component_ranges,
)
from idr_platform.pipeline.partitioned.engine import Engine, ShuffleBlock
from idr_platform.pipeline.partitioned.scratch_store import Dataset, ScratchStore, split_evidence
from idr_platform.pipeline.plan import Plan, get_load_key
from idr_platform.pipeline.stage_reports import Stage, StageReport, sum_counts
from idr_platform.pipeline.stage_runner import StageRunner
from idr_platform.pipeline.stages.ingest import IngestResult, read_inputs
from idr_platform.pipeline.stages.scope import mark_removed
from idr_platform.settings.sources import Source
from idr_platform.sources.evidence import Evidence
from idr_platform.sources.file_reader import (
    build_read_request,
    prefix_errors_with_path,
    read_file,
    read_tables,
)
from idr_platform.sources.files import get_file_format
from idr_platform.sources.locations.source_file import SeekableFile
from idr_platform.sources.readers.table import find_column
from idr_platform.sources.row_mapping import Batch
from idr_platform.sources.signature_accumulator import EMPTY_EVIDENCE, combine_evidence
from idr_platform.sources.source_inputs import SourceInput
from idr_platform.sources.stored_evidence import read_evidence
from idr_platform.store.state import Load


@dataclass(frozen=True)
class ReadTask:
    """A task that reads either source inputs or a half-open range of stored components."""

    number: int
    source_inputs: list[SourceInput]
    component_range: tuple[int, int] | None = None


def build_chunks(
    scratch: ScratchStore, engine: Engine
) -> tuple[ScratchStore, IngestResult, list[StageReport]]:
    """Write the chunks, and the REMOVED and NEW_QUARANTINE datasets.

    Returns `scratch` with its node offsets, the ingest result without its rows, and the tasks' reports.
    """
    tasks = _list_read_tasks(scratch.plan)
    signature_counts = engine.shuffle(
        partial(_emit_evidence, scratch), tasks, scratch.bucket_count, partial(_write_chunk, scratch)
    )
    outputs = [scratch.load_object(f"read-{task.number}") for task in tasks]
    return (
        scratch.with_chunk_sizes(signature_counts),
        _merge_ingest_results(scratch.plan, [ingested for ingested, _ in outputs]),
        [report for _, reports in outputs for report in reports],
    )


def _list_read_tasks(plan: Plan) -> list[ReadTask]:
    """Divide the inputs and the stored components into tasks that each fit the task budget."""
    task_bytes = get_task_budget(plan.settings)
    groups: list[list[SourceInput]] = [[]]
    group_bytes = 0.0
    for source_input in plan.source_inputs:
        input_bytes = estimate_input_bytes(source_input, plan)
        slices = _slice_input(source_input, plan, math.ceil(input_bytes / task_bytes))
        slice_bytes = input_bytes / len(slices)
        for input_slice in slices:
            # Slices of one input share a load key, so each needs a task of its own.
            if groups[-1] and (group_bytes + slice_bytes > task_bytes or len(slices) > 1):
                groups.append([])
                group_bytes = 0
            groups[-1].append(input_slice)
            group_bytes += slice_bytes
    component_ranges = enumerate(split_component_ranges(plan), len(groups))
    return [
        *(ReadTask(number, source_inputs) for number, source_inputs in enumerate(groups)),
        *(ReadTask(number, [], component_range) for number, component_range in component_ranges),
    ]


def _slice_input(source_input: SourceInput, plan: Plan, slice_count: int) -> list[SourceInput]:
    """Split a new Parquet file into row ranges, if each row can be read independently of the others."""
    source, file = plan.settings.sources[source_input.source], source_input.origin
    is_new = get_load_key(source_input, plan.settings) not in plan.state.loads
    has_independent_rows = (
        source.key
        and not source.has_dependent_rows
        and source_input.source not in plan.settings.registry.sources
    )
    if slice_count < 2 or not (is_new and has_independent_rows and isinstance(file, SeekableFile)):
        return [source_input]
    if get_file_format(file) != "parquet" or _has_text_amounts(file, source):
        return [source_input]
    row_count = math.ceil(estimate_row_count(source_input, plan) / slice_count)
    return [
        replace(source_input, read=partial(_read_row_range, file, source, (index * row_count, row_count)))
        for index in range(slice_count)
    ]


def _has_text_amounts(file: SeekableFile, source: Source) -> bool:
    """Return whether an amount column is text. Only the whole column determines how to parse `1,250`."""
    with prefix_errors_with_path(file):
        first_row = next(read_tables(file, replace(build_read_request(source), row_range=(0, 1)))).frame
    columns = (
        find_column(first_row, name) for role in ("amount", "refund") for name in source.roles.get(role, ())
    )
    return any(column is not None and not column.dtype.is_numeric() for column in columns)


def _read_row_range(
    file: SeekableFile, source: Source, row_range: tuple[int, int], _token: str | None
) -> Batch:
    return read_file(file, source, row_range)


def _emit_evidence(scratch: ScratchStore, task: ReadTask) -> Iterator[tuple[int, ShuffleBlock]]:
    """Yield blocks of records, signatures and a one-cell `is_stored` frame, bucketed by signature hash."""
    plan, reports = scratch.plan, list[StageReport]()
    with StageRunner(reports.append, log_durations=False) as runner:
        ingested = runner.run_stage(Stage.INGEST, read_inputs, plan, task.source_inputs, thread_count=1)
    scratch.write_dataset(Dataset.REMOVED, task.number, ingested.removed)
    scratch.write_dataset(Dataset.NEW_QUARANTINE, task.number, ingested.quarantine)
    without_rows = replace(
        ingested,
        evidence=EMPTY_EVIDENCE,
        removed=ingested.removed.clear(),
        quarantine=ingested.quarantine.clear(),
    )
    scratch.save_object(f"read-{task.number}", (without_rows, reports))

    evidence = ingested.evidence
    if plan.base and task.component_range:
        is_in_range = pl.col("component").is_between(*task.component_range, closed="left")
        evidence = read_evidence(plan.base, is_in_range, is_whole=True)
    buckets = scratch.assign_buckets(hash_non_null_cells(evidence.signatures.drop("source")))
    is_stored = pl.DataFrame({"is_stored": [task.component_range is not None]})
    for bucket, block in split_evidence(evidence, buckets):
        yield bucket, [*block, is_stored]


def _write_chunk(scratch: ScratchStore, chunk: int, blocks: list[ShuffleBlock]) -> int:
    """Combine `blocks` into one chunk, with removed records marked, and return its signature count."""
    removed = _find_removed(scratch, [records for records, _, is_stored in blocks if is_stored.item()])

    def mark_stored_records(records: pl.DataFrame) -> pl.DataFrame:
        if "status" not in records:  # columns that are entirely null are not shuffled
            records = records.with_columns(status=pl.lit(None, pl.Categorical))
        return mark_removed(records, removed)

    block_evidence = [
        Evidence(mark_stored_records(records) if is_stored.item() else records, signatures)
        for records, signatures, is_stored in blocks
    ]
    evidence = combine_evidence(block_evidence, scratch.plan.settings.event_sources)
    scratch.save_chunk(chunk, evidence)
    return evidence.signatures.height


def _find_removed(scratch: ScratchStore, stored_records: list[pl.DataFrame]) -> pl.DataFrame:
    """Return the rows of the REMOVED dataset that have the load and record_id of one of `stored_records`.

    The whole dataset can be large, because a new mapping removes every row of its source.
    """
    removed = scratch.scan_dataset(Dataset.REMOVED)
    if not stored_records or removed.head(1).collect().is_empty():
        return removed.clear().collect()
    keys = pl.concat(records.lazy().select("load", "record_id") for records in stored_records)
    return removed.join(keys, on=["load", "record_id"], how="semi").collect(engine="streaming")


def _merge_ingest_results(plan: Plan, results: list[IngestResult]) -> IngestResult:
    previous_loads = plan.state.loads
    changed_loads: dict[str, Load] = {}
    for result in results:
        for key, load in result.loads.items():
            if load != previous_loads.get(key):
                changed_loads[key] = _add_dropped_counts(load, changed_loads.get(key))
    return replace(
        results[0],
        loads=previous_loads | changed_loads,
        reread_loads=[number for result in results for number in result.reread_loads],
        truncated_inputs=[each for result in results for each in result.truncated_inputs],
        unusable_counts=sum_counts(*(result.unusable_counts for result in results)),
        record_count=sum(result.record_count for result in results),
    )


def _add_dropped_counts(load: Load, other_slices: Load | None) -> Load:
    """Add to `load` the dropped rows and the findings of `other_slices` of the same file."""
    if other_slices is None:
        return load
    return replace(
        load,
        erased_count=load.erased_count + other_slices.erased_count,
        expired_count=load.expired_count + other_slices.expired_count,
        filtered_count=load.filtered_count + other_slices.filtered_count,
        empty_columns=intersect_empty_columns([other_slices.empty_columns, load.empty_columns]),
        findings=merge_findings([*(other_slices.findings or ()), *(load.findings or ())]),
    )
