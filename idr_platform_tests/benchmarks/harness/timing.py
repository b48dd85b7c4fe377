"""Times and compares whole processes."""

import os
import platform
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import click

HARNESS_DIRECTORY = Path(__file__).parent


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: float


class BenchmarkCase(NamedTuple):
    name: str
    command: list
    setup: Callable = lambda: None  # runs untimed before every repeat


def build_idr_command(*arguments):
    """Return the command line for the `idr` that is installed with this Python."""
    return [Path(sys.executable).with_name("idr"), *arguments]


def build_peer_command(name, *arguments):
    """Return the command line for the script `name` in `peers/`."""
    return [sys.executable, HARNESS_DIRECTORY.parent / "peers" / f"{name}.py", *arguments]


def time_process(command, directory):
    """Run `command` in `directory` and return its Timing. Its output is shown only if it fails."""
    timed = [sys.executable, "-P", HARNESS_DIRECTORY / "stopwatch.py", *command]
    process = subprocess.run(list(map(str, timed)), cwd=directory, capture_output=True, text=True)
    if process.returncode:
        raise click.ClickException(f"{' '.join(map(str, command))} failed:\n{process.stderr}")
    return Timing(*map(float, process.stdout.split()))


def compare_cases(title, cases, directory, repeats):
    """Print and return each case's median times and maximum memory. Ratios are relative to the last case.

    The cases are interleaved, so that drift in the machine's speed affects them equally.
    """
    runs = {case.name: [] for case in cases}
    for _ in range(repeats):
        for case in cases:
            case.setup()
            runs[case.name].append(time_process(case.command, directory))
            click.echo(f"{case.name}: {runs[case.name][-1].seconds:.2f} s", err=True)
    timings = {name: _summarise_timings(case_runs) for name, case_runs in runs.items()}
    baseline = timings[cases[-1].name]
    click.echo(f"\n{title} (median of {repeats}; {os.cpu_count()} cores, {platform.machine()})")
    click.echo(f"{'':28}{'wall s':>8}{'ratio':>8}{'CPU s':>8}{'ratio':>8}{'peak GB':>9}")
    for name, (seconds, cpu, peak) in timings.items():
        click.echo(
            f"{name:28}{seconds:8.2f}{seconds / baseline.seconds:8.2f}"
            f"{cpu:8.2f}{cpu / baseline.cpu_seconds:8.2f}{peak / 1e9:9.2f}"
        )
    return timings


def _summarise_timings(runs):
    seconds, cpu_seconds, peaks = zip(*runs, strict=True)
    return Timing(statistics.median(seconds), statistics.median(cpu_seconds), max(peaks))
