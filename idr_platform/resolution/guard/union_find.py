"""A union-find structure that maintains a summary for each cluster."""

from idr_platform.resolution.guard.cluster_summary import ClusterSummary


class ClusterUnionFind:
    """Disjoint clusters. `summaries` maps each root label to the summary of its whole cluster."""

    def __init__(self, summaries: dict[int, ClusterSummary]) -> None:
        self.summaries = summaries
        self._parents: dict[int, int] = {}

    def find_root(self, label: int) -> int:
        """Return the root label of the cluster that contains `label`, and compress the path to it."""
        root = label
        while root in self._parents:
            root = self._parents[root]
        while label != root:
            self._parents[label], label = root, self._parents[label]
        return root

    def merge_roots(self, left: int, right: int) -> None:
        """Merge the clusters with the root labels `left` and `right`. The larger one keeps its root."""
        if left == right:
            return
        if len(self.summaries[left].combinations) > len(self.summaries[right].combinations):
            left, right = right, left
        self.summaries[right].merge_from(self.summaries.pop(left))
        self._parents[left] = right
