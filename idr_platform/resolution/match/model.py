"""The matching model, which determines whether two records are compared and what they score.

It contains no personal value. Terms and blocks are listed by hash, and only if many people have them. The
JSON keys are stored in snapshots, so they must not change.
"""

import math
from typing import Self

from pydantic import BaseModel, ConfigDict, Field

from idr_platform.errors import IdrError
from idr_platform.resolution.match.comparison_levels import get_levels
from idr_platform.settings.matching import Matching


class FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True)


class LevelParameters(FrozenModel):
    """The probability of a comparison level among matches (m) and among unrelated pairs (u)."""

    m_probability: float = Field(validation_alias="same", serialization_alias="same")
    u_probability: float = Field(validation_alias="strangers", serialization_alias="strangers")

    @property
    def match_weight(self) -> float:
        return math.log2(self.m_probability / self.u_probability)


class Relation(FrozenModel):
    """A latent class of pairs that are related but are not one person, such as members of a household."""

    prior: float  # the odds of this class against unrelated, for a random pair
    sharing: dict[str, float]  # by field, the probability that the pair agrees as a match would


class TermFrequencies(FrozenModel):
    """The probability that an unrelated record has a given value in one column."""

    typical: float  # the mean over all records
    rare: float  # for every value that is not listed
    hashes: list[int] = []  # of the listed values, sorted
    probabilities: list[float] = Field(default=[], validation_alias="chances", serialization_alias="chances")


class BlockingRule(FrozenModel):
    """Records that agree on all `keys` are compared."""

    keys: tuple[str, ...]
    pairs: int = 0  # the number of candidate pairs in the training data
    split_by: str | None = None  # an additional key that must agree in the oversized blocks
    oversized: list[int] = []  # sorted block labels
    skipped: list[int] = []  # sorted labels of the blocks that are still too large after the split
    skipped_records: int = 0  # the number of training records in skipped blocks

    @property
    def skipped_block_count(self) -> int:
        return len(self.skipped if self.split_by else self.oversized)


class MatchModel(FrozenModel):
    """The parameters and blocking rules from one training run."""

    trained_on: int  # the number of match records
    prior: float  # the odds of a match against unrelated, for a random pair
    fields: dict[str, dict[str, LevelParameters]]  # by field and level name
    seen: list[str] = []  # the fields with values in the training data; the others keep their defaults
    follows: dict[str, list[str]] = {}  # a field has no weight where one of these other fields agrees
    relations: dict[str, Relation]
    frequencies: dict[str, TermFrequencies]
    rules: list[BlockingRule]
    blocking_recall: float | None = None  # the estimated fraction of matches that `rules` compare
    label_count: int = 0  # the labelled pairs that the weights were adjusted to

    def to_json(self) -> str:
        return self.model_dump_json()

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Parse a stored model. One from before the birth level `transposed` scores that as `typo`."""
        model = cls.model_validate_json(text)
        stored = model.fields["birth"]
        birth = {level.name: stored.get(level.name, stored["typo"]) for level in get_levels("birth")}
        return model.model_copy(update={"fields": model.fields | {"birth": birth}})

    def check_overrides(self, matching: Matching) -> None:
        """Raise IdrError if `matching.weights` names a field or level that the model lacks."""
        for field, levels in matching.weights.items():
            if field not in self.fields:
                raise IdrError(f"matching.weights.{field}: not one of {', '.join(self.fields)}.")
            for level in levels.keys() - self.fields[field].keys():
                raise IdrError(
                    f"matching.weights.{field}.{level}: not one of {', '.join(self.fields[field])}."
                )
