"""Settings for probabilistic matching."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from idr_platform.settings.devices import Devices
from idr_platform.settings.rules import MATCH_RULE_PREFIX
from idr_platform.settings.section import Section
from idr_platform.settings.semantic import Semantic

MatchWeight = Annotated[float, Field(ge=-40, le=40)]


class Matching(Section):
    """`idr model` shows what was learned, and the names of the fields, levels and blocking keys."""

    enabled: bool = Field(True, description="If false, only deterministic links form profiles.")
    threshold: float = Field(
        0.8, gt=0, le=1, description="The minimum probability at which a pair is linked."
    )
    review_threshold: float = Field(
        0.3, gt=0, le=1, description="Pairs from this probability up to `threshold` go to the review queue."
    )
    weights: dict[str, dict[str, MatchWeight]] = Field(
        {}, description="Match weights in bits, by field and level, that replace the learned ones."
    )
    ignore: list[str] = Field(
        [], description="Fields that are not compared, such as `gender` or `field:tier`."
    )
    blocking: list[Annotated[list[str], Field(min_length=1)]] = Field(
        [], description="Blocking rules to add to the selected ones, each a list of keys."
    )
    labels: str | None = Field(
        None,
        min_length=1,
        description="A file of labelled pairs to train on, with the columns record, other_record and same.",
    )
    always: list[Annotated[list[str], Field(min_length=1)]] = Field(
        [], description="Lists of blocking keys whose exact agreement is a deterministic link."
    )
    devices: Devices = Field(Devices(), description="Attaching anonymous devices to profiles.")
    semantic: Semantic = Field(Semantic(), description="Candidates from an embedding model.")

    @property
    def always_rules(self) -> dict[str, list[str]]:
        """The rules of `always`, by the identifier type of their links."""
        return {f"{MATCH_RULE_PREFIX}{number}": keys for number, keys in enumerate(self.always, start=1)}

    @property
    def whole_store_matchers(self) -> list[str]:
        """The enabled matchers whose results any stored record can change, and that need a full run."""
        return [name for name in ("devices", "semantic") if self.enabled and getattr(self, name).enabled]

    @property
    def min_probability(self) -> float:
        """The lowest probability at which a scored pair is kept."""
        return min(self.threshold, self.review_threshold)

    @model_validator(mode="after")
    def _check_threshold_order(self) -> Self:
        if "review_threshold" in self.model_fields_set and self.review_threshold > self.threshold:
            raise ValueError("review_threshold: must not be above `threshold`")
        return self
