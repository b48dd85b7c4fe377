"""The timeline of a profile's events."""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Path, Query, Request
from pydantic import BaseModel, Field

from idr_platform.queries.indexed_lookup import IndexedLookup
from idr_platform.queries.profile_reader import ProfileReader
from idr_platform.queries.timeline import EventFilter, EventPage, list_events
from idr_platform.web.authentication import ReadAccess
from idr_platform.web.parameters import CursorParameter, TimeParameter
from idr_platform.web.profile_indexes import run_profile_query
from idr_platform.web.profile_routes import MAX_REF_LENGTH, require_profile_id

MAX_EVENT_COUNT = 1_000
# Not below /v1/profiles, where a suffix could not be told from the end of a record id.
router = APIRouter(prefix="/v1/timeline", tags=["profiles"])


class Event(BaseModel):
    source: str
    record_id: str
    time: datetime | None
    event: str | None
    amount: float | None
    refund: float | None
    currency: str | None
    properties: dict[str, Any] = Field(description="With line items, each has a list of one value per line.")


class Timeline(BaseModel):
    profile_id: str
    events: list[Event]
    cursor: str | None = Field(description="Pass it back for the next page. Null on the last page.")


@router.get("/{ref:path}", response_model=Timeline)
async def list_profile_events(
    request: Request,
    access: ReadAccess,
    ref: Annotated[str, Path(max_length=MAX_REF_LENGTH)],
    source: Annotated[tuple[str, ...], Query(description="Only these sources.")] = (),
    event: Annotated[tuple[str, ...], Query(description="Only events with these names.")] = (),
    start: TimeParameter = None,
    end: TimeParameter = None,
    sort: Literal["asc", "desc"] = "desc",
    cursor: CursorParameter = "",
    limit: Annotated[int, Query(ge=1, le=MAX_EVENT_COUNT)] = 100,
) -> Any:
    """List the events of the one profile that a REF names, from `start` until before `end`."""

    def read_page(lookup: IndexedLookup) -> EventPage:
        if unknown := sorted(set(source) - set(lookup.settings.event_sources)):
            raise HTTPException(400, f"source: {unknown[0]!r} is not a source of events.")
        profile_id = require_profile_id(lookup.find_ref(ref, lookup.settings))
        return list_events(
            ProfileReader(profile_id, lookup.index.snapshot),
            lookup.settings,
            limit=limit,
            cursor=cursor,
            event_filter=EventFilter(sources=source, included_names=event, start=start, end=end),
            newest_first=sort == "desc",
        )

    return await run_profile_query(request, access.project, read_page, use_thread=True)
