import re
import sys

import click
import polars as pl
import pytest
from click.testing import CliRunner

from idr_platform_tests.benchmarks import events, people, serve
from idr_platform_tests.benchmarks.harness.accuracy import score_pairs
from idr_platform_tests.benchmarks.harness.timing import time_process


def test_time_process_excludes_parent_memory(tmp_path):
    small, large = (
        time_process([sys.executable, "-c", f"b'x' * {size}"], tmp_path).peak_bytes for size in (1, 10**8)
    )
    assert large - small == pytest.approx(1e8, rel=0.15)


def test_time_process_raises_when_command_fails(tmp_path):
    with pytest.raises(click.ClickException, match="ZeroDivisionError"):
        time_process([sys.executable, "-c", "1 / 0"], tmp_path)


def test_score_pairs_treats_records_without_profile_as_singletons():
    records = pl.DataFrame({"source": "crm", "record_id": list("123456")})
    keyring = records.with_columns(profile_id=pl.Series(["a", "a", "a", "a", None, None]))
    truth = records.with_columns(entity_id=pl.Series(list("xxxyzz")))
    assert score_pairs(keyring, truth) == (3 / 6, 3 / 4, 6 / 10)


def run_benchmark(module, cache):
    result = CliRunner().invoke(module.benchmark, ["--size=20000", "--repeats=1", f"--cache={cache}"])
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.slow
def test_events_benchmark_assigns_every_event_and_only_peer_over_merges(tmp_path):
    pattern = r"20,000 events, [\d,]+ profiles, ([\d,]+) events in the largest"
    idr_result, peer_result = (
        int(size.replace(",", "")) for size in re.findall(pattern, run_benchmark(events, tmp_path))
    )
    assert idr_result * 2 < peer_result


@pytest.mark.slow
def test_people_benchmark_exceeds_f1_of_tuned_peer(tmp_path):
    idr_result, peer_result = map(float, re.findall(r"F1 ([\d.]+)", run_benchmark(people, tmp_path)))
    assert idr_result > peer_result > 0.85


@pytest.mark.slow
def test_serve_benchmark_succeeds_while_runs_publish(tmp_path, monkeypatch):
    monkeypatch.setattr(serve, "SECONDS", 0.5)
    assert int(re.search(r"(\d+) snapshots were published meanwhile", run_benchmark(serve, tmp_path))[1]) >= 1
