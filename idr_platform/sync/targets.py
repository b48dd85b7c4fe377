"""Targets: the locations that destinations point to.

A ledger belongs to a location, not to a name in `idr.yaml`. A renamed destination keeps its ledger. One that
is deleted or pointed elsewhere leaves a *retired* target, which sync empties.
"""

import hashlib
import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from idr_platform.core import object_storage
from idr_platform.core.http_client import RetryingClient
from idr_platform.errors import IdrError
from idr_platform.settings.project import DEFAULT_BRAND, DEFAULT_ENVIRONMENT, Project, load_projects
from idr_platform.settings.sync import Audience, Destination, FileDestination
from idr_platform.store.journal.sync_state import SyncTargetRepository
from idr_platform.sync.destinations.adapter import Adapter
from idr_platform.sync.destinations.file import FileAdapter
from idr_platform.sync.destinations.google import GoogleAdapter
from idr_platform.sync.destinations.klaviyo import KlaviyoAdapter
from idr_platform.sync.destinations.meta import MetaAdapter
from idr_platform.sync.destinations.webhook import WebhookAdapter

ADAPTERS: dict[str, Any] = {
    "file": FileAdapter,
    "webhook": WebhookAdapter,
    "meta": MetaAdapter,
    "google": GoogleAdapter,
    "klaviyo": KlaviyoAdapter,
}
# The settings that identify a location. Credentials and API versions can change without changing it.
LOCATION_SETTINGS = {
    "file": ("path",),
    "webhook": ("url", "audience"),
    "meta": ("base_url", "audience_id"),
    "google": ("base_url", "audience_id"),
    "klaviyo": ("base_url", "list_id"),
}


@dataclass(frozen=True)
class Target:
    """A destination's location, with the audience that it must contain."""

    name: str
    destination: Destination
    audience: Audience
    is_retired: bool = False

    @property
    def key(self) -> str:
        """A digest of the location. It is persisted, as the name of the ledger."""
        type_ = self.destination.type
        location = [getattr(self.destination, name).rstrip("/") for name in LOCATION_SETTINGS[type_]]
        return f"{type_}-{hashlib.sha256(json.dumps(location).encode()).hexdigest()[:16]}"

    def get_output_path(self, project: Project) -> Path | str | None:
        """Return the CSV path or object URL of a file destination, or None for other types."""
        if self.destination.type != "file":
            return None
        path = str(self.destination.path)
        return path if object_storage.is_url(path) else project.root / path

    def has_output_file(self, project: Project) -> bool:
        path = self.get_output_path(project)
        return object_storage.has_object(path) if isinstance(path, str) else bool(path and path.exists())

    def delete_output_file(self, project: Project) -> None:
        path = self.get_output_path(project)
        if isinstance(path, str):
            object_storage.delete_object(path)
        elif path:
            path.unlink()

    def create_adapter(self, project: Project, client: RetryingClient) -> Adapter:
        if output_path := self.get_output_path(project):
            return FileAdapter(client, output_path, self.audience.fields)
        if self.destination.type == "google":
            return GoogleAdapter(client, self.destination, declares_consent=not self.audience.is_suppression)
        return ADAPTERS[self.destination.type](client, self.destination)


@dataclass(frozen=True)
class TargetState:
    """What the journal records about a target."""

    target: Target  # with the audience for which its members were sent
    approved_fingerprint: str | None  # of the settings under which it may be synced
    synced_at: str | None
    snapshot_number: int | None
    error: str | None
    hold_reason: str | None


def list_configured_targets(project: Project) -> list[Target]:
    """Return a target for each destination in `idr.yaml`, and a file target for each audience without one."""
    audiences = project.settings.audiences
    destinations = list(project.settings.destinations.items())
    routed_audiences = {destination.audience for _, destination in destinations}
    destinations += [
        (name, FileDestination(type="file", audience=name, path=None))
        for name in audiences
        if name not in routed_audiences
    ]
    targets = []
    for name, destination in destinations:
        if destination.type == "file" and not object_storage.is_url(destination.path):
            path = os.path.normpath(destination.path or _build_default_path(project, name))
            destination = destination.model_copy(update={"path": Path(path).as_posix()})
        targets.append(Target(name, destination, audiences[destination.audience]))
    return targets


def list_targets(project: Project) -> list[Target]:
    """Return the retired targets, then the configured ones. Raises IdrError if two share a location."""
    configured: dict[str, Target] = {}
    for target in list_configured_targets(project):
        if (duplicate := configured.setdefault(target.key, target)) is not target:
            raise IdrError(f"The destinations {duplicate.name} and {target.name} point to the same location.")
    retired = [
        replace(state.target, is_retired=True)
        for key, state in read_target_states(project.directory).items()
        if key not in configured
    ]
    return [*retired, *configured.values()]


def check_target_ownership(project: Project, target: Target, *, is_new: bool) -> None:
    """Raise IdrError if another brand or production uses `target`, or if it would overwrite a user's file."""
    for environment in {project.environment, DEFAULT_ENVIRONMENT}:
        for other in load_projects(project.config, environment=environment).values():
            if other.directory == project.directory:
                continue
            if any(other_target.key == target.key for other_target in list_configured_targets(other)):
                raise IdrError(
                    f"Brand {other.brand} in {environment} points to the same location. "
                    "Give each its own destination, under `brands:` or `environments:`."
                )
    destination = target.destination
    if is_new and destination.type == "file" and target.has_output_file(project):
        raise IdrError(f"{destination.path} exists, and sync did not write it. Move it, or set `path`.")


def read_target_states(directory: Path) -> dict[str, TargetState]:
    """Return the state of every target that was ever synced and not deleted, by target key."""
    with SyncTargetRepository.open(directory) as repository:
        rows = repository.list_targets()
    destination_type: TypeAdapter[Destination] = TypeAdapter(Destination)
    return {
        row.key: TargetState(
            Target(
                row.name,
                destination_type.validate_json(row.destination_json),
                Audience.model_validate_json(row.audience_json),
            ),
            row.approved_fingerprint,
            row.synced_at,
            row.snapshot_number,
            row.error,
            row.hold_reason,
        )
        for row in rows
    }


def register_target(directory: Path, target: Target, approved_fingerprint: str) -> None:
    """Store the settings of `target` before sending, so that members can be removed if `idr.yaml` changes."""
    with SyncTargetRepository.open(directory) as repository:
        repository.upsert_target(
            target.key,
            target.name,
            target.destination.model_dump_json(),
            target.audience.model_dump_json(),
            approved_fingerprint,
        )


def _build_default_path(project: Project, name: str) -> Path:
    if (project.environment, project.brand) == (DEFAULT_ENVIRONMENT, DEFAULT_BRAND):
        return Path("audiences", f"{name}.csv")
    return Path("audiences", project.environment, project.brand, f"{name}.csv")
