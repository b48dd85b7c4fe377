"""Selects what a run resolves: the whole store, or the components that have an edge to a change."""

from dataclasses import dataclass

import polars as pl

from idr_platform.pipeline.edges import IDENTIFIER_KEY_COLUMNS, iter_identifier_keys, list_must_link_keys
from idr_platform.pipeline.model_selection import find_retrain_reason
from idr_platform.pipeline.plan import Plan
from idr_platform.pipeline.stage_reports import StageResult
from idr_platform.pipeline.stages.ingest import IngestResult
from idr_platform.pipeline.stored_model import read_model
from idr_platform.pipeline.stored_signatures import normalise_stored_signatures
from idr_platform.resolution.guard.blocked_values import list_link_keys, remove_blocked_values
from idr_platform.resolution.guard.shared_values import SHARED_COLUMNS
from idr_platform.resolution.link.observed import build_link_key_expression
from idr_platform.resolution.match.always_rules import add_always_rule_columns
from idr_platform.resolution.match.match_records import select_match_records
from idr_platform.resolution.match.pairs import find_neighbours
from idr_platform.settings import Settings
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS
from idr_platform.store.active_decisions import ActiveDecisions
from idr_platform.store.row_selection import (
    build_record_key_frame,
    has_record_key_in,
    is_in_series,
    read_table,
    scan_records_by_key,
)
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table

# Above both limits, looking up the affected components costs more than resolving the whole store.
MAX_NEW_RECORD_FRACTION = 0.2
MIN_RECORDS_FOR_FULL_RUN = 50_000
MAX_COMPONENT_NUMBER = 3_000_000_000  # component and signature numbers are 32-bit
MOSTLY_NEW_REASON = "much of the evidence is new"


@dataclass(frozen=True)
class AffectedComponents(StageResult):
    """The stored components that a run resolves again."""

    reason: str  # why the run is full or incremental
    components: pl.Series | None = None  # None in a full run
    known_shared: pl.DataFrame | None = None  # shared values with members outside the scope: SHARED_COLUMNS
    retrain: bool = False

    @property
    def is_full(self) -> bool:
        return self.components is None

    @property
    def predicate(self) -> pl.Expr | None:
        """A filter for the stored rows of these components, or None in a full run."""
        return None if self.components is None else is_in_series("component", self.components)

    @property
    def counts(self) -> dict[str, int]:
        return {} if self.components is None else {"components": len(self.components)}


def find_affected_components(
    plan: Plan, ingested: IngestResult, *, allow_full_run: bool = True
) -> AffectedComponents:
    """Find the stored components that the new records and decisions can change, or choose a full run.

    Without `allow_full_run`, the run is full only if `plan` itself requires that.
    """
    base, settings = plan.base, plan.settings
    if plan.full_run_reason or base is None:
        return AffectedComponents(plan.full_run_reason or "", retrain=plan.retrain)
    if allow_full_run and (reason := _find_full_run_reason(plan, ingested)):
        return AffectedComponents(reason)

    blocked_keys = _list_blocked_keys(plan.changed_decisions, settings)
    changed = pl.concat(
        [_find_changed_records(plan, base, ingested), _find_members(base, blocked_keys, settings)]
    )
    signatures, is_new = _collect_changed_signatures(plan, base, ingested, changed["signature"])

    components = [changed["component"]]
    match_records = _select_match_records(signatures, settings)
    if match_records.height:
        model, stored_match_records = read_model(base), base.scan_table(Table.MATCH_RECORDS)
        if allow_full_run and (reason := find_retrain_reason(model, match_records, stored_match_records)):
            return AffectedComponents(reason, retrain=True)
        if model:
            neighbours = find_neighbours(
                match_records, stored_match_records.drop("signature"), model, settings
            )
            components.append(neighbours["component"])

    shared_values = read_table(base, Table.SHARED_VALUES, SHARED_COLUMNS)
    followed_keys = _select_followed_keys(signatures, is_new, shared_values, settings)
    components.append(_find_members(base, followed_keys, settings)["component"])
    # A merge or split changes no evidence, so it affects only the components of the records that it names.
    decided_records = scan_records_by_key(base, build_record_key_frame(plan.changed_decisions.paired_records))
    components.append(decided_records.select("component").collect().to_series())

    known_shared = shared_values.join(
        pl.concat([followed_keys, blocked_keys]), on=["type", "key"], how="anti"
    )
    return AffectedComponents(_describe_changes(plan, ingested), pl.concat(components).unique(), known_shared)


def build_retracted_predicate(
    decisions: ActiveDecisions, ingested: IngestResult, unlisted_sources: set[str]
) -> pl.Expr | None:
    """Return a filter for records that `decisions` retract or that come from `unlisted_sources`.

    It reads the columns load, source and record_id. Returns None if no record can match.
    """
    retracted_files = set(decisions.retracted_files)
    load_numbers = [
        load.number
        for load in ingested.loads.values()
        if load.source in unlisted_sources
        or {(load.source, None), (load.source, load.file)} & retracted_files
    ]
    if not load_numbers and not decisions.retracted_records:
        return None
    retracted_records = build_record_key_frame(decisions.retracted_records)
    return pl.col("load").is_in(load_numbers) | has_record_key_in(retracted_records)


def _find_full_run_reason(plan: Plan, ingested: IngestResult) -> str | None:
    if plan.state.next_number > MAX_COMPONENT_NUMBER:
        return "the stored components must be renumbered"
    if matchers := plan.settings.matching.whole_store_matchers:
        return f"matching.{matchers[0]} is on, and any new record can change its matches"
    limit = max(MIN_RECORDS_FOR_FULL_RUN, MAX_NEW_RECORD_FRACTION * plan.state.stored_record_count)
    return MOSTLY_NEW_REASON if ingested.record_count + ingested.removed.height > limit else None


