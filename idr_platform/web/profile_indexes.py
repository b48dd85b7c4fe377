"""Caches each brand's look-up index, and runs look-ups without blocking the event loop."""

from collections.abc import Callable

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool

from idr_platform.queries.indexed_lookup import IndexedLookup, TooManyRowsError
from idr_platform.queries.lookups import Profiles
from idr_platform.settings import Project
from idr_platform.store.snapshot import read_manifest

MAX_INLINE_ROWS = 500  # a few milliseconds of work


class ProfileIndexCache:
    """One `Profiles` object per brand."""

    def __init__(self) -> None:
        self._profiles_by_brand: dict[str, Profiles] = {}

    def get_profiles(self, project: Project) -> Profiles:
        """Return the cached object for the brand of `project`, updated to its current settings."""
        profiles = self._profiles_by_brand.setdefault(project.brand, Profiles(project))
        profiles.project = project
        return profiles

    def refresh_index(self, project: Project) -> None:
        """Load the index of a newly published snapshot, so that no request has to wait for it."""
        profiles = self.get_profiles(project)
        if profiles.is_index_stale() and read_manifest(project.directory).current is not None:
            profiles.get_index()


async def run_profile_query[Result](
    request: Request, project: Project, query: Callable[[IndexedLookup], Result], *, use_thread: bool = False
) -> Result:
    """Run `query` on the index of `project`. Raise HTTPException 404 if no snapshot is published.

    Unless `use_thread` is set, the query first runs in the event loop, which is faster than a thread
    hand-off, and restarts in a thread if it reads more than MAX_INLINE_ROWS rows.
    """
    profiles: Profiles = request.app.state.profile_indexes.get_profiles(project)
    index = profiles.get_cached_index()
    if index is None:
        if read_manifest(project.directory).current is None:
            raise HTTPException(404, "Nothing is published yet. Run `idr run` first.")
        index = await run_in_threadpool(profiles.get_index)
    if not use_thread:
        try:
            return query(IndexedLookup(index, project.settings, MAX_INLINE_ROWS))
        except TooManyRowsError:
            pass
    return await run_in_threadpool(query, IndexedLookup(index, project.settings))
