"""Reports a snapshot that no Dagster run published: an approval, a rollback, an erasure or a restore."""

from collections.abc import Iterator

import dagster as dg

from idr_platform.orchestration.asset_graph import SNAPSHOT_KEY
from idr_platform.orchestration.checks import evaluate_contracts, evaluate_gate_checks
from idr_platform.orchestration.materialisations import (
    VERSION_METADATA_KEY,
    build_materialisations,
    compute_snapshot_version,
    get_partition_key,
)
from idr_platform.settings import Project
from idr_platform.store.snapshot import Manifest, Snapshot, read_current_snapshot, read_manifest
from idr_platform.store.table_statistics import compare_snapshots

type AssetEvent = dg.AssetMaterialization | dg.AssetCheckEvaluation


def list_unreported_events(project: Project, instance: dg.DagsterInstance) -> list[AssetEvent]:
    """Return the events that describe the served snapshot, or none if `instance` already shows it."""
    if is_served_snapshot_reported(project, instance):
        return []
    manifest = read_manifest(project.directory)
    previous = _find_previous_snapshot(manifest, read_current_snapshot(project.directory))
    return list(describe_served_snapshot(project, manifest, previous))


def is_served_snapshot_reported(project: Project, instance: dg.DagsterInstance) -> bool:
    """Return whether the latest materialisation in `instance` is of the served snapshot, if one is served."""
    manifest = read_manifest(project.directory)
    served = manifest.get_snapshot(manifest.current)
    return served is None or _read_reported_version(project, instance) == compute_snapshot_version(served)


def describe_served_snapshot(
    project: Project, manifest: Manifest, previous: Snapshot | None
) -> Iterator[AssetEvent]:
    """Yield the materialisations and checks of the served snapshot, with row changes since `previous`."""
    served = manifest.get_snapshot(manifest.current)
    assert served is not None
    yield from build_materialisations(project, served, compare_snapshots(served, previous))
    yield from describe_stored_checks(project, manifest)


def describe_stored_checks(project: Project, manifest: Manifest) -> Iterator[dg.AssetCheckEvaluation]:
    """Yield the checks of the held snapshot if there is one, else those of the served snapshot."""
    snapshot = manifest.get_snapshot(manifest.held or manifest.current)
    assert snapshot is not None
    previous = _find_previous_snapshot(manifest, snapshot)
    partition = get_partition_key(project)
    yield from evaluate_contracts(partition)
    yield from evaluate_gate_checks(
        partition,
        snapshot.state.check_results,
        snapshot.state.metrics,
        previous.state.metrics if previous else None,
        is_held=manifest.held is not None,
    )


def _find_previous_snapshot(manifest: Manifest, snapshot: Snapshot) -> Snapshot | None:
    return manifest.get_snapshot(max((n for n in manifest.snapshots if n < snapshot.number), default=None))


def _read_reported_version(project: Project, instance: dg.DagsterInstance) -> object:
    partition_key = get_partition_key(project)
    records_filter = dg.AssetRecordsFilter(
        SNAPSHOT_KEY, asset_partitions=[partition_key] if partition_key else None
    )
    for record in instance.fetch_materializations(records_filter, limit=1).records:
        if record.asset_materialization and (
            version := record.asset_materialization.metadata.get(VERSION_METADATA_KEY)
        ):
            return version.value
    return None
