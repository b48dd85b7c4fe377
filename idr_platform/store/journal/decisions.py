"""The `decisions` table. It is append-only: an undo is a further decision."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from idr_platform.store.decision_subjects import DecisionKind, Subject, parse_subject
from idr_platform.store.journal.repository import Repository
from idr_platform.store.journal.schema import JournalTable


@dataclass(frozen=True)
class Decision:
    """One row of the `decisions` table."""

    number: int
    kind: DecisionKind
    subject: Subject | None  # None for an undo, and after everything that it named is erased
    author: str
    time: str
    note: str | None
    undoes: int | None
    undone_by: int | None

    @property
    def is_active(self) -> bool:
        return self.undone_by is None and self.subject is not None

    @property
    def changed_at(self) -> int:
        """The number of the decision that undid this one, or else its own number."""
        return self.undone_by or self.number


class DecisionRepository(Repository):
    """Open it with `immediate=True` to check the existing decisions and add one without a race."""

    table = JournalTable.DECISIONS

    def list_decisions(self) -> list[Decision]:
        """Return all decisions, oldest first."""
        self.verify_integrity()
        rows = self._connection.execute("SELECT * FROM decisions ORDER BY decision").fetchall()
        undone_by = {row["undoes"]: row["decision"] for row in rows}
        decisions = []
        for number, kind_name, subject_json, author, time, note, undoes in rows:
            kind = DecisionKind(kind_name)
            subject = parse_subject(kind, json.loads(subject_json))
            decisions.append(
                Decision(number, kind, subject, author, time, note, undoes, undone_by.get(number))
            )
        return decisions

    def add_decision(self, subject: Subject, author: str, note: str | None = None) -> int:
        """Append a decision about `subject` and return its number."""
        return self._insert_row(subject.kind, subject, author, note, undoes=None)

    def add_undo(self, number: int, author: str, note: str | None = None) -> int:
        """Append an undo of decision `number` and return the undo's number."""
        return self._insert_row(DecisionKind.UNDO, None, author, note, undoes=number)

    def redact_decision(self, number: int, subject: Subject | None, note: str | None) -> None:
        """Overwrite the subject and note of decision `number`. Only an erasure may do this."""
        self._connection.execute(
            "UPDATE decisions SET subject = ?, note = ? WHERE decision = ?",
            (_encode_subject(subject), note, number),
        )

    def _insert_row(
        self, kind: DecisionKind, subject: Subject | None, author: str, note: str | None, undoes: int | None
    ) -> int:
        row = (kind.value, _encode_subject(subject), author, datetime.now(UTC).isoformat(), note, undoes)
        query = "INSERT INTO decisions VALUES (NULL, ?, ?, ?, ?, ?, ?) RETURNING decision"
        return self._connection.execute(query, row).fetchall()[0][0]


def read_decisions(directory: Path) -> list[Decision]:
    """Return all decisions of the store in `directory`, oldest first."""
    with DecisionRepository.open(directory) as repository:
        return repository.list_decisions()


def _encode_subject(subject: Subject | None) -> str:
    return json.dumps(subject.to_json() if subject else {}, ensure_ascii=False)