def _list_blocked_keys(decisions: ActiveDecisions, settings: Settings) -> pl.DataFrame:
    """Return the type and key of each identifier value that `decisions` block."""
    identifiers = (entry.partition(":") for entry in decisions.blocked)
    rows = [
        (type_name, key)
        for type_name, _, value in identifiers
        if type_name in settings.types
        for key in list_link_keys(type_name, value, settings)
    ]
    return pl.DataFrame(rows, {"type": pl.Categorical, "key": pl.String}, orient="row")


def _find_changed_records(plan: Plan, base: Snapshot, ingested: IngestResult) -> pl.DataFrame:
    """Return the component and signature of each stored record whose status or edges can change.

    These are other versions of new or removed records, their must-link partners, retracted records, and the
    records that shared a component with an erased data subject.
    """
    changed_decisions, pending_signatures = plan.changed_decisions, base.state.pending_signatures
    record_keys = pl.concat(
        [rows.select(RECORD_KEY_COLUMNS) for rows in (ingested.records, ingested.removed)]
    )
    related_keys = [build_record_key_frame(changed_decisions.retracted_records)]
    if plan.decisions.merges:
        must_links = list_must_link_keys(plan.decisions.merges)
        changed_ends = record_keys.join(must_links, on=RECORD_KEY_COLUMNS)
        related_keys.append(must_links.join(changed_ends, on="key", how="semi").drop("key"))
    record_keys = pl.concat([record_keys, *related_keys])

    is_changed = has_record_key_in(record_keys)
    if (is_retracted := build_retracted_predicate(changed_decisions, ingested, set())) is not None:
        is_changed |= is_retracted
    if pending_signatures:
        is_changed |= pl.col("signature").is_in(pending_signatures)
    needs_full_scan = pending_signatures or changed_decisions.retracted_files
    records = base.scan_table(Table.RECORDS, None if needs_full_scan else record_keys["record_id"])
    return records.filter(is_changed).select("component", "signature").unique().collect()


def _collect_changed_signatures(
    plan: Plan, base: Snapshot, ingested: IngestResult, stored_numbers: pl.Series
) -> tuple[pl.DataFrame, pl.Series]:
    """Return the normalised signatures of the new records and of `stored_numbers`, and which are new.

    Any version of a changed record can become current or stop being current, so all of them are included.
    """
    stored = (
        base.scan_table(Table.SIGNATURES)
        .filter(is_in_series("signature", stored_numbers))
        .drop("component", "signature")
    )
    raw_signatures = pl.concat(
        [
            ingested.evidence.signatures.with_columns(is_new=True),
            (stored if len(stored_numbers) else stored.clear()).collect().with_columns(is_new=False),
        ],
        how="diagonal",
    )
    normalised = normalise_stored_signatures(raw_signatures.drop("is_new"), plan.settings)
    signatures, _ = remove_blocked_values(normalised, plan.settings, plan.decisions.blocked)
    return add_always_rule_columns(signatures, plan.settings), raw_signatures["is_new"]


def _select_match_records(signatures: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Return the match records of normalised `signatures`, treating each as one current record."""
    user_sources = [name for name, source in settings.sources.items() if source.kind == "user"]
    is_user = pl.col("source").is_in(user_sources)
    return select_match_records(
        signatures.with_columns(is_user=is_user, records=1, record_id=pl.lit("")), settings
    )


def _select_followed_keys(
    signatures: pl.DataFrame, is_new: pl.Series, shared_values: pl.DataFrame, settings: Settings
) -> pl.DataFrame:
    """Return the type and key of each value in `signatures` whose stored members must be resolved again.

    New evidence leaves a shared value shared, so it is not followed. The exception is a named signature with
    a value that is not `firm`: a name can create a link, or change the count of people on the value.
    """
    keys = pl.concat(
        [pl.DataFrame(schema=IDENTIFIER_KEY_COLUMNS), *iter_identifier_keys(signatures, settings)]
    )
    is_named = signatures["given_key"].is_not_null() | signatures["family_key"].is_not_null()
    keys = keys.select("type", "key", is_new=is_new[keys["signature"]], is_named=is_named[keys["signature"]])
    is_shared = pl.col("firm").is_not_null()
    stays_shared = is_shared & pl.col("is_new") & (pl.col("firm") | ~pl.col("is_named"))
    keys = keys.join(shared_values, on=["type", "key"], how="left")
    return keys.filter(~stays_shared).select("type", "key").unique()


def _find_members(base: Snapshot, keys: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Return the component and signature of each stored link to one of `keys` (type, key)."""
    links, link_key = base.scan_table(Table.LINKS), build_link_key_expression(settings)
    candidates = (links if keys.height else links.clear()).filter(link_key.is_in(keys["key"].implode()))
    members = candidates.with_columns(link_key).join(keys.lazy(), on=["type", "key"], how="semi")
    return members.select("component", "signature").collect()


def _describe_changes(plan: Plan, ingested: IngestResult) -> str:
    if plan.has_new_attributes:
        return f"the traits changed, and there are {ingested.record_count:,} new records"
    changes = []
    if ingested.record_count or not plan.has_new_decisions:
        changes.append(f"{ingested.record_count:,} new records")
    if plan.has_new_decisions:
        changes.append("new decisions")
    return f"the settings are unchanged, and there are {' and '.join(changes)}"
