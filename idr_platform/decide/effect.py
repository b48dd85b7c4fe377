"""Summarises how a decision would change the profiles."""

from dataclasses import replace
from typing import Any

import polars as pl

from idr_platform.decide.dry_run import DryRun, execute_plan, plan_dry_run
from idr_platform.settings import Project
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS
from idr_platform.store.active_decisions import partition_decisions
from idr_platform.store.decision_subjects import PairSubject, Subject
from idr_platform.store.journal.decisions import read_decisions

MAX_PROFILES = 20
MAX_EXAMPLES = 5  # records, and names, per profile


def compute_effect(
    project: Project, subject: Subject | None, undoes: int | None, previous: DryRun | None
) -> dict[str, Any]:
    """Return the effect of a decision about `subject`, or of undoing decision `undoes`.

    The keys are profiles_before, profiles_after, records_moved, records_dropped and `profiles`: those that
    would gain or lose records, largest first. A profile whose id is not issued yet has None for it.
    `previous` is as for `execute_dry_run`.
    """
    decisions = read_decisions(project.directory)
    plan = plan_dry_run(project, decisions, subject, undoes)
    dry_run = execute_plan(plan, previous)
    keyring = dry_run.keyring
    if plan.last_decision > plan.state.last_decision + 1:
        # The baseline includes the pending decisions, because their changes are not this one's effect.
        baseline_plan = replace(plan, decisions=partition_decisions(decisions, 0)[0])
        baseline = execute_plan(baseline_plan, dry_run if isinstance(subject, PairSubject) else None)
        before = baseline.keyring.records.select(*RECORD_KEY_COLUMNS, former_id="profile_id")
    else:
        before = keyring.records.select(*RECORD_KEY_COLUMNS, "former_id")

    # The versions of a record share its former id, and count as one record.
    records = (
        pl.concat([before, keyring.records.select(*RECORD_KEY_COLUMNS, "profile_id")], how="diagonal")
        .group_by(RECORD_KEY_COLUMNS)
        .agg(pl.col("profile_id", "former_id").max())
    )
    moved = records.filter(pl.col("profile_id").ne_missing(pl.col("former_id")))
    affected_ids = pl.concat([moved["profile_id"], moved["former_id"]]).drop_nulls().unique().implode()
    affected_profiles = (
        records.filter(pl.col("profile_id").is_in(affected_ids))
        .group_by("profile_id")
        .agg(
            record_count=pl.len(),
            records=pl.format("{}/{}", "source", "record_id").bottom_k(MAX_EXAMPLES).sort(),
            former_ids=pl.col("former_id").drop_nulls().unique().sort(),
        )
    )
    largest = affected_profiles.sort(
        "record_count", pl.col("records").list.first(), descending=[True, False]
    ).head(MAX_PROFILES)
    names = _list_names(keyring.members, largest["profile_id"])
    issued_ids = keyring.profiles.filter(pl.col("published") < plan.snapshot_number)["profile_id"]
    largest = largest.join(names, on="profile_id", how="left", maintain_order="left").with_columns(
        pl.when(pl.col("profile_id").is_in(issued_ids.implode())).then("profile_id"),
        pl.col("names").fill_null([]),
    )
    return {
        "profiles_before": before.filter(pl.col("former_id").is_in(affected_ids))["former_id"].n_unique(),
        "profiles_after": affected_profiles.height,
        "records_moved": moved["profile_id"].count(),
        "records_dropped": moved["profile_id"].null_count(),
        "profiles": largest.to_dicts(),
    }


def _list_names(members: pl.DataFrame, profile_ids: pl.Series) -> pl.DataFrame:
    """Return profile_id and `names`, most frequent first, from `members` (profile_id, first_name, last_name).

    Names that differ only in case appear once, in mixed case if possible.
    """
    name = pl.col("name")
    is_lower_case = name == name.str.to_lowercase()
    return (
        members.filter(pl.col("profile_id").is_in(profile_ids.implode()))
        .select("profile_id", name=pl.concat_str("first_name", "last_name", separator=" ", ignore_nulls=True))
        .filter(name != "")
        .group_by("profile_id", lower_case_name=name.str.to_lowercase())
        .agg(name.sort_by(is_lower_case, "name", descending=[False, True]).first(), frequency=pl.len())
        .sort("frequency", "name", descending=[True, False])
        .group_by("profile_id")
        .agg(names=name.head(MAX_EXAMPLES))
    )
