"""Merges deterministic clusters by probabilistic matches, subject to the guards and to cluster scores.

The deterministic clusters are the nodes of a graph, and the best pair between two of them is an edge. A
component in which the order of the edges cannot matter is merged at once. The others are clustered greedily.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from idr_platform.core.concurrency import run_concurrently
from idr_platform.core.factorisation import (
    BoolArray,
    IntArray,
    build_mask,
    to_nullable_series,
    to_signed_array,
)
from idr_platform.core.link_outcomes import MatchStatus, ReviewReason
from idr_platform.resolution.cluster.components import label_components
from idr_platform.resolution.guard.cluster_summary import (
    SignaturePairs,
    build_cluster_summaries,
    pause_garbage_collection,
)
from idr_platform.resolution.guard.conflict_prefilter import ConflictPrefilter
from idr_platform.resolution.match.cluster_scoring import ClusterScorer
from idr_platform.resolution.match.features import Features
from idr_platform.resolution.match.greedy_clustering import GreedyClusterer, assign_status
from idr_platform.resolution.match.model import MatchModel
from idr_platform.resolution.match.packed_pairs import is_first_between, pack_pairs
from idr_platform.resolution.match.pairs import get_pair_schema
from idr_platform.resolution.match.placeholder_records import has_placeholder_name
from idr_platform.settings import Settings


class MergeResult(NamedTuple):
    groups: pl.Series  # the cluster label of each signature, or null
    probabilistic_matches: pl.DataFrame  # `get_pair_schema`, with status and reason


@pause_garbage_collection()
def merge_probabilistic_matches(
    normalised: pl.DataFrame,
    deterministic_labels: pl.Series,
    pairs: pl.DataFrame,
    cannot_link: SignaturePairs,
    settings: Settings,
    *,
    match_records: pl.DataFrame | Features,
    model: MatchModel,
) -> MergeResult:
    """Return the merged cluster labels, and the outcome of the best pair between each two clusters.

    `normalised` has age and the `list_guard_input_columns`. `deterministic_labels` has the cluster of each
    signature, or null. `pairs` is the result of `score_pairs`. Neither row order nor the other components in
    the scope affect the result.
    """
    labels = to_signed_array(deterministic_labels)
    edges = _rank_edges(pairs, labels, normalised["age"].to_numpy())
    if edges.is_empty():
        return MergeResult(
            deterministic_labels,
            _collect_outcomes([assign_status(edges, MatchStatus.LINKED)], labels, settings),
        )
    label_count = len(labels)
    left_nodes, right_nodes = edges["left_node"].to_numpy(), edges["right_node"].to_numpy()
    component_by_label = label_components(left_nodes, right_nodes, label_count)
    # The extra last element, False, is for the label -1.
    has_edge = build_mask(np.append(left_nodes, right_nodes), label_count + 1)
    involved_signatures = np.flatnonzero(has_edge[labels])
    features = Features.from_records(match_records)
    may_conflict, is_fully_matched = run_concurrently(
        label_count,
        partial(
            _find_conflicting_components,
            normalised,
            labels,
            component_by_label,
            involved_signatures,
            cannot_link,
            settings,
        ),
        partial(_find_fully_matched_components, features, pairs, labels, component_by_label, settings),
    )

    record_labels = labels[features.match_records["signature"].to_numpy()]
    placeholder_labels = record_labels[has_placeholder_name(features)]
    has_placeholder = build_mask(component_by_label[placeholder_labels[placeholder_labels >= 0]], label_count)
    is_order_independent = (is_fully_matched & ~may_conflict & ~has_placeholder)[component_by_label]
    merged_by_label = np.where(is_order_independent, component_by_label, np.arange(label_count))
    outcomes = [assign_status(edges.filter(is_order_independent[left_nodes]), MatchStatus.LINKED)]

    remaining_edges = edges.filter(~is_order_independent[left_nodes])
    if remaining_edges.height:
        remaining_signatures = involved_signatures[~is_order_independent[labels[involved_signatures]]]
        guarded_signatures = remaining_signatures[
            may_conflict[component_by_label[labels[remaining_signatures]]]
        ]
        # Renumber the remaining clusters from 0, so that each greedy round works on small arrays.
        label_by_node = np.flatnonzero(build_mask(labels[remaining_signatures], label_count))
        node_by_label = _invert_indices(label_by_node, label_count)
        node_by_signature = node_by_label[labels]
        remaining_edges = remaining_edges.with_columns(
            left_node=node_by_label[remaining_edges["left_node"].to_numpy()],
            right_node=node_by_label[remaining_edges["right_node"].to_numpy()],
        )
        summaries, (scorer, fingerprints) = run_concurrently(
            len(remaining_signatures),
            partial(
                build_cluster_summaries,
                normalised,
                node_by_signature,
                guarded_signatures,
                cannot_link,
                settings,
            ),
            partial(_build_scorer, normalised, features, node_by_signature, model, settings),
        )
        clusterer = GreedyClusterer(len(label_by_node), summaries, scorer, settings)
        generic_fingerprints = scorer.find_generic_fingerprints(settings.guards.ceiling)
        outcomes += _decide_greedily(remaining_edges, clusterer, fingerprints, generic_fingerprints)
        merged_by_label[label_by_node] = label_by_node[clusterer.roots]
    merged_labels = np.append(merged_by_label, -1)[labels]
    return MergeResult(
        to_nullable_series(merged_labels, deterministic_labels.name),
        _collect_outcomes(outcomes, merged_labels, settings),
    )


def _invert_indices(indices: IntArray, size: int) -> IntArray:
    """Return the position in `indices` of each number below `size`, or -1. The index -1 maps to -1 too."""
    positions = np.full(size + 1, -1)
    positions[indices] = np.arange(len(indices))
    return positions


def _rank_edges(pairs: pl.DataFrame, labels: IntArray, ages: IntArray) -> pl.DataFrame:
    """Return the best of `pairs` between each two clusters, with the columns rank, left_node and right_node.

    Edges are sorted by descending probability, then by age. The older signature is in left.
    """
    left, right = pairs["left"].to_numpy(), pairs["right"].to_numpy()
    older, newer = np.where(ages[left] < ages[right], (left, right), (right, left))
    left_nodes, right_nodes = labels[older], labels[newer]
    joins_two_clusters = (left_nodes != right_nodes) & (left_nodes >= 0) & (right_nodes >= 0)
    sort_keys = pl.DataFrame(
        {"negated_probability": -pairs["probability"], "ages": pack_pairs(ages[older], ages[newer])}
    )
    order = sort_keys.with_row_index().filter(joins_two_clusters).sort(sort_keys.columns)["index"].to_numpy()
    best_rows = order[is_first_between(left_nodes[order], right_nodes[order])]
    edges = pairs.with_columns(left=older, right=newer, left_node=left_nodes, right_node=right_nodes)
    return edges[best_rows].with_row_index("rank")


def _find_fully_matched_components(
    features: Features,
    pairs: pl.DataFrame,
    labels: IntArray,
    component_by_label: IntArray,
    settings: Settings,
) -> BoolArray:
    """Return, per component, whether every cross-cluster pair of match records reaches the threshold."""
    label_count = len(labels)
    record_labels = labels[features.match_records["signature"].to_numpy()]
    cluster_sizes = np.bincount(record_labels + 1, minlength=label_count + 1)[1:]
    component_sizes = np.bincount(component_by_label, cluster_sizes, label_count)
    squared_cluster_sizes = np.bincount(component_by_label, cluster_sizes**2, label_count)
    cross_pair_counts = (component_sizes**2 - squared_cluster_sizes) / 2

    left_labels, right_labels = labels[pairs["left"].to_numpy()], labels[pairs["right"].to_numpy()]
    joins_two_clusters = (left_labels != right_labels) & (left_labels >= 0) & (right_labels >= 0)
    is_match = joins_two_clusters & (pairs["probability"].to_numpy() >= settings.matching.threshold)
    match_counts = np.bincount(component_by_label[left_labels[is_match]], minlength=label_count)
    return match_counts == cross_pair_counts


def _find_conflicting_components(
    normalised: pl.DataFrame,
    labels: IntArray,
    component_by_label: IntArray,
    signatures: IntArray,
    cannot_link: SignaturePairs,
    settings: Settings,
) -> BoolArray:
    """Return, per component, whether a guard could refuse a merge among its `signatures`."""
    label_count = len(labels)
    clusters = labels[signatures]
    components = component_by_label[clusters]
    record_counts = np.bincount(clusters, normalised["records"].to_numpy()[signatures], label_count)
    may_bridge = np.bincount(component_by_label[record_counts > 1], minlength=label_count) > 1

    # The prefilter sees only `signatures`, renumbered from 0, and needs labels in the same range.
    local_indices = _invert_indices(signatures, label_count)[:-1]
    local_clusters, local_components = (
        _invert_indices(values, label_count)[values] for values in (clusters, components)
    )
    local_cannot_link = [
        (int(local_indices[left]), int(local_indices[right]))
        for left, right in cannot_link
        if local_indices[left] >= 0 and local_indices[right] >= 0
    ]
    prefilter = ConflictPrefilter(normalised, local_cannot_link, settings, local_indices >= 0)
    may_conflict = prefilter.find_possible_conflicts(
        local_clusters, local_components, has_weak_links=False, is_probabilistic=True
    )
    return may_bridge | build_mask(components[may_conflict], label_count)


def _build_scorer(
    normalised: pl.DataFrame,
    features: Features,
    node_by_signature: IntArray,
    model: MatchModel,
    settings: Settings,
) -> tuple[ClusterScorer, IntArray]:
    """Return a scorer for the match records that have a node, and their fingerprints indexed by signature."""
    signatures = features.match_records["signature"].to_numpy()
    rows = np.flatnonzero(node_by_signature[signatures] >= 0)
    rows = rows[np.argsort(normalised["age"].to_numpy()[signatures[rows]], kind="stable")]
    scorer = ClusterScorer(features.select_rows(rows), node_by_signature[signatures[rows]], model, settings)
    fingerprints = np.zeros(len(node_by_signature), np.uint64)
    # A signature's first row has its current values. Later ones have its previous name or address.
    _, first_rows = np.unique(signatures[rows], return_index=True)
    fingerprints[signatures[rows[first_rows]]] = scorer.fingerprints[first_rows]
    return scorer, fingerprints


def _decide_greedily(
    edges: pl.DataFrame, clusterer: GreedyClusterer, fingerprints: IntArray, generic_fingerprints: IntArray
) -> list[pl.DataFrame]:
    """Return batches of `edges` with status and reason. An edge with a generic record goes to review."""
    left_fingerprints, right_fingerprints = (
        fingerprints[edges[column].to_numpy()] for column in ("left", "right")
    )
    is_generic = np.isin(left_fingerprints, generic_fingerprints) | np.isin(
        right_fingerprints, generic_fingerprints
    )
    is_duplicate = left_fingerprints == right_fingerprints
    return [
        assign_status(edges.filter(is_generic), MatchStatus.REVIEW, ReviewReason.TOO_MANY_ALIKE),
        clusterer.decide_duplicate_edges(edges.filter(~is_generic & is_duplicate)),
        *clusterer.decide_edges(edges.filter(~is_generic & ~is_duplicate)),
    ]


def _collect_outcomes(
    batches: list[pl.DataFrame], merged_labels: IntArray, settings: Settings
) -> pl.DataFrame:
    """Return all linked edges, and the best unlinked edge between each two of the final clusters."""
    edges = pl.concat(batch.drop("left_node", "right_node") for batch in batches)
    is_linked = pl.col("status") == MatchStatus.LINKED
    unlinked = edges.filter(~is_linked).sort("rank")
    is_best = is_first_between(
        merged_labels[unlinked["left"].to_numpy()], merged_labels[unlinked["right"].to_numpy()]
    )
    return pl.concat([edges.filter(is_linked), unlinked.filter(is_best)]).select(
        *get_pair_schema(settings), pl.col("status", "reason").cast(pl.Categorical)
    )
