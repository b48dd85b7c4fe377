"""Computes and verifies the checksums of store files."""

import hashlib
import os
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import xxhash

from idr_platform.store.errors import DamagedStoreError

PARQUET_MAGIC = b"PAR1"
CHECKSUM_MISMATCH = "is damaged: its checksum differs from the recorded one"


@dataclass(frozen=True)
class FileChecksum:
    """The manifest's integrity data for one table file."""

    size: int  # in bytes
    xxh3: str
    # The file's `st_ctime_ns` when `xxh3` was last verified. Unlike mtime, it cannot be set back.
    ctime_ns: int


def compute_checksum(content: bytes) -> str:
    """Return the XXH3-64 hash of `content` in hexadecimal."""
    return xxhash.xxh3_64_hexdigest(content)


def compute_file_checksum(path: Path) -> FileChecksum:
    """Read the whole of `path`, and return its size and checksum."""
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        digest = hashlib.file_digest(file, xxhash.xxh3_64)
    return FileChecksum(status.st_size, digest.hexdigest(), status.st_ctime_ns)


def get_cached_checksum(path: Path) -> FileChecksum:
    """Return `compute_file_checksum` of `path`, computed once per process for each ctime of the file."""
    return _compute_cached_checksum(path, path.stat().st_ctime_ns)


def verify_table_file(
    path: Path, expected: FileChecksum | None, *, force: bool = False
) -> FileChecksum | None:
    """Check `path` against `expected`, and return `expected` with the file's current `ctime_ns`.

    The content is read only if `force` is set or the file's ctime differs from the recorded one. Without
    `expected`, only truncation is detected. Raises FileNotFoundError or DamagedStoreError.
    """
    if expected is None:
        _verify_parquet_footer(path)
        return None
    status = path.stat()
    if status.st_size != expected.size:
        problem = f"is damaged: it has {status.st_size:,} bytes, and {expected.size:,} were written"
        raise DamagedStoreError.from_path(path, problem)
    if force:
        actual = compute_file_checksum(path)
    elif status.st_ctime_ns != expected.ctime_ns:
        actual = get_cached_checksum(path)
    else:
        return expected
    if actual.xxh3 != expected.xxh3:
        raise DamagedStoreError.from_path(path, CHECKSUM_MISMATCH)
    return replace(expected, ctime_ns=actual.ctime_ns)


@lru_cache(maxsize=4096)
def _compute_cached_checksum(path: Path, _ctime_ns: int) -> FileChecksum:
    return compute_file_checksum(path)


def _verify_parquet_footer(path: Path) -> None:
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - len(PARQUET_MAGIC), 0))
        if size <= len(PARQUET_MAGIC) or file.read() != PARQUET_MAGIC:
            raise DamagedStoreError.from_path(path, "is damaged: it does not end with a Parquet footer")
