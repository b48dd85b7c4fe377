"""Samples pairs of rows uniformly, without enumerating them."""

import numpy as np
import polars as pl

from idr_platform.core.factorisation import IntArray


def sample_pairs(
    rows: pl.DataFrame, *, within: str, across: str, size: int, seed: int = 0
) -> tuple[IntArray, IntArray]:
    """Return up to `size` distinct pairs of row indices that are equal in `within` and differ in `across`.

    `rows` must be grouped by the column `within`, and inside each group by the column `across`.
    """

    def find_run_ends(*columns: str) -> IntArray:
        runs = rows.select(pl.struct(columns).rle_id()).to_series().to_numpy()
        return np.cumsum(np.bincount(runs))[runs]

    # A row's partners extend from the end of its `across` run to the end of its `within` run.
    first_partner = find_run_ends(within, across)
    partner_counts = find_run_ends(within) - first_partner
    cumulative_counts, pair_count = np.cumsum(partner_counts), int(partner_counts.sum())
    pair_indices = np.random.default_rng(seed).choice(pair_count, min(size, pair_count), replace=False)
    left = np.searchsorted(cumulative_counts, pair_indices, side="right")
    partner_offsets = pair_indices - (cumulative_counts - partner_counts)[left]
    return left, first_partner[left] + partner_offsets
