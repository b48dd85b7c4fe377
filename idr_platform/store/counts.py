"""Computes the totals that every run reports."""

import polars as pl

from idr_platform.core.link_outcomes import MatchStatus, ReviewReason
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.state import SnapshotCounts
from idr_platform.store.tables import Table


def compute_counts(snapshot: Snapshot) -> SnapshotCounts:
    """Return the totals of the whole of `snapshot`. Only narrow columns are read."""
    record_count = pl.col("records").cast(pl.Int64).sum()
    is_refused = (pl.col("status") != MatchStatus.LINKED) & ~pl.col("reason").is_in(
        [ReviewReason.BELOW_THRESHOLD.value, ReviewReason.GROUP_EVIDENCE.value]
    )
    refused_pairs = [
        snapshot.scan_table(Table.CONFLICTS),
        snapshot.scan_table(Table.SCORED_PAIRS).filter(is_refused),
    ]
    refused_links = snapshot.scan_table(Table.LINKS).drop_nulls("refusal")
    # The manifest must not contain personal values, and an event can have any text as its currency.
    currency = pl.col("currency").str.replace(r"(?s)^.{4,}$", "other")
    sizes, unassigned, link_refusals, pair_refusals, revenue = pl.collect_all(
        [
            snapshot.scan_table(Table.PROFILES).group_by("size").agg(pl.len(), record_count).sort("size"),
            snapshot.scan_table(Table.MEMBERSHIPS)
            .filter(pl.col("reason").is_not_null())
            .select(record_count),
            refused_links.group_by("refusal").agg(record_count).sort("refusal"),
            pl.concat(rows.select("reason") for rows in refused_pairs)
            .group_by("reason")
            .len()
            .sort("reason"),
            snapshot.scan_table(Table.REVENUE)
            .group_by(currency)
            .agg(pl.col("revenue").sum())
            .sort("currency"),
        ]
    )
    return SnapshotCounts(
        records=int(sizes["records"].sum()) + unassigned.item(),
        profiles=int(sizes["len"].sum()),
        without_profile=unassigned.item(),
        quarantined=snapshot.count_rows(Table.QUARANTINE),
        sizes={str(size): count for size, count, _ in sizes.iter_rows()},
        refusals=dict(link_refusals.rows() + pair_refusals.rows()),
        revenue={code or "": round(total, 2) for code, total in revenue.iter_rows()},
    )
