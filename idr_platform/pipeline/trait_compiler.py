"""Validates the traits of the settings, and infers their types, by binding them to empty tables."""

import graphlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb

from idr_platform.errors import IdrError
from idr_platform.settings import Settings
from idr_platform.settings.attributes import Trait, ValueType
from idr_platform.store.attribute_views import SQL_TYPES, create_event_views, parenthesise_sql
from idr_platform.store.attributes import BUILT_IN_TRAITS, Attributes, TraitDefinition
from idr_platform.store.sql import DUCKDB_CONFIG
from idr_platform.store.sql_quoting import quote_identifier

_INTEGER_TYPES = ("tinyint", "smallint", "integer", "bigint", "hugeint")
_VALUE_TYPES = {  # by DuckDB type id
    **{prefix + name: ValueType.INTEGER for name in _INTEGER_TYPES for prefix in ("", "u")},
    **dict.fromkeys(("float", "double", "decimal"), ValueType.NUMBER),
    **dict.fromkeys(("timestamp", "timestamp with time zone"), ValueType.TIMESTAMP),
    **dict.fromkeys(("varchar", "enum"), ValueType.TEXT),
    "boolean": ValueType.BOOLEAN,
    "date": ValueType.DATE,
}
# With any of these, a trait would depend on other profiles, or would not be one value.
_UNSUPPORTED_CLASSES = {"SUBQUERY": "a subquery", "WINDOW": "a window function", "STAR": "`*` or COLUMNS"}
_SET_FUNCTIONS = ("unnest", "unlist", "generate_subscripts", "regexp_split_to_table")
_EMPTY_RECORDS = """CREATE SCHEMA stored; CREATE TABLE stored.records (
    source VARCHAR, record_id VARCHAR, profile_id VARCHAR, status VARCHAR, time TIMESTAMPTZ,
    created TIMESTAMPTZ, event VARCHAR, amount DOUBLE, refund DOUBLE, currency VARCHAR
)"""


def compile_traits(settings: Settings, attributes: Attributes) -> tuple[TraitDefinition, ...]:
    """Return the traits of `settings` in evaluation order. `attributes` has the sources' properties.

    Raises IdrError, with the trait's name, for invalid SQL, an unknown column, a wrong type or a cycle.
    """
    golden_types = settings.golden.get_column_types(settings.sources)
    trait_names = {name.lower(): name for name in settings.traits}
    # A trait hides a built-in trait of the same name, and that hides a golden column.
    golden_columns = {name.lower(): name for name in golden_types if name.lower() not in BUILT_IN_TRAITS}
    input_types = {name: golden_types[name] for name in golden_columns.values()} | {
        name: type_ for name, type_ in BUILT_IN_TRAITS.items() if name not in trait_names
    }
    with duckdb.connect(config=DUCKDB_CONFIG) as connection:  # type: ignore[arg-type]
        connection.execute(_EMPTY_RECORDS)
        create_event_views(connection, attributes, settings.sources)
        references = {
            name: _list_references(connection, name, each) for name, each in settings.traits.items()
        }
        dependencies = {
            name: [trait_names[each] for each in references[name] if each in trait_names]
            for name in settings.traits
        }
        definitions = []
        for name in _sort_traits(dependencies):
            trait = settings.traits[name]
            input_types[name] = _infer_type(connection, name, trait, input_types)
            used_columns = tuple(golden_columns[each] for each in references[name] if each in golden_columns)
            definitions.append(
                TraitDefinition(
                    name,
                    input_types[name],
                    trait.select,
                    trait.source,
                    trait.where,
                    trait.window_days,
                    used_columns,
                )
            )
    return tuple(definitions)


def _list_references(connection: duckdb.DuckDBPyConnection, name: str, trait: Trait) -> list[str]:
    """Check the syntax of `trait`, and return the lower-case names of the profile columns that it reads."""
    if trait.where:
        _parse_expression(connection, f"traits.{name}.where", trait.where)
    nodes = _parse_expression(connection, f"traits.{name}.select", trait.select)
    columns = {node["column_names"][0].lower() for node in nodes if node["class"] == "COLUMN_REF"}
    return [] if trait.source else sorted(columns)


