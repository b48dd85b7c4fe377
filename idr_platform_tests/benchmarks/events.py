"""Benchmarks a first run on an event log against unguarded connected components in DuckDB and Splink."""

import click
import polars as pl

from idr_platform_tests.benchmarks.harness.accuracy import read_keyring
from idr_platform_tests.benchmarks.harness.inputs import (
    configure_events,
    create_scratch_directory,
    define_benchmark,
    get_cached_input,
    remove_store,
)
from idr_platform_tests.benchmarks.harness.timing import (
    BenchmarkCase,
    build_idr_command,
    build_peer_command,
    compare_cases,
)


@define_benchmark(default_size=10_000_000)
def benchmark(size, cache, repeats):
    """Time a first `idr run` on Parquet events against DuckDB and Splink."""
    events = get_cached_input(cache, "events", size)
    with create_scratch_directory(cache) as project:
        configure_events(project, events)
        cases = [
            BenchmarkCase("idr run", build_idr_command("run"), setup=lambda: remove_store(project)),
            BenchmarkCase("DuckDB + Splink", build_peer_command("cluster_events", events, "peer.parquet")),
        ]
        compare_cases(f"{size:,} events", cases, project, repeats)
        results = read_keyring(project), pl.read_parquet(project / "peer.parquet")
    for case, keyring in zip(cases, results, strict=True):
        sizes = keyring.drop_nulls("profile_id").group_by("profile_id").len()["len"]
        click.echo(
            f"{case.name}: {keyring.height:,} events, {len(sizes):,} profiles, "
            f"{sizes.max():,} events in the largest"
        )
