"""Scores two whole clusters against each other. A single pair of their records can be unrepresentative."""

import numpy as np
import polars as pl

from idr_platform.core.factorisation import BoolArray, IntArray, build_mask
from idr_platform.resolution.match.comparisons import compare_pairs, list_compared_columns
from idr_platform.resolution.match.features import Features, Hashes, compute_fingerprints
from idr_platform.resolution.match.model import MatchModel
from idr_platform.resolution.match.pairs import build_score_frame
from idr_platform.resolution.match.placeholder_records import has_placeholder_name, is_placeholder_record
from idr_platform.resolution.match.scoring import MatchWeights, compute_match_weights, compute_scores
from idr_platform.settings import Settings

MAX_MEMBERS = 12  # a cluster is represented by this many distinct records, oldest first
# The exponent of the power mean of Bayes factors. At 0, the geometric mean, a few corrupt records dominate.
# At 1, the arithmetic mean, one accidental agreement outweighs many disagreements.
MEAN_EXPONENT = 0.5


class ClusterScorer:
    """Scores pairs of clusters of a fixed set of match records."""

    def __init__(self, features: Features, nodes: IntArray, model: MatchModel, settings: Settings) -> None:
        """Fingerprint `features`, whose rows must be sorted oldest first. `nodes` has each row's node."""
        self.features = features
        self.nodes = nodes
        self.model = model
        self.settings = settings
        self.fingerprints = compute_fingerprints(features, list_compared_columns(model.fields))

    def score_cluster_pairs(
        self, labels: IntArray, left_labels: IntArray, right_labels: IntArray
    ) -> tuple[pl.DataFrame, BoolArray]:
        """Return the probability and weight columns for each pair of clusters, and whether it is a match.

        It is one if that probability reaches the threshold, or if that of every pair of records does.

        `labels` has the cluster label of each node. Each field is averaged over the pairs of records that
        both have it. A record without a birth date therefore hides no conflict, and the evidence of a record
        with only a name adds to that of a record with only an address.
        """
        pair_count = len(left_labels)
        pair_indices, left, right = self._build_cross_pairs(labels, left_labels, right_labels)
        vectors = compare_pairs(self.features, left, right, self.model)
        weights = compute_match_weights(
            self.features, left, right, vectors, self.model, self.settings.matching.weights
        )
        mean_weights: MatchWeights = {}
        for field, bits in weights.items():
            is_present = vectors[field] > 0
            totals = np.bincount(
                pair_indices, np.exp2(bits * MEAN_EXPONENT, dtype=np.float64) * is_present, pair_count
            )
            counts = np.bincount(pair_indices, is_present, pair_count)
            means = np.where(counts > 0, totals / np.maximum(counts, 1), 1)
            mean_weights[field] = (np.log2(means) / MEAN_EXPONENT).astype(np.float32)
        scores = build_score_frame(mean_weights, pair_count, self.model, self.settings)
        threshold = self.settings.matching.threshold
        is_below = scores["probability"].to_numpy() < threshold
        cells = np.flatnonzero(is_below[pair_indices])
        cell_scores = compute_scores(
            {field: bits[cells] for field, bits in weights.items()}, len(cells), self.model
        )
        return scores, ~build_mask(pair_indices[cells[cell_scores.probability < threshold]], pair_count)

    def find_generic_fingerprints(self, max_node_count: int) -> Hashes:
        """Return the fingerprints of placeholder records that are in more than `max_node_count` nodes.

        A record with `has_placeholder_name` is included at any count.
        """
        occurrences = pl.DataFrame({"fingerprint": self.fingerprints, "node": self.nodes}).unique()
        node_counts = occurrences["fingerprint"].value_counts()
        frequent = node_counts.filter(pl.col("count") > max_node_count)["fingerprint"].to_numpy()
        rows = np.flatnonzero(np.isin(self.fingerprints, frequent))
        fingerprints, first_indices = np.unique(self.fingerprints[rows], return_index=True)
        is_placeholder = is_placeholder_record(self.features.copy_rows(rows[first_indices]))
        is_unnamed = has_placeholder_name(self.features)
        return np.union1d(fingerprints[is_placeholder], self.fingerprints[is_unnamed])

    def _build_cross_pairs(
        self, labels: IntArray, left_labels: IntArray, right_labels: IntArray
    ) -> tuple[IntArray, IntArray, IntArray]:
        """Return pair indices, left rows and right rows for all member pairs of each cluster pair."""
        # Each cluster that is in a pair gets one slot.
        pair_count = len(left_labels)
        slot_labels, slots = np.unique(np.append(left_labels, right_labels), return_inverse=True)
        slot_by_label = np.full(len(labels), -1)
        slot_by_label[slot_labels] = np.arange(len(slot_labels))
        slot_by_row = slot_by_label[labels[self.nodes]]

        # List the distinct records of each slot contiguously, oldest first.
        rows = np.flatnonzero(slot_by_row >= 0)
        deduplication_keys = self.fingerprints[rows] + slot_by_row[rows].astype(np.uint64)
        rows = rows[pl.Series(deduplication_keys).is_first_distinct().to_numpy()]
        rows = rows[np.argsort(slot_by_row[rows], kind="stable")]
        slot_sizes = np.bincount(slot_by_row[rows], minlength=len(slot_labels))
        left_starts, right_starts = np.split((np.cumsum(slot_sizes) - slot_sizes)[slots], 2)
        left_sizes, right_sizes = np.split(np.minimum(slot_sizes, MAX_MEMBERS)[slots], 2)

        # Enumerate each pair's cross product of members in row-major order.
        grid_sizes = left_sizes * right_sizes
        grid_starts = np.cumsum(grid_sizes) - grid_sizes
        pair_indices = np.repeat(np.arange(pair_count), grid_sizes)
        cell_indices = np.arange(len(pair_indices)) - grid_starts[pair_indices]
        left_offsets, right_offsets = np.divmod(cell_indices, right_sizes[pair_indices])
        return (
            pair_indices,
            rows[left_starts[pair_indices] + left_offsets],
            rows[right_starts[pair_indices] + right_offsets],
        )
