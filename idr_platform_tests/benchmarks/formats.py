"""Benchmarks the CPU time of `idr init` and ingestion for each input format against a plain polars read."""

import gzip
import time

import click
import duckdb
import polars as pl
from click.testing import CliRunner

from idr_platform.cli.main import main
from idr_platform.cli.text import format_table
from idr_platform.pipeline.plan import plan_run
from idr_platform.pipeline.stages.ingest import read_inputs
from idr_platform.settings import load_project
from idr_platform_tests.benchmarks.harness.inputs import (
    create_scratch_directory,
    define_benchmark,
    get_cached_input,
)

GROWTH = 4
ROWS_PER_SMALL_FILE = 200
WIDE_COLUMNS = 500


def read_csv(path):
    return pl.read_csv(path, infer_schema=False)


def write_gzip(rows, path):
    path.write_bytes(gzip.compress(rows.write_csv().encode(), 1))


def write_multi_line_csv(rows, path):
    """Write a CSV file in which every tenth row has a two-line value."""
    rows.with_columns(
        note=pl.when(pl.int_range(pl.len()) % 10 == 0).then(pl.lit("Call,\nor write"))
    ).write_csv(path)


def write_wide_csv(rows, path):
    extra = (pl.col("city").alias(f"answer_{number}") for number in range(WIDE_COLUMNS))
    rows.head(rows.height // 20).with_columns(extra).write_csv(path)


def make_small_file_format(write, read, suffix):
    def write_directory(rows, path):
        path.mkdir()
        for number, part in enumerate(rows.head(rows.height // 4).iter_slices(ROWS_PER_SMALL_FILE)):
            write(part, path / f"{number}{suffix}")

    return write_directory, lambda path: [read(file) for file in path.iterdir()]


def write_segment(rows, path):
    traits = pl.struct("email", "phone", firstName="first_name", lastName="last_name")
    common = {"type": pl.lit("identify"), "timestamp": pl.lit("2026-01-01T00:00:00Z")}
    rows.select(messageId="record_id", anonymousId="record_id", traits=traits, **common).write_ndjson(path)


def write_duckdb(rows, path):
    with duckdb.connect(path) as connection:
        connection.from_arrow(rows.to_arrow()).create("people")


def read_duckdb(path):
    with duckdb.connect(path, read_only=True) as connection:
        return connection.table("people").pl()


# Per format: the writer, and the baseline reader.
FORMATS = {
    "plain.csv": (pl.DataFrame.write_csv, read_csv),
    "quoted.csv": (lambda rows, path: rows.write_csv(path, quote_style="always"), read_csv),
    "multi-line.csv": (write_multi_line_csv, read_csv),
    "zipped.csv.gz": (write_gzip, read_csv),
    "wide.csv": (write_wide_csv, read_csv),
    "small-csv": make_small_file_format(pl.DataFrame.write_csv, read_csv, ".csv"),
    "small-segment": make_small_file_format(write_segment, pl.read_ndjson, ".jsonl"),
    "book.xlsx": (lambda rows, path: rows.head(rows.height // 10).write_excel(path), pl.read_excel),
    "lines.jsonl": (pl.DataFrame.write_ndjson, pl.read_ndjson),
    "segment.jsonl": (write_segment, pl.read_ndjson),
    "list.json": (pl.DataFrame.write_json, pl.read_json),
    "table.parquet": (pl.DataFrame.write_parquet, pl.read_parquet),
    "table.duckdb": (write_duckdb, read_duckdb),
}


def measure_cpu_seconds(function, repeats):
    times = []
    for _ in range(repeats):
        started = time.process_time()
        function()
        times.append(time.process_time() - started)
    return f"{sorted(times)[repeats // 2]:.2f}"


def measure_format(name, rows, directory, repeats):
    write, read_baseline = FORMATS[name]
    path, config = directory / name, directory / "idr.yaml"
    write(rows, path)

    def run_init():
        config.unlink(missing_ok=True)
        result = CliRunner().invoke(
            main, ["init", "--config", str(config), str(path)], catch_exceptions=False
        )
        if result.exit_code:
            raise click.ClickException(result.output)

    def run_ingestion():
        plan = plan_run(load_project(config))
        read_inputs(plan, plan.source_inputs)

    return [
        measure_cpu_seconds(function, repeats)
        for function in (run_init, run_ingestion, lambda: read_baseline(path))
    ]


@define_benchmark(default_size=400_000)
def benchmark(size, cache, repeats):
    """Measure the CPU seconds to profile and read each format, at two sizes.

    Directories of small files get a quarter of the rows, Excel a tenth, and the wide file a twentieth.
    """
    people = pl.concat(map(read_csv, sorted(get_cached_input(cache, "people", size).glob("[!t]*.csv"))))
    click.echo(format_table([(f"{size // GROWTH:,}, then {size:,} rows", *[" init", " read", " bare"] * 2)]))
    for name in FORMATS:
        timings = []
        for rows in (people.head(size // GROWTH), people):
            with create_scratch_directory(cache) as directory:
                timings += measure_format(name, rows, directory, repeats)
        click.echo(format_table([(f"{name:<26}", *(f"{figure:>5}" for figure in timings))]))
