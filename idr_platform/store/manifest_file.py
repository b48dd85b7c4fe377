"""The JSON format of `manifest.json`."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from idr_platform.errors import IdrError
from idr_platform.store.checksums import CHECKSUM_MISMATCH, FileChecksum, compute_checksum
from idr_platform.store.errors import DamagedStoreError
from idr_platform.store.journal.connection import has_journal
from idr_platform.store.journal.protected_files import ProtectedFileRepository
from idr_platform.store.paths import StorePaths
from idr_platform.store.state import SnapshotState
from idr_platform.store.tables import Table, TableFiles

STORE_FORMAT = 1
CHECKSUM_KEY = "checksum"  # of the rest of the document


@dataclass(frozen=True)
class SnapshotEntry:
    number: int
    created: str
    tables: dict[Table, TableFiles]
    state: SnapshotState


@dataclass(frozen=True)
class ManifestDocument:
    format: int
    snapshots: list[SnapshotEntry]
    current: int | None
    newest: int | None
    held: int | None
    # By table file name. Optional in format 1, like the document's own checksum.
    files: dict[str, FileChecksum] = field(default_factory=dict)


def encode_document(document: ManifestDocument) -> bytes:
    """Serialise `document` as JSON, with its own checksum."""
    fields = _get_adapter().dump_python(document, by_alias=True)
    return _encode_json(fields | {CHECKSUM_KEY: _compute_document_checksum(fields)})


def read_document(directory: Path) -> ManifestDocument | None:
    """Read the manifest of the store in `directory`. Return None if it has never had one.

    Raises DamagedStoreError if the manifest was deleted or changed, and IdrError if its format is too new.
    """
    path = StorePaths(directory).manifest
    # In this order, so that a first publication between the tests is not mistaken for a deletion.
    if not path.exists() and not _is_manifest_expected(directory):
        return None
    try:
        return _decode_document(path, path.read_bytes())
    except FileNotFoundError:
        raise DamagedStoreError.from_path(path, "is missing") from None
    except ValueError, TypeError, KeyError:
        raise DamagedStoreError.from_path(path, "is damaged: it is not a valid manifest") from None


def _is_manifest_expected(directory: Path) -> bool:
    """Return whether the journal records a manifest. A first run that died leaves table files without one."""
    if not has_journal(directory):
        return False
    with ProtectedFileRepository.open(directory) as repository:
        return bool(repository.get_checksums(StorePaths(directory).manifest))


def _decode_document(path: Path, content: bytes) -> ManifestDocument:
    fields = json.loads(content)
    if fields["format"] > STORE_FORMAT:
        raise IdrError(
            f"The store in {path.parent} has format {fields['format']}, and this version of idr-platform "
            f"reads up to format {STORE_FORMAT}. Upgrade idr-platform."
        )
    if CHECKSUM_KEY in fields and fields.pop(CHECKSUM_KEY) != _compute_document_checksum(fields):
        raise DamagedStoreError.from_path(path, CHECKSUM_MISMATCH)
    document = _get_adapter().validate_python(fields, extra="forbid")
    numbers = {entry.number for entry in document.snapshots}
    if not {document.current, document.newest, document.held} <= {None, *numbers}:
        raise DamagedStoreError.from_path(path, "is damaged: it refers to a snapshot that it does not list")
    return document


def _compute_document_checksum(fields: dict[str, object]) -> str:
    return compute_checksum(_encode_json(fields))


def _encode_json(fields: dict[str, object]) -> bytes:
    # Pydantic's own JSON would turn an infinite metric into null.
    return json.dumps(fields, default=datetime.isoformat).encode()


@cache
def _get_adapter() -> TypeAdapter[ManifestDocument]:
    return TypeAdapter(ManifestDocument)
