"""Finds the other profiles that may belong to the same data subject."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from idr_platform.core.link_outcomes import MatchStatus, RefusalReason
from idr_platform.settings import Settings
from idr_platform.settings.rules import list_person_types
from idr_platform.store.row_selection import is_in_series
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table

# The rows of the `review_queue` view.
IS_OPEN_PAIR = (pl.col("status") == MatchStatus.REVIEW) | (
    pl.col("reason") == RefusalReason.PROBABILISTIC_BRIDGE
)


@dataclass(frozen=True)
class RelatedProfile:
    profile_id: str
    reason: str  # such as "same email, open review pair"; contains no personal value


def find_related_profiles(
    snapshot: Snapshot,
    profile_ids: Sequence[str],
    signatures: pl.Series,
    identifiers: pl.DataFrame,
    settings: Settings,
) -> list[RelatedProfile]:
    """Return the other profiles that hold a person identifier of the subject or have an open review pair.

    `signatures` are those of the subject's records. `identifiers` come from `classify_identifiers`.
    """
    members = (
        identifiers.filter(pl.col("type").is_in(list_person_types(settings.types)))
        .select(signature="other_signatures", reason=pl.format("same {}", "type"))
        .explode("signature")
    )
    pairs = snapshot.scan_table(Table.SCORED_PAIRS).filter(IS_OPEN_PAIR)
    counterparts = [
        pairs.filter(is_in_series(left, signatures))
        .select(signature=right, reason=pl.lit("open review pair"))
        .collect()
        for left, right in (("signature", "other_signature"), ("other_signature", "signature"))
    ]
    evidence = pl.concat([members, *counterparts]).drop_nulls()
    memberships = snapshot.scan_table(Table.MEMBERSHIPS).filter(
        is_in_series("signature", evidence["signature"])
    )
    rows = (
        evidence.join(memberships.select("signature", "profile_id").drop_nulls().collect(), on="signature")
        .group_by("profile_id")
        .agg(pl.col("reason").unique().sort().str.join(", "))
        .sort("profile_id")
    )
    return [RelatedProfile(*row) for row in rows.iter_rows() if row[0] not in profile_ids]
