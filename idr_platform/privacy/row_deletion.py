"""Deletes erased subjects from the rows of a snapshot's tables.

Columns are recognised by their suffix (`signature`, `profile_id`, `record_id`) or name (`payload`), not by a
list of tables, so that a new table is covered without a code change.
"""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from idr_platform.core.columns import ADOPTED_ID_COLUMN
from idr_platform.core.profile_lifecycle import TombstoneReason
from idr_platform.pipeline.suppression.matcher import HashGroup, SuppressionMatcher, create_empty_mask
from idr_platform.pipeline.suppression.payload_search import redact_payloads
from idr_platform.resolution.cluster.profile_ids import ANCHOR_KEY
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS
from idr_platform.store.row_selection import has_record_key_in, is_in_series
from idr_platform.store.tables import Table

ANCHOR_PREFIX = "anchor_"


@dataclass(frozen=True)
class RowDeletion:
    """The rows to delete from one snapshot. Both frames have the columns of the stored records table."""

    components: pl.Series  # those that contain a deleted record
    deleted_records: pl.DataFrame
    retained_records: pl.DataFrame  # the other records of those components

    @cached_property
    def record_keys(self) -> pl.DataFrame:
        """The source and record_id of each record that has no version left."""
        keys = self.deleted_records.select(RECORD_KEY_COLUMNS).unique()
        return keys.join(self.retained_records, on=RECORD_KEY_COLUMNS, how="anti")

    @cached_property
    def signatures(self) -> pl.Series:
        return self._list_orphaned_values("signature")

    @cached_property
    def profile_ids(self) -> pl.Series:
        return self._list_orphaned_values("profile_id")

    @cached_property
    def mixed_profile_ids(self) -> pl.Series:
        """The profiles that also have another person's records, as before a false merge was undone."""
        rows = self.deleted_records.select("profile_id").drop_nulls().unique()
        return rows.join(self.retained_records, on="profile_id", how="semi")["profile_id"]

    def clean_table(self, table: Table, rows: pl.DataFrame) -> pl.DataFrame:
        """Return what remains of `rows`, the rows of `table` in `components`."""
        if table == Table.RECORDS:
            return self.retained_records
        if rows.is_empty():
            return rows
        conditions = [pl.lit(False)]
        for name in rows.columns:
            if name.endswith("signature"):
                conditions.append(is_in_series(name, self.signatures))
            elif name.endswith("profile_id"):
                conditions.append(is_in_series(name, self.profile_ids))
        for prefix in _list_record_key_prefixes(rows):
            is_deleted = self._match_record_keys(rows, prefix)
            if prefix == ANCHOR_PREFIX:
                rows = _clear_anchors(rows, is_deleted)
            else:
                conditions.append(pl.lit(is_deleted))
        rows = rows.filter(~pl.any_horizontal(conditions).fill_null(False))
        is_profile_summary = "profile_id" in rows.columns and "signature" not in rows.columns
        return self._clean_mixed_profiles(table, rows) if is_profile_summary else rows

    def _clean_mixed_profiles(self, table: Table, rows: pl.DataFrame) -> pl.DataFrame:
        """Remove mixed profiles' aggregates, which may contain erased values, until the next run."""
        is_mixed = is_in_series("profile_id", self.mixed_profile_ids)
        if table == Table.PROFILES:
            counts = dict(self.retained_records["profile_id"].drop_nulls().value_counts().iter_rows())
            dtype = rows["records"].dtype
            return rows.with_columns(
                records=pl.col("profile_id").replace_strict(counts, default=0, return_dtype=dtype)
            )
        if table == Table.GOLDEN_RECORD:
            fields = [name for name in rows.columns if name not in ("profile_id", "component")]
            return rows.with_columns(pl.when(~is_mixed).then(name) for name in fields)
        return rows.filter(~is_mixed)

    def _match_record_keys(self, rows: pl.DataFrame, prefix: str) -> pl.Series:
        if self.record_keys.is_empty():
            return create_empty_mask(rows.height)
        keys = rows.select(**{name: f"{prefix}{name}" for name in RECORD_KEY_COLUMNS})
        return keys.select(has_record_key_in(self.record_keys)).to_series()

    def _list_orphaned_values(self, column: str) -> pl.Series:
        """Return the values of `column` that only deleted records have."""
        values = self.deleted_records.select(column).drop_nulls().unique()
        return values.join(self.retained_records, on=column, how="anti")[column]


