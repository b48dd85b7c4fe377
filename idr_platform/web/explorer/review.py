"""The review queue page, which shows one pair at a time."""

from fastapi import APIRouter, Response

from idr_platform.decide import proposals
from idr_platform.errors import IdrError
from idr_platform.queries.decision_formatting import serialise_decision
from idr_platform.queries.reason_messages import explain_reason
from idr_platform.queries.review import list_review_queue
from idr_platform.queries.search import list_profile_summaries
from idr_platform.store.decision_subjects import DecisionKind
from idr_platform.web.explorer.decisions import build_proposal
from idr_platform.web.explorer.page_context import CountParameter, DecideContext, Form, PageRoute, ReadContext

router = APIRouter(route_class=PageRoute)


@router.get("/review")
def show_review_pair(
    context: ReadContext, offset: CountParameter = 0, last_decision: CountParameter = 0
) -> Response:
    """Show the pair at `offset`, and offer to undo `last_decision` if it is still active."""
    settings, snapshot = context.project.settings, context.snapshot
    queue = list_review_queue(snapshot, settings, 1, offset)
    pair = next(iter(queue["pairs"]), None)
    undoable = next(
        (
            decision
            for decision in context.decisions
            if decision.number == last_decision and decision.is_active
        ),
        None,
    )
    return context.render_page(
        "review.html",
        pair=pair and pair | explain_reason(pair["reason"], settings),
        profiles=pair and list_profile_summaries([pair["profile_id"], pair["other_profile_id"]], snapshot),
        total=queue["total"],
        offset=offset,
        last_decision=undoable and serialise_decision(undoable, context.last_applied_decision),
    )


@router.post("/review")
def commit_review_decision(context: DecideContext, form: Form, offset: CountParameter = 0) -> Response:
    """Record a merge, split or undo without a preview, and show the next pair."""
    if form["kind"] not in (DecisionKind.MERGE, DecisionKind.SPLIT, DecisionKind.UNDO):
        raise IdrError("`kind` must be merge, split or undo.")
    proposal = build_proposal(context.project, form["kind"], form["ref"], form["other"])
    number = proposals.commit(context.project, proposal, author=context.caller.name)
    return context.build_redirect("/review", offset=offset, last_decision=number)
