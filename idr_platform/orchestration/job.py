"""The job that resolves identities, with its assets and resources."""

from collections.abc import Mapping

import dagster as dg

from idr_platform.orchestration.asset_graph import IO_MANAGER_KEY
from idr_platform.orchestration.assets import build_run_assets
from idr_platform.orchestration.resources import ProjectResource, SnapshotDuckDBResource, SnapshotIOManager
from idr_platform.pipeline.background import BackgroundRun
from idr_platform.settings import Project
from idr_platform.settings.project import DEFAULT_BRAND

RESOLVE_JOB = "resolve_identities"
BRAND_TAG = "idr/brand"
PARTITION_TAG = "dagster/partition"


def list_partition_keys(projects: Mapping[str, Project]) -> list[str]:
    """Return the brands of `projects`, or no keys if the settings list no brands."""
    return [] if list(projects) == [DEFAULT_BRAND] else list(projects)


def build_resolve_job(
    resource: ProjectResource, projects: Mapping[str, Project], started_run: BackgroundRun | None = None
) -> dg.Definitions:
    partition_keys = list_partition_keys(projects)
    brands = dg.StaticPartitionsDefinition(partition_keys) if partition_keys else None
    assets = build_run_assets(projects.values(), brands, started_run)
    job = dg.define_asset_job(
        RESOLVE_JOB,
        [assets],
        description="Resolve what is new, and publish a snapshot.",
        executor_def=dg.in_process_executor,
    )
    resources = {
        "idr": resource,
        "idr_sql": SnapshotDuckDBResource(config=resource.config, environment=resource.environment),
        IO_MANAGER_KEY: SnapshotIOManager(config=resource.config, environment=resource.environment),
    }
    return dg.Definitions([assets], jobs=[job], resources=resources)
