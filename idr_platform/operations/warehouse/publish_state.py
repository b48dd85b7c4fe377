"""Determines whether the warehouse has the current snapshot, without querying the database."""

import hashlib
import json
import re
from datetime import UTC, datetime

from idr_platform.core.file_versions import get_file_version
from idr_platform.settings import Project
from idr_platform.settings.project import DEFAULT_BRAND, DEFAULT_ENVIRONMENT
from idr_platform.store.paths import StorePaths
from idr_platform.store.snapshot import Snapshot, read_manifest
from idr_platform.store.warehouse_marker import matches_warehouse_marker


def get_schema_name(project: Project) -> str:
    """Return `warehouse.schema`, or a default name that is specific to the brand and environment."""
    parts = ["idr", project.brand, project.environment]
    default_name = "_".join(part for part in parts if part not in (DEFAULT_BRAND, DEFAULT_ENVIRONMENT))
    return project.settings.warehouse.schema_name or re.sub(r"\W", "_", default_name).lower()


def compute_snapshot_fingerprint(snapshot: Snapshot) -> str:
    """Hash the snapshot's number and file list. An erasure replaces files without changing the number."""
    return hashlib.sha256(json.dumps([snapshot.number, snapshot.tables]).encode()).hexdigest()[:16]


def is_warehouse_stale(project: Project) -> bool:
    """Return whether a warehouse is configured and lacks the content of the current snapshot."""
    manifest = read_manifest(project.directory)
    snapshot = manifest.get_snapshot(manifest.current)
    if not (project.settings.warehouse.database and snapshot):
        return False
    return not matches_warehouse_marker(project.directory, describe_expected_state(project, snapshot))


def describe_expected_state(project: Project, snapshot: Snapshot) -> str:
    """Return a string that changes whenever publishing `snapshot` could change the warehouse."""
    settings = project.settings.warehouse
    # A sync removes an erased data subject from the ledgers without creating a snapshot.
    ledger_paths = StorePaths(project.directory).list_ledgers() if "sync_ledger" in settings.tables else []
    content_versions = [compute_snapshot_fingerprint(snapshot), *map(get_file_version, ledger_paths)]
    if "traits" in settings.tables:
        content_versions.append(snapshot.state.attributes.get_clock_version(datetime.now(UTC)))
    return json.dumps([settings.database, get_schema_name(project), settings.tables, content_versions])
