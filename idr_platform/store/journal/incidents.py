"""The `incidents` table, and the delivery state of each incident's alert in `incident_notices`."""

from collections.abc import Iterable
from typing import NamedTuple

from idr_platform.store.journal.repository import Repository
from idr_platform.store.journal.schema import JournalTable


class Incident(NamedTuple):
    """An open incident."""

    name: str
    message_id: str  # the same for every delivery attempt, so that a receiver can drop duplicates
    alert_json: str


class IncidentRepository(Repository):
    table = JournalTable.INCIDENTS

    def list_incidents(self) -> list[Incident]:
        rows = self._connection.execute("SELECT incident, identity, alert FROM incidents")
        return [Incident(*row) for row in rows]

    def add_incident(self, incident: Incident) -> None:
        """Store `incident`, unless one with its name is already open."""
        self._connection.execute("INSERT OR IGNORE INTO incidents VALUES (?, ?, ?)", incident)

    def delete_incidents(self, names: Iterable[str]) -> None:
        """Delete the incidents with these `names`, and their delivery state."""
        self._connection.executemany("DELETE FROM incidents WHERE incident = ?", zip(names))
        self._connection.execute(
            "DELETE FROM incident_notices WHERE identity NOT IN (SELECT identity FROM incidents)"
        )

    def claim_delivery(self, message_id: str, channel: str, *, now: float, retry_at: float) -> bool:
        """Return whether the alert is due on `channel` at `now`, and if so postpone it until `retry_at`.

        Postponing it keeps a run and the sensor from both sending it. Both times are Unix timestamps.
        """
        query = """INSERT INTO incident_notices VALUES (?, ?, ?)
            ON CONFLICT DO UPDATE SET due = excluded.due WHERE due <= ?"""
        return self._connection.execute(query, (message_id, channel, retry_at, now)).rowcount > 0

    def mark_delivered(self, message_id: str, channel: str) -> None:
        self._connection.execute("REPLACE INTO incident_notices VALUES (?, ?, NULL)", (message_id, channel))
