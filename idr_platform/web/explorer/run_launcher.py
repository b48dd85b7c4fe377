"""Starts `idr run` as a subprocess on behalf of explorer users."""

import subprocess
import sys
import threading
from enum import StrEnum
from typing import NamedTuple

from idr_platform.pipeline.gate.evaluation import HELD_EXIT_CODE
from idr_platform.settings import Project

IDR_COMMAND = [sys.executable, "-P", "-m", "idr_platform.cli"]


class LaunchState(StrEnum):
    RUNNING = "running"
    FAILED = "failed"


class Launch(NamedTuple):
    process: subprocess.Popen[bytes]
    snapshot_number: int | None  # the current snapshot when the process started


class RunLauncher:
    """Runs at most one subprocess per brand, which isolates the server from a run's memory and crashes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.launches: dict[str, Launch] = {}

    def start_run(self, project: Project, snapshot_number: int | None) -> None:
        """Start a run unless one is in progress. `snapshot_number` is the current snapshot's number."""
        options = [f"--config={project.config}", f"--brand={project.brand}", f"--env={project.environment}"]
        with self._lock:
            if self.get_state(project, snapshot_number) is not LaunchState.RUNNING:
                # The run reports its outcome to the `runs` table and the alert channels, so stdout is unused.
                process = subprocess.Popen(
                    [*IDR_COMMAND, "run", *options], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
                )
                self.launches[project.brand] = Launch(process, snapshot_number)

    def get_state(self, project: Project, snapshot_number: int | None) -> LaunchState | None:
        """Return the state of the last launch, or None if there is none or it succeeded or was held.

        A failure is reported only while `snapshot_number` is the one that the launch started from.
        """
        launch = self.launches.get(project.brand)
        if launch is None:
            return None
        if launch.process.poll() is None:
            return LaunchState.RUNNING
        has_failed = launch.process.returncode not in (0, HELD_EXIT_CODE)
        return LaunchState.FAILED if has_failed and snapshot_number == launch.snapshot_number else None
