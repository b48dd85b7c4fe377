"""A profile's identity graph, with similar records and values grouped until it is small enough to draw."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from idr_platform.core.link_outcomes import MatchStatus
from idr_platform.queries.profile_reader import ProfileReader
from idr_platform.queries.record_refs import format_record_ref, get_record_key
from idr_platform.settings import Settings
from idr_platform.settings.rules import list_weak_types
from idr_platform.store.decision_subjects import MergeSubject
from idr_platform.store.journal.decisions import Decision
from idr_platform.store.tables import Table

type NodeKey = tuple[Any, ...]
type Identifier = tuple[str, str]  # type and value

MAX_RECORD_NODES = 10  # the remaining records form one more node per source
MAX_REFUSED_PROFILES = 5
# The number of values of one type above which they share a node.
MAX_WEAK_VALUE_NODES = 2
MAX_UNLIMITED_VALUE_NODES = 1  # types without a limit per profile, such as order numbers
MAX_STRONG_VALUE_NODES = 4


@dataclass
class IdentityGraph:
    """The nodes and edges to draw. Edges refer to nodes by key."""

    # Each has `source`, `count`, `name` and its first `record`.
    records: dict[NodeKey, dict[str, Any]] = field(default_factory=dict)
    # Each has `type`, `count` of values, `value` if there is only one, and `refusal` if it does not link.
    values: dict[NodeKey, dict[str, Any]] = field(default_factory=dict)
    deterministic: list[tuple[NodeKey, NodeKey]] = field(default_factory=list)  # record node and value node
    probabilistic: dict[tuple[NodeKey, NodeKey], float] = field(default_factory=dict)  # between record nodes
    decided: list[tuple[NodeKey, NodeKey]] = field(default_factory=list)  # between record nodes
    # By other profile id: a row of `list_refused_links`, with its `value_node` and `record_node`.
    refused: dict[str, dict[str, Any]] = field(default_factory=dict)
    omitted_refusal_count: int = 0  # refused profiles that are not drawn


class _ValueGroup(NamedTuple):
    """The values that can share a node. It is also the key of that node."""

    type: str
    refusal: str | None
    is_in_refused_link: bool


def build_identity_graph(
    reader: ProfileReader,
    profile: dict[str, Any],
    attributes: pl.DataFrame,
    decisions: Sequence[Decision],
    settings: Settings,
) -> IdentityGraph:
    """Build the graph from the results of `describe_profile` and `read_signature_attributes`."""
    graph = IdentityGraph()
    first_refusals: dict[str, dict[str, Any]] = {}
    for row in profile["kept_apart"]:
        first_refusals.setdefault(row["other_profile_id"], row)
    refusals = list(first_refusals.values())[:MAX_REFUSED_PROFILES]
    graph.omitted_refusal_count = len(first_refusals) - len(refusals)

    refused_identifiers = {(row["type"], row["value"]) for row in refusals}
    links = _select_drawn_links(reader, refused_identifiers, settings)
    value_nodes = _add_value_nodes(graph, links, refused_identifiers, len(reader.signatures), settings)
    value_nodes_by_signature = defaultdict(list)
    for signature, type_name, value in (
        links.sort("type", "value").select("signature", "type", "value").rows()
    ):
        value_nodes_by_signature[signature].append(value_nodes[type_name, value])
    record_nodes = _add_record_nodes(graph, reader, attributes, value_nodes_by_signature, settings)
    graph.deterministic = list(
        dict.fromkeys(
            (record_node, value_node)
            for signature, record_node in record_nodes.items()
            for value_node in value_nodes_by_signature[signature]
        )
    )

    merges = [
        (decision.subject.left[0], decision.subject.right[0])
        for decision in decisions
        if isinstance(decision.subject, MergeSubject) and decision.is_active
        if decision.number <= reader.snapshot.state.last_decision
    ]
    record_keys = [*map(get_record_key, refusals), *(record_key for merge in merges for record_key in merge)]
    nodes = {key: record_nodes[signature] for key, signature in reader.find_signatures(record_keys).items()}
    graph.decided = [
        (nodes[left], nodes[right]) for left, right in merges if left in nodes and right in nodes
    ]
    _add_match_edges(graph, reader, record_nodes)
    for row in refusals:
        graph.refused[row["other_profile_id"]] = row | {
            "value_node": value_nodes.get((row["type"], row["value"])),
            "record_node": nodes.get(get_record_key(row)),
        }
    return graph


def _list_unlimited_types(settings: Settings) -> list[str]:
    return [name for name, rule in settings.types.items() if rule.strength != "weak" and not rule.limit]


def _select_drawn_links(reader: ProfileReader, refused: set[Identifier], settings: Settings) -> pl.DataFrame:
    """Return signature, type, refusal and value of the links to draw."""
    links = reader.links.select("signature", pl.col("type", "refusal").cast(pl.String), "value")
    # An order number of a single signature links nothing, but in a shared node it would appear to.
    is_isolated = pl.col("type").is_in(_list_unlimited_types(settings)) & (
        pl.len().over("type", "value") == 1
    )
    return links.filter(~is_isolated | pl.col("value").is_in([value for _, value in refused if value]))


def _add_value_nodes(
    graph: IdentityGraph,
    links: pl.DataFrame,
    refused: set[Identifier],
    signature_count: int,
    settings: Settings,
) -> dict[Identifier, NodeKey]:
    """Add the value nodes for `links` (type, value, refusal), and return the node of each identifier."""
    counted = links.group_by("type", "value", "refusal").len()
    groups, link_counts = {}, {}
    for type_name, value, refusal, count in counted.sort(
        -pl.col("len").cast(pl.Int64), "type", "value"
    ).rows():
        groups[type_name, value] = _ValueGroup(type_name, refusal, (type_name, value) in refused)
        link_counts[type_name, value] = count

    node_limits = dict.fromkeys(list_weak_types(settings.types), MAX_WEAK_VALUE_NODES)
    node_limits |= dict.fromkeys(_list_unlimited_types(settings), MAX_UNLIMITED_VALUE_NODES)
    min_hub_link_count = max(MAX_RECORD_NODES, signature_count / 20)
    group_sizes, visited_groups = Counter(groups.values()), set()
    nodes: dict[Identifier, NodeKey] = {}
    for identifier, group in groups.items():
        is_strong = group.type not in node_limits
        limit = node_limits.get(group.type, MAX_STRONG_VALUE_NODES)
        limit = MAX_REFUSED_PROFILES if group.is_in_refused_link else limit
        # The most frequent value may be what over-merged the profile, so it is not hidden in its group.
        is_hub = group not in visited_groups and (is_strong or link_counts[identifier] > min_hub_link_count)
        visited_groups.add(group)
        has_own_node = group_sizes[group] <= limit or is_hub
        nodes[identifier] = identifier if has_own_node else group
        value = identifier[1] if has_own_node else None
        empty_node = {"type": group.type, "value": value, "refusal": group.refusal, "count": 0}
        graph.values.setdefault(nodes[identifier], empty_node)["count"] += 1
    return nodes


def _add_record_nodes(
    graph: IdentityGraph,
    reader: ProfileReader,
    attributes: pl.DataFrame,
    value_nodes_by_signature: dict[int, list[NodeKey]],
    settings: Settings,
) -> dict[int, NodeKey]:
    """Add the record nodes, and return the node of each signature. `attributes` has signature and name.

    Each user signature has its own node. Events of one source that differ only in weak identifiers share one.
    """
    record_counts = reader.memberships.filter(profile_id=reader.profile_id).select("signature", "records")
    rows = reader.oldest_records.join(record_counts, on="signature", maintain_order="left").join(
        attributes.select("signature", "name"), on="signature", how="left", maintain_order="left"
    )
    user_sources = [name for name, source in settings.sources.items() if source.kind == "user"]
    weak_types = list_weak_types(settings.types)
    nodes: dict[int, NodeKey] = {}
    for row in rows.sort(~pl.col("source").is_in(user_sources), maintain_order=True).iter_rows(named=True):
        source, signature = row["source"], row["signature"]
        strong_nodes = frozenset(
            node for node in value_nodes_by_signature[signature] if node[0] not in weak_types
        )
        key: NodeKey = (source, signature if source in user_sources else strong_nodes)
        is_overflow = key not in graph.records and len(graph.records) >= MAX_RECORD_NODES
        nodes[signature] = (source, None) if is_overflow else key
        empty_node = {"source": source, "count": 0, "name": row["name"], "record": format_record_ref(row)}
        node = graph.records.setdefault(nodes[signature], empty_node)
        node["count"] += row["records"]
        if is_overflow and node["name"] != row["name"]:
            node["name"] = "Various names"
    return nodes


def _add_match_edges(graph: IdentityGraph, reader: ProfileReader, record_nodes: dict[int, NodeKey]) -> None:
    """Add the most probable match between each two record nodes."""
    matches = (
        reader.scan_by_signature(Table.SCORED_PAIRS)
        .filter(status=MatchStatus.LINKED)
        .sort("probability", descending=True)
        .select("signature", "other_signature", "probability")
    )
    for left, right, probability in matches.collect().rows():
        if right in record_nodes and record_nodes[left] != record_nodes[right]:
            graph.probabilistic.setdefault((record_nodes[left], record_nodes[right]), probability)
