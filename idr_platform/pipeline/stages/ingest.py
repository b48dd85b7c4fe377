"""The first stage: reads the source inputs that are new or changed."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from idr_platform.core.columns import QUARANTINE_COLUMNS, UTC_DATETIME
from idr_platform.core.findings import Finding, intersect_empty_columns, merge_findings
from idr_platform.core.formatting import format_count
from idr_platform.errors import IdrError
from idr_platform.pipeline.consent_events import append_reading
from idr_platform.pipeline.expiry_filter import add_quarantine_times, drop_expired_rows, is_before
from idr_platform.pipeline.gate.evaluation import TruncatedInput
from idr_platform.pipeline.plan import Plan, compute_fingerprint, get_load_key, needs_review
from idr_platform.pipeline.retention_cutoff import get_retention_cutoff
from idr_platform.pipeline.stage_reports import StageResult, sum_counts
from idr_platform.pipeline.suppression.input_filter import drop_erased_rows
from idr_platform.sources.brand_filter import filter_by_brand
from idr_platform.sources.empty_columns import list_empty_columns
from idr_platform.sources.evidence import Evidence, build_evidence
from idr_platform.sources.files import is_full_snapshot
from idr_platform.sources.locations.source_file import SourceFile
from idr_platform.sources.quarantined_records import match_unreadable_rows, select_unreadable_rows
from idr_platform.sources.record_versions import find_changed_rows
from idr_platform.sources.signature_accumulator import SignatureAccumulator
from idr_platform.sources.source_inputs import SourceInput
from idr_platform.sources.stored_evidence import read_evidence
from idr_platform.sources.truncation import FileEnding, detect_file_ending
from idr_platform.store.row_selection import is_in_series
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.state import Load
from idr_platform.store.tables import Table

REMOVED_COLUMNS = {"source": pl.Categorical(), "record_id": pl.String(), "load": pl.UInt32()}
STORED_QUARANTINE_COLUMNS = {
    "load": pl.UInt32(),
    "source": pl.String(),
    "file": pl.String(),
    "record_id": pl.String(),  # set if the row was read, but the registry could not assign it
    **QUARANTINE_COLUMNS,
    "time": UTC_DATETIME,  # when the row first arrived
    "digest": pl.UInt64(),  # replaces an expired payload
}
# One input is factorised on one core while the next is decoded. Each further thread costs memory.
READER_THREAD_COUNT = 2
DEFERRED_REMOVALS = "$removals"  # the `column` of the finding that records were kept


@dataclass(frozen=True)
class InputResult:
    """The outcome of reading one source input, apart from its evidence."""

    load: Load
    removed: pl.DataFrame  # stored records that the input no longer contains: REMOVED_COLUMNS
    quarantine: pl.DataFrame  # STORED_QUARANTINE_COLUMNS
    unusable_counts: dict[str, int]
    is_reread: bool  # if so, the input's stored quarantine rows are obsolete
    truncation: TruncatedInput | None


@dataclass(frozen=True)
class IngestResult(StageResult):
    """The combined outcome of reading several source inputs."""

    loads: dict[str, Load]  # by load key, including the inputs that only earlier runs read
    evidence: Evidence
    removed: pl.DataFrame  # REMOVED_COLUMNS
    quarantine: pl.DataFrame  # STORED_QUARANTINE_COLUMNS
    reread_loads: list[int]
    truncated_inputs: list[TruncatedInput]
    unusable_counts: dict[str, int]
    record_count: int  # of new records

    @property
    def records(self) -> pl.DataFrame:
        """The source, record_id and load of every new record."""
        return self.evidence.records.select(list(REMOVED_COLUMNS))

    @property
    def counts(self) -> dict[str, int]:
        return {"removed": self.removed.height, "quarantined": self.quarantine.height}


def read_inputs(
    plan: Plan, source_inputs: list[SourceInput], thread_count: int = READER_THREAD_COUNT
) -> IngestResult:
    """Read `source_inputs`, which are inputs of `plan` or slices of them. Invalid rows go to quarantine."""
    previous_loads = plan.state.loads
    planned_keys = (get_load_key(each, plan.settings) for each in plan.source_inputs)
    load_numbers = {key: number for number, key in enumerate(dict.fromkeys([*previous_loads, *planned_keys]))}
    keys = [get_load_key(each, plan.settings) for each in source_inputs]
    accumulator = SignatureAccumulator(plan.settings.event_sources)

    def read_input(source_input: SourceInput, key: str) -> InputResult:
        try:
            return _read_input(plan, source_input, load_numbers[key], previous_loads.get(key), accumulator)
        except IdrError as error:
            raise IdrError(f"Source `{source_input.source}`: {error}") from None

    with ThreadPoolExecutor(thread_count) as pool:
        results = list(pool.map(read_input, source_inputs, keys))
    evidence = accumulator.to_evidence()
    return IngestResult(
        loads=previous_loads | {key: result.load for key, result in zip(keys, results, strict=True)},
        evidence=evidence,
        removed=pl.concat([pl.DataFrame(schema=REMOVED_COLUMNS), *(result.removed for result in results)]),
        quarantine=pl.concat(
            [pl.DataFrame(schema=STORED_QUARANTINE_COLUMNS), *(result.quarantine for result in results)]
        ),
        reread_loads=[result.load.number for result in results if result.is_reread],
        truncated_inputs=[result.truncation for result in results if result.truncation],
        unusable_counts=sum_counts(*(result.unusable_counts for result in results)),
        record_count=evidence.records.height,
    )


def _read_input(
    plan: Plan,
    source_input: SourceInput,
    load_number: int,
    previous: Load | None,
    accumulator: SignatureAccumulator,
) -> InputResult:
    """Read one input, and add its new and changed records to `accumulator`. `previous` is its last load."""
    project, source = plan.project, plan.settings.sources[source_input.source]
    fingerprint = compute_fingerprint(source)
    # A table that is read by its watermark must be read whole for its first review.
    is_remapped = previous is not None and (
        previous.mapping_fingerprint != fingerprint
        or (not source_input.is_full_read and needs_review(source_input, previous, plan.settings))
    )
    is_reread = previous is not None and (source_input.is_full_read or is_remapped)
    continued = None if is_reread else previous  # the load that this read appends to

    batch = source_input.read(previous.version_token if previous and not is_remapped else None)
    ending = FileEnding.COMPLETE
    if source.snapshot and isinstance(source_input.origin, SourceFile):
        ending = detect_file_ending(source_input.origin, source, batch.quarantine)
    if source.brand_column:
        batch = filter_by_brand(batch, project.brand, project.brands)
    rows = batch.rows.select(
        name for name in batch.rows.columns if name == "record_id" or batch.rows[name].count()
    )
    cutoff = get_retention_cutoff(project, source_input.source)
    rows = drop_expired_rows(rows, cutoff)
    expired_count = batch.rows.height - rows.height
    quarantine = pl.concat([pl.DataFrame(schema={"record_id": pl.String}), batch.quarantine], how="diagonal")

    removed_ids = [pl.Series("record_id", dtype=pl.String)]
    truncation, findings = None, list(batch.findings)
    if previous and plan.base and (is_reread or source_input.may_overlap):
        is_in_load = pl.col("load") == load_number
        filtered_ids = batch.filtered["record_id"].drop_nulls()
        read_ids = pl.concat([rows["record_id"], filtered_ids])
        predicate = is_in_load if is_reread else is_in_load & is_in_series("record_id", read_ids)
        stored = read_evidence(plan.base, predicate)
        changed_rows, missing_ids = find_changed_rows(rows, stored)
        removed_ids.append(missing_ids.filter(missing_ids.is_in(filtered_ids.implode())))
        if is_reread:
            if (
                is_full_snapshot(source, source_input.origin)
                or source.key is None
                or source.key != previous.key
            ):
                missing_ids = _exclude_expired_ids(missing_ids, stored.records, cutoff)
                if len(missing_ids) and ending.is_truncated(was_unterminated=previous.is_unterminated):
                    truncation = TruncatedInput(source_input.source, source_input.name, len(missing_ids))
                if source.key == previous.key and (source.key or not is_remapped):
                    missing_ids, deferral = _exclude_quarantined_ids(
                        missing_ids, stored, quarantine, plan.base, previous
                    )
                    findings += [deferral] if deferral else []
                removed_ids.append(missing_ids)
            removed_ids.append(quarantine["record_id"].drop_nulls())
        if is_remapped:
            # A row that was read under the old mapping must not compete with its own new version.
            removed_ids.append(rows["record_id"])
        else:
            rows = changed_rows
        if source.database:
            removed_ids.append(_find_backdated_ids(rows, stored.records))

    version = previous.version + 1 if previous else 0
    evidence = build_evidence(rows, source_input.source, load=load_number, version=version)
    evidence, quarantine, erased_count = drop_erased_rows(project, evidence, quarantine, source_input.source)
    accumulator.add_evidence(evidence)
    load = Load(
        number=load_number,
        version=version,
        source=source_input.source,
        file=source_input.name,
        version_token=source_input.version_token,
        mapping_fingerprint=fingerprint,
        key=source.key,
        is_unterminated=ending is not FileEnding.COMPLETE,
        readings=append_reading(previous, source, version, plan.started_at, batch.missing_columns),
        erased_count=erased_count + (continued.erased_count if continued else 0),
        expired_count=expired_count + (continued.expired_count if continued else 0),
        filtered_count=batch.filtered.height + (continued.filtered_count if continued else 0),
        empty_columns=intersect_empty_columns(
            [
                list_empty_columns(batch, source_input.source, plan.settings),
                continued.empty_columns if continued else None,
            ]
        ),
        findings=merge_findings([*findings, *((continued.findings or ()) if continued else ())]),
    )
    only_new = continued is not None and source_input.may_overlap
    quarantine = add_quarantine_times(quarantine, plan.base, load.source, plan.started_at, only_new=only_new)
    origin = {
        "load": pl.lit(load.number, pl.UInt32),
        "source": pl.lit(load.source),
        "file": pl.lit(load.file),
    }
    removed = pl.concat(removed_ids).to_frame().with_columns(**origin).select(list(REMOVED_COLUMNS))
    return InputResult(
        load=load,
        removed=removed.cast({"source": pl.Categorical}),
        quarantine=quarantine.with_columns(**origin).select(list(STORED_QUARANTINE_COLUMNS)),
        unusable_counts=batch.invalid_counts,
        is_reread=is_reread,
        truncation=truncation,
    )


def _exclude_expired_ids(missing_ids: pl.Series, stored: pl.DataFrame, cutoff: datetime | None) -> pl.Series:
    """Return `missing_ids` without the `stored` events (record_id, time, created) from before `cutoff`.

    Expired events that the store has retained are not read again, but they have not left the source.
    """
    if cutoff is None:
        return missing_ids
    return missing_ids.filter(~missing_ids.is_in(stored.filter(is_before(cutoff))["record_id"].implode()))


def _exclude_quarantined_ids(
    missing_ids: pl.Series, stored: Evidence, quarantine: pl.DataFrame, base: Snapshot, previous: Load
) -> tuple[pl.Series, Finding | None]:
    """Return the `missing_ids` whose rows are not in `quarantine`, and a finding if that is unknown.

    A quarantined row that mentions no missing record could be any of them, unless it was already in
    quarantine when the `previous` load still had them all.
    """
    payloads = select_unreadable_rows(quarantine)["payload"]
    if missing_ids.is_empty() or payloads.is_empty():
        return missing_ids, None
    missing = stored.to_rows().filter(pl.col("record_id").is_in(missing_ids.implode()))
    quarantined_ids, unexplained = match_unreadable_rows(missing, payloads)
    missing_ids = missing_ids.filter(~missing_ids.is_in(quarantined_ids.implode()))
    if not any(finding.column == DEFERRED_REMOVALS for finding in previous.findings or ()):
        earlier = base.scan_table(Table.QUARANTINE).filter(load=previous.number).select("payload").collect()
        unexplained = unexplained.filter(~unexplained.is_in(earlier["payload"].implode()))
    if missing_ids.is_empty() or unexplained.is_empty():
        return missing_ids, None
    message = (
        f"it lacks {format_count(len(missing_ids), 'record')}, which may be among its quarantined rows. "
        "Nothing is removed until those are corrected; see `idr export quarantine`"
    )
    return missing_ids.clear(), Finding(DEFERRED_REMOVALS, message)


def _find_backdated_ids(rows: pl.DataFrame, stored: pl.DataFrame) -> pl.Series:
    """Return the ids whose `stored` version has a later time than the version in `rows`.

    The stored version would otherwise stay current, although the database no longer contains it. Both frames
    have record_id; `time` is optional in `rows`.
    """
    new_time = pl.col("time") if "time" in rows else pl.lit(None, UTC_DATETIME)
    new_times = rows.select("record_id", new_time=new_time)
    versions = stored.select("record_id", "time").drop_nulls().join(new_times, on="record_id")
    return versions.filter((pl.col("new_time") < pl.col("time")).fill_null(True))["record_id"].unique()
