"""Removes placeholders and blocked identifier values from the signatures."""

from collections.abc import Iterable

import polars as pl

from idr_platform.core.columns import group_id_columns
from idr_platform.core.normalise.identifiers import build_link_key, compute_link_key, parse_identifier
from idr_platform.core.normalise.placeholders import is_placeholder
from idr_platform.resolution.link.observed import LINK_COLUMNS
from idr_platform.settings import Settings


def list_link_keys(type_: str, text: str, settings: Settings) -> pl.Series:
    """Return the distinct link keys that `text` may denote. A local phone has one per source region."""
    regions = sorted({source.region for source in settings.sources.values()} or {"US"})
    values = filter(None, (parse_identifier(type_, text, region) for region in regions))
    keys = (compute_link_key(type_, value, settings.types[type_]) for value in values)
    return pl.Series("value", list(dict.fromkeys(keys)), pl.String)


def remove_blocked_values(
    normalised: pl.DataFrame, settings: Settings, blocked_by_decision: Iterable[str] = ()
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return `normalised` with blocked `id:TYPE` values set to null, and those as signature, type and value.

    A value is blocked if it is a placeholder, or is listed as `type:value` in `guards.blocked` or in
    `blocked_by_decision`.
    """
    blocked_frames = [pl.DataFrame(schema=LINK_COLUMNS)]
    if not settings.guards.enabled:
        return normalised, blocked_frames[0]
    entries = [entry.partition(":") for entry in (*settings.guards.blocked, *blocked_by_decision)]
    queries = {}
    for name, columns in group_id_columns(normalised.columns).items():
        keys = [
            key for type_, _, text in entries if type_ == name for key in list_link_keys(name, text, settings)
        ]
        for column in columns:
            is_blocked = is_placeholder(name, pl.col(column))
            if keys:
                is_blocked |= build_link_key(name, pl.col(column), settings.types[name]).is_in(keys)
            queries[name, column] = (
                normalised.lazy().filter(is_blocked).select("signature", value=column).drop_nulls()
            )
    for (name, column), rows in zip(queries, pl.collect_all(queries.values()), strict=True):
        if rows.height:
            blocked_frames.append(
                rows.select("signature", pl.lit(name, pl.Categorical).alias("type"), "value")
            )
            normalised = nullify_values(normalised, column, rows["signature"])
            key_column = f"{name}_key"
            if name in ("email", "phone") and normalised[key_column].count():
                # A blocked value must not remain as evidence for a probabilistic match either.
                match_keys = normalised[key_column][rows["signature"]]
                is_equal = match_keys.str.strip_prefix("+") == rows["value"].str.strip_prefix("+")
                normalised = nullify_values(normalised, key_column, rows["signature"].filter(is_equal))
    return normalised, pl.concat(blocked_frames).unique()


def nullify_values(normalised: pl.DataFrame, column: str, signatures: pl.Series) -> pl.DataFrame:
    """Return `normalised` with `column` set to null in the rows whose signature is in `signatures`."""
    is_selected = pl.col("signature").is_in(signatures.implode())
    return normalised.with_columns(pl.when(~is_selected).then(column).alias(column))
