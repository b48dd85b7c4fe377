"""`idr merge`, `split`, `retract`, `block` and `undo`."""

import functools
import getpass
import sys
from collections.abc import Callable
from typing import Any

import click

from idr_platform.cli.options import Command, with_project
from idr_platform.cli.text import format_cell, format_table
from idr_platform.cli.why import format_conflict
from idr_platform.core.formatting import format_count
from idr_platform.decide import proposals
from idr_platform.operations.tasks import update_privacy_log_or_warn
from idr_platform.settings import Project

author_option = click.option(
    "--author", envvar="IDR_AUTHOR", default=getpass.getuser, help="Who decides.  [default: your login]"
)
note_option = click.option("--note", "-m", help="The reason, which is stored in the journal.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the effect, and change nothing.")


def confirm_action(question: str, *, yes: bool, default: bool) -> None:
    """Ask `question` and abort on a no. Does nothing with `yes`, or if stdin is not a terminal."""
    if not yes and sys.stdin.isatty():
        click.confirm(question, default=default, abort=True, err=True)


def build_decision_command(propose: Callable[..., proposals.Proposal]) -> Command:
    """Return a command that previews the proposal from `propose`, and then commits it."""

    @note_option
    @author_option
    @yes_option
    @dry_run_option
    @with_project
    @functools.wraps(propose)
    def run_command(
        project: Project, note: str | None, author: str, yes: bool, dry_run: bool, **arguments: Any
    ) -> None:
        proposal = propose(project, **arguments)
        click.echo(f"{proposal.kind.capitalize()}: {format_cell(proposal.summary)}.")
        effect = proposals.preview(project, proposal)
        click.echo("\n".join([_format_effect(effect), *format_conflict(effect["conflict"])]))
        if not dry_run:
            confirm_action("Record it?", yes=yes, default=True)
            number = proposals.commit(project, proposal, author=author, note=note)
            update_privacy_log_or_warn(project)
            undo_hint = "" if proposal.undoes else f"; `idr undo {number}` reverses it"
            click.echo(f"Recorded as decision {number}. `idr run` applies it{undo_hint}.")

    return run_command


@click.command()
@click.argument("ref")
@click.argument("other", metavar="REF")
@build_decision_command
def merge(project: Project, ref: str, other: str) -> proposals.Proposal:
    """Decide that two records, identifiers or profiles are one person, overriding the guards."""
    return proposals.propose_merge(project, ref, other)


@click.command()
@click.argument("ref")
@click.argument("other", metavar="REF")
@build_decision_command
def split(project: Project, ref: str, other: str) -> proposals.Proposal:
    """Decide that two records, identifiers or profiles are different people, despite later evidence."""
    return proposals.propose_split(project, ref, other)


@click.command()
@click.argument("target")
@build_decision_command
def retract(project: Project, target: str) -> proposals.Proposal:
    """Exclude TARGET: a record (crm/1042), a loaded file (crm/2026-05.csv) or a whole source (crm)."""
    return proposals.propose_retract(project, target)


@click.command()
@click.argument("identifier")
@build_decision_command
def block(project: Project, identifier: str) -> proposals.Proposal:
    """Stop IDENTIFIER, such as email:desk@example.com, from linking anyone, in past merges too."""
    return proposals.propose_block(project, identifier)


@click.command()
@click.argument("number", metavar="DECISION", type=int)
@build_decision_command
def undo(project: Project, number: int) -> proposals.Proposal:
    """Reverse a decision, by its number in `idr export decisions`."""
    return proposals.propose_undo(project, number)


def _format_effect(effect: dict[str, Any]) -> str:
    if not effect["records_moved"] and not effect["records_dropped"]:
        return "No published profile would change."
    summary = (
        f"{format_count(effect['profiles_before'], 'profile')} would become {effect['profiles_after']:,}"
    )
    if effect["records_dropped"]:
        summary += f", and {format_count(effect['records_dropped'], 'record')} would be in none"
    rows = [
        (
            profile["profile_id"] or "(new)",
            format_count(profile["record_count"], "record"),
            ", ".join(profile["names"]),
            ", ".join(profile["records"])
            + (", ..." if profile["record_count"] > len(profile["records"]) else ""),
        )
        for profile in effect["profiles"]
    ]
    return "\n".join(filter(None, [f"{summary}.", format_table(rows)]))
