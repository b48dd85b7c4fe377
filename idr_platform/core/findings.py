"""Problems that reading a source input found in its columns."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    """One problem with `column`. It is stored with the input's load, so `message` has no personal values."""

    column: str
    message: str
    blocks_additions: bool = False  # if set, a sync sends only removals

    @property
    def key(self) -> tuple[str, str]:
        """Identifies the problem, without the values and line numbers that `message` has in parentheses."""
        return self.column, self.message.partition(" (")[0]


def merge_findings(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Return the first of `findings` for each `key`."""
    merged: dict[tuple[str, str], Finding] = {}
    for finding in findings:
        merged.setdefault(finding.key, finding)
    return tuple(merged.values())


def intersect_empty_columns(results: Iterable[tuple[str, ...] | None]) -> tuple[str, ...] | None:
    """Return the columns that are empty in all of `results`. None stands for a batch without rows."""
    known = [result for result in results if result is not None]
    return tuple(name for name in known[0] if all(name in each for each in known)) if known else None
