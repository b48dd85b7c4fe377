"""The content of an alert: counts and names from the settings, never personal values."""

import shlex
from dataclasses import dataclass
from enum import StrEnum, auto

from idr_platform.settings import Project
from idr_platform.settings.project import DEFAULT_BRAND, DEFAULT_ENVIRONMENT


class AlertKind(StrEnum):
    """The event type of an alert. Webhooks receive it as `idr.<kind>`."""

    WARNING = auto()
    HELD = auto()
    FAILED = auto()
    DIVERGED = auto()
    SYNC_FAILED = auto()
    SYNC_HELD = auto()
    # A maintenance task failed.
    PRIVACY_LOG = auto()
    RETENTION = auto()
    WAREHOUSE = auto()


@dataclass(frozen=True)
class Alert:
    """The field names are the keys of the webhook payload and of the stored JSON."""

    kind: AlertKind
    title: str
    moved: list[str]  # one line per symptom, such as a metric that changed
    cause: str
    command: str  # the suggested next step
    brand: str
    environment: str

    @property
    def subject(self) -> str:
        return f"[idr {self.environment}/{self.brand}] {self.title}"

    @property
    def text(self) -> str:
        lines = [self.subject, *(f"- {line}" for line in self.moved)]
        return "\n".join([*lines, f"Likely cause: {self.cause}", f"Next: {self.command}"])


def build_alert(
    project: Project, kind: AlertKind, title: str, details: list[str], cause: str, command: str
) -> Alert:
    """Return an alert for the brand and environment of `project`."""
    return Alert(kind, title, details, cause, command, project.brand, project.environment)


def format_command(project: Project, name: str, *arguments: str) -> str:
    """Return the `idr` command `name` in backticks, with the options that select `project`."""
    words = ["idr", *name.split(), *arguments]
    if project.brand != DEFAULT_BRAND:
        words += ["--brand", project.brand]
    if project.environment != DEFAULT_ENVIRONMENT:
        words += ["--env", project.environment]
    return f"`{shlex.join(words)}`"
