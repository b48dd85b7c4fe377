"""The pydantic models of `idr.yaml`, with one module per section."""

from idr_platform.settings.model import Settings
from idr_platform.settings.project import Project, load_project, load_projects

__all__ = ["Project", "Settings", "load_project", "load_projects"]
