"""A full run in partitions.

Shuffles of narrow tables find the edges between signatures. Each partition then receives whole components,
passes through the same stages as any other scope, and writes its own table files.
"""

import logging
import math
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from idr_platform.core.directories import create_private_directory
from idr_platform.core.profile_lifecycle import TombstoneReason
from idr_platform.errors import IdrError
from idr_platform.pipeline.memory_estimate import estimate_run_bytes, get_task_budget
from idr_platform.pipeline.partitioned.chunks import build_chunks
from idr_platform.pipeline.partitioned.engine import Engine, LocalEngine, ShuffleBlock
from idr_platform.pipeline.partitioned.identifier_edges import write_identifier_edges
from idr_platform.pipeline.partitioned.match_edges import load_selected_model, write_match_edges
from idr_platform.pipeline.partitioned.record_key_edges import resolve_record_versions
from idr_platform.pipeline.partitioned.scratch_store import Dataset, ScratchStore, split_evidence
from idr_platform.pipeline.partitioned.spark import start_spark
from idr_platform.pipeline.plan import Plan
from idr_platform.pipeline.stage_graph import build_scope_tables
from idr_platform.pipeline.stage_reports import Stage, StageObserver, StageReport, merge_reports, sum_counts
from idr_platform.pipeline.stage_runner import StageRunner
from idr_platform.pipeline.stages.affected_components import AffectedComponents
from idr_platform.pipeline.stages.ingest import IngestResult
from idr_platform.pipeline.stages.profiles import get_or_create_salt
from idr_platform.pipeline.stages.scope import PartitionContext, build_scope
from idr_platform.pipeline.stages.snapshot import ResolvedRun
from idr_platform.pipeline.stages.tables import ScopeState, TableRows
from idr_platform.resolution.cluster.profile_ids import ID_COLUMNS
from idr_platform.sources.evidence import Evidence
from idr_platform.sources.signature_accumulator import combine_evidence
from idr_platform.store.paths import StorePaths
from idr_platform.store.table_files import TableFileWriter
from idr_platform.store.tables import Table, TableFiles

logger = logging.getLogger("idr_platform")
# The component and signature numbers that the partitions divide evenly. Later runs continue above them.
NUMBER_RANGE_SIZE = 2**31
MIN_PARTITIONS = 2


@dataclass(frozen=True)
class PartitionResult:
    """The result that a partition returns to the driver."""

    files: dict[Table, TableFiles]
    replaced_tables: list[Table]  # their rows are in the scratch store
    state: ScopeState
    reports: list[StageReport]


def resolve_partitions(
    plan: Plan, affected: AffectedComponents, file_writer: TableFileWriter, observer: StageObserver
) -> ResolvedRun:
    """Resolve all stored and new evidence in partitions, and write the table files with `file_writer`.

    `observer` receives one report per stage, summed over the tasks.
    """
    directory = StorePaths(plan.project.directory).partitions
    task_count = math.ceil(estimate_run_bytes(plan, is_full=True) / get_task_budget(plan.settings))
    partition_count = max(MIN_PARTITIONS, task_count)
    scratch = ScratchStore(plan, affected, directory, partition_count)
    shutil.rmtree(directory, ignore_errors=True)
    try:
        with _start_engine(plan, create_private_directory(directory)) as engine:
            logger.info(f"  reading the evidence into {partition_count} chunks")
            scratch, ingested, reports = build_chunks(scratch, engine)
            logger.info("  finding the connected components")
            resolve_record_versions(scratch, engine, ingested)
            device_degree = write_identifier_edges(scratch, engine, ingested)
            write_match_edges(scratch, engine)
            node_count = scratch.node_offsets[-1]
            engine.label_components(directory / Dataset.EDGES, node_count, directory / Dataset.LABELS)
            logger.info(f"  resolving {partition_count} partitions")
            results = engine.shuffle(
                partial(_emit_components, scratch),
                scratch.chunks,
                partition_count,
                partial(_resolve_partition, scratch, ingested, get_or_create_salt(plan), file_writer),
            )
            (files,) = engine.map(
                partial(_write_global_tables, scratch, file_writer), [results[0].replaced_tables]
            )
        moved_records = scratch.scan_dataset(Dataset.MOVED_RECORDS).collect()
    finally:
        shutil.rmtree(directory, ignore_errors=True)

    for result in results:
        reports += result.reports
        for table, table_files in result.files.items():
            files[table] = files.get(table, {}) | table_files
    for report in merge_reports(reports):
        observer(report)
    state = _merge_states([result.state for result in results], device_degree)
    affected = replace(affected, reason=f"{affected.reason}; it ran in {partition_count} partitions")
    return ResolvedRun(affected, ingested, TableRows({}, {}, state, moved_records), files)


