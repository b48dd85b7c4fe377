"""Load the export presets, and find the one that matches a table."""

from functools import cache
from importlib.resources import files
from typing import Any

import polars as pl
import yaml
from pydantic import BaseModel

from idr_platform.settings.sources import FILE_NAME, to_column_list
from idr_platform.sources.readers.table import find_column, fold_column_name


class Preset(BaseModel, extra="forbid", frozen=True):
    """How to recognise and read one export layout."""

    name: str  # the stem of its file
    title: str
    # Alternative sets of columns. A table matches if it has every column of one set.
    fingerprints: list[list[str]]
    # The settings of a source, over every column that the layout may have.
    settings: dict[str, Any]
    identifiers: dict[str, dict[str, Any]] = {}  # the types that `settings` uses and that are not built in
    infers_other_columns: bool = True  # whether `init` maps further columns by their names
    unmapped: list[str] = []  # columns that `init` would otherwise map wrongly
    notes: list[str] = []

    def count_matching_columns(self, folded_names: set[str]) -> int:
        """Return the size of the largest fingerprint that is within `folded_names`, or 0."""
        return max(
            len(names) if folded_names.issuperset(map(fold_column_name, names)) else 0
            for names in self.fingerprints
        )

    def select_settings(self, frame: pl.DataFrame) -> dict[str, Any]:
        """Return `settings` without the references to columns that `frame` lacks."""
        derived: dict[str, Any] = {}

        def select_columns(names: str | list[str] | None) -> list[str]:
            return [
                name
                for name in to_column_list(names)
                if name == FILE_NAME or name in derived or find_column(frame, name) is not None
            ]

        for name, definition in self.settings.get("derived", {}).items():
            conditions = list(definition.get("filter", {}))
            inputs = {"from": select_columns(definition["from"])} if "from" in definition else {}
            if select_columns(conditions) == conditions and all(inputs.values()):
                derived[name] = definition | inputs
        selected = self.settings | {"derived": derived}
        for setting, value in self.settings.items():
            if setting in ("key", "ignore"):
                selected[setting] = select_columns(value)
            elif setting in ("columns", "consent", "opt_outs"):
                selected[setting] = {key: select_columns(names) for key, names in value.items()}
            elif setting == "consent_times":
                times = {name: select_columns(value[name]) for name in select_columns(list(value))}
                selected[setting] = {name: names for name, names in times.items() if names}
            elif setting in ("consent_values", "date_orders"):
                selected[setting] = {name: value[name] for name in select_columns(list(value))}
            elif setting == "filter":
                alternatives = value if isinstance(value, list) else [value]
                narrowed = (
                    {name: each[name] for name in select_columns(list(each))} for each in alternatives
                )
                selected[setting] = list(filter(None, narrowed))
        return selected


@cache
def load_presets() -> list[Preset]:
    paths = sorted((path for path in files(__package__).iterdir() if path.name.endswith(".yaml")), key=str)
    # Every run loads these. The C loader takes a few milliseconds, and reads every scalar as text.
    return [
        Preset(name=path.name.removesuffix(".yaml"), **yaml.load(path.read_bytes(), yaml.CBaseLoader))
        for path in paths
    ]


def find_preset(column_names: list[str]) -> Preset | None:
    """Return the preset with the largest fingerprint among `column_names`, or None."""
    # A fingerprint may name an object whose fields were flattened into dotted columns.
    folded_names = {fold_column_name(part) for name in column_names for part in (name, name.split(".")[0])}
    preset = max(load_presets(), key=lambda preset: preset.count_matching_columns(folded_names))
    return preset if preset.count_matching_columns(folded_names) else None
