"""Shows what the next run would change, by building its snapshot and then discarding it."""

from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from idr_platform.core.profile_lifecycle import ProfileChange
from idr_platform.operations.run_planning import begin_run
from idr_platform.pipeline.executor import Executor
from idr_platform.settings import Project
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS
from idr_platform.store.row_selection import is_in_series
from idr_platform.store.run_metrics import CheckResult
from idr_platform.store.snapshot import Snapshot, read_current_snapshot
from idr_platform.store.state import SnapshotCounts
from idr_platform.store.tables import Table
from idr_platform.store.writer import open_writer
from idr_platform.sync import planning

EXAMPLE_RECORD_COUNT = 3
EXAMPLES_PER_PROFILE = 2


class SyncPreview(NamedTuple):
    """The changes that a sync would send to one destination."""

    destination: str
    add_count: int
    removal_count: int
    blocker: str | None  # the error or hold that would stop the sync


@dataclass(frozen=True)
class Preview:
    """The differences between the newest snapshot and the one that the next run would create."""

    base: Snapshot
    candidate_counts: SnapshotCounts
    changes: pl.DataFrame  # with the columns of the profile_changes table
    moved_record_count: int  # records whose id would change
    examples: pl.DataFrame  # some of `changes`, with sample record keys in `records` and `other_records`
    check_results: list[CheckResult]
    syncs: list[SyncPreview]


def preview_run(project: Project, example_count: int = 5) -> Preview | None:
    """Return what a run would change, with `example_count` examples per kind, or None without work."""
    read_current_snapshot(project.directory)  # raises if nothing is published
    with open_writer(project.directory) as writer:
        plan = begin_run(project)
        if plan.base is None or not plan.has_work:
            return None
        executor = Executor(plan, writer)
        with executor.open_trial_candidate() as candidate:
            gate_result = executor.evaluate_gate(candidate)
            snapshot = gate_result.snapshot
            changes = snapshot.scan_table(Table.PROFILE_CHANGES).filter(snapshot=snapshot.number).collect()
            return Preview(
                base=plan.base,
                candidate_counts=snapshot.state.counts,
                changes=changes,
                moved_record_count=candidate.moved_records["former_id"].count(),
                examples=_select_examples(changes, plan.base, snapshot, example_count),
                check_results=gate_result.check_results,
                syncs=list_sync_previews(project, snapshot),
            )


def list_sync_previews(project: Project, snapshot: Snapshot | None = None) -> list[SyncPreview]:
    """Return what a sync of `snapshot`, by default the served one, would send to each destination."""
    return [
        SyncPreview(
            plan.target.name,
            len(plan.difference.adds),
            len(plan.difference.removals),
            plan.error or plan.hold_reason,
        )
        for plan in planning.plan_sync(project, snapshot)
    ]


def _select_examples(changes: pl.DataFrame, base: Snapshot, candidate: Snapshot, count: int) -> pl.DataFrame:
    """Return up to `count` of the `changes` of each kind, from the profiles that have the most changes.

    Adds `records` and `other_records`: sample record keys of profile_id and other_profile_id.
    """
    rank = pl.int_range(pl.len())
    examples = (
        changes.filter(pl.col("change") != ProfileChange.CREATED.value)
        .sort(pl.len().over("change", "other_profile_id"), "profile_id", descending=[True, False])
        .filter(rank.over("change", "other_profile_id") < EXAMPLES_PER_PROFILE)
        .filter(rank.over("change") < count)
    )
    profile_ids = pl.concat([examples["profile_id"], examples["other_profile_id"].drop_nulls()])
    records_before, records_after = (
        snapshot.scan_table(Table.RECORDS)
        .filter(is_in_series("profile_id", profile_ids))
        .select("profile_id", record_key=pl.format("{}/{}", *RECORD_KEY_COLUMNS))
        .collect()
        for snapshot in (base, candidate)
    )

    def sample_record_keys(change: str, profile_id: str | None) -> list[str]:
        """Sample a profile as it is after a split, if it still exists, and as it was before otherwise."""
        records = records_after.filter(profile_id=pl.lit(profile_id))
        if change != ProfileChange.SPLIT or records.is_empty():
            records = records_before.filter(profile_id=pl.lit(profile_id))
        return records["record_key"].sort().head(EXAMPLE_RECORD_COUNT).to_list()

    samples = [
        [sample_record_keys(change, profile_id) for profile_id in pair]
        for change, *pair in examples.select("change", "profile_id", "other_profile_id").rows()
    ]
    schema = dict.fromkeys(["records", "other_records"], pl.List(pl.String))
    return examples.hstack(pl.DataFrame(samples, schema=schema, orient="row"))
