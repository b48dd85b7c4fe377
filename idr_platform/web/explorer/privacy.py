"""Pages for data subject requests: access and erasure."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from pydantic import StringConstraints

from idr_platform.core.formatting import to_json
from idr_platform.errors import IdrError
from idr_platform.operations.tasks import run_tasks_after_erasure
from idr_platform.privacy.access import export_subject_data
from idr_platform.privacy.data_subject import DataSubject, SubjectRequest, find_data_subject
from idr_platform.privacy.erase import erase_subject, plan_erasure
from idr_platform.queries.search import list_profile_summaries
from idr_platform.web.explorer.page_context import (
    MAX_FIELD_LENGTH,
    AdminContext,
    DecideContext,
    Form,
    PageContext,
    PageRoute,
)
from idr_platform.web.tokens import compute_digest

MAX_SELECTED_COUNT = 40  # of REFs, and of candidates, so that the form stays within its field limit
MAX_DISPLAYED_PROFILES = 20

router = APIRouter(route_class=PageRoute)
SelectionParameter = Annotated[
    list[Annotated[str, StringConstraints(max_length=MAX_FIELD_LENGTH)]], Query(max_length=MAX_SELECTED_COUNT)
]


def _read_request(ref: SelectionParameter, include: SelectionParameter = []) -> SubjectRequest:  # noqa: B006
    return SubjectRequest(ref, include)


RequestParameters = Annotated[SubjectRequest, Depends(_read_request)]


@router.get("/access/options")
def show_access_options(context: DecideContext, request: RequestParameters) -> Response:
    return _render_subject(context, "access.html", find_data_subject(context.project, request))


@router.get("/access")
def download_subject_data(context: DecideContext, request: RequestParameters) -> Response:
    document = to_json([export_subject_data(find_data_subject(context.project, request))])
    headers = {"Content-Disposition": 'attachment; filename="personal-data.json"'}
    return Response(document, headers=headers, media_type="application/json")


@router.get("/erase")
def show_erasure_plan(context: AdminContext, request: RequestParameters) -> Response:
    return _render_subject(context, "erase.html", plan_erasure(context.project, request))


@router.post("/erase")
def submit_erasure(context: AdminContext, form: Form) -> Response:
    if not form["is_sure"]:
        raise IdrError("Tick the box to confirm that an erasure cannot be undone.")
    refs, included_ids = (
        [value for name, value in form.items() if name.startswith(prefix)] for prefix in ("ref", "include")
    )
    subject = plan_erasure(context.project, SubjectRequest(refs or [""], included_ids))
    if _compute_plan_digest(subject) != form["plan_digest"]:
        raise IdrError("A run has changed this profile since it was shown. Go back and reload.")
    receipt = erase_subject(
        subject,
        author=context.caller.name,
        note=form["note"] or None,
        request_deletion=bool(form["request_deletion"]),
    )
    run_tasks_after_erasure(context.project)
    return context.render_page("erased.html", receipt=receipt, refs=refs)


def _render_subject(context: PageContext, template: str, subject: DataSubject) -> Response:
    related_ids = [profile.profile_id for profile in subject.related_profiles[:MAX_DISPLAYED_PROFILES]]
    profiles, related_profiles = (
        list_profile_summaries(ids, subject.snapshot) if ids else []
        for ids in (subject.profile_ids, related_ids)
    )
    return context.render_page(
        template,
        subject=subject,
        profiles=profiles,
        related_profiles=related_profiles,
        plan_digest=_compute_plan_digest(subject),
    )


def _compute_plan_digest(subject: DataSubject) -> str:
    """Return a digest that changes with a merge or an included row, but not with the subject's new events."""
    identifiers = sorted(subject.identifiers.select("type", "value").rows())
    # A file that is read again can put another row at a selected line.
    included_payloads = subject.quarantine["payload"].to_list() if subject.request.included_ids else []
    return compute_digest(repr([subject.profile_ids, identifiers, included_payloads]))
