"""Reads files of labels: entities of records, or pairs of records that are or are not one person."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from idr_platform.errors import IdrError
from idr_platform.sources.file_reader import prefix_errors_with_path, read_tables
from idr_platform.sources.readers.table import LINE, ReadRequest, find_column, fold_column_name
from idr_platform.sources.readers.values import trim_text

REF = pl.format("{}/{}", "source", "record_id")  # the name of a record in a file of pairs
PAIR_COLUMN_ALIASES = {name: (name,) for name in ("same", "record", "other_record")}
ANSWERS = {
    **dict.fromkeys(("y", "yes", "1", "true", "t", "same", "match", "x"), True),
    **dict.fromkeys(("n", "no", "0", "false", "f", "different", "no match"), False),
    **dict.fromkeys(("?", "unsure", "maybe", "skip"), None),
}


def read_label_file(path: Path, aliases: Mapping[str, Sequence[str]]) -> pl.DataFrame:
    """Read `path` into the column line, and one text column for each key of `aliases` that the file has.

    Raises IdrError if a row cannot be parsed.
    """
    known = {fold_column_name(alias) for names in aliases.values() for alias in names}
    frames = []
    with prefix_errors_with_path(path):
        for table in read_tables(path, ReadRequest(None, lambda cell: fold_column_name(cell) in known)):
            if table.quarantine.height:
                line, reason, _ = table.quarantine.sort("line").row(0)
                raise IdrError(f"Line {line} cannot be parsed ({reason}). Fix or remove it.")
            frame = table.frame
            columns = {
                "line": frame[LINE] if LINE in frame else pl.int_range(1, frame.height + 1, eager=True)
            }
            for name, names in aliases.items():
                matches = [column for alias in names if (column := find_column(frame, alias)) is not None]
                if matches:
                    columns[name] = trim_text(matches[0])
            frames.append(pl.DataFrame(columns))
    return pl.concat(frames, how="diagonal")


def parse_pair_answers(rows: pl.DataFrame) -> pl.DataFrame:
    """Return the distinct answered pairs of `rows`, with `same` as a boolean and each pair's first line.

    `rows` has the columns line, same, record and other_record. Raises IdrError for a missing column, an
    unknown answer, or a pair with both answers.
    """
    if missing := PAIR_COLUMN_ALIASES.keys() - set(rows.columns):
        raise IdrError(f"The file is missing the column `{min(missing)}`.")
    answer = pl.col("same").str.to_lowercase()
    if (invalid := rows.filter(~answer.is_in(list(ANSWERS)))).height:
        raise IdrError(f"Line {invalid['line'][0]}: write yes or no under `same`, or leave it blank.")
    answered = (
        rows.with_columns(same=answer.replace_strict(ANSWERS, default=None, return_dtype=pl.Boolean))
        .drop_nulls("same")
        .unique(list(PAIR_COLUMN_ALIASES), keep="first", maintain_order=True)
    )
    if (conflicting := answered.filter(pl.struct("record", "other_record").is_duplicated())).height:
        raise IdrError(f"The pair on line {conflicting['line'].min()!s} is listed again with another answer.")
    return answered
