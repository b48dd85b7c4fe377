"""Completes interrupted erasures. Every run calls this module, so it imports nothing heavy."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from idr_platform.settings import Project
from idr_platform.store.erasure_log import list_unfinished_erasures
from idr_platform.store.writer import open_writer

if TYPE_CHECKING:
    from idr_platform.privacy.receipt import ErasureReceipt


def finish_erasures(project: Project, on_receipt: Callable[[ErasureReceipt], object] | None = None) -> None:
    """Apply every unfinished erasure, and pass their receipt to `on_receipt`.

    Takes the writer lock only if there is such an erasure.
    """
    if not list_unfinished_erasures(project.directory):
        return
    from idr_platform.privacy.erase import apply_erasures

    with open_writer(project.directory) as writer:
        if unfinished := list_unfinished_erasures(project.directory):
            apply_erasures(writer, project, unfinished, on_receipt=on_receipt)
