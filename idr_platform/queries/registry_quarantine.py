"""List the registry's quarantine for the current registry state, which may be newer than the last run."""

from typing import Any

from idr_platform.pipeline.suppression.input_filter import drop_erased_rows
from idr_platform.settings import Project
from idr_platform.sources.evidence import build_evidence
from idr_platform.sources.input_names import RECEIVED
from idr_platform.sources.quarantine_reasons import QuarantineReason
from idr_platform.sources.readers.json_lines import parse_json_value
from idr_platform.sources.registry.entity_assignment import list_record_ids
from idr_platform.sources.registry_reader import read_registry_input
from idr_platform.sources.source_inputs import SourceInput, list_source_inputs


def list_quarantined_records(project: Project, *, blocked: bool = False) -> list[dict[str, Any]]:
    """Return the rows that the next run would quarantine: source, file, line, record_id, reason, payload.

    Records of blocked entities need no decision, and are included only if `blocked` is set.
    """
    records: list[dict[str, Any]] = []
    source_inputs = list_source_inputs(project, project.settings.registry.sources)
    for source_input in sorted(source_inputs, key=_get_sort_key):
        source, name = source_input.source, source_input.name
        batch, _ = read_registry_input(project, source, name, source_input.origin)
        # Exports overlap, and only the last input that contains a record determines its status.
        record_ids = set(list_record_ids(batch))
        records = [row for row in records if row["source"] != source or row["record_id"] not in record_ids]
        empty_evidence = build_evidence(batch.rows.clear(), source, load=0, version=0)
        quarantine = drop_erased_rows(project, empty_evidence, batch.quarantine, source).quarantine
        records += [
            {"source": source, "file": name, **row, "payload": _parse_payload(row["payload"])}
            for row in quarantine.drop_nulls("payload").iter_rows(named=True)
            if blocked or row["reason"] != QuarantineReason.BLOCKED_ENTITY
        ]
    return records


def _get_sort_key(source_input: SourceInput) -> tuple[str, bool, str]:
    # Received payloads sort last, because a manual entry may correct a row of a file.
    return source_input.source, source_input.name.startswith(RECEIVED), source_input.name


def _parse_payload(payload: str) -> Any:
    parsed = parse_json_value(payload)
    return payload if parsed is None else parsed
