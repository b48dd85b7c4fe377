"""Finds changes from yes to no in `user` sources without a key.

There, each version of a row is a record of its own. They can be in different components, so a run cannot
compare them as it does the versions of a keyed record.
"""

import polars as pl

from idr_platform.core.consent import ConsentState
from idr_platform.core.consent_columns import CONSENT_EVENT_COLUMNS
from idr_platform.pipeline.consent_events import build_reading_frame
from idr_platform.pipeline.stored_signatures import normalise_stored_signatures
from idr_platform.resolution.link.observed import iter_identifier_values
from idr_platform.settings import Settings
from idr_platform.store.row_selection import is_in_series
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.state import Load
from idr_platform.store.tables import Table
from idr_platform.sync.consent.suppression import is_most_specific, list_login_types

_IDENTIFIER_KEY = ["source", "purpose", "type", "value"]
_MAX_VERSION = 2**32 - 1
_TIME, _IS_CURRENT = pl.col("time"), pl.col("status").is_null()


def list_keyless_sources(settings: Settings) -> list[str]:
    return [name for name, source in settings.sources.items() if source.kind == "user" and not source.key]


def infer_keyless_withdrawals(snapshot: Snapshot, settings: Settings) -> pl.DataFrame:
    """Return a withdrawal (CONSENT_EVENT_COLUMNS) for each grant that a row without one has replaced.

    The replacement has the grant's most specific identifier, and is later than every grant of the source for
    that identifier: in a later reading of the same file, or in a later file (by row time, then by name). It
    need not be current, because a withdrawal outlives its record.
    """
    no_withdrawals = pl.DataFrame(schema=CONSENT_EVENT_COLUMNS)
    sources = [
        name for name in list_keyless_sources(settings) if any(settings.sources[name].consent.values())
    ]
    loads = [load for load in snapshot.state.loads.values() if load.source in sources]
    has_versions = len(loads) > len({load.source for load in loads}) or any(load.version for load in loads)
    # The consents of a rollback belong to the newest snapshot, and are evaluated there.
    if not has_versions or snapshot.state.rolled_back_to is not None:
        return no_withdrawals
    is_mapped = pl.any_horizontal(
        (pl.col("source") == name) & (pl.col("purpose") == purpose)
        for name in sources
        for purpose, columns in settings.sources[name].consent.items()
        if columns
    )
    grants = (
        snapshot.scan_table(Table.CONSENTS)
        .filter(is_mapped, pl.col("state") != ConsentState.WITHDRAWN.value)
        .with_columns(pl.col("source", "purpose", "type").cast(pl.String))
        .collect()
    )
    if grants.is_empty():
        return no_withdrawals

    replacements = _find_replacements(snapshot, grants, loads, settings)
    grant_key = ["signature", "purpose"]
    anchors = grants.filter(is_most_specific(list_login_types(settings), grant_key))
    ended_grants = anchors.select("signature", *_IDENTIFIER_KEY).join(replacements, on=_IDENTIFIER_KEY)
    return (
        grants.drop("record_id", "time")
        .join(ended_grants.select(*grant_key, "record_id", "time"), on=grant_key)
        .with_columns(state=pl.lit(ConsentState.WITHDRAWN.value))
        .select(pl.col(name).cast(dtype) for name, dtype in CONSENT_EVENT_COLUMNS.items())
        .unique()
    )


def _find_replacements(
    snapshot: Snapshot, grants: pl.DataFrame, loads: list[Load], settings: Settings
) -> pl.DataFrame:
    """Return _IDENTIFIER_KEY for each identifier of `grants` that changed to no, with record_id and time.

    `grants` are the consents rows of `loads`, including lapsed ones. The record_id is that of the latest
    replacement, and the time is that of the first.
    """
    file_ranks = {load.number: rank for rank, load in enumerate(sorted(loads, key=lambda load: load.file))}
    # An unchanged row keeps its version, although it belongs to its file's latest reading too.
    last_version = pl.when(_IS_CURRENT).then(_MAX_VERSION).otherwise("version").cast(pl.Int64)
    file_order = pl.col("load").replace_strict(file_ranks, return_dtype=pl.Int64) * (_MAX_VERSION + 1)
    records = (
        snapshot.scan_table(Table.RECORDS)
        .filter(pl.col("load").is_in(list(file_ranks)))
        .select(
            "signature", "record_id", "load", "version", "time", "status", pl.col("source").cast(pl.String)
        )
        .collect()
        .with_columns(order=file_order + pl.col("version"), last_order=file_order + last_version)
    )
    grants_by_load = (
        grants.select("signature", *_IDENTIFIER_KEY)
        .join(records.drop("source"), on="signature")
        .group_by(*_IDENTIFIER_KEY, "load")
        .agg(granted_order=pl.col("last_order").max(), granted_at=_TIME.max())
    )
    latest_grants = (
        grants_by_load.sort("granted_at", "granted_order").unique(_IDENTIFIER_KEY, keep="last").drop("load")
    )
    candidates = records.join(grants.select("source", "purpose").unique(), on="source").join(
        grants, on=["signature", "purpose"], how="anti"
    )
    follows_grant = pl.col("order") > pl.col("granted_order")
    has_later_time = (pl.col("granted_at") < _TIME).fill_null(False)
    has_earlier_time = (pl.col("granted_at") > _TIME).fill_null(False)
    is_same_file = pl.col("order") // (_MAX_VERSION + 1) == pl.col("granted_order") // (_MAX_VERSION + 1)
    # Without a recorded reading, only a current row is known to have been read with the consent column.
    was_mapped = pl.col("purposes").list.contains(pl.col("purpose")).fill_null(_IS_CURRENT)
    return (
        candidates.join(_read_identifiers(snapshot, candidates, settings), on="signature")
        # A yes and a no in one reading of a file are two people's, or duplicates, and not a change.
        .join(grants_by_load, on=[*_IDENTIFIER_KEY, "load"], how="left")
        .filter(follows_grant.fill_null(True))
        .drop("granted_order", "granted_at")
        .join(latest_grants, on=_IDENTIFIER_KEY)
        .filter(has_later_time | (follows_grant & (is_same_file | ~has_earlier_time)))
        .join(build_reading_frame(loads), on=["load", "version"], how="left")
        .filter(was_mapped)
        .with_columns(time=pl.when(has_later_time).then(_TIME).otherwise(pl.coalesce("read_at", _TIME)))
        .sort("order", "record_id")
        .group_by(_IDENTIFIER_KEY)
        .agg(pl.col("record_id").last(), _TIME.min())
    )


def _read_identifiers(snapshot: Snapshot, records: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Return the signature, type and value of each identifier of `records` (signature, status).

    Only current records have stored links, so the signatures of the others are normalised again.
    """
    columns = ["signature", pl.col("type").cast(pl.String), "value"]
    links = snapshot.scan_table(Table.LINKS).filter(is_in_series("signature", records["signature"]))
    frames = [links.select(columns).collect()]
    is_superseded = is_in_series("signature", records.drop_nulls("status")["signature"])
    raw = snapshot.scan_table(Table.SIGNATURES).filter(is_superseded).collect()
    if not raw.is_empty():
        normalised = normalise_stored_signatures(raw.drop("signature", "component"), settings)
        frames += [
            values.select(columns)
            for _, values in iter_identifier_values(normalised.with_columns(raw["signature"]))
        ]
    return pl.concat(frames).unique()
