"""Builds a candidate snapshot in a thread, so that the stages need not wait for Dagster to load or log."""

import sys
import threading
from concurrent.futures import Future
from typing import TYPE_CHECKING, Self

from idr_platform.pipeline.executor import Candidate, Executor
from idr_platform.pipeline.plan import Plan
from idr_platform.pipeline.stage_reports import StageReport
from idr_platform.store.snapshot import read_manifest
from idr_platform.store.writer import StoreWriter

if TYPE_CHECKING:
    from idr_platform.store.table_statistics import TableStatistics

# The thread releases the GIL at every call into polars, and by default waits 5 ms to reacquire it.
SWITCH_INTERVAL_SECONDS = 0.0001


class BackgroundRun:
    """A context manager that runs `executor.build_candidate` in a thread. The caller publishes the result.

    Leaving the block cancels the remaining stages, and deletes the files of an unpublished candidate.
    """

    def __init__(self, plan: Plan, writer: StoreWriter) -> None:
        self.plan = plan
        self.executor = Executor(plan, writer, self._add_report)
        self.reports: list[StageReport] = []
        self._has_report = threading.Event()
        self._candidate: Future[Candidate] = Future()
        self._statistics: Future[dict[str, TableStatistics]] = Future()
        self._thread = threading.Thread(target=self._build_candidate, daemon=True)

    def __enter__(self) -> Self:
        self._previous_switch_interval = sys.getswitchinterval()
        sys.setswitchinterval(SWITCH_INTERVAL_SECONDS)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.executor.cancel()
        self._thread.join()
        sys.setswitchinterval(self._previous_switch_interval)
        self.executor.discard_candidate()

    def wait_for_first_stage(self) -> None:
        """Block until the first stage is validated, or the thread has failed."""
        self._has_report.wait()

    def wait_for_candidate(self) -> Candidate:
        """Return the candidate once it is built, or raise the error of the thread."""
        return self._candidate.result()

    def wait_for_statistics(self) -> dict[str, TableStatistics]:
        """Return the statistics of the candidate's tables, compared with the served snapshot."""
        return self._statistics.result()

    def _add_report(self, report: StageReport) -> None:
        self.reports.append(report)
        self._has_report.set()

    def _build_candidate(self) -> None:
        try:
            self._candidate.set_result(candidate := self.executor.build_candidate())
            # Imported here so that loading DuckDB does not delay the first stage.
            from idr_platform.store.table_statistics import compare_snapshots

            manifest = read_manifest(self.plan.project.directory)
            served = manifest.get_snapshot(manifest.current)
            self._statistics.set_result(compare_snapshots(candidate.snapshot, served))
        except BaseException as error:  # a panic in polars is not an Exception
            for future in (self._candidate, self._statistics):
                if not future.done():
                    future.set_exception(error)
        finally:
            self._has_report.set()
