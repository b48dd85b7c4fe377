"""Functions that a lower layer calls and a higher layer implements.

`idr_platform/__init__.py` assigns them, so they are set before any other module of the package runs.
"""

from collections.abc import Callable
from pathlib import Path

# Returns the collector's region from a store directory, or None if the brand has never had a collector.
# The settings loader needs it, and the store, which depends on the settings, has it.
read_collector_region: Callable[[Path], str | None]
