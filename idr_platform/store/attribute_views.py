"""The views `events.SOURCE` and `stored.traits`.

Traits are not stored. They are computed from the snapshot when they are read, so they cannot lag behind a
merge, a split, a late event, an erasure or the clock.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

import duckdb

from idr_platform.core.properties import format_property_column
from idr_platform.settings.attributes import ValueType
from idr_platform.store.attributes import Attributes, EventSchema, TraitDefinition
from idr_platform.store.sql_quoting import quote_identifier, quote_literal
from idr_platform.store.tables import Table

SQL_TYPES = {
    ValueType.TEXT: "VARCHAR",
    ValueType.INTEGER: "BIGINT",
    ValueType.NUMBER: "DOUBLE",
    ValueType.BOOLEAN: "BOOLEAN",
    ValueType.DATE: "DATE",
    ValueType.TIMESTAMP: "TIMESTAMPTZ",
}
# Amounts in different currencies have no sum.
_BUILT_IN_QUERY = """
SELECT profile_id, coalesce(order_count, 0) AS order_count,
    CASE WHEN order_count IS NULL THEN 0 ELSE lifetime_value END AS lifetime_value, first_seen, last_seen
FROM (
    SELECT profile_id, min(first_seen) AS first_seen, max(last_seen) AS last_seen
    FROM stored.holdings WHERE profile_id IS NOT NULL GROUP BY profile_id
) LEFT JOIN (
    SELECT profile_id, sum(orders)::BIGINT AS order_count,
        CASE WHEN count(currency) <= 1 THEN round(sum(revenue), 6) END AS lifetime_value
    FROM stored.revenue GROUP BY profile_id
) USING (profile_id)"""


def list_trait_inputs(attributes: Attributes) -> list[Table]:
    """Return the stored tables that the traits are computed from."""
    tables = [Table.MEMBERSHIPS, Table.REVENUE]
    if any(trait.source for trait in attributes.traits):
        tables.append(Table.RECORDS)
    if any(trait.golden_columns for trait in attributes.traits):
        tables.append(Table.GOLDEN_RECORD)
    return tables


def create_event_views(
    connection: duckdb.DuckDBPyConnection, attributes: Attributes, source_names: Iterable[str]
) -> None:
    """Create the view `events.SOURCE`, over `stored.records`, for each of `source_names`."""
    stored_columns = set(connection.sql("FROM stored.records").columns)
    connection.execute("CREATE SCHEMA events")
    for name in sorted(set(source_names)):
        query = _build_event_query(name, attributes.sources.get(name, EventSchema()), stored_columns)
        connection.execute(f"CREATE VIEW IF NOT EXISTS events.{quote_identifier(name)} AS {query}")


def create_trait_view(connection: duckdb.DuckDBPyConnection, attributes: Attributes, now: datetime) -> None:
    """Create `stored.traits`, with windows that are measured back from `now`.

    It reads the tables of `list_trait_inputs`, and the event views of the traits' sources.
    """
    connection.execute(f"CREATE VIEW stored.traits AS {build_trait_query(attributes, now)}")


def build_trait_query(attributes: Attributes, now: datetime) -> str:
    """Return the query for profile_id and every trait, with one row per profile."""
    query = _build_aggregate_query(attributes, now)
    for trait in attributes.traits:
        if not trait.source:
            query = f"SELECT *, {_cast_trait(trait, trait.select)} FROM ({query})"
    columns = ", ".join(map(quote_identifier, ["profile_id", *attributes.trait_types]))
    return f"SELECT {columns} FROM ({query})"


def parenthesise_sql(expression: str) -> str:
    """Return `expression` in parentheses. The line break ends a trailing comment."""
    return f"({expression}\n)"


def _build_event_query(source: str, schema: EventSchema, stored_columns: set[str]) -> str:
    has_lines = schema.has_lines and bool(schema.properties)
    values = {}
    for name, type_ in schema.properties.items():
        # A column that was null in every row is not stored.
        column = format_property_column(name, type_, has_lines=has_lines)
        null = f"NULL::{SQL_TYPES[type_]}{'[]' if has_lines else ''}"
        values[quote_identifier(name)] = quote_identifier(column) if column in stored_columns else null
    if has_lines:
        line_count = f"greatest(1, {', '.join(f'len({value})' for value in values.values())})"
        columns = [
            f"unnest(range(1, {line_count} + 1)) AS line",
            *(f"unnest({value}) AS {name}" for name, value in values.items()),
        ]
    else:
        columns = ["1::BIGINT AS line", *(f"{value} AS {name}" for name, value in values.items())]
    query = f"""
        SELECT record_id, profile_id, coalesce(time, created) AS time, created, event, amount, refund,
            currency, {", ".join(columns)}
        FROM stored.records WHERE source = {quote_literal(source)} AND status IS NULL"""
    if not has_lines:
        return query
    # An order's amounts are on its first line only, so that their sum counts the order once.
    amounts = ", ".join(f"CASE line WHEN 1 THEN {name} END AS {name}" for name in ("amount", "refund"))
    return f"SELECT * REPLACE ({amounts}) FROM ({query})"


def _build_aggregate_query(attributes: Attributes, now: datetime) -> str:
    """Return the query for profile_id, the built-in and aggregate traits, and the golden columns in use."""
    columns = [f"base.{name}" for name in ("profile_id", *attributes.built_in_traits)]
    joins = []
    if golden_columns := {name for trait in attributes.traits for name in trait.golden_columns}:
        columns += [f"golden.{quote_identifier(name)}" for name in sorted(golden_columns)]
        joins.append("LEFT JOIN stored.golden_record AS golden ON golden.profile_id = base.profile_id")

    # Traits that aggregate the same rows share one scan.
    traits_by_rows: dict[tuple[str, str], list[TraitDefinition]] = {}
    for trait in attributes.traits:
        if trait.source:
            view = f"events.{quote_identifier(trait.source)}"
            traits_by_rows.setdefault((view, _build_condition(trait, now)), []).append(trait)
    for index, ((view, condition), traits) in enumerate(traits_by_rows.items()):
        alias = f"group_{index}"
        aggregates = [parenthesise_sql(trait.select) for trait in traits]
        joins.append(
            f"""LEFT JOIN (
                SELECT profile_id, {", ".join(aggregates)} FROM {view} WHERE {condition} GROUP BY profile_id
            ) AS {alias}({_format_names(traits)}) ON {alias}.profile_id = base.profile_id"""
        )
        for trait, aggregate in zip(traits, aggregates, strict=True):
            # A profile without rows gets the aggregate of no rows, so that a count is 0 and not null.
            value = f"""CASE WHEN {alias}.profile_id IS NULL THEN (SELECT {aggregate} FROM {view} WHERE false)
                ELSE {alias}.{quote_identifier(trait.name)} END"""
            columns.append(_cast_trait(trait, value))
    return f"SELECT {', '.join(columns)} FROM ({_BUILT_IN_QUERY}) AS base {' '.join(joins)}"


def _build_condition(trait: TraitDefinition, now: datetime) -> str:
    conditions = ["profile_id IS NOT NULL"]
    if trait.where:
        conditions.append(parenthesise_sql(trait.where))
    if trait.window_days:
        conditions.append(f"time >= TIMESTAMPTZ '{(now - timedelta(days=trait.window_days)).isoformat()}'")
    return " AND ".join(conditions)


def _format_names(traits: Sequence[TraitDefinition]) -> str:
    return ", ".join(map(quote_identifier, ["profile_id", *(trait.name for trait in traits)]))


def _cast_trait(trait: TraitDefinition, expression: str) -> str:
    value = f"CAST({parenthesise_sql(expression)} AS {SQL_TYPES[trait.type]})"
    if trait.type == ValueType.NUMBER:
        # Division by zero gives infinity or NaN. Either would pass a test such as `ratio > 0.5`.
        value = f"list_filter([{value}], lambda number: isfinite(number))[1]"
    return f"{value} AS {quote_identifier(trait.name)}"
