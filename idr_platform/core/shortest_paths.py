"""Shortest paths between nodes that are connected through hubs, as records are through identifiers."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Hashable
from itertools import count
from typing import Any, NamedTuple


class PathStep(NamedTuple):
    """The last step of a shortest path. At a start node, `previous` and `hub` are None."""

    cost: int  # of the whole path
    previous: Any
    hub: Any


class BipartiteGraph:
    """A graph in which every edge joins a node to a hub."""

    def __init__(self) -> None:
        self.hubs: dict[Any, dict[Any, int]] = defaultdict(dict)  # by node: the cost of crossing each hub
        self.nodes: dict[Any, list[Any]] = defaultdict(list)  # by hub

    def add_edge(self, node: Hashable, hub: Hashable, cost: int = 1) -> None:
        self.hubs[node][hub] = cost
        self.nodes[hub].append(node)

    def find_shortest_paths(
        self, starts: Collection[Any], closed: Collection[Any] = ()
    ) -> dict[Any, PathStep]:
        """Return the last step to each node reachable from `starts` without crossing a `closed` hub."""
        steps = {start: PathStep(0, None, None) for start in starts}
        sequence = count()  # breaks ties by insertion order, so that nodes are never compared
        queue = [(0, next(sequence), start) for start in steps]
        visited_hubs = set(closed)
        while queue:
            cost, _, node = heapq.heappop(queue)
            for hub, hub_cost in self.hubs[node].items():
                if hub in visited_hubs:
                    continue
                visited_hubs.add(hub)
                total_cost = cost + hub_cost
                for neighbour in self.nodes[hub]:
                    if neighbour not in steps or total_cost < steps[neighbour].cost:
                        steps[neighbour] = PathStep(total_cost, node, hub)
                        heapq.heappush(queue, (total_cost, next(sequence), neighbour))
        return steps
