"""Records which content was last published to the warehouse.

The marker is a cache of the warehouse's own state table: losing it costs one extra query.
"""

from pathlib import Path

from idr_platform.core.atomic_files import write_atomically
from idr_platform.store.paths import StorePaths


def matches_warehouse_marker(directory: Path, content_description: str) -> bool:
    """Return whether the marker exists and equals `content_description`."""
    path = StorePaths(directory).warehouse_marker
    return path.exists() and path.read_bytes() == content_description.encode()


def write_warehouse_marker(directory: Path, content_description: str) -> None:
    write_atomically(StorePaths(directory).warehouse_marker, content_description)
