"""Computes the changes that a sync would make at each target, and whether they need approval."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache, cached_property
from pathlib import Path

import polars as pl

from idr_platform.core.consent import ADDRESS_TYPES
from idr_platform.core.ledger_entries import IS_MEMBER, MEMBER_COLUMNS
from idr_platform.errors import IdrError
from idr_platform.settings.project import Project
from idr_platform.settings.sync import Sync, select_upstream_audiences
from idr_platform.store.errors import DamagedStoreError
from idr_platform.store.journal.connection import open_journal
from idr_platform.store.journal.sync_state import SyncPauseRepository, SyncTargetRepository
from idr_platform.store.ledger import Ledger
from idr_platform.store.snapshot import Snapshot, read_current_snapshot, read_manifest
from idr_platform.sync.audiences import AudienceEvaluator
from idr_platform.sync.consent.unresolved import describe_unresolved_consent
from idr_platform.sync.difference import Difference
from idr_platform.sync.erasure import read_erased_profiles
from idr_platform.sync.targets import (
    ADAPTERS,
    Target,
    TargetState,
    check_target_ownership,
    list_targets,
    read_target_states,
)
from idr_platform.sync.transfer import compare_with_ledger


@dataclass
class SyncPlan:
    """The intended membership of one target. Member frames have MEMBER_COLUMNS."""

    target: Target
    target_state: TargetState | None  # None before the first sync
    ledger: Ledger
    fingerprint: str  # of the settings that produced `members`
    members: pl.DataFrame  # the audience or, if `error` is set, the retained members
    # Returns the members already sent who are neither suppressed nor erased.
    get_retained_members: Callable[[], pl.DataFrame]
    error: str | None = None
    hold_reason: str | None = None  # if set, only opt-outs and erasures are sent until `idr approve`
    notes: list[str] = field(default_factory=list)

    @cached_property
    def difference(self) -> Difference:
        return compare_with_ledger(self.members, self.ledger.entries, ADAPTERS[self.target.destination.type])


def plan_sync(
    project: Project, snapshot: Snapshot | None = None, *, now: datetime | None = None
) -> list[SyncPlan]:
    """Return a plan per target for `snapshot` (default: the published one). Sends and writes nothing."""
    targets = list_targets(project)
    if not targets:
        return []
    # Read before the snapshot, because an erasure changes the snapshot first.
    erased_ids = list(read_erased_profiles(project.directory).values())
    snapshot = snapshot or read_current_snapshot(project.directory)
    evaluator = AudienceEvaluator(project, snapshot, now or datetime.now(UTC))
    states = read_target_states(project.directory)
    plans = [_plan_target(evaluator, target, states.get(target.key), erased_ids) for target in targets]

    # A new location may be the old one under another URL, so it is filled only after the old one is emptied.
    held_retired_names = {plan.target.name for plan in plans if plan.target.is_retired and plan.hold_reason}
    pause_reason = read_pause_reason(project.directory)
    for plan in plans:
        if plan.target_state is None and plan.target.name in held_retired_names:
            plan.hold_reason = "it is filled after its previous location is emptied"
        plan.hold_reason = ", and ".join(filter(None, [pause_reason, plan.hold_reason])) or None
    if problem := describe_unresolved_consent(project, snapshot):
        for plan in plans:
            if not plan.target.audience.is_suppression:
                _restrict_to_removals(plan, problem)
    return plans


def pause_sync(directory: Path, reason: str) -> None:
    """Restrict every sync to opt-outs and erasures until `approve_sync` is called."""
    with SyncPauseRepository.open(directory) as repository:
        repository.add_reason(reason)


def read_pause_reason(directory: Path) -> str | None:
    with SyncPauseRepository.open(directory) as repository:
        return repository.get_latest_reason()


def approve_sync(project: Project) -> list[str]:
    """Approve the changes that are held now, and describe them. Later settings need a new approval."""
    is_published = read_manifest(project.directory).current is not None
    held_plans = [plan for plan in plan_sync(project) if plan.hold_reason] if is_published else []
    with open_journal(project.directory) as journal:
        for plan in held_plans:
            SyncTargetRepository(journal).approve_settings(plan.target.key, plan.fingerprint)
        SyncPauseRepository(journal).clear_reasons()
    return [f"{plan.target.name}: {plan.hold_reason}" for plan in held_plans]


def _plan_target(
    evaluator: AudienceEvaluator, target: Target, state: TargetState | None, erased_ids: list[str]
) -> SyncPlan:
    project, audience = evaluator.project, target.audience
    ledger = Ledger(project.directory, target.key)

    @cache
    def get_retained_members() -> pl.DataFrame:
        suppression = evaluator.get_suppression(state.target.audience if state else audience)
        return ledger.entries.filter(
            IS_MEMBER,
            ~pl.col("profile_id").is_in(erased_ids),
            ~suppression.is_profile_suppressed(),
            ~suppression.is_address_suppressed("email", pl.col("email")),
            ~suppression.is_address_suppressed("phone", pl.col("phone")),
        ).select(*MEMBER_COLUMNS)

    fingerprint = _compute_fingerprint(project, target, evaluator.snapshot)
    no_members = pl.DataFrame(schema=MEMBER_COLUMNS)
    plan = SyncPlan(target, state, ledger, fingerprint, no_members, get_retained_members)
    if not target.is_retired:
        try:
            check_target_ownership(project, target, is_new=state is None)
            plan.members = evaluator.get_members(audience)
        except DamagedStoreError:
            raise
        except IdrError as error:
            plan.error, plan.members = str(error), get_retained_members()
            return plan
        if audience.needs_grant and audience.purpose not in evaluator.purposes:
            purposes = ", ".join(evaluator.purposes) or "none; map `consent:` in a source"
            plan.notes.append(
                f"No record states consent for `{audience.purpose}`. Stated purposes: {purposes}."
            )
    if state and state.approved_fingerprint != fingerprint:
        plan.hold_reason = _describe_mass_change(plan, project.settings.sync)
        if audience.is_suppression and not state.target.audience.is_suppression:
            plan.hold_reason = "it would become a suppression list, which includes people who opted out"
    return plan


def _restrict_to_removals(plan: SyncPlan, error: str) -> None:
    """Fail `plan` with `error`, and keep only the members that were sent and are still in the audience."""
    if plan.target.is_retired or plan.error or plan.target.audience.is_suppression:
        return
    members = plan.get_retained_members()
    if not plan.hold_reason:
        members = members.filter(
            pl.col(type_).is_null() | pl.col(type_).is_in(plan.members[type_].implode())
            for type_ in ADDRESS_TYPES
        )
    plan.error, plan.members, plan.get_retained_members = error, members, lambda: members
    vars(plan).pop("difference", None)  # cached for the earlier members


def _describe_mass_change(plan: SyncPlan, limits: Sync) -> str | None:
    """Describe the changes of `plan` if they exceed `limits`. Opt-outs and erasures do not count."""
    retained, difference = plan.get_retained_members(), plan.difference
    add_count = len(difference.adds)
    removal_count = len(
        difference.stale.join(retained, on=list(MEMBER_COLUMNS), how="semi", nulls_equal=True)
    )
    threshold = max(limits.mass_members, limits.mass_share * len(retained))
    if retained.is_empty() or max(add_count, removal_count) <= threshold:
        return None
    if plan.target.is_retired:
        return f"idr.yaml no longer points to its location, so all {len(retained):,} members would be removed"
    return f"new settings would add {add_count:,} members and remove {removal_count:,} of {len(retained):,}"


def _compute_fingerprint(project: Project, target: Target, snapshot: Snapshot) -> str:
    """Return a digest of the audience, those that it refers to, and the settings of `snapshot`.

    Settings that no run has used yet are excluded, because they have not affected the members.
    """
    if target.is_retired:
        return "retired"
    settings = [target.audience.model_dump(exclude_defaults=True), snapshot.state.settings_fingerprints]
    if upstream := select_upstream_audiences(target.audience, project.settings.audiences):
        settings.append({name: each.model_dump(exclude_defaults=True) for name, each in upstream.items()})
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
