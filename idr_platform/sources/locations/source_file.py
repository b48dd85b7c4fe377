"""A unit of a source that is read as one file. Readers need a local path, which `stage` provides."""

import io
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from idr_platform.core import object_storage


@dataclass(frozen=True, kw_only=True)
class SourceFile:
    """The base class. Instances are picklable, so that the task that reads a file also fetches it."""

    location: str  # a path or URL, for messages
    input_name: str  # relative to the source's `path`
    size: int  # in bytes; 0 for a table
    version: str  # changes with the content
    partitions: Mapping[str, str | None] = field(default_factory=dict)  # Hive partition columns

    def __str__(self) -> str:
        return self.location

    @property
    def name(self) -> str:
        """The file name, whose extension gives the format."""
        return self.input_name.rpartition("/")[2]

    def list_change_times(self) -> list[float]:
        """Return the Unix times of the last write. The list is empty if writes are atomic."""
        return []

    def count_parquet_rows(self) -> int | None:
        """Return the row count of a Parquet file or a table, if its metadata gives it cheaply."""
        return None

    def write_copy(self, path: Path, row_limit: int | None) -> None:
        """Write the content to `path`. A table may be cut to `row_limit` rows."""
        raise NotImplementedError

    @contextmanager
    def stage(self, row_limit: int | None = None) -> Iterator[LocalFile]:
        """Yield a local copy in a private temporary directory, which is deleted afterwards."""
        with tempfile.TemporaryDirectory(prefix="idr-") as directory:
            # The name is not `self.name` itself, which could be `..` or too long for the file system.
            path = Path(directory, f"copy{''.join(Path(self.name).suffixes[-2:])}")
            self.write_copy(path, row_limit)
            yield LocalFile(
                location=self.location,
                input_name=self.input_name,
                size=path.stat().st_size,
                version=self.version,
                partitions=self.partitions,
                path=path,
            )


@dataclass(frozen=True, kw_only=True)
class SeekableFile(SourceFile):
    """A file of which a part can be read without staging it."""

    def open(self) -> IO[bytes]:
        raise NotImplementedError

    def read_tail(self, byte_count: int) -> bytes:
        with self.open() as file:
            file.seek(max(file.seek(0, io.SEEK_END) - byte_count, 0))
            return file.read()


@dataclass(frozen=True, kw_only=True)
class LocalFile(SeekableFile):
    path: Path

    def list_change_times(self) -> list[float]:
        try:
            status = self.path.stat()
        except OSError:
            return []
        # A copy may keep an old modification time, but not an old change time.
        return [status.st_mtime, status.st_ctime]

    def open(self) -> IO[bytes]:
        return self.path.open("rb")

    def count_parquet_rows(self) -> int | None:
        import polars as pl  # the run imports it anyway, unlike pyarrow

        try:
            return pl.scan_parquet(self.path, glob=False).select(pl.len()).collect().item()
        except pl.exceptions.PolarsError:
            return None  # the reader reports the error

    @contextmanager
    def stage(self, row_limit: int | None = None) -> Iterator[LocalFile]:
        yield self


@dataclass(frozen=True, kw_only=True)
class RemoteFile(SeekableFile):
    etag: str | None

    def open(self) -> IO[bytes]:
        return object_storage.open_object(self.location, self.size)

    def count_parquet_rows(self) -> int | None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        try:
            with self.open() as file:
                return pq.read_metadata(file).num_rows
        except pa.ArrowException, OSError:
            return None  # the reader reports the error

    def write_copy(self, path: Path, row_limit: int | None) -> None:
        object_storage.download_object(self.location, path, etag=self.etag)


def to_source_file(file: Path | SourceFile) -> SourceFile:
    """Return `file`, or wrap a path that was not listed as part of a source and so has no size or version."""
    if isinstance(file, SourceFile):
        return file
    return LocalFile(location=str(file), input_name=file.name, size=0, version="", path=file)
