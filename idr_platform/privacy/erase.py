"""Erases a data subject from the whole store. Every step is idempotent, so an interruption loses nothing."""

import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from datetime import UTC, datetime

import polars as pl

from idr_platform.core.consent import ADDRESS_TYPES, ConsentState
from idr_platform.errors import IdrError
from idr_platform.pipeline.suppression.matcher import HashGroup, SuppressionMatcher
from idr_platform.pipeline.suppression.payload_search import match_quarantine
from idr_platform.privacy.candidates import Candidate
from idr_platform.privacy.data_subject import DataSubject, SubjectRequest, find_data_subject
from idr_platform.privacy.journal_redaction import redact_journal
from idr_platform.privacy.receipt import ErasureReceipt
from idr_platform.privacy.record_search import build_file_column
from idr_platform.privacy.row_deletion import RowDeletion
from idr_platform.privacy.snapshot_rewrite import find_row_deletions, rewrite_snapshots
from idr_platform.privacy.stored_payloads import read_quarantine
from idr_platform.privacy.suppression_hashes import hash_record_keys, read_identifiers
from idr_platform.queries.lineage import find_decisions
from idr_platform.queries.profile_reader import ProfileReader
from idr_platform.resolution.link.observed import build_link_key_expression
from idr_platform.settings import Project
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS
from idr_platform.store.decision_subjects import DecisionKind, EraseSubject
from idr_platform.store.erasure_log import (
    Erasure,
    append_erasure,
    get_key_fingerprint,
    list_unfinished_erasures,
    read_erasure_key,
)
from idr_platform.store.integrity import verify_store
from idr_platform.store.journal.connection import truncate_write_ahead_log
from idr_platform.store.journal.decisions import DecisionRepository, read_decisions
from idr_platform.store.journal.erasures import ErasureProgress, ErasureRepository
from idr_platform.store.journal.opt_outs import read_opt_outs, record_withdrawal
from idr_platform.store.privacy_log import update_privacy_log
from idr_platform.store.row_selection import build_record_key_frame, has_record_key_in
from idr_platform.store.snapshot import Snapshot, read_manifest
from idr_platform.store.tables import Table
from idr_platform.store.writer import StoreWriter, open_writer
from idr_platform.sync.erasure import queue_erasure
from idr_platform.sync.targets import list_targets

ERASED_RECORD_KEY = ("$erased", "")
NO_DATA_MESSAGE = "Nothing is held on that person."

type ReceiptCallback = Callable[[ErasureReceipt], object]


def plan_erasure(project: Project, request: SubjectRequest) -> DataSubject:
    """Find the subject to erase. Raises IdrError if a pending decision could change their profiles."""
    subject = find_data_subject(project, request)
    last_applied = subject.snapshot.state.last_decision
    pending = [
        decision
        for decision in read_decisions(project.directory)
        if decision.changed_at > last_applied and decision.kind != DecisionKind.RETRACT
    ]
    for profile_id in subject.profile_ids:
        for decision in find_decisions(ProfileReader(profile_id, subject.snapshot), pending):
            # A decision that was both made and undone since the last run has no effect.
            if decision.number <= last_applied or not decision.undone_by:
                raise IdrError(
                    f"Decision {decision.changed_at} is not yet applied, and may change this profile. "
                    "Run `idr run` first, so that nobody else is erased with them."
                )
    return subject


