"""Registers the explorer's routes, static files and shared state."""

from pathlib import Path

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from idr_platform.web.explorer import (
    decisions,
    destinations,
    overview,
    privacy,
    profiles,
    quarantine,
    review,
    sign_in,
)
from idr_platform.web.explorer.run_launcher import RunLauncher
from idr_platform.web.explorer.sessions import SessionStore
from idr_platform.web.explorer.summary_cache import SummaryCache

AUTHENTICATED_ROUTERS = [
    module.router for module in (overview, profiles, decisions, privacy, review, quarantine, destinations)
]


def add_explorer(app: FastAPI) -> None:
    """Add the explorer to `app`. Its routes are left out of the OpenAPI schema."""
    app.state.sessions = SessionStore()
    app.state.run_launcher = RunLauncher()
    app.state.summary_cache = SummaryCache()
    for router in (sign_in.router, *AUTHENTICATED_ROUTERS):
        app.include_router(router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
