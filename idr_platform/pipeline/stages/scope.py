"""Loads the scope of a run: its new evidence, and the stored evidence of the affected components."""

from dataclasses import dataclass, replace

import polars as pl

from idr_platform.pipeline.model_selection import SelectedModel
from idr_platform.pipeline.plan import Plan
from idr_platform.pipeline.record_changes import COMPARED_COLUMNS
from idr_platform.pipeline.stage_reports import StageResult
from idr_platform.pipeline.stages.affected_components import AffectedComponents, build_retracted_predicate
from idr_platform.pipeline.stages.ingest import IngestResult
from idr_platform.sources.evidence import Evidence
from idr_platform.sources.record_versions import RecordStatus, assign_record_status
from idr_platform.sources.signature_accumulator import EMPTY_EVIDENCE, combine_evidence
from idr_platform.sources.stored_evidence import read_evidence
from idr_platform.store.row_selection import is_in_series


@dataclass(frozen=True)
class PartitionContext:
    """The values that the partitions of a run must agree on, because they cannot see each other."""

    first_number: int  # of this partition's component, signature and serial numbers
    salt: int
    model: SelectedModel


@dataclass(frozen=True)
class Scope(StageResult):
    """Evidence that can be resolved independently of the rest of the store."""

    affected: AffectedComponents
    ingested: IngestResult  # without its evidence, which would otherwise be in memory twice
    records: pl.DataFrame  # see the Records schema
    signatures: pl.DataFrame  # raw values, indexed by the `signature` column of `records`
    duplicate_versions: pl.DataFrame  # row and other: indices of `records` that have the same record key
    partition: PartitionContext | None = None
    # The COMPARED_COLUMNS of the stored records of an incremental run, so that they are read only once.
    stored_records: pl.DataFrame | None = None


def load_scope(plan: Plan, affected: AffectedComponents, ingested: IngestResult) -> Scope:
    """Combine the new evidence with the stored evidence of the `affected` components."""
    evidence, stored_records = [ingested.evidence], None
    if plan.base:
        stored = read_evidence(plan.base, affected.predicate, is_whole=True)
        evidence.insert(0, replace(stored, records=mark_removed(stored.records, ingested.removed)))
        stored_records = None if affected.is_full else stored.records.select(COMPARED_COLUMNS)
    # A record that a decision names is stored with a signature of its own, which an undo must merge again.
    combined = combine_evidence(evidence, plan.settings.event_sources, has_duplicates=plan.has_new_decisions)
    scope = build_scope(plan, affected, ingested, combined)
    return replace(scope, stored_records=stored_records)


def build_scope(
    plan: Plan,
    affected: AffectedComponents,
    ingested: IngestResult,
    evidence: Evidence,
    partition: PartitionContext | None = None,
) -> Scope:
    """Set the status of each record in `evidence`, so that a record key has at most one current record."""
    loads = ingested.loads.values()
    unlisted_sources = {load.source for load in loads} - set(plan.settings.sources)
    is_retracted = build_retracted_predicate(plan.decisions, ingested, unlisted_sources)
    records, duplicate_versions = assign_record_status(
        evidence, is_retracted, {load.number: load.file for load in loads}
    )
    ingested = replace(ingested, evidence=EMPTY_EVIDENCE)
    return Scope(affected, ingested, records, evidence.signatures, duplicate_versions, partition)


def mark_removed(records: pl.DataFrame, removed: pl.DataFrame) -> pl.DataFrame:
    """Set the `status` of the `records` that have the load and record_id of a row in `removed`."""
    if removed.is_empty():
        return records
    is_removed = pl.any_horizontal(
        (pl.col("load") == load_number) & is_in_series("record_id", rows["record_id"])
        for (load_number,), rows in removed.partition_by("load", as_dict=True).items()
    )
    status = pl.when(is_removed).then(pl.lit(RecordStatus.REMOVED.value, pl.Categorical)).otherwise("status")
    return records.with_columns(status=status)
