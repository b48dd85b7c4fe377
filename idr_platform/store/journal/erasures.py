"""The progress of each logged erasure."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from idr_platform.store.journal.repository import Repository
from idr_platform.store.journal.schema import JournalTable


@dataclass(frozen=True)
class ErasureProgress:
    """The plain-text values that an erasure still needs once the snapshots no longer contain them.

    The field names are persisted.
    """

    profile_ids: set[str] = field(default_factory=set)
    identifiers: set[tuple[str, str]] = field(default_factory=set)  # type, value
    records: set[tuple[str, str]] = field(default_factory=set)  # keys that the logged hashes do not cover
    # The remaining fields are for the receipt.
    upstream: set[tuple[str, str, str]] = field(default_factory=set)  # source, file, record id
    quarantined_rows: set[tuple[str, str, int]] = field(default_factory=set)  # source, file, line
    related_profiles: set[tuple[str, str]] = field(default_factory=set)  # profile id, reason

    def __or__(self, other: ErasureProgress) -> ErasureProgress:
        return ErasureProgress(**{name: values | getattr(other, name) for name, values in vars(self).items()})

    @classmethod
    def from_json(cls, text: str) -> ErasureProgress:
        fields: dict[str, Any] = {
            name: {tuple(value) if isinstance(value, list) else value for value in values}
            for name, values in json.loads(text).items()
        }
        return cls(**fields)

    def to_json(self) -> str:
        return json.dumps({name: sorted(values) for name, values in vars(self).items() if values})


class ErasureRepository(Repository):
    """An erasure is finished if and only if it has a row whose `traces` column is null."""

    table = JournalTable.ERASURES

    def list_finished_ids(self) -> set[str]:
        return {
            row[0] for row in self._connection.execute("SELECT erasure FROM erasures WHERE traces IS NULL")
        }

    def add_progress(self, erasure_ids: Sequence[str], progress: ErasureProgress) -> ErasureProgress:
        """Add `progress` to that of all unfinished erasures, store the union, and return it."""
        for (text,) in self._connection.execute("SELECT traces FROM erasures WHERE traces NOT NULL"):
            progress |= ErasureProgress.from_json(text)
        # Erasures that are applied together share their progress, which is stored with the first.
        self.clear_progress(erasure_ids[1:])
        self._set_progress(erasure_ids[:1], progress.to_json())
        return progress

    def clear_progress(self, erasure_ids: Iterable[str]) -> None:
        """Delete the plain-text values of these erasures, and leave them unfinished."""
        self._set_progress(erasure_ids, ErasureProgress().to_json())

    def mark_finished(self, erasure_ids: Iterable[str]) -> None:
        self._set_progress(erasure_ids, None)

    def _set_progress(self, erasure_ids: Iterable[str], text: str | None) -> None:
        rows = [(erasure_id, text) for erasure_id in erasure_ids]
        self._connection.executemany("INSERT OR REPLACE INTO erasures VALUES (?, ?)", rows)
