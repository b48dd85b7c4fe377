"""Release a record from the registry's quarantine, or add a record manually."""

import uuid
from datetime import UTC, datetime
from typing import Any, NamedTuple

from idr_platform.errors import IdrError
from idr_platform.operations.payload_intake import PayloadReceipt, preview_assignment, receive_payload
from idr_platform.settings import Project
from idr_platform.sources.readers.table import fold_column_name
from idr_platform.sources.registry.editor import edit_registry
from idr_platform.sources.registry.entity_assignment import build_payload_request, list_record_ids
from idr_platform.sources.registry.payloads import to_json_line
from idr_platform.sources.registry.state import SenderStatus
from idr_platform.sources.registry_reader import read_registry_input
from idr_platform.sources.source_inputs import list_source_inputs
from idr_platform.store.decision_subjects import RecordKey


class AssignmentResult(NamedTuple):
    decisions: list[int]
    entity_id: str
    sender: SenderStatus | None  # after the assignment; None if the record has no sender


def assign_record_to_entity(
    project: Project, record: RecordKey, entity: str, *, author: str, note: str | None = None
) -> AssignmentResult:
    """Assign a quarantined or stored `record` to `entity`, and approve its sender."""
    source, record_id = record
    _require_source(project, source)
    senders = []
    for source_input in list_source_inputs(project, [source]):
        batch, batch_senders = read_registry_input(project, source, source_input.name, source_input.origin)
        if record_id in list_record_ids(batch):
            senders += batch_senders.filter(record_id=record_id)["sender"].to_list() or [None]
    if not senders:
        raise IdrError(f"The source `{source}` has no record with that id.")
    sender = senders[-1]
    with edit_registry(project, author, note) as editor:
        editor.assign_record(record, entity, sender)
    return AssignmentResult(
        editor.decision_numbers,
        editor.find_live_entity(entity),
        editor.state.get_sender_status(sender) if sender else None,
    )


def add_manual_record(
    project: Project, source: str, values: dict[str, Any], entity: str | None, *, author: str
) -> PayloadReceipt:
    """Journal a record with the column `values`. The source's look-ups apply unless `entity` is given."""
    _require_source(project, source)
    settings = project.settings.sources[source]
    if settings.snapshot:
        raise IdrError(f"The source `{source}` has `snapshot: true`, so it contains only its newest file.")
    entry_id = str(uuid.uuid4())
    # A run reads one variant of each column name and prefers the configured one, so convert to that.
    configured_names = {
        fold_column_name(name): name for name in build_payload_request(source, project.settings).columns or ()
    }
    values = {configured_names.get(fold_column_name(name), name): value for name, value in values.items()}
    defaults = dict.fromkeys(settings.roles.get("time", [])[-1:], datetime.now(UTC).isoformat())
    payload = defaults | {settings.key if isinstance(settings.key, str) else "entry_id": entry_id} | values
    record_id, _, reason = preview_assignment(project, source, to_json_line(payload))
    if record_id is None:
        raise IdrError(f"The entry cannot be read ({reason}). Give it the columns of the source's `key`.")
    if entity is not None:
        with edit_registry(project, author) as editor:
            editor.assign_record((source, record_id), entity, None)
    return receive_payload(project, source, entry_id, payload)


def _require_source(project: Project, source: str) -> None:
    known = project.settings.registry.sources
    if source not in known:
        raise IdrError(
            f"That source is not under `registry.sources`, which has: {', '.join(known) or 'none'}."
        )
