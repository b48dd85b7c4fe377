"""Reads Delta and Iceberg tables by their logs. A table is staged as one Parquet file of its current rows."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from idr_platform.core import object_storage
from idr_platform.errors import IdrError
from idr_platform.sources.locations.source_file import SourceFile

DELTA_LOG = "_delta_log"
ICEBERG_METADATA = "metadata"
ICEBERG_SUFFIX = ".metadata.json"
_DELTA_COMMIT = re.compile(r"([0-9]{20})\.(?:json|checkpoint\..*)")
_ICEBERG_VERSION = re.compile(r"v?([0-9]+)(?:-.*|\.gz)?\.metadata\.json")

type ListNames = Callable[[str], list[str]]


@dataclass(frozen=True, kw_only=True)
class LoggedTable(SourceFile):
    def open_batches(self) -> Any:
        """Return an Arrow stream of the rows."""
        raise NotImplementedError

    def count_rows(self) -> int:
        """Return the row count that the log states, which may include deleted rows."""
        raise NotImplementedError

    def count_parquet_rows(self) -> int | None:
        try:
            with _convert_errors():
                return self.count_rows()
        except IdrError:
            return None  # the reader reports the error

    def write_copy(self, path: Path, row_limit: int | None) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        with _convert_errors():
            batches, row_count = pa.RecordBatchReader.from_stream(self.open_batches()), 0
            with pq.ParquetWriter(path, batches.schema) as writer:
                for batch in batches:
                    writer.write_batch(batch)
                    row_count += batch.num_rows
                    if row_limit and row_count >= row_limit:
                        break


@dataclass(frozen=True, kw_only=True)
class DeltaTable(LoggedTable):
    commit: int

    def open_batches(self) -> Any:
        return self._load_table().scan()

    def count_rows(self) -> int:
        return self._load_table().count()

    def _load_table(self) -> Any:
        deltalake = object_storage.import_lake_module("deltalake", "A Delta table")
        options = object_storage.get_endpoint_options(self.location)
        storage_options = {f"aws_{name}_url": value for name, value in options.items()}
        return deltalake.DeltaTable(self.location, self.commit, storage_options or None)


@dataclass(frozen=True, kw_only=True)
class IcebergTable(LoggedTable):
    metadata_location: str

    def open_batches(self) -> Any:
        return self._load_table().scan().to_arrow_batch_reader()

    def count_rows(self) -> int:
        snapshot = self._load_table().current_snapshot()
        return int(snapshot.summary.get("total-records") or 0) if snapshot and snapshot.summary else 0

    def _load_table(self) -> Any:
        object_storage.import_lake_module("pyiceberg", "An Iceberg table")
        from idr_platform.sources.locations.iceberg_io import load_table

        return load_table(self.metadata_location)


def find_table(location: str, list_names: ListNames) -> LoggedTable | None:
    """Return the current version of the table whose root directory is `location`, or None if it is none.

    `list_names` lists one directory. Only the log's directory is listed, so no table library is imported.
    """
    names = list_names(location)
    if DELTA_LOG in names:
        return _find_delta_table(location, list_names(f"{location}/{DELTA_LOG}"))
    metadata_names = list_names(f"{location}/{ICEBERG_METADATA}") if ICEBERG_METADATA in names else []
    if not any(name.endswith(ICEBERG_SUFFIX) for name in metadata_names):
        return None
    name = _select_metadata_name(f"{location}/{ICEBERG_METADATA}", metadata_names)
    return build_iceberg_table(f"{location}/{ICEBERG_METADATA}/{name}", location)


def build_iceberg_table(metadata_location: str, location: str) -> IcebergTable:
    """Return the table version that the file `metadata_location` describes."""
    version = _get_version(metadata_location)
    return IcebergTable(
        location=location,
        input_name=_build_input_name(metadata_location.rsplit("/", 2)[0]),
        size=0,
        version=version,
        metadata_location=metadata_location,
    )


def find_nested_table(relative_names: Iterable[str]) -> str | None:
    """Return the directory of a table that one of the files `relative_names` belongs to, or None."""
    for name in relative_names:
        directory, marker, _ = name.partition(f"/{DELTA_LOG}/")
        if not marker and name.endswith(ICEBERG_SUFFIX):
            directory, marker, _ = name.rpartition(f"/{ICEBERG_METADATA}/")
        if marker:
            return directory
    return None


def _find_delta_table(location: str, log_names: list[str]) -> DeltaTable:
    commits = [(int(match[1]), name) for name in log_names if (match := _DELTA_COMMIT.fullmatch(name))]
    if not commits:
        raise IdrError(f"{location}: the Delta table's log has no commit. Restore its {DELTA_LOG} directory.")
    commit, name = max(commits)
    version = _get_version(f"{location}/{DELTA_LOG}/{name}")
    return DeltaTable(
        location=location, input_name=_build_input_name(location), size=0, version=version, commit=commit
    )


def _build_input_name(root_directory: str) -> str:
    """Name the staged file after its table, because a name such as `unsubscribes` bears on consent."""
    return f"{root_directory.rpartition('/')[2]}.parquet"


def _select_metadata_name(directory: str, names: list[str]) -> str:
    """Return the metadata file with the highest version. A version hint can lag, so it is not used."""
    versions = {name: int(match[1]) for name in names if (match := _ICEBERG_VERSION.fullmatch(name))}
    newest_version = max(versions.values(), default=None)
    newest = [name for name, version in versions.items() if version == newest_version]
    if len(newest) != 1:
        raise IdrError(
            f"{directory}: only the catalog can tell which metadata file is current. "
            f"Set the source's `path` to that {ICEBERG_SUFFIX} file."
        )
    return newest[0]


def _get_version(log_file: str) -> str:
    """Return the name and time of `log_file`. The time distinguishes a recreated table."""
    if not object_storage.is_url(log_file):
        return f"{Path(log_file).name}:{Path(log_file).stat().st_mtime_ns}"
    stored = object_storage.find_object(log_file)
    if stored is None:
        raise IdrError(f"Cannot read {log_file}. Check that it exists, and that the credentials allow it.")
    return f"{log_file.rpartition('/')[2]}:{stored.etag or stored.modified_at.isoformat()}"


@contextmanager
def _convert_errors() -> Iterator[None]:
    try:
        yield
    except IdrError:
        raise
    # The libraries raise many unrelated types, and Arrow wraps those of a stream.
    except Exception as error:
        feature = re.search(
            r"(?i)equality deletes|reader features?|protocol version|not found|no such file", str(error)
        )
        cause = feature[0] if feature else object_storage.describe_client_error(error)
        raise IdrError(
            f"The table cannot be read ({cause}). Its log or a data file is missing, damaged or unsupported."
        ) from None
