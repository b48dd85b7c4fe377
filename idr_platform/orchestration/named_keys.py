"""Asset key parts for the names that users give to sources and audiences."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable

from idr_platform.settings import Project


def map_source_key_parts(projects: Iterable[Project]) -> dict[str, str]:
    """Return the last part of the asset key of each source of `projects`, by source name."""
    return _map_key_parts(name for project in projects for name in project.settings.sources)


def map_audience_key_parts(projects: Iterable[Project]) -> dict[str, str]:
    """Return the last part of the asset key of each audience of `projects`, by audience name."""
    return _map_key_parts(name for project in projects for name in project.settings.audiences)


def _map_key_parts(names: Iterable[str]) -> dict[str, str]:
    """Map each of `names` to itself, or to an ASCII form with a digest if Dagster would reject it.

    Dagster derives an identifier from a key by replacing `-` and `.` with `_`. It must be ASCII and unique.
    """
    identifiers = {name: re.sub(r"\W", "_", name, flags=re.ASCII) for name in names}
    counts = Counter(identifier for name, identifier in identifiers.items() if name.isascii())
    return {
        name: name
        if name == identifier or (name.isascii() and counts[identifier] == 1)
        else f"{identifier}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"
        for name, identifier in identifiers.items()
    }
