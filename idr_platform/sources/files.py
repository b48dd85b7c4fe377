"""List a source's files. Sensors call this often, so it imports no heavy library."""

from collections.abc import Iterator
from dataclasses import replace
from enum import StrEnum, auto
from pathlib import Path, PurePosixPath
from stat import S_ISREG
from urllib.parse import unquote

from idr_platform.core import object_storage
from idr_platform.errors import IdrError
from idr_platform.settings.sources import Source
from idr_platform.sources.compression import COMPRESSION_SUFFIXES, strip_compression_suffix
from idr_platform.sources.locations import table_logs
from idr_platform.sources.locations.source_file import LocalFile, RemoteFile, SeekableFile, SourceFile
from idr_platform.sources.locations.zip_archives import UnreadableArchive, ZipMember, list_members


class FileFormat(StrEnum):
    DELIMITED = auto()
    JSON = auto()
    EXCEL = auto()
    PARQUET = auto()
    DUCKDB = auto()


FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv", ".txt"), FileFormat.DELIMITED),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), FileFormat.JSON),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), FileFormat.EXCEL),
    **dict.fromkeys((".parquet", ".pq"), FileFormat.PARQUET),
    **dict.fromkeys((".duckdb", ".ddb", ".db"), FileFormat.DUCKDB),
}
# Hidden files, Office lock files, editor backups, and the markers and work directories of Spark and macOS.
SKIPPED_PREFIXES = (".", "~", "#", "_temporary", "_SUCCESS", "__MACOSX")
SKIPPED_SUFFIXES = {".tmp", ".temp", ".part", ".partial", ".crdownload", ".lock"}
DOCUMENTATION_STEMS = {"readme", "license", "licence"}
ZIP_SUFFIX = ".zip"
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def resolve_location(root: Path, path: str) -> str:
    """Return a source's `path` as a URL or a local path, without a trailing slash."""
    return path.rstrip("/") if object_storage.is_url(path) else str(root / Path(path).expanduser())


def list_files(root: Path, source: Source) -> list[SourceFile]:
    """Return the source's file or table, or the data files under its directory in sorted order.

    A ZIP archive counts as a directory. The list is empty if the source has no `path`. Raises IdrError if the
    path does not exist or cannot be listed.
    """
    if source.path is None:
        return []
    location = resolve_location(root, source.path)
    if file := _find_file(location):
        if location.endswith(table_logs.ICEBERG_SUFFIX):
            return [table_logs.build_iceberg_table(location, location)]
        files = _expand_archive(file)
        if not files:
            raise IdrError(
                f"{location} has no data files. Their names must end in one of: {' '.join(FORMATS)}."
            )
        return files
    if table := table_logs.find_table(location, _list_names):
        return [table]
    directory_files = _list_directory(location)
    return _list_archive_subset(location) if directory_files is None else directory_files


def list_current_files(root: Path, source: Source) -> list[SourceFile]:
    """Return the files that a run reads: all of them, or only the last for a snapshot source."""
    files = list_files(root, source)
    if not source.snapshot:
        return files
    match files:
        case [*_, ZipMember(archive=other), ZipMember(archive=archive)] if archive == other:
            raise IdrError(
                f"{archive} has several data files, but a `snapshot` source reads only one. "
                "Add its name to the source's `path`, as in export.zip/customers.csv."
            )
    return files[-1:]


def is_full_snapshot(source: Source, origin: object) -> bool:
    """Return whether the records that the input `origin` lacks are removed.

    If `source.snapshot` is unset, this holds for a Delta or Iceberg table, whose log lists all its rows.
    """
    is_default = "snapshot" not in source.model_fields_set
    return source.snapshot or (is_default and isinstance(origin, table_logs.LoggedTable))


def is_single_file(root: Path, path: str, files: list[SourceFile]) -> bool:
    """Return whether `path`, which lists as `files`, is one file or table, and not a directory of them."""
    if len(files) != 1:
        return False
    [file] = files
    containers = [file.archive] if isinstance(file, ZipMember) else []
    return resolve_location(root, path) in map(str, [file, *containers])


def get_file_format(file: Path | SourceFile) -> FileFormat | None:
    """Return the format of the file extension, or None if it is unknown or only that of a compression."""
    return FORMATS.get(Path(strip_compression_suffix(file.name.lower())).suffix)


def _find_file(location: str) -> SeekableFile | None:
    if not object_storage.is_url(location):
        return _describe_local_file(Path(location), Path(location).name)
    stored, name = object_storage.find_object(location), location.rpartition("/")[2]
    # Some stores represent a directory by an empty object.
    is_file = stored and (stored.size or _is_data_file(name))
    return _describe_object(stored, name) if stored and is_file else None


def _list_names(location: str) -> list[str]:
    if object_storage.is_url(location):
        return object_storage.list_child_names(location)
    return [path.name for path in Path(location).iterdir()] if Path(location).is_dir() else []


