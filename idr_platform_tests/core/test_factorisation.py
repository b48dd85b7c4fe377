import numpy as np
import polars as pl

from idr_platform.core.factorisation import (
    IncrementalFactoriser,
    factorise_rows,
    find_duplicate_candidates,
    group_equal_hashes,
    hash_non_null_cells,
)


def test_factorise_rows_assigns_codes_in_order_of_first_appearance():
    frame = pl.DataFrame({"a": ["x", None, "x", "y", None], "b": [None, "x", None, "y", "x"]})
    codes, is_first = factorise_rows(frame)
    assert (codes.tolist(), is_first.tolist()) == ([0, 1, 0, 2, 1], [True, True, False, True, False])
    assert find_duplicate_candidates(frame).tolist() == [0, 1, 2, 4]


def test_group_equal_hashes_separates_hashes_that_differ_only_in_low_bits():
    rng = np.random.default_rng(0)
    hashes = (rng.integers(0, 3, 500).astype(np.uint64) << np.uint64(62)) + rng.integers(0, 9, 500).astype(
        np.uint64
    )
    rows, starts = group_equal_hashes(hashes)
    assert rows.tolist() == np.argsort(hashes, kind="stable").tolist()
    assert len(starts) == 27


def test_incremental_factoriser_is_independent_of_batching():
    rng = np.random.default_rng(0)
    values = rng.integers(0, 300, 2_000)
    may_repeat = rng.random(len(values)) < 0.9
    hashes, factoriser = pl.Series(values).hash().to_numpy(), IncrementalFactoriser()
    batch_codes = [
        factoriser.factorise(hashes[rows], may_repeat[rows]).codes
        for rows in np.split(np.arange(2_000), [1, 700, 700, 1_500])
    ]

    code_by_key = {}
    keys = [
        value if repeats else ("own", row)
        for row, (value, repeats) in enumerate(zip(values, may_repeat, strict=True))
    ]
    assert np.concatenate(batch_codes).tolist() == [
        code_by_key.setdefault(key, len(code_by_key)) for key in keys
    ]


def test_hash_non_null_cells_ignores_null_columns_and_column_order():
    rows = pl.DataFrame({"a": ["x", None, "x", "y"], "b": [None, "x", "y", "x"]})
    assert len(set(hash_non_null_cells(rows))) == 4
    assert (
        hash_non_null_cells(rows.select("b", "a", c=pl.lit(None, pl.String))) == hash_non_null_cells(rows)
    ).all()
