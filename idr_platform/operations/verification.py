"""Verifies the store's checksums, and that the newest snapshot equals a rebuild from the same evidence."""

from dataclasses import replace

import polars as pl

from idr_platform.errors import IdrError
from idr_platform.operations.alerts.run_reporting import report_verification
from idr_platform.operations.run_planning import begin_run
from idr_platform.pipeline.executor import Executor
from idr_platform.settings import Project
from idr_platform.store.errors import DamagedStoreError
from idr_platform.store.integrity import verify_store
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table
from idr_platform.store.writer import open_writer


class NotComparableError(IdrError):
    """A rebuild is expected to differ from the snapshot, so no comparison is made."""


def verify_snapshot(project: Project) -> list[str]:
    """Return descriptions of the differences from a rebuild, and alert if there are any. Publishes nothing.

    Inputs that no run has read yet are excluded. Alerts and raises DamagedStoreError if a file is damaged.
    """
    try:
        differences = _compare_with_rebuild(project)
    except DamagedStoreError as error:
        report_verification(project, [str(error)])
        raise
    report_verification(project, differences)
    return differences


def _compare_with_rebuild(project: Project) -> list[str]:
    with open_writer(project.directory) as writer:
        verify_store(project.directory, verify_checksums=True)
        plan = begin_run(project, full=True)
        if plan.base is None or plan.changed_sections or plan.has_new_decisions:
            raise NotComparableError("A setting or a decision is waiting for a run. Run `idr run` first.")
        with Executor(replace(plan, source_inputs=[]), writer).open_trial_candidate() as rebuilt:
            golden_count = _count_differing_golden_records(rebuilt.snapshot, plan.base)
    if rebuilt.snapshot.state.matching != plan.state.matching:
        raise NotComparableError("The matching model is due to be trained again. Run `idr run --full` first.")
    counts = {
        "records are in another profile": rebuilt.moved_records.height,
        "golden records differ": golden_count,
    }
    return [f"{count:,} {description}" for description, count in counts.items() if count]


def _count_differing_golden_records(left: Snapshot, right: Snapshot) -> int:
    scans = [snapshot.scan_table(Table.GOLDEN_RECORD).drop("component") for snapshot in (left, right)]
    rows = pl.concat(scans, how="diagonal_relaxed").collect()
    return rows.filter(rows.is_unique())["profile_id"].n_unique()
