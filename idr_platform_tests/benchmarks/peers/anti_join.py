"""Counts the rows of one Parquet file that another lacks."""

import sys

import polars as pl

selected, ledger = map(pl.read_parquet, sys.argv[1:])
print(selected.join(ledger, on=selected.columns, how="anti", nulls_equal=True).height)
