"""`idr export` and `idr sql`."""

import os
import sys
from datetime import datetime

import click
import duckdb

from idr_platform.cli.options import as_of_option, with_project
from idr_platform.errors import IdrError
from idr_platform.queries.export import write_csv, write_location
from idr_platform.settings import Project
from idr_platform.store.sql import connect, get_view_definitions

out_option = click.option("--out", type=click.Path(dir_okay=False), help="A .csv, .parquet or .duckdb file.")
raw_option = click.option(
    "--raw", is_flag=True, help="In CSV, do not escape text that a spreadsheet would evaluate as a formula."
)


@click.command()
@click.argument(
    "table", metavar="TABLE", type=click.Choice(sorted(get_view_definitions()), case_sensitive=False)
)
@out_option
@raw_option
@as_of_option
@with_project
def export(project: Project, table: str, out: str | None, raw: bool, as_of: datetime | None) -> None:
    """Write a published table, sorted: as CSV on stdout, or to a file."""
    if as_of:
        # Lazy, because it imports the pipeline.
        from idr_platform.queries.as_of import connect_as_of

        connection = connect_as_of(project, table, as_of)
    else:
        connection = connect(project, only=[table])
    _write_query_result(connection, f"FROM {table} ORDER BY ALL", out, table=table, raw=raw)


@click.command()
@click.argument("query")
@out_option
@raw_option
@with_project
def sql(project: Project, query: str, out: str | None, raw: bool) -> None:
    """Run a DuckDB query over the published tables. The result is a table on a terminal, else CSV."""
    # The query may write a file itself, with COPY TO.
    previous_umask = os.umask(0o077)
    try:
        _write_query_result(
            connect(project), query, out, table="result", raw=raw, is_terminal=sys.stdout.isatty()
        )
    finally:
        os.umask(previous_umask)


def _write_query_result(
    connection: duckdb.DuckDBPyConnection,
    query: str,
    out: str | None,
    *,
    table: str,
    raw: bool,
    is_terminal: bool = False,
) -> None:
    """Run `query` and write its result to `out`, or else to stdout. `table` names it in a DuckDB file."""
    try:
        if out:
            write_location(connection, query, out, table=table, raw=raw)
            click.echo(f"Wrote {out}", err=True)
        elif (rows := connection.sql(query)) is None:
            click.echo(
                "The statement returned no rows. The published tables cannot be changed with SQL.", err=True
            )
        elif is_terminal:
            rows.show()
        else:
            write_csv(rows, sys.stdout.buffer, raw=raw)
    except duckdb.Error as error:
        raise IdrError(str(error)) from None
