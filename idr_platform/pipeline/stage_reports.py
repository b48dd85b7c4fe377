"""The stages of a run, and what the executor reports about each one."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from itertools import groupby

import polars as pl


class Stage(StrEnum):
    """The stages in execution order. A value names the stage's result in logs, errors and Dagster."""

    INGEST = "ingested"
    SELECT_COMPONENTS = "affected_components"
    LOAD_SCOPE = "scope"
    NORMALISE = "normalised"
    LINK = "links"
    CONNECT = "components"
    GUARD = "observed_profiles"
    SCORE_PAIRS = "scored_pairs"
    MATCH = "guesses"
    ASSIGN_IDS = "keyring"
    BUILD_GOLDEN_RECORDS = "golden_record"
    BUILD_TABLES = "tables"
    RESOLVE_PARTITIONS = "partitions"  # only in a partitioned run, where it contains the stages above
    WRITE_SNAPSHOT = "candidate_snapshot"
    EVALUATE_GATE = "gate_verdict"
    PUBLISH = "published_snapshot"


class StageResult:
    """The base class of what a stage returns."""

    @property
    def counts(self) -> dict[str, int]:
        """Figures for the stage's report. They are additive across partitions, and never personal."""
        return {}


@dataclass(frozen=True)
class ContractResult:
    """The outcome of validating one frame of a stage result."""

    name: str
    row_count: int
    schema: Mapping[str, pl.DataType]
    violations: list[str]  # the failed columns and rules, without values


@dataclass(frozen=True)
class StageReport:
    """A finished stage. It holds no rows, so an observer may keep it."""

    stage: Stage
    seconds: float  # of the stage function alone; in a partitioned run, the sum over its tasks
    counts: dict[str, int]
    contracts: list[ContractResult]


type StageObserver = Callable[[StageReport], object]


def merge_reports(reports: Iterable[StageReport]) -> list[StageReport]:
    """Combine the reports of the tasks of a partitioned run into one per stage, in execution order."""
    ordered = sorted(reports, key=lambda report: list(Stage).index(report.stage))
    merged = []
    for stage, group in groupby(ordered, key=lambda report: report.stage):
        tasks = list(group)
        contracts = [
            _merge_contract_results(each) for each in zip(*(t.contracts for t in tasks), strict=True)
        ]
        seconds = sum(task.seconds for task in tasks)
        merged.append(StageReport(stage, seconds, sum_counts(*(task.counts for task in tasks)), contracts))
    return merged


def sum_counts(*counts: Mapping[str, int]) -> dict[str, int]:
    """Return the total of each key in `counts`, omitting totals of zero."""
    totals: dict[str, int] = {}
    for each in counts:
        for name, count in each.items():
            totals[name] = totals.get(name, 0) + count
    return {name: total for name, total in totals.items() if total}


def _merge_contract_results(results: tuple[ContractResult, ...]) -> ContractResult:
    return ContractResult(
        name=results[0].name,
        row_count=sum(result.row_count for result in results),
        schema={name: dtype for result in results for name, dtype in result.schema.items()},
        violations=sorted({violation for result in results for violation in result.violations}),
    )
