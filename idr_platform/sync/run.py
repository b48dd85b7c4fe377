"""Runs a sync. Targets are processed concurrently, so that an unavailable one delays no other."""

import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from threading import Event

from idr_platform.core.http_client import RetryingClient, RetryPolicy
from idr_platform.core.ledger_entries import count_states
from idr_platform.errors import IdrError
from idr_platform.settings.project import Project
from idr_platform.store.integrity import verify_store
from idr_platform.store.journal.sync_state import SyncTargetRepository
from idr_platform.store.ledger import Ledger, delete_ledger
from idr_platform.store.locks import hold_lock
from idr_platform.store.paths import StorePaths
from idr_platform.store.snapshot import read_current_snapshot
from idr_platform.sync.erasure import (
    clear_erased_profiles,
    read_erased_profiles,
    read_queued_deletions,
    send_deletions,
)
from idr_platform.sync.planning import SyncPlan, plan_sync
from idr_platform.sync.targets import Target, list_targets, register_target
from idr_platform.sync.transfer import Clock, Transfer


@dataclass
class SyncResult:
    """The result of syncing one target. It contains no personal values."""

    target: Target
    added: int = 0
    removed: int = 0
    states: dict[str, int] = field(default_factory=dict)  # the ledger's entry count by state, afterwards
    notes: list[str] = field(default_factory=list)
    hold_reason: str | None = None
    error: str | None = None


def acquire_sync_lock(
    directory: Path, on_wait: Callable[[], object] | None = None
) -> AbstractContextManager[object]:
    """Return the exclusive lock for writing ledgers. Runs use another lock, so no sync blocks them."""
    return hold_lock(StorePaths(directory).sync_lock, on_wait)


def run_sync(
    project: Project,
    *,
    retry_policy: RetryPolicy | None = None,
    clock: Clock = lambda: datetime.now(UTC),
    on_wait: Callable[[], object] | None = None,
    on_results: Callable[[list[SyncResult]], object] | None = None,
) -> list[SyncResult]:
    """Send each target its difference. A target's failure is returned in its result, not raised.

    `on_wait` is called if another sync holds the lock, and `on_results` before the lock is released.
    Raises DamagedStoreError, before anything is sent, if a ledger or any other store file is damaged.
    """
    directory = project.directory
    if not list_targets(project):
        return []
    with acquire_sync_lock(directory, on_wait):
        verify_store(directory)
        erased_profiles = read_erased_profiles(directory)
        snapshot = read_current_snapshot(directory)
        # A retired target and its replacement have the same name, and are synced in that order.
        plans_by_name: dict[str, list[SyncPlan]] = {}
        for plan in plan_sync(project, snapshot, now=clock()):
            plans_by_name.setdefault(plan.target.name, []).append(plan)
        cancelled = Event()

        def execute_plans(plans: list[SyncPlan]) -> list[SyncResult]:
            return [
                _execute_plan(project, plan, snapshot.number, retry_policy, clock, cancelled)
                for plan in plans
            ]

        with ThreadPoolExecutor(len(plans_by_name) or 1) as pool:
            try:
                results = [
                    result for group in pool.map(execute_plans, plans_by_name.values()) for result in group
                ]
            finally:
                cancelled.set()
        if not any(result.error for result in results):
            clear_erased_profiles(directory, erased_profiles)
        if on_results:
            on_results(results)
        return results


def abandon_target(project: Project, name: str) -> int:
    """Delete the ledgers of the retired targets `name` without emptying them, and return the entry count."""
    with acquire_sync_lock(project.directory):
        retired = [target for target in list_targets(project) if target.is_retired and target.name == name]
        if not retired:
            raise IdrError(f"{name} is not a deleted or re-pointed destination, so it cannot be abandoned.")
        entry_count = sum(len(Ledger(project.directory, target.key).entries) for target in retired)
        for target in retired:
            delete_ledger(project.directory, target.key)
        return entry_count


def _execute_plan(
    project: Project,
    plan: SyncPlan,
    snapshot_number: int,
    retry_policy: RetryPolicy | None,
    clock: Clock,
    cancelled: Event,
) -> SyncResult:
    directory, target, ledger = project.directory, plan.target, plan.ledger
    result = SyncResult(target, notes=plan.notes, hold_reason=plan.hold_reason, error=plan.error)
    is_removal_only = bool(plan.hold_reason or plan.error)
    if not is_removal_only:
        register_target(directory, target, plan.fingerprint)
    elif plan.target_state:
        target = replace(target, audience=plan.target_state.target.audience)
    else:
        return result

    client = RetryingClient(retry_policy)
    transfer = Transfer(ledger, target.create_adapter(project, client), clock, cancelled, notes=result.notes)
    try:
        with client:
            members = plan.get_retained_members() if is_removal_only else plan.members
            transfer.sync_members(members, allow_additions=not is_removal_only)
            send_deletions(ledger, target, transfer.adapter)
    except (IdrError, OSError) as error:
        result.error = " ".join(filter(None, [result.error, str(error)]))
    except Exception as error:
        # Probably a response with an unknown structure. It must not stop the other targets, and its message
        # may contain personal values.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        result.error = f"An unexpected {type(error).__name__} in {Path(frame.filename).name}:{frame.lineno}."
    finally:
        ledger.compact()
    result.added, result.removed = transfer.added_count, transfer.removed_count
    result.states = count_states(ledger.entries)

    is_complete = not (is_removal_only or result.error)
    with SyncTargetRepository.open(directory) as repository:
        repository.record_result(target.key, error=result.error, hold_reason=result.hold_reason)
        if is_complete:
            repository.mark_synced(target.key, clock().isoformat(), snapshot_number)
    if (
        is_complete
        and target.is_retired
        and not result.states
        and not read_queued_deletions(directory, target)
    ):
        target.delete_output_file(project)
        delete_ledger(directory, target.key)
    return result
