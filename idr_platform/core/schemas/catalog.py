"""Finds the pandera model of a public table."""

import pandera.polars as pa

from idr_platform.core.schemas import decide, golden, households, match, operations, profiles, registry, sync

_MODULES = (decide, golden, households, match, operations, profiles, registry, sync)


def get_table_model(table_name: str) -> type[pa.DataFrameModel]:
    """Return the model that is named after `table_name`, such as GoldenRecord for `golden_record`."""
    class_name = table_name.title().replace("_", "")
    for module in _MODULES:
        if model := vars(module).get(class_name):
            return model
    raise KeyError(f"The table {table_name} has no model named {class_name}.")
