"""Benchmarks incremental runs on a large store against a store a tenth of its size and a peer's rebuild."""

import statistics
from itertools import count

import click

from idr_platform.demo.events import write_event_batch
from idr_platform_tests.benchmarks.harness.inputs import (
    configure_events,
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
SMALL_BATCH_SIZE = 1_000
SMALL_RUN_COUNT = 200


class EventStore:
    """A project with a resolved event log, to which batches of events can be appended."""

    def __init__(self, directory, cache, size, batch):
        self.directory, self.size, self.batch, self.batches = directory, size, batch, count()
        (directory / "events").mkdir(parents=True)
        for path in get_cached_input(cache, "events", size).iterdir():
            (directory / "events" / path.name).symlink_to(path)
        configure_events(directory, directory / "events")
        self.command = build_idr_command("run", "--config", directory / "idr.yaml")
        time_process(self.command, directory)

    def add_events(self):
        write_event_batch(self.directory / "events", self.batch, after=self.size, batch=next(self.batches))

    def count_bytes(self):
        return sum(path.stat().st_size for path in (self.directory / ".idr").rglob("*") if path.is_file())


@define_benchmark(default_size=10_000_000)
def benchmark(size, cache, repeats, creep):
    """Time `idr run` with 10,000 new events, and with none."""
    with create_scratch_directory(cache) as scratch:
        if creep:
            return measure_growth(EventStore(scratch, cache, size, SMALL_BATCH_SIZE))
        large, small = (
            EventStore(scratch / "large", cache, size, BATCH_SIZE),
            EventStore(scratch / "small", cache, size // 10, BATCH_SIZE),
        )
        cases = [
            BenchmarkCase(f"{BATCH_SIZE:,} onto {size:,}", large.command, setup=large.add_events),
            BenchmarkCase(f"{BATCH_SIZE:,} onto {size // 10:,}", small.command, setup=small.add_events),
            BenchmarkCase("nothing new", large.command),
            BenchmarkCase(
                "DuckDB + Splink rebuild",
                build_peer_command("cluster_events", large.directory / "events", "peer.parquet"),
            ),
        ]
        compare_cases("New events", cases, scratch, repeats)


benchmark.params.append(
    click.Option(
        ["--creep"],
        is_flag=True,
        help=f"Instead, measure time and disk usage over {SMALL_RUN_COUNT} small runs.",
    )
)


def measure_growth(store):
    click.echo(f"{'runs':>9}{'median s':>10}{'max s':>9}{'min MB':>10}{'max MB':>9}")
    for start in range(0, SMALL_RUN_COUNT, 40):
        seconds, sizes = [], []
        for _ in range(40):
            store.add_events()
            seconds.append(time_process(store.command, store.directory).seconds)
            sizes.append(store.count_bytes() / 1e6)
        click.echo(
            f"{start + 1:>5}-{start + 40:<3}{statistics.median(seconds):10.2f}{max(seconds):9.2f}"
            f"{min(sizes):10.0f}{max(sizes):9.0f}"
        )
