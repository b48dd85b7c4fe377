"""Calls stage functions, times them, validates their results and reports them to an observer."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Self

from idr_platform.errors import IdrError
from idr_platform.pipeline.stage_reports import Stage, StageObserver, StageReport, StageResult

logger = logging.getLogger("idr_platform")
MIN_LOGGED_SECONDS = 1


class ContractError(IdrError):
    """The result of a stage violates a table contract."""


class StageRunner:
    """A reusable context manager within which stages run.

    A separate thread validates each result while the next stage runs, and then calls `observer`. Leaving the
    block waits for that thread and raises the first ContractError, so no unvalidated result leaves the block.
    """

    def __init__(self, observer: StageObserver | None = None, *, log_durations: bool = True) -> None:
        self.failed_stage: Stage | None = None
        self._observer = observer
        self._log_durations = log_durations
        self._cancelled = threading.Event()

    def __enter__(self) -> Self:
        self._validator = ThreadPoolExecutor(1, thread_name_prefix="idr-contracts")
        self._pending: list[tuple[Stage, Future[None]]] = []
        return self

    def __exit__(self, *_: object) -> None:
        self._validator.shutdown()
        # This replaces any error of a later stage, which the invalid input probably caused.
        self._raise_validation_error()

    def cancel(self) -> None:
        """Make the next call of `run_stage` raise CancelledError. May be called from any thread."""
        self._cancelled.set()

    def run_stage[**Inputs, Result: StageResult](
        self, stage: Stage, compute: Callable[Inputs, Result], *args: Inputs.args, **kwargs: Inputs.kwargs
    ) -> Result:
        """Return the result of calling `compute` with the given arguments, and queue its validation."""
        if self._cancelled.is_set():
            raise CancelledError
        self._raise_validation_error()
        start_time = time.perf_counter()
        try:
            result = compute(*args, **kwargs)
        except BaseException:
            self.failed_stage = stage
            raise
        seconds = time.perf_counter() - start_time
        if self._log_durations and seconds > MIN_LOGGED_SECONDS:
            logger.info(f"  {stage} took {seconds:.1f} s")
        self._pending.append((stage, self._validator.submit(self._validate_result, stage, result, seconds)))
        return result

    def forward_report(self, report: StageReport) -> None:
        """Pass the observer a `report` from another runner, such as that of a partition."""
        if self._observer:
            self._pending.append((report.stage, self._validator.submit(self._notify_observer, report)))

    def _validate_result(self, stage: Stage, result: StageResult, seconds: float) -> None:
        # Imported in the validation thread, so that loading pandera overlaps with the stages.
        from idr_platform.pipeline.contracts import validate_result

        report = StageReport(stage, seconds, result.counts, validate_result(stage, result))
        self._notify_observer(report)
        for contract in report.contracts:
            if contract.violations:
                raise ContractError(
                    f"{stage} failed the check {contract.name}_contract: {'; '.join(contract.violations)}."
                )

    def _notify_observer(self, report: StageReport) -> None:
        if self._observer:
            self._observer(report)

    def _raise_validation_error(self) -> None:
        for stage, validation in self._pending:
            if validation.done() and (error := validation.exception()):
                self.failed_stage = stage
                raise error
