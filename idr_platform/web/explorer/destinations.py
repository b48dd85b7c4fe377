"""The destinations page: each destination's members and pending changes."""

from dataclasses import dataclass
from typing import Any, Literal

from fastapi import APIRouter, Response

from idr_platform.sync.audience_status import DestinationStatus
from idr_platform.web.explorer.page_context import CountParameter, PageRoute, ReadContext, TextParameter

PAGE_SIZE = 25
router = APIRouter(route_class=PageRoute)


@dataclass(frozen=True)
class DestinationView:
    """One page of one state group of a destination."""

    destination: DestinationStatus
    counts: dict[str, int]
    group: str
    offset: int
    rows: list[dict[str, Any]]


@router.get("/destinations")
def show_destinations(
    context: ReadContext,
    name: TextParameter = "",
    group: Literal["failed", "pending", "confirmed"] | None = None,
    offset: CountParameter = 0,
) -> Response:
    """Show every destination. `group` and `offset` apply only to the destination called `name`."""
    status = context.summary_cache.get_audience_status(context.project, context.snapshot)
    views = status and [
        _build_view(destination, group, offset) if destination.name == name else _build_view(destination)
        for destination in status.destinations
    ]
    return context.render_page("destinations.html", views=views, page_size=PAGE_SIZE)


def _build_view(destination: DestinationStatus, group: str | None = None, offset: int = 0) -> DestinationView:
    """Build the view of `group`, which defaults to the most urgent group that has rows."""
    counts = destination.count_groups()
    group = group or next((name for name, count in counts.items() if count), "confirmed")
    return DestinationView(
        destination, counts, group, offset, destination.list_group(group, offset, PAGE_SIZE)
    )
