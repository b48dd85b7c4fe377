"""The feed of profile changes."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field

from idr_platform.core.profile_lifecycle import ProfileChange
from idr_platform.queries.change_feed import ChangePage, RevertedCursorError, list_changes
from idr_platform.store.snapshot import read_manifest
from idr_platform.web.authentication import ReadAccess
from idr_platform.web.parameters import CursorParameter, TimeParameter

MAX_CHANGE_COUNT = 10_000
router = APIRouter(prefix="/v1/changes", tags=["profiles"])


class Change(BaseModel):
    snapshot: int
    time: datetime | None
    change: ProfileChange
    profile_id: str
    other_profile_id: str | None = Field(description="The profile it merged into, or split from.")
    evidence: str
    type: str | None
    source: str | None
    record_id: str | None


class ChangeFeed(BaseModel):
    changes: list[Change]
    cursor: str | None = Field(description="Pass it back for the next changes, now or after a later run.")
    has_more: bool


@router.get("", response_model=ChangeFeed)
def list_profile_changes(
    access: ReadAccess,
    cursor: CursorParameter = "",
    since: TimeParameter = None,
    limit: Annotated[int, Query(ge=1, le=MAX_CHANGE_COUNT)] = 1_000,
) -> Any:
    """List the profiles that were created, merged, split or emptied, oldest first."""
    manifest = read_manifest(access.project.directory)
    snapshot = manifest.get_snapshot(manifest.current)
    try:
        return (
            list_changes(snapshot, cursor, limit, since)
            if snapshot
            else ChangePage([], cursor or None, False)
        )
    except RevertedCursorError as error:
        raise HTTPException(409, str(error)) from None
