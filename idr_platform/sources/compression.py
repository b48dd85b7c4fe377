"""Opens gzip, bzip2 and Zstandard files, which are recognised by their first bytes."""

import bz2
import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from idr_platform.errors import IdrError

MAX_COMPRESSION_RATIO = 200
MIN_SIZE_LIMIT = 2**26  # bytes that any file may decompress to
COMPRESSION_SUFFIXES = (".gz", ".bz2", ".zst", ".zstd")


class Codec(NamedTuple):
    name: str
    magic_pattern: bytes
    open: Callable[[IO[bytes]], Any]


CODECS = (
    Codec("gzip", rb"\x1f\x8b", gzip.open),
    Codec("bzip2", rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90|.{0,5}\Z)", bz2.open),
    # The alternative is a skippable frame, with which `pzstd` starts a file.
    Codec("Zstandard", rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", zstd.open),
)


def compute_size_limit(compressed_size: int) -> int:
    """Return the maximum size that a file of `compressed_size` bytes may decompress to."""
    return max(MIN_SIZE_LIMIT, MAX_COMPRESSION_RATIO * compressed_size)


def strip_compression_suffix(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if f"{dot}{suffix.lower()}" in COMPRESSION_SUFFIXES else name


def is_compressed(path: Path) -> bool:
    with path.open("rb") as file:
        return _detect_codec(file) is not None


@contextmanager
def decompress_stream(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """Yield the decompressed content of `file`, or `file` itself if it is not compressed."""
    codec = _detect_codec(file)
    if codec is None:
        yield file
        return
    try:
        with codec.open(file) as stream:
            yield stream
    except (EOFError, OSError, zlib.error, zstd.ZstdError) as error:
        if getattr(error, "errno", None):
            raise
        raise IdrError(f"The {codec.name} archive is damaged or truncated. Copy it again.") from None


def _detect_codec(file: IO[bytes]) -> Codec | None:
    head = file.read(10)
    file.seek(0)
    return next((codec for codec in CODECS if re.match(codec.magic_pattern, head)), None)
