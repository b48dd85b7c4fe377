"""Approves a held snapshot, or rolls back to an earlier one."""

from dataclasses import replace
from datetime import UTC, datetime

import polars as pl

from idr_platform.core.profile_lifecycle import TombstoneReason
from idr_platform.errors import IdrError
from idr_platform.operations.alerts.run_reporting import report_published_run
from idr_platform.pipeline.gate.evaluation import is_rolled_back
from idr_platform.privacy.recovery import finish_erasures
from idr_platform.resolution.cluster.profile_ids import ANCHOR_KEY, ID_COLUMNS, TOMBSTONE_COLUMNS
from idr_platform.settings import Project
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS
from idr_platform.store.journal.runs import RunStatus
from idr_platform.store.run_history import record_run
from idr_platform.store.snapshot import Manifest, Snapshot, read_current_snapshot, read_manifest
from idr_platform.store.state import RunMode
from idr_platform.store.tables import NO_COMPONENT, Table
from idr_platform.store.writer import open_writer

ROLLED_BACK_REASON = "rolled_back"  # in the tombstones of ids that were issued after the rollback target


def approve_snapshot(project: Project) -> Snapshot | None:
    """Serve the held snapshot or, after a rollback with no run since, the newest one.

    Its metrics become the gate's oldest baseline. Returns None if nothing is waiting for approval.
    """
    started_at = datetime.now(UTC)
    with open_writer(project.directory) as writer:
        finish_erasures(project)
        manifest = read_manifest(project.directory)
        if manifest.held is not None:
            snapshot = manifest.snapshots[manifest.held]
        elif manifest.newest is not None and is_rolled_back(manifest):
            snapshot = replace(manifest.snapshots[manifest.newest], number=max(manifest.snapshots) + 1)
        else:
            return None
        metrics = replace(snapshot.state.metrics, snapshot=snapshot.number, since=snapshot.number)
        snapshot = snapshot.replace_state(metrics=metrics)
        writer.publish_snapshot(snapshot, project.settings.retention.snapshots)
        report_published_run(project, started_at, RunStatus.APPROVED, snapshot)
        return snapshot


def roll_back_snapshot(project: Project, number: int | None = None) -> Snapshot:
    """Serve a copy of snapshot `number`, by default the one before the served one, under a new number.

    Later runs still build on the newest evidence and ids, and are held until `approve_snapshot`.
    """
    started_at, directory = datetime.now(UTC), project.directory
    with open_writer(directory) as writer:
        finish_erasures(project)
        served, manifest = read_current_snapshot(directory), read_manifest(directory)
        assert manifest.newest is not None
        target, newest = (
            _select_rollback_target(manifest, served, number),
            manifest.snapshots[manifest.newest],
        )
        origin_number = _get_origin_number(target)
        copy = replace(target, number=max(manifest.snapshots) + 1, created=started_at.isoformat())
        copy = copy.replace_state(
            rolled_back_to=origin_number,
            mode=RunMode.ROLLBACK,
            reason=f"to snapshot {origin_number}",
            new_record_count=0,
            scope_record_count=0,
        )
        # Consent is never rolled back.
        consents = newest.scan_table(Table.CONSENTS).with_columns(component=pl.lit(NO_COMPONENT, pl.UInt32))
        copy = writer.write_tables(
            copy, replaced={Table.TOMBSTONES: _tombstone_later_ids(target, newest), Table.CONSENTS: consents}
        )
        retained = _select_retained_snapshots(manifest, project.settings.retention.snapshots)
        writer.write_manifest(Manifest(retained | {copy.number: copy}, copy.number, newest.number))
        record_run(directory, started_at, RunStatus.ROLLED_BACK, copy)
        return copy


def _get_origin_number(snapshot: Snapshot) -> int:
    """Return the number of the snapshot that `snapshot` is a rollback copy of, or else its own."""
    return snapshot.state.rolled_back_to or snapshot.number


def _select_rollback_target(manifest: Manifest, served: Snapshot, number: int | None) -> Snapshot:
    choices = [each for each in manifest.snapshots if each not in (served.number, manifest.held)]
    if number is None:
        number = max((each for each in choices if each < _get_origin_number(served)), default=None)
        if number is None:
            raise IdrError("No earlier snapshot is retained, so there is nothing to roll back to.")
    if number not in choices:
        raise IdrError(
            f"Cannot roll back to snapshot {number}. Choose from: {', '.join(map(str, choices)) or 'none'}."
        )
    return manifest.snapshots[number]


def _select_retained_snapshots(manifest: Manifest, retained_count: int) -> dict[int, Snapshot]:
    """Drop the held snapshot and, above `retained_count`, the oldest rollback copies that are not served.

    Only copies are dropped, so that one rollback cannot remove the target of the next.
    """
    snapshots = {number: each for number, each in manifest.snapshots.items() if number != manifest.held}
    copy_numbers = [
        number
        for number, each in snapshots.items()
        if each.state.rolled_back_to is not None and number != manifest.current
    ]
    dropped_numbers = copy_numbers[: max(len(snapshots) - retained_count, 0)]
    return {number: each for number, each in snapshots.items() if number not in dropped_numbers}


def _tombstone_later_ids(target: Snapshot, newest: Snapshot) -> pl.LazyFrame:
    """Return the tombstones of `target`, plus one for each id issued since, with TOMBSTONE_COLUMNS.

    Each added tombstone redirects to the profile that its anchor record has in `target`.
    """
    tombstones = target.scan_table(Table.TOMBSTONES).select(list(TOMBSTONE_COLUMNS))
    known_ids = pl.concat(
        [target.scan_table(Table.PROFILES).select("profile_id"), tombstones.select("profile_id")]
    )
    issued_ids = pl.concat(
        [
            newest.scan_table(Table.PROFILES).select(list(ID_COLUMNS)),
            newest.scan_table(Table.TOMBSTONES).select(list(TOMBSTONE_COLUMNS)),
        ],
        how="diagonal",
    )
    keyring = (
        target.scan_table(Table.RECORDS)
        .filter(pl.col("status").is_null())
        .select(*RECORD_KEY_COLUMNS, anchor_profile_id="profile_id")
    )
    is_erased = pl.col("reason") == TombstoneReason.ERASED.value
    later_ids = (
        issued_ids.join(known_ids, on="profile_id", how="anti")
        .join(keyring, left_on=ANCHOR_KEY, right_on=RECORD_KEY_COLUMNS, how="left")
        .with_columns(
            redirect_to=pl.coalesce("anchor_profile_id", "redirect_to"),
            reason=pl.when(is_erased).then("reason").otherwise(pl.lit(ROLLED_BACK_REASON)),
        )
    )
    return pl.concat([tombstones, later_ids.select(list(TOMBSTONE_COLUMNS))])
