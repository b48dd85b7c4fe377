"""Benchmarks ten traits against a plain DuckDB query, and their cost in an incremental run."""

from datetime import UTC, datetime
from itertools import count

import click
import polars as pl
import yaml

from idr_platform.demo.events import make_events
from idr_platform_tests.benchmarks.harness.inputs import (
    EVENT_SOURCE,
    create_scratch_directory,
    define_benchmark,
    get_cached_input,
)
from idr_platform_tests.benchmarks.harness.timing import (
    BenchmarkCase,
    build_idr_command,
    build_peer_command,
    compare_cases,
    time_process,
)

BATCH_SIZE = 10_000
PROPERTIES = {
    "category": "category",
    "quantity": {"column": "quantity", "type": "integer"},
    "price": {"column": "price", "type": "number"},
}
AGGREGATES = {
    "event_count": {"select": "count(*)"},
    "unit_count": {"select": "sum(quantity)"},
    "highest_price": {"select": "max(price)"},
    "favourite_category": {"select": "mode(category)"},
    "last_category": {"select": "arg_max(category, time)"},
    "view_count": {"select": "count(*)", "where": "event = 'Product Viewed'"},
    "checkout_value": {"select": "sum(price * quantity)", "where": "event = 'Checkout Started'"},
    "recent_count": {"select": "count(*)", "window_days": 90},
}
TRAITS = {name: trait | {"from": "events"} for name, trait in AGGREGATES.items()} | {
    "units_per_event": {"select": "unit_count / event_count"},
    "is_active": {"select": "recent_count >= 3"},
}
COMPARED_COLUMNS = [
    "profile_id",
    "event_count",
    "unit_count",
    "highest_price",
    "view_count",
    "checkout_value",
]


def add_properties(events, time_shift):
    """Add the property columns to `events`, and move their times forward by `time_shift`."""
    number = pl.col("event_id").hash()
    return events.with_columns(
        pl.col("timestamp") + time_shift,
        category=pl.format("category-{}", number % 20),
        quantity=(number // 20 % 5 + 1).cast(pl.Int64),
        price=number // 100 % 400 / 4,
    )


def write_projects(directory, cache, size):
    """Write the events, and the projects `plain` and `traits`. Return a function that appends a batch."""
    events, log = directory / "events", get_cached_input(cache, "events", size)
    events.mkdir()
    # The log ends now, so that the window has events.
    time_shift = datetime.now(UTC) - pl.scan_parquet(log).select(pl.max("timestamp")).collect().item()
    for path in log.iterdir():
        add_properties(pl.read_parquet(path), time_shift).write_parquet(events / path.name)
    source = EVENT_SOURCE | {"path": str(events)}
    settings_by_name = {
        "plain": {"sources": {"events": source}},
        "traits": {"sources": {"events": source | {"properties": PROPERTIES}}, "traits": TRAITS},
    }
    for name, settings in settings_by_name.items():
        (directory / name).mkdir()
        (directory / name / "idr.yaml").write_text(yaml.safe_dump(settings), encoding="utf-8")
    starts = count(size, BATCH_SIZE)

    def append_batch():
        start = next(starts)
        batch = make_events(start, start + BATCH_SIZE, size, 0).drop("person")
        add_properties(batch, time_shift).write_parquet(events / f"update-{start}.parquet")

    return append_batch


@define_benchmark(10_000_000)
def benchmark(size, cache, repeats):
    """Time `idr export traits`, and `idr run` with 10,000 new events with and without traits."""
    with create_scratch_directory(cache) as directory:
        append_batch = write_projects(directory, cache, size)
        runs = {
            name: build_idr_command("run", "--config", f"{name}/idr.yaml") for name in ("traits", "plain")
        }
        for name, command in runs.items():
            click.echo(f"First run, {name}: {time_process(command, directory).seconds:.2f} s")

        def build_export(table):
            return build_idr_command(
                "export", table, "--config", "traits/idr.yaml", "--out", f"{table}.parquet"
            )

        time_process(build_export("keyring"), directory)
        peer = build_peer_command("aggregate_events", "events", "keyring.parquet", "peer.parquet")
        cases = [BenchmarkCase("idr export traits", build_export("traits")), BenchmarkCase("DuckDB", peer)]
        compare_cases(f"Ten traits over {size:,} events", cases, directory, repeats)
        actual, expected = (
            pl.read_parquet(directory / f"{name}.parquet", columns=COMPARED_COLUMNS).sort("profile_id")
            for name in ("traits", "peer")
        )
        if not actual.equals(expected):
            raise click.ClickException("The traits differ from the result of the plain query.")

        # Both projects read the batch that the first case appends.
        cases = [
            BenchmarkCase("with traits", runs["traits"], setup=append_batch),
            BenchmarkCase("without", runs["plain"]),
        ]
        compare_cases(f"{BATCH_SIZE:,} onto {size:,} events", cases, directory, repeats)
