"""Assembles the FastAPI application."""

from collections.abc import Sequence
from importlib.metadata import version

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from idr_platform.settings import Project
from idr_platform.web import (
    change_routes,
    collector,
    profile_routes,
    registry_routes,
    segment_profile_routes,
    timeline_routes,
    token_routes,
    webhook_routes,
)
from idr_platform.web.background_tasks import run_background_tasks
from idr_platform.web.errors import ERROR_RESPONSES, add_error_handlers
from idr_platform.web.explorer.routes import add_explorer
from idr_platform.web.group_commit import GroupCommitWriter
from idr_platform.web.profile_indexes import ProfileIndexCache
from idr_platform.web.request_body import BodyLimitMiddleware
from idr_platform.web.site import Site
from idr_platform.web.throttle import FailureThrottle

ROUTERS = [
    collector.router,
    webhook_routes.router,
    profile_routes.router,
    timeline_routes.router,
    change_routes.router,
    segment_profile_routes.router,
    registry_routes.router,
    token_routes.router,
]


def create_app(projects: Sequence[Project]) -> FastAPI:
    """Create the application that serves `projects`, which are brands of one environment."""
    app = FastAPIOffline(
        title="idr-platform",
        version=version("idr-platform"),
        redoc_url=None,
        lifespan=run_background_tasks,
        # Swagger UI would otherwise send the specification's URL to an external validator.
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.site = Site(projects)
    app.state.throttle = FailureThrottle()
    app.state.event_writer = GroupCommitWriter()
    app.state.profile_indexes = ProfileIndexCache()
    for router in ROUTERS:
        app.include_router(router, responses=ERROR_RESPONSES)
    add_explorer(app)
    app.add_middleware(BodyLimitMiddleware)
    add_error_handlers(app)
    app.add_middleware(collector.CollectorCorsMiddleware)

    @app.get("/health", tags=["server"])
    async def get_health() -> dict[str, str]:
        """Report that the server is running. Requires no token."""
        return {"status": "ok"}

    return app
