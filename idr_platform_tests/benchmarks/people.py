"""Benchmarks a first run on three customer lists against Splink trained on them."""

import click
import polars as pl

from idr_platform.demo.people import NULL_RATES
from idr_platform_tests.benchmarks.harness.accuracy import read_keyring, score_pairs
from idr_platform_tests.benchmarks.harness.inputs import (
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
    time_process,
)


@define_benchmark(default_size=1_000_000)
def benchmark(size, cache, repeats):
    """Time a first `idr run` on three CSV files of people against Splink."""
    directory = get_cached_input(cache, "people", size)
    paths = [directory / f"{name}.csv" for name in NULL_RATES]
    with create_scratch_directory(cache) as project:
        time_process(build_idr_command("init", *paths), project)
        cases = [
            BenchmarkCase("idr run", build_idr_command("run"), setup=lambda: remove_store(project)),
            BenchmarkCase("Splink", build_peer_command("match_people", "peer.parquet", *paths)),
        ]
        compare_cases(f"{size:,} people records", cases, project, repeats)
        results = read_keyring(project), pl.read_parquet(project / "peer.parquet")
    truth = pl.read_csv(directory / "truth.csv", infer_schema=False)
    for case, keyring in zip(cases, results, strict=True):
        precision, recall, f1 = score_pairs(keyring, truth)
        click.echo(f"{case.name}: precision {precision:.4f}, recall {recall:.4f}, F1 {f1:.4f}")