def _list_directory(location: str) -> list[SourceFile] | None:
    """Return the data files under `location`, or None if there is no such directory or prefix."""
    files: list[SeekableFile | None]
    if object_storage.is_url(location):
        objects = {
            each.url.removeprefix(f"{location}/"): each for each in object_storage.list_objects(location)
        }
        if not objects:
            return None
        names = list(objects)
        files = [_describe_object(objects[name], name) for name in names if _is_data_file(name)]
    else:
        directory = Path(location)
        if not directory.is_dir():
            return None
        names = [path.relative_to(directory).as_posix() for path in directory.rglob("*")]
        files = [_describe_local_file(directory / name, name) for name in names if _is_data_file(name)]
    _check_no_table(location, names)
    return _sort_files([member for file in files if file for member in _expand_archive(file)])


def _check_no_table(location: str, relative_names: list[str]) -> None:
    """Raise IdrError if `location` contains a table, whose data files include the rows that it deleted."""
    if directory := table_logs.find_nested_table(relative_names):
        raise IdrError(
            f"{location} contains the Delta or Iceberg table {directory}. Make that a source of its own."
        )
    # The table's root is above the partition directories and, in Iceberg, above `data`.
    parent, separator, name = location.rpartition("/")
    while separator and not parent.endswith("/") and ("=" in name or name == "data"):
        if table_logs.find_table(parent, _list_names_if_allowed):
            raise IdrError(
                f"{location} is a part of the table {parent}. Use that as the `path`, with a `filter`."
            )
        parent, separator, name = parent.rpartition("/")


def _list_names_if_allowed(location: str) -> list[str]:
    """List a directory above a source's, to which its credentials need not give access."""
    try:
        return _list_names(location)
    except IdrError, PermissionError:
        return []


def _list_archive_subset(location: str) -> list[SourceFile]:
    """Return the members that a `location` such as `export.zip/orders.csv` names. Raises IdrError if none."""
    stem, separator, member_name = location.partition(f"{ZIP_SUFFIX}/")
    archive = _find_file(stem + ZIP_SUFFIX) if separator else None
    members = [
        member
        for member in (_expand_archive(archive) if archive else [])
        if not isinstance(member, ZipMember) or f"{member.member_name}/".startswith(f"{member_name}/")
    ]
    if not members:
        raise IdrError(f"{location} does not exist. Restore it, or correct the source's `path` in idr.yaml.")
    return members


def _expand_archive(file: SeekableFile) -> list[SourceFile]:
    """Return the data files in `file` if it is a ZIP archive, or else `file`, with partition columns."""
    files: list[SourceFile] = [file]
    if file.name.lower().endswith(ZIP_SUFFIX):
        files = [
            member
            for member in list_members(file)
            if isinstance(member, UnreadableArchive)
            or (_is_data_file(member.member_name) and not member.name.lower().endswith(ZIP_SUFFIX))
        ]
    return _sort_files(
        [
            replace(each, partitions=dict(_parse_partitions(each.input_name)))
            if "=" in each.input_name
            else each
            for each in files
        ]
    )


def _sort_files(files: list[SourceFile]) -> list[SourceFile]:
    return sorted(files, key=lambda file: file.input_name.split("/"))


def _parse_partitions(input_name: str) -> Iterator[tuple[str, str | None]]:
    """Yield the column and value of each directory named `column=value`."""
    for directory in input_name.split("/")[:-1]:
        name, separator, value = directory.partition("=")
        if name and separator:
            yield unquote(name), None if value == HIVE_NULL else unquote(value)


def _describe_local_file(path: Path, input_name: str) -> LocalFile | None:
    try:
        status = path.stat()
    except FileNotFoundError, NotADirectoryError:
        return None
    if not S_ISREG(status.st_mode):
        return None
    version = f"{status.st_size}:{status.st_mtime_ns}"
    return LocalFile(
        location=str(path), input_name=input_name, size=status.st_size, version=version, path=path
    )


def _describe_object(stored: object_storage.StoredObject, input_name: str) -> RemoteFile:
    version = f"{stored.size}:{stored.etag or stored.modified_at.isoformat()}"
    return RemoteFile(
        location=stored.url, input_name=input_name, size=stored.size, version=version, etag=stored.etag
    )


def _is_data_file(relative_name: str) -> bool:
    path = PurePosixPath(relative_name)
    if any(part.startswith(SKIPPED_PREFIXES) for part in path.parts):
        return False
    if SKIPPED_SUFFIXES & set(map(str.lower, path.suffixes)) or path.stem.lower() in DOCUMENTATION_STEMS:
        return False
    return get_file_format(Path(path)) is not None or path.suffix.lower() in (
        *COMPRESSION_SUFFIXES,
        ZIP_SUFFIX,
    )
