"""Errors for store files that are missing or damaged."""

from pathlib import Path

from idr_platform.errors import IdrError

RESTORE_ADVICE = (
    "Put back an intact copy of that file, or run `idr restore FILE --force` with the latest backup."
)


class DamagedStoreError(IdrError):
    """A file of the store is missing, or its content is not what was written."""

    @classmethod
    def from_path(cls, path: Path, problem: str) -> DamagedStoreError:
        """Build the error for `path`. `problem` completes the sentence that starts with the path."""
        return cls(f"{path} {problem}. {RESTORE_ADVICE}")


class StaleSnapshotError(IdrError, FileNotFoundError):
    """A later write, such as an erasure, deleted the files of a snapshot that is still being read."""
