"""Reads evidence back from a snapshot."""

import polars as pl

from idr_platform.sources.evidence import Evidence
from idr_platform.store.row_selection import is_in_series
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table


def read_evidence(snapshot: Snapshot, where: pl.Expr | None, *, is_whole: bool = False) -> Evidence:
    """Return the stored records that satisfy `where`, with their signatures renumbered from 0.

    Set `is_whole` if `where` selects whole components. It then filters the signatures directly.
    """
    record_scan = snapshot.scan_table(Table.RECORDS)
    records = (record_scan if where is None else record_scan.filter(where)).collect()
    signature_scan = snapshot.scan_table(Table.SIGNATURES)
    if where is not None:
        is_selected = where if is_whole else is_in_series("signature", records["signature"].unique())
        signature_scan = signature_scan.filter(is_selected)
    signatures = signature_scan.collect()
    indexes = signatures.select("signature").with_row_index("index")
    renumbered = records.select("signature").join(indexes, on="signature", how="left", maintain_order="left")
    return Evidence(
        records.drop("component").with_columns(signature=renumbered["index"]),
        signatures.drop("component", "signature"),
    )
