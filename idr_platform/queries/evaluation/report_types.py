"""The structures of evaluation reports. Their keys are those of `idr evaluate --json`."""

from typing import NotRequired, TypedDict


class GroupPart(TypedDict):
    """The records that one profile and one entity have in common."""

    entity_id: NotRequired[str]  # in a false merge
    profile_id: NotRequired[str | None]  # in a split
    records: int
    examples: list[str]


class GroupError(TypedDict):
    """A profile that contains several entities, or an entity that is split across profiles."""

    profile_id: NotRequired[str]  # for a false merge
    entity_id: NotRequired[str]  # for a split
    pairs: int
    part_count: int
    parts: list[GroupPart]


class CauseCount(TypedDict):
    """The false negatives that have one cause."""

    cause: str
    pairs: int
    examples: list[list[str]]


class ThresholdScore(TypedDict):
    """The pairwise accuracy on the labelled records at one threshold."""

    threshold: float
    precision: float | None
    recall: float | None
    pairs: int  # the labelled pairs that are merged, on which the precision rests


class ThresholdReport(TypedDict):
    """The threshold for a requested precision."""

    precision: float
    current: float
    recommended: float | None  # None if no threshold reaches the precision
    scores: list[ThresholdScore]


class AccuracyReport(TypedDict):
    """The accuracy of a snapshot against labelled records."""

    snapshot: int
    records: int
    labelled: int
    unknown: int
    entities: int
    profiles: int
    pairwise: dict[str, float | None]
    b_cubed: dict[str, float | None]
    pairs: dict[str, int]
    false_merges: list[GroupError]
    splits: list[GroupError]
    missed: list[CauseCount]
    missed_is_estimate: bool
    used_as: NotRequired[list[str]]  # with --against
    thresholds: NotRequired[ThresholdReport]  # with --precision


class PairSummary(TypedDict):
    """The labels of one kind of sampled pair."""

    labelled: int
    same: int
    precision: NotRequired[float | None]  # for merges
    share_same: NotRequired[float | None]  # for near misses
    interval: list[float] | None
    wrong: list[tuple[str, ...]]


class SampleReport(TypedDict):
    """The estimates from a labelled sample."""

    labelled: int
    unlabelled: int
    changed: int
    merges: PairSummary
    near_misses: PairSummary
    thresholds: NotRequired[ThresholdReport]  # with --precision


class WrittenSample(TypedDict):
    """A newly written sample file and its pair counts."""

    file: str
    merges: int
    near_misses: int
