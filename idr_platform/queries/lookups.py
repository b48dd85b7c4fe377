"""The Python API for profile look-ups, which the server also uses."""

import time
from collections.abc import Iterable
from pathlib import Path
from threading import Lock
from typing import Any

from idr_platform.queries.indexed_lookup import IndexedLookup
from idr_platform.queries.snapshot_index import get_key_rules
from idr_platform.queries.trait_index import ProfileIndex
from idr_platform.settings import Project, load_project
from idr_platform.store.snapshot import get_manifest_version, read_current_snapshot, read_manifest

# Up to this many records, a new snapshot is indexed quickly enough for look-ups to wait for it.
MAX_BLOCKING_INDEX_RECORDS = 100_000
TRAIT_REFRESH_SECONDS = 3600  # windows advance without a new snapshot


class Profiles:
    """A brand's published profiles, in memory. It follows new snapshots, and is thread-safe.

    Profiles("idr.yaml").look_up("email:Ana@Example.com")["profile_ids"]
    """

    def __init__(self, project: Project | Path | str = "idr.yaml") -> None:
        self.project = project if isinstance(project, Project) else load_project(project)
        self._index: ProfileIndex | None = None
        self._indexed_version: object = None  # the store's version when `_index` was built
        self._servable_version: object = None  # a later version for which `_index` may still be served
        self._index_lock = Lock()

    def look_up(self, ref: str) -> dict[str, Any] | None:
        """Look up `type:value` in any format, `source/record_id`, or a current or former profile id.

        Returns None if `ref` is unknown.
        """
        return self.look_up_many([ref])[0]

    def look_up_many(self, refs: Iterable[str]) -> list[dict[str, Any] | None]:
        """Look up each of `refs` in the same snapshot, and return the results in order."""
        lookup = IndexedLookup(self.get_index(), self.project.settings)
        return [lookup.look_up_ref(ref) for ref in refs]

    def get_index(self) -> ProfileIndex:
        """Return the index of the current snapshot, building it if needed. Raises IdrError without one."""
        with self._index_lock:
            while self._index is None or self.is_index_stale():
                version = self._get_store_version()
                try:
                    snapshot = read_current_snapshot(self.project.directory)
                    self._index = ProfileIndex(snapshot, self.project.settings, self._index)
                except FileNotFoundError:
                    # An erasure can delete a snapshot's files while they are being read.
                    if version == self._get_store_version():
                        raise
                    continue
                self._indexed_version = version
                break
            return self._index

    def get_cached_index(self) -> ProfileIndex | None:
        """Return an index that may be served without waiting, or None.

        While a large store's new snapshot is being indexed, this is the index of the previous snapshot,
        unless that was discarded or rewritten, as it is by an erasure.
        """
        version = self._get_store_version()
        # The versions are read before the index, because `get_index` writes them in the opposite order.
        valid_versions = self._indexed_version, self._servable_version
        index = self._index
        if index is None or version in valid_versions:
            return index
        retained = read_manifest(self.project.directory).snapshots.get(index.snapshot.number)
        is_unchanged = retained == index.snapshot and index.key_rules == get_key_rules(self.project.settings)
        if not is_unchanged or index.snapshot.state.stored_record_count <= MAX_BLOCKING_INDEX_RECORDS:
            return None
        self._servable_version = version
        return index

    def is_index_stale(self) -> bool:
        return self._indexed_version != self._get_store_version()

    def _get_store_version(self) -> object:
        settings = self.project.settings
        clock_version = time.time() // TRAIT_REFRESH_SECONDS if settings.traits else None
        return get_manifest_version(self.project.directory), get_key_rules(settings), clock_version
