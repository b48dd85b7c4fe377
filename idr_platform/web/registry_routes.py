"""The registry API."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from idr_platform.errors import IdrError
from idr_platform.operations.registry_quarantine import (
    add_manual_record,
    assign_record_to_entity,
)
from idr_platform.queries.registry_quarantine import list_quarantined_records
from idr_platform.sources.registry.editor import RegistryEditor, edit_registry, read_registry_state
from idr_platform.sources.registry.listing import list_entities, list_senders
from idr_platform.web.authentication import DecideAccess, ReadAccess
from idr_platform.web.webhook_routes import RECEIPT_RESPONSES, build_receipt_response

Text = Annotated[str, StringConstraints(min_length=1, max_length=1_000)]
EntityRef = Annotated[Text, Field(description="An entity's current or former id, or its name.")]
router = APIRouter(prefix="/v1/registry", tags=["registry"])


class RegistryChange(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    note: Text | None = None


class NewEntity(RegistryChange):
    name: Text
    entity_id: Text | None = Field(None, description="An id from a trusted source. Default: generated.")
    fields: dict[Text, Text] = Field({}, max_length=100)


class NewMapping(RegistryChange):
    table: Text
    key: list[Text] = Field(max_length=20)
    entity: EntityRef | None = Field(description="Null blocks the key.")
    replace: bool = False


class NewTombstone(RegistryChange):
    entity: EntityRef
    redirect_to: EntityRef | None = Field(description="Null blocks the entity.")


class NewAssignment(RegistryChange):
    source: Text
    record_id: Text
    entity: EntityRef


class NewDenial(RegistryChange):
    sender: Text = Field(description="An email address or a domain.")


class NewRecord(BaseModel):
    model_config = ConfigDict(extra="forbid")

    source: Text
    values: dict[str, Any] = Field(description="Keyed by the source's column names.")
    entity: EntityRef | None = None


@router.get("/entities")
def get_entities(access: ReadAccess) -> list[dict[str, Any]]:
    """List the entities."""
    return list_entities(read_registry_state(access.project))


@router.get("/entities/{entity:path}")
def get_entity(access: ReadAccess, entity: str) -> dict[str, Any]:
    """Return an entity by id or name. A merged entity resolves to the one it was merged into."""
    state = read_registry_state(access.project)
    try:
        entity_id = RegistryEditor(state).find_live_entity(entity)
    except IdrError as error:
        raise HTTPException(404, str(error)) from None
    return next(row for row in list_entities(state) if row["entity_id"] == entity_id)


@router.post("/entities")
def register_entity(access: DecideAccess, body: NewEntity) -> dict[str, Any]:
    """Register an entity and return its id."""
    with edit_registry(access.project, access.caller.name, body.note) as editor:
        entity_id = editor.register_entity(body.name, body.entity_id, body.fields)
    return {"entity_id": entity_id, "decisions": editor.decision_numbers}


@router.post("/mappings")
def map_key(access: DecideAccess, body: NewMapping) -> dict[str, Any]:
    """Map a key of a mapping table to an entity, or block the key."""
    with edit_registry(access.project, access.caller.name, body.note) as editor:
        editor.map_key(body.table, body.key, body.entity, replace=body.replace)
    return {"decisions": editor.decision_numbers}


@router.post("/tombstones")
def create_tombstone(access: DecideAccess, body: NewTombstone) -> dict[str, Any]:
    """Merge an entity into `redirect_to`, or block it."""
    with edit_registry(access.project, access.caller.name, body.note) as editor:
        if body.redirect_to is None:
            editor.block_entity(body.entity)
        else:
            editor.merge_entity(body.entity, body.redirect_to)
    return {"decisions": editor.decision_numbers}


@router.get("/quarantine")
def get_quarantine(
    access: ReadAccess,
    blocked: bool = False,
    limit: Annotated[int, Query(ge=1, le=1_000)] = 100,
    offset: Annotated[int, Query(ge=0)] = 0,
) -> dict[str, Any]:
    """List the records that currently have no entity, with their full payloads."""
    records = list_quarantined_records(access.project, blocked=blocked)
    return {"count": len(records), "records": records[offset : offset + limit]}


@router.post("/assignments")
def assign_record(access: DecideAccess, body: NewAssignment) -> dict[str, Any]:
    """Assign a record to an entity and approve its sender. `sender` reports whether it is now trusted."""
    record_key = body.source, body.record_id
    result = assign_record_to_entity(
        access.project, record_key, body.entity, author=access.caller.name, note=body.note
    )
    return result._asdict()


@router.get("/senders")
def get_senders(access: ReadAccess) -> list[dict[str, Any]]:
    """List the known senders and their trust status."""
    return list_senders(read_registry_state(access.project))


@router.post("/denials")
def deny_sender(access: DecideAccess, body: NewDenial) -> dict[str, Any]:
    """Prevent a sender from ever being trusted."""
    with edit_registry(access.project, access.caller.name, body.note) as editor:
        editor.deny_sender(body.sender)
    return {"decisions": editor.decision_numbers}


@router.post("/records", responses=RECEIPT_RESPONSES)
def create_record(access: DecideAccess, body: NewRecord) -> JSONResponse:
    """Add a manually entered record."""
    receipt = add_manual_record(
        access.project, body.source, body.values, body.entity, author=access.caller.name
    )
    return build_receipt_response(receipt)
