"""Builds the `consents` table: the consent that each record states, for which identifier, and when.

In this module, `records` has source, record_id, signature, status, time, created, load and version.
"""

from collections.abc import Collection
from datetime import datetime

import polars as pl

from idr_platform.core.columns import (
    CONSENT_PREFIX,
    CONSENT_TIME_PREFIX,
    UTC_DATETIME,
    filter_by_prefix,
    group_id_columns,
)
from idr_platform.core.consent import RECORD_TYPE, ConsentState
from idr_platform.core.consent_columns import CONSENT_EVENT_COLUMNS
from idr_platform.settings import Settings
from idr_platform.settings.rules import is_order_type
from idr_platform.settings.sources import Source, to_column_list
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS
from idr_platform.sources.record_versions import RecordStatus
from idr_platform.store.state import Load, LoadReading

_STATUS, _STATE, _TIME = pl.col("status"), pl.col("state"), pl.col("time")
_IS_GRANT = _STATE.eq_missing(ConsentState.GRANTED.value)
_READING_COLUMNS: dict[str, pl.DataType] = {
    "load": pl.UInt32(),
    "version": pl.UInt32(),
    "read_at": UTC_DATETIME,
    "purposes": pl.List(pl.String),
}


def build_consent_events(
    records: pl.DataFrame, signatures: pl.DataFrame, loads: Collection[Load], settings: Settings
) -> pl.DataFrame:
    """Return the column signature and CONSENT_EVENT_COLUMNS, with a row per consent event and identifier.

    `signatures` has source, record_id (of its newest current record), and the normalised `id:` and `consent:`
    columns. A withdrawal outlives the replacement or retraction of its record; a grant does not. An event
    without an identifier has the type RECORD_TYPE, because a withdrawal still suppresses its profile.
    """
    schema = {"signature": pl.UInt32()} | CONSENT_EVENT_COLUMNS
    types_by_column = {
        column: type_
        for type_, columns in group_id_columns(signatures.columns).items()
        if not is_order_type(type_)
        for column in columns
    }
    has_no_identifier = pl.all_horizontal(True, *(pl.col(column).is_null() for column in types_by_column))
    identifiers = [(type_, pl.col(column)) for column, type_ in types_by_column.items()]
    identifiers.append(
        (RECORD_TYPE, pl.when(has_no_identifier).then(pl.format("{}/{}", "source", "record_id")))
    )

    def expand_identifiers(events: pl.DataFrame, purpose: str) -> pl.LazyFrame:
        rows = events.hstack(signatures.select("source", *types_by_column)[events["signature"]]).lazy()
        return pl.concat(
            rows.with_columns(purpose=pl.lit(purpose), type=pl.lit(type_), value=value)
            .drop_nulls("value")
            .select(pl.col(name).cast(dtype) for name, dtype in schema.items())
            for type_, value in identifiers
        )

    frames = [pl.LazyFrame(schema=schema)]
    for column in filter_by_prefix(signatures.columns, CONSENT_PREFIX):
        purpose = column.removeprefix(CONSENT_PREFIX)
        rows = records.select(
            *RECORD_KEY_COLUMNS, "signature", "status", "time", "created", "load", "version"
        )
        rows = rows.with_columns(state=signatures[column].gather(rows["signature"]))
        rows = rows.with_columns(lacks_column=_is_read_without(purpose, loads))
        rows = _add_stated_times(rows, signatures.get_column(CONSENT_TIME_PREFIX + purpose, default=None))
        stated = _date_stated_events(rows, signatures[column], signatures["record_id"])
        frames.append(expand_identifiers(stated, purpose))
        inferred = _infer_withdrawals(rows, purpose, loads, settings)
        if not inferred.is_empty():
            frames.append(expand_identifiers(inferred, purpose).unique(list(CONSENT_EVENT_COLUMNS)))
    return pl.concat(frames).collect()


def append_reading(
    previous: Load | None, source: Source, version: int, time: datetime, missing_columns: Collection[str] = ()
) -> tuple[LoadReading, ...]:
    """Return the readings of the load `previous`, plus this one if `source` can change from yes to no.

    `missing_columns` are the `optional` columns that the input lacks. A missing column does not mean no.
    """
    readings = previous.readings if previous else ()
    if source.kind != "user" or not any(source.consent.values()):
        return readings
    purposes = [
        purpose
        for purpose, columns in source.consent.items()
        if any(name not in missing_columns for name in to_column_list(columns))
    ]
    return (*readings, LoadReading(version, time, purposes))


