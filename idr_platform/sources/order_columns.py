"""Recognise order statuses, line amounts and minor units by their column names."""

import re

import polars as pl

from idr_platform.sources.cell_patterns import match_cells
from idr_platform.sources.column_words import split_words
from idr_platform.sources.orders import (
    DEFAULT_EXPONENT,
    classify_flag_name,
    classify_status,
    is_fulfilment_name,
    parse_flag,
)
from idr_platform.sources.readers.values import parse_amounts, trim_text

STATUS_NAME = re.compile(
    r"((order|payment|financial|transaction|charge|invoice|sale|booking|post) ?)?status"
    r"|(order|payment|transaction) state|(bestell|zahlungs)status|statut( commande)?"
)
_STATUS_WORD = "status|state|statut|estado|stato|etat|result|outcome"
_STATUS_QUALIFIER = (
    "order|payment|financial|transaction|pedido|pago|pagamento|ordine|commande|paiement|bestell(ung|ing)?"
    "|auftrags|zahlungs?|betaal|betaling|display|current|name|label|text|code|of|del?|du|do|di|dell|la|der"
)
# These may name a region or a code, so they are statuses only if their values are.
AMBIGUOUS_STATUS_NAME = re.compile(f"(({_STATUS_QUALIFIER}) ?)*({_STATUS_WORD})( ({_STATUS_QUALIFIER}))*")
ROW_TYPE_NAME = re.compile(r"((transaction|order|payment|entry|record) )?(type|kind)")
REFUND_TYPES = ["refund", "partial refund", "return", "chargeback"]
NEGATIVE_AMOUNTS = ["*-*", "*\u2212*", "*(*"]
LINE_TOTAL_NAME = re.compile(r"(line|line ?item|item|row) (total|amount|subtotal)|(item|line) price")
UNIT_PRICE_NAME = re.compile(r"(unit|line ?item|product) price|price( each| per unit)?|item cost")
QUANTITY_NAME = re.compile(r"((line ?item|item|product) )?(quantity|qty)( ordered| purchased)?")
MINOR_UNIT_NAME = re.compile(r"\b(cents|pence|minor)\b")
MAX_STATUS_VALUES = 100


def find_named_columns(names: list[str], pattern: re.Pattern[str]) -> list[str]:
    return [name for name in names if pattern.fullmatch(" ".join(split_words(name)))]


def find_status_columns(frame: pl.DataFrame, *, include_flags: bool) -> list[str]:
    """Return the columns of `frame`, a table of orders, that state whether an order was completed.

    With `include_flags`, these include columns such as `is_paid` and `cancelled_at`.
    """

    def has_known_value(name: str) -> bool:
        values = trim_text(frame[name]).drop_nulls().unique()
        return len(values) <= MAX_STATUS_VALUES and any(classify_status(value, {}) for value in values)

    def is_flag(name: str) -> bool:
        if not classify_flag_name(name):
            return False
        values = trim_text(frame[name]).drop_nulls().unique(maintain_order=True).head(MAX_STATUS_VALUES)
        return len(values) > 0 and all(parse_flag(value) is not None for value in values)

    names = [
        *(name for name in find_named_columns(frame.columns, STATUS_NAME) if frame[name].count()),
        *filter(has_known_value, find_named_columns(frame.columns, AMBIGUOUS_STATUS_NAME)),
        *filter(has_known_value, filter(is_fulfilment_name, frame.columns)),
        *(filter(is_flag, frame.columns) if include_flags else ()),
    ]
    return list(dict.fromkeys(names))


def find_refund_type_column(frame: pl.DataFrame, amounts: pl.Series) -> str | None:
    """Return the column of `frame` that marks a row as a refund although its `amounts` cell has no sign."""
    for name in find_named_columns(frame.columns, ROW_TYPE_NAME):
        if (match_cells(frame[name], REFUND_TYPES) & ~match_cells(amounts, [*NEGATIVE_AMOUNTS, ""])).any():
            return name
    return None


def is_minor_unit_column(name: str) -> bool:
    return bool(MINOR_UNIT_NAME.search(" ".join(split_words(name))))


def infer_refund_unit(refunds: pl.Series, minor_amounts: pl.Series) -> str:
    """Return "minor" if `refunds` are integers and most would exceed `minor_amounts` as major units."""
    parsed = parse_amounts(refunds, ".").abs()
    exceeds_amount = (parsed * 10**DEFAULT_EXPONENT > parse_amounts(minor_amounts, ".").abs()).filter(
        parsed > 0
    )
    is_minor = (parsed % 1 == 0).all() and exceeds_amount.sum() * 2 > exceeds_amount.count()
    return "minor" if is_minor else "major"
