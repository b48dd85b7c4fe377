"""The record of the last completed expiry."""

import json
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from idr_platform.store.paths import StorePaths
from idr_platform.store.protected_files import read_protected_file, write_protected_file


@dataclass(frozen=True)
class ExpiryState:
    """The field names are persisted."""

    day: str = date.min.isoformat()
    settings: str = ""  # the `retention` section, as JSON
    horizons: dict[str, str] = field(default_factory=dict)  # by source: events before this time have expired


def read_expiry_state(directory: Path) -> ExpiryState:
    content = read_protected_file(directory, StorePaths(directory).expiry)
    return ExpiryState(**json.loads(content)) if content else ExpiryState()


def write_expiry_state(directory: Path, state: ExpiryState) -> None:
    """Replace the stored state. The caller must hold the writer lock."""
    write_protected_file(directory, StorePaths(directory).expiry, json.dumps(vars(state)))
