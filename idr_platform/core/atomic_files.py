"""Atomic, durable file replacement."""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PRIVATE_FILE_MODE = 0o600
TEMPORARY_SUFFIX = ".tmp"


@contextmanager
def replace_atomically(
    path: Path, *, mode: int = PRIVATE_FILE_MODE, delete_orphans: bool = False
) -> Iterator[Path]:
    """Yield a temporary path to write to, and rename that file to `path` when the block succeeds.

    Readers see the old content or the new, and the new content survives a power failure. If the block raises,
    `path` is unchanged. The temporary path does not exist yet, and is in a directory that only the owner can
    enter. If `path` is a symbolic link, its target is replaced.

    `delete_orphans` first deletes the temporary files of killed writers of `path`. It requires a lock that
    excludes other writers of `path`.
    """
    path = path.resolve()
    if delete_orphans:
        delete_temporary_files(path)
    with tempfile.TemporaryDirectory(TEMPORARY_SUFFIX, f".{path.name}.", path.parent) as temporary_directory:
        temporary_path = Path(temporary_directory) / path.name
        yield temporary_path
        temporary_path.chmod(mode)
        fsync_paths(temporary_path)
        temporary_path.replace(path)
    fsync_paths(path.parent)


def write_atomically(
    path: Path, content: str | bytes, *, mode: int = PRIVATE_FILE_MODE, delete_orphans: bool = False
) -> None:
    """Replace `path` with `content`, as `replace_atomically` does. Text is encoded as UTF-8."""
    with replace_atomically(path, mode=mode, delete_orphans=delete_orphans) as temporary_path:
        temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)


def delete_temporary_files(path: Path) -> None:
    """Delete the temporary files that killed writers of `path` left. They can contain personal data."""
    for temporary_directory in path.parent.glob(f".{glob.escape(path.name)}.*{TEMPORARY_SUFFIX}"):
        shutil.rmtree(temporary_directory)


def fsync_paths(*paths: Path) -> None:
    """Block until the given files and directories are on disk."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