def erase_subject(
    subject: DataSubject,
    *,
    author: str,
    note: str | None = None,
    request_deletion: bool = False,
    on_receipt: ReceiptCallback | None = None,
) -> ErasureReceipt:
    """Erase `subject`, a result of `plan_erasure` that the operator confirmed, and return the receipt.

    Raises IdrError if their profiles have changed since. See `apply_erasures` for `on_receipt`.
    """
    project, directory = subject.project, subject.project.directory
    with open_writer(directory) as writer:
        # A damaged ledger or older snapshot would otherwise stop the erasure halfway.
        verify_store(directory)
        if unfinished := list_unfinished_erasures(directory):
            apply_erasures(writer, project, unfinished)
        manifest, key = read_manifest(directory), read_erasure_key(directory)
        if subject.key != key or subject.snapshot != manifest.get_snapshot(manifest.current):
            confirmed_ids, subject = subject.profile_ids, plan_erasure(project, subject.request)
            if subject.profile_ids != confirmed_ids:
                raise IdrError("A run has changed that profile since it was shown. Repeat the request.")
        if not subject.has_data:
            raise IdrError(NO_DATA_MESSAGE)
        erasure = Erasure(
            id=secrets.token_hex(8),
            time=datetime.now(UTC).isoformat(),
            author=author,
            key=get_key_fingerprint(key),
            hashes=subject.hashes,
            next_serial=max(snapshot.state.next_serial for snapshot in manifest.snapshots.values()),
            request_deletion=request_deletion,
        )
        append_erasure(directory, erasure)
        progress = ErasureProgress(
            identifiers=set(subject.list_identifiers(is_shared=False)),
            related_profiles=set(map(astuple, subject.related_profiles)),
        )
        _save_progress(project, [erasure], progress)
        _try_update_privacy_log(project)
        return apply_erasures(
            writer, project, [erasure], note=note, candidates=subject.candidates, on_receipt=on_receipt
        )


def apply_erasures(
    writer: StoreWriter,
    project: Project,
    erasures: list[Erasure],
    *,
    note: str | None = None,
    candidates: Sequence[Candidate] = (),
    on_receipt: ReceiptCallback | None = None,
) -> ErasureReceipt:
    """Apply logged `erasures` to the snapshots, the journal and the sync queue, and return one receipt.

    `on_receipt` is called before the receipt's content is deleted from the store, so that an interruption
    cannot lose it. `candidates` are copied to the receipt.
    """
    directory, erasure_ids = project.directory, [erasure.id for erasure in erasures]
    _record_decisions(project, erasures, note)
    writer.delete_scratch_directories()
    progress = erase_from_snapshots(writer, project, erasures)

    matcher = SuppressionMatcher.from_erasures(project, erasures)
    matcher = matcher.add_hashes([hash_record_keys(build_record_key_frame(progress.records), matcher.key)])
    redact_journal(directory, matcher)
    destinations = _queue_removals(project, erasures, progress, matcher)
    receipt = ErasureReceipt.from_progress(project.brand, erasures[-1], progress, destinations)
    receipt = replace(receipt, candidates=list(candidates))
    if on_receipt:
        on_receipt(receipt)

    with ErasureRepository.open(directory) as repository:
        repository.clear_progress(erasure_ids)
    if not truncate_write_ahead_log(directory):
        raise IdrError(
            "Another process is holding the journal open. The next `idr run` finishes the erasure."
        )
    with ErasureRepository.open(directory) as repository:
        repository.mark_finished(erasure_ids)
    _try_update_privacy_log(project)
    return receipt


