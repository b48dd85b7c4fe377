"""Finds the profiles that a decision affected."""

from collections.abc import Sequence
from itertools import chain

import polars as pl

from idr_platform.queries.lineage import list_decided_records
from idr_platform.queries.search import MAX_RESULTS
from idr_platform.store.journal.decisions import Decision
from idr_platform.store.row_selection import build_record_key_frame, has_record_key_in
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table


def list_affected_profile_ids(
    decision: Decision, former_ids: Sequence[str], since: int, snapshot: Snapshot
) -> list[str]:
    """Return `former_ids`, the profiles of the decision's records, and the successors of `former_ids`.

    Only merges and splits after snapshot number `since` count. At most MAX_RESULTS ids are returned.
    """
    is_decided = has_record_key_in(build_record_key_frame(list_decided_records(decision)))
    id_columns = pl.col("profile_id", "other_profile_id")
    is_later_change = (pl.col("snapshot") > since) & pl.any_horizontal(id_columns.is_in(list(former_ids)))
    members, changes = pl.collect_all(
        [
            snapshot.scan_table(Table.RECORDS).filter(is_decided).select("profile_id"),
            snapshot.scan_table(Table.PROFILE_CHANGES)
            .filter(is_later_change)
            .select(id_columns)
            .head(MAX_RESULTS),
        ]
    )
    profile_ids = [*former_ids, *sorted(members.to_series().drop_nulls()), *chain(*changes.rows())]
    return list(dict.fromkeys(filter(None, profile_ids)))[:MAX_RESULTS]
