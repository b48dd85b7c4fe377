"""The state that the manifest stores with each snapshot. It contains no personal values.

An alias is the key under which a field is persisted.
"""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum, auto
from typing import Annotated

from pydantic import Field

from idr_platform.core.findings import Finding
from idr_platform.store.attributes import NO_ATTRIBUTES, Attributes
from idr_platform.store.run_metrics import CheckResult, RunMetrics

_NO_METRICS = RunMetrics(snapshot=0, since=0, sizes=[])


class RunMode(StrEnum):
    FULL = auto()
    INCREMENTAL = auto()
    ROLLBACK = auto()


@dataclass(frozen=True)
class LoadReading:
    """One read of an input of a `user` source that maps consent. It dates a change from yes to no."""

    version: int
    time: datetime
    purposes: list[str]  # those that `consent` mapped at that time


@dataclass(frozen=True)
class Load:
    """The latest read of one source input, such as a file."""

    number: Annotated[int, Field(alias="load")]  # the `load` column of its records
    version: int  # how many times it was read before
    source: str
    file: str
    version_token: Annotated[str, Field(alias="stamp")]  # changes when the input changes
    mapping_fingerprint: Annotated[str, Field(alias="mapping")]  # of the source's settings
    key: str | list[str] | None  # the source's key columns
    erased_count: Annotated[int, Field(alias="erased")]
    expired_count: Annotated[int, Field(alias="expired")]
    # Format 1 has no such key, and it is omitted while it is empty.
    readings: Annotated[tuple[LoadReading, ...], Field(exclude_if=lambda readings: not readings)] = ()
    is_unterminated: bool = False  # a snapshot file whose last line has no line terminator
    filtered_count: int = 0  # rows that the source's `filter` excluded
    # None if the input was read without a review of its columns, as in format 1.
    findings: tuple[Finding, ...] | None = None
    empty_columns: tuple[str, ...] | None = None  # mapped, but without a usable value; None if it had no rows


@dataclass(frozen=True)
class MatchingState:
    """The provenance of the stored matching model."""

    model_version: int = 0
    trained_in_snapshot: int = 0
    trained_on: int = 0  # the number of match records
    skipped_blocks: int = 0


@dataclass(frozen=True)
class SnapshotCounts:
    """Totals of a whole snapshot, so that reporting them reads no table."""

    records: int = 0
    profiles: int = 0
    without_profile: int = 0
    quarantined: int = 0
    sizes: dict[str, int] = field(default_factory=dict)  # profile count by size
    refusals: dict[str, int] = field(default_factory=dict)  # by reason
    revenue: dict[str, float] = field(default_factory=dict)  # by currency


@dataclass(frozen=True, kw_only=True)
class SnapshotState:
    """What the next run needs to know about a snapshot, and what reports show about its run."""

    salt: int  # maps serial numbers to profile ids
    next_serial: int  # profile ids below this serial number have been issued
    next_number: int  # the first unused signature and component number
    matching: MatchingState
    unusable_counts: Annotated[dict[str, int], Field(alias="unusable")]  # values, by column
    scope_record_count: Annotated[int, Field(alias="scope_records")]  # records that the run resolved
    device_degree: int
    settings_fingerprints: Annotated[dict[str, str], Field(alias="settings")]  # by section
    loads: dict[str, Load]
    last_decision: Annotated[int, Field(alias="decision")]  # the number of the last applied decision
    stored_record_count: Annotated[int, Field(alias="stored_records")]
    mode: RunMode
    reason: str  # why the run had that mode
    new_record_count: Annotated[int, Field(alias="new_records")]

    # Set after the tables are written, and by the gate.
    counts: SnapshotCounts = SnapshotCounts()
    metrics: Annotated[RunMetrics, Field(alias="shape")] = _NO_METRICS
    check_results: Annotated[list[CheckResult], Field(alias="findings")] = field(default_factory=list)
    run_context: Annotated[list[str], Field(alias="clues")] = field(default_factory=list)
    inputs_digest: Annotated[str, Field(alias="inputs")] = ""

    # Signatures that shared a component with an erased data subject. The next run resolves them again.
    pending_signatures: Annotated[list[int], Field(alias="disturbed")] = field(default_factory=list)
    # The snapshot that this one is a copy of. Format 1 omits the key unless it is set.
    rolled_back_to: Annotated[int | None, Field(exclude_if=lambda number: number is None)] = None
    # Omitted unless the settings have properties or traits.
    attributes: Annotated[Attributes, Field(exclude_if=lambda each: each == NO_ATTRIBUTES)] = NO_ATTRIBUTES


# The state before the first run. Its `salt` is a placeholder: the first run draws a random one.
EMPTY_STATE = SnapshotState(
    salt=0,
    next_serial=0,
    next_number=0,
    matching=MatchingState(),
    unusable_counts={},
    scope_record_count=0,
    device_degree=0,
    settings_fingerprints={},
    loads={},
    last_decision=0,
    stored_record_count=0,
    mode=RunMode.FULL,
    reason="",
    new_record_count=0,
)
