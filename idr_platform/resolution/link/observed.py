"""Builds the deterministic links from signatures to identifier values, and the edges between signatures."""

from collections.abc import Iterator

import polars as pl

from idr_platform.core.columns import group_id_columns
from idr_platform.core.concurrency import map_concurrently
from idr_platform.core.link_outcomes import RefusalReason
from idr_platform.core.normalise.identifiers import build_link_key
from idr_platform.settings import Settings

LINK_COLUMNS = {"signature": pl.UInt32(), "type": pl.Categorical(), "value": pl.String()}


def build_link_key_expression(settings: Settings) -> pl.Expr:
    """Return an expression named `key` over the columns type and value. Values with equal keys link."""
    value = pl.col("value")
    # Types with the same key expression are evaluated together, and only on their own rows.
    names_by_expression: dict[str, list[str]] = {}
    for name, rule in settings.types.items():
        if not (key := build_link_key(name, value, rule)).meta.is_column():
            names_by_expression.setdefault(str(key), []).append(name)
    keys = (
        build_link_key(names[0], pl.when(pl.col("type").is_in(names)).then(value), settings.types[names[0]])
        for names in names_by_expression.values()
    )
    return pl.coalesce(*keys, value).alias("key")


def iter_identifier_values(normalised: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    """Yield each identifier type of `normalised` with its non-null values: signature, type and value."""
    for name, columns in group_id_columns(normalised.columns).items():
        frames = [normalised.select("signature", value=column).drop_nulls() for column in columns]
        rows = pl.concat(frames).unique() if len(frames) > 1 else frames[0]
        yield name, rows.select("signature", pl.lit(name, pl.Categorical).alias("type"), "value")


def build_links(normalised: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Return one link per identifier value of each signature that has current records.

    `normalised` has the columns signature, records and `id:TYPE`. The result has signature, type, value and
    identifier, an integer that is equal for values with the same type and link key.
    """
    if not normalised["records"].min():
        normalised = normalised.filter(pl.col("records") > 0)
    values_by_type = dict(iter_identifier_values(normalised))
    link_keys = [
        rows.select(key=build_link_key(name, pl.col("value"), settings.types[name]))
        for name, rows in values_by_type.items()
    ]
    encoded_keys = map_concurrently(_encode_rows, link_keys, normalised.height)
    frames = [pl.DataFrame(schema=LINK_COLUMNS | {"identifier": pl.UInt32()})]
    offset = 0
    for rows, (codes, distinct_count) in zip(values_by_type.values(), encoded_keys, strict=True):
        frames.append(rows.with_columns(identifier=codes + offset))
        offset += distinct_count
    return pl.concat(frames, rechunk=True)


def build_edges(links: pl.DataFrame, normalised: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Return the edges from signatures to join keys. Signatures with a common join key may be merged.

    `links` has the columns signature, type, value, identifier and refusal. The result has link (a row index
    of `links`), signature, type, value, join_key and is_shared.

    A join key is an identifier, combined with the identifiers of the types that its rule `requires`. A shared
    strong value is combined with given_key and family_key of `normalised`, so one person's records still
    link.
    """
    rows = links.select("signature", "type", "value", "refusal", join_key="identifier").with_row_index("link")
    admitted = rows.filter(pl.col("refusal").is_null()) if links["refusal"].count() else rows
    enabled_rules = {name: rule for name, rule in settings.types.items() if rule.enabled}
    simple_types = [name for name, rule in enabled_rules.items() if not rule.requires]
    strong_types = [name for name in simple_types if enabled_rules[name].strength != "weak"]

    shared_links = rows.filter(
        (pl.col("refusal") == RefusalReason.SHARED_IDENTIFIER) & pl.col("type").is_in(strong_types)
    )
    names = normalised.select(pl.col("given_key", "family_key").gather(shared_links["signature"]))
    composite_frames = [shared_links.hstack(names).drop_nulls(names.columns)]
    for name, rule in enabled_rules.items():
        if rule.requires:
            composite = admitted.filter(pl.col("type") == name)
            for required_type in rule.requires:
                required_keys = admitted.filter(pl.col("type") == required_type).select(
                    "signature", pl.col("join_key").alias(f"with {required_type}")
                )
                composite = composite.join(required_keys, on="signature")
            composite_frames.append(composite)

    are_all_types_simple = len(simple_types) == len(settings.types)
    edge_frames = [admitted if are_all_types_simple else admitted.filter(pl.col("type").is_in(simple_types))]
    offset = links.height
    for composite in composite_frames:
        join_keys, _ = _encode_rows(composite.drop("link", "signature", "value"), offset)
        edge_frames.append(composite.with_columns(join_key=join_keys))
        offset += composite.height
    is_shared = pl.col("refusal").is_not_null().alias("is_shared")
    return pl.concat(
        frame.select("link", "signature", "type", "value", "join_key", is_shared) for frame in edge_frames
    )


def _encode_rows(rows: pl.DataFrame, offset: int = 0) -> tuple[pl.Series, int]:
    """Return a code per row, from `offset` and equal for equal rows, and the distinct row count."""
    # Look-ups import this module, and importing numpy would be a third of their start-up time.
    from idr_platform.core.factorisation import factorise_rows

    codes, is_first = factorise_rows(rows)
    return pl.Series(codes + offset), int(is_first.sum())
