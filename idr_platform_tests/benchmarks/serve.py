"""Benchmarks the collector and look-ups during pipeline runs against an empty FastAPI handler."""

import asyncio
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count, cycle
from typing import NamedTuple
from urllib.parse import quote

import click
import httpx
import numpy as np
import polars as pl
import psutil

from idr_platform.demo.events import make_events, write_event_batch
from idr_platform.settings import load_project
from idr_platform.store.snapshot import read_current_snapshot
from idr_platform_tests.benchmarks.harness.inputs import (
    configure_events,
    create_scratch_directory,
    define_benchmark,
    get_cached_input,
)
from idr_platform_tests.benchmarks.harness.load import encode_request, generate_load
from idr_platform_tests.benchmarks.harness.timing import build_idr_command, build_peer_command, time_process
from idr_platform_tests.server_harness import TOKEN, WRITE_KEY, build_bearer_header, start_server

SECONDS = 10  # of each measurement, times --repeats
LOOKUPS_PER_SECOND = 300
EVENTS_PER_SECOND = 5_000
BATCH_SIZE = 100
EVENTS_PER_RUN = 10_000


class LoadResult(NamedTuple):
    latencies: list  # seconds per request
    rate: float
    cpu: float  # server CPU seconds per request

    def get_latency_ms(self, percentile):
        return np.percentile(self.latencies, percentile) * 1000


@define_benchmark(default_size=10_000_000)
def benchmark(size, cache, repeats):
    """Measure the event and look-up throughput of `idr serve` while `idr run` runs continuously."""
    events, seconds = get_cached_input(cache, "events", size), SECONDS * repeats
    with create_scratch_directory(cache) as project:
        (project / "events").mkdir()
        for path in events.iterdir():
            (project / "events" / path.name).symlink_to(path)
        configure_events(project, project / "events")
        with (
            start_server(project) as idr_server,
            start_server(project, command=build_peer_command("empty_handler")) as empty_server,
        ):
            time_process(build_idr_command("run"), project)
            lookups, batches = cycle(_build_lookup_requests(project, size)), _generate_batch_requests(size)
            httpx.get(
                f"{idr_server[1]}/v1/profiles/x", headers=build_bearer_header(), timeout=None, trust_env=False
            )

            def measure_servers(*streams):
                return [
                    asyncio.run(_measure_load(*server, seconds, streams))
                    for server in (idr_server, empty_server)
                ]

            lookup_stream, event_stream = (
                (lookups, 32, LOOKUPS_PER_SECOND),
                (batches, 16, EVENTS_PER_SECOND / BATCH_SIZE),
            )
            with _run_pipeline_repeatedly(project, size):
                throttled, unthrottled = measure_servers(lookup_stream), measure_servers((lookups, 8))
                mixed, accepted = measure_servers(lookup_stream, event_stream), measure_servers((batches, 4))
            memory = psutil.Process(idr_server[0].pid).memory_info().rss
        snapshots = read_current_snapshot(load_project(project / "idr.yaml").directory).number - 1

    rows = {
        f"Events a second, in batches of {BATCH_SIZE}": [load.rate * BATCH_SIZE for load in accepted],
        "  CPU ms for each batch": [load.cpu * 1000 for load in accepted],
        "Look-ups a second, unthrottled": [load.rate for load in unthrottled],
        f"At {LOOKUPS_PER_SECOND} look-ups a second: p50 ms": [load.get_latency_ms(50) for load in throttled],
        "  p99 ms": [load.get_latency_ms(99) for load in throttled],
        "  CPU ms for each look-up": [load.cpu * 1000 for load in throttled],
        f"  p99 ms, beside {EVENTS_PER_SECOND:,} events a second": [
            load.get_latency_ms(99) for load in mixed
        ],
    }
    click.echo(f"\n{size:,} events stored, {seconds} s each, {os.cpu_count()} cores")
    click.echo(f"{'':40}{'idr serve':>12}{'empty':>12}{'ratio':>8}")
    for name, (idr_value, baseline_value) in rows.items():
        click.echo(f"{name:40}{idr_value:12,.2f}{baseline_value:12,.2f}{idr_value / baseline_value:8.2f}")
    click.echo(f"{snapshots} snapshots were published meanwhile. The server held {memory / 1e9:.2f} GB.")


async def _measure_load(server, url, seconds, streams):
    """Run all `streams` and return the first one's result. A stream is (requests, connections[, rate])."""
    process = psutil.Process(server.pid)
    before = sum(process.cpu_times()[:2])
    loads = await asyncio.gather(
        *(generate_load(url, requests, seconds, *options) for requests, *options in streams)
    )
    latencies, rate = loads[0]
    return LoadResult(latencies, rate, (sum(process.cpu_times()[:2]) - before) / len(latencies))


@contextmanager
def _run_pipeline_repeatedly(project, size):
    stop = threading.Event()

    def run_until_stopped():
        for batch in count():
            write_event_batch(project / "events", EVENTS_PER_RUN, after=size, batch=batch)
            time_process(build_idr_command("run"), project)
            if stop.is_set():
                return

    with ThreadPoolExecutor(1) as pool:
        runs = pool.submit(run_until_stopped)
        try:
            yield
        finally:
            stop.set()
        runs.result()


def _build_lookup_requests(project, size):
    """Return equal numbers of requests for each kind of REF, with unnormalised emails and phones."""
    sample = make_events(0, min(size, 200_000), size, seed=0)
    profiles = (
        read_current_snapshot(load_project(project / "idr.yaml").directory)
        .scan_table("profiles")
        .select("profile_id")
        .collect()
    )
    kinds = [
        "email:" + sample["email"].str.to_uppercase(),
        "phone:" + sample["phone"].str.replace(r"\+1(\d{3})(\d{3})", "($1) $2-"),
        "user_id:" + sample["user_id"],
        "anonymous_id:" + sample["anonymous_id"],
        "events/" + sample["event_id"],
        profiles.to_series(),
    ]
    refs = pl.concat(kind.drop_nulls().sample(3_000, with_replacement=True, seed=0) for kind in kinds)
    return [encode_request("GET", f"/v1/profiles/{quote(ref)}", TOKEN) for ref in refs.shuffle(seed=0)]


def _generate_batch_requests(size):
    """Yield batch requests indefinitely. Each event has a random message id, as real clients send."""
    people = make_events(size, size + 200 * BATCH_SIZE, size, seed=0).iter_slices(BATCH_SIZE)
    bodies = [
        json.dumps(
            {"batch": list(map(_build_event, rows.to_dicts())), "sentAt": "2026-01-01T12:00:01Z"}
        ).encode()
        for rows in people
    ]
    for body in cycle(bodies):
        ids = tuple(os.urandom(16).hex().encode() for _ in range(BATCH_SIZE))
        yield encode_request("POST", "/v1/batch", WRITE_KEY, body % ids)


def _build_event(row):
    return {
        "type": "track",
        "event": row["event"],
        "messageId": "%b",
        "userId": row["user_id"],
        "anonymousId": row["anonymous_id"],
        "timestamp": "2026-01-01T12:00:00Z",
        "properties": {"sku": "G-32", "price": 19.5, "url": "https://shop.example/products/g-32"},
        "context": {
            "library": {"name": "analytics-python", "version": "2.4.0"},
            "traits": {"email": row["email"]},
        },
        "integrations": {},
    }
