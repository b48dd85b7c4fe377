"""`idr preview`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import click
import polars as pl

from idr_platform.cli.options import set_option, with_project
from idr_platform.cli.text import format_table
from idr_platform.core.atomic_files import replace_atomically
from idr_platform.core.formatting import format_count
from idr_platform.core.profile_lifecycle import ProfileChange
from idr_platform.operations.preview import Preview, SyncPreview, list_sync_previews, preview_run
from idr_platform.queries.export import escape_formulas
from idr_platform.settings import Project
from idr_platform.store.run_metrics import CheckLevel, CheckResult
from idr_platform.store.snapshot import read_manifest
from idr_platform.store.state import SnapshotCounts

CHANGE_DESCRIPTIONS = {
    ProfileChange.MERGED: "merges into",
    ProfileChange.SPLIT: "splits from",
    ProfileChange.EMPTIED: "is left with no records",
}
TOTALS: dict[str, Callable[[SnapshotCounts], int]] = {
    "Records": lambda counts: counts.records,
    "Profiles": lambda counts: counts.profiles,
    "Largest size": lambda counts: max(map(int, counts.sizes), default=0),
    "Links refused": lambda counts: sum(counts.refusals.values()),
}


@click.command()
@click.option(
    "--examples",
    "example_count",
    default=5,
    show_default=True,
    type=click.IntRange(0, 1000),
    help="How many examples to show of each kind of change.",
)
@click.option(
    "--out",
    "output_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write every change to a CSV file.",
)
@set_option
@with_project
def preview(project: Project, example_count: int, output_path: Path | None) -> None:
    """Show what a run would merge and split with these settings and sources. Nothing is published.

    Try a change with --set, or in a copy of idr.yaml named by --config.
    """
    if read_manifest(project.directory).current is None:
        # A settings file with no store of its own is previewed on the project in the working directory.
        project = replace(project, config=Path.cwd() / "idr.yaml")
    result = preview_run(project, example_count)
    if result is None:
        sections = [
            "A run would change nothing: its settings are the same, and nothing is new.",
            _format_syncs(list_sync_previews(project)),
        ]
    else:
        if output_path:
            changes = result.changes.drop("snapshot").cast(pl.String).select(escape_formulas(pl.all()))
            with replace_atomically(output_path) as temporary_path:
                changes.write_csv(temporary_path)
        sections = [
            _format_totals(result),
            _format_examples(result.examples),
            _format_syncs(result.syncs),
            _format_gate_result(result.check_results),
        ]
    click.echo("\n\n".join(filter(None, sections)))


def _format_totals(result: Preview) -> str:
    rows = [
        (label, f"{get_total(result.base.state.counts):,}", "->", f"{get_total(result.candidate_counts):,}")
        for label, get_total in TOTALS.items()
    ]
    change_counts = dict(result.changes["change"].value_counts().rows())
    changes = ", ".join(f"{change_counts.get(change, 0):,} {change}" for change in ProfileChange)
    return "\n".join(
        [
            f"Compared with snapshot {result.base.number}. Nothing was published.",
            format_table(rows),
            f"Profiles: {changes}. {format_count(result.moved_record_count, 'record')} would change id.",
        ]
    )


def _format_examples(examples: pl.DataFrame) -> str:
    """Format `examples`, which has the columns of profile_changes plus records and other_records."""
    lines = []
    for row in examples.iter_rows(named=True):
        line = f"{row['profile_id']} ({', '.join(row['records'])}) {CHANGE_DESCRIPTIONS[row['change']]}"
        if row["other_profile_id"]:
            line += f" {row['other_profile_id']} ({', '.join(row['other_records'])})"
        evidence = " ".join(filter(None, [row["evidence"], row["type"]]))
        lines.append([f"{line}: {evidence}"])
    return f"Examples\n{format_table(lines)}" if lines else ""


def _format_syncs(syncs: list[SyncPreview]) -> str:
    rows = [
        (sync.destination, f"{sync.add_count:,} added", f"{sync.removal_count:,} removed", sync.blocker)
        for sync in syncs
    ]
    return f"Destinations\n{format_table(rows)}" if rows else ""


def _format_gate_result(check_results: list[CheckResult]) -> str:
    rows = [(result.level, result.summary) for result in check_results if result.level != CheckLevel.PASS]
    is_held = any(result.level == CheckLevel.HOLD for result in check_results)
    return f"The gate would {'hold' if is_held else 'pass'} this run.\n{format_table(rows)}".rstrip()
