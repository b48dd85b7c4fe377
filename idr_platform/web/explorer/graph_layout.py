"""Lays out an identity graph in three columns: records, identifier values, and refused profiles."""

from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise
from statistics import fmean
from typing import Any

from idr_platform.core.formatting import format_count
from idr_platform.queries.identity_graph import IdentityGraph
from idr_platform.web.explorer.labels import get_label
from idr_platform.web.explorer.rendering import format_display_name, format_probability

# Dimensions are in pixels.
NODE_WIDTH = 230
NODE_HEIGHT = 42
ROW_HEIGHT = 52
COLUMN_GAP = 130
ARC_MARGIN = 90  # left of the first column, for the arcs between records
HEADER_HEIGHT = 26
LABEL_HEIGHT = 16
ORDERING_PASSES = 3


class NodeKind(StrEnum):
    """A node's CSS class."""

    RECORD = "record"
    VALUE = "value"
    NON_LINKING = "non-linking"
    OTHER_PROFILE = "other-profile"
    WAYPOINT = "waypoint"  # not drawn; reserves a row for an edge that crosses the middle column


class EdgeKind(StrEnum):
    """An edge's CSS class."""

    DETERMINISTIC = "deterministic"
    PROBABILISTIC = "probabilistic"
    MUST_LINK = "must-link"
    NON_LINKING = "non-linking"
    REFUSED = "refused"


@dataclass
class Node:
    kind: NodeKind
    title: str
    caption: str
    x: float  # left side
    y: float = 0  # centre
    profile_id: str | None = None


@dataclass
class Edge:
    kind: EdgeKind
    path: str  # SVG path data
    label: str
    label_x: float
    label_y: float


@dataclass(frozen=True)
class GraphLayout:
    width: int
    height: int
    headings: list[tuple[int, str]]  # the x coordinate and title of each column
    nodes: list[Node]
    edges: list[Edge]
    node_width: int = NODE_WIDTH
    node_height: int = NODE_HEIGHT


def compute_layout(graph: IdentityGraph, other_profiles: dict[str, dict[str, Any]]) -> GraphLayout:
    """Position the nodes and edges of `graph`. `other_profiles` summarises each id in `graph.refused`."""
    left_margin = ARC_MARGIN if graph.probabilistic or graph.decided else 1
    column_xs = [left_margin + index * (NODE_WIDTH + COLUMN_GAP) for index in range(3)]
    records = {key: _build_record_node(group, column_xs[0]) for key, group in graph.records.items()}
    values = {key: _build_value_node(group, column_xs[1]) for key, group in graph.values.items()}
    left_column, middle_column, right_column = list(records.values()), list(values.values()), []
    record_value_pairs = [(records[record], values[value]) for record, value in graph.deterministic]
    refused_routes = []
    for profile_id, refusal in graph.refused.items():
        title, caption = format_display_name(other_profiles[profile_id]), get_label(refusal["reason"])
        profile = Node(NodeKind.OTHER_PROFILE, title, caption, column_xs[2], profile_id=profile_id)
        right_column.append(profile)
        if value := values.get(refusal["value_node"]):
            refused_routes.append([value, profile])
        elif record := records.get(refusal["record_node"]):
            # A refused probabilistic match has no identifier value to pass through.
            waypoint = Node(NodeKind.WAYPOINT, "", "", column_xs[1])
            middle_column.append(waypoint)
            record_value_pairs.append((record, waypoint))
            refused_routes.append([record, waypoint, profile])

    height = max(len(left_column), len(middle_column), len(right_column)) * ROW_HEIGHT
    record_pairs = [(records[left], records[right]) for left, right in (*graph.probabilistic, *graph.decided)]
    record_neighbours = [(end, start) for start, end in record_value_pairs + record_pairs] + record_pairs
    _position_column(left_column, height, [])
    for _ in range(ORDERING_PASSES):
        _position_column(middle_column, height, record_value_pairs)
        _position_column(left_column, height, record_neighbours)
    _position_column(right_column, height, [(route[-2], route[-1]) for route in refused_routes])

    edges = []
    for record_key, value_key in graph.deterministic:
        kind = EdgeKind.NON_LINKING if graph.values[value_key]["refusal"] else EdgeKind.DETERMINISTIC
        edges.append(_build_route_edge([records[record_key], values[value_key]], kind))
    edges += [_build_route_edge(route, EdgeKind.REFUSED) for route in refused_routes]
    arcs = [
        _build_arc_edge(
            records[left], records[right], EdgeKind.PROBABILISTIC, format_probability(probability)
        )
        for (left, right), probability in graph.probabilistic.items()
    ] + [
        _build_arc_edge(records[left], records[right], EdgeKind.MUST_LINK, "merged")
        for left, right in graph.decided
        if left != right
    ]
    _separate_labels(arcs)

    titles = ["Records", "What they state"]
    if right_column:
        titles.append(
            f"Kept apart (and {graph.omitted_refusal_count} more)"
            if graph.omitted_refusal_count
            else "Kept apart"
        )
    return GraphLayout(
        width=column_xs[len(titles) - 1] + NODE_WIDTH + 1,
        height=HEADER_HEIGHT + height,
        headings=list(zip(column_xs, titles, strict=False)),
        nodes=[*left_column, *values.values(), *right_column],
        edges=edges + arcs,
    )


