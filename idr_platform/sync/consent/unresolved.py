"""Lists the consent columns and values that the settings leave unresolved."""

from idr_platform.pipeline.findings import list_findings
from idr_platform.settings.project import Project
from idr_platform.sources.review import list_unresolved_problems
from idr_platform.store.snapshot import Snapshot, read_manifest

MAX_LISTED_PROBLEMS = 5


def describe_unresolved_consent(project: Project, snapshot: Snapshot) -> str | None:
    """Return why a sync of `snapshot` may send only removals, or None if it may add members too.

    The newest and the held snapshot count as well, because their withdrawals do.
    """
    manifest = read_manifest(project.directory)
    snapshots = (snapshot, manifest.get_snapshot(manifest.newest), manifest.get_snapshot(manifest.held))
    problems = {
        (source_name, finding.column): description
        for each in snapshots
        if each
        for source_name, finding, description in list_findings(each.state, project.settings)
        if finding.blocks_additions
    }
    for name, source in project.settings.sources.items():
        for column, problem in list_unresolved_problems(source).items():
            problems.setdefault((name, column), f"source `{name}`: {problem}")
    if not problems:
        return None
    listed = list(problems.values())[:MAX_LISTED_PROBLEMS]
    more = [f"{len(problems) - len(listed)} more"] if len(problems) > len(listed) else []
    return (
        f"Consent is unresolved, so only removals were sent: {'; '.join(listed + more)}. Then run `idr run`."
    )
