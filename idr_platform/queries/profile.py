"""Describes everything that a snapshot contains about one profile."""

from typing import Any

import polars as pl

from idr_platform.core.link_outcomes import MatchStatus, RefusalReason
from idr_platform.queries.lineage import (
    describe_decisions,
    find_decisions,
    list_former_ids,
    list_history,
    list_refused_links,
    read_known_decisions,
)
from idr_platform.queries.profile_reader import RECORD_COLUMNS, ProfileReader
from idr_platform.queries.profile_traits import describe_traits
from idr_platform.resolution.golden.origins import unpack_origins
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table

MAX_LISTED_ROWS = 200  # per list; counts always cover the whole profile


def describe_profile(profile_id: str, snapshot: Snapshot) -> dict[str, Any]:
    """Return the document that `idr show --json` prints. Dates and times are not yet strings."""
    return build_profile_description(ProfileReader(profile_id, snapshot))


def build_profile_description(reader: ProfileReader) -> dict[str, Any]:
    """Return the result of `describe_profile` for the profile of `reader`."""
    profile_id, snapshot = reader.profile_id, reader.snapshot
    reader.prefetch_tables(
        {
            Table.RECORDS: RECORD_COLUMNS,
            Table.MEMBERSHIPS: None,
            Table.SCORED_PAIRS: None,
            Table.CONFLICTS: None,
        }
    )
    memberships = reader.memberships.lazy().filter(profile_id=profile_id)
    origins = unpack_origins(reader.scan_profile(Table.GOLDEN_ORIGINS))
    blocked_links = reader.links.lazy().filter(refusal=RefusalReason.BLOCKED_VALUE)
    scans = {
        "golden_record": reader.scan_profile(Table.GOLDEN_RECORD),
        "origins": origins.sort("field", "source", "record_id"),
        "conflicts": reader.scan_profile(Table.FIELD_CONFLICTS).sort(pl.all()),
        "revenue": reader.scan_profile(Table.REVENUE).sort("currency"),
        "sources": memberships.group_by("source").agg(pl.col("records").sum()).sort("source"),
        "blocked": blocked_links.select("type", "value").unique().sort(pl.all()),
        "guesses": _scan_probabilistic_links(reader),
        "identifiers": _scan_identifiers(reader, memberships),
        "records": _scan_records(reader),
    }
    sections = {
        name: rows.to_dicts() for name, rows in zip(scans, pl.collect_all(scans.values()), strict=True)
    }
    former_ids = list_former_ids([profile_id], snapshot)
    return {
        "profile_id": profile_id,
        "record_count": reader.row["records"],
        "confidence": reader.row["confidence"],
        **sections,
        "golden_record": sections["golden_record"][0],
        **describe_traits(reader),
        "former_ids": former_ids,
        "history": list_history([profile_id, *former_ids], snapshot)[-MAX_LISTED_ROWS:],
        "decisions": describe_decisions(find_decisions(reader, read_known_decisions(snapshot)), snapshot),
        "kept_apart": list_refused_links(reader).head(MAX_LISTED_ROWS).to_dicts(),
    }


def _scan_probabilistic_links(reader: ProfileReader) -> pl.LazyFrame:
    """Return source, record_id, other_source, other_record_id and probability, least probable first."""
    return (
        reader.scan_by_signature(Table.SCORED_PAIRS)
        .filter(status=MatchStatus.LINKED)
        .select("source", "record_id", "other_source", "other_record_id", "probability")
        .sort("probability", "source", "record_id")
        .head(MAX_LISTED_ROWS)
    )


def _scan_identifiers(reader: ProfileReader, memberships: pl.LazyFrame) -> pl.LazyFrame:
    """Return type, value, records, first_seen, last_seen and is_shared of each unblocked identifier."""
    return (
        reader.links.lazy()
        .filter(pl.col("refusal").ne_missing(RefusalReason.BLOCKED_VALUE))
        .drop("records")
        .join(memberships, on="signature")
        .group_by("type", "value")
        .agg(
            pl.col("records").sum(),
            pl.col("first_seen").min(),
            pl.col("last_seen").max(),
            is_shared=(pl.col("refusal") == RefusalReason.SHARED_IDENTIFIER).any(),
        )
        # Rare types first, so that a thousand cookies do not displace the one email.
        .sort(pl.len().over("type"), "type", "value")
        .head(MAX_LISTED_ROWS)
        .sort("type", "value")
    )


def _scan_records(reader: ProfileReader) -> pl.LazyFrame:
    """Return source, record_id, time and event, newest first. User records are truncated after events."""
    return (
        reader.scan_profile(Table.RECORDS)
        .select("source", "record_id", "time", "event")
        .sort(
            pl.col("event").is_not_null(),
            "time",
            "source",
            "record_id",
            descending=[False, True, False, False],
            nulls_last=True,
        )
        .head(MAX_LISTED_ROWS)
    )
