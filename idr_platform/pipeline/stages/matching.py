"""The stages that score candidate pairs and merge probabilistic matches."""

from dataclasses import dataclass

import polars as pl

from idr_platform.core.factorisation import IntArray, to_nullable_series, to_signed_array
from idr_platform.pipeline.model_selection import SelectedModel, select_model
from idr_platform.pipeline.plan import Plan
from idr_platform.pipeline.stage_reports import StageResult
from idr_platform.pipeline.stages.deterministic import GuardResult, LinkResult, NormaliseResult
from idr_platform.pipeline.stages.scope import Scope
from idr_platform.pipeline.training_labels import (
    build_labelled_pairs,
    read_pair_labels,
    select_labelled_records,
)
from idr_platform.resolution.match.devices.attachment import attach_devices
from idr_platform.resolution.match.features import Features
from idr_platform.resolution.match.match_records import select_match_records
from idr_platform.resolution.match.merge import merge_probabilistic_matches
from idr_platform.resolution.match.model import MatchModel
from idr_platform.resolution.match.pairs import score_pairs
from idr_platform.resolution.match.supervision import LabelledPairs


@dataclass(frozen=True)
class ScoredPairs(StageResult):
    """The candidate pairs of a scope, with the model that scored them."""

    features: Features
    selected: SelectedModel
    pairs: pl.DataFrame  # left and right signatures, probability and weights

    @property
    def counts(self) -> dict[str, int]:
        return {"match_records": len(self.features), "pairs": self.pairs.height}


@dataclass(frozen=True)
class MatchResult(StageResult):
    """The final clusters of a scope, and the outcome of each probabilistic match."""

    groups: IntArray  # the cluster of each signature, or -1 for none
    matches: pl.DataFrame  # see the ProbabilisticMatches schema
    match_records: pl.DataFrame  # the signature and compared columns of each record that can match
    selected: SelectedModel

    @property
    def counts(self) -> dict[str, int]:
        return dict(self.matches["status"].value_counts().rows())


def score_candidate_pairs(
    plan: Plan, scope: Scope, normalised: NormaliseResult, links: LinkResult
) -> ScoredPairs:
    """Score the pairs of records that may be one person, with the stored model or a newly trained one."""
    features, affected = (
        Features(select_match_records(links.trusted_signatures, plan.settings)),
        scope.affected,
    )

    def load_labels() -> LabelledPairs | None:
        labels = read_pair_labels(plan)
        return build_labelled_pairs(
            labels, select_labelled_records(labels, normalised.records, features.match_records)
        )

    if scope.partition:
        selected = scope.partition.model
    else:
        selected = select_model(
            plan, features, load_labels, is_full=affected.is_full, retrain=affected.retrain
        )
    return ScoredPairs(features, selected, _score_candidates(plan, features, selected.model))


def merge_matches(
    plan: Plan, normalised: NormaliseResult, links: LinkResult, guarded: GuardResult, scored: ScoredPairs
) -> MatchResult:
    """Merge the deterministic clusters that the `scored` pairs match, where the guards allow it."""
    matching = plan.settings.matching
    merged = merge_probabilistic_matches(
        links.trusted_signatures,
        to_nullable_series(guarded.assignment.groups),
        scored.pairs,
        normalised.cannot_link,
        plan.settings,
        match_records=scored.features,
        model=scored.selected.model,
    )
    groups, matches = to_signed_array(merged.groups), merged.probabilistic_matches
    if matching.enabled and matching.devices.enabled:
        groups, matches = attach_devices(
            normalised.records,
            guarded.assignment.events,
            groups,
            guarded.anonymous,
            normalised.signatures["age"].to_numpy(),
            matches,
            matching.devices,
        )
    return MatchResult(groups, matches, scored.features.match_records, scored.selected)


def _score_candidates(plan: Plan, features: Features, model: MatchModel) -> pl.DataFrame:
    """Score the pairs from the model's blocking rules and, if it is enabled, from semantic search."""
    settings, semantic = plan.settings, plan.settings.matching.semantic
    if not (settings.matching.enabled and semantic.enabled):
        return score_pairs(features, model, settings)
    # Imported here because they need an optional dependency.
    from idr_platform.resolution.match.semantic.candidates import propose_pairs
    from idr_platform.resolution.match.semantic.encoder import Encoder

    encoder = Encoder(semantic, plan.project.root)
    proposed = propose_pairs(features.match_records, encoder.encode, semantic.neighbours)
    blocking_model = model.model_copy(update={"rules": []}) if semantic.alone else model
    return score_pairs(features, blocking_model, settings, proposed)
