"""Benchmarks the explorer's pages on a large store against a limit of 300 ms."""

import os
import statistics
import subprocess
import time
from urllib.parse import urlencode

import click
import httpx
import polars as pl
import psutil

from idr_platform.demo.events import make_events, write_event_batch
from idr_platform.demo.people import write_people
from idr_platform.settings import load_project
from idr_platform.store.snapshot import read_current_snapshot
from idr_platform.store.tables import Table
from idr_platform_tests.benchmarks.harness.inputs import (
    configure_events,
    create_scratch_directory,
    define_benchmark,
    get_cached_input,
)
from idr_platform_tests.benchmarks.harness.timing import build_idr_command
from idr_platform_tests.server_harness import build_bearer_header, start_server

LIMIT_MS = 300
LOADING_TEXT = "Being worked out"
AUDIENCE = "audiences:\n  everyone: {purpose: email, require_grant: false}\n"


@define_benchmark(default_size=10_000_000)
def benchmark(size, cache, repeats):
    """Time every explorer page over loopback, on events, customer files and one very active user."""
    events = get_cached_input(cache, "events", size)
    with create_scratch_directory(cache) as project:
        build_store(project, events, size)
        time_pages(project, repeats)


def build_store(project, events, size):
    """Build a store that has been synced, and has deltas from a decision and an incremental run."""
    (project / "events").mkdir()
    for path in events.iterdir():
        (project / "events" / path.name).symlink_to(path)
    number = pl.int_range(pl.len())
    make_events(0, size // 50, size, seed=0).drop("person").with_columns(
        event_id=pl.format("busy-{}", number),
        user_id=pl.lit("busy"),
        anonymous_id=pl.format("busy-cookie-{}", number % 2_000),
        device_id=pl.format("busy-device-{}", number % 20),
        email=pl.when(number % 7 == 0).then(pl.lit("busy@fernhill.org")),
        phone=pl.lit(None, pl.String),
    ).write_parquet(project / "events" / "busy.parquet")
    configure_events(project, project / "events")
    write_people(project, max(size // 300, 600))
    with (project / "crm.csv").open("a", encoding="utf-8") as crm:
        crm.writelines(f"cut-{line},short\n" for line in range(30))

    def run_idr(*arguments):
        subprocess.run(build_idr_command(*arguments), cwd=project, check=True, stdout=subprocess.PIPE)

    run_idr("init", "--add", "crm.csv", "loyalty.csv", "support.csv")
    with (project / "idr.yaml").open("a", encoding="utf-8") as settings:
        settings.write(AUDIENCE)
    run_idr("run")
    run_idr("sync")
    run_idr("retract", "crm/C2", "--yes")
    write_event_batch(project / "events", size // 1_000, after=size)
    run_idr("run")


def time_pages(project, repeats):
    snapshot = read_current_snapshot(load_project(project / "idr.yaml").directory)
    pages = _list_pages(snapshot)
    with (
        start_server(project) as (server, url),
        httpx.Client(base_url=url, headers=build_bearer_header(), timeout=None, trust_env=False) as client,
    ):
        process = psutil.Process(server.pid)

        def time_page(path):
            started, cpu_start = time.perf_counter(), sum(process.cpu_times()[:2])
            text = client.get(path).raise_for_status().text
            return (
                (time.perf_counter() - started) * 1000,
                (sum(process.cpu_times()[:2]) - cpu_start) * 1000,
                text,
            )

        client.get("/v1/profiles/x")  # waits for the profile API's own index
        rss_before, started = process.memory_info().rss, time.perf_counter()
        first_page_ms = time_page("/")[0]
        while LOADING_TEXT in time_page("/destinations")[2]:
            time.sleep(0.2)
        warm_up_seconds = time.perf_counter() - started
        click.echo(f"\n{snapshot.state.counts.records:,} records, {repeats} visits, {os.cpu_count()} cores")
        click.echo(f"{'ms':48}{'median':>8}{'slowest':>9}{'CPU':>7}")
        slow_count = 0
        for name, path in pages.items():
            wall_times, cpu_times, texts = zip(*(time_page(path) for _ in range(repeats)), strict=True)
            if any(LOADING_TEXT in text for text in texts):
                raise click.ClickException(f"{name} was timed before it had finished loading.")
            slow_count += (is_slow := (median := statistics.median(wall_times)) >= LIMIT_MS)
            click.echo(
                f"{name:48}{median:8.0f}{max(wall_times):9.0f}"
                f"{statistics.median(cpu_times):7.0f}{'  over' * is_slow}"
            )
        rss_after = process.memory_info().rss
    click.echo(f"{len(pages) - slow_count} of {len(pages)} are under {LIMIT_MS} ms.")
    click.echo(
        f"The first page took {first_page_ms:.0f} ms, and all was in memory {warm_up_seconds:.1f} s later."
    )
    click.echo(
        f"The server held {rss_before / 1e9:.2f} GB before it, and {rss_after / 1e9:.2f} GB at the end."
    )


def _list_pages(snapshot):
    """Map page names to URLs.

    The worst case is a profile that no later run has rewritten, since its events are spread over the log.
    """
    profiles = snapshot.scan_table(Table.PROFILES).sort("records", "serial", descending=True).collect()
    unmodified = profiles.join(
        pl.read_parquet(snapshot.list_files(Table.PROFILES)[0]),
        on="component",
        how="semi",
        maintain_order="left",
    )
    busiest, scattered = profiles.row(0, named=True), unmodified.row(1, named=True)
    typical = unmodified.row(unmodified.height // 4, named=True)

    def get_first_and_last_refs(profile):
        rows = (
            snapshot.scan_table(Table.RECORDS)
            .filter(profile_id=profile["profile_id"])
            .sort("signature", "record_id")
        )
        return rows.select(pl.format("{}/{}", "source", "record_id")).collect().to_series().gather([0, -1])

    def build_url(path, **values):
        return f"{path}?{urlencode(values)}"

    (one, other), (early, late), profile_id = (
        get_first_and_last_refs(typical),
        get_first_and_last_refs(busiest),
        typical["profile_id"],
    )
    customer = (
        snapshot.scan_table(Table.RECORDS).filter(source="crm", record_id="C1").collect()["profile_id"].item()
    )
    pair = (
        snapshot.scan_table(Table.SCORED_PAIRS)
        .filter(status="review")
        .sort("record_id", "other_record_id")
        .collect()
        .row(0, named=True)
    )
    review_pair = {
        "ref": f"{pair['source']}/{pair['record_id']}",
        "other": f"{pair['other_source']}/{pair['other_record_id']}",
    }
    return {
        "Overview": "/",
        "Search: email": build_url("/search", q="BUSY@fernhill.org"),
        "Search: name": build_url("/search", q="john smith"),
        "Search: record": build_url("/search", q=one),
        **{
            f"Profile: {name}, {each['records']:,} records": f"/profiles/{each['profile_id']}"
            for name, each in {"typical": typical, "busy all year": scattered, "busiest": busiest}.items()
        },
        "Profile: in the customer files": f"/profiles/{customer}",
        "Why": build_url("/why", ref=one, other=other),
        "Why, in the busiest profile": build_url("/why", ref=early, other=late),
        "Why not": build_url("/why", **review_pair),
        "Review": "/review",
        "Decisions": "/decisions",
        "A decision's outcome": "/decisions/1",
        "Quarantine": "/quarantine",
        "Destinations": "/destinations",
        "Effect of an erasure": build_url("/erase", ref=profile_id),
        "Effect of a retraction": build_url("/decide", kind="retract", ref=one),
        "Effect of a split": build_url("/decide", kind="split", ref=one, other=other),
        "Effect of a merge": build_url("/decide", kind="merge", **review_pair),
    }
