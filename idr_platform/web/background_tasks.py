"""The server's periodic tasks: cache refresh, payload expiry and follow-up work after opt-outs."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from fastapi import FastAPI

from idr_platform.operations.tasks import update_privacy_log_or_warn
from idr_platform.settings import Project
from idr_platform.sources.payload_retention import delete_expired_payloads
from idr_platform.store.journal.connection import has_journal
from idr_platform.web.errors import log_exception
from idr_platform.web.site import Site

INDEX_REFRESH_SECONDS = 0.25
SUMMARY_REFRESH_SECONDS = 1
MAINTENANCE_SECONDS = 30
BACKLOG_DELAY_SECONDS = 0.02
RETRY_DELAY_SECONDS = 10


@asynccontextmanager
async def run_background_tasks(app: FastAPI) -> AsyncIterator[None]:
    """Run the periodic tasks for the lifespan of `app`."""
    schedule = [
        (app.state.profile_indexes.refresh_index, INDEX_REFRESH_SECONDS),
        (lambda project: delete_expired_payloads(project, datetime.now(UTC)), MAINTENANCE_SECONDS),
        (update_privacy_log_or_warn, MAINTENANCE_SECONDS),
        (app.state.summary_cache.refresh_summaries, SUMMARY_REFRESH_SECONDS),
    ]
    loops = [asyncio.create_task(_repeat_task(app.state.site, task, interval)) for task, interval in schedule]
    yield
    for loop in loops:
        loop.cancel()


async def _repeat_task(site: Site, task: Callable[[Project], object], interval_seconds: float) -> None:
    """Call `task` for each brand every `interval_seconds`, or sooner while it returns a truthy value."""
    while True:
        delay_seconds = interval_seconds
        for project in site.projects.values():
            if not has_journal(project.directory):
                continue  # there is no work, and a task would create an empty store
            try:
                has_backlog = await asyncio.to_thread(task, project)
                if has_backlog:
                    delay_seconds = BACKLOG_DELAY_SECONDS
            except Exception as error:
                log_exception(error)
                delay_seconds = max(interval_seconds, RETRY_DELAY_SECONDS)
        await asyncio.sleep(delay_seconds)
