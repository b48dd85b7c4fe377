"""Evaluate a source's `filter` and `derived` settings."""

from collections.abc import Mapping

import polars as pl

from idr_platform.settings.sources import Derived, Exclusion, RowFilter, to_column_list, to_filter_list
from idr_platform.sources.cell_patterns import match_cells
from idr_platform.sources.readers.values import join_text


def evaluate_filter(row_filter: RowFilter, columns: Mapping[str, pl.Series], row_count: int) -> pl.Series:
    """Return whether each row meets every condition of one alternative of `row_filter`."""
    alternatives = to_filter_list(row_filter)
    is_selected = pl.repeat(not alternatives, row_count, eager=True)
    for conditions in alternatives:
        is_match = pl.repeat(True, row_count, eager=True)
        for name, condition in conditions.items():
            if isinstance(condition, Exclusion):
                is_match &= ~match_cells(columns[name], to_column_list(condition.excluded))
            else:
                is_match &= match_cells(columns[name], to_column_list(condition))
        is_selected |= is_match
    return is_selected


def derive_column(derived: Derived, columns: Mapping[str, pl.Series], row_count: int) -> pl.Series:
    """Return the text of `derived`, which is null in the rows that fail its filter."""
    if derived.value is None:
        text = join_text([columns[name] for name in to_column_list(derived.columns)]).str.normalize("NFKC")
    else:
        text = pl.repeat(derived.value, row_count, dtype=pl.String, eager=True)
    return text.set(~evaluate_filter(derived.filter, columns, row_count), None) if derived.filter else text
