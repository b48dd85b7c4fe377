"""Startup time: fast commands must not import heavy libraries."""

import subprocess
import sys

import click
import pytest

from idr_platform.cli.main import COMMANDS, main
from idr_platform_tests.shop_project import create_shop

LIST_MODULES = """
import sys
from idr_platform.cli.main import main
main(standalone_mode=False)
print(*sys.modules)
"""
HEAVY_MODULES = {"dagster", "duckdb", "httpx", "numpy", "pandera", "pyarrow", "scipy"}


@pytest.mark.parametrize(
    ("arguments", "expected_output", "forbidden_modules"),
    [
        (["--help"], "Commands", {"polars", "pydantic"}),
        (["show", "web/v1"], "pat1@fernhill.org", set()),
        (["show", "email:pat1@fernhill.org"], "web/v1", set()),
        (["run"], "Nothing is new", {"polars"}),
    ],
)
def test_fast_commands_import_no_heavy_modules(tmp_path, arguments, expected_output, forbidden_modules):
    create_shop(tmp_path, 2).run_pipeline()
    command = [sys.executable, "-c", LIST_MODULES, *arguments]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert expected_output in output
    assert not (HEAVY_MODULES | forbidden_modules) & set(output.splitlines()[-1].split())


def test_lazy_group_resolves_every_command():
    with click.Context(main) as context:
        assert [main.get_command(context, name).name for name in COMMANDS] == list(COMMANDS)
