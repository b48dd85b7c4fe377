"""Opens and closes incidents. An incident lasts as long as its problem, and alerts only when it opens."""

import json
import logging
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from idr_platform.errors import IdrError
from idr_platform.operations.alerts.alert import Alert, AlertKind
from idr_platform.settings import Project
from idr_platform.store.errors import DamagedStoreError
from idr_platform.store.journal.errors import JournalError
from idr_platform.store.journal.incidents import Incident, IncidentRepository

logger = logging.getLogger("idr_platform")
RETRY_SECONDS = 120


@contextmanager
def tolerate_journal_errors() -> Iterator[None]:
    """Log and suppress a failed journal write, so that it does not hide the result being reported."""
    try:
        yield
    except (JournalError, OSError, DamagedStoreError) as error:
        logger.warning(f"The journal could not be written: {error}")


def open_incident(project: Project, name: str, alert: Alert) -> None:
    """Open the incident `name` and send `alert`, unless it is already open."""
    incident = Incident(name, f"msg_{uuid.uuid4().hex}", json.dumps(asdict(alert)))
    try:
        with IncidentRepository.open(project.directory) as repository:
            repository.add_incident(incident)
    except JournalError, DamagedStoreError:
        # With a full disk or a damaged journal nothing can be recorded. A duplicate is better than no alert.
        for channel in project.settings.alerts.channels:
            _try_send_alert(project, channel, alert, incident.message_id)
    else:
        send_pending_alerts(project)


def close_incidents(directory: Path, names: Iterable[str]) -> None:
    """Close those of the incidents `names` that are open. Writes nothing if none is."""
    if open_names := set(names) & set(read_open_incidents(directory)):
        with IncidentRepository.open(directory) as repository:
            repository.delete_incidents(open_names)


def read_open_incidents(directory: Path) -> dict[str, Alert]:
    """Return the alert of each open incident, by incident name."""
    with IncidentRepository.open(directory) as repository:
        return {incident.name: _parse_alert(incident) for incident in repository.list_incidents()}


def send_pending_alerts(project: Project) -> None:
    """Send each open incident to the channels that have not received it. A failure is retried later."""
    settings = project.settings.alerts
    if not settings.channels:
        return
    with IncidentRepository.open(project.directory) as repository:
        incidents = repository.list_incidents()
    for incident in incidents:
        alert = _parse_alert(incident)
        if settings.warnings or alert.kind != AlertKind.WARNING:
            for channel in settings.channels:
                _send_if_due(project, channel, alert, incident.message_id)


def _parse_alert(incident: Incident) -> Alert:
    fields = json.loads(incident.alert_json)
    return Alert(**fields | {"kind": AlertKind(fields["kind"])})


def _send_if_due(project: Project, channel: str, alert: Alert, message_id: str) -> None:
    now = time.time()
    with IncidentRepository.open(project.directory) as repository:
        is_due = repository.claim_delivery(message_id, channel, now=now, retry_at=now + RETRY_SECONDS)
    if is_due and _try_send_alert(project, channel, alert, message_id):
        with IncidentRepository.open(project.directory) as repository:
            repository.mark_delivered(message_id, channel)


def _try_send_alert(project: Project, channel: str, alert: Alert, message_id: str) -> bool:
    """Return whether `alert` was delivered, and log a warning if it was not."""
    from idr_platform.operations.alerts.channels import send_alert  # lazy: it imports httpx

    try:
        send_alert(project.settings.alerts, channel, alert, message_id)
    except IdrError as error:
        logger.warning(f"The alert for channel `{channel}` was not sent, and will be retried. {error}")
        return False
    return True
