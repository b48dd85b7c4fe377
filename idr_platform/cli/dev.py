"""`idr dev`."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import click

from idr_platform.cli.options import config_option, environment_option
from idr_platform.errors import IdrError
from idr_platform.orchestration.home import get_dagster_environment, get_script_path
from idr_platform.settings import load_projects


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True)
@config_option
@environment_option
def dev(port: int, config: Path, environment: str) -> None:
    """Start the Dagster UI and daemon on this machine's loopback address."""
    project = next(iter(load_projects(config, environment=environment).values()))
    try:
        # Otherwise Dagster would run the daemon without a UI.
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        raise IdrError(
            f"Port {port} is in use, perhaps by another `idr dev`. Choose one with --port."
        ) from None
    variables = get_dagster_environment(project)
    command = [get_script_path("dg"), "dev", "-m", "idr_platform.definitions"]
    click.echo(f"The Dagster UI will be at http://127.0.0.1:{port}. Stop it with Ctrl-C.", err=True)
    # Dagster stops its children only on SIGINT, which a shell hides from a command in the background.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.default_int_handler)
    # Closing the terminal must stop the daemon, unless `nohup` has made the process ignore SIGHUP.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    with subprocess.Popen(
        [*command, "--host", "127.0.0.1", "--port", str(port), "--log-level", "warning"],
        env=os.environ | variables,
        cwd=project.root,
        start_new_session=True,
    ) as server:
        try:
            sys.exit(server.wait())
        except KeyboardInterrupt:
            server.send_signal(signal.SIGINT)
            server.wait()
