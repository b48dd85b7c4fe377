"""Records a finished run in the journal."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from idr_platform.store.journal.connection import open_journal
from idr_platform.store.journal.runs import Run, RunMetricsRepository, RunRepository, RunStatus
from idr_platform.store.snapshot import Snapshot


def record_run(
    directory: Path,
    started: datetime,
    status: RunStatus,
    snapshot: Snapshot | None = None,
    detail: str | None = None,
) -> None:
    """Add a run that finishes now. If it served `snapshot`, also store the metrics for the gate."""
    run = Run(
        started=started.isoformat(), finished=datetime.now(UTC).isoformat(), status=status, detail=detail
    )
    if snapshot:
        state = snapshot.state
        run = replace(
            run,
            snapshot=snapshot.number,
            mode=state.mode,
            reason=state.reason,
            new_records=state.new_record_count,
            scope_records=state.scope_record_count,
            records=state.counts.records,
            profiles=state.counts.profiles,
        )
    with open_journal(directory) as journal:
        RunRepository(journal).add_run(run)
        if snapshot and status in (RunStatus.PUBLISHED, RunStatus.APPROVED):
            RunMetricsRepository(journal).add_metrics(snapshot.number, run.finished, snapshot.state.metrics)
