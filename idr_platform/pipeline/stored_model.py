"""Reads the matching model that a snapshot was built with."""

from idr_platform.resolution.match.model import MatchModel
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table


def read_model(snapshot: Snapshot | None) -> MatchModel | None:
    """Return the model stored in `snapshot`, or None if there is no snapshot or it has no model."""
    if snapshot is None or not snapshot.has_table(Table.MODEL):
        return None
    return MatchModel.from_json(snapshot.scan_table(Table.MODEL).collect().item())
