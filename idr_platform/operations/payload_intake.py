"""Accept one payload from a webhook or a manual entry."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from idr_platform.settings import Project
from idr_platform.sources.registry.editor import read_registry_state
from idr_platform.sources.registry.entity_assignment import assign_entities
from idr_platform.sources.registry.payloads import from_lines, to_json_line
from idr_platform.store.journal.opt_outs import record_withdrawals
from idr_platform.store.journal.received import Message, ReceivedRepository
from idr_platform.sync.consent.payloads import find_withdrawals, select_consent_payloads


class PayloadReceipt(NamedTuple):
    record_id: str | None
    entity_id: str | None
    reason: str | None  # the quarantine reason, if any


def receive_payload(
    project: Project, source_name: str, message_id: str, payload: dict[str, Any]
) -> PayloadReceipt:
    """Journal `payload` and its consent withdrawals, and return how the next run will store it."""
    line = to_json_line(payload)
    with ReceivedRepository.open(project.directory) as received:
        received.add_messages(source_name, [Message(message_id, line)])
    record_payload_withdrawals(
        project, source_name, select_consent_payloads([line], project.settings.sources[source_name])
    )
    return preview_assignment(project, source_name, line)


def preview_assignment(project: Project, source_name: str, line: str) -> PayloadReceipt:
    """Return the record id and entity that the JSON `line` would get now. Writes nothing."""
    state = read_registry_state(project)
    batch, _ = assign_entities(
        from_lines([(1, line)]).rows, source_name, project.settings, state, brand=project.brand
    )
    [row] = batch.rows.to_dicts() or batch.quarantine.to_dicts()
    return PayloadReceipt(row["record_id"], row.get("entity_id"), row.get("reason"))


def record_payload_withdrawals(project: Project, source_name: str, lines: list[str]) -> None:
    if lines and (withdrawals := find_withdrawals(lines, source_name, project.settings, datetime.now(UTC))):
        record_withdrawals(project.directory, withdrawals)
