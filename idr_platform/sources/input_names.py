"""The names and origins of a source's inputs."""

from pathlib import Path

from idr_platform.sources.locations.source_file import SourceFile
from idr_platform.store.journal.received import Month

RECEIVED, MAIL, DATABASE = "$received", "$mail", "$database"  # the names of inputs that are not a file
DELETED_INPUT_TOKEN = "gone"

# A file, saved mail, a month of received payloads, or None for an input that no longer exists.
type Origin = SourceFile | list[Path] | Month | None


def build_load_key(source_name: str, input_name: str, *, is_snapshot: bool = False) -> str:
    """Return an input's key in `SnapshotState.loads`. All files of a snapshot source share one key."""
    return f"{source_name}/{'' if is_snapshot else input_name}"
