"""`idr backup` and `idr restore`."""

from pathlib import Path

import click

from idr_platform.cli.dagster_reporting import report_to_dagster
from idr_platform.cli.options import with_projects
from idr_platform.cli.text import format_table
from idr_platform.core.formatting import format_count
from idr_platform.errors import IdrError
from idr_platform.operations.backup import create_backup
from idr_platform.operations.restore import RestoreResult, restore_backup
from idr_platform.operations.tasks import Task, run_tasks
from idr_platform.queries.decision_formatting import describe_decision
from idr_platform.settings import Project


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@with_projects
def backup(projects: list[Project], file: Path) -> None:
    """Write a consistent, verified copy of every brand's store to FILE, even during a run."""
    snapshot_numbers = create_backup(projects, file)
    contents = ", ".join(
        _format_snapshot(number, brand, projects) for brand, number in snapshot_numbers.items()
    )
    click.echo(
        f"Wrote {file} ({file.stat().st_size / 1e6:,.1f} MB) with {contents}. It contains personal data."
    )
    if failures := [
        failure for project in projects for failure in run_tasks(project, [Task.PRIVACY_LOG], click.echo)
    ]:
        raise IdrError("\n".join(failures))


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--log",
    "log_paths",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="The log of erasures and opt-outs, or its directory.  [default: backup.log_folder, or beside FILE]",
)
@click.option("--no-log", is_flag=True, help="Restore although that log is lost.")
@click.option("--force", is_flag=True, help="Replace the snapshots of an existing store.")
@with_projects
def restore(
    projects: list[Project], file: Path, log_paths: tuple[Path, ...], no_log: bool, force: bool
) -> None:
    """Restore the store from FILE, replay later erasures and opt-outs, and pause sync."""
    for result in restore_backup(projects, file, log_paths, no_log=no_log, force=force):
        snapshot = _format_snapshot(result.snapshot_number, result.project.brand, projects)
        click.echo(f"Restored {snapshot}, as backed up at {result.backup_time[:16]} UTC.")
        click.echo(_format_replay(result))
        report_to_dagster(result.project)
        for failure in run_tasks(result.project, [Task.PRIVACY_LOG], click.echo):
            click.echo(f"Warning: {failure}", err=True)
    click.echo(
        "Sync is paused. Run `idr run`, check `idr sync --dry-run`, then resume it with `idr approve`."
    )


def _format_snapshot(number: int | None, brand: str, projects: list[Project]) -> str:
    description = "the journal (nothing was published yet)" if number is None else f"snapshot {number}"
    return f"{description} of {brand}" if len(projects) > 1 else description


def _format_replay(result: RestoreResult) -> str:
    """Describe what the restore did and could not do about the changes since the backup."""
    if result.has_log:
        erasures = format_count(result.replayed_erasure_count, "erasure")
        lines = [
            f"Replayed {erasures} and {format_count(result.replayed_opt_out_count, 'opt-out')} made since."
        ]
    else:
        lines = [
            "No current log was found, so erasures and opt-outs made since are not applied, and any "
            "decisions made since are lost. To apply a log, restore again with --log PATH --force."
        ]
    if result.lost_decisions:
        lines.append(f"Could not restore {format_count(len(result.lost_decisions), 'decision')} made since:")
        lines.append(
            format_table(
                (each.number, each.kind, each.time[:16], each.author, describe_decision(each))
                for each in result.lost_decisions
            )
        )
    if result.reverted_ledger_count:
        lines.append(
            f"Replaced {format_count(result.reverted_ledger_count, 'damaged ledger')} with the backup's. "
            "A member that was sent since and no longer belongs must be removed from its destination by hand."
        )
    return "\n".join(lines)
