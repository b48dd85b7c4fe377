"""The table contracts of each stage's result. Imports pandera, which is slow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandera.polars as pa
import polars as pl

from idr_platform.core.schemas import golden, match, stages
from idr_platform.core.schemas.validation import find_violations
from idr_platform.pipeline.stage_reports import ContractResult, Stage, StageResult


@dataclass(frozen=True)
class Contract:
    """The schema that one frame of a stage result must satisfy."""

    name: str
    model: type[pa.DataFrameModel]
    get_frame: Callable[[Any], pl.DataFrame]  # takes the stage result


# The first contract of a stage describes its main frame.
CONTRACTS = {
    Stage.INGEST: [Contract("records", stages.NewRecords, lambda result: result.records)],
    Stage.LOAD_SCOPE: [Contract("records", stages.Records, lambda result: result.records)],
    Stage.NORMALISE: [Contract("signatures", stages.Signatures, lambda result: result.signatures)],
    Stage.LINK: [Contract("links", stages.SignatureLinks, lambda result: result.links)],
    Stage.CONNECT: [Contract("table", stages.Components, lambda result: result.table)],
    Stage.GUARD: [Contract("conflicts", stages.Conflicts, lambda result: result.conflicts)],
    Stage.MATCH: [Contract("guesses", match.ProbabilisticMatches, lambda result: result.matches)],
    Stage.ASSIGN_IDS: [
        Contract("table", stages.KeyringRecords, lambda result: result.table),
        Contract("profiles", stages.ProfileIds, lambda result: result.profiles),
    ],
    Stage.BUILD_GOLDEN_RECORDS: [Contract("table", golden.GoldenRecord, lambda result: result.table)],
}


def validate_result(stage: Stage, result: StageResult) -> list[ContractResult]:
    """Validate `result` against every contract of `stage`."""
    results = []
    for contract in CONTRACTS.get(stage, []):
        frame = contract.get_frame(result)
        violations = find_violations(contract.model, frame)
        results.append(ContractResult(contract.name, frame.height, dict(frame.schema), violations))
    return results
