"""Summarises profile membership, so that most queries need not read every record."""

import numpy as np
import polars as pl

from idr_platform.core.columns import ADOPTED_ID_COLUMN
from idr_platform.core.factorisation import IntArray, factorise_rows
from idr_platform.resolution.cluster.anonymous_events import AnonymousAssignment
from idr_platform.resolution.link.identifier_columns import get_person_columns
from idr_platform.resolution.link.signature_summary import get_creation_times
from idr_platform.settings import Settings

MAX_PROBABILISTIC_CONFIDENCE = 0.999999  # only deterministic links give a confidence of 1


def list_memberships(
    signatures: pl.DataFrame, members: pl.DataFrame, records: pl.DataFrame, assignment: AnonymousAssignment
) -> pl.DataFrame:
    """Return one row per current signature and profile that contains records of it.

    `signatures` has the columns signature, source, records, first_seen and time. `members` is its subset with
    a profile, plus profile and profile_id, which `records` has too. The result has signature, source,
    records, first_seen, last_seen, profile, profile_id, adopted_id and, where profile is null, reason.
    """
    columns: list[str | pl.Expr] = [
        "signature",
        "source",
        "records",
        "first_seen",
        pl.col("time").alias("last_seen"),
    ]
    adopted_id = (
        pl.col(ADOPTED_ID_COLUMN) if ADOPTED_ID_COLUMN in members.columns else pl.lit(None, pl.String)
    )
    assigned = members.select(*columns, "profile", "profile_id", adopted_id.alias(ADOPTED_ID_COLUMN))
    reasons = assignment.reasons
    unassigned = signatures.select(columns)[reasons["signature"]].with_columns(reasons["reason"])
    events = records.select("signature", "source", "time", "created", "profile", "profile_id")[
        assignment.events["row"]
    ]
    assigned_by_event = (
        events.with_columns(creation_time=get_creation_times(events))
        .group_by("signature", "source", "profile", "profile_id")
        .agg(
            records=pl.len(),
            first_seen=pl.col("creation_time").min(),
            last_seen=pl.coalesce("time", "created").max(),
        )
    )
    return pl.concat([assigned, unassigned, assigned_by_event], how="diagonal")


def summarise_profiles(
    profiles: pl.DataFrame,
    members: pl.DataFrame,
    memberships: pl.DataFrame,
    probabilistic_links: pl.DataFrame,
    settings: Settings,
) -> pl.DataFrame:
    """Return `profiles`, which has profile n in row n, with the columns records, size and confidence.

    `members` has the normalised signatures with their profile. `memberships` has profile and records, and
    `probabilistic_links` has profile and probability. The confidence is the profile's lowest probability.
    """
    profile_count = profiles.height
    assigned = memberships.select("profile", "records").drop_nulls()
    record_counts = np.bincount(assigned["profile"].to_numpy(), assigned["records"].to_numpy(), profile_count)
    confidence = np.ones(profile_count)
    probabilities = np.minimum(probabilistic_links["probability"].to_numpy(), MAX_PROBABILISTIC_CONFIDENCE)
    np.minimum.at(confidence, probabilistic_links["profile"].to_numpy(), probabilities)
    return profiles.with_columns(
        records=record_counts.astype(np.uint32),
        size=_count_identity_combinations(members, profile_count, settings).astype(np.uint32),
        confidence=confidence,
    )


def _count_identity_combinations(members: pl.DataFrame, profile_count: int, settings: Settings) -> IntArray:
    """Count each profile's distinct combinations of person identifiers and name, as `guards.ceiling` does.

    The count is 0 for an anonymous visitor.
    """
    id_columns = [column for columns in get_person_columns(members, settings).values() for column in columns]
    identity_columns = [name for name in (*id_columns, "given_key", "family_key") if members[name].count()]
    if not identity_columns:
        return np.zeros(profile_count, np.uint32)
    identities = members.select("profile", *identity_columns)
    has_value = (
        identities.select(pl.any_horizontal(pl.exclude("profile").is_not_null())).to_series().to_numpy()
    )
    is_counted = factorise_rows(identities).is_first & has_value
    return np.bincount(identities["profile"].to_numpy()[is_counted], minlength=profile_count)
