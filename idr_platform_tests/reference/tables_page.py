"""Renders docs/tables.md from the pandera models in `idr_platform/core/schemas`."""

import polars as pl

from idr_platform.core.schemas.catalog import get_table_model
from idr_platform.store.sql import get_view_definitions
from idr_platform_tests.reference.markdown import NOTICE, get_docstring, render_table

INTRODUCTION = """# Tables

Every table comes from the published snapshot, except `decisions`, `runs`, `sync_ledger` and the registry's,
which are always current. Ids are text, and times are in UTC.

```sh
idr export keyring                              # CSV on stdout
idr export golden_record --out golden.parquet   # or .csv, or .duckdb
idr sql "SELECT reason, count(*) FROM refusals GROUP BY 1"
```

In CSV, text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers and E.164 phones
do not, and `--raw` turns it off. The tables can also be [published to a database](warehouse.md) and [read
from Python](python.md).
"""


def find_contracts():
    """Map each public table to its contract, which is the model named after the table."""
    return {name: get_table_model(name) for name in sorted(get_view_definitions())}


def render_tables():
    model_by_table = find_contracts()
    index = [
        (f"[`{name}`](#{name})", get_docstring(model).split(". ")[0].rstrip("."))
        for name, model in model_by_table.items()
    ]
    parts = [
        NOTICE.format("idr_platform/core/schemas") + INTRODUCTION.strip(),
        render_table(["Table", "Contents"], index),
    ]
    for name, model in model_by_table.items():
        rows = [
            (
                f"`{column_name.strip('^$').replace('.*', 'FIELD')}`",
                _describe_type(column),
                _describe_column(column),
            )
            for column_name, column in model.to_schema().columns.items()
        ]
        parts += [f"## `{name}`", get_docstring(model), render_table(["Column", "Type", "Description"], rows)]
    return "\n\n".join(parts) + "\n"


def _describe_type(column):
    dtype = column.dtype.type
    matches_by_name = {
        "integer": dtype.is_integer(),
        "number": dtype.is_float(),
        "boolean": dtype == pl.Boolean,
        "date": dtype == pl.Date,
        "timestamp": dtype == pl.Datetime,
    }
    type_name = next((type_name for type_name, is_match in matches_by_name.items() if is_match), "string")
    return type_name + (", nullable" if column.nullable else "")


def _describe_column(column):
    """Return the description of `column`, followed by its allowed values unless it already names them."""
    values = [value for check in column.checks for value in check.statistics.get("allowed_values", ())]
    if all(value in column.description for value in values):
        return column.description
    return f"{column.description} One of {', '.join(f'`{value}`' for value in values)}."
