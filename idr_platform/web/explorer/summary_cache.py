"""Caches summaries that need a full scan of the store, and refreshes them while the explorer is in use."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from idr_platform.queries.overview import describe_outliers
from idr_platform.queries.table_cache import cache_snapshot_tables
from idr_platform.settings import Project
from idr_platform.store.snapshot import Snapshot, read_manifest
from idr_platform.sync.audience_status import (
    AudienceStatus,
    get_audience_status_version,
    read_audience_status,
)

IDLE_TIMEOUT_SECONDS = 3600
MAX_INLINE_RECORDS = 300_000


class _CacheEntry(NamedTuple):
    version: object
    value: Any


class SummaryCache:
    """Per-brand summaries. An outdated summary is never returned.

    On a store with more than MAX_INLINE_RECORDS records, a getter returns None until `refresh_summaries`
    has computed the value, unless `blocking` is set.
    """

    def __init__(self) -> None:
        self._entries_by_brand: dict[str, dict[object, _CacheEntry]] = {}
        self._last_access_times: dict[str, float] = {}

    def record_access(self, brand: str) -> None:
        self._last_access_times[brand] = time.monotonic()

    def get_outliers(
        self, project: Project, snapshot: Snapshot, *, blocking: bool = False
    ) -> dict[str, Any] | None:
        """Return the most shared identifiers and the largest profiles of `snapshot`."""
        return self._get_or_compute(project, snapshot, describe_outliers, snapshot.tables, blocking)

    def get_audience_status(
        self, project: Project, snapshot: Snapshot, *, blocking: bool = False
    ) -> AudienceStatus | None:
        """Return the consent suppressions and the ledger of every destination."""
        version = snapshot.tables, get_audience_status_version(project)
        return self._get_or_compute(project, snapshot, read_audience_status, version, blocking)

    def refresh_summaries(self, project: Project) -> None:
        """Recompute outdated summaries and cached tables, or evict them after IDLE_TIMEOUT_SECONDS.

        This spares pages the delay after a run, and removes erased data subjects from memory.
        """
        if project.brand not in self._last_access_times:
            return
        manifest = read_manifest(project.directory)
        snapshot = manifest.get_snapshot(manifest.current)
        if time.monotonic() - self._last_access_times[project.brand] > IDLE_TIMEOUT_SECONDS:
            snapshot = None
            del self._last_access_times[project.brand]
            self._entries_by_brand.pop(project.brand, None)
        cache_snapshot_tables(project.directory, snapshot, project.settings.server.resident_records)
        if snapshot:
            self.get_outliers(project, snapshot, blocking=True)
            self.get_audience_status(project, snapshot, blocking=True)

    def _get_or_compute[Summary](
        self,
        project: Project,
        snapshot: Snapshot,
        compute: Callable[[Project, Snapshot], Summary],
        version: object,
        blocking: bool,
    ) -> Summary | None:
        entries = self._entries_by_brand.setdefault(project.brand, {})
        entry = entries.get(compute)
        if entry is None or entry.version != version:
            if not blocking and snapshot.state.counts.records > MAX_INLINE_RECORDS:
                return None
            entry = entries[compute] = _CacheEntry(version, compute(project, snapshot))
        return entry.value
