"""Recommends `matching.threshold` by resolving the labelled records again at each of several thresholds."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime

import polars as pl

from idr_platform.errors import IdrError
from idr_platform.pipeline.plan import Plan, compute_settings_fingerprints
from idr_platform.pipeline.stages.affected_components import AffectedComponents
from idr_platform.pipeline.stages.deterministic import (
    connect_signatures,
    guard_components,
    link_signatures,
    normalise_scope,
)
from idr_platform.pipeline.stages.ingest import read_inputs
from idr_platform.pipeline.stages.matching import merge_matches, score_candidate_pairs
from idr_platform.pipeline.stages.profiles import build_keyring
from idr_platform.pipeline.stages.scope import load_scope
from idr_platform.queries.evaluation.report_types import ThresholdReport, ThresholdScore
from idr_platform.queries.evaluation.scores import PairCounts, build_contingency_table, count_pairs
from idr_platform.resolution.guard.shared_values import SHARED_COLUMNS
from idr_platform.settings import Project
from idr_platform.sources.label_files import REF
from idr_platform.store.active_decisions import ActiveDecisions, load_active_decisions
from idr_platform.store.row_selection import is_in_series
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table

THRESHOLDS = (0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999, 0.9999)

type PairCounter = Callable[[pl.DataFrame], PairCounts]  # takes the columns record and profile


def recommend_from_entities(
    project: Project, snapshot: Snapshot, labelled: pl.DataFrame, precision: float
) -> ThresholdReport:
    """Recommend a threshold for a pairwise `precision`. `labelled` has source, record_id and entity_id."""
    entities = labelled.select("entity_id", record=REF)

    def count_entity_pairs(profiles: pl.DataFrame) -> PairCounts:
        return count_pairs(build_contingency_table(entities.join(profiles, on="record")))

    min_threshold = project.settings.matching.min_probability
    return _recommend_threshold(
        project, snapshot, entities["record"], count_entity_pairs, precision, min_threshold
    )


def recommend_from_sample(
    project: Project, snapshot: Snapshot, merges: pl.DataFrame, precision: float
) -> ThresholdReport:
    """Recommend a threshold from a uniform sample of the merged pairs: record, other_record and same.

    The sample says nothing about pairs that a lower threshold would merge, so none is tried. Recall is the
    fraction of today's correct merges that remain.
    """
    if merges.is_empty():
        raise IdrError("--precision needs labelled pairs of the kind `merge`, and the file has none.")

    def count_sampled_pairs(profiles: pl.DataFrame) -> PairCounts:
        pairs = merges.join(profiles, on="record").join(
            profiles.select(pl.all().name.prefix("other_")), on="other_record"
        )
        is_merged, is_same = pairs["profile"] == pairs["other_profile"], pairs["same"]
        masks = (is_merged & is_same, is_merged & ~is_same, ~is_merged & is_same)
        return PairCounts(*(int(mask.sum()) for mask in masks))

    names = pl.concat([merges["record"], merges["other_record"]])
    min_threshold = project.settings.matching.threshold
    return _recommend_threshold(project, snapshot, names, count_sampled_pairs, precision, min_threshold)


def _recommend_threshold(
    project: Project,
    snapshot: Snapshot,
    record_names: pl.Series,
    count_labelled_pairs: PairCounter,
    precision: float,
    min_threshold: float,
) -> ThresholdReport:
    """Choose the highest recall that reaches `precision`, and among equals the nearest threshold."""
    current = project.settings.matching.threshold
    thresholds = sorted(value for value in {*THRESHOLDS, current} if value >= min_threshold)
    scores: list[ThresholdScore] = []
    for threshold, profiles in _resolve_at_thresholds(project, snapshot, record_names, thresholds):
        counts = count_labelled_pairs(profiles)
        score = counts.score
        scores.append(
            {
                "threshold": threshold,
                "precision": score.precision,
                "recall": score.recall,
                "pairs": counts.right + counts.false,
            }
        )
    best = max(
        (score for score in scores if (score["precision"] or 0) >= precision),
        key=lambda score: (score["recall"], -abs(score["threshold"] - current)),
        default=None,
    )
    return {
        "precision": precision,
        "current": current,
        "recommended": best["threshold"] if best else None,
        "scores": scores,
    }


def _resolve_at_thresholds(
    project: Project, snapshot: Snapshot, record_names: pl.Series, thresholds: list[float]
) -> Iterator[tuple[float, pl.DataFrame]]:
    """Yield each threshold with the columns record and profile, for the components of `record_names`.

    Pairs are scored once, with the stored model. A record without a profile is a profile of its own.
    """
    settings = project.settings
    if not settings.matching.enabled:
        raise IdrError("--precision needs matching, but `matching.enabled` is false.")
    if compute_settings_fingerprints(project) != snapshot.state.settings_fingerprints:
        raise IdrError("The settings have changed since the snapshot was published. Run `idr run` first.")
    decisions, _, last_decision = load_active_decisions(project.directory, snapshot.state.last_decision)
    plan = Plan(
        project=project,
        base=snapshot,
        snapshot_number=snapshot.number + 1,
        started_at=datetime.now(UTC),
        source_inputs=[],
        decisions=decisions,
        changed_decisions=ActiveDecisions(),
        last_decision=last_decision,
        full_run_reason=None,
        retrain=False,
    )
    stored = snapshot.scan_table(Table.RECORDS).select("component", record=REF)
    if not settings.matching.whole_store_matchers:
        stored = stored.filter(is_in_series("record", record_names))
    affected = AffectedComponents(
        "the labelled records are evaluated",
        stored.select(pl.col("component").unique()).collect().to_series(),
        snapshot.scan_table(Table.SHARED_VALUES).select(*SHARED_COLUMNS).collect(),
    )
    scope = load_scope(plan, affected, read_inputs(plan, []))
    normalised = normalise_scope(plan, scope)
    links = link_signatures(plan, scope, normalised)
    guarded = guard_components(plan, normalised, links, connect_signatures(plan, normalised, links))
    scored = score_candidate_pairs(plan, scope, normalised, links)
    for threshold in thresholds:
        matching = settings.matching.model_copy(update={"threshold": threshold})
        trial = replace(
            plan, project=replace(project, settings=settings.model_copy(update={"matching": matching}))
        )
        matched = merge_matches(trial, normalised, links, guarded, scored)
        records = build_keyring(trial, scope, normalised, guarded, matched).records
        yield (
            threshold,
            records.filter(pl.col("status").is_null()).select(
                record=REF, profile=pl.coalesce("profile_id", REF)
            ),
        )
