"""Compute the amounts that count as revenue, from order statuses, order lines and minor units."""

import re
from collections.abc import Mapping, Sequence
from functools import partial

import polars as pl

from idr_platform.settings.sources import OrderStatus, Source, to_column_list
from idr_platform.sources.cell_patterns import classify_cells, look_up_value, normalise_words
from idr_platform.sources.column_words import split_words
from idr_platform.sources.consent.values import DATE, NO, YES, normalise_value

CANCELLATION_EVENT = "Order Cancelled"  # the revenue stage reverses other sources' records of such an order
UNKNOWN_STATUS = "unknown"
# If a row has several status columns, the first of these that one of them states applies.
STATUS_PRECEDENCE = [
    OrderStatus.CANCELLED.value,
    OrderStatus.INCOMPLETE.value,
    UNKNOWN_STATUS,
    OrderStatus.REFUNDED.value,
    OrderStatus.COMPLETED.value,
]
STATUS_PATTERNS = {
    OrderStatus.CANCELLED: r"cancell?ed|void(ed)?|trash|storniert|annulée?|cancelad[oa]"
    r"|annullato|geannuleerd",
    OrderStatus.INCOMPLETE: r"(payment )?(fail(ed|ure)?|declined|pending|error)|denied|rejected"
    r"|blocked|expired"
    r"|abandoned|unpaid|(pending|awaiting) payment|on hold|held|(checkout )?draft|authori[sz]ed|uncaptured"
    r"|incomplete|fraud|uncollectible|requires [a-z ]+|fehlgeschlagen|échouée?|fallido|mislukt",
    OrderStatus.REFUNDED: r"(fully )?refunded|returned|reversed|charged? ?back|erstattet|remboursée?"
    r"|reembolsad[oa]",
    OrderStatus.COMPLETED: r"completed?|paid|succe(eded|ss|ssful)|settled|captured|processing|fulfilled"
    r"|(partially )?shipped|delivered|partially refunded|abgeschlossen|bezahlt|versendet|terminée?|payée?"
    r"|livrée?|completad[oa]|pagad[oa]|entregado|completato|pagato|voltooid|betaald",
}
# A blank, or a stage of an order that implies nothing about its payment. Another column decides.
NEUTRAL_STATUS = re.compile(
    r"|none|null|n a|open(ed)?|new|created|placed|received|confirmed|accepted|approved|active|closed|archived"
    r"|(un|not |partially )(fulfilled|shipped|delivered)|partial|scheduled|in (progress|transit)"
    r"|(awaiting|ready for|out for) (fulfill?ment|shipment|shipping|pickup|delivery)|ready( to ship)?"
    r"|picked|packed|dispatched|sent|backordered|not required"
)
FULFILMENT_NAME = re.compile(r"((order|display) )?(fulfill?ment|shipping|shipment|delivery) ?(status|state)")
PAYMENT_NAME = re.compile("payment|financial|charge|invoice|zahlung|pago|pagamento|paiement|betaal|betaling")
# The status that a yes or a date states in a flag column with such a name.
FLAG_NAME_PATTERNS = {
    OrderStatus.CANCELLED: r"(is )?(cancell?ed|void(ed)?)( at| on| date)?",
    OrderStatus.INCOMPLETE: r"(is )?(test( order)?|failed|declined)",
    OrderStatus.REFUNDED: r"is (fully )?refunded|fully refunded",
    OrderStatus.COMPLETED: r"(is )?(paid|success(ful)?)",
}
# The ISO 4217 currencies whose minor unit is not a hundredth.
CURRENCY_EXPONENTS = {
    **dict.fromkeys("BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX VND VUV XAF XOF XPF".split(), 0),  # noqa: SIM905
    **dict.fromkeys(("BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"), 3),
}
DEFAULT_EXPONENT = 2


def classify_status(value: str, statuses: Mapping[str, OrderStatus]) -> OrderStatus | None:
    """Return the meaning of `value` in `statuses` or in the built-in vocabulary, or None if it is unknown."""
    words = normalise_words(value).removeprefix("wc ")
    return look_up_value(value, statuses) or next(
        (status for status, pattern in STATUS_PATTERNS.items() if re.fullmatch(pattern, words)), None
    )


def classify_flag_name(name: str) -> OrderStatus | None:
    """Return the status that a yes states in the column `name`, or None if it is not a flag's name."""
    words = " ".join(split_words(name))
    return next(
        (status for status, pattern in FLAG_NAME_PATTERNS.items() if re.fullmatch(pattern, words)), None
    )


def parse_flag(value: str) -> bool | None:
    """Return True for a yes or a date, False for a no or a blank, and None for any other `value`."""
    words = normalise_value(value)
    if NO.fullmatch(words) or value.startswith("0000-"):
        return False
    return True if YES.fullmatch(words) or DATE.match(value) else None


def is_fulfilment_name(name: str) -> bool:
    return bool(FULFILMENT_NAME.fullmatch(" ".join(split_words(name))))


def parse_statuses(
    columns: Sequence[pl.Series], statuses: Mapping[str, OrderStatus]
) -> tuple[pl.Series, dict[str, pl.Series]]:
    """Return each row's OrderStatus and, by column name, a mask of the cells with an unknown value.

    The status is null if no column states one, or if a cell is unknown and no other excludes the order.
    A fulfilment stage or an unset flag such as `is_cancelled` means COMPLETED only if none of `columns`
    can state a payment.
    """
    precedence = pl.Enum(STATUS_PRECEDENCE)
    has_payment_column = any(
        classify_flag_name(column.name) in (None, OrderStatus.COMPLETED)
        and not is_fulfilment_name(column.name)
        for column in columns
    )
    default = None if has_payment_column else OrderStatus.COMPLETED
    parsed = {
        column.name: classify_cells(
            column, partial(_classify_status_cell, name=column.name, statuses=statuses, default=default)
        )
        for column in columns
    }
    ranks = pl.select(
        pl.min_horizontal(
            cells.cast(precedence).to_physical().alias(str(index))
            for index, cells in enumerate(parsed.values())
        )
    )
    unknown_masks = {name: cells.eq_missing(UNKNOWN_STATUS) for name, cells in parsed.items()}
    return precedence.categories.replace(UNKNOWN_STATUS, None).gather(ranks.to_series()), unknown_masks


