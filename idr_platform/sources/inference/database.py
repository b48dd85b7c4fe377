"""Find the tables of a database that contain identities, and infer a source for each."""

import logging
import os
from collections.abc import Callable, Sequence
from urllib.parse import unquote

import polars as pl

from idr_platform.errors import IdrError
from idr_platform.settings.database import PASSWORD_VARIABLE, split_password, validate_uri
from idr_platform.settings.sources import Source, to_column_list
from idr_platform.sources.column_words import to_snake_case
from idr_platform.sources.database.catalog import STATE_TABLE, CatalogTable, list_foreign_keys, list_tables
from idr_platform.sources.database.connection import Session, open_session
from idr_platform.sources.database.reader import sample_database_source
from idr_platform.sources.inference.column_names import MatchQuality, match_column_name
from idr_platform.sources.inference.cross_source import ISSUED_ID_SETTINGS
from idr_platform.sources.inference.inferred_source import InferredSource
from idr_platform.sources.inference.sample import SAMPLE_ROWS, sample_table
from idr_platform.sources.inference.source import infer_from_sample, set_snapshot
from idr_platform.store.sql import get_view_definitions

logger = logging.getLogger("idr_platform")
IDENTIFYING_ROLES = {
    "email",
    "phone",
    "user_id",
    "customer_id",
    "loyalty_id",
    "anonymous_id",
    "device_id",
    "last_name",
}
NAME_ROLES, CORROBORATING_ROLES = {"name", "full_name"}, {"date_of_birth", "address", "street", "postcode"}


def infer_database_sources(
    uri: str, table_names: Sequence[str], existing: dict[str, Source], reserve_name: Callable[[str], str]
) -> list[InferredSource]:
    """Infer a source for each of `table_names` (default: tables with identity columns) not in `existing`."""
    location = _separate_password(uri)
    configured_tables = {
        source.table for source in existing.values() if source.database == location["database"]
    }
    with open_session(str(location["database"]), location["password_env"], read_only=True) as session:
        tables = list_tables(session)
        tables = [_find_table(tables, name) for name in dict.fromkeys(table_names)] or _discover_tables(
            tables
        )
        inferred_sources = [
            _infer_table_source(
                session, reserve_name(table.table), location | {"table": table.qualified_name}
            )
            for table in tables
            if not {table.qualified_name, table.table} & configured_tables
        ]
        _apply_foreign_keys(inferred_sources, list_foreign_keys(session))
    return inferred_sources


def _separate_password(uri: str) -> dict[str, str | None]:
    """Return the `database` and `password_env` settings. A password in `uri` is used but never saved."""
    try:
        public_uri, password = split_password(uri)
        validate_uri(public_uri)
    except ValueError as error:
        # The parser's own message may quote the password.
        cause = error if str(error).startswith(("must", "has a")) else "is not valid"
        raise IdrError(f"The database's URI {cause}.") from None
    if password:
        os.environ[PASSWORD_VARIABLE] = unquote(password)
        logger.warning(f"The password is not saved. Put it in {PASSWORD_VARIABLE} before `idr run`.")
    return {
        "database": public_uri,
        "password_env": PASSWORD_VARIABLE if os.environ.get(PASSWORD_VARIABLE) else None,
    }


def _find_table(tables: list[CatalogTable], name: str) -> CatalogTable:
    matches = [
        table for table in tables if name.lower() in (table.qualified_name.lower(), table.table.lower())
    ]
    if len(matches) > 1:
        matches = [table for table in matches if name == table.qualified_name] or matches
    if len(matches) != 1:
        choices = ", ".join(table.qualified_name for table in matches or tables) or "none"
        raise IdrError(f"`{name}` does not name one table that this user may read. Choose from: {choices}.")
    return matches[0]


