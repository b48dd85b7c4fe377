"""The evidence that connects a profile: common identifiers, merge decisions and probabilistic matches."""

from collections.abc import Sequence
from enum import IntEnum, StrEnum
from typing import Any

import polars as pl

from idr_platform.core.link_outcomes import LinkClass, MatchStatus, RefusalReason
from idr_platform.core.shortest_paths import BipartiteGraph
from idr_platform.queries.profile_reader import ProfileReader
from idr_platform.queries.record_refs import get_record_key
from idr_platform.resolution.guard.merge_rules import needs_corroboration
from idr_platform.resolution.link.observed import build_link_key_expression
from idr_platform.settings import Settings
from idr_platform.store.decision_subjects import MergeSubject
from idr_platform.store.journal.decisions import Decision
from idr_platform.store.tables import Table

type Identifier = tuple[str, str]  # type and link key

WEIGHT_PREFIX = "weight:"


class EvidenceClass(StrEnum):
    """The first element of a hub in the evidence graph, and the `class` of a step in `idr why --json`."""

    DETERMINISTIC = LinkClass.DETERMINISTIC.value  # then the type, the link key and optionally a subgroup
    PROBABILISTIC = LinkClass.PROBABILISTIC.value  # then both signatures
    DECIDED = "decided"  # then the decision number


class EdgeCost(IntEnum):
    """Chosen so that the shortest path uses the strongest evidence, however many steps that takes."""

    DECISION = 1
    STRONG_IDENTIFIER = 2
    WEAK_IDENTIFIER = 5
    SHARED_IDENTIFIER = 20
    PROBABILISTIC_MATCH = 10_000


def build_evidence_graph(
    reader: ProfileReader, settings: Settings, decisions: Sequence[Decision]
) -> BipartiteGraph:
    """Return a graph whose nodes are the profile's signatures. `EvidenceClass` describes its hubs."""
    graph = BipartiteGraph()
    refused_pairs = _find_internal_refusals(reader, settings)
    deferred = _add_identifier_edges(graph, reader, settings, deferred_identifiers=list(refused_pairs))
    _add_decision_edges(graph, reader, decisions)
    # An identifier with a refusal linked only some of its signatures. Which ones depends on the edges so far.
    for (type_name, key), signatures in deferred.items():
        oldest_first = reader.oldest_records.filter(pl.col("signature").is_in(signatures))["signature"]
        groups = _partition_by_refusals(oldest_first.to_list(), refused_pairs[type_name, key], graph)
        for group_index, group in enumerate(groups):
            for signature in group:
                hub = EvidenceClass.DETERMINISTIC, type_name, key, group_index
                graph.add_edge(signature, hub, _get_identifier_cost(type_name, settings))
    matches = reader.scan_by_signature(Table.SCORED_PAIRS).filter(status=MatchStatus.LINKED)
    for pair in matches.select("signature", "other_signature").collect().iter_rows():
        for signature in pair:
            graph.add_edge(signature, (EvidenceClass.PROBABILISTIC, *pair), EdgeCost.PROBABILISTIC_MATCH)
    return graph


def _add_identifier_edges(
    graph: BipartiteGraph, reader: ProfileReader, settings: Settings, deferred_identifiers: list[Identifier]
) -> dict[Identifier, list[int]]:
    """Add an edge for each link. For `deferred_identifiers`, return their signatures instead."""
    links = reader.links.filter(pl.col("refusal").ne_missing(RefusalReason.BLOCKED_VALUE))
    full_names = {}
    if links.filter(refusal=RefusalReason.SHARED_IDENTIFIER).height and reader.snapshot.has_table(
        Table.MATCH_RECORDS
    ):
        names = (
            reader.scan_by_signature(Table.MATCH_RECORDS).select("signature", "given", "family").drop_nulls()
        )
        names = names.filter(pl.col("signature").is_first_distinct())  # later rows have previous names
        full_names = {signature: (given, family) for signature, given, family in names.collect().iter_rows()}

    deferred: dict[Identifier, list[int]] = {identifier: [] for identifier in deferred_identifiers}
    rows = links.select("signature", "type", build_link_key_expression(settings), "refusal").rows()
    for signature, type_name, key, refusal in rows:
        rule = settings.types.get(type_name)
        if rule is None or not rule.enabled:
            continue
        hub = EvidenceClass.DETERMINISTIC, type_name, key
        if refusal == RefusalReason.SHARED_IDENTIFIER:
            # A shared value still links records that have the same full name.
            if rule.strength != "weak" and (signature in full_names or not settings.matching.enabled):
                graph.add_edge(signature, (*hub, full_names.get(signature)), EdgeCost.SHARED_IDENTIFIER)
        elif (type_name, key) in deferred:
            deferred[type_name, key].append(signature)
        else:
            graph.add_edge(signature, hub, _get_identifier_cost(type_name, settings))
    return deferred


