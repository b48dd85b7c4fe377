"""Generates and caches benchmark inputs, and defines the common options."""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import click
import yaml

from idr_platform.demo.events import write_events
from idr_platform.demo.people import write_people

WRITERS = {"events": write_events, "people": write_people}
EVENT_SOURCE = {
    "kind": "event",
    "key": "event_id",
    "columns": {"time": "timestamp"}
    | {name: name for name in ("event", "user_id", "anonymous_id", "device_id", "email", "phone")},
}


def define_benchmark(default_size):
    """Return a decorator that makes a click command of a function of `size`, `cache` and `repeats`."""
    options = [
        click.Option(["--size"], type=click.IntRange(1), default=default_size, help="Input rows."),
        click.Option(
            ["--cache"],
            type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
            default=".benchmarks",
            envvar="IDR_BENCHMARK_CACHE",
            help="Directory of cached inputs. Delete it when the generator changes.",
        ),
        click.Option(["--repeats"], type=click.IntRange(1), default=3, help="Runs; the median is shown."),
    ]
    return click.command(params=options, context_settings={"show_default": True})


def get_cached_input(cache, kind, size):
    """Return the read-only directory with `size` events or people, generating it on first use."""
    directory = cache / f"{kind}-{size}"
    if not directory.exists():
        click.echo(f"Generating {directory}", err=True)
        with create_scratch_directory(cache) as scratch:
            WRITERS[kind](scratch / "input", size)
            (scratch / "input").rename(directory)
    return directory


@contextmanager
def create_scratch_directory(cache):
    """Yield a temporary directory on the same file system as the inputs."""
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=cache) as directory:
        yield Path(directory)


def configure_events(project, events):
    """Write an `idr.yaml` in `project` that reads the directory `events`."""
    settings = {"sources": {"events": {"path": str(events), **EVENT_SOURCE}}}
    (project / "idr.yaml").write_text(yaml.safe_dump(settings), encoding="utf-8")


def remove_store(project):
    """Delete the store of `project`, so that the next run is a first run."""
    if (project / ".idr").exists():
        shutil.rmtree(project / ".idr")
