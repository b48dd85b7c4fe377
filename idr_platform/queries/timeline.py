"""Pages of one profile's events, across sources."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import polars as pl
from pydantic import TypeAdapter

from idr_platform.core.properties import list_property_columns, pop_properties
from idr_platform.queries.pagination import UtcTime, decode_cursor, encode_cursor, select_page
from idr_platform.queries.profile_reader import ProfileReader
from idr_platform.settings import Settings
from idr_platform.store.tables import Table

EVENT_COLUMNS = ["source", "record_id", "time", "event", "amount", "refund", "currency"]
_UNDATED = datetime(1, 1, 2, tzinfo=UTC)  # sorts an event without a time as the oldest
_SORT_KEY = [pl.col("time").fill_null(_UNDATED), pl.col("source").cast(pl.String), pl.col("record_id")]
_CURSOR: TypeAdapter[tuple[Any, ...]] = TypeAdapter(tuple[UtcTime, str, str])


@dataclass(frozen=True)
class EventFilter:
    """Which events are listed. An empty collection selects everything."""

    sources: Collection[str] = ()
    included_names: Collection[str] = ()
    excluded_names: Collection[str] = ()
    start: datetime | None = None
    end: datetime | None = None  # exclusive

    def build_predicate(self) -> pl.Expr:
        predicate = ~pl.col("event").cast(pl.String).is_in(list(self.excluded_names)).fill_null(False)
        for column, values in (("source", self.sources), ("event", self.included_names)):
            if values:
                predicate &= pl.col(column).cast(pl.String).is_in(list(values))
        if self.start:
            predicate &= pl.col("time") >= self.start
        if self.end:
            predicate &= pl.col("time") < self.end
        return predicate


@dataclass(frozen=True)
class EventPage:
    profile_id: str
    events: list[dict[str, Any]]  # EVENT_COLUMNS, and `properties` by name
    cursor: str | None  # of the next page; None on the last page


def list_events(
    reader: ProfileReader,
    settings: Settings,
    *,
    limit: int,
    cursor: str = "",
    event_filter: EventFilter | None = None,
    newest_first: bool = True,
) -> EventPage:
    """Return up to `limit` of the profile's records from `event` sources, after `cursor`."""
    # The reader may have prefetched only some columns, so the snapshot is scanned.
    records = reader.snapshot.scan_table(Table.RECORDS).filter(component=reader.row["component"])
    events = (
        records.filter(pl.col("source").is_in(settings.event_sources), profile_id=reader.profile_id)
        .with_columns(time=pl.coalesce("time", "created"))
        .filter((event_filter or EventFilter()).build_predicate())
        .select(*EVENT_COLUMNS, *list_property_columns(records.collect_schema()))
    )
    after = decode_cursor(cursor, _CURSOR) if cursor else None
    page, has_more = select_page(events, _SORT_KEY, after, limit, descending=newest_first)
    rows = page.to_dicts()
    for row in rows:
        row["properties"] = pop_properties(row)
    next_cursor = encode_cursor(page.select(_SORT_KEY).row(-1), _CURSOR) if has_more else None
    return EventPage(reader.profile_id, rows, next_cursor)