def _build_record_node(group: dict[str, Any], x: float) -> Node:
    if group["count"] == 1:
        description = group["record"]
    else:
        description = f"{format_count(group['count'], 'record')} in {group['source']}"
    return Node(NodeKind.RECORD, group["name"] or description, description if group["name"] else "No name", x)


def _build_value_node(group: dict[str, Any], x: float) -> Node:
    type_label, refusal_label = get_label(group["type"]), group["refusal"] and get_label(group["refusal"])
    kind = NodeKind.NON_LINKING if refusal_label else NodeKind.VALUE
    if group["value"] is None:
        return Node(kind, f"{type_label} × {group['count']:,}", refusal_label or "Drawn as one", x)
    return Node(kind, group["value"], f"{type_label} · {refusal_label}" if refusal_label else type_label, x)


def _position_column(nodes: list[Node], height: float, links: list[tuple[Node, Node]]) -> None:
    """Space `nodes` evenly over `height`, ordered by the barycentre heuristic to reduce edge crossings.

    `links` holds (neighbour, node) pairs. A node without neighbours goes to the bottom.
    """

    def compute_barycentre(node: Node) -> float:
        return fmean([neighbour.y for neighbour, target in links if target is node] or [height])

    for index, node in enumerate(sorted(nodes, key=compute_barycentre)):
        node.y = round(HEADER_HEIGHT + height * (index + 0.5) / len(nodes))


def _build_route_edge(route: list[Node], kind: EdgeKind) -> Edge:
    """Build an edge through `route`, whose nodes are in consecutive columns from left to right."""
    path = f"M{route[0].x + NODE_WIDTH} {route[0].y}"
    for start, end in pairwise(route):
        control_x = end.x - COLUMN_GAP / 2
        path += f"H{end.x - COLUMN_GAP}C{control_x} {start.y} {control_x} {end.y} {end.x} {end.y}"
    return Edge(kind, path, "✕" if kind is EdgeKind.REFUSED else "", route[-1].x - 12, route[-1].y)


def _build_arc_edge(start: Node, end: Node, kind: EdgeKind, label: str) -> Edge:
    """Build an arc between two record nodes, with `label` at its apex."""
    control_x = start.x - min(ARC_MARGIN - 10, 40 + abs(start.y - end.y) / 5)
    path = f"M{start.x} {start.y}C{control_x} {start.y} {control_x} {end.y} {end.x} {end.y}"
    return Edge(kind, path, label, (start.x + 3 * control_x) / 4, (start.y + end.y) / 2)


def _separate_labels(edges: list[Edge]) -> None:
    """Move labels down until they are at least LABEL_HEIGHT apart."""
    for upper, lower in pairwise(sorted(edges, key=lambda edge: edge.label_y)):
        lower.label_y = max(lower.label_y, upper.label_y + LABEL_HEIGHT)
