"""The history of runs, and the metrics of the snapshots that they published."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from enum import StrEnum, auto
from functools import cache

from pydantic import TypeAdapter

from idr_platform.store.journal.repository import Repository
from idr_platform.store.journal.schema import JournalTable
from idr_platform.store.run_metrics import RunMetrics


class RunStatus(StrEnum):
    PUBLISHED = auto()
    APPROVED = auto()
    HELD = auto()
    FAILED = auto()
    INTERRUPTED = auto()
    ROLLED_BACK = auto()


@dataclass(frozen=True, kw_only=True)
class Run:
    """A row of the public `runs` table. A run that created no snapshot has no metrics."""

    run: int | None = None  # assigned on insertion
    started: str  # ISO 8601
    finished: str
    status: RunStatus
    snapshot: int | None = None
    mode: str | None = None
    reason: str | None = None
    new_records: int | None = None
    scope_records: int | None = None
    records: int | None = None
    profiles: int | None = None
    detail: str | None = None


class RunRepository(Repository):
    table = JournalTable.RUNS

    def add_run(self, run: Run) -> None:
        row = asdict(run)
        self._connection.execute(f"INSERT INTO runs ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)

    def get_last_run(self) -> Run | None:
        return next(iter(self.list_recent_runs(1)), None)

    def list_recent_runs(self, limit: int) -> list[Run]:
        """Return the last `limit` runs, newest first."""
        rows = self._connection.execute("SELECT * FROM runs ORDER BY run DESC LIMIT ?", (limit,))
        return [replace(Run(**row), status=RunStatus(row["status"])) for row in rows]

    def get_finish_times(self, snapshot_numbers: Iterable[int]) -> dict[int, str]:
        """Return when the last run of each snapshot finished, by snapshot number."""
        query = """SELECT snapshot, max(finished) FROM runs
            WHERE snapshot IN (SELECT value FROM json_each(?)) GROUP BY snapshot"""
        return dict(map(tuple, self._connection.execute(query, (json.dumps(list(snapshot_numbers)),))))


class RunMetricsRepository(Repository):
    table = JournalTable.RUN_METRICS

    def add_metrics(self, snapshot_number: int, time: str, metrics: RunMetrics) -> None:
        encoded = json.dumps(_get_metrics_adapter().dump_python(metrics, by_alias=True))
        self._connection.execute(
            "INSERT OR REPLACE INTO shapes VALUES (?, ?, ?)", (snapshot_number, time, encoded)
        )

    def sample_metrics(self, first: int, last: int, after: datetime) -> list[RunMetrics]:
        """Return a sample of the metrics of snapshots `first` to `last` (exclusive), newest first.

        Only snapshots published later than `after` count. The sample is at offsets 1, 2, 4, 8... from both
        ends, so that a slow drift is visible over every time span.
        """
        offsets = [2**power for power in range((last - first).bit_length())]
        starts = {first, *(first + offset for offset in offsets), *(last - offset for offset in offsets)}
        query = "SELECT snapshot, shape FROM shapes WHERE snapshot >= ? AND snapshot < ? AND time > ? LIMIT 1"
        encoded_by_snapshot: dict[int, str] = {}
        for start in sorted(starts, reverse=True):
            encoded_by_snapshot.update(
                map(tuple, self._connection.execute(query, (start, last, after.isoformat())))
            )
        return [_get_metrics_adapter().validate_json(encoded) for encoded in encoded_by_snapshot.values()]


@cache
def _get_metrics_adapter() -> TypeAdapter[RunMetrics]:
    return TypeAdapter(RunMetrics)
