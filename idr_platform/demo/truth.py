"""Writes the ground truth of a synthetic data set."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl


def write_truth(directory: Path, sources: Mapping[str, pl.DataFrame]) -> None:
    """Write truth.csv (source, record_id, entity_id) from each source's record_id and person columns."""
    labels = (
        rows.select(source=pl.lit(name), record_id="record_id", entity_id="person")
        for name, rows in sources.items()
    )
    pl.concat(labels).write_csv(directory / "truth.csv")
