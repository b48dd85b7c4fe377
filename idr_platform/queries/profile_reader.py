"""Reads the stored rows of one profile. It filters by component, which is faster than by profile id."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import polars as pl

from idr_platform.store.decision_subjects import RecordKey
from idr_platform.store.row_selection import is_in_series
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table

# The columns of the records table that describing or explaining a profile needs.
RECORD_COLUMNS = ("source", "record_id", "time", "created", "event", "signature", "profile_id")


class ProfileReader:
    """The rows of the live profile `profile_id`, and of its component."""

    def __init__(self, profile_id: str, snapshot: Snapshot) -> None:
        self.profile_id, self.snapshot = profile_id, snapshot
        self._prefetched: dict[Table, pl.DataFrame] = {}
        profiles = snapshot.scan_table(Table.PROFILES).filter(profile_id=profile_id)
        self.row: dict[str, Any] = profiles.collect().row(0, named=True)

    @property
    def anchor(self) -> RecordKey:
        """The record that the profile id follows."""
        return self.row["anchor_source"], self.row["anchor_record_id"]

    @cached_property
    def memberships(self) -> pl.DataFrame:
        """The rows of `Table.MEMBERSHIPS` for the whole component."""
        return self.scan_component(Table.MEMBERSHIPS).collect()

    @cached_property
    def signatures(self) -> pl.Series:
        return self.memberships.filter(profile_id=self.profile_id)["signature"]

    @cached_property
    def links(self) -> pl.DataFrame:
        """The profile's links: signature, type, value, refusal and records."""
        return self.scan_by_signature(Table.LINKS).collect()

    @cached_property
    def oldest_records(self) -> pl.DataFrame:
        """The oldest record of each signature, oldest first: signature, source, record_id, time and event."""
        records = self.scan_profile(Table.RECORDS).select(
            "signature", "source", "record_id", "time", "event", start=pl.coalesce("created", "time")
        )
        is_oldest = pl.col("start").eq_missing(pl.col("start").min().over("signature"))
        ordered = records.filter(is_oldest).collect().sort("start", "source", "record_id", nulls_last=True)
        return ordered.filter(pl.col("signature").is_first_distinct()).drop("start")

    def prefetch_tables(self, columns_by_table: Mapping[Table, Collection[str] | None]) -> None:
        """Read the component's rows of some tables once, for repeated use. None selects every column."""
        scans = [
            self.scan_component(table).select(columns or pl.all())
            for table, columns in columns_by_table.items()
        ]
        self._prefetched |= zip(columns_by_table, pl.collect_all(scans), strict=True)

    def scan_component(self, table: Table) -> pl.LazyFrame:
        """Return the component's rows, which include other profiles, without the component column."""
        if table in self._prefetched:
            return self._prefetched[table].lazy()
        return self.snapshot.scan_table(table).filter(component=self.row["component"]).drop("component")

    def scan_profile(self, table: Table) -> pl.LazyFrame:
        """Return the profile's rows of a table with a profile_id column, without that column."""
        return self.scan_component(table).filter(profile_id=self.profile_id).drop("profile_id")

    def scan_by_signature(self, table: Table) -> pl.LazyFrame:
        """Return the profile's rows of a table with a signature column."""
        return self.scan_component(table).filter(is_in_series("signature", self.signatures))

    def list_record_keys(self) -> pl.DataFrame:
        """Return the source and record_id of the profile's records."""
        # Collected first, because a single query would compare the profile id of every stored record.
        records = self.scan_component(Table.RECORDS).select("source", "record_id", "profile_id").collect()
        return records.filter(profile_id=self.profile_id).drop("profile_id")

    def find_signatures(self, record_keys: Collection[RecordKey]) -> dict[RecordKey, int]:
        """Return the signature of each of `record_keys` that belongs to the profile."""
        if not record_keys:
            return {}
        has_selected_id = pl.col("record_id").is_in([record_id for _, record_id in record_keys])
        records = self.scan_profile(Table.RECORDS).filter(has_selected_id)
        rows = records.select("source", "record_id", "signature").collect().iter_rows()
        selected = set(record_keys)
        return {(source, id_): signature for source, id_, signature in rows if (source, id_) in selected}
