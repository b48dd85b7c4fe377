"""Rows that may belong to a data subject. They are neither disclosed nor deleted unless they are selected."""

from dataclasses import dataclass

import polars as pl

from idr_platform.pipeline.suppression.payload_search import CandidateReason
from idr_platform.privacy.stored_payloads import RECEIVED_FILE
from idr_platform.sources.input_names import RECEIVED

# A received payload that is also in quarantine is one candidate.
_FILE_LABEL = pl.when(pl.col("file").str.starts_with(RECEIVED)).then(pl.lit(RECEIVED_FILE)).otherwise("file")
PAYLOAD_CANDIDATE_ID = pl.format("{}/{}:{}", "source", _FILE_LABEL, "line").alias("id")
RECORD_CANDIDATE_ID = pl.format("{}/{}", "source", "record_id").alias("id")


@dataclass(frozen=True)
class Candidate:
    """The location of a row, without its content."""

    id: str  # `source/file:line` for a payload, or `source/record_id` for a record
    source: str
    file: str
    line: int | None  # None for a record
    reason: CandidateReason


def list_candidates(payloads: pl.DataFrame, records: pl.DataFrame) -> list[Candidate]:
    """List `payloads` (source, file, line, candidate_reason) and `records` (source, record_id, file)."""
    payload_rows = payloads.select(
        PAYLOAD_CANDIDATE_ID, "source", _FILE_LABEL.alias("file"), "line", "candidate_reason"
    )
    record_rows = records.select(RECORD_CANDIDATE_ID, "source", "file").sort("id", "file")
    return [
        *(
            Candidate(candidate_id, source, file, line, CandidateReason(reason))
            for candidate_id, source, file, line, reason in payload_rows.unique("id")
            .sort("source", "file", "line")
            .iter_rows()
        ),
        *(
            Candidate(candidate_id, source, file, None, CandidateReason.RETRACTED)
            for candidate_id, source, file in record_rows.unique(
                "id", keep="last", maintain_order=True
            ).iter_rows()
        ),
    ]
