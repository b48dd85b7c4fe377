"""The directory of the Dagster instance that the command line, the UI and the daemon share."""

import sysconfig
from pathlib import Path

from idr_platform.core.atomic_files import write_atomically
from idr_platform.core.directories import create_private_directory
from idr_platform.settings import Project

INSTANCES_DIRECTORY = ".dagster"
INSTANCE_SETTINGS = """\
telemetry:
  enabled: false
nux:
  enabled: false
# At the default level, each run prints all of its events to the terminal.
python_logs:
  python_log_level: INFO
event_log_storage:
  module: dagster.core.storage.event_log
  class: ConsolidatedSqliteEventLogStorage
  config:
    base_dir:
      env: DAGSTER_HOME
# An erasure could not delete what a library prints from the stored logs.
compute_logs:
  module: dagster.core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
run_coordinator:
  module: dagster.core.run_coordinator
  class: QueuedRunCoordinator
  config:
    dequeue_interval_seconds: 1
retention:
  sensor:
    purge_after_days: 2
"""
# Text in a `dagster.yaml` of store format 1, and its replacement. The event log's database file is the same.
SETTINGS_MIGRATIONS = {
    "module: idr_platform.orchestration.event_log": "module: dagster.core.storage.event_log",
    "class: EventLog\n": "class: ConsolidatedSqliteEventLogStorage\n",
    "module: dagster._core.storage.noop_": "module: dagster.core.storage.noop_",
}


def get_dagster_environment(project: Project) -> dict[str, str]:
    """Return the environment variables with which a Dagster process finds `project` and its instance."""
    return {
        "DAGSTER_HOME": str(prepare_home(project)),
        "IDR_CONFIG": str(project.config),
        "IDR_ENV": project.environment,
    }


def get_script_path(name: str) -> str:
    """Return the path of a Dagster console script in this Python environment, which may not be on PATH."""
    return str(Path(sysconfig.get_path("scripts"), name))


def get_home_path(project: Project) -> Path:
    return project.home / INSTANCES_DIRECTORY / project.environment


def prepare_home(project: Project) -> Path:
    """Create or migrate the instance directory of `project`, and return it. A user's edits are kept."""
    path = create_private_directory(get_home_path(project)) / "dagster.yaml"
    stored = path.read_text(encoding="utf-8") if path.exists() else None
    settings = INSTANCE_SETTINGS if stored is None else stored
    for old_text, new_text in SETTINGS_MIGRATIONS.items():
        settings = settings.replace(old_text, new_text)
    if settings != stored:
        if "python_logs:" not in settings:
            settings += "\npython_logs:\n  python_log_level: INFO\n"
        write_atomically(path, settings)
    return path.parent
