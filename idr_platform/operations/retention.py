"""Deletes the data that is older than the `retention` settings allow."""

from dataclasses import replace
from datetime import datetime, timedelta

import polars as pl

from idr_platform.operations.event_expiry import expire_events
from idr_platform.pipeline.expiry_filter import drop_expired_rows, hash_payload
from idr_platform.pipeline.plan import Plan, compute_settings_fingerprints
from idr_platform.pipeline.retention_cutoff import get_retention_cutoff, record_expiry
from idr_platform.pipeline.suppression.payload_search import map_payloads
from idr_platform.privacy.recovery import finish_erasures
from idr_platform.privacy.stored_payloads import iter_received_batches
from idr_platform.settings import Project
from idr_platform.settings.production import Retention
from idr_platform.settings.server import COLLECTOR_SOURCE
from idr_platform.sources.payload_retention import delete_expired_payloads
from idr_platform.sources.readers.table import LINE
from idr_platform.store.active_decisions import ActiveDecisions, load_active_decisions
from idr_platform.store.journal.connection import truncate_write_ahead_log
from idr_platform.store.journal.received import ReceivedRepository
from idr_platform.store.snapshot import read_manifest
from idr_platform.store.tables import Table
from idr_platform.store.writer import StoreWriter, open_writer


def apply_retention(project: Project, now: datetime) -> list[str]:
    """Delete what has expired at `now`, and return one message for each kind of data deleted.

    Event expiry is postponed while a run is held or rolled back, or a setting or decision is not yet applied.
    """
    retention = project.settings.retention
    with open_writer(project.directory) as writer:
        finish_erasures(project)
        messages = _delete_old_snapshots(writer, retention, now)
        if retention.quarantine_days:
            messages += _expire_quarantine(writer, now - timedelta(days=retention.quarantine_days))
        cutoffs, is_postponed = {}, False
        if retention.event_days:
            cutoff = now - timedelta(days=retention.event_days)
            cutoffs = {
                name: cutoff for name, source in project.settings.sources.items() if source.kind == "event"
            }
            plan = _plan_event_expiry(project, now)
            is_postponed = plan is None
            if plan and plan.base:
                previous_cutoffs = {name: get_retention_cutoff(project, name) for name in cutoffs}
                deleted_count, retained_count = expire_events(
                    writer, plan, plan.base, cutoff, previous_cutoffs
                )
                messages += _describe_expiry(plan, deleted_count, retained_count)
        if messages:
            writer.delete_scratch_directories()
        if not is_postponed:
            _delete_received_payloads(project, now, cutoffs)
            record_expiry(project, now, cutoffs)
    return messages


def _delete_old_snapshots(writer: StoreWriter, retention: Retention, now: datetime) -> list[str]:
    manifest = read_manifest(writer.directory)
    published = sorted(set(manifest.snapshots) - {manifest.held})
    expired = set(published[: -retention.snapshots])
    if retention.snapshot_days:
        cutoff = now - timedelta(days=retention.snapshot_days)
        expired |= {
            number
            for number in published
            if datetime.fromisoformat(manifest.snapshots[number].created) < cutoff
        }
    expired -= {manifest.current, manifest.newest}
    if not expired:
        return []
    for number in expired:
        del manifest.snapshots[number]
    writer.write_manifest(manifest)
    return [f"Old snapshots deleted: {len(expired):,}."]


def _expire_quarantine(writer: StoreWriter, cutoff: datetime) -> list[str]:
    """Delete the payloads from before `cutoff` in every snapshot. A row keeps its file, line and reason."""
    manifest = read_manifest(writer.directory)
    is_expired = (pl.col("time") < cutoff) & pl.col("payload").is_not_null()
    max_expired_count = 0
    for number, snapshot in manifest.snapshots.items():
        rows = snapshot.scan_table(Table.QUARANTINE)
        if expired_count := rows.select(is_expired.sum()).collect().item():
            max_expired_count = max(max_expired_count, expired_count)
            rows = rows.with_columns(
                payload=pl.when(~is_expired).then("payload"),
                digest=pl.when(is_expired).then(hash_payload()).otherwise("digest"),
            )
            files = writer.write_table_file(Table.QUARANTINE, rows)
            manifest.snapshots[number] = replace(snapshot, tables=snapshot.tables | {Table.QUARANTINE: files})
    if not max_expired_count:
        return []
    writer.write_manifest(manifest)
    return [f"Quarantined rows whose payload expired: {max_expired_count:,}."]


def _plan_event_expiry(project: Project, now: datetime) -> Plan | None:
    """Plan a full run without new input, or return None if other changes are pending.

    Expiry can be shown to move no record only if it is the sole change.
    """
    manifest = read_manifest(project.directory)
    base = manifest.get_snapshot(manifest.newest)
    if base is None or manifest.held is not None or manifest.current != manifest.newest:
        return None
    decisions, _, last_decision = load_active_decisions(project.directory, base.state.last_decision)
    fingerprints = compute_settings_fingerprints(project)
    if last_decision != base.state.last_decision or fingerprints != base.state.settings_fingerprints:
        return None
    number = max(manifest.snapshots) + 1
    return Plan(
        project,
        base,
        number,
        now,
        [],
        decisions,
        ActiveDecisions(),
        last_decision,
        "events expired",
        retrain=False,
    )


def _describe_expiry(plan: Plan, deleted_count: int, retained_count: int) -> list[str]:
    if not (deleted_count or retained_count):
        return []
    message = f"Events expired in snapshot {plan.snapshot_number}: {deleted_count:,}."
    if retained_count:
        message += f" Retained because a consent, a decision or a profile needs them: {retained_count:,}."
    return [message]


def _delete_received_payloads(project: Project, now: datetime, cutoffs: dict[str, datetime]) -> None:
    """Delete from the journal the payloads that are no longer needed or precede their source's cutoff."""
    while delete_expired_payloads(project, now):
        pass
    with ReceivedRepository.open(project.directory) as repository:
        for source, cutoff in cutoffs.items():
            repository.delete_older_than(source, cutoff)
    if COLLECTOR_SOURCE in cutoffs:
        _delete_expired_collector_events(project, cutoffs[COLLECTOR_SOURCE])
    truncate_write_ahead_log(project.directory)


def _delete_expired_collector_events(project: Project, cutoff: datetime) -> None:
    """Delete the collector's payloads that arrived after `cutoff`, but whose own time precedes it."""
    for source, batch in iter_received_batches(project.directory):
        if source != COLLECTOR_SOURCE:
            continue
        events = map_payloads(batch["payload"], source, project.settings.sources[source])
        if events is not None:
            expired = events.join(drop_expired_rows(events, cutoff), on=LINE, how="anti")
            with ReceivedRepository.open(project.directory) as repository:
                repository.delete_positions(batch["line"].gather(expired[LINE]))
