"""Builds small frames of normalised signatures and match records, as the pipeline would."""

import io

import polars as pl

from idr_platform.core.normalise.signatures import normalise_signatures
from idr_platform.resolution.match.match_records import select_match_records
from idr_platform.resolution.match.training import train_model
from idr_platform.settings import Settings
from idr_platform_tests.resolution.match.explanations import explain_pair

ID_COLUMN_BY_ROLE = {"email": "id:email", "phone": "id:phone"}


def build_settings(columns=(), **matching):
    source = {
        section: {name.split(":")[1]: name for name in columns if name.startswith(prefix)}
        for section, prefix in (("numbers", "number:"), ("fields", "field:"))
    }
    return Settings(sources={"crm": source}, matching=matching)


def build_normalised(rows, settings):
    """Normalise `rows`, which is CSV text or a frame with roles as column names. Earlier rows are older."""
    if isinstance(rows, str):
        rows = pl.read_csv(io.StringIO(rows.strip()), infer_schema=False)
    signatures = rows.rename(ID_COLUMN_BY_ROLE, strict=False).with_columns(
        source=pl.lit("crm", pl.Categorical)
    )
    return normalise_signatures(signatures.with_row_index("signature"), settings).with_columns(
        is_user=True,
        records=pl.lit(1, pl.UInt32),
        age=pl.col("signature"),
        first_seen=pl.lit(None, pl.Datetime("us", "UTC")),
        record_id=pl.col("signature").cast(pl.String).str.zfill(7),
    )


def build_match_records(rows, settings):
    return select_match_records(build_normalised(rows, settings), settings)


def explain_records(left, right, **matching):
    """Explain the score of two records, each a dict of roles, under the default weights."""
    rows = pl.DataFrame([left, right], schema=dict.fromkeys(left | right, pl.String))
    settings = build_settings(rows.columns, **matching)
    match_records = build_match_records(rows, settings)
    return explain_pair(
        match_records[:1], match_records[1:], train_model(match_records.clear(), settings), settings
    )
