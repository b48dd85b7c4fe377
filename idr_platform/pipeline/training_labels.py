"""Collects the labelled pairs for training, from merge and split decisions and from `matching.labels`."""

import polars as pl

from idr_platform.pipeline.plan import Plan
from idr_platform.resolution.match.supervision import LabelledPairs
from idr_platform.sources.file_reader import prefix_errors_with_path
from idr_platform.sources.label_files import PAIR_COLUMN_ALIASES, REF, parse_pair_answers, read_label_file
from idr_platform.store.decision_subjects import format_record_key
from idr_platform.store.row_selection import is_in_series

PAIR_COLUMNS = {"record": pl.String(), "other_record": pl.String(), "same": pl.Boolean()}


def read_pair_labels(plan: Plan) -> pl.DataFrame:
    """Return the distinct labelled pairs, sorted, as PAIR_COLUMNS. A decision overrides the file."""
    rows = [
        (format_record_key(left), format_record_key(right), is_same)
        for pairs, is_same in ((plan.decisions.merges, True), (plan.decisions.splits, False))
        for left, right in pairs
    ]
    labels = pl.DataFrame(rows, PAIR_COLUMNS, orient="row")
    if path := plan.project.labels_path:
        file_rows = read_label_file(path, PAIR_COLUMN_ALIASES)
        with prefix_errors_with_path(path):
            labels = pl.concat([parse_pair_answers(file_rows).select(*PAIR_COLUMNS), labels])
    ends = ("record", "other_record")
    return (
        labels.with_columns(record=pl.min_horizontal(ends), other_record=pl.max_horizontal(ends))
        .unique(ends, keep="last", maintain_order=True)
        .sort(ends)
    )


def select_labelled_records(
    labels: pl.DataFrame, records: pl.DataFrame, match_records: pl.DataFrame
) -> pl.DataFrame:
    """Return the match record of each current record that `labels` names, with its name in the column record.

    `records` has source, record_id, status and signature.
    """
    names = pl.concat([labels["record"], labels["other_record"]])
    if labels.is_empty():
        records, match_records = records.clear(), match_records.clear()
    named = records.filter(pl.col("status").is_null()).select("signature", record=REF)
    return named.filter(is_in_series("record", names)).join(
        match_records.filter(pl.col("signature").is_first_distinct()), on="signature"
    )


def build_labelled_pairs(labels: pl.DataFrame, labelled_records: pl.DataFrame) -> LabelledPairs | None:
    """Return the `labels` whose records are both in `labelled_records`, or None if there are none."""
    match_records = labelled_records.sort("record")
    rows = match_records.select("record").with_row_index("left")
    pairs = labels.join(rows, on="record", maintain_order="left").join(
        rows.select(other_record="record", right="left"), on="other_record", maintain_order="left"
    )
    if pairs.is_empty():
        return None
    left, right = (pairs[end].cast(pl.Int64).to_numpy() for end in ("left", "right"))
    return LabelledPairs(match_records.drop("record"), left, right, pairs["same"].to_numpy())
