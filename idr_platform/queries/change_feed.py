"""Pages of the `profile_changes` table, oldest first."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

import polars as pl
from pydantic import Field, TypeAdapter

from idr_platform.errors import IdrError
from idr_platform.queries.pagination import UtcTime, decode_cursor, encode_cursor, select_page
from idr_platform.store.history import scan_profile_changes, scan_snapshot_times
from idr_platform.store.snapshot import Snapshot

# The time of the row's snapshot, then its _SORT_KEY. A restored store reuses snapshot numbers, but not times.
_CURSOR: TypeAdapter[tuple[Any, ...]] = TypeAdapter(
    tuple[UtcTime | None, Annotated[int, Field(ge=0, lt=2**63)], str, str, str]
)
_SORT_KEY = [
    pl.col("snapshot"),
    pl.col("change").cast(pl.String),
    pl.col("profile_id"),
    pl.col("other_profile_id").fill_null(""),
]


class RevertedCursorError(IdrError):
    """The cursor is in a snapshot that a rollback or a restore has withdrawn."""


@dataclass(frozen=True)
class ChangePage:
    changes: list[dict[str, Any]]  # with the columns of the profile_changes table
    cursor: str | None  # continues after `changes`, even if there are no more yet
    has_more: bool


def list_changes(
    snapshot: Snapshot, cursor: str | None, limit: int, since: datetime | None = None
) -> ChangePage:
    """Return up to `limit` changes that follow `cursor` and are not older than `since`."""
    changes, after = scan_profile_changes(snapshot), None
    if cursor:
        time, *after = decode_cursor(cursor, _CURSOR)
        times = dict(scan_snapshot_times(snapshot).collect().iter_rows())
        if times.get(after[0]) != time:
            raise RevertedCursorError(
                f"The cursor is in snapshot {after[0]}, which a rollback or a restore has withdrawn. "
                "Retry after `idr approve`, or load the tables again and continue with `since`."
            )
    if since:
        changes = changes.filter(pl.col("time") >= since)
    page, has_more = select_page(changes, _SORT_KEY, after, limit)
    if page.height:
        cursor = encode_cursor(page.select("time", *_SORT_KEY).row(-1), _CURSOR)
    return ChangePage(page.to_dicts(), cursor or None, has_more)
