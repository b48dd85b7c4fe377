"""Lists quarantined rows, one page at a time."""

from typing import Any

import polars as pl

from idr_platform.queries.registry_quarantine import list_quarantined_records
from idr_platform.settings import Project
from idr_platform.sources.quarantine_reasons import QuarantineReason
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table


def list_quarantine(project: Project, snapshot: Snapshot | None, limit: int, offset: int) -> dict[str, Any]:
    """Return the `total` row count and one page of `rows`, each with `is_assignable`.

    Rows of registry sources, which can be assigned to an entity, come first. Blocked rows are omitted.
    """
    registry_rows = [
        row | {"is_assignable": bool(row["record_id"])} for row in list_quarantined_records(project)
    ]
    rows, total = registry_rows[offset : offset + limit], len(registry_rows)
    if snapshot:
        is_registry_source = pl.col("source").cast(pl.String).is_in(list(project.settings.registry.sources))
        is_blocked = pl.col("reason") == QuarantineReason.BLOCKED_ENTITY
        stored = snapshot.scan_table(Table.QUARANTINE).filter(~is_registry_source, ~is_blocked)
        page = stored.slice(max(offset - total, 0), limit - len(rows)).drop("load").collect()
        rows += [row | {"is_assignable": False} for row in page.to_dicts()]
        total += stored.select(pl.len()).collect().item()
    return {"total": total, "rows": rows}