def clean_unpartitioned_table(
    table: Table, rows: pl.DataFrame, matcher: SuppressionMatcher, profile_ids: pl.Series
) -> pl.DataFrame:
    """Return what remains of `rows`, the content of a table that is not divided into components."""
    if "payload" in rows.columns:
        return redact_payloads(matcher, rows)
    if table == Table.RECORD_CHANGES:
        # Another person's record may once have been in an erased profile. Its history keeps that interval.
        rows = rows.with_columns(pl.when(~is_in_series("profile_id", profile_ids)).then("profile_id"))
    conditions = [pl.lit(False)]
    conditions += [is_in_series(name, profile_ids) for name in rows.columns if name.endswith("profile_id")]
    conditions += [
        pl.lit(matcher.match_record_keys(rows, prefix)) for prefix in _list_record_key_prefixes(rows)
    ]
    if "type" in rows.columns:
        conditions += [
            pl.lit(matcher.match_qualified_values(rows["type"], rows[name], HashGroup.OWN))
            for name in ("key", "value")
            if name in rows.columns
        ]
    return rows.filter(~pl.any_horizontal(conditions).fill_null(False))


def build_erased_tombstones(
    tombstones: pl.DataFrame, profiles: pl.DataFrame, matcher: SuppressionMatcher
) -> tuple[pl.DataFrame, pl.Series]:
    """Return the updated `tombstones` table, and the ids of the erased `profiles` with their former ids.

    `profiles` has the columns profile_id and serial. Each returned id gets a tombstone without a redirect,
    except an adopted id: it is the user's own number for the person, so only its hash is kept.
    """
    has_erased_anchor = matcher.match_record_keys(tombstones, ANCHOR_PREFIX)
    emptied = tombstones.filter(has_erased_anchor & tombstones["redirect_to"].is_null())
    erased_ids = pl.concat([profiles["profile_id"], emptied["profile_id"]])
    while True:
        is_erased = is_in_series("profile_id", erased_ids)
        former_ids = tombstones.filter(is_in_series("redirect_to", erased_ids), ~is_erased)["profile_id"]
        if former_ids.is_empty():
            break
        erased_ids = pl.concat([erased_ids, former_ids])
    erased = pl.concat(
        rows.select("profile_id", "serial") for rows in (profiles, tombstones.filter(is_erased))
    )
    others = _clear_anchors(tombstones, has_erased_anchor).filter(~is_erased)
    rows = pl.concat(
        [others, erased.with_columns(reason=pl.lit(TombstoneReason.ERASED.value))], how="diagonal"
    )
    is_adopted = matcher.match_values(rows["profile_id"], HashGroup.OWN.qualify(ADOPTED_ID_COLUMN))
    return rows.filter(~is_adopted), erased_ids


def _list_record_key_prefixes(rows: pl.DataFrame) -> list[str]:
    """Return each prefix for which `rows` has the columns `{prefix}source` and `{prefix}record_id`."""
    prefixes = [name.removesuffix("record_id") for name in rows.columns if name.endswith("record_id")]
    return [prefix for prefix in prefixes if f"{prefix}source" in rows.columns]


def _clear_anchors(rows: pl.DataFrame, is_erased: pl.Series) -> pl.DataFrame:
    """Null the anchor columns and `born`, the anchor's time. The id then follows its oldest record."""
    return rows.with_columns(
        pl.when(~is_erased.fill_null(False)).then(name) for name in [*ANCHOR_KEY, "born"]
    )
