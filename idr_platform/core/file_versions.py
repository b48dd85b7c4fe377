"""Detects that a file has changed, with one system call."""

from pathlib import Path

type FileVersion = tuple[int, int, int]  # inode, modification time in nanoseconds, size in bytes


def get_file_version(path: Path) -> FileVersion | None:
    """Return a value that changes when `path` is written or replaced, or None if it does not exist."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
