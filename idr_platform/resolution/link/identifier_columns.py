"""Selects the identifier columns of normalised signatures by what their types identify."""

import polars as pl

from idr_platform.core.columns import group_id_columns
from idr_platform.settings import Settings
from idr_platform.settings.rules import is_person_type


def get_person_columns(normalised: pl.DataFrame, settings: Settings) -> dict[str, list[str]]:
    """Return the `id:TYPE` column names of `normalised` for each enabled type that identifies a person."""
    return {
        name: columns
        for name, columns in group_id_columns(normalised.columns).items()
        if is_person_type(name, settings.types[name]) and settings.types[name].enabled
    }
