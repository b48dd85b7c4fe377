"""Splits the components that violate a guard, by admitting their links one at a time in a fixed order.

Identifier types are processed by priority. Within a type, older records come first and anonymous ones last.
A cluster tries each join key once: it joins the oldest cluster that has the same key and passes every guard.
If there is none, it becomes a candidate for the clusters that follow.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from idr_platform.core.factorisation import BoolArray, IntArray
from idr_platform.core.link_outcomes import RefusalReason
from idr_platform.resolution.cluster.components import label_components_by_key, merge_labels
from idr_platform.resolution.guard.cluster_summary import (
    SignaturePairs,
    build_cluster_summaries,
    pause_garbage_collection,
)
from idr_platform.resolution.guard.conflict_prefilter import ConflictPrefilter
from idr_platform.resolution.guard.corroboration import ValueUsage
from idr_platform.resolution.guard.merge_rules import find_refusal_reason, needs_corroboration
from idr_platform.resolution.guard.shared_values import has_more_people
from idr_platform.resolution.guard.split_assignment import build_split_preference_edges
from idr_platform.resolution.guard.union_find import ClusterUnionFind
from idr_platform.settings import Settings

CONFLICT_COLUMNS = {
    "link": pl.UInt32(),  # the row index of the refused link
    "other": pl.UInt32(),  # a signature of the cluster that it was not allowed to join
    "reason": pl.Categorical(),
}

MAX_PEOPLE_PER_PRIVATE_VALUE = 2

type _ConflictRow = tuple[int, int, RefusalReason]


class GuardResult(NamedTuple):
    groups: IntArray  # the deterministic cluster label of each signature
    conflicts: pl.DataFrame  # CONFLICT_COLUMNS


def apply_guards(
    normalised: pl.DataFrame,
    edges: pl.DataFrame,
    components: IntArray,
    is_anonymous: BoolArray,
    *,
    must_link: SignaturePairs,
    cannot_link: SignaturePairs,
    settings: Settings,
) -> GuardResult:
    """Return the deterministic cluster of each signature, and the links that the guards refused.

    `normalised` has age and the `list_guard_input_columns`. `edges` has link, signature, type, value,
    join_key and is_shared. `components` and `is_anonymous` are indexed by signature. `must_link` pairs bypass
    every guard.
    """
    singleton_labels = np.arange(normalised.height, dtype=np.int32)
    has_weak_links = any(needs_corroboration(name, settings) for name in edges["type"].unique())
    may_conflict = ConflictPrefilter(normalised, cannot_link, settings).find_possible_conflicts(
        singleton_labels, components, has_weak_links=has_weak_links
    )

    # The remaining steps see only the signatures that may conflict, renumbered from 0.
    selected_signatures = np.flatnonzero(may_conflict)
    local_indices = np.cumsum(may_conflict, dtype=np.int32) - 1
    edges = edges.filter(may_conflict[edges["signature"].to_numpy()])
    edge_signatures = edges["signature"].to_numpy()
    anonymous_penalty = is_anonymous[edge_signatures] * np.int64(normalised.height)
    edges = edges.with_columns(
        signature=local_indices[edge_signatures],
        order=normalised["age"].to_numpy()[edge_signatures] + anonymous_penalty,
    )
    must_link, cannot_link = (
        [
            (int(local_indices[left]), int(local_indices[right]))
            for left, right in pairs
            if may_conflict[left] and may_conflict[right]
        ]
        for pairs in (must_link, cannot_link)
    )
    prefilter = ConflictPrefilter(normalised, cannot_link, settings, may_conflict)

    must_link_left, must_link_right = np.array(must_link, np.int32).reshape(-1, 2).T
    local_labels = merge_labels(singleton_labels[: len(selected_signatures)], must_link_left, must_link_right)
    preference_edges = build_split_preference_edges(
        edges, prefilter.normalised, components[selected_signatures], cannot_link, settings
    )
    conflict_rows: list[_ConflictRow] = []
    for name in settings.types:
        if (preferred_edges := preference_edges.filter(pl.col("type") == name)).height:
            local_labels, _ = _admit_edges(name, preferred_edges, local_labels, prefilter)
        if (typed_edges := edges.filter(pl.col("type") == name)).height:
            local_labels, refused_rows = _admit_edges(name, typed_edges, local_labels, prefilter)
            conflict_rows += refused_rows

    cluster_labels = components.copy()
    cluster_labels[selected_signatures] = selected_signatures[local_labels]
    conflicts = pl.DataFrame(conflict_rows, schema=CONFLICT_COLUMNS, orient="row")
    other_signatures = pl.Series(selected_signatures[conflicts["other"].to_numpy()], dtype=pl.UInt32)
    return GuardResult(cluster_labels, conflicts.with_columns(other=other_signatures))


@pause_garbage_collection()
def _admit_edges(
    link_type: str, edges: pl.DataFrame, cluster_labels: IntArray, prefilter: ConflictPrefilter
) -> tuple[IntArray, list[_ConflictRow]]:
    """Return the cluster labels after admitting the `edges` of one type, and the refusals.

    `edges` has the columns link, signature, value, join_key, is_shared and order.
    """
    settings = prefilter.settings
    edge_signatures = edges["signature"].to_numpy()
    edge_clusters = cluster_labels[edge_signatures]
    merged_labels = label_components_by_key(edge_clusters, edges["join_key"].to_numpy(), len(cluster_labels))[
        cluster_labels
    ]
    may_conflict = prefilter.find_possible_conflicts(
        cluster_labels, merged_labels, has_weak_links=needs_corroboration(link_type, settings)
    )
    if not may_conflict.any():
        return merged_labels, []
    signatures = np.flatnonzero(may_conflict)
    summaries = build_cluster_summaries(
        prefilter.normalised, cluster_labels, signatures, prefilter.cannot_link, settings
    )
    contested_edges = (
        edges.with_columns(cluster=edge_clusters)
        .filter(may_conflict[edge_signatures])
        .filter(pl.col("cluster").n_unique().over("join_key") > 1)
    )
    usage_by_key = _classify_join_keys(link_type, contested_edges, prefilter.normalised, settings)
    attempts = (
        contested_edges.sort("order", "value")
        .filter(pl.struct("cluster", "join_key").is_first_distinct())
        .select("link", "signature", "cluster", "join_key")
    )
    clusters = ClusterUnionFind(summaries)
    candidates_by_key: dict[int, list[tuple[int, int]]] = {}
    conflict_rows: list[_ConflictRow] = []
    for link, signature, cluster, join_key in attempts.iter_rows():
        root = clusters.find_root(cluster)
        refusals_by_root: dict[int, _ConflictRow] = {}
        for candidate_cluster, candidate_signature in candidates_by_key.setdefault(join_key, []):
            candidate_root = clusters.find_root(candidate_cluster)
            if candidate_root == root:
                break
            if candidate_root in refusals_by_root:
                continue
            usage = usage_by_key.get(join_key, ValueUsage.PRIVATE)
            reason = find_refusal_reason(
                summaries[root], summaries[candidate_root], link_type, settings, usage
            )
            if reason is None:
                clusters.merge_roots(root, candidate_root)
                break
            refusals_by_root[candidate_root] = (link, candidate_signature, reason)
        else:
            candidates_by_key[join_key].append((cluster, signature))
        conflict_rows.extend(refusals_by_root.values())
    merged_labels[signatures] = [clusters.find_root(label) for label in cluster_labels[signatures].tolist()]
    return merged_labels, conflict_rows


def _classify_join_keys(
    link_type: str, edges: pl.DataFrame, normalised: pl.DataFrame, settings: Settings
) -> dict[int, ValueUsage]:
    """Return the usage of each join key in `edges` (signature, join_key, is_shared) that is not private."""
    usage_by_key = dict.fromkeys(edges["join_key"].filter(edges["is_shared"]), ValueUsage.SHARED)
    if not needs_corroboration(link_type, settings):
        return usage_by_key
    edges = edges.filter(~pl.col("is_shared"))
    names_by_key = (
        normalised.select("given_key", "family_key")[edges["signature"]]
        .with_columns(edges["join_key"])
        .filter(pl.col("given_key").is_not_null() | pl.col("family_key").is_not_null())
        .unique()
        .filter(pl.len().over("join_key") > MAX_PEOPLE_PER_PRIVATE_VALUE)
        .group_by("join_key")
        .agg("given_key", "family_key")
    )
    return usage_by_key | {
        join_key: ValueUsage.GROUP
        for join_key, given_keys, family_keys in names_by_key.iter_rows()
        if has_more_people(zip(given_keys, family_keys, strict=True), MAX_PEOPLE_PER_PRIVATE_VALUE)
    }
