"""The `opt_outs` table: withdrawals of consent that take effect immediately, without a run."""

import json
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from idr_platform.core.consent import EVERY_PURPOSE, ConsentState
from idr_platform.errors import IdrError
from idr_platform.store.decision_subjects import RecordKey
from idr_platform.store.journal.repository import Repository
from idr_platform.store.journal.schema import JournalTable

if TYPE_CHECKING:
    import polars as pl

type Identifier = tuple[str, str]  # a type and a normalised value

JOURNAL_SOURCE = "$journal"  # the `source` of a withdrawal that names no record


class Withdrawal(NamedTuple):
    """One person's withdrawal of consent.

    It suppresses the profile of `record`. Without one, it suppresses every profile that has the most
    specific of the `identifiers`.
    """

    identifiers: Iterable[Identifier]
    purpose: str = EVERY_PURPOSE
    time: datetime | None = None  # None means the time at which it is stored
    record: RecordKey | None = None


class OptOutRepository(Repository):
    table = JournalTable.OPT_OUTS

    def list_rows(self) -> list[dict[str, str | None]]:
        """Return the stored columns of every row, for the privacy log."""
        self.verify_integrity()
        return [dict(row) for row in self._connection.execute("SELECT * FROM opt_outs ORDER BY rowid")]

    def add_rows(self, rows: Iterable[Mapping[str, str | None]]) -> None:
        """Store `rows` as `list_rows` returns them. A repeated withdrawal keeps the later time."""
        self._connection.executemany(
            """INSERT INTO opt_outs VALUES (:purpose, :identifiers, :time, :source, :record_id)
            ON CONFLICT DO UPDATE
            SET time = max(time, excluded.time), source = excluded.source, record_id = excluded.record_id""",
            map(dict, rows),
        )

    def list_withdrawals(self) -> list[Withdrawal]:
        """Return all withdrawals, in the order in which they were first added."""
        return list(self._read_by_row_id().values())

    def add_withdrawals(self, withdrawals: Iterable[Withdrawal]) -> None:
        """Store `withdrawals`. A repeat of the same purpose and identifiers keeps the later time."""
        rows = []
        for identifiers, purpose, time, record in withdrawals:
            distinct = sorted(set(identifiers))
            if not distinct:
                raise IdrError("A withdrawal needs at least one identifier.")
            timestamp = (time or datetime.now(UTC)).astimezone(UTC).isoformat(timespec="microseconds")
            source, record_id = record or (None, None)
            rows.append(
                {
                    "purpose": purpose,
                    "identifiers": json.dumps(distinct),
                    "time": timestamp,
                    "source": source,
                    "record_id": record_id,
                }
            )
        self.add_rows(rows)

    def read_consent_events(self) -> pl.DataFrame:
        """Return one row per withdrawal and identifier, with CONSENT_EVENT_COLUMNS.

        A withdrawal without a record has the source JOURNAL_SOURCE, and its row id as `record_id`.
        """
        # Lazy, because a run with nothing to do loads this module and must not pay for polars.
        import polars as pl

        from idr_platform.core.consent_columns import CONSENT_EVENT_COLUMNS

        self.verify_integrity()
        rows = self._connection.execute(
            """SELECT purpose, json_extract(identifier.value, '$[0]'), json_extract(identifier.value, '$[1]'),
                ?, time, coalesce(source, ?), coalesce(record_id, CAST(opt_outs.rowid AS TEXT))
            FROM opt_outs, json_each(identifiers) AS identifier""",
            (ConsentState.WITHDRAWN.value, JOURNAL_SOURCE),
        )
        events = pl.DataFrame(
            list(map(tuple, rows)), schema=dict.fromkeys(CONSENT_EVENT_COLUMNS, pl.String), orient="row"
        )
        time = pl.col("time").str.to_datetime("%+", time_unit="us", time_zone="UTC")
        return events.with_columns(time, pl.col("source").cast(pl.Categorical))

    def get_version(self) -> tuple[int, float]:
        """Return a value that changes when a withdrawal is added, deleted or repeated."""
        count, time_sum = self._connection.execute(
            "SELECT count(*), total(julianday(time)) FROM opt_outs"
        ).fetchone()
        return count, time_sum

    def erase_references(self, identifiers: Iterable[Identifier], records: Iterable[RecordKey]) -> None:
        """Remove an erased person's `identifiers` and `records` from all withdrawals.

        A withdrawal still applies to its other identifiers, such as a phone that a housemate shares.
        """
        erased_identifiers, erased_records = set(identifiers), set(records)
        for row_id, withdrawal in self._read_by_row_id().items():
            remaining = set(withdrawal.identifiers) - erased_identifiers
            has_erased_identifier = remaining != set(withdrawal.identifiers)
            if has_erased_identifier:
                self._connection.execute("DELETE FROM opt_outs WHERE rowid = ?", (row_id,))
            if remaining and (has_erased_identifier or withdrawal.record in erased_records):
                self.add_withdrawals([Withdrawal(remaining, withdrawal.purpose, withdrawal.time)])

    def _read_by_row_id(self) -> dict[int, Withdrawal]:
        self.verify_integrity()
        rows = self._connection.execute("SELECT rowid, * FROM opt_outs ORDER BY rowid")
        return {
            row_id: Withdrawal(
                [(type_, value) for type_, value in json.loads(identifiers)],
                purpose,
                datetime.fromisoformat(time),
                None if source is None else (source, record_id),
            )
            for row_id, purpose, identifiers, time, source, record_id in rows
        }


def record_withdrawal(
    directory: Path,
    identifiers: Iterable[Identifier],
    *,
    purpose: str = EVERY_PURPOSE,
    time: datetime | None = None,
    record: RecordKey | None = None,
) -> None:
    """Store one `Withdrawal` durably."""
    record_withdrawals(directory, [Withdrawal(identifiers, purpose, time, record)])


def record_withdrawals(directory: Path, withdrawals: Iterable[Withdrawal]) -> None:
    """Store `withdrawals` durably, in one transaction."""
    with OptOutRepository.open(directory) as repository:
        repository.add_withdrawals(withdrawals)


def read_opt_outs(directory: Path) -> pl.DataFrame:
    """Return the journal's withdrawals, with CONSENT_EVENT_COLUMNS."""
    with OptOutRepository.open(directory) as repository:
        return repository.read_consent_events()


def erase_opt_outs(directory: Path, identifiers: Iterable[Identifier], records: Iterable[RecordKey]) -> None:
    """Apply `OptOutRepository.erase_references` in one transaction."""
    with OptOutRepository.open(directory, immediate=True) as repository:
        repository.erase_references(identifiers, records)
