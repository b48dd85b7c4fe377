"""Starts a run. Imports nothing heavy, so that a run with no work ends quickly."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime

from idr_platform.operations.alerts.run_reporting import report_failures
from idr_platform.pipeline.plan import Plan, plan_run
from idr_platform.privacy.recovery import finish_erasures
from idr_platform.settings import Project
from idr_platform.store.writer import StoreWriter, open_writer

logger = logging.getLogger("idr_platform")


@contextmanager
def open_run(
    project: Project, *, full: bool = False, retrain: bool = False, stable_only: bool = False
) -> Iterator[tuple[Plan, StoreWriter]]:
    """Take the writer lock, and yield the plan and the writer. The options are those of `plan_run`.

    An error before the block, such as a damaged store, is reported as a failed run.
    """
    with ExitStack() as stack:
        with report_failures(project, datetime.now(UTC), "plan"):
            writer = stack.enter_context(
                open_writer(project.directory, lambda: logger.info("Waiting for another run to finish"))
            )
            plan = begin_run(project, full=full, retrain=retrain, stable_only=stable_only)
        yield plan, writer


def begin_run(
    project: Project, *, full: bool = False, retrain: bool = False, stable_only: bool = False
) -> Plan:
    """Complete any interrupted erasure, then call `plan_run`. The caller must hold the writer lock."""
    finish_erasures(project)
    return plan_run(project, full=full, retrain=retrain, stable_only=stable_only)
