"""Runs the pipeline for a project, records the outcome in the journal, and sends the alerts."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from idr_platform.errors import IdrError
from idr_platform.operations.alerts.run_reporting import (
    report_failures,
    report_held_run,
    report_published_run,
)
from idr_platform.operations.run_planning import open_run
from idr_platform.pipeline.executor import Executor
from idr_platform.pipeline.gate.evaluation import HeldError, describe_hold
from idr_platform.pipeline.stage_reports import StageObserver
from idr_platform.pipeline.stages.publish import GateResult
from idr_platform.settings import Project
from idr_platform.store.journal.runs import RunStatus
from idr_platform.store.snapshot import Snapshot


def run_pipeline(
    project: Project, *, full: bool = False, retrain: bool = False, observer: StageObserver | None = None
) -> Snapshot:
    """Plan, execute and publish a run in this process, without Dagster, and return the served snapshot.

    Waits for the writer lock. Raises HeldError if the gate holds the run.
    """
    with open_run(project, full=full, retrain=retrain) as (plan, writer):
        executor = Executor(plan, writer, observer)
        with report_stage_failures(executor):
            return complete_run(executor, executor.evaluate_gate(executor.build_candidate()))


def complete_run(executor: Executor, gate_result: GateResult) -> Snapshot:
    """Publish or hold the evaluated candidate, and report that. Raises HeldError if it is held."""
    plan, snapshot = executor.plan, executor.publish_candidate(gate_result)
    if gate_result.is_held:
        report_held_run(plan.project, plan.started_at, snapshot)
        raise HeldError(describe_hold(snapshot))
    if plan.has_work:
        report_published_run(plan.project, plan.started_at, RunStatus.PUBLISHED, snapshot)
    return snapshot


@contextmanager
def report_stage_failures(executor: Executor) -> Iterator[None]:
    """Report an error from the block as a failed run, naming the stage of `executor` that failed."""
    plan = executor.plan
    try:
        yield
    except HeldError:
        raise
    except Exception:
        # The files of the failed run may be what filled the disk.
        with suppress(IdrError, OSError):
            executor.discard_candidate()
        with report_failures(plan.project, plan.started_at, executor.failed_stage or "the run"):
            raise
