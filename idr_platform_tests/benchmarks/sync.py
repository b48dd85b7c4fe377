"""Benchmarks the sync diff of a large audience against a plain anti-join of the same two sets."""

import click
import polars as pl
import yaml

from idr_platform.operations.run import run_pipeline
from idr_platform.settings import load_project
from idr_platform.sync.planning import plan_sync
from idr_platform.sync.run import run_sync
from idr_platform_tests.benchmarks.harness.inputs import create_scratch_directory, define_benchmark
from idr_platform_tests.benchmarks.harness.timing import (
    BenchmarkCase,
    build_idr_command,
    build_peer_command,
    compare_cases,
)

KEY = ["profile_id", "email", "phone"]
COLUMNS = {name: name for name in ("email", "phone", "time")}
SETTINGS = {
    "sources": {"crm": {"path": "crm", "key": "id", "columns": COLUMNS, "consent": {"ads": "ads"}}},
    "matching": {"enabled": False},
    "audiences": {"everyone": {"purpose": "ads"}},
}


def make_rows(numbers, day, mailbox="person", ads="yes"):
    number = pl.col("id")
    domain = pl.when(number % 3 == 0).then(pl.lit("gmail.com")).otherwise(pl.lit("fernhill.org"))
    return pl.DataFrame({"id": numbers}).with_columns(
        email=pl.format(mailbox + ".{}@{}", number, domain),
        phone=pl.when(number % 2 == 0).then(pl.format("+1{}", number + 4_152_000_000)),
        ads=pl.lit(ads),
        time=pl.lit(day),
    )


def prepare_audience(directory, size):
    """Sync an audience, then change 1% of it, in equal parts opt-outs, new emails and new members."""
    (directory / "crm").mkdir(parents=True)
    (directory / "idr.yaml").write_text(yaml.safe_dump(SETTINGS), encoding="utf-8")
    project, change_count = load_project(directory / "idr.yaml"), max(size // 300, 1)
    make_rows(range(size), "2026-01-01").write_parquet(directory / "crm/1.parquet")
    run_pipeline(project)
    run_sync(project)
    changes = [
        make_rows(range(change_count), "2026-02-01", ads="unsubscribed"),
        make_rows(range(change_count, 2 * change_count), "2026-02-01", mailbox="moved"),
        make_rows(range(size, size + change_count), "2026-02-01"),
    ]
    pl.concat(changes).write_parquet(directory / "crm/2.parquet")
    run_pipeline(project)
    [planned] = plan_sync(project)
    if {len(planned.difference.adds), len(planned.difference.removals)} != {2 * change_count}:
        raise click.ClickException("The planned diff does not match the generated changes.")
    planned.members.select(KEY).write_parquet(directory / "selected.parquet", compression="lz4")
    planned.ledger.entries.select(KEY).write_parquet(directory / "ledger.parquet", compression="lz4")


@define_benchmark(1_000_000)
def benchmark(size, cache, repeats):
    """Time `idr sync --dry-run`, which also selects the audience and applies consent, and one anti-join.

    Each is also timed on a tiny audience, which gives its start-up.
    """
    with create_scratch_directory(cache) as directory:
        cases = []
        for name, members in (("tiny", 10), ("large", size)):
            prepare_audience(directory / name, members)
            suffix = ", start-up" * (name == "tiny")
            cases += [
                BenchmarkCase(
                    f"idr sync{suffix}",
                    build_idr_command("sync", "--dry-run", "--config", f"{name}/idr.yaml"),
                ),
                BenchmarkCase(
                    f"anti-join{suffix}",
                    build_peer_command("anti_join", f"{name}/selected.parquet", f"{name}/ledger.parquet"),
                ),
            ]
        timings = compare_cases(f"{size:,} members, 1% changed", cases, directory, repeats)
    for label, field in (("wall", "seconds"), ("CPU", "cpu_seconds")):
        idr_seconds, peer_seconds = (
            getattr(timings[name], field) - getattr(timings[f"{name}, start-up"], field)
            for name in ("idr sync", "anti-join")
        )
        click.echo(
            f"Less start-up, {label}: {idr_seconds:.2f} s against {peer_seconds:.2f} s, "
            f"{idr_seconds / peer_seconds:.1f} times"
        )
