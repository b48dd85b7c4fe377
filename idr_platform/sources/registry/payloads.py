"""Read files, saved mail and the journal as payloads: one JSON object per row, with all its columns."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from idr_platform.errors import IdrError
from idr_platform.settings import Project
from idr_platform.settings.sources import to_column_list
from idr_platform.sources.file_reader import prefix_errors_with_path, read_file, read_tables
from idr_platform.sources.locations.source_file import SourceFile
from idr_platform.sources.quarantine_reasons import QuarantineReason
from idr_platform.sources.readers.table import (
    LINE,
    PAYLOAD,
    Table,
    build_quarantine,
    find_column,
    flatten_nested_columns,
)
from idr_platform.sources.readers.values import to_text
from idr_platform.sources.registry import mail
from idr_platform.sources.registry.entity_assignment import PAYLOAD_COLUMNS, build_payload_request
from idr_platform.store.journal.received import Month, ReceivedRepository

_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"))


class Payloads(NamedTuple):
    rows: pl.DataFrame  # PAYLOAD_COLUMNS
    unreadable: pl.DataFrame  # QUARANTINE_COLUMNS


def to_json_line(payload: dict[str, Any]) -> str:
    """Encode `payload` as one line. A lone surrogate (from a truncated JavaScript string) becomes `?`."""
    return _ENCODER.encode(payload).encode(errors="replace").decode()


def from_lines(lines: Sequence[tuple[int, str]] = ()) -> Payloads:
    return Payloads(pl.DataFrame(lines, PAYLOAD_COLUMNS, orient="row"), build_quarantine())


def from_journal(project: Project, name: str, month: Month) -> Payloads:
    with ReceivedRepository.open(project.directory) as received:
        return from_lines(received.read_payloads(name, month.after, month.last))


def from_mail(paths: Sequence[Path]) -> Payloads:
    lines, oversized = [], []
    for number, path in enumerate(paths, 1):
        if path.stat().st_size > mail.MAX_BYTES:
            oversized.append((number, QuarantineReason.TOO_LARGE, to_json_line({"file": path.name})))
        else:
            lines.append((number, to_json_line(mail.parse_mail(path.read_bytes()))))
    return Payloads(from_lines(lines).rows, build_quarantine(oversized))


def from_file(project: Project, name: str, file: SourceFile) -> Payloads:
    """Read `file` as payloads. Raises IdrError if it lacks a mapped column or a look-up's column."""
    settings = project.settings
    read_file(file, settings.sources[name])
    parts, unreadable = [from_lines().rows], [build_quarantine()]
    with prefix_errors_with_path(file):
        for table in read_tables(file, replace(build_payload_request(name, settings), columns=None)):
            unreadable.append(table.quarantine)
            if table.frame.height:
                parts.append(_encode_rows(table))
            if table.frame.height and not table.is_sparse:
                _check_lookup_columns(table.frame, name, project)
    return Payloads(pl.concat(parts), pl.concat(unreadable))


def _encode_rows(table: Table) -> pl.DataFrame:
    frame = flatten_nested_columns(table.frame.lazy()).collect()
    lines = frame[LINE] if LINE in frame else pl.int_range(1, frame.height + 1, eager=True)
    if table.is_sparse:
        return frame.select(line=lines, payload=PAYLOAD)
    cells = pl.DataFrame([to_text(column) for column in frame.drop(LINE, PAYLOAD, strict=False)])
    return pl.DataFrame({"line": lines.cast(pl.Int64), "payload": cells.to_struct().struct.json_encode()})


def _check_lookup_columns(frame: pl.DataFrame, name: str, project: Project) -> None:
    """Raise IdrError if a look-up's column is missing, which would pass every row to a weaker look-up."""
    optional = project.settings.sources[name].optional
    for look_up in project.settings.registry.sources[name]:
        for column in to_column_list(look_up.columns):
            if column not in optional and find_column(frame, column) is None:
                raise IdrError(
                    f"The column `{column}`, which a look-up names, is missing. "
                    "Restore it, change the look-up, or list it under the source's `optional`."
                )
