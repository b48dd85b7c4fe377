"""The stage that converts the results of a scope to the rows of the stored tables."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl

from idr_platform.core.concurrency import run_concurrently
from idr_platform.core.factorisation import build_mask
from idr_platform.core.link_outcomes import MatchStatus
from idr_platform.core.properties import list_property_columns
from idr_platform.pipeline.consent_events import build_consent_events
from idr_platform.pipeline.edges import label_stored_components
from idr_platform.pipeline.gate.measure import compute_max_device_degree
from idr_platform.pipeline.plan import Plan
from idr_platform.pipeline.stage_reports import StageResult
from idr_platform.pipeline.stages.deterministic import GuardResult, LinkResult, NormaliseResult
from idr_platform.pipeline.stages.matching import MatchResult
from idr_platform.pipeline.stages.profiles import GoldenResult, KeyringResult
from idr_platform.pipeline.stages.scope import Scope
from idr_platform.resolution.cluster.change_evidence import explain_changes
from idr_platform.resolution.cluster.profile_changes import list_changes
from idr_platform.resolution.cluster.profile_summary import list_memberships, summarise_profiles
from idr_platform.resolution.golden.households import list_household_keys
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS, STORED_RECORD_COLUMNS
from idr_platform.store.state import MatchingState
from idr_platform.store.tables import Table


@dataclass(frozen=True)
class ScopeState:
    """What a scope contributes to the snapshot state. See SnapshotState for the fields."""

    salt: int
    next_serial: int
    next_number: int
    matching: MatchingState
    unusable_counts: dict[str, int]
    record_count: int
    device_degree: int


@dataclass(frozen=True)
class TableRows(StageResult):
    """The rows of a scope, with the columns that the store keeps."""

    added: dict[Table, pl.DataFrame]
    replaced: dict[Table, pl.DataFrame]  # tables that are not divided by component
    state: ScopeState
    moved_records: pl.DataFrame  # stored records whose id changes: source, record_id, former_id, profile_id
    known_ids: pl.Series = field(default_factory=pl.Series)  # as in KeyringResult

    @property
    def counts(self) -> dict[str, int]:
        return {f"{table} rows": rows.height for table, rows in (self.added | self.replaced).items()}


def build_table_rows(
    plan: Plan,
    scope: Scope,
    *,
    normalised: NormaliseResult,
    links: LinkResult,
    guarded: GuardResult,
    matched: MatchResult,
    keyring: KeyringResult,
    golden: GoldenResult,
) -> TableRows:
    """Build the rows of every stored table, each with the number of its component."""
    signatures, records, matches = normalised.signatures, keyring.records, matched.matches
    first_number = 0 if scope.affected.is_full else plan.state.next_number
    first_number += scope.partition.first_number if scope.partition else 0
    labels = label_stored_components(guarded.components, matches, records, scope.duplicate_versions)
    signature_components = pl.Series(labels.astype(np.uint32) + np.uint32(first_number))
    profile_components = signature_components[keyring.oldest_signatures]

    def store_by_signature(rows: pl.DataFrame) -> pl.DataFrame:
        rows = _gather_columns(rows, "signature", component=signature_components)
        return rows.with_columns(pl.col("signature") + first_number) if first_number else rows

    def store_by_profile(rows: pl.DataFrame) -> pl.DataFrame:
        return _gather_columns(rows, "profile", component=profile_components).drop("profile")

    def add_record_keys(rows: pl.DataFrame, left: pl.Series, right: pl.Series) -> pl.DataFrame:
        """Add the keys of the oldest records of the `left` and `right` signatures, the latter as other_*."""
        record_keys, oldest_rows = records.select(RECORD_KEY_COLUMNS), signatures["first_row"]
        other_keys = record_keys[oldest_rows[right]].select(pl.all().name.prefix("other_"))
        return rows.hstack(record_keys[oldest_rows[left]]).hstack(other_keys)

    memberships = list_memberships(signatures, keyring.members, records, guarded.assignment)
    linked_matches = (
        matches.filter(pl.col("status") == MatchStatus.LINKED.value)
        .select("probability", signature="left")
        .join(keyring.members.select("signature", "profile"), on="signature")
    )
    profiles, device_degree = run_concurrently(
        signatures.height,
        partial(
            summarise_profiles, keyring.profiles, keyring.members, memberships, linked_matches, plan.settings
        ),
        partial(compute_max_device_degree, links.links, plan.settings),
    )
    conflicts = links.links.select(
        pl.col("signature", "type", "value").gather(guarded.conflicts["link"]), guarded.conflicts["reason"]
    )
    stored_matches = matches.with_columns(signature="left", other_signature=pl.col("right") + first_number)
    raw_signatures = normalised.raw_signatures.with_row_index("signature")
    is_referenced = build_mask(records["signature"].to_numpy(), raw_signatures.height)
    household_keys = list_household_keys(
        keyring.members, keyring.profiles, golden.origin_signatures, keyring.salt
    )
    profile_changes = explain_changes(
        list_changes(records, keyring.profiles, keyring.previous_ids, keyring.tombstones),
        records,
        links=links.links,
        conflicts=guarded.conflicts,
        probabilistic_matches=matches,
        must_link=normalised.must_link,
    )
    # The largest table comes first, because the writer encodes the others while it syncs that one.
    added = {
        Table.RECORDS: store_by_signature(
            records.select(*STORED_RECORD_COLUMNS, *list_property_columns(records.columns))
        ),
        Table.SIGNATURES: store_by_signature(
            raw_signatures if is_referenced.all() else raw_signatures.filter(is_referenced)
        ),
        Table.MEMBERSHIPS: store_by_signature(memberships.drop("profile")),
        Table.LINKS: store_by_signature(
            _gather_columns(links.links.drop("identifier"), "signature", records=signatures["records"])
        ),
        Table.CONFLICTS: store_by_signature(
            add_record_keys(conflicts, conflicts["signature"], guarded.conflicts["other"])
        ),
        Table.SCORED_PAIRS: store_by_signature(
            add_record_keys(stored_matches.drop("left", "right"), matches["left"], matches["right"])
        ),
        Table.PROFILES: store_by_profile(profiles),
        Table.GOLDEN_RECORD: store_by_profile(golden.record),
        Table.HOUSEHOLD_KEYS: store_by_profile(household_keys),
        Table.GOLDEN_ORIGINS: store_by_profile(golden.origins),
        Table.FIELD_CONFLICTS: store_by_profile(golden.conflicts),
        Table.REVENUE: store_by_profile(golden.revenue),
        Table.PROFILE_CHANGES: profile_changes.with_columns(snapshot=pl.lit(plan.snapshot_number, pl.Int64)),
        Table.CONSENTS: store_by_signature(
            build_consent_events(records, signatures, scope.ingested.loads.values(), plan.settings)
        ),
        Table.MATCH_RECORDS: store_by_signature(matched.match_records),
    }
    replaced = {Table.TOMBSTONES: keyring.tombstones, Table.SHARED_VALUES: links.shared_values}
    if scope.affected.is_full:
        replaced[Table.MODEL] = pl.DataFrame({"json": [matched.selected.model.to_json()]})
    state = ScopeState(
        salt=keyring.salt,
        next_serial=keyring.next_serial,
        next_number=first_number + signatures.height,
        matching=matched.selected.state,
        unusable_counts=normalised.unusable_counts,
        record_count=records.height,
        device_degree=device_degree,
    )
    moved_records = _find_moved_records(records, has_new_inputs=bool(plan.source_inputs))
    return TableRows(added, replaced, state, moved_records, keyring.known_ids)


def _gather_columns(rows: pl.DataFrame, index_column: str, **columns: pl.Series) -> pl.DataFrame:
    """Add each of `columns` to `rows`, gathered at the indices in `index_column`."""
    gathered = {name: pl.lit(column).gather(pl.col(index_column)) for name, column in columns.items()}
    # The eager form would copy a frame that has several chunks.
    return rows.lazy().with_columns(**gathered).collect()


def _find_moved_records(records: pl.DataFrame, *, has_new_inputs: bool) -> pl.DataFrame:
    """Return the source, record_id, former_id and profile_id of the `records` whose id changes.

    A record without a former id is either new or had no profile. It is included only if the run reads no
    input, because only then is it known not to be new.
    """
    rows = records.select(*RECORD_KEY_COLUMNS, "former_id", "profile_id")
    has_moved = pl.col("former_id").ne_missing(pl.col("profile_id"))
    if has_new_inputs and not rows["former_id"].count():
        return rows.clear()
    if records["status"].count():
        # A replaced version only has a copy of the former id of the current version, so it has not moved.
        is_current = records["status"].is_null()
        current = rows.filter(is_current)
        dropped = rows.filter(~is_current & has_moved).join(current, on=RECORD_KEY_COLUMNS, how="anti")
        rows = pl.concat([current, dropped])
    return rows.filter(has_moved & pl.col("former_id").is_not_null() if has_new_inputs else has_moved)
