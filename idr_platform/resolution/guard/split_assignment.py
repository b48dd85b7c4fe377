"""Assigns the other records of a split profile to one of the two endpoints of the split.

Both endpoints may have the same value, such as a family email address. By age alone, every other record with
that value would join the older endpoint. Instead, each first tries the endpoint that is nearer to it in the
graph of its other identifiers and attributes.
"""

import numpy as np
import polars as pl

from idr_platform.core.factorisation import IntArray, build_mask
from idr_platform.core.shortest_paths import BipartiteGraph
from idr_platform.resolution.guard.cluster_summary import SignaturePairs
from idr_platform.resolution.guard.merge_rules import needs_corroboration
from idr_platform.settings import Settings

STRONG_EDGE_COST = 2
ATTRIBUTE_EDGE_COST = 3
WEAK_EDGE_COST = 4


def build_split_preference_edges(
    edges: pl.DataFrame,
    normalised: pl.DataFrame,
    components: IntArray,
    cannot_link: SignaturePairs,
    settings: Settings,
) -> pl.DataFrame:
    """Return copies of the `edges` whose join key both endpoints of a `cannot_link` pair have.

    Each copy has a new join_key that is specific to its nearer endpoint. Equidistant signatures get no copy.
    `edges` has the columns signature, type, value and join_key. `normalised` has given_key, family_key and
    birth_key.
    """
    cannot_link = [(left, right) for left, right in cannot_link if components[left] == components[right]]
    if not cannot_link:
        return edges.clear()
    is_affected = build_mask(components[np.array(cannot_link).ravel()], int(components.max()) + 1)[components]
    affected_edges = edges.filter(is_affected[edges["signature"].to_numpy()])
    graph = BipartiteGraph()
    for signature, join_key, type_ in affected_edges.select("signature", "join_key", "type").iter_rows():
        graph.add_edge(
            signature, join_key, WEAK_EDGE_COST if needs_corroboration(type_, settings) else STRONG_EDGE_COST
        )
    for column in ("given_key", "family_key", "birth_key"):
        attributes = normalised.select(column).with_row_index().filter(is_affected).drop_nulls()
        for signature, key in attributes.iter_rows():
            graph.add_edge(signature, (components[signature], column, key), ATTRIBUTE_EDGE_COST)

    schema = {
        "signature": edges["signature"].dtype,
        "join_key": edges["join_key"].dtype,
        "endpoint": pl.UInt32(),
    }
    preferences = pl.DataFrame(_find_nearer_endpoints(graph, cannot_link), schema, orient="row")
    return (
        affected_edges.join(preferences, on=["signature", "join_key"])
        .with_columns(
            join_key=pl.struct("join_key", "endpoint").rank("dense").cast(schema["join_key"]),
            # Edges are admitted in order of value, and the copies of one edge need a deterministic order too.
            value=pl.format("{} {}", "value", pl.col("endpoint").cast(pl.String).str.zfill(9)),
        )
        .drop("endpoint")
    )


def _find_nearer_endpoints(graph: BipartiteGraph, cannot_link: SignaturePairs) -> list[tuple[int, int, int]]:
    """Return (signature, join key, endpoint index) tuples. Pair i has the endpoint indices 2i and 2i + 1."""
    preferences = []
    for pair_index, (left, right) in enumerate(cannot_link):
        common_hubs = graph.hubs[left].keys() & graph.hubs[right].keys()
        # Join keys are integers, and attribute hubs are tuples.
        if join_keys := [hub for hub in common_hubs if isinstance(hub, int)]:
            paths = [graph.find_shortest_paths([endpoint], common_hubs) for endpoint in (left, right)]
            for join_key in join_keys:
                for signature in graph.nodes[join_key]:
                    left_cost, right_cost = (
                        steps[signature].cost if signature in steps else np.inf for steps in paths
                    )
                    if left_cost != right_cost:
                        preferences.append(
                            (signature, join_key, 2 * pair_index + int(right_cost < left_cost))
                        )
    return preferences
