"""Find the stored records that an input lacks only because their rows went to quarantine."""

import polars as pl

from idr_platform.core.columns import ID_PREFIX, filter_by_prefix
from idr_platform.sources.quarantine_reasons import QuarantineReason

# A row with one of these reasons is not a record.
NON_DATA_REASONS = (QuarantineReason.REPEATED_HEADER, QuarantineReason.SUBHEADER, QuarantineReason.FOOTER)
TOKEN = r"""[^\s,;|"'{}\[\]:]+"""


def select_unreadable_rows(quarantine: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `quarantine` (record_id, reason, payload) that may be some record's row."""
    is_data = ~pl.col("reason").is_in(list(map(str, NON_DATA_REASONS)))
    return quarantine.filter(is_data, pl.col("record_id").is_null())


def match_unreadable_rows(missing: pl.DataFrame, payloads: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the ids of the `missing` records that a payload mentions, and the payloads that mention none.

    `missing` has record_id and the raw identifier columns. A payload mentions a record if it contains the
    record's id or one of its identifiers as a whole token. A short id such as `7` can occur in any cell,
    so it explains a payload only if it is the first token or the record has no identifier.
    """
    id_columns = filter_by_prefix(missing.columns, ID_PREFIX)
    has_identifier = pl.any_horizontal(False, *(pl.col(name).is_not_null() for name in id_columns))
    values = pl.concat(
        missing.select(
            "record_id",
            token=pl.col(name).str.strip_chars().str.to_lowercase(),
            is_distinctive=(pl.col(name).str.len_chars() > 5) | ~has_identifier,
        )
        for name in ("record_id", *id_columns)
    )
    tokens = (
        payloads.to_frame("payload")
        .with_row_index("row")
        .select("row", token=pl.col("payload").str.to_lowercase().str.extract_all(TOKEN))
        .explode("token")
        .with_columns(is_first=pl.col("row").is_first_distinct())
    )
    matches = tokens.join(values, on="token")
    explained_rows = matches.filter(pl.col("is_distinctive") | pl.col("is_first"))["row"]
    is_explained = pl.int_range(len(payloads), eager=True).is_in(explained_rows.cast(pl.Int64).implode())
    return matches["record_id"].unique(), payloads.filter(~is_explained)
