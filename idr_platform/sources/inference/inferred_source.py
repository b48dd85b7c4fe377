"""The mutable result of inferring one source's settings."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from idr_platform.settings.sources import Source
from idr_platform.sources.inference.sample import Sample
from idr_platform.sources.row_mapping import map_rows, select_source_columns
from idr_platform.sources.segment import extract_event_columns


@dataclass
class InferredSource:
    name: str
    sample: Sample
    settings: dict[str, Any]
    comments: dict[str, str] = field(default_factory=dict)  # YAML comments, by setting
    identifiers: dict[str, dict[str, Any]] = field(default_factory=dict)  # the types to declare
    notes: list[str] = field(default_factory=list)  # for the user to check
    date_notes: dict[str, str] = field(default_factory=dict)  # on ambiguous dates, by column
    preset_title: str | None = None
    preset_date_orders: dict[str, str] = field(default_factory=dict)
    is_region_assumed: bool = False
    is_new: bool = True

    @property
    def source(self) -> Source:
        return Source.model_validate(self.settings)

    def get_sample_columns(self) -> pl.DataFrame:
        """Return the sample under the column names that the settings use."""
        source = self.source
        frame = self._get_all_columns()
        if source.format == "segment":
            return extract_event_columns(frame, source)
        return frame.with_columns(**select_source_columns(frame, self._get_lenient_source()))

    def map_sample_rows(self) -> pl.DataFrame:
        """Return the sample mapped as in `Batch.rows`, tolerating missing columns."""
        return map_rows(self._get_all_columns(), self._get_lenient_source()).rows

    def _get_all_columns(self) -> pl.DataFrame:
        frame, original = self.sample.frame, self.sample.original_frame
        return frame.hstack([column for column in original if column.name not in frame])

    def _get_lenient_source(self) -> Source:
        source = self.source
        return source.model_copy(update={"optional": list(source.mapped_columns)})
