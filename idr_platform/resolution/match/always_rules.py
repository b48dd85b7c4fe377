"""Converts the rules of `matching.always` to identifier columns, so that they link like any identifier."""

import polars as pl

from idr_platform.core.columns import format_id_column
from idr_platform.errors import IdrError
from idr_platform.resolution.match.blocking_keys import BlockingKeyHashes
from idr_platform.resolution.match.features import Features
from idr_platform.resolution.match.match_records import COMPARED_COLUMNS, list_custom_columns
from idr_platform.settings import Settings


def add_always_rule_columns(normalised: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Add a column `id:always_N` per rule: a stable hash of its keys, or null if any of them is missing.

    `normalised` is the result of `normalise_signatures`, without blocked values. Raises IdrError if a rule
    names an unknown key.
    """
    if not settings.matching.always:
        return normalised
    columns = {name: column.normalised_column for name, column in COMPARED_COLUMNS.items()}
    columns |= {name: name for name in list_custom_columns(settings)}
    values = normalised.with_columns(
        **{
            name: column if column in normalised else pl.lit(None, pl.String)
            for name, column in columns.items()
        }
    ).select(list(columns))
    key_hashes = BlockingKeyHashes(Features(values))
    rule_columns = []
    for type_, keys in settings.matching.always_rules.items():
        for key in set(keys) - set(key_hashes.keys):
            raise IdrError(f"matching.always: {key!r} is not one of {', '.join(key_hashes.keys)}.")
        hashes = pl.Series(format_id_column(type_), key_hashes.combine_keys(sorted(set(keys))))
        rule_columns.append(hashes.replace(0, None).cast(pl.String))
    return normalised.with_columns(rule_columns)
