"""Reads labels from a truth file or a source column, and joins them to records."""

from pathlib import Path
from typing import NamedTuple

import polars as pl

from idr_platform.core.columns import FIELD_PREFIX
from idr_platform.core.normalise.placeholders import NULL_MARKERS, is_placeholder
from idr_platform.errors import IdrError
from idr_platform.settings import Project, Settings
from idr_platform.settings.sources import Source
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS
from idr_platform.sources.file_reader import read_file
from idr_platform.sources.files import FORMATS, list_current_files
from idr_platform.sources.locations.source_file import SourceFile
from idr_platform.sources.readers.table import fold_column_name
from idr_platform.sources.readers.values import trim_text

# The accepted headers of each truth file column, in order of preference.
TRUTH_COLUMN_ALIASES = {
    "source": ("source", "source_dataset", "dataset"),
    "record_id": ("record_id", "record", "rec_id", "unique_id", "id"),
    "entity_id": ("entity_id", "entity", "cluster_id", "cluster", "person_id", "true_id", "label"),
}
COMPARISON_FIELD = "_compared"


class LabelledRecords(NamedTuple):
    records: pl.DataFrame  # the keyring's rows, with `entity_id`
    unmatched_count: int  # labelled rows that match no current record


def join_truth_labels(rows: pl.DataFrame, keyring: pl.DataFrame) -> LabelledRecords:
    """Join a truth file's `rows` to `keyring`. Unlabelled and duplicate rows are ignored.

    `rows` has the columns line, record_id, entity_id and optionally source; `keyring` has source and
    record_id. A row without a source may use `source/record_id`, or an id that only one source has.
    """
    if not {"record_id", "entity_id"} <= set(rows.columns):
        raise IdrError(
            "A truth file must have the columns `record_id` and `entity_id`, "
            "and `source` if sources share record ids."
        )
    rows = rows.filter(
        pl.col("record_id").is_not_null(), ~pl.col("entity_id").str.to_lowercase().is_in(NULL_MARKERS)
    )
    if rows.is_empty():
        raise IdrError("No row has both a `record_id` and an `entity_id`.")
    sources = keyring["source"].unique().sort().to_list()
    source_values = (
        rows["source"] if "source" in rows else pl.repeat(None, rows.height, dtype=pl.String, eager=True)
    )
    names = {text: _resolve_source_name(text, sources) for text in source_values.drop_nulls().unique()}
    unmatched = rows.with_columns(source=source_values.replace(names)).with_row_index("row")

    records, matches = keyring.select(RECORD_KEY_COLUMNS).with_row_index("position"), []
    record_id = pl.col("record_id")
    # Spreadsheets drop leading zeros, so the last attempt compares ids without them.
    unpadded = record_id.str.replace(r"^0+(\d+)$", "$1")
    for label_key, record_key in (
        (record_id, record_id),
        (record_id, pl.format("{}/{}", "source", "record_id")),
        (unpadded, unpadded),
    ):
        if unmatched.height:
            matches.append(
                _join_records(
                    unmatched.with_columns(key=label_key),
                    records.select("position", "source", key=record_key),
                )
            )
            unmatched = unmatched.join(matches[-1], on="row", how="anti")
    labels = pl.concat(matches).group_by("position", "entity_id").agg(pl.col("line").min())
    if labels.is_empty():
        raise IdrError(
            "None of its records is in the published snapshot. `idr export keyring` shows how records are "
            f"named (sources: {', '.join(sources)})."
        )
    if (conflicting := labels.filter(pl.col("position").is_duplicated()).sort("position", "line")).height:
        raise IdrError(
            f"Lines {conflicting['line'][0]} and {conflicting['line'][1]} "
            "assign different labels to the same record."
        )
    return LabelledRecords(keyring[labels["position"]].with_columns(labels["entity_id"]), unmatched.height)


def _resolve_source_name(text: str, sources: list[str]) -> str:
    """Return the one source that `text` names, ignoring case and a file extension, or else `text`."""
    stem = Path(text).stem if Path(text).suffix.lower() in FORMATS else text
    candidates = [
        name for name in sources if fold_column_name(name) in (fold_column_name(text), fold_column_name(stem))
    ]
    return candidates[0] if len(candidates) == 1 else text


def _join_records(rows: pl.DataFrame, records: pl.DataFrame) -> pl.DataFrame:
    """Join `rows` to `records` on key, and on source if set. Return row, line, entity_id and position."""
    has_source = pl.col("source").is_not_null()
    columns = ["row", "line", "entity_id", "position"]
    matches = pl.concat(
        [
            rows.filter(has_source).join(records, on=["source", "key"]).select(columns),
            rows.filter(~has_source).join(records, on="key").select(columns),
        ]
    )
    if (lines := matches.filter(pl.col("row").is_duplicated())["line"]).len():
        raise IdrError(
            f"The record id on line {lines.min()!s} matches several records. Give each row its `source`, "
            "and write ids with their leading zeros."
        )
    return matches


def parse_column_reference(settings: Settings, column: str) -> tuple[dict[str, Source], str]:
    """Parse `[SOURCE/]COLUMN` into the sources to read and the column name."""
    name, slash, column_name = column.partition("/")
    if slash and name in settings.sources:
        return {name: settings.sources[name]}, column_name
    return settings.sources, column


def join_column_labels(project: Project, column: str, keyring: pl.DataFrame) -> LabelledRecords:
    """Label the rows of `keyring` (source, record_id) with their values in `column` of the source files."""
    sources, column = parse_column_reference(project.settings, column)
    parts = [pl.DataFrame(schema=dict.fromkeys(("record_id", "entity_id", "source"), pl.String))]
    for name, source in sources.items():
        for file in list_current_files(project.root, source):
            parts.append(
                _read_column_labels(file, source, column, project.brand).with_columns(source=pl.lit(name))
            )
    # A placeholder such as `0` or `guest` means that a record has no id, so it is not a label.
    labels = pl.concat(parts).drop_nulls().filter(~is_placeholder("user_id", pl.col("entity_id")))
    labels = labels.unique(RECORD_KEY_COLUMNS, keep="last", maintain_order=True)
    labelled = keyring.join(labels, on=RECORD_KEY_COLUMNS)
    if labelled.is_empty():
        raise IdrError(
            f"No published record has a value in a column `{column}` (sources: {', '.join(sources)})."
        )
    return LabelledRecords(labelled, labels.height - labelled.height)


def _read_column_labels(file: SourceFile, source: Source, column: str, brand: str) -> pl.DataFrame:
    """Return the columns record_id and entity_id (the value of `column`) for one file of `source`."""
    overrides = {"fields": source.fields | {COMPARISON_FIELD: column}, "optional": [*source.optional, column]}
    rows = read_file(file, source.model_copy(update=overrides)).rows
    if not source.key:
        # Without a key, record ids are digests of the mapped values, which must exclude the added column.
        rows = rows.with_columns(read_file(file, source).rows["record_id"])
    if source.brand_column:
        rows = rows.filter(pl.col("brand").str.to_lowercase() == brand.lower())
    return pl.DataFrame(
        {"record_id": rows["record_id"], "entity_id": trim_text(rows[FIELD_PREFIX + COMPARISON_FIELD])}
    )
