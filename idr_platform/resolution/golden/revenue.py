"""Computes the order count and net revenue of each profile."""

import polars as pl

from idr_platform.core.columns import UTC_DATETIME, group_id_columns
from idr_platform.core.factorisation import IntArray
from idr_platform.core.normalise.id_formats import fold_ids
from idr_platform.resolution.cluster.components import label_components_by_key
from idr_platform.resolution.golden.amounts import from_millionths, to_millionths
from idr_platform.settings.rules import is_order_type

# Segment events that reverse an order. Without an amount, they refund the whole order.
REVERSAL_EVENTS = ("Order Refunded", "Order Cancelled")

REVENUE_COLUMNS: dict[str, pl.DataType] = {
    "profile": pl.UInt32(),
    "profile_id": pl.String(),
    "currency": pl.String(),
    "orders": pl.UInt32(),
    "revenue": pl.Float64(),
    "first_order": UTC_DATETIME,
    "last_order": UTC_DATETIME,
}


def compute_revenue(records: pl.DataFrame, normalised: pl.DataFrame, components: IntArray) -> pl.DataFrame:
    """Return REVENUE_COLUMNS, with one row per profile and currency, net of refunds.

    `records` has the record columns, signature, profile and profile_id. `normalised` has the order id
    columns. A profile's records with one order id are one order, and a record without an id is its own order.
    An order that a guard left in two profiles of one of `components`, which is indexed by signature, counts
    once.
    """
    if not records["amount"].count() and not records["refund"].count():
        return pl.DataFrame(schema=REVENUE_COLUMNS)
    payments = _list_payments(records, normalised, components)
    payments = _assign_disputed_orders(
        payments.with_columns(component=components[payments["signature"].to_numpy()])
    )
    without_order_id = payments.filter(pl.col("order").is_null())
    orders = pl.concat([_aggregate_orders(payments.drop_nulls("order")), without_order_id], how="diagonal")
    amount, refund = pl.col("amount"), pl.col("refund").fill_null(0)
    net = (
        pl.when(amount.is_null())
        .then(0 - refund)
        .when("is_reversed")
        .then(0)
        .otherwise(pl.max_horizontal(amount - refund, 0))
    )
    return (
        orders.filter(amount.is_not_null() | (refund > 0))
        .with_columns(net=net, time=pl.when(amount.is_not_null()).then("time"))
        .group_by("profile", "currency")
        .agg(
            pl.col("profile_id").first(),
            orders=amount.count(),
            revenue=pl.col("net").sum(),
            first_order=pl.col("time").min(),
            last_order=pl.col("time").max(),
        )
        .with_columns(from_millionths(pl.col("revenue")))
        .select(*REVENUE_COLUMNS)
        .cast(pl.Schema(REVENUE_COLUMNS))
        .sort("profile", "currency")
    )


def _list_payments(records: pl.DataFrame, normalised: pl.DataFrame, components: IntArray) -> pl.DataFrame:
    """Return the records of profiles that have an amount or a refund, or are a reversal event.

    The result has the record's keys, currency, order, time, updated, is_reversed, and amount and refund in
    millionths. A negative amount becomes a refund.
    """
    amount, refund = pl.col("amount"), pl.col("refund")
    has_amount = amount.is_not_null() | refund.is_not_null()
    is_reversal = pl.col("event").is_in(REVERSAL_EVENTS)
    rows = records.filter(pl.col("profile").is_not_null() & (has_amount | is_reversal))
    return rows.select(
        "profile",
        "profile_id",
        "source",
        "record_id",
        "signature",
        pl.col("currency").cast(pl.String),
        order=_build_order_keys(normalised, rows["signature"], components),
        time=pl.coalesce("created", "time"),
        updated=pl.coalesce("time", "created"),
        amount=to_millionths(pl.when(amount >= 0).then(amount)),
        refund=to_millionths(pl.when(amount < 0).then(-amount).otherwise(refund.abs())),
        is_reversed=~has_amount,
    )


def _build_order_keys(normalised: pl.DataFrame, signatures: pl.Series, components: IntArray) -> pl.Series:
    """Return each signature's order id as `type:value`, so that the ids of two shops do not collide.

    The ids on one signature name one order, whose key is the least of them within the component.
    """
    columns = [
        (type_, name)
        for type_, names in group_id_columns(normalised.columns).items()
        if is_order_type(type_)
        for name in names
    ]
    if not columns:
        return pl.repeat(None, len(signatures), dtype=pl.String, eager=True)
    if len(columns) == 1:
        [(type_, name)] = columns
        return f"{type_}:" + normalised.select(fold_ids(pl.col(name))).to_series().gather(signatures)
    ids = pl.concat(
        normalised.select(name)
        .with_row_index("signature")
        .drop_nulls()
        .select("signature", order=f"{type_}:" + fold_ids(pl.col(name)))
        for type_, name in columns
    )
    nodes = ids["signature"].to_numpy()
    join_keys = ids.select(
        pl.struct(pl.Series("component", components[nodes]), "order").rank("dense")
    ).to_series()
    labels = label_components_by_key(nodes, join_keys.to_numpy(), normalised.height)
    keys = ids.select("signature", pl.col("order").min().over(pl.Series(labels[nodes]))).unique()
    return signatures.replace_strict(
        keys["signature"], keys["order"], default=None, return_dtype=pl.String
    ).cast(pl.String)


def _assign_disputed_orders(payments: pl.DataFrame) -> pl.DataFrame:
    """Return `payments`, with each order in several profiles moved to the profile of its earliest record.

    Payments with different amounts are different orders that have the same id, as in two shops.
    """
    order_key = ("component", "order")
    is_disputed = pl.col("order").is_not_null() & (pl.col("profile").min() != pl.col("profile").max()).over(
        order_key
    )
    is_sale = pl.col("amount").is_not_null()
    profile_columns = pl.col("profile", "profile_id")
    owner = (
        pl.when(is_sale)
        .then(profile_columns.first().over(*order_key, "amount"))
        .otherwise(profile_columns.first().over(order_key))
    )
    disputed = (
        payments.filter(is_disputed)
        .sort(~is_sale, "time", pl.col("source").cast(pl.String), "record_id", nulls_last=True)
        .with_columns(owner, original_profile="profile")
        # A profile's refunds move with its own record of the sale.
        .with_columns(profile_columns.first().over("original_profile", "order"))
    )
    return pl.concat([payments.filter(~is_disputed), disputed.drop("original_profile")])


def _aggregate_orders(payments: pl.DataFrame) -> pl.DataFrame:
    """Return one row of `payments` per order, with the amount of its newest sale and the time of its oldest.

    A refund on a row with an amount is cumulative, and a refund on its own row is incremental. Sources repeat
    each other, so the largest total of any source is used.
    """
    is_sale = pl.col("amount").is_not_null()
    order_key = ("profile", "order")
    refunds = (
        payments.drop_nulls("refund")
        .group_by(*order_key, "source")
        .agg(
            cumulative=pl.when(is_sale).then("refund").max(),
            incremental=pl.when(~is_sale).then("refund").sum(),
        )
        .group_by(order_key)
        .agg(refund=pl.max_horizontal("cumulative", "incremental").max())
    )
    newest_sale_first = payments.sort(
        is_sale, "updated", "amount", "currency", descending=True, nulls_last=True
    )
    return (
        newest_sale_first.group_by(order_key)
        .agg(
            pl.col("profile_id", "amount").first(),
            pl.col("currency").first(ignore_nulls=True),
            pl.col("is_reversed").any(),
            time=pl.when(is_sale).then("time").min(),
        )
        .join(refunds, on=order_key, how="left")
    )
