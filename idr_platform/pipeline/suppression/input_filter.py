"""Drops the rows of erased data subjects from input that is being read."""

from typing import NamedTuple

import polars as pl

from idr_platform.settings import Project
from idr_platform.sources.evidence import Evidence
from idr_platform.sources.signature_accumulator import accumulate_evidence
from idr_platform.store.erasure_log import read_erasure_log


class FilteredInput(NamedTuple):
    evidence: Evidence
    quarantine: pl.DataFrame
    erased_count: int  # the number of records that were dropped


def drop_erased_rows(
    project: Project, evidence: Evidence, quarantine: pl.DataFrame, source: str
) -> FilteredInput:
    """Drop erased subjects' records from `evidence`, and redact their payloads in `quarantine`.

    Both come from the source named `source`. `quarantine` has the column payload and optionally record_id.
    """
    if not (erasures := read_erasure_log(project.directory)):
        return FilteredInput(evidence, quarantine, 0)
    # Imported here because most stores have no erasures.
    from idr_platform.pipeline.suppression.matcher import SuppressionMatcher
    from idr_platform.pipeline.suppression.payload_search import redact_payloads

    matcher = SuppressionMatcher.from_erasures(project, erasures)
    evidence = accumulate_evidence([evidence], project.settings.event_sources)
    records = evidence.records
    is_erased = matcher.match_records(
        records, matcher.match_signatures(evidence.signatures)[records["signature"]]
    )
    retained = records.filter(~is_erased)
    used_signatures = retained["signature"].unique().sort()
    renumbered = retained.with_columns(signature=used_signatures.search_sorted(retained["signature"]))
    return FilteredInput(
        Evidence(renumbered, evidence.signatures[used_signatures]),
        redact_payloads(matcher, quarantine.with_columns(source=pl.lit(source))).select(quarantine.columns),
        int(is_erased.sum()),
    )
