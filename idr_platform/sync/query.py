"""Runs the SQL query of an audience."""

import re
from collections.abc import Mapping

import duckdb
import polars as pl

from idr_platform.errors import IdrError
from idr_platform.settings.project import Project
from idr_platform.settings.sync import AUDIENCE_SCHEMA, Audience
from idr_platform.store import sql
from idr_platform.store.snapshot import Snapshot

# The messages of these errors refer only to the query. Other messages may contain a personal value.
_QUERY_ERRORS = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)


def run_audience_query(
    audience: Audience, project: Project, snapshot: Snapshot, referenced: Mapping[str, pl.DataFrame]
) -> pl.DataFrame:
    """Return the columns `profile_id` and `audience.fields` of the query's result, as strings.

    `referenced` has the rows of each `audiences.NAME` that the query reads, by name.
    """
    columns = ["profile_id", *audience.fields]
    connection = sql.connect(project, snapshot, only=re.findall(r"\w+", audience.sql.lower()))
    try:
        connection.execute(f"CREATE SCHEMA {AUDIENCE_SCHEMA}")
        for name, profiles in referenced.items():
            connection.register("referenced_profiles", profiles)
            connection.execute(f'CREATE TABLE {AUDIENCE_SCHEMA}."{name}" AS FROM referenced_profiles')
            connection.unregister("referenced_profiles")
        statements = connection.extract_statements(audience.sql)
        if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
            raise IdrError("The audience's `sql` must be one SELECT query.")
        rows = connection.sql(audience.sql)
        if missing := [name for name in columns if name not in rows.columns]:
            raise IdrError(f"The audience's query returns no column named {', '.join(missing)}.")
        return rows.select(", ".join(f'"{name}"::VARCHAR AS "{name}"' for name in columns)).pl()
    except duckdb.Error as error:
        cause = str(error).partition("\n")[0] if isinstance(error, _QUERY_ERRORS) else type(error).__name__
        raise IdrError(f"The audience's query failed: {cause} (try it with `idr sql`).") from None
