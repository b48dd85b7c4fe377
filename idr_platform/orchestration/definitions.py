"""Assembles the assets, jobs, sensors and schedules of a project."""

from pathlib import Path

import dagster as dg

from idr_platform.errors import IdrError
from idr_platform.orchestration.automation import Triggers, build_automation
from idr_platform.orchestration.job import build_resolve_job, list_partition_keys
from idr_platform.orchestration.maintenance import build_maintenance
from idr_platform.orchestration.resources import ProjectResource
from idr_platform.orchestration.sync import build_sync
from idr_platform.orchestration.verification import build_verification
from idr_platform.settings import load_projects
from idr_platform.settings.project import DEFAULT_ENVIRONMENT


def build_definitions(
    config: Path | str = "idr.yaml", environment: str = DEFAULT_ENVIRONMENT
) -> dg.Definitions:
    """Return the Dagster definitions of the project in `config`.

    They set no default executor or IO manager, and their asset keys start with `idr/`, so they can be merged
    with other definitions.
    """
    config = Path(config).absolute()
    try:
        projects = load_projects(config, environment=environment)
    except IdrError:
        # The UI still opens, and each run or tick reports the error.
        projects = {}
    triggers = Triggers(config, environment, list_partition_keys(projects))
    return dg.Definitions.merge(
        build_resolve_job(ProjectResource(config=str(config), environment=environment), projects),
        build_automation(triggers, projects),
        build_verification(triggers, projects),
        build_sync(triggers, projects),
        build_maintenance(triggers),
    )


def build_code_location(config: Path | str, environment: str) -> dg.Definitions:
    """Return the definitions of a code location that contains only this project."""
    # Assets that are materialised from the UI belong to no job, and so use the default executor.
    return dg.Definitions.merge(
        build_definitions(config, environment), dg.Definitions(executor=dg.in_process_executor)
    )