def _parse_expression(connection: duckdb.DuckDBPyConnection, key: str, sql: str) -> list[dict[str, Any]]:
    """Return the expression nodes of `sql`, which is the setting `key`."""
    with _convert_errors(key):
        # Only a single expression is valid both with and without parentheses.
        queries = [f"SELECT {sql}", f"SELECT {parenthesise_sql(sql)}"]
        statement_counts = [len(connection.extract_statements(query)) for query in queries]
        [(serialised,)] = connection.execute("SELECT json_serialize_sql(?)", [queries[1]]).fetchall()
    tree = json.loads(serialised)
    if statement_counts != [1, 1] or tree["error"]:
        raise IdrError(f"{key}: must be one SQL expression.")
    nodes = list(_iterate_nodes(tree))
    for node in nodes:
        if node["class"] in _UNSUPPORTED_CLASSES or node.get("function_name") in _SET_FUNCTIONS:
            construct = _UNSUPPORTED_CLASSES.get(node["class"]) or f"`{node['function_name']}`"
            raise IdrError(
                f"{key}: {construct} is not supported, because a trait is one value from one profile's rows. "
                "Use it in an audience's `sql`."
            )
    return nodes


def _iterate_nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        if "class" in tree:
            yield tree
        tree = list(tree.values())
    if isinstance(tree, list):
        for child in tree:
            yield from _iterate_nodes(child)


def _sort_traits(dependencies: dict[str, list[str]]) -> list[str]:
    sorter = graphlib.TopologicalSorter[str](dict.fromkeys(dependencies, ()))  # keeps the declared order
    for name, inputs in dependencies.items():
        sorter.add(name, *inputs)
    try:
        return list(sorter.static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        raise IdrError(f"traits.{cycle[0]}: is part of a cycle: {' -> '.join(cycle)}.") from None


def _infer_type(
    connection: duckdb.DuckDBPyConnection, name: str, trait: Trait, input_types: dict[str, ValueType]
) -> ValueType:
    """Bind `trait`, and return its type. `input_types` has the columns that an expression may read."""
    select = parenthesise_sql(trait.select)
    if trait.source:
        table = f"events.{quote_identifier(trait.source)}"
        query = f"SELECT {select} FROM {table} GROUP BY profile_id"
    else:
        columns = [f"{quote_identifier(each)} {SQL_TYPES[type_]}" for each, type_ in input_types.items()]
        connection.execute(f"CREATE OR REPLACE TABLE inputs (profile_id VARCHAR, {', '.join(columns)})")
        # The WHERE clause rejects an aggregate.
        table, query = "inputs", f"SELECT {select} FROM inputs WHERE {select} IS NULL"
    hint = f" It can read: {', '.join(connection.sql(f'FROM {table}').columns)}."
    if trait.where:
        with _convert_errors(f"traits.{name}.where", hint):
            condition = parenthesise_sql(trait.where)
            result = connection.execute(f"SELECT {condition} FROM {table} WHERE {condition}")
        if (type_ := result.description[0][1]).id != "boolean":
            raise IdrError(f"traits.{name}.where: has the type {type_}, and must be a condition.")
    with _convert_errors(f"traits.{name}.select", hint):
        type_ = connection.execute(query).description[0][1]
    if type_.id not in _VALUE_TYPES:
        raise IdrError(
            f"traits.{name}.select: has the type {type_}, which is not one of {', '.join(ValueType)}. "
            "Convert it, for example with `string_agg` or `date_diff`."
        )
    return _VALUE_TYPES[type_.id]


@contextmanager
def _convert_errors(key: str, column_hint: str = "") -> Iterator[None]:
    """Raise a DuckDB error as an IdrError about the setting `key`. No data is read, so none is quoted."""
    try:
        yield
    except duckdb.Error as error:
        message = str(error).partition("\n")[0].partition("Error: ")[2].rstrip(".!")
        if "GROUP BY" in message:
            message = "with `from`, each column must be inside an aggregate, such as `sum` or `arg_max`"
        elif "cannot contain aggregates" in message:
            message = "an aggregate is valid only in the `select` of a trait that has `from`"
        raise IdrError(f"{key}: {message}.{column_hint if 'not found' in message else ''}") from None
