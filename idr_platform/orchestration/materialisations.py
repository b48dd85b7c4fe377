"""Describes a served snapshot as asset materialisations."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import dagster as dg

from idr_platform.orchestration.asset_graph import (
    GATE_INPUT_TABLE,
    GATE_KEY,
    SNAPSHOT_KEY,
    SOURCES_PREFIX,
    TABLE_NODES,
    build_column_schema,
    get_asset_key,
)
from idr_platform.orchestration.named_keys import map_source_key_parts
from idr_platform.pipeline.stage_reports import StageReport
from idr_platform.settings import Project, load_projects
from idr_platform.settings.project import DEFAULT_BRAND
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.table_statistics import TableStatistics, count_records_by_source, count_table_rows

VERSION_METADATA_KEY = "version"


def get_partition_key(project: Project) -> str | None:
    """Return the Dagster partition of `project`, or None if its settings list no brands."""
    return None if project.brands == (DEFAULT_BRAND,) else project.brand


def compute_snapshot_version(snapshot: Snapshot) -> str:
    """Return a digest that also changes when an erasure rewrites `snapshot` under the same number."""
    return hashlib.sha256(json.dumps([snapshot.number, snapshot.tables]).encode()).hexdigest()[:12]


def build_table_metadata(table_name: str, statistics: TableStatistics) -> dict[str, Any]:
    metadata = {
        "dagster/row_count": statistics.row_count,
        "dagster/column_schema": build_column_schema(table_name, statistics.column_types),
        "rows_changed": statistics.changed_row_count,
        "rows_removed": statistics.removed_row_count,
    }
    return {key: value for key, value in metadata.items() if value is not None}


def build_materialisations(
    project: Project,
    snapshot: Snapshot,
    statistics: Mapping[str, TableStatistics],
    reports: Iterable[StageReport] = (),
) -> Iterator[dg.AssetMaterialization]:
    """Yield a materialisation of each asset of the served `snapshot`, in topological order.

    `statistics` is the result of `compare_snapshots`. `reports` are those of the run that built it, if any.
    """
    seconds_by_stage = {report.stage: round(report.seconds, 3) for report in reports}
    statistics = {**statistics, **count_table_rows(snapshot, TABLE_NODES.keys() - statistics.keys())}
    record_counts = count_records_by_source(snapshot)
    key_parts = map_source_key_parts([project, *_load_other_brands(project)])

    metadata_by_key: dict[dg.AssetKey, dict[str, Any]] = {
        get_asset_key(SOURCES_PREFIX, key_parts[name]): {"dagster/row_count": record_counts.get(name, 0)}
        for name in project.settings.sources
    }
    for name, node in TABLE_NODES.items():
        metadata = metadata_by_key[get_asset_key(name)] = build_table_metadata(name, statistics[name])
        if stages := seconds_by_stage.keys() & node.stages:
            metadata["seconds"] = sum(seconds_by_stage[stage] for stage in stages)
        if name == GATE_INPUT_TABLE:
            metadata_by_key[GATE_KEY] = {"is_held": False}
    metadata_by_key[SNAPSHOT_KEY] = {
        VERSION_METADATA_KEY: compute_snapshot_version(snapshot),
        "mode": str(snapshot.state.mode),
        "reason": snapshot.state.reason,
        "records": snapshot.state.counts.records,
        "profiles": snapshot.state.counts.profiles,
        "new_records": snapshot.state.new_record_count,
    }
    if seconds_by_stage:
        metadata_by_key[SNAPSHOT_KEY]["seconds_by_stage"] = {
            stage.name.lower(): seconds for stage, seconds in seconds_by_stage.items()
        }
    for key, metadata in metadata_by_key.items():
        yield dg.AssetMaterialization(
            key, metadata={"snapshot": snapshot.number, **metadata}, partition=get_partition_key(project)
        )


def _load_other_brands(project: Project) -> list[Project]:
    if len(project.brands) == 1:
        return []
    projects = load_projects(project.config, environment=project.environment, overrides=project.overrides)
    return [each for each in projects.values() if each.brand != project.brand]
