"""Build record ids from key columns or from row content."""

from collections.abc import Sequence

import polars as pl

from idr_platform.sources.readers.values import join_text, to_text, trim_text

ROUNDED_ID = r"^\d(?:[.,]\d+)?[eE]\+\d+$"


def build_key_ids(columns: Sequence[pl.Series], *, are_exact: bool) -> tuple[pl.Series, pl.Series]:
    """Return the ids from the key `columns` (null if blank), and a mask of ids that a spreadsheet rounded.

    `are_exact` marks text from a database or Parquet file, which skips one pass over the ids.
    """
    ids = join_text(columns, ":")
    if are_exact and not any(column.dtype.is_float() for column in columns):
        needs_cleaning = ids.str.len_bytes().min() == 0
    else:
        needs_cleaning = ids.str.contains(r"^$|^\s|\s$|\+").any()
    if needs_cleaning:
        ids = trim_text(ids)
        return ids, ids.str.contains(ROUNDED_ID).fill_null(False)
    return ids, pl.repeat(False, len(ids), eager=True)


def build_content_ids(rows: pl.DataFrame) -> pl.Series:
    """Return ids that are hashes of the mapped values, independent of row and column order.

    Identical rows get an occurrence suffix, so two equal purchases in one file stay distinct, while a
    re-exported file repeats its ids.
    """
    import polars_hash  # noqa: F401  (adds `nchash`, and only keyless rows need it)

    parts = [
        pl.lit(f"{name}=")
        + pl.lit(
            to_text(rows[name].to_physical()) if rows[name].dtype.is_temporal() else trim_text(rows[name])
        )
        for name in sorted(rows.columns)
    ]
    blank = pl.repeat("", rows.height)
    content = pl.concat_str(blank, *parts, separator="\x1f", ignore_nulls=True)
    hashes = pl.select(hash=content.nchash.xxh3_64())  # type: ignore[attr-defined]
    name = pl.format("r{}", "hash")
    if hashes["hash"].n_unique() < hashes.height:
        occurrence = pl.int_range(1, pl.len() + 1).over("hash")
        name = pl.when(occurrence == 1).then(name).otherwise(pl.format("{}-{}", name, occurrence))
    return hashes.select(name).to_series()
