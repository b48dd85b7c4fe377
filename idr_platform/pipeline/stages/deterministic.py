"""The stages from raw evidence to deterministic clusters."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from idr_platform.core.factorisation import BoolArray, IntArray
from idr_platform.core.link_outcomes import RefusalReason
from idr_platform.core.normalise.signatures import count_unusable_values
from idr_platform.pipeline.plan import Plan
from idr_platform.pipeline.stage_reports import StageResult
from idr_platform.pipeline.stages.scope import Scope
from idr_platform.pipeline.stored_signatures import normalise_stored_signatures
from idr_platform.resolution.cluster.anonymous_events import (
    AnonymousAssignment,
    assign_anonymous_events,
    find_anonymous_signatures,
    is_standalone,
)
from idr_platform.resolution.cluster.components import label_signature_components, merge_labels
from idr_platform.resolution.guard.blocked_values import remove_blocked_values
from idr_platform.resolution.guard.constrained_clustering import apply_guards
from idr_platform.resolution.guard.shared_values import (
    SHARED_COLUMNS,
    refuse_shared_values,
    remove_shared_values,
)
from idr_platform.resolution.link.observed import build_edges, build_links
from idr_platform.resolution.link.signature_summary import summarise_records
from idr_platform.resolution.match.always_rules import add_always_rule_columns
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS, separate_signatures
from idr_platform.store.active_decisions import ActiveDecisions
from idr_platform.store.decision_subjects import RecordKey
from idr_platform.store.row_selection import build_record_key_frame, has_record_key_in

type SignaturePairs = list[tuple[int, int]]


@dataclass(frozen=True)
class NormaliseResult(StageResult):
    """The records of a scope, with their normalised signatures."""

    records: pl.DataFrame  # as in the scope, but `signature` indexes the frames below
    raw_signatures: pl.DataFrame  # the values as the sources wrote them
    signatures: pl.DataFrame  # see the Signatures schema
    blocked: pl.DataFrame  # the values that were removed as blocked: signature, type, value
    must_link: SignaturePairs  # from merge decisions
    cannot_link: SignaturePairs  # from split decisions
    unusable_counts: dict[str, int]


@dataclass(frozen=True)
class LinkResult(StageResult):
    """The links from signatures to identifier values."""

    links: pl.DataFrame  # see the SignatureLinks schema; blocked links come last
    shared_values: pl.DataFrame  # SHARED_COLUMNS
    trusted_signatures: pl.DataFrame  # the signatures without their shared values


@dataclass(frozen=True)
class ComponentResult(StageResult):
    """The connected components of the unrefused links."""

    edges: pl.DataFrame
    labels: IntArray  # by signature

    @property
    def table(self) -> pl.DataFrame:
        """The labels as a frame: signature, component."""
        return pl.DataFrame({"component": self.labels}).with_row_index("signature")


@dataclass(frozen=True)
class GuardResult(StageResult):
    """The deterministic clusters that remain after the guards."""

    assignment: AnonymousAssignment
    anonymous: BoolArray  # by signature
    conflicts: pl.DataFrame  # see the Conflicts schema
    components: IntArray  # the labels from before the guards


def normalise_scope(plan: Plan, scope: Scope) -> NormaliseResult:
    """Normalise the signatures of `scope`, and remove placeholders and blocked values.

    A record that a decision names, or that links to nothing, gets its own copy of its signature.
    """
    settings, decisions, raw_signatures = plan.settings, plan.decisions, scope.signatures
    signatures = normalise_stored_signatures(raw_signatures, settings)
    unusable_counts = count_unusable_values(raw_signatures, signatures)
    signatures, blocked = remove_blocked_values(signatures, settings, decisions.blocked)
    signatures = add_always_rule_columns(signatures, settings)
    user_sources = [name for name, source in settings.sources.items() if source.kind == "user"]
    signatures = signatures.with_columns(is_user=pl.col("source").is_in(user_sources))
    signatures = signatures.with_columns(is_alone=pl.Series(is_standalone(signatures, settings)))

    decided = _find_decided_records(scope.records, decisions)
    needs_own_signature = signatures["is_alone"].to_numpy()[scope.records["signature"].to_numpy()]
    needs_own_signature[decided["row"].to_numpy()] = True
    records, copied = separate_signatures(scope.records, needs_own_signature, signatures.height)
    if len(copied):
        copies = pl.DataFrame({"signature": copied}).with_row_index("copy", offset=signatures.height)
        blocked_copies = blocked.join(copies, on="signature").with_columns(signature="copy").drop("copy")
        blocked = pl.concat([blocked, blocked_copies])
        raw_signatures = pl.concat([raw_signatures, raw_signatures[copied]])
        # Without rechunking, the columns have unequal chunks and every query copies the whole frame.
        signatures = pl.concat(
            [signatures, signatures[copied].with_columns(signature=copies["copy"])], rechunk=True
        )
    signatures = signatures.hstack(summarise_records(records, signatures.height))

    decided_keys = decided.select(RECORD_KEY_COLUMNS).rows()
    signature_by_key = dict(zip(decided_keys, records["signature"][decided["row"]], strict=True))
    return NormaliseResult(
        records=records,
        raw_signatures=raw_signatures,
        signatures=signatures,
        blocked=blocked.filter(signatures["records"][blocked["signature"]] > 0),
        must_link=_to_signature_pairs(decisions.merges, signature_by_key),
        cannot_link=_to_signature_pairs(decisions.splits, signature_by_key),
        unusable_counts=unusable_counts,
    )


def link_signatures(plan: Plan, scope: Scope, normalised: NormaliseResult) -> LinkResult:
    """Link each signature to its identifier values, and refuse the links to blocked and shared values."""
    signatures, known_shared = normalised.signatures, scope.affected.known_shared
    if known_shared is None:
        known_shared = pl.DataFrame(schema=SHARED_COLUMNS)
    links, shared_values = refuse_shared_values(
        build_links(signatures, plan.settings), signatures, known_shared, plan.settings
    )
    blocked = normalised.blocked.with_columns(
        refusal=pl.lit(RefusalReason.BLOCKED_VALUE.value, pl.Categorical)
    )
    return LinkResult(
        pl.concat([links, blocked], how="diagonal"), shared_values, remove_shared_values(signatures, links)
    )


def connect_signatures(plan: Plan, normalised: NormaliseResult, links: LinkResult) -> ComponentResult:
    """Find the connected components of the unrefused links and the must-link pairs."""
    edges = build_edges(links.links, normalised.signatures, plan.settings)
    labels = label_signature_components(edges, normalised.signatures.height)
    left, right = np.array(normalised.must_link, np.int32).reshape(-1, 2).T
    return ComponentResult(edges, merge_labels(labels, left, right))


def guard_components(
    plan: Plan, normalised: NormaliseResult, links: LinkResult, components: ComponentResult
) -> GuardResult:
    """Split the components that violate a guard, and assign anonymous events to the resulting clusters."""
    signatures, edges, settings = links.trusted_signatures, components.edges, plan.settings
    decided_signatures = np.array(normalised.must_link + normalised.cannot_link, np.int32).ravel()
    anonymous = find_anonymous_signatures(signatures, edges, decided_signatures, settings)
    groups, conflicts = apply_guards(
        signatures,
        edges,
        components.labels,
        anonymous,
        must_link=normalised.must_link,
        cannot_link=normalised.cannot_link,
        settings=settings,
    )
    assignment = assign_anonymous_events(
        normalised.records, signatures, links.links, edges, groups, anonymous, settings
    )
    return GuardResult(assignment, anonymous, conflicts, components.labels)


def _find_decided_records(records: pl.DataFrame, decisions: ActiveDecisions) -> pl.DataFrame:
    """Return the row index, source and record_id of the current `records` that a merge or split names."""
    if not decisions.paired_records:
        return records.select(RECORD_KEY_COLUMNS).clear().with_row_index("row")
    is_decided = has_record_key_in(build_record_key_frame(decisions.paired_records))
    decided = records.with_row_index("row").filter(is_decided & pl.col("status").is_null())
    return decided.select("row", *RECORD_KEY_COLUMNS)


def _to_signature_pairs(
    pairs: list[tuple[RecordKey, RecordKey]], signature_by_key: dict[RecordKey, int]
) -> SignaturePairs:
    """Convert record `pairs` to signature pairs, omitting those with a record outside the scope."""
    return [
        (signature_by_key[left], signature_by_key[right])
        for left, right in pairs
        if left in signature_by_key and right in signature_by_key
    ]