def erase_from_snapshots(writer: StoreWriter, project: Project, erasures: list[Erasure]) -> ErasureProgress:
    """Replace the snapshots of `writer` with ones without the subjects, and return the saved progress.

    A restore passes the writer of an unpacked backup. The journal is always that of `project`.
    """
    manifest = read_manifest(writer.directory)
    snapshots = [manifest.snapshots[number] for number in sorted(manifest.snapshots)]
    progress = ErasureProgress()
    if not snapshots:
        return _save_progress(project, erasures, progress)
    matcher = SuppressionMatcher.from_erasures(project, erasures)
    deletions = find_row_deletions(snapshots, matcher)
    for snapshot in snapshots:
        records = deletions[snapshot.number].deleted_records
        identifiers = read_identifiers(snapshot, records["signature"], project.settings)
        own_identifiers = identifiers.filter(matcher.match_identifiers(identifiers, HashGroup.OWN))
        progress.identifiers.update(own_identifiers.select("type", "value").rows())
        progress.upstream.update(records.select("source", build_file_column(snapshot), "record_id").rows())
    for snapshot in manifest.active_snapshots:
        # Records that match only by their identifiers, such as those of a held run, have no logged hash.
        keys = deletions[snapshot.number].record_keys
        progress.records.update(keys.filter(~matcher.match_record_keys(keys)).rows())
        _preserve_shared_withdrawals(project, snapshot, deletions[snapshot.number], matcher)

    matcher = matcher.add_hashes([hash_record_keys(build_record_key_frame(progress.records), matcher.key)])
    quarantine = read_quarantine(manifest.active_snapshots)
    redacted = quarantine.filter(match_quarantine(matcher, quarantine))
    progress.quarantined_rows.update(redacted.select("source", "file", "line").rows())
    rewritten, profile_ids = rewrite_snapshots(writer, snapshots, deletions, matcher)
    progress.profile_ids.update(profile_ids)
    progress = _save_progress(project, erasures, progress)
    for snapshot in rewritten:
        # A restored store must not reissue an id that was issued, and erased, after its backup.
        next_serial = max(snapshot.state.next_serial, *(erasure.next_serial for erasure in erasures))
        manifest.snapshots[snapshot.number] = snapshot.replace_state(next_serial=next_serial)
    writer.write_manifest(manifest)
    return progress


def _record_decisions(project: Project, erasures: list[Erasure], note: str | None) -> None:
    """Add an `erase` decision for each erasure that has none. It also makes the next run start."""
    with DecisionRepository.open(project.directory, immediate=True) as repository:
        recorded = [decision.subject for decision in repository.list_decisions()]
        for erasure in erasures:
            if (subject := EraseSubject(erasure.id)) not in recorded:
                repository.add_decision(subject, erasure.author, note)


def _queue_removals(
    project: Project, erasures: list[Erasure], progress: ErasureProgress, matcher: SuppressionMatcher
) -> list[str]:
    """Queue the subjects' removal from destinations, delete their opt-outs, and return the destinations."""
    opt_outs = read_opt_outs(project.directory).with_columns(build_link_key_expression(project.settings))
    own_opt_outs = opt_outs.filter(matcher.match_identifiers(opt_outs, HashGroup.OWN))
    return queue_erasure(
        project,
        # An adopted id is personal data, and without a destination no sync would remove it from the queue.
        progress.profile_ids if list_targets(project) else [],
        {*progress.identifiers, *own_opt_outs.select("type", "value").rows()},
        records=opt_outs.filter(matcher.match_record_keys(opt_outs)).select(RECORD_KEY_COLUMNS).rows(),
        request_deletion=any(erasure.request_deletion for erasure in erasures),
    )


def _preserve_shared_withdrawals(
    project: Project, snapshot: Snapshot, deletion: RowDeletion, matcher: SuppressionMatcher
) -> None:
    """Copy to the journal the subject's withdrawals for addresses that another person still holds."""
    withdrawals = (
        snapshot.scan_table(Table.CONSENTS)
        .filter(
            has_record_key_in(deletion.record_keys),
            pl.col("type").is_in(ADDRESS_TYPES),
            state=ConsentState.WITHDRAWN.value,
        )
        .with_columns(build_link_key_expression(project.settings))
        .collect()
    )
    shared = withdrawals.filter(matcher.match_identifiers(withdrawals, HashGroup.SHARED))
    for type_, value, purpose, time in shared.select("type", "value", "purpose", "time").iter_rows():
        record_withdrawal(
            project.directory, [(type_, value)], purpose=purpose, time=time, record=ERASED_RECORD_KEY
        )


def _save_progress(project: Project, erasures: list[Erasure], progress: ErasureProgress) -> ErasureProgress:
    with ErasureRepository.open(project.directory, immediate=True) as repository:
        return repository.add_progress([erasure.id for erasure in erasures], progress)


def _try_update_privacy_log(project: Project) -> None:
    """Update the privacy log. A failure must not stop the erasure: the maintenance task reports it."""
    with suppress(IdrError, OSError):
        update_privacy_log(project)
