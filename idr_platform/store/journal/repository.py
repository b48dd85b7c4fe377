"""The base class of the journal's repositories."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar, Self

from idr_platform.store.journal.connection import Journal, open_journal
from idr_platform.store.journal.schema import JournalTable


class Repository:
    """The SQL for one journal table. Repositories that share a `Journal` share its transaction."""

    table: ClassVar[JournalTable]

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._connection = journal.connection

    @classmethod
    @contextmanager
    def open(cls, directory: Path, *, immediate: bool = False) -> Iterator[Self]:
        """Yield the repository in a transaction of its own. See `open_journal`."""
        with open_journal(directory, immediate=immediate) as journal:
            yield cls(journal)

    def verify_integrity(self) -> None:
        """Raise DamagedStoreError if the table is corrupt. The cost is linear in its size."""
        self._journal.verify_integrity(self.table)
