"""Traits, external ids and events, in the response format of Segment's Profile API."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request

from idr_platform.queries.indexed_lookup import IndexedLookup
from idr_platform.queries.pagination import MAX_CURSOR_LENGTH
from idr_platform.queries.profile_reader import ProfileReader
from idr_platform.queries.timeline import EventFilter, list_events
from idr_platform.settings import Project
from idr_platform.store.token_file import Role
from idr_platform.web.authentication import BEARER, authenticate_caller, authorise_brand, get_site
from idr_platform.web.parameters import TimeParameter
from idr_platform.web.profile_indexes import run_profile_query
from idr_platform.web.profile_routes import MAX_REF_LENGTH, require_profile_id

DEVICE_TYPES = ("ios.id", "ios.idfa", "android.id", "android.idfa")
# A Segment call without an event name is stored with its type as the name.
UNNAMED_CALL_TYPES = ("identify", "page", "screen", "group", "alias")
router = APIRouter(
    prefix="/v1/spaces/{space}/collections/users/profiles/{external_id:path}",
    tags=["Segment's Profile API"],
    dependencies=[Depends(BEARER)],
)


@dataclass(frozen=True)
class _ProfileQuery:
    """The parameters that all routes take."""

    request: Request
    project: Project
    external_id: str
    included_names: list[str]
    cursor: str
    limit: int

    def resolve_profile_id(self, lookup: IndexedLookup) -> str:
        """Return the id of the one profile with `external_id`, or raise HTTPException 404 or 409."""
        type_, _, value = self.external_id.partition(":")
        type_ = "device_id" if type_ in DEVICE_TYPES else type_
        if type_ in lookup.settings.types:
            match = lookup.find_identifier([type_], value, lookup.settings)
        else:
            match = lookup.find_profile(value) if type_ == "segment_id" else None
        return require_profile_id(match)

    def is_included(self, name: str) -> bool:
        return not self.included_names or name in self.included_names

    def paginate_items[Item](self, items: list[Item]) -> tuple[list[Item], dict[str, Any]]:
        """Return the requested page of `items` and the `cursor` object of the response."""
        if not re.fullmatch(r"[0-9]{0,9}", self.cursor):
            raise HTTPException(422, "query.next: not a cursor that this route returned")
        start = int(self.cursor or 0)
        end = start + self.limit
        return items[start:end], self.describe_cursor(str(end) if end < len(items) else None)

    def describe_cursor(self, next_cursor: str | None) -> dict[str, Any]:
        """Return the `cursor` object of a response. `next_cursor` is None on the last page."""
        next_url = str(self.request.url.include_query_params(next=next_cursor)) if next_cursor else ""
        return {"url": next_url, "has_more": bool(next_cursor), "next": next_cursor or ""}


async def _parse_profile_query(
    request: Request,
    space: Annotated[str, Path(description="The brand. Ignored if the server has only one.")],
    external_id: Annotated[str, Path(description="`type:value`.", max_length=MAX_REF_LENGTH)],
    include: Annotated[str, Query(description="Comma-separated traits, id types or events.")] = "",
    limit: Annotated[int, Query(ge=1, le=200)] = 10,
    cursor: Annotated[str, Query(alias="next", max_length=MAX_CURSOR_LENGTH)] = "",
) -> _ProfileQuery:
    site, caller = get_site(request), authenticate_caller(request, Role.READ)
    access = authorise_brand(site, caller, space if len(site.projects) > 1 else None)
    return _ProfileQuery(request, access.project, external_id, _split_names(include), cursor, limit)


def _split_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


ProfileQuery = Annotated[_ProfileQuery, Depends(_parse_profile_query)]


@router.get("/traits")
async def get_traits(query: ProfileQuery, verbose: bool = False) -> dict[str, Any]:
    """Return the non-null golden fields and computed traits. `verbose` adds each field's origin."""

    def build_response(lookup: IndexedLookup) -> dict[str, Any]:
        profile_id = query.resolve_profile_id(lookup)
        golden_record = lookup.get_golden_record(profile_id)
        computed = lookup.index.describe_traits(profile_id).get("traits", {})
        fields, cursor = query.paginate_items(
            [
                (name, value)
                for name, value in (golden_record | computed | golden_record).items()
                if value is not None and query.is_included(name)
            ]
        )
        traits = dict(fields)
        if verbose:
            origins = lookup.get_golden_origins(profile_id)
            for name, value in fields:
                origin = origins.get(name, {})
                traits[name] = {
                    "value": value,
                    "source_id": origin.get("source"),
                    "updated_at": origin.get("time"),
                }
        return {"traits": traits, "cursor": cursor}

    return await run_profile_query(query.request, query.project, build_response)


@router.get("/external_ids")
async def list_external_ids(query: ProfileQuery) -> dict[str, Any]:
    """Return the identifiers of the profile."""

    def build_response(lookup: IndexedLookup) -> dict[str, Any]:
        identifiers = lookup.list_first_occurrences(query.resolve_profile_id(lookup))
        rows, cursor = query.paginate_items([row for row in identifiers if query.is_included(row["type"])])
        external_ids = [
            {
                "id": row["value"],
                "type": row["type"],
                "collection": "users",
                "encoding": "none",
                "source_id": row["source"],
                "created_at": row["first_seen"],
                "first_message_id": None,
            }
            for row in rows
        ]
        return {"data": external_ids, "cursor": cursor}

    return await run_profile_query(query.request, query.project, build_response)


@router.get("/events")
async def list_segment_events(
    query: ProfileQuery,
    exclude: Annotated[str, Query(description="Comma-separated event names to omit.")] = "",
    start: TimeParameter = None,
    end: TimeParameter = None,
    sort: Literal["asc", "desc"] = "desc",
) -> dict[str, Any]:
    """Return the events of the profile, from every source."""

    def build_response(lookup: IndexedLookup) -> dict[str, Any]:
        page = list_events(
            ProfileReader(query.resolve_profile_id(lookup), lookup.index.snapshot),
            lookup.settings,
            limit=query.limit,
            cursor=query.cursor,
            event_filter=EventFilter((), query.included_names, _split_names(exclude), start, end),
            newest_first=sort == "desc",
        )
        events = [_format_event(row, page.profile_id) for row in page.events]
        return {"data": events, "cursor": query.describe_cursor(page.cursor)}

    return await run_profile_query(query.request, query.project, build_response, use_thread=True)


def _format_event(row: dict[str, Any], profile_id: str) -> dict[str, Any]:
    """Convert `row`, an event of `list_events`, to Segment's format."""
    amounts = {"total": row["amount"], "refund": row["refund"], "currency": row["currency"]}
    return {
        "type": row["event"] if row["event"] in UNNAMED_CALL_TYPES else "track",
        "event": row["event"],
        "message_id": row["record_id"],
        "source_id": row["source"],
        "timestamp": row["time"],
        "properties": {name: value for name, value in amounts.items() if value is not None}
        | row["properties"],
        "context": {},
        "external_ids": [],
        "related": {"users": profile_id},
    }
