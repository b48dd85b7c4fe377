"""Reports from the ledgers: what each destination was sent, and what remains to be sent."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import polars as pl

from idr_platform.core.ledger_entries import (
    ENTRY_COLUMNS,
    MEMBER_COLUMNS,
    SENT_COLUMNS,
    EntryState,
    count_states,
)
from idr_platform.settings.project import Project
from idr_platform.store.journal.opt_outs import OptOutRepository
from idr_platform.store.ledger import Ledger
from idr_platform.store.snapshot import read_manifest
from idr_platform.sync.erasure import read_erased_profiles, read_queued_deletions
from idr_platform.sync.planning import read_pause_reason
from idr_platform.sync.targets import list_targets, read_target_states

RETRY_INTERVAL_SECONDS = 600
POLL_INTERVAL_SECONDS = 3600
_UNSENT_STATES = (EntryState.SENDING, EntryState.REMOVING, EntryState.BLOCKED)
_SYNC_LEDGER_COLUMNS = dict.fromkeys(["destination", "type", "audience"], pl.String()) | {
    name: ENTRY_COLUMNS[name] for name in (*MEMBER_COLUMNS, *SENT_COLUMNS, "state", "time")
}


@dataclass(frozen=True)
class Backlog:
    """The state of one target after its last sync."""

    destination: str
    type: str
    is_retired: bool
    is_behind: bool  # no sync has completed on the published snapshot
    synced: str | None  # when a sync last completed
    states: dict[str, int]  # entry count by state
    deletions: int  # queued requests to delete a person
    hold_reason: str | None
    error: str | None

    @property
    def unsent(self) -> int:
        """The number of changes that the next sync must send."""
        return self.deletions + sum(self.states.get(state, 0) for state in _UNSENT_STATES)


def read_backlog(project: Project) -> list[Backlog]:
    """Return the backlog of each target. Unlike `plan_sync`, this evaluates no audience."""
    states = read_target_states(project.directory)
    published_number = read_manifest(project.directory).current
    backlogs = []
    for target in list_targets(project):
        state = states.get(target.key)
        backlogs.append(
            Backlog(
                target.name,
                target.destination.type,
                target.is_retired,
                is_behind=target.is_retired or published_number != (state and state.snapshot_number),
                synced=state.synced_at if state else None,
                states=count_states(Ledger(project.directory, target.key).entries),
                deletions=len(read_queued_deletions(project.directory, target)),
                hold_reason=state.hold_reason if state else None,
                error=state.error if state else None,
            )
        )
    return backlogs


def read_ledger(directory: Path, profile_ids: Iterable[str] | None = None) -> pl.DataFrame:
    """Return the rows of the `sync_ledger` table, or only those of `profile_ids` (pass former ids too)."""
    is_selected = pl.lit(True) if profile_ids is None else pl.col("profile_id").is_in(list(profile_ids))
    frames = [pl.DataFrame(schema=_SYNC_LEDGER_COLUMNS)]
    for key, state in read_target_states(directory).items():
        target = state.target
        entries = Ledger(directory, key).entries.filter(is_selected)
        labelled = entries.with_columns(
            destination=pl.lit(target.name),
            type=pl.lit(target.destination.type),
            audience=pl.lit(target.destination.audience),
        )
        frames.append(labelled.select(*_SYNC_LEDGER_COLUMNS))
    rows = pl.concat(frames).with_columns(pl.col("state").cast(pl.String))
    return rows.sort("destination", "profile_id", "state")


def compute_sync_token(project: Project, now: datetime) -> str | None:
    """Return a token that changes whenever another sync is needed, or None if there is nothing to sync.

    It also changes every RETRY_INTERVAL_SECONDS after a failure, and otherwise every POLL_INTERVAL_SECONDS,
    for pending receipts and time-dependent queries.
    """
    directory = project.directory
    manifest = read_manifest(directory)
    if manifest.current is None or not (targets := list_targets(project)):
        return None
    states = read_target_states(directory).values()
    with OptOutRepository.open(directory) as repository:
        opt_outs_version = repository.get_version()
    approvals = [state.approved_fingerprint for state in states], read_pause_reason(directory)
    interval = RETRY_INTERVAL_SECONDS if any(state.error for state in states) else POLL_INTERVAL_SECONDS
    inputs = [
        manifest.current,
        manifest.held,
        targets,
        opt_outs_version,
        read_erased_profiles(directory),
        approvals,
        now.timestamp() // interval,
    ]
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]
