"""Decides probabilistic matches greedily, most probable first, where their order can affect the result.

An edge frame has the columns of `get_pair_schema`, plus rank, left_node and right_node.
"""

import numpy as np
import polars as pl

from idr_platform.core.factorisation import BoolArray, IntArray, build_mask, compute_group_minimum
from idr_platform.core.link_outcomes import MatchStatus, ReviewReason
from idr_platform.resolution.cluster.components import label_components
from idr_platform.resolution.guard.cluster_summary import ClusterSummary
from idr_platform.resolution.guard.merge_rules import PROBABILISTIC_LINK_TYPE, find_refusal_reason
from idr_platform.resolution.guard.union_find import ClusterUnionFind
from idr_platform.resolution.match.cluster_scoring import MAX_MEMBERS, ClusterScorer
from idr_platform.resolution.match.packed_pairs import is_first_between
from idr_platform.settings import Settings

MAX_ROUNDS = 200


def assign_status(
    edges: pl.DataFrame, status: MatchStatus, reason: ReviewReason | None = None
) -> pl.DataFrame:
    """Return `edges` with the constant columns status and reason."""
    return edges.with_columns(status=pl.lit(status), reason=pl.lit(reason, pl.String))


class GreedyClusterer:
    """Merges nodes along edges. `roots` has the current cluster label of each node."""

    def __init__(
        self, node_count: int, summaries: dict[int, ClusterSummary], scorer: ClusterScorer, settings: Settings
    ) -> None:
        """Start with one cluster per node. The guards apply only to the nodes in `summaries`."""
        self.roots: IntArray = np.arange(node_count)
        self._guarded_clusters = ClusterUnionFind(summaries)
        self._is_guarded = build_mask(np.array(list(summaries), np.int64), node_count)
        self._scorer = scorer
        self._settings = settings

    def decide_duplicate_edges(self, edges: pl.DataFrame) -> pl.DataFrame:
        """Return `edges`, whose two records are equal in every field, with status and reason.

        They need no cluster score, so all are decided at once. Call this before `decide_edges`.
        """
        decided = self._apply_guards(
            edges, edges["probability"].to_numpy() >= self._settings.matching.threshold
        )
        linked = decided.select("left_node", "right_node", "status").filter(
            pl.col("status") == MatchStatus.LINKED
        )
        self.roots = label_components(
            linked["left_node"].to_numpy(), linked["right_node"].to_numpy(), len(self.roots)
        )
        return decided

    def decide_edges(self, edges: pl.DataFrame) -> list[pl.DataFrame]:
        """Return batches of `edges`, which must be sorted best first, with status and reason.

        Edges that become redundant are dropped. A round decides every edge that is the best remaining one for
        both of its clusters. No better edge affects those clusters, so the result equals a sequential pass.

        The exception is a cluster that has merged more than MAX_MEMBERS others, whose score barely changes
        any more. In one round it meets every smaller cluster whose best edge leads to it, so the number of
        rounds does not grow with the number of records per person.
        """
        left_nodes, right_nodes = edges["left_node"].to_numpy(), edges["right_node"].to_numpy()
        pending = np.arange(edges.height)
        batches: list[pl.DataFrame] = []
        initial_roots = np.flatnonzero(build_mask(self.roots, len(self.roots)))
        while len(pending) and len(batches) < MAX_ROUNDS:
            left_roots, right_roots = self.roots[left_nodes[pending]], self.roots[right_nodes[pending]]
            is_needed = is_first_between(left_roots, right_roots)
            pending, left_roots, right_roots = (
                pending[is_needed],
                left_roots[is_needed],
                right_roots[is_needed],
            )
            best_edge_by_root = compute_group_minimum(
                np.append(left_roots, right_roots), np.tile(pending, 2), len(self.roots)
            )
            is_best_for_left = best_edge_by_root[left_roots] == pending
            is_best_for_right = best_edge_by_root[right_roots] == pending
            is_large = np.bincount(self.roots[initial_roots], minlength=len(self.roots)) > MAX_MEMBERS
            is_left_large, is_right_large = is_large[left_roots], is_large[right_roots]
            is_ready = (is_best_for_left | (is_left_large & ~is_right_large)) & (
                is_best_for_right | (is_right_large & ~is_left_large)
            )
            batches.append(
                self._decide_round(
                    edges[pending[is_ready]],
                    left_roots[is_ready],
                    right_roots[is_ready],
                    is_right_large[is_ready],
                )
            )
            pending = pending[~is_ready]
        return [*batches, assign_status(edges[pending], MatchStatus.REVIEW, ReviewReason.TOO_MANY_ALIKE)]

    def _decide_round(
        self, edges: pl.DataFrame, left_roots: IntArray, right_roots: IntArray, keeps_right: BoolArray
    ) -> pl.DataFrame:
        """Decide `edges`. A merged cluster keeps its left label, or its right one where `keeps_right`."""
        kept_roots, absorbed_roots = np.where(
            keeps_right, (right_roots, left_roots), (left_roots, right_roots)
        )
        threshold = self._settings.matching.threshold
        cluster_scores, is_match = self._scorer.score_cluster_pairs(self.roots, left_roots, right_roots)
        decided = self._apply_guards(edges, is_match)
        is_linked = decided["status"] == MatchStatus.LINKED.value
        is_merged = is_linked.to_numpy()
        new_roots = np.arange(len(self.roots))
        new_roots[absorbed_roots[is_merged]] = kept_roots[is_merged]
        # A large cluster may absorb small ones and be absorbed itself, so a chain has up to two steps.
        self.roots = new_roots[new_roots[self.roots]]
        # An edge that reaches the threshold only by its cluster score reports that score and its weights.
        is_promoted = is_linked & (edges["probability"] < threshold)
        if is_promoted.any():
            return decided.with_columns(
                column.zip_with(is_promoted, edges[column.name]) for column in cluster_scores
            )
        return decided

    def _apply_guards(self, edges: pl.DataFrame, reaches_threshold: BoolArray) -> pl.DataFrame:
        """Return `edges` with status and reason, and merge the summaries of the clusters that are linked."""
        clusters = self._guarded_clusters
        refusals: list[str | None] = [None] * edges.height
        indices = np.flatnonzero(self._is_guarded[edges["left_node"].to_numpy()])
        guarded_edges = edges.select("left_node", "right_node")[indices].rows()
        for index, is_likely, (left_node, right_node) in zip(
            indices.tolist(), reaches_threshold[indices].tolist(), guarded_edges, strict=True
        ):
            left_root, right_root = clusters.find_root(left_node), clusters.find_root(right_node)
            if left_root != right_root:
                refusals[index] = reason = find_refusal_reason(
                    clusters.summaries[left_root],
                    clusters.summaries[right_root],
                    PROBABILISTIC_LINK_TYPE,
                    self._settings,
                )
                if is_likely and not reason:
                    clusters.merge_roots(left_root, right_root)
        refusal = pl.lit(pl.Series(refusals, dtype=pl.String))
        is_accepted = pl.lit(pl.Series(reaches_threshold))
        review_reason = (
            pl.when(pl.col("probability") >= self._settings.matching.threshold)
            .then(pl.lit(ReviewReason.GROUP_EVIDENCE))
            .otherwise(pl.lit(ReviewReason.BELOW_THRESHOLD))
        )
        status = (
            pl.when(refusal.is_not_null())
            .then(pl.lit(MatchStatus.REFUSED))
            .when(is_accepted)
            .then(pl.lit(MatchStatus.LINKED))
            .otherwise(pl.lit(MatchStatus.REVIEW))
        )
        return edges.with_columns(
            status=status, reason=refusal.fill_null(pl.when(~is_accepted).then(review_reason))
        )