def build_reading_frame(loads: Collection[Load]) -> pl.DataFrame:
    """Return the recorded readings of `loads`, with the columns load, version, read_at and purposes."""
    rows = [
        (load.number, reading.version, reading.time, reading.purposes)
        for load in loads
        for reading in load.readings
    ]
    return pl.DataFrame(rows, schema=_READING_COLUMNS, orient="row")


def _is_read_without(purpose: str, loads: Collection[Load]) -> pl.Expr:
    """Return whether a row (load, version) is from a recorded reading that had no column for `purpose`."""
    reading_keys = [
        load.number * 2**32 + reading.version
        for load in loads
        for reading in load.readings
        if purpose not in reading.purposes
    ]
    if not reading_keys:
        return pl.lit(False)
    return (pl.col("load").cast(pl.Int64) * 2**32 + pl.col("version")).is_in(reading_keys)


def _infer_withdrawals(
    rows: pl.DataFrame, purpose: str, loads: Collection[Load], settings: Settings
) -> pl.DataFrame:
    """Return a withdrawal (signature, state, time, record_id) per change of a `user` record from yes to no.

    `rows` are the records with their `state`. A change has a row for the signature of both versions, so that
    it covers an address that was edited at the same time. It is dated by the row's time or, if that is
    missing or did not advance, by when the row was read.
    """
    event_sources = [name for name, source in settings.sources.items() if source.kind != "user"]
    ended_grants = rows.filter(_STATUS.is_not_null(), _IS_GRANT, ~pl.col("source").is_in(event_sources))
    if ended_grants.is_empty():
        return ended_grants.select("signature", "state", "time", "record_id")
    versions = _order_versions(rows.join(ended_grants, on=RECORD_KEY_COLUMNS, how="semi"), loads)

    # A null state means no only if the purpose was mapped when the row was read. Without a recorded reading,
    # that holds for the rows that the current mapping has read, since a new mapping removes the others.
    mapping_sources = [name for name, source in settings.sources.items() if source.consent.get(purpose)]
    was_mapped = pl.coalesce(
        pl.col("purposes").list.contains(purpose),
        pl.col("source").is_in(mapping_sources) & _STATUS.ne_missing(RecordStatus.REMOVED.value),
    )
    previous_time = _TIME.shift().over(RECORD_KEY_COLUMNS)
    changes = (
        versions.filter(_STATE.is_not_null() | was_mapped)
        .with_columns(
            was_grant=_IS_GRANT.shift().over(RECORD_KEY_COLUMNS),
            previous_signature=pl.col("signature").shift().over(RECORD_KEY_COLUMNS),
            has_later_time=(previous_time < _TIME).fill_null(_TIME.is_not_null()),
            is_granted_again=_IS_GRANT.cum_sum(reverse=True).over(RECORD_KEY_COLUMNS) > 0,
        )
        .filter("was_grant", _STATE.is_null())
        # Without row times, the record's next grant has no time either. It ends this withdrawal and no other.
        .filter(pl.col("has_later_time") | ~pl.col("is_granted_again"))
        .with_columns(
            state=pl.lit(ConsentState.WITHDRAWN.value),
            time=pl.when("has_later_time").then(_TIME).otherwise(pl.coalesce("read_at", _TIME)),
        )
    )
    return pl.concat(
        changes.select(pl.col(column).alias("signature"), "state", "time", "record_id")
        for column in ("signature", "previous_signature")
    )


def _order_versions(rows: pl.DataFrame, loads: Collection[Load]) -> pl.DataFrame:
    """Sort `rows` (records with `state`) by precedence, current row last, and add read_at and purposes.

    Rows of one record with the same time and reading are duplicates and not a change, so only one is kept.
    """
    file_name = pl.col("load").replace_strict({load.number: load.file for load in loads})
    return (
        rows.join(build_reading_frame(loads), on=["load", "version"], how="left")
        .sort(_STATUS.is_null(), "time", file_name, "version", "state")
        .unique([*RECORD_KEY_COLUMNS, "time", "load", "version"], keep="last", maintain_order=True)
    )


