"""Distinguish a file that is still being written from one that is ready to be read."""

import time

from idr_platform.settings import Project
from idr_platform.sources.locations.source_file import SourceFile
from idr_platform.sources.source_inputs import SourceInput


def is_input_stable(source_input: SourceInput, project: Project) -> bool:
    """Return whether the input's file is unchanged for `automation.settle_seconds`. True for other inputs."""
    file = source_input.origin
    ages = (
        [abs(time.time() - each) for each in file.list_change_times()] if isinstance(file, SourceFile) else []
    )
    return all(age >= project.settings.automation.settle_seconds for age in ages)
