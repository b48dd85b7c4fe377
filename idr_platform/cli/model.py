"""`idr model`: prints the trained matching model."""

import math
from collections.abc import Iterator

import click

from idr_platform.cli.options import with_project
from idr_platform.cli.text import format_table
from idr_platform.core.formatting import format_count
from idr_platform.errors import IdrError
from idr_platform.pipeline.stored_model import read_model
from idr_platform.resolution.match.expectation_maximisation import estimate_pair_count
from idr_platform.resolution.match.model import BlockingRule, MatchModel
from idr_platform.resolution.match.scoring import MATCH_CLASS
from idr_platform.settings import Project
from idr_platform.settings.matching import Matching
from idr_platform.store.snapshot import read_current_snapshot


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print the stored model as JSON.")
@with_project
def model(project: Project, as_json: bool) -> None:
    """Show the matching model: its weights, thresholds, blocking rules and skipped blocks."""
    matching, snapshot = project.settings.matching, read_current_snapshot(project.directory)
    if not matching.enabled:
        raise IdrError("Matching is off, so there is no model. Set `matching.enabled: true` and run again.")
    match_model = read_model(snapshot)
    if match_model is None:
        raise IdrError("The published snapshot has no matching model. Run `idr run --retrain`.")
    if as_json:
        click.echo(match_model.to_json())
        return
    state = snapshot.state.matching
    click.echo(
        f"Model {state.model_version}, trained for snapshot {state.trained_in_snapshot} "
        f"on {format_count(match_model.trained_on, 'record')} that describe someone."
    )
    if match_model.label_count:
        click.echo(f"It was adjusted to {format_count(match_model.label_count, 'labelled pair')}.")
    for title, rows in (
        ("Thresholds", _iter_threshold_rows(match_model, matching)),
        (
            "Weights (a rare value adds to these, and a common one takes away)",
            _iter_weight_rows(match_model, matching),
        ),
        ("Expected pairs in the training data", _iter_class_rows(match_model)),
        ("Blocking rules", _iter_rule_rows(match_model)),
    ):
        click.echo(f"\n{title}\n{format_table(rows)}")
    if match_model.blocking_recall is not None:
        click.echo(
            f"These rules compare an estimated {match_model.blocking_recall:.1%} of the matching pairs."
        )


def _iter_threshold_rows(match_model: MatchModel, matching: Matching) -> Iterator[tuple[str, ...]]:
    for name, probability in (("link", matching.threshold), ("review", matching.min_probability)):
        bits = math.log2(probability / max(1 - probability, 1e-15) / match_model.prior)
        yield name, f"probability {probability:g}", f"at least {bits:.1f} bits of evidence"


def _iter_weight_rows(match_model: MatchModel, matching: Matching) -> Iterator[tuple[str, ...]]:
    yield "field", "level", "  bits", "one person", "strangers", ""
    for field in match_model.seen:
        note = ""
        if field in match_model.follows:
            note = f"not counted when {' or '.join(match_model.follows[field])} agrees"
        for index, (level, parameters) in enumerate(match_model.fields[field].items()):
            override = matching.weights.get(field, {}).get(level)
            yield (
                "" if index else field,
                level,
                f"{parameters.match_weight if override is None else override:+6.1f}",
                f"{parameters.m_probability:.3g}",
                f"{parameters.u_probability:.3g}",
                ("" if index else note)
                if override is None
                else f"set in idr.yaml; learned {parameters.match_weight:+.1f}",
            )


def _iter_class_rows(match_model: MatchModel) -> Iterator[tuple[str, ...]]:
    def format_pair_count(name: str, prior: float) -> str:
        return f"{estimate_pair_count(name, prior, match_model.trained_on):,.0f}"

    yield "one person", format_pair_count(MATCH_CLASS, match_model.prior), ""
    for name, relation in match_model.relations.items():
        shared_fields = [
            field
            for field, probability in relation.sharing.items()
            if field in match_model.seen and probability >= 0.2
        ]
        yield (
            name,
            format_pair_count(name, relation.prior),
            f"often share {', '.join(shared_fields)}" if shared_fields else "",
        )


def _iter_rule_rows(match_model: MatchModel) -> Iterator[tuple[str, ...]]:
    yield "keys", "pairs", "skewed blocks"
    for rule in sorted(match_model.rules, key=lambda rule: -rule.pairs):
        yield " + ".join(rule.keys), f"{rule.pairs:,}", _describe_skew(rule)


def _describe_skew(rule: BlockingRule) -> str:
    notes = []
    if rule.split_by:
        notes.append(f"{len(rule.oversized):,} split by {rule.split_by}")
    if rule.skipped_block_count:
        notes.append(f"{rule.skipped_block_count:,} skipped")
    if rule.skipped_records:
        notes.append(f"{format_count(rule.skipped_records, 'record')} left to the other rules")
    return ", ".join(notes)
