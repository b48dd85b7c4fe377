"""The profile API."""

from datetime import date, datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Path, Request
from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from idr_platform.queries.indexed_lookup import MAX_DESCRIBED_PROFILES
from idr_platform.queries.refs import RefMatch
from idr_platform.settings.attributes import ValueType
from idr_platform.web.authentication import ReadAccess
from idr_platform.web.profile_indexes import run_profile_query

MAX_REF_COUNT = 1_000
MAX_INLINE_REF_COUNT = 5
MAX_REF_LENGTH = 2_000
NOT_FOUND_MESSAGE = "No record, identifier or profile matches."
router = APIRouter(prefix="/v1/profiles", tags=["profiles"])

type Value = str | bool | int | float | datetime | date | None


class Identifier(BaseModel):
    type: str
    value: str
    records: int
    first_seen: datetime | None
    last_seen: datetime | None
    is_shared: bool = Field(description="True for a high-cardinality value, which creates no links.")


class SourceCount(BaseModel):
    source: str
    records: int


class Profile(BaseModel):
    profile_id: str
    record_count: int
    confidence: float = Field(description="1 if the profile depends on no probabilistic match.")
    golden_record: dict[str, Value]
    sources: list[SourceCount]
    identifiers: list[Identifier]
    traits: dict[str, Value] = Field({}, description="Present if the settings define any trait.")
    trait_types: dict[str, ValueType] = Field({}, description="The type of each of `traits`.")
    trait_error: str | None = Field(None, description="In place of `traits`, if one of them fails.")


class LookupResult(BaseModel):
    kind: Literal["record", "identifier", "profile"] = Field(description="What the REF resolved to.")
    profile_ids: list[str] = Field(description="Every matching profile, oldest first.")
    profiles: list[Profile] = Field(description=f"The first {MAX_DESCRIBED_PROFILES} of `profile_ids`.")
    note: str | None = Field(description="The reason why a known REF belongs to no profile.")
    snapshot: int


class BatchLookupRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    refs: list[Annotated[str, StringConstraints(max_length=MAX_REF_LENGTH)]] = Field(max_length=MAX_REF_COUNT)


class BatchLookupResponse(BaseModel):
    results: list[LookupResult | None] = Field(description="In the order of `refs`; null for an unknown REF.")


def require_profile_id(match: RefMatch | None) -> str:
    """Return the id of the one profile of `match`, or raise HTTPException 404 or 409."""
    if match is None or not match.profile_ids:
        raise HTTPException(404, NOT_FOUND_MESSAGE)
    if len(match.profile_ids) > 1:
        # The response holds one profile, and picking one could disclose another person's data.
        raise HTTPException(409, "Several profiles have that identifier. /v1/profiles lists them.")
    return match.profile_ids[0]


@router.get("/{ref:path}", response_model=LookupResult, response_model_exclude_unset=True)
async def look_up_ref(
    request: Request, access: ReadAccess, ref: Annotated[str, Path(max_length=MAX_REF_LENGTH)]
) -> Any:
    """Look up `type:value` in any format, `source/record_id` or a profile id. A merged id redirects."""
    result = await run_profile_query(request, access.project, lambda lookup: lookup.look_up_ref(ref))
    if result is None:
        raise HTTPException(404, NOT_FOUND_MESSAGE)
    return result


@router.post("/batch", response_model=BatchLookupResponse, response_model_exclude_unset=True)
async def look_up_refs(request: Request, access: ReadAccess, batch: BatchLookupRequest) -> Any:
    """Look up several REFs in one snapshot."""
    results = await run_profile_query(
        request,
        access.project,
        lambda lookup: [lookup.look_up_ref(ref) for ref in batch.refs],
        use_thread=len(batch.refs) > MAX_INLINE_REF_COUNT,
    )
    return {"results": results}