def _classify_status_cell(
    value: str, *, name: str, statuses: Mapping[str, OrderStatus], default: OrderStatus | None
) -> str | None:
    """Return the OrderStatus of `value` in the column `name`, UNKNOWN_STATUS, or None if it states none.

    `default` is the result for a fulfilment stage and for an unset flag that could only exclude the order.
    """
    status = classify_status(value, statuses)
    is_neutral = NEUTRAL_STATUS.fullmatch(normalise_words(value))
    if is_fulfilment_name(name):
        if status in (OrderStatus.CANCELLED, OrderStatus.REFUNDED):
            return status
        if look_up_value(value, statuses) is OrderStatus.INCOMPLETE:
            return OrderStatus.INCOMPLETE
        return default if status or is_neutral else UNKNOWN_STATUS
    if status:
        return status
    flag = classify_flag_name(name)
    if flag is None:
        # A stage such as `open` in a payment column does not show that the order is paid.
        is_payment_stage = normalise_words(value) and PAYMENT_NAME.search(" ".join(split_words(name)))
        return None if is_neutral and not is_payment_stage else UNKNOWN_STATUS
    if (is_set := parse_flag(value)) is None:
        return UNKNOWN_STATUS
    if is_set:
        return flag
    if flag is OrderStatus.COMPLETED:
        return OrderStatus.INCOMPLETE if value else None
    return default


def compute_order_amounts(
    rows: pl.DataFrame, source: Source, statuses: pl.Series | None, line_amounts: pl.Series | None
) -> pl.DataFrame:
    """Return `rows` with the `amount` and `refund` that count as revenue, in major units.

    `rows` has record_id and any of amount, refund, currency, event and id:order_id. `statuses` (OrderStatus,
    null if unknown) and `line_amounts` have one value per row, or are None if the source does not map them.
    """
    is_amount_minor = source.amount_unit == "minor"
    is_refund_minor = (source.refund_unit or source.amount_unit) == "minor"
    if statuses is None and line_amounts is None and not (is_amount_minor or is_refund_minor):
        return rows
    missing_columns = {"amount": pl.Float64, "refund": pl.Float64, "currency": pl.Categorical}
    rows = rows.with_columns(
        pl.lit(None, dtype).alias(name) for name, dtype in missing_columns.items() if name not in rows
    )
    amount, refund, status = pl.col("amount"), pl.col("refund"), pl.col("$status")
    rows = rows.with_columns(
        pl.lit(OrderStatus.COMPLETED.value if statuses is None else statuses).alias("$status")
    )
    is_counted = status.is_in([OrderStatus.COMPLETED.value, OrderStatus.REFUNDED.value])
    is_refunded = status == OrderStatus.REFUNDED.value
    if statuses is not None and _is_keyed_by_order(source) and "event" not in rows:
        is_cancelled = status == OrderStatus.CANCELLED.value
        rows = rows.with_columns(event=pl.when(is_cancelled).then(pl.lit(CANCELLATION_EVENT, pl.Categorical)))
    refunded_amount: pl.Expr = pl.when(is_refunded & (amount > 0)).then(amount)
    rows = rows.with_columns(pl.when(is_counted).then(pl.col("amount", "refund")))
    if line_amounts is not None:
        order = pl.coalesce(name for name in ("id:order_id", "record_id") if name in rows)

        def sum_lines(is_included: pl.Expr) -> pl.Expr:
            lines = pl.when(is_included).then(pl.col("$line_amount"))
            return pl.when(lines.count() > 0).then(lines.sum().round(6)).over(order)

        rows = rows.with_columns(line_amounts.alias("$line_amount"))
        refunded_amount = pl.coalesce(refunded_amount, sum_lines(is_refunded))
        amount = pl.coalesce(amount, sum_lines(is_counted))
    if is_amount_minor:
        amount, refunded_amount = (_convert_minor_units(each, source) for each in (amount, refunded_amount))
    if is_refund_minor:
        refund = _convert_minor_units(refund, source)
    rows = rows.with_columns(
        amount=amount, refund=pl.when(refund.fill_null(0) == 0).then(refunded_amount).fill_null(refund)
    )
    return rows.drop("$status", "$line_amount", strict=False)


def _convert_minor_units(amounts: pl.Expr, source: Source) -> pl.Expr:
    """Return `amounts` in the major unit of the column `currency`."""
    exponents = CURRENCY_EXPONENTS | {code.upper(): n for code, n in source.currency_exponents.items()}
    divisor = (
        pl.col("currency")
        .cast(pl.String)
        .replace_strict({code: 10**n for code, n in exponents.items()}, default=10**DEFAULT_EXPONENT)
    )
    return (amounts / divisor).round(6)


def _is_keyed_by_order(source: Source) -> bool:
    """Return whether a row is a whole order, and not one of its payment attempts."""
    order_columns = {
        name for role, names in source.roles.items() if role.endswith("order_id") for name in names
    }
    return bool(source.key) and set(to_column_list(source.key)) <= order_columns
