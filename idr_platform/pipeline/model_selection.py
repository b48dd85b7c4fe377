"""Decides whether a run uses the stored matching model or trains a new one."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from idr_platform.pipeline.plan import Plan
from idr_platform.pipeline.stored_model import read_model
from idr_platform.resolution.match.features import Features
from idr_platform.resolution.match.model import MatchModel
from idr_platform.resolution.match.pairs import has_oversized_block
from idr_platform.resolution.match.supervision import LabelledPairs
from idr_platform.resolution.match.training import train_model
from idr_platform.store.state import MatchingState

# The model is retrained when the match records exceed FACTOR * (its training size) + MARGIN.
RETRAIN_GROWTH_FACTOR = 2
RETRAIN_GROWTH_MARGIN = 200


@dataclass(frozen=True)
class SelectedModel:
    """A matching model and its provenance."""

    model: MatchModel
    state: MatchingState


def select_model(
    plan: Plan,
    features: Features,
    load_labels: Callable[[], LabelledPairs | None],
    *,
    is_full: bool,
    retrain: bool,
) -> SelectedModel:
    """Return the stored model, or train one on `features` and the result of `load_labels`.

    Trains if `retrain` is set, if no model is stored, or if a full run has outgrown the stored model.
    """
    model = None if retrain else read_model(plan.base)
    if model and not (
        is_full and (_exceeds_training_size(len(features), model) or has_oversized_block(features, model))
    ):
        return SelectedModel(model, plan.state.matching)
    model = train_model(features, plan.settings, load_labels())
    state = MatchingState(
        model_version=plan.state.matching.model_version + 1,
        trained_in_snapshot=plan.snapshot_number,
        trained_on=model.trained_on,
        skipped_blocks=sum(rule.skipped_block_count for rule in model.rules),
    )
    return SelectedModel(model, state)


def find_retrain_reason(model: MatchModel | None, changed: pl.DataFrame, stored: pl.LazyFrame) -> str | None:
    """Return why `model` cannot score the `changed` match records against the `stored` ones, if it cannot."""
    stored_count = stored.select(pl.len()).collect().item()
    if model is None or _exceeds_training_size(stored_count + changed.height, model):
        return "the data has outgrown the matching model"
    if has_oversized_block(changed, model):
        return "the new records make a block of the matching model too large"
    return None


def _exceeds_training_size(match_record_count: int, model: MatchModel) -> bool:
    return match_record_count > RETRAIN_GROWTH_FACTOR * model.trained_on + RETRAIN_GROWTH_MARGIN
