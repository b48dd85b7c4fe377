"""The `idr evaluate` command."""

import json
from collections.abc import Iterator
from pathlib import Path

import click
import polars as pl

from idr_platform.cli.options import with_project
from idr_platform.cli.text import format_cell, format_table
from idr_platform.core.formatting import format_count
from idr_platform.errors import IdrError
from idr_platform.queries.evaluation.false_negatives import CAUSE_DESCRIPTIONS, Cause
from idr_platform.queries.evaluation.labelling_sample import (
    SAMPLE_COLUMN_ALIASES,
    PairKind,
    score_sample,
    select_sampled_merges,
)
from idr_platform.queries.evaluation.labels import (
    TRUTH_COLUMN_ALIASES,
    join_column_labels,
    join_truth_labels,
)
from idr_platform.queries.evaluation.report_types import (
    AccuracyReport,
    GroupError,
    GroupPart,
    SampleReport,
    ThresholdReport,
    WrittenSample,
)
from idr_platform.queries.evaluation.reports import (
    build_accuracy_report,
    build_labelling_sample,
    find_column_uses,
    read_keyring,
)
from idr_platform.queries.evaluation.thresholds import recommend_from_entities, recommend_from_sample
from idr_platform.queries.export import escape_formulas
from idr_platform.settings import Project
from idr_platform.sources.file_reader import prefix_errors_with_path
from idr_platform.sources.label_files import REF, read_label_file
from idr_platform.store.snapshot import Snapshot, read_current_snapshot

SAMPLE_FILE = Path("to-label.csv")


