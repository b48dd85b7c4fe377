"""A snapshot whose tables are in memory, because they were rebuilt for an earlier time."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class PastSnapshot(Snapshot):
    """The state at `time`. It has only the tables in `frames` and no files, so no later row can be read."""

    time: datetime = field(kw_only=True)
    frames: Mapping[Table, pl.DataFrame] = field(kw_only=True, repr=False, compare=False)

    def get_reference_time(self) -> datetime:
        return self.time

    def has_table(self, table: Table) -> bool:
        return table in self.frames

    def scan_table(self, table: Table, record_ids: pl.Series | None = None) -> pl.LazyFrame:
        return self.frames[table].lazy()
