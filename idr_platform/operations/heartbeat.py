"""The daemon's heartbeat. A stopped daemon cannot send an alert, so a monitor must detect silence."""

from collections.abc import Collection
from datetime import UTC, datetime

from idr_platform.core.directories import create_private_directory
from idr_platform.errors import IdrError
from idr_platform.settings import Project
from idr_platform.store.paths import StorePaths


def send_heartbeat(projects: Collection[Project]) -> None:
    """Record the time for `idr status`, and request each heartbeat URL. Raises IdrError on a failure."""
    for project in projects:
        StorePaths(create_private_directory(project.directory)).heartbeat.touch()
    for variable_name in {project.settings.monitoring.heartbeat_env for project in projects}:
        if variable_name:
            _request_heartbeat_url(variable_name)


def get_last_heartbeat(project: Project) -> datetime | None:
    """Return when the daemon was last active, or None if it never was."""
    path = StorePaths(project.directory).heartbeat
    return datetime.fromtimestamp(path.stat().st_mtime, UTC) if path.exists() else None


def _request_heartbeat_url(variable_name: str) -> None:
    from idr_platform.core.http_client import RetryingClient, RetryPolicy, read_secret

    with RetryingClient(RetryPolicy(max_attempts=2, timeout=10, max_backoff=1)) as client:
        response = client.send_with_retries("GET", read_secret(variable_name))
    if not response.is_success:
        raise IdrError(f"The URL in {variable_name} returned HTTP {response.status_code}.")
