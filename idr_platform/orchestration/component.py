"""The Dagster component that adds a project to a `dg` project."""

import dagster as dg
from pydantic import Field

from idr_platform.orchestration.definitions import build_definitions
from idr_platform.settings.project import DEFAULT_ENVIRONMENT


class IdentityResolutionComponent(dg.Component, dg.Model, dg.Resolvable):
    """The assets, checks, jobs, sensors and schedules of one `idr.yaml`."""

    config: str = Field("idr.yaml", description="The settings file, relative to the root of the dg project.")
    environment: str = Field(DEFAULT_ENVIRONMENT, description="The environment, each with its own store.")

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        return build_definitions(context.project_root / self.config, self.environment)
