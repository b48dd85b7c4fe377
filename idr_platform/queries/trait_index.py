"""Adds the traits of every profile to the in-memory index of a snapshot."""

from typing import Any

import polars as pl

from idr_platform.queries.profile_traits import describe_trait_error
from idr_platform.queries.snapshot_index import SnapshotIndex
from idr_platform.settings import Settings
from idr_platform.store.snapshot import Snapshot


class ProfileIndex(SnapshotIndex):
    """A SnapshotIndex with the table `traits`, if the snapshot defines any, as of the time it is built."""

    def __init__(self, snapshot: Snapshot, settings: Settings, previous: SnapshotIndex | None = None) -> None:
        super().__init__(snapshot, settings, previous)
        self._traits: pl.DataFrame | None = None
        self._trait_error: str | None = None
        if snapshot.state.attributes.traits:
            self._load_traits()

    def describe_traits(self, profile_id: str) -> dict[str, Any]:
        """Return the keys that a live profile's description gains. There are none without defined traits."""
        if self._trait_error:
            return {"trait_error": self._trait_error}
        if self._traits is None:
            return {}
        values = self._traits.row(self._traits["profile_id"].search_sorted(profile_id), named=True)
        del values["profile_id"]
        return {"traits": values, "trait_types": self.snapshot.state.attributes.trait_types}

    def _load_traits(self) -> None:
        # Imported here, so that a project without traits does not load DuckDB.
        import duckdb

        from idr_platform.store.sql import connect_snapshot

        with connect_snapshot(self.snapshot, ["traits"]) as connection:
            try:
                rows = connection.view("traits").pl()
            except (duckdb.DataError, duckdb.InvalidInputException) as error:
                self._trait_error = describe_trait_error(error)
            else:
                self._traits = rows.sort("profile_id").rechunk()
