"""Resolves the records that a proposed decision affects, as far as the keyring, without writing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import polars as pl

from idr_platform.pipeline import executor
from idr_platform.pipeline.plan import Plan
from idr_platform.pipeline.stages.profiles import KeyringResult
from idr_platform.pipeline.stages.scope import Scope
from idr_platform.queries.profile_conflicts import ProfileConflict, compare_profiles
from idr_platform.settings import Project
from idr_platform.store.active_decisions import partition_decisions
from idr_platform.store.decision_subjects import DecisionKind, Subject
from idr_platform.store.journal.decisions import Decision, read_decisions
from idr_platform.store.snapshot import read_current_snapshot, read_newest_snapshot


@dataclass(frozen=True)
class DryRun:
    """The intermediate results of a dry run, for the records in its `scope`."""

    plan: Plan
    scope: Scope
    trusted_signatures: pl.DataFrame  # the signatures as the guards compare them
    keyring: KeyringResult


def execute_dry_run(project: Project, subject: Subject, previous: DryRun | None) -> DryRun:
    """Resolve with `subject` and all pending decisions applied. Reads no new source input.

    `previous` is an earlier dry run of a merge of the same two profiles. Its scope is reused if still valid.
    """
    return execute_plan(plan_dry_run(project, read_decisions(project.directory), subject, None), previous)


def plan_dry_run(
    project: Project, decisions: list[Decision], subject: Subject | None, undoes: int | None
) -> Plan:
    """Return an incremental plan that applies `decisions`, and then `subject` or an undo of `undoes`."""
    base = read_newest_snapshot(project.directory) or read_current_snapshot(project.directory)
    number = decisions[-1].number + 1 if decisions else 1
    kind = subject.kind if subject else DecisionKind.UNDO
    proposed = Decision(number, kind, subject, author="", time="", note=None, undoes=undoes, undone_by=None)
    earlier = [
        replace(decision, undone_by=number) if decision.number == undoes else decision
        for decision in decisions
    ]
    active, changed, last_decision = partition_decisions([*earlier, proposed], base.state.last_decision)
    return Plan(
        project=project,
        base=base,
        snapshot_number=base.number + 1,
        started_at=datetime.now(UTC),
        source_inputs=[],
        decisions=active,
        changed_decisions=changed,
        last_decision=last_decision,
        full_run_reason=None,
        retrain=False,
    )


def execute_plan(plan: Plan, previous: DryRun | None) -> DryRun:
    """Execute `plan` without writing, reusing `previous` if it has the same snapshot and last decision."""
    scope = None
    if previous and (previous.plan.base, previous.plan.last_decision) == (plan.base, plan.last_decision):
        if previous.plan.decisions == plan.decisions:
            return previous
        scope = previous.scope
    resolved = executor.execute_dry_run(plan, scope)
    return DryRun(plan, resolved.scope, resolved.links.trusted_signatures, resolved.keyring)


def find_conflict(dry_run: DryRun, profile_ids: Sequence[str]) -> ProfileConflict:
    """Return the fields on which the two profiles that `dry_run` merges conflict."""
    memberships = dry_run.keyring.records.select("signature", profile_id="former_id")
    memberships = memberships.filter(pl.col("profile_id").is_in(profile_ids)).unique()
    signatures = dry_run.trusted_signatures[memberships["signature"]].with_columns(memberships["profile_id"])
    return compare_profiles([profile_ids], signatures, dry_run.plan.settings)[0]
