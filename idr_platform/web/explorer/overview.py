"""The overview page, and the actions that start a run and approve a held one."""

from fastapi import APIRouter, Response

from idr_platform.errors import IdrError
from idr_platform.operations import release, tasks
from idr_platform.pipeline.gate.evaluation import is_rolled_back
from idr_platform.queries import overview
from idr_platform.store.snapshot import Manifest, read_manifest
from idr_platform.store.writer import open_writer
from idr_platform.web.errors import logger
from idr_platform.web.explorer.page_context import (
    AdminContext,
    DecideContext,
    Form,
    PageRoute,
    ReadContext,
    redirect_to,
)

router = APIRouter(route_class=PageRoute)


@router.get("/")
def show_overview(context: ReadContext) -> Response:
    """Show the snapshot's counts, the size trend, the outliers, the recent runs and any held run."""
    manifest, snapshot = context.manifest, context.current_snapshot
    held_snapshot = manifest.get_snapshot(manifest.held)
    return context.render_page(
        "overview.html",
        runs=overview.list_runs(context.project.directory),
        held=held_snapshot and overview.describe_held_snapshot(held_snapshot),
        is_rolled_back=is_rolled_back(manifest),
        fingerprint=_compute_approval_fingerprint(manifest),
        counts=snapshot and overview.describe_counts(snapshot),
        trend=snapshot and overview.describe_trend(snapshot),
        outliers=snapshot and context.summary_cache.get_outliers(context.project, snapshot),
    )


@router.post("/run")
def start_run(context: DecideContext, form: Form) -> Response:
    """Start a run in the background and redirect to the `next` field."""
    context.request.app.state.run_launcher.start_run(context.project, context.manifest.current)
    return redirect_to(form["next"] or context.build_url("/"))


@router.post("/approve")
def approve_run(context: AdminContext, form: Form) -> Response:
    """Publish the held snapshot, unless it differs from the one that the overview showed."""
    directory = context.project.directory
    with open_writer(directory):
        if form["fingerprint"] != _compute_approval_fingerprint(read_manifest(directory)):
            raise IdrError("Another run has ended since that page was shown. Look at the overview again.")
        is_published = release.approve_snapshot(context.project)
    if is_published:
        tasks.run_tasks_after_publish(context.project, logger.info)
    return context.build_redirect("/")


def _compute_approval_fingerprint(manifest: Manifest) -> str:
    """Identify what an approval would publish. A later held run reuses the number, so the time is used."""
    held_snapshot = manifest.get_snapshot(manifest.held)
    return f"{manifest.current} {held_snapshot and held_snapshot.created}"
