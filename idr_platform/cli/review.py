"""`idr review`."""

import sys
from typing import Any

import click

from idr_platform.cli.decide import author_option, note_option
from idr_platform.cli.options import with_project
from idr_platform.cli.text import format_cell, format_table
from idr_platform.cli.why import format_conflict, format_weights
from idr_platform.core.formatting import format_count, to_json
from idr_platform.decide import proposals
from idr_platform.errors import IdrError
from idr_platform.operations.tasks import update_privacy_log_or_warn
from idr_platform.queries.review import list_review_queue
from idr_platform.settings import Project
from idr_platform.store.snapshot import read_current_snapshot

PROPOSERS_BY_ANSWER = {"y": proposals.propose_merge, "n": proposals.propose_split}


@click.command()
@click.option(
    "--limit", type=click.IntRange(min=1), default=50, show_default=True, help="The maximum number of pairs."
)
@click.option("--list", "only_list", is_flag=True, help="Print the pairs, and ask nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print the pairs as JSON, and ask nothing.")
@note_option
@author_option
@with_project
def review(
    project: Project, limit: int, only_list: bool, as_json: bool, note: str | None, author: str
) -> None:
    """Review the pairs that may be one person, most valuable first.

    Answer y to merge, n to split, s to skip or q to stop. With no terminal, the pairs are only listed.
    """
    queue = list_review_queue(read_current_snapshot(project.directory), project.settings, limit)
    if as_json:
        click.echo(to_json(queue))
        return
    click.echo(f"{format_count(queue['total'], 'pair')} to review.")
    is_interactive = not only_list and sys.stdin.isatty()
    decision_count = 0
    for pair_number, pair in enumerate(queue["pairs"], start=1):
        click.echo(f"\n{pair_number} of {queue['total']:,}: {_format_pair(pair)}")
        if not is_interactive:
            continue
        choices = click.Choice(["y", "n", "s", "q"], case_sensitive=False)
        answer = click.prompt("One person? yes, no, skip, quit", type=choices, default="s", err=True)
        if answer == "q":
            break
        if answer in PROPOSERS_BY_ANSWER:
            try:
                proposal = PROPOSERS_BY_ANSWER[answer](project, pair["record"], pair["other_record"])
                number = proposals.commit(project, proposal, author=author, note=note)
            except IdrError as error:
                click.echo(f"Not recorded. {error}", err=True)
            else:
                update_privacy_log_or_warn(project)
                click.echo(f"Decision {number}: {format_cell(proposal.summary)}.")
                decision_count += 1
    if decision_count:
        click.echo(f"\nRecorded {format_count(decision_count, 'decision')}, for `idr run` to apply.")


def _format_pair(pair: dict[str, Any]) -> str:
    rows = [
        ("", "", pair["record"], pair["other_record"]),
        (
            "",
            "profile of",
            format_count(pair["records"], "record"),
            format_count(pair["other_records"], "record"),
        ),
        *(
            ("*" if row["differs"] else "", row["field"], row["value"], row["other_value"])
            for row in pair["fields"]
        ),
    ]
    summary = f"score {pair['probability']:.3f}, {pair['reason']}"
    evidence = f"  bits of evidence: {format_weights(pair['weights'])}"
    return "\n".join([summary, format_table(rows), evidence, *format_conflict(pair["conflict"])])
