"""`idr daemon` and `idr ui`. Each execs a Dagster process, which receives a supervisor's signals."""

import os
from pathlib import Path
from typing import NoReturn

import click

from idr_platform.cli.options import config_option, environment_option
from idr_platform.orchestration.home import get_dagster_environment, get_script_path
from idr_platform.settings import load_projects


@click.command()
@config_option
@environment_option
def daemon(config: Path, environment: str) -> None:
    """Run the sensors, the schedules and the heartbeat of every brand, until stopped."""
    _exec_dagster_script(config, environment, "dagster-daemon", "run")


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True)
@config_option
@environment_option
def ui(port: int, config: Path, environment: str) -> None:
    """Serve the Dagster UI on the loopback address only, because it has no authentication."""
    _exec_dagster_script(config, environment, "dagster-webserver", "--host", "127.0.0.1", "--port", str(port))


def _exec_dagster_script(config: Path, environment: str, script: str, *arguments: str) -> NoReturn:
    """Replace this process with Dagster's `script`, set up to load the project's definitions."""
    project = next(iter(load_projects(config, environment=environment).values()))
    variables = os.environ | get_dagster_environment(project)
    os.chdir(project.root)
    command = [get_script_path(script), *arguments, "-m", "idr_platform.definitions"]
    os.execve(command[0], command, variables)
