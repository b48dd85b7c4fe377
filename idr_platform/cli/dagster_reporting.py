"""Keeps the Dagster UI up to date after a command that changes the served snapshot without a run."""

import click

from idr_platform.orchestration.home import get_home_path
from idr_platform.settings import Project


def report_to_dagster(project: Project) -> None:
    """Record the served snapshot in the Dagster instance of `project`, if it has one.

    A failure is only a warning, because the command has succeeded and the daemon's sensor reports it again.
    """
    if not get_home_path(project).exists():
        return
    from sqlalchemy.exc import OperationalError

    from idr_platform.orchestration.launch import report_served_snapshot

    try:
        report_served_snapshot(project)
    except (OperationalError, OSError) as error:
        click.echo(f"Warning: Dagster's history was not updated: {getattr(error, 'orig', error)}.", err=True)
