"""Distinguishes a change of consent from a repeat of it, in event sources.

A page view or an order repeats the consent that was stored earlier, so its own time does not date the grant.
The history of an identifier can span several components, so this is evaluated per sync and not per run.

In this module, `consents` has the column signature and CONSENT_EVENT_COLUMNS, and `records` has signature,
record_id, status, time and created.
"""

from collections.abc import Collection

import numpy as np
import polars as pl

from idr_platform.core.columns import UTC_DATETIME
from idr_platform.core.consent import ConsentState
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS
from idr_platform.sync.consent.suppression import build_match_key

_IDENTIFIER_KEY = ["purpose", "source", "type", "key"]
_EVENT_COLUMNS = ["signature", "record_id", "status", "time", "created"]
# A stated consent time can precede the event. An undated change stays undated.
_EARLIER_TIME = pl.when(pl.col("time") < pl.col("changed_at")).then("time").otherwise("changed_at")


def date_event_grants(
    grants: pl.DataFrame, consents: pl.LazyFrame, records: pl.LazyFrame, weak_types: Collection[str]
) -> pl.DataFrame:
    """Return `grants` (source, record_id, time, ...) with `time` set to when the state changed to granted.

    `consents` are the rows of the event sources, for the purpose of `grants`. Other grants are unchanged.
    """
    if grants.is_empty():
        return grants
    selected = consents.join(grants.lazy().select(RECORD_KEY_COLUMNS), on=RECORD_KEY_COLUMNS, how="semi")
    signatures = selected.select("signature", *RECORD_KEY_COLUMNS).unique().collect()
    if signatures.is_empty():
        return grants
    related = _select_connected(_add_keys(consents).collect(), signatures["signature"])
    events = _order_events(related, records)
    first_events = _find_first_events(events, _link_previous_events(events, related), weak_types)
    change_times = (
        events.with_columns(changed_at=events["time"].gather(first_events))
        .filter("is_grant", pl.col("status").is_null())
        .group_by("signature")
        .agg(pl.col("changed_at").max())
    )
    redated = signatures.join(change_times, on="signature", how="left").select(
        *RECORD_KEY_COLUMNS, pl.col("changed_at").cast(UTC_DATETIME), is_event=True
    )
    return (
        grants.join(redated, on=RECORD_KEY_COLUMNS, how="left")
        .with_columns(time=pl.when("is_event").then(_EARLIER_TIME).otherwise("time"))
        .drop("changed_at", "is_event")
    )


def find_state_changes(consents: pl.DataFrame, records: pl.DataFrame) -> pl.DataFrame:
    """Return the source and record_id of the `records` in which the state of an identifier changes.

    Retention must keep these. Without them, a later repeat of a grant would look like a new one.
    """
    keyed = _add_keys(consents.lazy()).collect()
    events = _order_events(keyed, records.lazy())
    changes = _link_previous_events(events, keyed).filter(pl.col("is_grant").ne_missing(pl.col("was_grant")))
    return changes.select(RECORD_KEY_COLUMNS).unique()


def _add_keys(consents: pl.LazyFrame) -> pl.LazyFrame:
    """Return signature, _IDENTIFIER_KEY and `is_grant`, which is also true for a lapsed grant."""
    return consents.select(
        "signature",
        "purpose",
        "source",
        "type",
        key=build_match_key(pl.col("type"), pl.col("value")),
        is_grant=pl.col("state") != ConsentState.WITHDRAWN.value,
    )


def _select_connected(consents: pl.DataFrame, signatures: pl.Series) -> pl.DataFrame:
    """Return the keyed `consents` that a chain of shared identifiers connects to one of `signatures`."""
    while True:
        selected = consents.filter(pl.col("signature").is_in(signatures.implode()))
        neighbours = consents.join(selected, on=_IDENTIFIER_KEY, how="semi")["signature"].unique()
        if len(neighbours) == signatures.n_unique():
            return selected.unique()
        signatures = neighbours


def _order_events(consents: pl.DataFrame, records: pl.LazyFrame) -> pl.DataFrame:
    """Return one row per record and purpose of the keyed `consents`, numbered in time order by `event`.

    Undated events come first. At equal times, a withdrawal comes after a grant.
    """
    states = consents.lazy().select("signature", "purpose", "is_grant").unique()
    time = pl.when("is_grant").then(pl.min_horizontal("created", "time")).otherwise("time")
    return (
        records.select(_EVENT_COLUMNS)
        .filter(pl.col("signature").is_in(consents["signature"].implode()))
        .join(states, on="signature")
        .with_columns(time=time)
        .collect()
        .sort("time", ~pl.col("is_grant"), "record_id", "status")
        .with_row_index("event")
    )


def _link_previous_events(events: pl.DataFrame, consents: pl.DataFrame) -> pl.DataFrame:
    """Return one row per event and identifier, with that identifier's `previous` event and `was_grant`."""
    return (
        events.select("event", "signature", "purpose", "record_id")
        .join(consents, on=["signature", "purpose"])
        .unique(["event", *_IDENTIFIER_KEY])
        .sort("event")
        .with_columns(
            previous=pl.col("event").shift().over(_IDENTIFIER_KEY),
            was_grant=pl.col("is_grant").shift().over(_IDENTIFIER_KEY),
        )
    )


def _find_first_events(events: pl.DataFrame, links: pl.DataFrame, weak_types: Collection[str]) -> pl.Series:
    """Return, for each of `events`, the index of the event in which its state began.

    `links` is the result of `_link_previous_events`. A grant repeats the person's previous grant unless one
    of its identifiers has withdrawn since. It always repeats a previous grant on the same device, because a
    withdrawal elsewhere does not update the consent that the device has stored.
    """
    previous, was_grant = pl.col("previous").cast(pl.Int64), pl.col("was_grant")
    is_weak = pl.col("type").is_in(list(weak_types))
    latest = (
        links.filter("is_grant")
        .group_by("event")
        .agg(
            person_grant=previous.filter(was_grant & ~is_weak).max(),
            device_grant=previous.filter(was_grant & is_weak).max(),
            withdrawal=previous.filter(~was_grant).max(),
        )
    )
    is_person_repeat = pl.col("person_grant") > pl.col("withdrawal").fill_null(-1)
    repeats = latest.select(
        "event", repeated=pl.when(is_person_repeat).then("person_grant").otherwise("device_grant")
    ).drop_nulls()

    parents = np.arange(events.height)
    parents[repeats["event"].to_numpy()] = repeats["repeated"].to_numpy()
    # Pointer jumping: each pass halves the length of every chain of repeats.
    while not np.array_equal(grandparents := parents[parents], parents):
        parents = grandparents
    return pl.Series(parents)
