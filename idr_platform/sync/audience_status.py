"""Summarises, for the explorer, the consent of a profile and the contents of each destination."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import polars as pl

from idr_platform.core.consent import ADDRESS_TYPES, EVERY_PURPOSE, ConsentState
from idr_platform.core.file_versions import get_file_version
from idr_platform.core.ledger_entries import IS_MEMBER, EntryState, count_states
from idr_platform.queries.profile_reader import ProfileReader
from idr_platform.settings import Project
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS
from idr_platform.store.journal.opt_outs import read_opt_outs
from idr_platform.store.paths import StorePaths
from idr_platform.store.snapshot import Snapshot, read_manifest
from idr_platform.store.tables import Table
from idr_platform.sync.audiences import AudienceEvaluator
from idr_platform.sync.consent.suppression import Suppression
from idr_platform.sync.erasure import read_queued_deletions
from idr_platform.sync.planning import SyncPlan, plan_sync
from idr_platform.sync.status import compute_sync_token
from idr_platform.sync.targets import read_target_states

# The states of changes that the next sync will make, and that are not in the ledger yet.
TO_ADD, TO_REMOVE = "to_add", "to_remove"
ROW_COLUMNS = ["profile_id", "email", "phone", "state", "time"]
# Ordered by urgency.
STATE_GROUPS: dict[str, list[str]] = {
    "failed": [EntryState.BLOCKED, EntryState.REJECTED],
    "pending": [
        TO_REMOVE,
        EntryState.REMOVING,
        EntryState.LEAVING,
        EntryState.RELEASED,
        TO_ADD,
        EntryState.SENDING,
        EntryState.ACCEPTED,
    ],
    "confirmed": [EntryState.CONFIRMED],
}
_STATES_BY_URGENCY = pl.Enum([str(state) for states in STATE_GROUPS.values() for state in states])


@dataclass(frozen=True)
class DestinationStatus:
    """The ledger of one destination, with the changes that the next sync will make."""

    name: str
    type: str
    audience: str | None
    synced: str | None  # when a sync last completed
    error: str | None
    hold_reason: str | None
    notes: list[str]
    deletions: int  # queued requests to delete a person
    rows: pl.DataFrame  # ROW_COLUMNS, most urgent first
    states: dict[str, int]  # row count by state

    def count_groups(self) -> dict[str, int]:
        """Return the row count of each of STATE_GROUPS."""
        return {
            group: sum(self.states.get(state, 0) for state in states)
            for group, states in STATE_GROUPS.items()
        }

    def list_group(self, group: str, offset: int, limit: int) -> list[dict[str, Any]]:
        """Return one page of the rows whose state is in `group`."""
        is_in_group = pl.col("state").is_in(list(map(str, STATE_GROUPS[group])))
        return self.rows.filter(is_in_group).slice(offset, limit).to_dicts()


@dataclass(frozen=True)
class AudienceStatus:
    """The status of all destinations, and the suppression for each purpose that has a consent event."""

    destinations: list[DestinationStatus]
    suppressions: dict[str, Suppression]

    def list_ledger_rows(self, profile_ids: Sequence[str]) -> list[dict[str, Any]]:
        """Return the rows of `profile_ids` (pass former ids too), each with its `destination`."""
        return [
            row | {"destination": destination.name}
            for destination in self.destinations
            for row in destination.rows.filter(pl.col("profile_id").is_in(list(profile_ids))).to_dicts()
        ]


def get_audience_status_version(project: Project) -> object:
    """Return a value that changes whenever the result of `read_audience_status` may change."""
    directory = project.directory
    manifest = read_manifest(directory)
    opt_out_times = read_opt_outs(directory)["time"]
    return (
        [snapshot.tables for snapshot in manifest.snapshots.values()],
        manifest.current,
        (len(opt_out_times), opt_out_times.to_physical().hash().sum()),
        compute_sync_token(project, datetime.now(UTC)),
        read_target_states(directory),
        [get_file_version(path) for path in StorePaths(directory).list_ledgers()],
    )


def read_audience_status(project: Project, snapshot: Snapshot) -> AudienceStatus:
    """Evaluate every audience on `snapshot`, and compare it with its ledger. Writes nothing."""
    evaluator = AudienceEvaluator(project, snapshot, datetime.now(UTC))
    purposes = {*evaluator.purposes, *read_opt_outs(project.directory)["purpose"]}
    return AudienceStatus(
        [_build_destination_status(project, plan) for plan in plan_sync(project, snapshot)],
        {purpose: evaluator.get_purpose_suppression(purpose) for purpose in sorted(purposes)},
    )


def describe_consent(profile: ProfileReader, suppressions: dict[str, Suppression]) -> list[dict[str, Any]]:
    """Return, per purpose, whether the profile `is_stopped`, its `allowed` addresses and its `statements`."""
    all_events = _read_consent_events(profile)
    summaries = []
    for purpose, suppression in suppressions.items():
        events = all_events.filter(purpose=purpose)
        is_suppressed = profile.profile_id in suppression.profiles
        if events.is_empty() and not is_suppressed and purpose == EVERY_PURPOSE:
            continue
        grants = events.clear() if is_suppressed else events.filter(state=ConsentState.GRANTED.value)
        allowed: set[str] = set()
        for type_ in ADDRESS_TYPES:
            is_allowed = ~suppression.is_address_suppressed(type_, pl.col("value"))
            allowed.update(grants.filter(is_allowed, type=type_)["value"])
        is_listed = pl.col("type").is_in(ADDRESS_TYPES) | (pl.col("state") == ConsentState.WITHDRAWN.value)
        statements = (
            events.filter(is_listed)
            .group_by("state", "time", *RECORD_KEY_COLUMNS, maintain_order=True)
            .agg(values="value")
        )
        summaries.append(
            {
                "purpose": purpose,
                "is_stopped": is_suppressed,
                "allowed": sorted(allowed),
                "statements": statements.to_dicts(),
            }
        )
    return summaries


def _read_consent_events(profile: ProfileReader) -> pl.DataFrame:
    """Return the consent events and opt-outs of `profile`, latest first, with CONSENT_EVENT_COLUMNS."""
    categories_as_strings = pl.col("purpose", "type", "source").cast(pl.String)
    identifiers = profile.links.select(pl.col("type").cast(pl.String), "value")
    opt_outs = read_opt_outs(profile.snapshot.directory).with_columns(categories_as_strings)
    consents = profile.snapshot.scan_table(Table.CONSENTS)
    stored = consents.filter(pl.col("value").is_in(identifiers["value"].implode())).collect()
    if stored.height:
        # After a rollback, the consents have a later snapshot's signatures, so they are matched by record.
        records = profile.scan_profile(Table.RECORDS).select(RECORD_KEY_COLUMNS).collect()
        stored = stored.join(records, on=RECORD_KEY_COLUMNS, how="semi")
    events = [
        stored.select(opt_outs.columns).with_columns(categories_as_strings),
        opt_outs.join(identifiers, on=["type", "value"], how="semi"),
    ]
    return pl.concat(events).sort("time", "value", descending=[True, False], nulls_last=True)


def _build_destination_status(project: Project, plan: SyncPlan) -> DestinationStatus:
    difference, target_state = plan.difference, plan.target_state
    is_to_remove = IS_MEMBER & pl.col("entry").is_in(difference.removals["entry"].implode())
    state = pl.when(is_to_remove).then(pl.lit(TO_REMOVE)).otherwise(pl.col("state").cast(pl.String))
    frames = [
        plan.ledger.entries.with_columns(state=state),
        difference.adds.with_columns(state=pl.lit(TO_ADD)),
    ]
    rows = pl.concat(frames).select(ROW_COLUMNS).with_columns(pl.col("state").cast(_STATES_BY_URGENCY))
    return DestinationStatus(
        name=plan.target.name,
        type=plan.target.destination.type,
        audience=plan.target.destination.audience,
        synced=target_state.synced_at if target_state else None,
        error=plan.error or (target_state.error if target_state else None),
        hold_reason=plan.hold_reason,
        notes=plan.notes,
        deletions=len(read_queued_deletions(project.directory, plan.target)),
        rows=rows.sort(
            "state", "time", "email", "profile_id", descending=[False, True, False, False], nulls_last=True
        ),
        states=count_states(rows),
    )
