"""The decision pages: preview and confirmation, outcome, and the list of all decisions."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response

from idr_platform.decide import proposals
from idr_platform.errors import IdrError
from idr_platform.queries.decision_formatting import serialise_decision
from idr_platform.queries.decision_outcome import list_affected_profile_ids
from idr_platform.queries.search import MAX_RESULTS, list_profile_summaries
from idr_platform.settings import Project
from idr_platform.store.decision_subjects import DecisionKind
from idr_platform.web.explorer.page_context import (
    CountParameter,
    DecideContext,
    Form,
    PageRoute,
    ReadContext,
    TextParameter,
)
from idr_platform.web.tokens import compute_digest

PAGE_SIZE = 50
ProfileIdsParameter = Annotated[list[str], Query(default_factory=list, max_length=MAX_RESULTS)]
router = APIRouter(route_class=PageRoute)


def build_proposal(project: Project, kind: str, ref: str, other_ref: str) -> proposals.Proposal:
    """Build the proposal that a form or URL describes. For an undo, `ref` is a decision number."""
    match kind:
        case DecisionKind.MERGE:
            return proposals.propose_merge(project, ref, other_ref)
        case DecisionKind.SPLIT:
            return proposals.propose_split(project, ref, other_ref)
        case DecisionKind.RETRACT:
            return proposals.propose_retract(project, ref)
        case DecisionKind.BLOCK:
            return proposals.propose_block(project, ref)
        case DecisionKind.UNDO if ref.isdecimal():
            return proposals.propose_undo(project, int(ref))
    raise IdrError("`kind` must be merge, split, retract, block, or undo with a decision number as `ref`.")


@router.get("/decide")
def preview_decision(
    context: DecideContext, kind: TextParameter, ref: TextParameter, other: TextParameter = ""
) -> Response:
    """Show the effect of a decision, and the form that confirms it."""
    snapshot = context.snapshot
    proposal = build_proposal(context.project, kind, ref, other)
    effect = proposals.preview(context.project, proposal)
    former_ids = {profile_id for profile in effect["profiles"] for profile_id in profile["former_ids"]}
    return context.render_page(
        "decide.html",
        profiles=list_profile_summaries(proposal.profile_ids, snapshot) if proposal.profile_ids else [],
        proposal=proposal,
        effect=effect,
        fields={"kind": kind, "ref": ref, "other": other, "fingerprint": compute_digest(proposal.summary)},
        action=context.build_url(
            "/decide", former_ids=sorted(former_ids)[:MAX_RESULTS], base_snapshot=snapshot.number
        ),
    )


@router.post("/decide")
def commit_decision(
    context: DecideContext, form: Form, former_ids: ProfileIdsParameter, base_snapshot: CountParameter = 0
) -> Response:
    """Record a decision, unless its REFs now resolve differently than in the preview."""
    proposal = build_proposal(context.project, form["kind"], form["ref"], form["other"])
    if compute_digest(proposal.summary) != form["fingerprint"]:
        raise IdrError("A run has changed these profiles since their effect was shown. Go back and reload.")
    number = proposals.commit(context.project, proposal, author=context.caller.name, note=form["note"])
    return context.build_redirect(f"/decisions/{number}", former_ids=former_ids, base_snapshot=base_snapshot)


@router.get("/decisions")
def show_decisions(context: ReadContext, offset: CountParameter = 0) -> Response:
    """List the decisions, newest first."""
    decisions = context.decisions[::-1][offset : offset + PAGE_SIZE]
    rows = [serialise_decision(decision, context.last_applied_decision) for decision in decisions]
    return context.render_page(
        "decisions.html", rows=rows, offset=offset, page_size=PAGE_SIZE, total=len(context.decisions)
    )


@router.get("/decisions/{number}")
def show_decision(
    context: ReadContext, number: int, former_ids: ProfileIdsParameter, base_snapshot: CountParameter = 0
) -> Response:
    """Show a decision's outcome. `former_ids` are the profiles that it affected in `base_snapshot`."""
    decisions = {decision.number: decision for decision in context.decisions}
    if number not in decisions:
        raise HTTPException(404, "No decision has this number.")
    decision = decisions[number]
    original = decisions[decision.undoes or number]
    profiles, ledger_rows = [], None
    if snapshot := context.current_snapshot:
        profile_ids = list_affected_profile_ids(original, former_ids, base_snapshot, snapshot)
        profiles = list_profile_summaries(profile_ids, snapshot)
        if audience_status := context.summary_cache.get_audience_status(context.project, snapshot):
            ledger_rows = audience_status.list_ledger_rows(profile_ids)
    return context.render_page(
        "decision.html",
        row=serialise_decision(decision, context.last_applied_decision),
        original=serialise_decision(original, context.last_applied_decision),
        profiles=profiles,
        ledger_rows=ledger_rows,
    )
