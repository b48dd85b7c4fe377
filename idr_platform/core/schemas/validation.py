"""Validates a frame against its contract."""

import pandera.polars as pa
import polars as pl
from pandera.errors import SchemaErrors


def find_violations(contract: type[pa.DataFrameModel], rows: pl.DataFrame) -> list[str]:
    """Return the columns and checks of `contract` that `rows` fails. Values are personal, so are omitted."""
    try:
        contract.validate(rows, lazy=True)
    except SchemaErrors as errors:
        return sorted(
            {
                f"{error.schema.name}: {getattr(error.check, 'name', error.check)}"
                for error in errors.schema_errors
            }
        )
    return []