def _add_decision_edges(graph: BipartiteGraph, reader: ProfileReader, decisions: Sequence[Decision]) -> None:
    """Add the merges that were active when the snapshot was built."""
    last_applied = reader.snapshot.state.last_decision
    merged_records = [
        (decision.number, record_key)
        for decision in decisions
        if isinstance(decision.subject, MergeSubject) and decision.number <= last_applied
        if decision.undone_by is None or decision.undone_by > last_applied
        for record_key in decision.subject.record_keys
    ]
    signatures = reader.find_signatures([record_key for _, record_key in merged_records])
    for number, record_key in merged_records:
        if record_key in signatures:
            graph.add_edge(signatures[record_key], (EvidenceClass.DECIDED, number), EdgeCost.DECISION)


def _get_identifier_cost(type_name: str, settings: Settings) -> EdgeCost:
    return (
        EdgeCost.WEAK_IDENTIFIER if needs_corroboration(type_name, settings) else EdgeCost.STRONG_IDENTIFIER
    )


def _find_internal_refusals(
    reader: ProfileReader, settings: Settings
) -> dict[Identifier, list[tuple[int, int]]]:
    """Return, by identifier, the signature pairs that a guard refused but that other evidence joined."""
    refusals = (
        reader.scan_by_signature(Table.CONFLICTS)
        .drop_nulls(["type", "value"])
        .with_columns(build_link_key_expression(settings))
        .collect()
        .to_dicts()
    )
    own_signatures = reader.find_signatures([get_record_key(row, "other_") for row in refusals])
    pairs: dict[Identifier, list[tuple[int, int]]] = {}
    for row in refusals:
        if (other_signature := own_signatures.get(get_record_key(row, "other_"))) is not None:
            pairs.setdefault((row["type"], row["key"]), []).append((row["signature"], other_signature))
    return pairs


def _partition_by_refusals(
    signatures: list[int], refused_pairs: list[tuple[int, int]], graph: BipartiteGraph
) -> list[list[int]]:
    """Split the `signatures` of one identifier, oldest first, into the groups that it did link.

    A signature joins the first group with which its connected component in `graph` has no refused pair.
    """
    components: dict[int, int] = {}  # a representative signature, by signature
    for signature in signatures:
        if signature not in components:
            components |= dict.fromkeys([signature, *graph.find_shortest_paths([signature])], signature)
    refused_components = {frozenset(map(components.get, pair)) for pair in refused_pairs}
    groups: list[list[int]] = []
    for signature in signatures:
        for group in groups:
            component_pairs = {frozenset((components[signature], components[member])) for member in group}
            if component_pairs.isdisjoint(refused_components):
                group.append(signature)
                break
        else:
            groups.append([signature])
    return groups


def list_probabilistic_signatures(starts: Sequence[int], graph: BipartiteGraph) -> list[int]:
    """Return the signatures that only a probabilistic match connects to the signatures `starts`."""
    match_hubs = [hub for hub in graph.nodes if hub[0] == EvidenceClass.PROBABILISTIC]
    if not match_hubs:
        return []
    reachable = graph.find_shortest_paths(starts).keys()
    return sorted(reachable - graph.find_shortest_paths(starts, match_hubs).keys())


def describe_score(row: dict[str, Any]) -> dict[str, Any]:
    """Return a scored pair's `probability`, and its non-zero `weights` in bits by field, largest first."""
    weights = {
        name.removeprefix(WEIGHT_PREFIX): bits
        for name, bits in row.items()
        if name.startswith(WEIGHT_PREFIX) and bits
    }
    largest_first = sorted(weights.items(), key=lambda weight: -abs(weight[1]))
    return {
        "probability": row["probability"],
        "weights": {field: round(bits, 1) for field, bits in largest_first if round(bits, 1)},
    }
