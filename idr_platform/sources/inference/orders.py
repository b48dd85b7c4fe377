"""Infer the status, line amount and amount unit of a table of orders."""

import polars as pl

from idr_platform.sources.column_words import split_words
from idr_platform.sources.inference.column_names import match_column_name
from idr_platform.sources.inference.column_roles import ColumnRoles
from idr_platform.sources.inference.role_selection import Roles
from idr_platform.sources.inference.value_patterns import is_plausible_role
from idr_platform.sources.order_columns import (
    LINE_TOTAL_NAME,
    QUANTITY_NAME,
    UNIT_PRICE_NAME,
    find_named_columns,
    find_status_columns,
    infer_refund_unit,
    is_minor_unit_column,
)


def infer_order_columns(
    column_roles: ColumnRoles, amount_columns: list[str], refund_columns: list[str]
) -> tuple[Roles, dict[str, str]]:
    """Return the changes to the roles, and `amount_unit` and `refund_unit` if they are not the defaults.

    `amount_columns` and `refund_columns` are those that were chosen by their names.
    A status column loses any other role.
    """
    frame = column_roles.frame
    numeric_names = [
        column.name for column in frame if column.count() and is_plausible_role("amount", column)
    ]
    roles: Roles = {}
    units: dict[str, str] = {}
    minor_refund_columns = _find_minor_unit_columns(numeric_names, "refund")
    if not amount_columns and (amount_columns := _find_minor_unit_columns(numeric_names, "amount")):
        units["amount_unit"] = "minor"
        roles = {"amount": amount_columns, "refund": minor_refund_columns or refund_columns}
        if refund_columns and not minor_refund_columns:
            units["refund_unit"] = infer_refund_unit(frame[refund_columns[0]], frame[amount_columns[0]])
    elif amount_columns and minor_refund_columns and not refund_columns:
        units["refund_unit"] = "minor"
        roles = {"refund": minor_refund_columns}

    line_totals = find_named_columns(numeric_names, LINE_TOTAL_NAME)
    unit_prices = find_named_columns(numeric_names, UNIT_PRICE_NAME)
    quantities = find_named_columns(numeric_names, QUANTITY_NAME)
    order_columns = column_roles["order_id"][:1]
    has_total = bool(amount_columns) and amount_columns[0] not in unit_prices
    if (
        has_total
        and order_columns
        and quantities
        and _varies_within(frame, amount_columns[0], order_columns[0])
    ):
        # Beside a quantity, an amount that differs between the rows of an order belongs to the line.
        roles |= {"amount": [], "line_amount": amount_columns}
    elif not has_total and line_totals:
        roles |= {"amount": [], "line_amount": line_totals[:1]}
    elif not has_total and unit_prices:
        roles |= {"amount": [], "line_amount": unit_prices[:1], "quantity": quantities[:1]}
    if column_roles["event"] and "line_amount" in roles:
        # In a stream of events, a price may belong to a product that was only viewed.
        roles = {}

    if amount_columns or "line_amount" in roles:
        roles["status"] = find_status_columns(frame.drop(amount_columns), include_flags=bool(order_columns))
        for name in roles["status"]:
            column_roles.assign_role(name, "status")
    return roles, units


def _find_minor_unit_columns(names: list[str], role: str) -> list[str]:
    """Return the best column for `role` among those with a name such as `total_cents`."""
    matches = {
        name: match
        for name in filter(is_minor_unit_column, names)
        for words in [
            [word for word in split_words(name) if word not in ("in", "cents", "pence", "minor", "units")]
        ]
        if (match := match_column_name(" ".join(words))) and match.role == role
    }
    return sorted(matches, key=matches.__getitem__)[:1]


def _varies_within(frame: pl.DataFrame, name: str, group_column: str) -> bool:
    return bool(frame.select(group_column, name).drop_nulls().unique()[group_column].is_duplicated().any())
