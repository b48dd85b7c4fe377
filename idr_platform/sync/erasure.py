"""Propagates an erasure to the destinations."""

import re
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from idr_platform.core.consent import ADDRESS_TYPES
from idr_platform.core.normalise.emails import DIGEST_PATTERN
from idr_platform.settings.project import Project
from idr_platform.store.decision_subjects import RecordKey
from idr_platform.store.journal.connection import open_journal
from idr_platform.store.journal.opt_outs import Identifier, erase_opt_outs
from idr_platform.store.journal.sync_state import DeletionQueueRepository, ErasedProfileRepository
from idr_platform.store.ledger import Ledger
from idr_platform.sync.destinations.adapter import Adapter
from idr_platform.sync.targets import Target, list_targets


def queue_erasure(
    project: Project,
    profile_ids: Iterable[str],
    identifiers: Iterable[Identifier],
    *,
    records: Iterable[RecordKey] = (),
    request_deletion: bool = False,
) -> list[str]:
    """Make the next sync remove an erased person from every destination, even one that awaits approval.

    Call this after the person is deleted from the snapshots. `identifiers` must exclude those that another
    person shares. With `request_deletion`, Klaviyo is also asked to delete the person's data.
    Returns the names of the affected destinations.
    """
    erased_ids, identifiers = set(profile_ids), list(identifiers)
    addresses = [(type_, value) for type_, value in identifiers if type_ in ADDRESS_TYPES]
    # An address may have been sent under the id of a profile that has since been merged or split.
    is_erased = pl.any_horizontal(
        pl.col("profile_id").is_in(list(erased_ids)), *(pl.col(type_) == value for type_, value in addresses)
    )
    affected_names, deletions = set(), []
    for target in list_targets(project):
        if sent_ids := set(Ledger(project.directory, target.key).entries.filter(is_erased)["profile_id"]):
            erased_ids |= sent_ids
            affected_names.add(target.name)
        if request_deletion and target.destination.type == "klaviyo":
            deletions += [
                (target.key, type_, value)
                for type_, value in addresses
                if not re.match(DIGEST_PATTERN, value)
            ]
            affected_names.add(target.name)
    with open_journal(project.directory) as journal:
        ErasedProfileRepository(journal).add_profiles(erased_ids)
        for deletion in deletions:
            DeletionQueueRepository(journal).add_deletion(*deletion)
    erase_opt_outs(project.directory, identifiers, records)
    return sorted(affected_names)


def read_erased_profiles(directory: Path) -> dict[int, str]:
    """Return the ids of the profiles whose ledger entries must be removed, by queue number."""
    with ErasedProfileRepository.open(directory) as repository:
        return repository.list_profiles()


def clear_erased_profiles(directory: Path, queue_numbers: Iterable[int]) -> None:
    with ErasedProfileRepository.open(directory) as repository:
        repository.delete_profiles(queue_numbers)


def read_queued_deletions(directory: Path, target: Target) -> list[Identifier]:
    with DeletionQueueRepository.open(directory) as repository:
        return repository.list_deletions(target.key)


def send_deletions(ledger: Ledger, target: Target, adapter: Adapter) -> None:
    """Send the queued deletion requests of `target`.

    A request is deferred while its address is in `ledger`, because a running import would create it again.
    """
    for type_, value in read_queued_deletions(ledger.directory, target):
        if value not in ledger.entries[f"sent_{type_}"]:
            adapter.delete_person(type_, value)
            with DeletionQueueRepository.open(ledger.directory) as repository:
                repository.remove_deletion(target.key, type_, value)
