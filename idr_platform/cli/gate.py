"""`idr approve` and `idr rollback`."""

import click

from idr_platform.cli.dagster_reporting import report_to_dagster
from idr_platform.cli.options import with_project
from idr_platform.operations import release
from idr_platform.operations.tasks import run_tasks_after_publish
from idr_platform.settings import Project
from idr_platform.sync import planning


@click.command()
@with_project
def approve(project: Project) -> None:
    """Publish the held run, end a rollback, and release any held sync."""
    # Approve the syncs first, because nobody has reviewed what the new snapshot would send.
    syncs = planning.approve_sync(project)
    snapshot = release.approve_snapshot(project)
    if snapshot:
        counts = snapshot.state.counts
        click.echo(
            f"Published snapshot {snapshot.number}: {counts.records:,} records in {counts.profiles:,} "
            "profiles. Later runs are compared with it."
        )
    for description in syncs:
        click.echo(f"Released the sync to {description}.")
    if not snapshot and not syncs:
        click.echo("Nothing is waiting for approval.")
    report_to_dagster(project)
    run_tasks_after_publish(project, click.echo)


@click.command()
@click.option(
    "--to", "number", type=int, help="Snapshot number, as in `idr export runs`.  [default: the previous]"
)
@with_project
def rollback(project: Project, number: int | None) -> None:
    """Serve an earlier snapshot's profiles again, and hold later runs until `idr approve`."""
    snapshot = release.roll_back_snapshot(project, number)
    click.echo(
        f"Snapshot {snapshot.number} serves the {snapshot.state.counts.profiles:,} profiles "
        f"of snapshot {snapshot.state.rolled_back_to}. No evidence, id, decision or consent is lost.\n"
        "Runs are now held. Correct the setting or retract the data, run `idr run`, then `idr approve`."
    )
    report_to_dagster(project)
    run_tasks_after_publish(project, click.echo)
