"""The quarantine page, and the action that assigns a record to an entity."""

from fastapi import APIRouter, Response

from idr_platform.operations.registry_quarantine import assign_record_to_entity
from idr_platform.queries.quarantine import list_quarantine
from idr_platform.sources.registry.editor import read_registry_state
from idr_platform.sources.registry.listing import list_entities
from idr_platform.web.explorer.page_context import CountParameter, DecideContext, Form, PageRoute, ReadContext

PAGE_SIZE = 20
router = APIRouter(route_class=PageRoute)


@router.get("/quarantine")
def show_quarantine(
    context: ReadContext, offset: CountParameter = 0, last_decision: CountParameter = 0
) -> Response:
    """List the quarantined rows. `last_decision` is the number of the assignment that was just made."""
    quarantine = list_quarantine(context.project, context.current_snapshot, PAGE_SIZE, offset)
    can_assign = any(row["is_assignable"] for row in quarantine["rows"])
    return context.render_page(
        "quarantine.html",
        rows=quarantine["rows"],
        total=quarantine["total"],
        entities=list_entities(read_registry_state(context.project)) if can_assign else [],
        offset=offset,
        page_size=PAGE_SIZE,
        last_decision=last_decision,
    )


@router.post("/quarantine")
def assign_record(context: DecideContext, form: Form, offset: CountParameter = 0) -> Response:
    """Assign the record in the form to an entity, and return to the same page of the list."""
    record_key = form["source"], form["record_id"]
    result = assign_record_to_entity(context.project, record_key, form["entity"], author=context.caller.name)
    return context.build_redirect(
        "/quarantine", offset=offset, last_decision=max(result.decisions, default=0)
    )
