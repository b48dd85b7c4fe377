"""Lists the findings that a snapshot's loads have recorded."""

from collections.abc import Iterator

from idr_platform.core.findings import Finding, intersect_empty_columns
from idr_platform.pipeline.plan import compute_fingerprint
from idr_platform.settings import Settings
from idr_platform.store.state import Load, SnapshotState


def list_findings(state: SnapshotState, settings: Settings) -> Iterator[tuple[str, Finding, str]]:
    """Yield the source, the finding and a description that names the file, once per source and problem.

    A run reads every input again when its source's settings change. A load that such a run left with older
    settings belongs to a file that no longer exists, so its findings are omitted.
    """
    fingerprints = {name: compute_fingerprint(source) for name, source in settings.sources.items()}
    has_current_settings = state.settings_fingerprints.get("sources") == compute_fingerprint(settings.sources)
    seen = set()
    loads_by_source: dict[str, list[Load]] = {}
    for load in state.loads.values():
        if load.source not in fingerprints:
            continue
        if has_current_settings and load.mapping_fingerprint != fingerprints[load.source]:
            continue
        loads_by_source.setdefault(load.source, []).append(load)
        for finding in load.findings or ():
            if (key := (load.source, finding.key)) not in seen:
                seen.add(key)
                file = "" if load.file.startswith("$") else f", file `{load.file}`"
                yield load.source, finding, f"source `{load.source}`{file}: {finding.message}"
    for name, loads in loads_by_source.items():
        if columns := intersect_empty_columns(load.empty_columns for load in loads):
            message = f"no row has a usable value in `{'`, `'.join(columns)}`. Correct or remove the mapping"
            yield name, Finding(columns[0], message), f"source `{name}`: {message}"
