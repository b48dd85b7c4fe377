"""The metrics and check results that the gate stores with a snapshot. They contain no personal values.

An alias is the key under which a field is persisted.
"""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from itertools import accumulate
from typing import Annotated

from pydantic import Field


@dataclass(frozen=True)
class SourceDelivery:
    """The history of when a source delivered new rows."""

    last_time: Annotated[str, Field(alias="last")]  # ISO 8601
    day_count: Annotated[int, Field(alias="days")]  # distinct days with a delivery
    max_gap_hours: Annotated[float, Field(alias="gap")]


@dataclass(frozen=True)
class RunMetrics:
    """The metrics by which runs are compared.

    Anonymous profiles are excluded, because they are created and merged continuously in normal operation.
    """

    snapshot: int
    since: int  # the oldest snapshot that this one may be compared with
    sizes: list[tuple[int, int]]  # (profile size, profile count), by ascending size
    revenue: float = 0  # summed over all currencies, because only its ratio between runs is used
    ceiling_refusals: int = 0
    device_degree: int = 0
    changed_ids: int = 0  # by the run that created the snapshot
    rows: int = 0
    quarantined: int = 0
    sources: list[str] = field(default_factory=list)
    deliveries: dict[str, SourceDelivery] = field(default_factory=dict)  # by source

    @property
    def profile_count(self) -> int:
        return sum(count for _, count in self.sizes)

    @property
    def total_size(self) -> int:
        """The sum of the profile sizes. New evidence increases it, and a merge does not."""
        return sum(size * count for size, count in self.sizes)

    @property
    def max_size(self) -> int:
        return self.sizes[-1][0] if self.sizes else 0

    def get_percentile(self, fraction: float) -> int:
        """Return the smallest size that `fraction` of the profiles do not exceed, or 0 without profiles."""
        rank = fraction * self.profile_count
        cumulative_counts = accumulate(count for _, count in self.sizes)
        sizes = zip(self.sizes, cumulative_counts, strict=True)
        return next((size for (size, _), cumulative_count in sizes if cumulative_count >= rank), 0)

    def build_histogram(self) -> dict[str, int]:
        """Return the profile count of each size bucket: 1, 2, 3-4, 5-8 and so on."""
        buckets: dict[str, int] = {}
        for size, count in self.sizes:
            upper_bound = 2 ** (size - 1).bit_length()
            label = f"{upper_bound // 2 + 1}-{upper_bound}" if upper_bound > 2 else str(upper_bound)
            buckets[label] = buckets.get(label, 0) + count
        return buckets


class CheckLevel(StrEnum):
    PASS = auto()
    WARN = auto()
    HOLD = auto()


@dataclass(frozen=True)
class CheckResult:
    """The outcome of one gate check."""

    check: str
    level: CheckLevel
    summary: Annotated[str, Field(alias="moved")]  # what changed
    cause: str  # the likely cause
    metrics: Annotated[dict[str, float], Field(alias="figures")]
