"""`idr sync` and `idr opt-out`."""

import click

from idr_platform.cli.options import with_project, with_projects
from idr_platform.cli.text import format_cell
from idr_platform.core.consent import EVERY_PURPOSE
from idr_platform.core.formatting import format_count
from idr_platform.errors import IdrError
from idr_platform.operations.alerts.sync_reporting import abandon_and_report, sync_and_report
from idr_platform.operations.tasks import update_privacy_log_or_warn
from idr_platform.settings import Project
from idr_platform.sync.planning import SyncPlan, plan_sync
from idr_platform.sync.run import SyncResult
from idr_platform.sync.targets import Target

MAX_LISTED_CHANGES = 10
NO_AUDIENCES_HELP = """There is no audience. For a file of everyone who agreed to email, add this to idr.yaml:
  audiences:
    newsletter: {purpose: email}"""


@click.command()
@click.option("--dry-run", is_flag=True, help="Show the additions and removals, and send nothing.")
@click.option("--abandon", metavar="NAME", help="Forget a deleted destination, and leave its members there.")
@with_projects
def sync(projects: list[Project], dry_run: bool, abandon: str | None) -> None:
    """Send each destination the additions and removals that make it match its audience."""
    if abandon:
        if dry_run or len(projects) > 1:
            raise IdrError("--abandon takes one --brand, and no --dry-run.")
        member_count = abandon_and_report(projects[0], abandon)
        click.echo(f"Forgot {abandon}, leaving {format_count(member_count, 'member')} there.")
        return
    failures = []
    for project in projects:
        if len(projects) > 1:
            click.echo(f"Brand {project.brand}")
        try:
            failures += _sync_project(project, dry_run)
        except IdrError as error:
            if len(projects) == 1:
                raise
            click.echo(f"  Failed: {error}")
            failures.append(f"brand {project.brand}")
    if failures:
        raise IdrError(
            f"Sync failed for: {', '.join(failures)}. The next sync resumes where this one stopped."
        )


@click.command()
@click.argument("ref")
@click.option("--purpose", default=EVERY_PURPOSE, help="Withdraw only this purpose, not all of them.")
@with_project
def opt_out(project: Project, ref: str, purpose: str) -> None:
    """Withdraw consent for an identifier, or for the whole profile of a record or a profile id."""
    from idr_platform.sync.consent.opt_out import record_opt_out  # lazy: a sync may not need DuckDB

    identifier_count = format_count(len(record_opt_out(project, ref, purpose)), "identifier")
    update_privacy_log_or_warn(project)
    scope = "every purpose" if purpose == EVERY_PURPOSE else purpose
    click.echo(f"Withdrew {identifier_count} from {scope}. `idr sync` sends the removals.")


def _sync_project(project: Project, dry_run: bool) -> list[str]:
    """Sync or plan `project`, print the results, and return the names of the destinations that failed."""
    results: list[SyncPlan] | list[SyncResult]
    if dry_run:
        results = plan_sync(project)
        lines = map(_format_plan, results)
    else:
        results = sync_and_report(project, on_wait=lambda: click.echo("Waiting for another sync", err=True))
        lines = map(_format_result, results)
    click.echo("\n".join(lines) or NO_AUDIENCES_HELP)
    return [result.target.name for result in results if result.error]


def _format_plan(plan: SyncPlan) -> str:
    difference = plan.difference
    counts = f"{len(difference.adds):,} to add, {len(difference.removals):,} to remove"
    lines = [
        f"{_format_target(plan.target)}: {counts}, {format_count(len(plan.members), 'member')} afterwards"
    ]
    for sign, entries in (("-", difference.removals), ("+", difference.adds)):
        listed = entries.sort("profile_id").head(MAX_LISTED_CHANGES)
        for profile_id, email, phone in listed.select("profile_id", "sent_email", "sent_phone").iter_rows():
            types = ", ".join(type_ for type_, value in (("email", email), ("phone", phone)) if value)
            lines.append(f"  {sign} {format_cell(profile_id)}  {types}".rstrip())
        if len(entries) > len(listed):
            lines.append(f"  {sign} and {len(entries) - len(listed):,} more")
    return "\n".join(lines + _format_notes(plan))


def _format_result(result: SyncResult) -> str:
    counts = f"{result.added:,} added, {result.removed:,} removed"
    states = ", ".join(f"{count:,} {state}" for state, count in result.states.items()) or "empty"
    return "\n".join(
        [f"{_format_target(result.target)}: {counts}. Ledger: {states}.", *_format_notes(result)]
    )


def _format_target(target: Target) -> str:
    destination = target.destination
    location = destination.path if destination.type == "file" else destination.type
    return f"{target.name} ({location}{', no longer in idr.yaml' if target.is_retired else ''})"


def _format_notes(result: SyncPlan | SyncResult) -> list[str]:
    notes = list(result.notes)
    if result.hold_reason:
        notes.append(
            f"Waiting for `idr approve`: {result.hold_reason}. Opt-outs and erasures are still sent."
        )
    if result.error:
        notes.append(f"Failed: {result.error}")
    if result.target.is_retired and (result.hold_reason or result.error):
        notes.append(f"To leave its members there instead: idr sync --abandon {result.target.name}")
    return [f"  {note}" for note in notes]
