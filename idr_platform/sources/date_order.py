"""Reject a file whose dates contradict the configured order of day and month."""

import polars as pl

from idr_platform.core.normalise.times import get_region_date_order, infer_date_order
from idr_platform.errors import IdrError
from idr_platform.settings.sources import Source, to_column_list
from idr_platform.sources.readers.table import find_column

DAY_OR_MONTH_FIRST = r"^\d\d?[-/. ]\d\d?[-/. ]\d\d"
AMBIGUOUS_DATE = r"^(0?[1-9]|1[0-2])[-/. ](0?[1-9]|1[0-2])[-/. ]\d\d"
MAX_SAMPLE_SIZE = 10_000


def check_date_orders(table: pl.DataFrame, source: Source) -> None:
    """Raise IdrError if a date column of `table` proves an order other than the one that `source` sets.

    Following each file's own order instead would make a date depend on the other rows of its file.
    """
    roles = source.roles
    configured = dict.fromkeys(roles.get("date_of_birth", []), ("birth_date_order", source.birth_date_order))
    for name in (*roles.get("time", []), *roles.get("created", [])):
        configured[name] = (f"date_orders.{name}", source.date_orders.get(name))
    for name, (setting, order) in configured.items():
        # A derived time starts with its date.
        inputs = to_column_list(source.derived[name].columns) if name in source.derived else []
        column = find_column(table, next(iter(inputs), name))
        if column is None or column.dtype != pl.String:
            continue
        dates = column.gather_every(len(column) // MAX_SAMPLE_SIZE + 1).drop_nulls()
        dates = dates.filter(dates.str.contains(DAY_OR_MONTH_FIRST))
        ambiguous_count = int(dates.str.contains(AMBIGUOUS_DATE).sum())
        # A single contradicting date may be a typo. Without ambiguous dates, the order has no effect.
        observed_order = (
            infer_date_order(dates) if ambiguous_count and len(dates) - ambiguous_count > 1 else None
        )
        if observed_order and observed_order != (order or get_region_date_order(source.region)):
            first = "day" if observed_order == "dmy" else "month"
            raise IdrError(
                f"Dates in `{name}` have the {first} first, unlike the settings. "
                f"Set the source's `{setting}` to {observed_order}, or make this file a source of its own."
            )
