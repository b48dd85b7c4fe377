"""The columns of a consent event, in the `consents` table and in the journal's opt-outs."""

import polars as pl

from idr_platform.core.columns import UTC_DATETIME

CONSENT_EVENT_COLUMNS: dict[str, pl.DataType] = {
    "purpose": pl.String(),
    "type": pl.String(),
    "value": pl.String(),
    "state": pl.String(),
    "time": UTC_DATETIME,
    "source": pl.Categorical(),
    "record_id": pl.String(),
}
