"""The Dagster code location of the project in IDR_CONFIG, by default `idr.yaml` in the working directory."""

import os

from idr_platform.orchestration.definitions import build_code_location
from idr_platform.settings.project import DEFAULT_ENVIRONMENT

defs = build_code_location(
    os.environ.get("IDR_CONFIG", "idr.yaml"), os.environ.get("IDR_ENV", DEFAULT_ENVIRONMENT)
)
