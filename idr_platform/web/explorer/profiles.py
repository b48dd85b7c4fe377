"""The search, profile and explanation pages."""

from typing import Any

from fastapi import APIRouter, HTTPException, Response

from idr_platform.errors import IdrError
from idr_platform.queries import profile_details
from idr_platform.queries.explanation import explain_pair
from idr_platform.queries.identity_graph import build_identity_graph
from idr_platform.queries.profile import build_profile_description
from idr_platform.queries.profile_reader import ProfileReader
from idr_platform.queries.reason_messages import explain_reason
from idr_platform.queries.refs import find_profile
from idr_platform.queries.search import list_profile_summaries, search_profiles
from idr_platform.queries.timeline import list_events
from idr_platform.store.errors import DamagedStoreError
from idr_platform.store.snapshot import Snapshot
from idr_platform.sync.audience_status import describe_consent
from idr_platform.web.explorer.graph_layout import compute_layout
from idr_platform.web.explorer.labels import get_label
from idr_platform.web.explorer.page_context import PageRoute, ReadContext, TextParameter, redirect_to
from idr_platform.web.parameters import CursorParameter

PREVIEW_EVENT_COUNT, PAGE_EVENT_COUNT = 10, 50
router = APIRouter(route_class=PageRoute)


@router.get("/search")
def show_search_results(context: ReadContext, q: TextParameter = "") -> Response:
    """List the profiles that match the query `q`."""
    snapshot, settings = context.snapshot, context.project.settings
    result = search_profiles(q, snapshot, settings) if q.strip() else None
    return context.render_page("search.html", query=q, result=result)


@router.get("/profiles/{profile_id:path}")
def show_profile(context: ReadContext, profile_id: str, former_id: TextParameter = "") -> Response:
    """Show a profile. A merged id redirects to its successor, and is passed on as `former_id`."""
    snapshot, settings = context.snapshot, context.project.settings
    if (live_id := _require_live_id(profile_id, snapshot)) != profile_id:
        return redirect_to(context.build_profile_url(live_id, former_id=profile_id))
    reader = ProfileReader(profile_id, snapshot)
    profile = build_profile_description(reader)
    attributes = profile_details.read_signature_attributes(reader)
    audience_status = context.summary_cache.get_audience_status(context.project, snapshot)
    refusals: dict[str, Any] = {}
    for row in profile["kept_apart"]:
        explanation = explain_reason(row["reason"], settings, type=row["type"])
        refusals.setdefault(row["other_profile_id"], row | explanation)
    other_profiles = {
        summary["profile_id"]: summary for summary in list_profile_summaries(list(refusals), snapshot)
    }
    graph = build_identity_graph(reader, profile, attributes, context.decisions, settings)
    return context.render_page(
        "profile.html",
        profile=profile,
        former_id=former_id if former_id in profile["former_ids"] else None,
        fields=profile_details.list_golden_fields(profile),
        records=profile_details.add_record_attributes(profile["records"], reader, attributes),
        identifiers=profile_details.rank_identifiers(profile["identifiers"], settings),
        timeline=list_events(reader, settings, limit=PREVIEW_EVENT_COUNT),
        anchor=reader.anchor,
        can_split=len(reader.signatures) > 1,  # records with one signature cannot be separated
        layout=compute_layout(graph, other_profiles),
        refusals=[row | {"other_profile": other_profiles[other_id]} for other_id, row in refusals.items()],
        household_members=profile_details.list_household_members(reader),
        consent=audience_status and describe_consent(reader, audience_status.suppressions),
        ledger_rows=audience_status
        and audience_status.list_ledger_rows([profile_id, *profile["former_ids"]]),
    )


@router.get("/timeline")
def show_timeline(
    context: ReadContext, profile: TextParameter = "", cursor: CursorParameter = ""
) -> Response:
    """Show the page of a profile's events that follows `cursor`."""
    reader = ProfileReader(_require_live_id(profile, context.snapshot), context.snapshot)
    timeline = list_events(reader, context.project.settings, limit=PAGE_EVENT_COUNT, cursor=cursor)
    return context.render_page("timeline.html", timeline=timeline)


def _require_live_id(profile_id: str, snapshot: Snapshot) -> str:
    """Return `profile_id`, or its successor if it was merged. Raises HTTPException 404 if there is none."""
    match = find_profile(profile_id, snapshot)
    if match is None:
        raise HTTPException(404, "No profile has this id.")
    if not match.profile_ids:
        reason = get_label(match.note or "ended").lower()
        raise HTTPException(404, f"This id no longer leads to anyone: {reason}.")
    return match.profile_ids[0]


@router.get("/why")
def show_explanation(context: ReadContext, ref: TextParameter = "", other: TextParameter = "") -> Response:
    """Explain why `ref` and `other` are, or are not, in one profile."""
    snapshot, result, error_message = context.snapshot, None, None
    if ref.strip() and other.strip():
        try:
            result = explain_pair(ref, other, snapshot, context.project.settings)
        except DamagedStoreError:
            raise
        except IdrError as error:
            error_message = str(error)
    status = 400 if error_message else 200
    return context.render_page(
        "why.html", status, ref=ref, other=other, result=result, error_message=error_message
    )
