"""Benchmarks a first run at three sizes, each ten times the previous one, under one memory limit."""

from functools import partial

import click

from idr_platform_tests.benchmarks.harness.inputs import (
    configure_events,
    create_scratch_directory,
    define_benchmark,
    get_cached_input,
    remove_store,
)
from idr_platform_tests.benchmarks.harness.timing import BenchmarkCase, build_idr_command, compare_cases


@define_benchmark(default_size=100_000_000)
def benchmark(size, cache, repeats, budget):
    """Time a first `idr run` on Parquet events, and on a tenth and a hundredth as many."""
    with create_scratch_directory(cache) as scratch:
        cases = []
        for event_count in (size, size // 10, size // 100):
            (project := scratch / str(event_count)).mkdir()
            configure_events(project, get_cached_input(cache, "events", event_count))
            command = build_idr_command(
                "run", "--config", project / "idr.yaml", "--set", f"memory_gb={budget}"
            )
            cases.append(
                BenchmarkCase(f"{event_count:,} events", command, setup=partial(remove_store, project))
            )
        compare_cases(f"A budget of {budget} GB", cases, scratch, repeats)


benchmark.params.append(click.Option(["--budget"], default=12.0, help="The setting `memory_gb`."))
