"""Benchmarks reading from and publishing to PostgreSQL against COPY of the same rows through psql."""

import os
import statistics
import subprocess
import time
from functools import partial

import click
import polars as pl
import yaml

from idr_platform.operations.run import run_pipeline
from idr_platform.operations.warehouse.publish import publish_tables
from idr_platform.settings import load_project
from idr_platform.settings.database import PASSWORD_VARIABLE
from idr_platform.sources.source_inputs import list_source_inputs
from idr_platform_tests.benchmarks.harness.inputs import (
    EVENT_SOURCE,
    create_scratch_directory,
    define_benchmark,
    get_cached_input,
)
from idr_platform_tests.postgres import PASSWORD, find_postgres_bin_directory, start_postgres

COLUMNS = [EVENT_SOURCE["key"], *EVENT_SOURCE["columns"].values()]


def run_psql(database, directory, *commands):
    """Run `commands` through psql in one transaction."""
    options = [word for command in commands for word in ("-c", command)]
    command = [
        find_postgres_bin_directory() / "psql",
        "-Xq1",
        "-v",
        "ON_ERROR_STOP=1",
        database.uri,
        *options,
    ]
    subprocess.run(command, cwd=directory, env=os.environ | {"PGPASSWORD": PASSWORD}, check=True)


def compare_with_copy(title, run_idr, copy, repeats, setup=lambda: None):
    """Time `run_idr` and `copy` alternately, print their medians, and return the last result of `run_idr`."""
    seconds, results = {run_idr: [], copy: []}, {}
    for function in [copy, run_idr] * repeats:
        setup()
        started = time.perf_counter()
        results[function] = function()
        seconds[function].append(time.perf_counter() - started)
    idr_seconds, copy_seconds = map(statistics.median, seconds.values())
    click.echo(f"{title:44}{idr_seconds:8.2f}{copy_seconds:8.2f}{idr_seconds / copy_seconds:8.2f}")
    return results[run_idr]


def load_events(database, events):
    with database.connect() as connection, connection.cursor() as cursor:
        cursor.adbc_ingest("events", pl.read_parquet(events / "*.parquet", columns=COLUMNS).to_arrow())
    database.execute_statements("VACUUM ANALYZE events")


def time_reading(database, project, size, repeats):
    """Time a run's whole read (version token, transfer and role mapping) against COPY TO."""
    copy = partial(run_psql, database, project.root, r"\copy events TO events.copy")
    batch = compare_with_copy(
        f"read {size:,} rows", lambda: next(list_source_inputs(project)).read(None), copy, repeats
    )
    if batch.rows.height != size:
        raise click.ClickException(f"{batch.rows.height:,} rows were read.")


def time_publishing(database, project, repeats):
    """Time publishing from the store against COPY FROM files that are already in COPY format."""

    def reset_tables():
        database.execute_statements("DROP SCHEMA IF EXISTS idr CASCADE", "CHECKPOINT")
        database.execute_statements(*(f"TRUNCATE public.copied_{table}" for table in tables))

    tables = project.settings.warehouse.tables
    database.execute_statements("DROP SCHEMA IF EXISTS idr CASCADE")
    rows = sum(publish_tables(project).written_row_counts.values())
    database.execute_statements(
        *(f"CREATE TABLE IF NOT EXISTS public.copied_{name} (LIKE idr.{name})" for name in tables)
    )
    run_psql(database, project.root, *(rf"\copy idr.{table} TO {table}.copy" for table in tables))
    commands = [rf"\copy public.copied_{table} FROM {table}.copy" for table in tables]
    title = f"publish {rows:,} rows, {tables[0] if len(tables) == 1 else f'{len(tables)} tables'}"
    copy = partial(run_psql, database, project.root, *commands)
    compare_with_copy(title, partial(publish_tables, project), copy, repeats, reset_tables)


def time_update(database, project, size):
    database.execute_statements(
        f"""INSERT INTO events (event_id, timestamp, user_id, anonymous_id)
        SELECT 'new-' || event_id, timestamp, user_id, anonymous_id FROM events LIMIT {size // 1000}"""
    )
    count = run_pipeline(project).state.new_record_count
    started = time.perf_counter()
    rows = sum(publish_tables(project).written_row_counts.values())
    click.echo(f"{f'publish {count:,} new events, as {rows:,} rows':44}{time.perf_counter() - started:8.2f}")


@define_benchmark(1_000_000)
def benchmark(size, cache, repeats):
    """Time reading and publishing in this process, after imports, on a dedicated server with fsync on."""
    if find_postgres_bin_directory() is None:
        raise click.ClickException("PostgreSQL is not installed.")
    os.environ[PASSWORD_VARIABLE] = PASSWORD
    with start_postgres(durable=True) as database, create_scratch_directory(cache) as directory:
        load_events(database, get_cached_input(cache, "events", size))
        connection_settings = {"database": database.uri, "password_env": PASSWORD_VARIABLE}
        source = EVENT_SOURCE | connection_settings | {"table": "events", "watermark": "timestamp"}
        config = directory / "idr.yaml"
        config.write_text(yaml.safe_dump({"sources": {"events": source}, "warehouse": connection_settings}))
        project = load_project(config)
        run_pipeline(project)
        click.echo(
            f"{f'median of {repeats}; {os.cpu_count()} cores':44}{'idr s':>8}{'COPY s':>8}{'ratio':>8}"
        )
        time_reading(database, project, size, repeats)
        time_publishing(database, load_project(config, overrides=["warehouse.tables=[keyring]"]), repeats)
        time_publishing(database, project, repeats)
        time_update(database, project, size)
