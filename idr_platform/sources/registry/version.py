"""The registry's version token. Planning a run needs it, so this module imports no heavy library."""

import hashlib
from collections.abc import Iterable

from idr_platform.settings.server import Registry
from idr_platform.store.decision_subjects import REGISTRY_KINDS
from idr_platform.store.journal.decisions import Decision


def compute_registry_version(decisions: Iterable[Decision], settings: Registry) -> str:
    """Return a digest of all decisions and settings that can change a record's entity."""
    numbers = [each.number for each in decisions if each.kind in REGISTRY_KINDS and each.is_active]
    content = f"{numbers}{settings.model_dump_json(exclude_defaults=True)}"
    return hashlib.sha256(content.encode()).hexdigest()[:16]