def _discover_tables(tables: list[CatalogTable]) -> list[CatalogTable]:
    """Return the tables with identity columns, or the views if there is no such table.

    Views usually duplicate tables. The tables that this platform publishes are always excluded.
    """
    outputs = {STATE_TABLE, *get_view_definitions()}
    published = {table.schema for table in tables if table.table == STATE_TABLE}
    tables = [table for table in tables if not (table.schema in published and table.table in outputs)]
    personal = [table for table in tables if _has_identity_columns(table.columns)]
    selected = [table for table in personal if not table.is_view] or personal
    skipped = ", ".join(table.qualified_name for table in tables if table not in selected)
    if not selected:
        raise IdrError(
            f"No table has identity columns. Name one with --table. This user may read: {skipped or 'none'}."
        )
    if skipped:
        logger.warning(
            f"Left out, as views or for lack of identity columns (add one with --table): {skipped}\n"
        )
    return selected


def _has_identity_columns(columns: list[str]) -> bool:
    roles = {
        match.role
        for match in map(match_column_name, columns)
        if match and match.quality != MatchQuality.SHIPPING
    }
    return bool(roles & IDENTIFYING_ROLES or (roles & NAME_ROLES and roles & CORROBORATING_ROLES))


def _infer_table_source(session: Session, name: str, settings: dict[str, str | None]) -> InferredSource:
    table = sample_database_source(session, Source.model_validate(settings), SAMPLE_ROWS)
    inferred = infer_from_sample(name, sample_table(table), dict(settings))
    source = inferred.source
    watermark = (
        _choose_watermark(table.frame.schema, source)
        if source.key and not source.has_dependent_rows
        else None
    )
    if watermark:
        inferred.settings["watermark"] = watermark
        inferred.comments["watermark"] = "later runs read only the rows that changed"
    else:
        inferred.comments["table"] = "read whole when it changes, as it has no `watermark`"
    # Only a full read can detect a deleted row.
    set_snapshot(inferred, is_complete=not watermark)
    return inferred


def _choose_watermark(schema: pl.Schema, source: Source) -> str | None:
    """Return the update-time column. Events never change, so an arrival time or serial also qualifies."""
    times = {
        match.role: name
        for name, dtype in reversed(schema.items())
        if dtype in (pl.Datetime, pl.Date) and (match := match_column_name(name))
    }
    serials = [name for name in to_column_list(source.key) if schema.get(name, pl.String).is_integer()]
    arrivals = [times.get("created"), *serials, times.get("time")] if source.kind == "event" else []
    return next(filter(None, [times.get("updated"), *arrivals]), None)


def _apply_foreign_keys(inferred_sources: list[InferredSource], keys: list[tuple[str, ...]]) -> None:
    """Map a table's key as an identifier if another table's identifier has a foreign key to it."""
    by_table = {inferred.settings["table"]: inferred for inferred in inferred_sources}
    for table, column, parent_table, parent_column in keys:
        if table not in by_table or parent_table not in by_table or table == parent_table:
            continue
        child, parent = by_table[table], by_table[parent_table]
        if (child_type := _find_identifier_type(child, column)) is None:
            continue
        if (type_ := _find_identifier_type(parent, parent_column)) is None:
            if child_type in parent.source.roles and child_type not in ISSUED_ID_SETTINGS:
                continue
            type_ = (
                to_snake_case(f"{parent.name} {parent_column}")
                if child_type in parent.source.roles
                else child_type
            )
            parent.settings["columns"][type_] = [parent_column]
            parent.identifiers |= {type_: dict(ISSUED_ID_SETTINGS[child_type])} if type_ != child_type else {}
            parent.notes.append(
                f"`{parent_column}` is its {type_}, since `{column}` of {child.name} refers to it."
            )
        if type_ != child_type:
            roles = child.source.roles
            roles[child_type].remove(column)
            roles.setdefault(type_, []).append(column)
            child.settings["columns"] = {role: names for role, names in roles.items() if names}


def _find_identifier_type(inferred: InferredSource, column: str) -> str | None:
    source = inferred.source
    return next((name for name in source.identifier_types if column in source.roles[name]), None)
