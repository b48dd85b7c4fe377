"""Inter-process file locks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from idr_platform.core.directories import create_private_directory


@contextmanager
def hold_lock(path: Path, on_wait: Callable[[], object] | None = None) -> Iterator[None]:
    """Hold the exclusive lock file `path` for the block. Call `on_wait` once if it has to wait for the lock.

    The lock is re-entrant within a thread. The operating system releases it if the process is killed.
    """
    create_private_directory(path.parent)
    lock = FileLock(path, is_singleton=True)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        if on_wait:
            on_wait()
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
