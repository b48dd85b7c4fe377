"""Connected components of graphs whose nodes are consecutive integers."""

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from idr_platform.core.factorisation import IntArray


def label_components(left: IntArray, right: IntArray, node_count: int) -> IntArray:
    """Label each node with one node of its connected component. Edge i joins `left[i]` and `right[i]`."""
    is_not_loop = left != right
    if not is_not_loop.any():
        return np.arange(node_count, dtype=np.int32)
    endpoints = (
        left[is_not_loop].astype(np.int32, copy=False),
        right[is_not_loop].astype(np.int32, copy=False),
    )
    adjacency = coo_array((np.ones(len(endpoints[0])), endpoints), (node_count, node_count))
    component_count, labels = connected_components(adjacency, directed=False)
    representatives = np.empty(component_count, np.int32)
    representatives[labels] = np.arange(node_count, dtype=np.int32)
    return representatives[labels]


def label_components_by_key(nodes: IntArray, join_keys: IntArray, node_count: int) -> IntArray:
    """Label the components in which nodes with a common key are connected. `nodes[i]` has `join_keys[i]`."""
    representatives = np.empty(int(join_keys.max(initial=0)) + 1, np.int32)
    representatives[join_keys] = nodes
    return label_components(nodes, representatives[join_keys], node_count)


def label_signature_components(edges: pl.DataFrame, signature_count: int) -> IntArray:
    """Label each signature with its component. `edges` has the columns signature and join_key."""
    return label_components_by_key(
        edges["signature"].to_numpy(), edges["join_key"].to_numpy(), signature_count
    )


def merge_labels(labels: IntArray, left: IntArray, right: IntArray) -> IntArray:
    """Return `labels` with the components of `left[i]` and `right[i]` merged, for every i."""
    return label_components(labels[left], labels[right], len(labels))[labels] if len(left) else labels
