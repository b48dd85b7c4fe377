"""The keys, groups and dependencies of the assets."""

import inspect
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum

import dagster as dg

from idr_platform.core.schemas.catalog import get_table_model
from idr_platform.orchestration.named_keys import map_source_key_parts
from idr_platform.pipeline.stage_reports import Stage
from idr_platform.settings import Project

KEY_PREFIX = "idr"  # separates the assets from those of a project that loads them
IO_MANAGER_KEY = "idr_io_manager"
SOURCES_PREFIX, AUDIENCES_PREFIX = "sources", "audiences"
GATE_KEY = dg.AssetKey([KEY_PREFIX, "gate_verdict"])
GATE_INPUT_TABLE = "metrics"
SNAPSHOT_KEY = dg.AssetKey([KEY_PREFIX, "published_snapshot"])


class Group(StrEnum):
    """The asset groups, in the order of the data flow."""

    INGEST = "ingest"
    NORMALISE = "normalise"
    LINK = "link"
    RESOLVE = "resolve"
    GUARD = "guard"
    GOLDEN_RECORD = "golden_record"
    SYNC_LEDGER = "sync_ledger"


@dataclass(frozen=True)
class TableNode:
    """The position of a public table in the asset graph."""

    group: Group
    dependencies: tuple[str, ...] = ()  # asset names
    stages: tuple[Stage, ...] = ()  # whose durations and contracts the asset reports
    depends_on_sources: bool = False


# The tables that a run publishes, in topological order. `sync_ledger` is written by the sync job.
TABLE_NODES = {
    "records": TableNode(Group.INGEST, (), (Stage.INGEST, Stage.LOAD_SCOPE), depends_on_sources=True),
    "quarantine": TableNode(Group.INGEST, depends_on_sources=True),
    "identifiers": TableNode(Group.NORMALISE, ("records",), (Stage.NORMALISE,)),
    "consents": TableNode(Group.NORMALISE, ("records",)),
    "links": TableNode(Group.LINK, ("identifiers",), (Stage.LINK, Stage.CONNECT)),
    "review_queue": TableNode(Group.LINK, ("identifiers",), (Stage.SCORE_PAIRS, Stage.MATCH)),
    "decisions": TableNode(Group.LINK),
    "entities": TableNode(Group.RESOLVE, ("decisions",)),
    "entity_mappings": TableNode(Group.RESOLVE, ("decisions",)),
    "keyring": TableNode(Group.RESOLVE, ("links", "decisions"), (Stage.ASSIGN_IDS,)),
    "profiles": TableNode(Group.RESOLVE, ("keyring",)),
    "unplaced": TableNode(Group.RESOLVE, ("keyring",)),
    "tombstones": TableNode(Group.RESOLVE, ("keyring",)),
    "crosswalk": TableNode(Group.RESOLVE, ("keyring",)),
    "profile_changes": TableNode(Group.RESOLVE, ("keyring",)),
    "profile_history": TableNode(Group.RESOLVE, ("keyring",)),
    "refusals": TableNode(Group.GUARD, ("profiles",), (Stage.GUARD,)),
    "metrics": TableNode(Group.GUARD, ("refusals",)),
    "runs": TableNode(Group.GUARD, ("metrics",)),
    "golden_record": TableNode(
        Group.GOLDEN_RECORD, ("profiles", "gate_verdict"), (Stage.BUILD_GOLDEN_RECORDS,)
    ),
    "revenue": TableNode(Group.GOLDEN_RECORD, ("profiles", "gate_verdict")),
    "golden_origins": TableNode(Group.GOLDEN_RECORD, ("golden_record",)),
    "field_conflicts": TableNode(Group.GOLDEN_RECORD, ("golden_record",)),
    "traits": TableNode(Group.GOLDEN_RECORD, ("golden_record", "revenue")),
    "households": TableNode(Group.GOLDEN_RECORD, ("golden_record",)),
}


def get_asset_key(*path: str) -> dg.AssetKey:
    return dg.AssetKey([KEY_PREFIX, *path])


def is_run_asset(key: dg.AssetKey) -> bool:
    """Return whether `key` is one of the assets of `build_run_specs`."""
    is_source = key.has_prefix([KEY_PREFIX, SOURCES_PREFIX])
    return is_source or key in (GATE_KEY, SNAPSHOT_KEY, *map(get_asset_key, TABLE_NODES))


def build_column_schema(table_name: str, column_types: Mapping[str, str] | None = None) -> dg.TableSchema:
    """Return the documented columns of `table_name` or, if they are given, its actual `column_types`."""
    columns = get_table_model(table_name).to_schema().columns
    if column_types is None:
        column_types = {name: str(column.dtype) for name, column in columns.items() if not column.regex}
    return dg.TableSchema(
        [
            dg.TableColumn(name, type_name, columns[name].description if name in columns else None)
            for name, type_name in column_types.items()
        ]
    )


def build_table_spec(table_name: str, group: Group, dependencies: Iterable[dg.AssetKey]) -> dg.AssetSpec:
    return dg.AssetSpec(
        get_asset_key(table_name),
        deps=dependencies,
        description=inspect.getdoc(get_table_model(table_name)),
        group_name=group.value,
        metadata={"dagster/column_schema": build_column_schema(table_name)},
        skippable=True,
    ).with_io_manager_key(IO_MANAGER_KEY)


def build_run_specs(projects: Collection[Project]) -> list[dg.AssetSpec]:
    """Return the specs of the assets that a run materialises.

    `projects` are the brands of one settings file. A source of any brand is an asset.
    """
    dependencies_by_source: dict[str, list[str]] = {}
    for project in projects:
        for name, source in project.settings.sources.items():
            dependencies_by_source.setdefault(name, []).extend(source.deps)
    key_parts = map_source_key_parts(projects)
    source_specs = [
        dg.AssetSpec(
            get_asset_key(SOURCES_PREFIX, key_parts[name]),
            deps=map(dg.AssetKey.from_user_string, dict.fromkeys(dependencies)),
            description=f"The current rows of `records` from the source `{name}`.",
            group_name=Group.INGEST.value,
            skippable=True,
        ).with_io_manager_key(IO_MANAGER_KEY)
        for name, dependencies in dependencies_by_source.items()
    ]
    source_keys = [spec.key for spec in source_specs]
    table_specs = [
        build_table_spec(
            name,
            node.group,
            source_keys if node.depends_on_sources else map(get_asset_key, node.dependencies),
        )
        for name, node in TABLE_NODES.items()
    ]
    gate_spec = dg.AssetSpec(
        GATE_KEY,
        deps=[get_asset_key(GATE_INPUT_TABLE)],
        description="The comparison of the run with earlier runs. A failed check holds the run.",
        group_name=Group.GUARD.value,
        skippable=True,
    )
    snapshot_spec = dg.AssetSpec(
        SNAPSHOT_KEY,
        deps=[get_asset_key(name) for name, node in TABLE_NODES.items() if node.group == Group.GOLDEN_RECORD],
        description="The snapshot that is being served. All of its tables are published atomically.",
        group_name=Group.GOLDEN_RECORD.value,
        skippable=True,
    )
    return [*source_specs, *table_specs, gate_spec, snapshot_spec]
