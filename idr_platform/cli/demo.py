"""The `idr demo` command."""

import os
import shlex
import shutil
import sys
import textwrap
from pathlib import Path
from typing import Any

import click

from idr_platform.cli.main import main
from idr_platform.cli.text import format_table
from idr_platform.demo.directory import prepare_demo_directory
from idr_platform.demo.web_events import TERMINAL_DEVICE_ID
from idr_platform.settings import load_project
from idr_platform.settings.project import DEFAULT_BRAND, DEFAULT_ENVIRONMENT
from idr_platform.store.sql import connect

MERGE_METRICS_SQL = """
    WITH truth AS (FROM read_csv($truth, all_varchar = true)),
    at_terminal AS (
        SELECT source, record_id, true AS used_terminal
        FROM (FROM links UNION ALL BY NAME FROM refusals) WHERE value = $terminal GROUP BY ALL
    ),
    per_profile AS (
        SELECT count(DISTINCT truth.entity_id) FILTER (used_terminal) AS users,
            count(DISTINCT truth.entity_id) AS people
        FROM records JOIN truth USING (source, record_id) LEFT JOIN at_terminal USING (source, record_id)
        WHERE profile_id IS NOT NULL AND event IS DISTINCT FROM 'page' GROUP BY profile_id
    )
    SELECT max(users), max(people), (SELECT max(revenue) FROM revenue), (SELECT count(*) FROM refusals)
    FROM per_profile
"""
MERGE_METRIC_LABELS = (
    "Most terminal users in one profile",
    "Most people in one profile",
    "Highest lifetime value, USD",
    "Refusals recorded",
)
BEST_CUSTOMER_SQL = """
    SELECT record_id FROM keyring JOIN revenue USING (profile_id)
    WHERE source = 'crm' ORDER BY revenue DESC, record_id LIMIT 1
"""
# Two subscribers with the same surname, who qualify for the `vip` audience only if their revenue is summed.
SAME_SURNAME_PAIR_SQL = """
    WITH subscribers AS (
        SELECT k.source || '/' || k.record_id AS record, profile_id, first_name, last_name, revenue
        FROM consents JOIN keyring k USING (source, record_id)
            JOIN golden_record USING (profile_id) JOIN revenue USING (profile_id)
        WHERE purpose = 'email' AND type = 'email' AND consents.state = 'granted'
            AND revenue BETWEEN 250 AND 499
    )
    SELECT a.record, b.record, last_name FROM subscribers a JOIN subscribers b USING (last_name)
    WHERE a.profile_id <> b.profile_id AND a.first_name <> b.first_name ORDER BY ALL LIMIT 1
"""


@click.command()
@click.argument("directory", default="idr-demo", type=click.Path(file_okay=False, path_type=Path))
def demo(directory: Path) -> None:
    """Write a sample retailer to DIRECTORY (./idr-demo), resolve it, and suggest next steps.

    Running it again resets the demo's store. Other files are never overwritten.
    """
    prepare_demo_directory(directory)
    _print_paragraph(
        f"Wrote a synthetic retailer to {directory}: a CRM, a loyalty list, orders and web events. "
        "400 of its 2,000 customers have signed in at one store terminal."
    )
    _show_merge_storm(directory)
    _show_false_merge(directory)
    _suggest_next_steps(directory)


def _show_merge_storm(directory: Path) -> None:
    _print_heading("1. With guards off, everything that shares an identifier is merged")
    _run_command(
        directory, "run", "--env", "dev", "--set", "guards.enabled=false", "--set", "matching.enabled=false"
    )
    _print_heading("2. With the defaults, guards refuse links that would join different people")
    _run_command(directory, "run")
    values = {"truth": str(directory / "truth.csv"), "terminal": TERMINAL_DEVICE_ID}
    unguarded, guarded = (
        [f"{number:>10,.0f}" for number in _run_query(directory, MERGE_METRICS_SQL, environment, **values)[0]]
        for environment in ("dev", DEFAULT_ENVIRONMENT)
    )
    click.echo(
        "\n"
        + format_table(
            [("", "Guards off", "  Defaults"), *zip(MERGE_METRIC_LABELS, unguarded, guarded, strict=True)]
        )
    )
    _print_paragraph(
        "\nWithout guards, the terminal merges its 400 users into one profile with a huge lifetime value. "
        "Family tablets, shared mailboxes and placeholders such as test@test.com merge in more people. "
        "They are counted from truth.csv, excluding anonymous page views."
    )


def _show_false_merge(directory: Path) -> None:
    left_ref, right_ref, surname = _run_query(directory, SAME_SURNAME_PAIR_SQL)[0]
    decision_options = ("--author", "demo", "--yes")
    _print_heading("3. A false merge reaches an audience")
    _print_paragraph(
        f"`vip` is a file of subscribers who spent $500. Two customers named {surname} are merged in error."
    )
    _run_command(directory, "sync")
    _run_command(directory, "merge", left_ref, right_ref, *decision_options)
    _run_command(directory, "run")
    _run_command(directory, "sync")
    _print_heading("4. The merge is explained and undone, and the next sync removes the member")
    _run_command(directory, "why", left_ref, right_ref)
    _run_command(directory, "undo", "1", *decision_options)
    _run_command(directory, "run")
    _run_command(directory, "sync")


def _suggest_next_steps(directory: Path) -> None:
    _print_heading("What to look at next")
    if shutil.which("idr") is None:
        click.echo(f"  export PATH={shlex.quote(str(Path(sys.executable).parent))}{os.pathsep}$PATH")
    click.echo(f"  cd {shlex.quote(str(directory))}")
    steps = [
        (
            f"idr show crm/{_run_query(directory, BEST_CUSTOMER_SQL)[0][0]}",
            "the best customer, and each value's origin",
        ),
        (f"idr show device_id:{TERMINAL_DEVICE_ID} --env dev", "the merge storm"),
        ("idr export refusals", "every refused link, with its reason"),
        ("idr evaluate truth.csv", "precision and recall"),
        ("idr serve", "the explorer, at http://127.0.0.1:8000"),
        ("idr dev", "the Dagster UI"),
    ]
    click.echo(format_table((command, f"# {purpose}") for command, purpose in steps))
    _print_paragraph("\nThe explorer asks for the token that `idr serve` puts in .idr/prod/admin.token.")
    _print_paragraph("For your own files, in a separate directory: idr init FILE... && idr run")


def _run_command(directory: Path, command: str, *arguments: str) -> None:
    """Print and run an `idr` command. The project is explicit, because IDR_CONFIG may point at real data."""
    click.secho(f"$ {shlex.join(['idr', command, *arguments])}", fg="cyan")
    project_options = [
        "--config",
        str(directory / "idr.yaml"),
        "--brand",
        DEFAULT_BRAND,
        "--env",
        DEFAULT_ENVIRONMENT,
    ]
    if status := main([command, *project_options, *arguments], standalone_mode=False):
        raise click.exceptions.Exit(status)


def _run_query(directory: Path, sql: str, environment: str = DEFAULT_ENVIRONMENT, **values: str) -> list[Any]:
    with connect(load_project(directory / "idr.yaml", environment=environment)) as connection:
        return connection.execute(sql, values).fetchall()


def _print_heading(title: str) -> None:
    click.secho(f"\n{title}", bold=True)


def _print_paragraph(text: str) -> None:
    click.echo("\n".join(textwrap.fill(line, 100) for line in text.split("\n")))