@click.command()
@click.argument("file", metavar="[TRUTH]", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--sample", is_flag=True, help=f"Draw pairs to label into TRUTH ({SAMPLE_FILE}); score it if it exists."
)
@click.option(
    "--size", type=click.IntRange(1, 100_000), default=200, show_default=True, help="Pairs to draw."
)
@click.option("--seed", type=click.IntRange(0, 2**32), default=0, help="The random seed of the sample.")
@click.option("--against", metavar="[SOURCE/]COLUMN", help="Compare with the ids in a column of the sources.")
@click.option("--worst", type=click.IntRange(0, 1000), default=5, show_default=True, help="Errors to list.")
@click.option(
    "--precision",
    type=click.FloatRange(0, 1, min_open=True),
    help="Recommend the `matching.threshold` for this pairwise precision, such as 0.99.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@with_project
def evaluate(
    project: Project,
    file: Path | None,
    sample: bool,
    size: int,
    seed: int,
    against: str | None,
    worst: int,
    precision: float | None,
    as_json: bool,
) -> None:
    """Score the published profiles against labels.

    TRUTH has the columns record_id and entity_id, and source if sources share record ids. With no labels, use
    --sample, or --against the id that you have today.
    """
    if bool(file or sample) == bool(against):
        raise click.UsageError("Give exactly one of a TRUTH file, --sample and --against COLUMN.")
    snapshot, file = read_current_snapshot(project.directory), file or SAMPLE_FILE
    report: WrittenSample | AccuracyReport | SampleReport
    if sample and not file.exists():
        if precision:
            raise click.UsageError(f"--precision needs labels. Draw {file} without it, and label it first.")
        report = _write_sample(project, snapshot, file, size, seed)
        lines = _format_written_sample(report)
    elif against:
        keyring = read_keyring(snapshot)
        labels = join_column_labels(project, against, keyring)
        report = build_accuracy_report(snapshot, keyring, labels, worst)
        report["used_as"] = find_column_uses(snapshot, project.settings, against)
        lines = _format_accuracy_report(report, against)
        if precision:
            report["thresholds"] = recommend_from_entities(project, snapshot, labels.records, precision)
    else:
        rows, keyring = (
            read_label_file(file, TRUTH_COLUMN_ALIASES | SAMPLE_COLUMN_ALIASES),
            read_keyring(snapshot),
        )
        if "other_record" in rows:
            keyring = keyring.select("profile_id", record=REF)
            with prefix_errors_with_path(file):
                report = score_sample(rows, keyring)
            lines = _format_sample_report(report)
            if precision:
                merges = select_sampled_merges(rows, keyring)
                report["thresholds"] = recommend_from_sample(project, snapshot, merges, precision)
        else:
            with prefix_errors_with_path(file):
                if sample:
                    raise IdrError(
                        "The file exists and is not a sample. Name another file, or omit --sample."
                    )
                labels = join_truth_labels(rows, keyring)
            report = build_accuracy_report(snapshot, keyring, labels, worst)
            lines = _format_accuracy_report(report, None)
            if precision:
                report["thresholds"] = recommend_from_entities(project, snapshot, labels.records, precision)
    click.echo(json.dumps(report, indent=2) if as_json else "\n".join(lines))


def _format_thresholds(report: ThresholdReport) -> Iterator[str]:
    rows = [
        [
            f"{score['threshold']:g}",
            *(_format_ratio(value) for value in (score["precision"], score["recall"])),
            f"{score['pairs']:,}",
            "current" * (score["threshold"] == report["current"]),
        ]
        for score in report["scores"]
    ]
    yield "\n" + format_table([["threshold", "precision", "recall", "merged pairs", ""], *rows])
    precision, recommended = report["precision"], report["recommended"]
    if recommended is None:
        yield (
            f"\nNo threshold reaches a precision of {precision:g} on these labels. "
            "`idr why` shows what links the records of a false merge."
        )
    elif recommended == report["current"]:
        yield f"\nFor a precision of {precision:g}, keep `matching.threshold` at {recommended:g}."
    else:
        yield f"\nFor a precision of {precision:g}, set `matching.threshold: {recommended:g}` and run again."


def _format_ratio(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.4f}"


def _write_sample(project: Project, snapshot: Snapshot, file: Path, size: int, seed: int) -> WrittenSample:
    if file.suffix.lower() != ".csv":
        raise IdrError(
            f"A sample is a CSV file, so {file} must end in .csv. Use --size for the number of pairs."
        )
    pairs = build_labelling_sample(snapshot, project.settings, size, seed)
    if pairs.is_empty():
        raise IdrError(
            "There is nothing to label: the snapshot has no merges or near misses of known people."
        )
    file.touch(mode=0o600, exist_ok=False)
    # The byte order mark makes Excel read the file as UTF-8.
    pairs.with_columns(escape_formulas(pl.col(pl.String))).write_csv(file, include_bom=True)
    merges = pairs.filter(kind=PairKind.MERGE.value).height
    return {"file": str(file), "merges": merges, "near_misses": pairs.height - merges}


def _format_written_sample(report: WrittenSample) -> Iterator[str]:
    yield f"Wrote {report['file']} (merges: {report['merges']:,}, near misses: {report['near_misses']:,})."
    yield "Under `same`, write yes if the two records are one person and no if they are not. Then run:"
    yield f"  idr evaluate {report['file']}"


def _format_sample_report(report: SampleReport) -> Iterator[str]:
    yield f"{format_count(report['labelled'], 'labelled pair')}, {report['unlabelled']:,} unlabelled."
    if report["changed"]:
        yield f"Excluded: {format_count(report['changed'], 'pair')} whose outcome has changed since the draw."
    merges, near_misses = report["merges"], report["near_misses"]
    for summary, proportion, title, error_title in (
        (merges, merges["precision"], "Precision", "False merges"),
        (near_misses, near_misses["share_same"], "Near misses that are one person", "Should be merged"),
    ):
        if summary["interval"] is None:
            yield f"\n{title}: no such pair is labelled."
            continue
        low, high = summary["interval"]
        counts = f"{summary['same']:,} of {summary['labelled']:,}"
        yield f"\n{title}: {proportion:.3f} ({counts}; 95% interval {low:.3f} to {high:.3f})"
        if summary["wrong"]:
            yield f"  {error_title}:\n{format_table(summary['wrong'], indent=4)}"
    if "thresholds" in report:
        yield from _format_thresholds(report["thresholds"])


def _format_accuracy_report(report: AccuracyReport, column: str | None) -> Iterator[str]:
    label = format_cell(column or "entity")
    yield (
        f"{report['labelled']:,} of {format_count(report['records'], 'record')} labelled, with "
        f"{format_count(report['entities'], 'label')}, in {format_count(report['profiles'], 'profile')}."
    )
    if report["unknown"]:
        yield f"Excluded: {format_count(report['unknown'], 'labelled row')} with no record in the snapshot."
    if column:
        yield f"The scores take `{label}` as the truth. Where the two differ, either may be right."
    if report.get("used_as"):
        yield (
            f"It was used for resolution (as {', '.join(report['used_as'])}), which inflates the scores. "
            "For an independent check, unmap it or list it under `matching.ignore`, and run again."
        )
    scores = [
        [title, *map(_format_ratio, score.values())]
        for score, title in ((report["pairwise"], "Pairwise"), (report["b_cubed"], "B-cubed"))
    ]
    yield "\n" + format_table([["", "precision", "recall", "F1"], *scores])
    yield "\nPairs of records: {right:,} right, {false:,} false, {missed:,} missed.".format(**report["pairs"])

    titles = ("Worst false merges", "Worst splits")
    if column:
        titles = (f"Profiles that join several values of {label}", f"Values of {label} in several profiles")
    for errors, title in zip((report["false_merges"], report["splits"]), titles, strict=True):
        if errors:
            yield f"\n{title}"
        for error in errors:
            size = f"{format_count(error['pairs'], 'pair')} across {error['part_count']:,} parts"
            yield f"  {format_cell(_format_group_name(error, label))}: {size}"
            yield format_table((_format_part(part, label) for part in error["parts"]), indent=4)

    if report["missed"]:
        yield "\nWhy pairs were missed" + " (estimated from a sample)" * report["missed_is_estimate"]
        yield format_table(
            [
                f"{item['pairs']:,}",
                CAUSE_DESCRIPTIONS[Cause(item["cause"])],
                "idr why " + " ".join(item["examples"][0]),
            ]
            for item in report["missed"]
        )
    if "thresholds" in report:
        yield from _format_thresholds(report["thresholds"])


def _format_group_name(group: GroupError | GroupPart, label: str) -> str:
    """Return the entity id of `group` prefixed with `label`, or else its profile id."""
    return f"{label} {group['entity_id']}" if "entity_id" in group else group["profile_id"] or "no profile"


def _format_part(part: GroupPart, label: str) -> list[str]:
    omitted_count = part["records"] - len(part["examples"])
    return [
        _format_group_name(part, label),
        ", ".join(part["examples"]) + (f" and {omitted_count:,} more" if omitted_count else ""),
    ]