def _start_engine(plan: Plan, directory: Path) -> AbstractContextManager[Engine]:
    if plan.settings.engine == "spark":
        return start_spark(plan.settings.spark, directory)
    return nullcontext(LocalEngine(directory))


def _emit_components(scratch: ScratchStore, chunk: int) -> Iterator[tuple[int, ShuffleBlock]]:
    """Yield the evidence of `chunk` in blocks of records and signatures, bucketed by component label."""
    first_node, end_node = scratch.node_offsets[chunk : chunk + 2]
    labelled = scratch.scan_dataset(Dataset.LABELS).filter(scratch.is_in_chunk(chunk)).collect()
    labels = np.arange(first_node, end_node)  # a node without a row is its own label
    labels[labelled["node"].to_numpy() - first_node] = labelled["label"].to_numpy()
    buckets = scratch.assign_buckets(pl.Series(labels).hash().to_numpy())
    yield from split_evidence(scratch.load_chunk(chunk), buckets)


def _resolve_partition(
    scratch: ScratchStore,
    ingested: IngestResult,
    salt: int,
    file_writer: TableFileWriter,
    number: int,
    blocks: list[ShuffleBlock],
) -> PartitionResult:
    """Resolve the evidence in `blocks` as one scope, and write its rows."""
    plan, range_size = scratch.plan, NUMBER_RANGE_SIZE // scratch.bucket_count
    partition = PartitionContext(number * range_size, salt, load_selected_model(scratch))
    affected = replace(scratch.affected, known_shared=scratch.scan_dataset(Dataset.KNOWN_SHARED).collect())
    evidence = combine_evidence([Evidence(*block) for block in blocks], [])
    blocks.clear()  # frees the shuffled copy
    reports: list[StageReport] = []
    with StageRunner(reports.append, log_durations=False) as runner:
        scope = runner.run_stage(Stage.LOAD_SCOPE, build_scope, plan, affected, ingested, evidence, partition)
        rows = build_scope_tables(runner, plan, scope)
    if rows.state.next_number > partition.first_number + range_size:
        raise IdrError(
            f"Partition {number} has more than {range_size:,} signatures, because one component is too "
            "large. Tighten the guards."
        )

    for table, frame in rows.replaced.items():
        scratch.write_dataset(table, number, frame)
    scratch.write_dataset(Dataset.KNOWN_IDS, number, rows.known_ids.to_frame())
    scratch.write_dataset(Dataset.MOVED_RECORDS, number, rows.moved_records)
    files = {table: file_writer.write_table_file(table, frame) for table, frame in rows.added.items()}
    return PartitionResult(files, list(rows.replaced), rows.state, reports)


def _write_global_tables(
    scratch: ScratchStore, file_writer: TableFileWriter, replaced_tables: list[Table]
) -> dict[Table, TableFiles]:
    """Write the quarantine and the `replaced_tables`, which are not divided by component."""
    tables = {table: scratch.scan_dataset(table).unique() for table in replaced_tables}
    tables[Table.QUARANTINE] = scratch.scan_dataset(Dataset.NEW_QUARANTINE)
    if base := scratch.plan.base:
        # A stored id that no partition saw keeps its tombstone or, if it was live, is now empty.
        emptied = base.scan_table(Table.PROFILES).select(
            *ID_COLUMNS, reason=pl.lit(TombstoneReason.EMPTIED.value)
        )
        unseen = pl.concat([base.scan_table(Table.TOMBSTONES), emptied], how="diagonal").join(
            scratch.scan_dataset(Dataset.KNOWN_IDS), on="profile_id", how="anti"
        )
        tables[Table.TOMBSTONES] = pl.concat([tables[Table.TOMBSTONES], unseen], how="diagonal")
    return {table: file_writer.write_table_file(table, rows) for table, rows in tables.items()}


def _merge_states(states: list[ScopeState], shared_device_degree: int) -> ScopeState:
    return replace(
        states[0],
        next_serial=max(state.next_serial for state in states),
        next_number=max(state.next_number for state in states),
        unusable_counts=sum_counts(*(state.unusable_counts for state in states)),
        record_count=sum(state.record_count for state in states),
        device_degree=max(shared_device_degree, *(state.device_degree for state in states)),
    )
