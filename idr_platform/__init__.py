"""Identity resolution: one stable id and one golden record per customer.

Every command imports this module, so it imports the rest of the package only on demand.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from idr_platform import hooks
from idr_platform.errors import IdrError

if TYPE_CHECKING:
    from idr_platform.operations.frames import Resolution, resolve_frames

__all__ = ["IdrError", "Resolution", "resolve_frames"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from idr_platform.operations import frames

    return getattr(frames, name)


def _read_collector_region(directory: Path) -> str | None:
    from idr_platform.store.journal.received import read_collector_region

    return read_collector_region(directory)


hooks.read_collector_region = _read_collector_region
