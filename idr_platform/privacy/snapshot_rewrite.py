"""Rewrites every retained snapshot without the erased subjects.

Snapshots share files, and still do afterwards. The components that contain an erased subject are cut out of
the shared files, and their remaining rows are added to each snapshot as a delta.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path

import polars as pl

from idr_platform.core.link_outcomes import RefusalReason
from idr_platform.pipeline.suppression.matcher import HashGroup, SuppressionMatcher
from idr_platform.privacy.row_deletion import RowDeletion, build_erased_tombstones, clean_unpartitioned_table
from idr_platform.resolution.link.observed import build_link_key_expression
from idr_platform.settings import Settings
from idr_platform.store.counts import compute_counts
from idr_platform.store.row_selection import is_in_series
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import NO_COMPONENT, Table, TableFiles
from idr_platform.store.writer import StoreWriter


def find_row_deletions(snapshots: list[Snapshot], matcher: SuppressionMatcher) -> dict[int, RowDeletion]:
    """Return the rows that `matcher` matches, by snapshot number. A shared file is searched once."""

    @cache
    def search_records_file(path: Path) -> pl.Series:
        rows = _scan_file(path).filter(pl.col("source").is_in(matcher.list_qualifiers(HashGroup.RECORD)))
        keys = rows.select("source", "record_id", "component").collect()
        return keys["component"].filter(matcher.match_record_keys(keys))

    @cache
    def search_signatures_file(path: Path) -> pl.DataFrame:
        rows = _scan_file(path).collect()
        return rows.select("component", "signature").filter(matcher.match_signatures(rows.drop("signature")))

    deletions = {}
    for snapshot in snapshots:
        signatures = pl.concat(map(search_signatures_file, snapshot.list_files(Table.SIGNATURES)))
        by_record_key = map(search_records_file, snapshot.list_files(Table.RECORDS))
        components = pl.concat([signatures["component"], *by_record_key]).unique()
        records = snapshot.scan_table(Table.RECORDS).filter(is_in_series("component", components)).collect()
        is_deleted = matcher.match_records(
            records, records["signature"].is_in(signatures["signature"].implode())
        )
        deletions[snapshot.number] = RowDeletion(
            records["component"].unique(), records.filter(is_deleted), records.filter(~is_deleted)
        )
    return deletions


def rewrite_snapshots(
    writer: StoreWriter,
    snapshots: list[Snapshot],
    deletions: dict[int, RowDeletion],
    matcher: SuppressionMatcher,
) -> tuple[list[Snapshot], list[str]]:
    """Write new files for `snapshots` (oldest first). Return the new snapshots and the erased ids."""
    tombstones, erased_ids = {}, {}
    for snapshot in snapshots:
        is_erased = is_in_series("profile_id", deletions[snapshot.number].profile_ids)
        tombstones[snapshot.number], erased_ids[snapshot.number] = build_erased_tombstones(
            snapshot.scan_table(Table.TOMBSTONES).collect(),
            snapshot.scan_table(Table.PROFILES).filter(is_erased).collect(),
            matcher,
        )
    profile_ids = pl.concat(erased_ids.values()).unique()
    # An id that was the subject's in an old snapshot may since have followed another person's record.
    latest = snapshots[-1]
    reassigned = latest.scan_table(Table.PROFILES).filter(
        is_in_series("profile_id", profile_ids), ~is_in_series("profile_id", erased_ids[latest.number])
    )
    profile_ids = profile_ids.filter(
        ~profile_ids.is_in(reassigned.select("profile_id").collect().to_series().implode())
    )

    rewrite_file = _create_file_rewriter(writer, snapshots, deletions, matcher, profile_ids)
    results = []
    for snapshot in snapshots:
        deletion = deletions[snapshot.number]
        tables, added = dict(snapshot.tables), {}
        for table in tables.keys() - {Table.SUPERSEDED, Table.TOMBSTONES}:
            tables[table] = {}
            for path, row_count in zip(
                snapshot.list_files(table), snapshot.tables[table].values(), strict=True
            ):
                tables[table] |= rewrite_file(table, path, row_count)
            if "component" in (rows := snapshot.scan_table(table)).collect_schema():
                affected_rows = rows.filter(is_in_series("component", deletion.components)).collect()
                added[table] = deletion.clean_table(table, affected_rows)
        rewritten = writer.write_tables(
            replace(snapshot, tables=tables),
            added=added,
            replaced={Table.TOMBSTONES: tombstones[snapshot.number]},
        )
        results.append(_update_state(snapshot, rewritten, deletion, matcher.settings))
    return results, profile_ids.sort().to_list()


def _create_file_rewriter(
    writer: StoreWriter,
    snapshots: list[Snapshot],
    deletions: dict[int, RowDeletion],
    matcher: SuppressionMatcher,
    profile_ids: pl.Series,
) -> Callable[[Table, Path, int], TableFiles]:
    """Return a function that rewrites a table file once, however many snapshots share it."""
    superseded = {
        snapshot.number: snapshot.scan_table(Table.SUPERSEDED).collect()["component"]
        for snapshot in snapshots
        if snapshot.has_table(Table.SUPERSEDED)
    }

    @cache
    def rewrite_file(table: Table, path: Path, row_count: int) -> TableFiles:
        """Return the manifest entries that replace the file. A file without erased rows is kept."""
        rows, unchanged = _scan_file(path), {path.name: row_count}
        if not _has_components(rows):
            all_rows = rows.collect()
            cleaned = clean_unpartitioned_table(table, all_rows, matcher, profile_ids)
            return unchanged if cleaned.equals(all_rows) else writer.write_table_file(table, cleaned)
        numbers = [each.number for each in snapshots if path.name in each.tables.get(table, ())]
        is_deleted = is_in_series("component", pl.concat(deletions[number].components for number in numbers))
        # Rows that every snapshot has superseded can no longer be attributed to anyone, so all are deleted.
        if all(number in superseded for number in numbers):
            is_deleted |= pl.all_horizontal(
                is_in_series("component", superseded[number]) for number in numbers
            )
        if not rows.select(is_deleted.any()).collect().item():
            return unchanged
        return writer.write_table_file(table, rows.filter(~is_deleted))

    return rewrite_file


def _update_state(
    original: Snapshot, rewritten: Snapshot, deletion: RowDeletion, settings: Settings
) -> Snapshot:
    """Correct the counts of `rewritten`, and record the signatures that the next run must resolve again."""
    state = original.state
    deleted_counts = Counter(dict(deletion.deleted_records["load"].value_counts().iter_rows()))
    loads = {
        key: replace(load, erased_count=load.erased_count + deleted_counts[load.number])
        for key, load in state.loads.items()
    }
    # Without the subject, a value may no longer be high-cardinality. The next run follows it from one member.
    link_key = build_link_key_expression(settings)
    is_high_cardinality = pl.col("refusal") == RefusalReason.SHARED_IDENTIFIER
    affected_links = original.scan_table(Table.LINKS).filter(is_in_series("component", deletion.components))
    keys = affected_links.filter(is_high_cardinality).select(link_key).collect()["key"]
    remaining_links = rewritten.scan_table(Table.LINKS).filter(
        is_high_cardinality, link_key.is_in(keys.implode())
    )
    members = remaining_links.group_by("type", link_key).agg(pl.col("signature").min()).collect()["signature"]
    pending = {*state.pending_signatures, *deletion.retained_records["signature"].unique(), *members}
    return rewritten.replace_state(
        loads=loads,
        stored_record_count=state.stored_record_count - deletion.deleted_records.height,
        counts=compute_counts(rewritten),
        pending_signatures=sorted(pending),
    )


def _has_components(rows: pl.LazyFrame) -> bool:
    """Return whether `rows` have usable component numbers. The consents that a rollback copies do not."""
    if "component" not in rows.collect_schema():
        return False
    return rows.select("component").head(1).collect().to_series().to_list() != [NO_COMPONENT]


def _scan_file(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False)