def _add_stated_times(rows: pl.DataFrame, times: pl.Series | None) -> pl.DataFrame:
    """Add `stated_at` to `rows` (records with `state`). `times` is microseconds as text, by signature.

    A withdrawal with the same time as a grant of its record gets null, since that time was not updated.
    """
    if times is None or not times.count():
        return rows.with_columns(stated_at=pl.lit(None, UTC_DATETIME))
    stated_at = pl.col("stated_at")
    rows = rows.with_columns(stated_at=times.cast(pl.Int64).cast(UTC_DATETIME).gather(rows["signature"]))
    if not rows["status"].count():
        return rows
    is_stale = ~_IS_GRANT & stated_at.is_not_null() & _IS_GRANT.any().over(*RECORD_KEY_COLUMNS, "stated_at")
    return rows.with_columns(stated_at=pl.when(~is_stale).then(stated_at))


def _date_stated_events(rows: pl.DataFrame, states: pl.Series, newest_record_ids: pl.Series) -> pl.DataFrame:
    """Return signature, state, time and record_id for each signature that states consent.

    `rows` are the records with their `state`. `states` and `newest_record_ids` are indexed by signature.
    Without `stated_at`, uncertainty favours a withdrawal:
    it gets the latest possible time, and a grant gets the earliest.
    """
    rows = rows.with_columns(granted_at=_date_grants(rows))
    lapsed = rows.filter(_IS_GRANT, status=RecordStatus.REMOVED.value)
    if lapsed.height:
        lapsed = lapsed.join(rows.filter(_STATUS.is_null()), on=RECORD_KEY_COLUMNS, how="anti")
    is_effective = ~_IS_GRANT | _STATUS.is_null()
    dated = pl.concat([rows.filter(_STATE.is_not_null(), is_effective), lapsed])
    dated = dated.with_columns(
        time=pl.coalesce("stated_at", pl.when(_IS_GRANT).then("granted_at").otherwise("time"))
    )
    events = dated.group_by("signature").agg(
        effective_time=pl.when(is_effective).then("time").max(),
        first_time=_TIME.min(),
        is_effective=is_effective.any(),
    )
    record_ids = newest_record_ids.gather(events["signature"])
    if record_ids.has_nulls():
        # A signature without a current record is attributed to its latest record.
        superseded = events["signature"].filter(record_ids.is_null())
        latest = (
            dated.filter(pl.col("signature").is_in(superseded.implode()))
            .sort("time", "record_id")
            .filter(pl.col("signature").is_last_distinct())
        )
        record_ids = record_ids.fill_null(
            events["signature"].replace_strict(latest["signature"], latest["record_id"], default=None)
        )
    return events.select(
        "signature",
        state=pl.when("is_effective")
        .then(states.gather(events["signature"]))
        .otherwise(pl.lit(ConsentState.LAPSED.value)),
        time=pl.when("is_effective").then("effective_time").otherwise("first_time"),
        record_id=record_ids,
    ).sort("signature")


def _date_grants(rows: pl.DataFrame) -> pl.Series:
    """Return, for each of `rows` (records with `state`), since when its record has granted continuously.

    Any edit advances a row's time, so that time dates a grant only if an earlier version had no grant.
    """
    earliest_times = rows.select(pl.min_horizontal("created", "time")).to_series()
    superseded_ids = rows.filter(_STATUS.is_not_null())["record_id"]
    if superseded_ids.is_empty():
        return earliest_times
    versions = (
        rows.with_columns(earliest_time=earliest_times)
        .with_row_index("row")
        .filter(pl.col("record_id").is_in(superseded_ids.implode()))
    )
    # A row that was read before its consent column was mapped, or without it, does not interrupt a grant.
    had_column = _STATUS.ne_missing(RecordStatus.REMOVED.value) & ~pl.col("lacks_column")
    is_interruption = ~_IS_GRANT & (_STATE.is_not_null() | had_column)
    interrupted_at = pl.when(is_interruption).then(_TIME).max().over(RECORD_KEY_COLUMNS)
    granted_at = (
        versions.with_columns(
            renewed_at=pl.when(_IS_GRANT & (interrupted_at.is_null() | (interrupted_at <= _TIME))).then(
                _TIME
            ),
            first_granted_at=pl.when(_IS_GRANT).then("earliest_time"),
            is_undated=_IS_GRANT & pl.col("earliest_time").is_null(),
        )
        .select(
            pl.when(is_interruption.any().over(RECORD_KEY_COLUMNS))
            .then(pl.col("renewed_at").min().over(RECORD_KEY_COLUMNS))
            .when(~pl.col("is_undated").any().over(RECORD_KEY_COLUMNS))
            .then(pl.col("first_granted_at").min().over(RECORD_KEY_COLUMNS))
        )
        .to_series()
    )
    return earliest_times.clone().scatter(versions["row"], granted_at)
