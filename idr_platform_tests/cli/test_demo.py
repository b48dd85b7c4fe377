import re
import shlex

import polars as pl
import pytest
from click.testing import CliRunner

from idr_platform.cli.main import main
from idr_platform.settings import load_project
from idr_platform.store.sql import connect


def run_cli(*arguments, **options):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False, **options)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo") / "it's here"
    environment = {"IDR_CONFIG": "real.yaml", "IDR_ENV": "staging", "IDR_BRAND": "acme"}
    return directory, run_cli("demo", str(directory), env=environment)


def parse_metric(output, label):
    return [int(text.replace(",", "")) for text in re.search(rf"{label} +(\S+) +(\S+)", output).groups()]


def test_demo_shows_merge_storm_and_undone_false_merge(demo, monkeypatch):
    directory, output = demo
    assert parse_metric(output, "Most terminal users in one profile") == [400, 1]
    unguarded, guarded = parse_metric(output, "Most people in one profile")
    assert unguarded >= 400 and guarded <= 3
    unguarded, guarded = parse_metric(output, "Highest lifetime value, USD")
    assert unguarded > 30 * guarded
    unguarded, guarded = parse_metric(output, "Refusals recorded")
    assert unguarded == 0 and guarded > 400
    assert re.findall(r"(\d+) added, (\d+) removed", output)[1:] == [("1", "0"), ("0", "1")]
    assert "merged by decision 1" in output

    orders = pl.read_csv(directory / "orders.csv")
    totals = connect(load_project(directory / "idr.yaml")).execute(
        "SELECT sum(orders), sum(revenue) FROM revenue"
    )
    assert totals.fetchall() == [
        (orders.height, pytest.approx((orders["Total"] - orders["Refunded Amount"]).sum()))
    ]

    monkeypatch.chdir(directory)
    suggested = [shlex.split(line) for line in re.findall(r"^  idr (.*?) +#", output, re.M)]
    terminating_commands = [command for command in suggested if command[0] not in ("serve", "dev")]
    assert terminating_commands and all(run_cli(*command) for command in terminating_commands)


@pytest.mark.slow
def test_demo_is_repeatable(demo):
    directory, first_output = demo
    second_output = run_cli("demo", str(directory))
    assert re.findall(r"^vip.*", second_output, re.M) == re.findall(r"^vip.*", first_output, re.M) != []
