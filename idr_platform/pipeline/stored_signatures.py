"""Normalises stored signatures, which may be older than the settings."""

import polars as pl

from idr_platform.core.columns import ID_PREFIX
from idr_platform.core.normalise.signatures import normalise_signatures
from idr_platform.settings import Settings
from idr_platform.settings.sources import Source


def normalise_stored_signatures(signatures: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Normalise `signatures` (source, and raw role and identifier columns), and add a `signature` row index.

    A source that `settings` no longer lists gets default settings. Unlisted identifier types are dropped.
    """
    unlisted = {name: Source() for name in signatures["source"].unique() if name not in settings.sources}
    if unlisted:
        settings = settings.model_copy(update={"sources": settings.sources | unlisted})
    unlisted_columns = [
        name
        for name in signatures.columns
        if name.startswith(ID_PREFIX) and name.split(":")[1] not in settings.types
    ]
    return normalise_signatures(signatures.drop(unlisted_columns).with_row_index("signature"), settings)
