"""The backup format: one ZIP file with `backup.json` and the files of each brand under `stores/BRAND/`."""

import hashlib
import json
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path
from typing import BinaryIO
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

from idr_platform.core.atomic_files import replace_atomically, write_atomically
from idr_platform.core.directories import create_private_directory
from idr_platform.errors import IdrError
from idr_platform.settings import Project
from idr_platform.store.errors import DamagedStoreError
from idr_platform.store.integrity import verify_store
from idr_platform.store.journal.connection import copy_journal, delete_journal
from idr_platform.store.locks import hold_lock
from idr_platform.store.manifest_file import STORE_FORMAT
from idr_platform.store.paths import StorePaths
from idr_platform.store.protected_files import register_protected_files
from idr_platform.store.snapshot import encode_manifest, get_manifest_version, read_manifest

INDEX_NAME = "backup.json"
MAX_CAPTURE_ATTEMPTS = 10
CHUNK_BYTES = 2**20
# `zipfile` raises NotImplementedError or RuntimeError for a damaged compression or encryption flag.
ZIP_ERRORS = (
    BadZipFile,
    EOFError,
    zlib.error,
    NotImplementedError,
    RuntimeError,
    KeyError,
    ValueError,
    TypeError,
)


class DamagedBackupError(IdrError):
    """A backup file cannot be read, or its content is not what was written."""


@dataclass(frozen=True)
class BackupIndex:
    """The content of `backup.json`. The field names are persisted."""

    format: int
    created: str
    environment: str
    brands: dict[str, int | None]  # the served snapshot of each brand
    checksums: dict[str, str] = field(default_factory=dict)  # SHA-256 by entry; empty in the first release


def write_backup(projects: list[Project], path: Path) -> BackupIndex:
    """Write the stores of `projects` to `path`, which is replaced only by a complete and verified archive.

    Takes no writer lock, so it neither waits for a run nor blocks one.
    """
    first, brands, checksums = projects[0], {}, dict[str, str]()
    with (
        tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as scratch,
        replace_atomically(path) as temporary_path,
    ):
        temporary_path.touch(mode=0o600)
        with ZipFile(temporary_path, "w") as archive:
            for project in projects:
                verify_store(project.directory, verify_checksums=True)
                with _capture_store(project.directory, Path(scratch)) as (snapshot_number, files):
                    brands[project.brand] = snapshot_number
                    for name, file in files.items():
                        checksums |= _write_entry(archive, _get_prefix(project.brand) + name, file)
            for shared_path in filter(Path.exists, (StorePaths(first.directory).tokens, first.config)):
                checksums |= _write_entry(archive, shared_path.name, BytesIO(shared_path.read_bytes()))
            index = BackupIndex(
                STORE_FORMAT, datetime.now(UTC).isoformat(), first.environment, brands, checksums
            )
            _write_entry(archive, INDEX_NAME, BytesIO(json.dumps(vars(index)).encode()))
        with open_backup(temporary_path) as backup:
            backup.verify_entries()
    return index


@contextmanager
def open_backup(path: Path) -> Iterator[BackupReader]:
    """Open the backup at `path`. Raises DamagedBackupError if it is not one."""
    with ExitStack() as stack:
        with _translate_zip_errors(path):
            reader = BackupReader(path, stack.enter_context(ZipFile(path)))
        yield reader


class BackupReader:
    """An open backup. Its methods raise DamagedBackupError if the archive is damaged."""

    def __init__(self, path: Path, archive: ZipFile) -> None:
        self.path, self._archive = path, archive
        document = json.loads(archive.read(INDEX_NAME))
        if document["format"] > STORE_FORMAT:
            raise IdrError(f"A later version of idr-platform wrote {path}. Upgrade idr-platform.")
        self.index = BackupIndex(**document)

    def verify_entries(self) -> None:
        """Compare every entry with its recorded checksum."""
        with _translate_zip_errors(self.path):
            for name, expected in self.index.checksums.items():
                with self._archive.open(name) as entry:
                    if hashlib.file_digest(entry, "sha256").hexdigest() != expected:  # type: ignore[call-overload]
                        raise BadZipFile

    def read_erasure_key(self, brand: str) -> str:
        """Return the key of the store of `brand`, which also identifies that store."""
        with _translate_zip_errors(self.path):
            return self._archive.read(_get_prefix(brand) + StorePaths(Path()).erasure_key.name).decode()

    def restore_tokens(self, directory: Path) -> None:
        """Restore the server's tokens unless they exist: existing ones reflect later revocations."""
        path = StorePaths(directory).tokens
        if path.name in self._archive.namelist() and not path.exists():
            with _translate_zip_errors(self.path):
                write_atomically(path, self._archive.read(path.name))

    @contextmanager
    def unpack_store(self, project: Project) -> Iterator[Path]:
        """Yield the directory of the unpacked and verified store of the brand of `project`.

        It is inside the staging directory, which the next run or erasure deletes if the restore is killed.
        """
        staging, prefix = StorePaths(project.directory).staging, _get_prefix(project.brand)
        shutil.rmtree(staging, ignore_errors=True)
        try:
            with _translate_zip_errors(self.path):
                names = [name for name in self._archive.namelist() if name.startswith(prefix)]
                self._archive.extractall(create_private_directory(staging), names)
                if not StorePaths(staging / prefix).manifest.exists():
                    raise BadZipFile
                # The erasure log is copied after the journal, so it may be newer than its checksum there.
                register_protected_files(staging / prefix)
                verify_store(staging / prefix, verify_checksums=True)
            yield staging / prefix
        finally:
            shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def _translate_zip_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (DamagedStoreError, *ZIP_ERRORS):
        raise DamagedBackupError(f"{path} is damaged, or is not a backup.") from None


@contextmanager
def _capture_store(directory: Path, scratch: Path) -> Iterator[tuple[int | None, dict[str, BinaryIO]]]:
    """Yield the served snapshot's number and a consistent set of open files, by path relative to `directory`.

    An open file stays readable if a concurrent run deletes it.
    """
    paths = StorePaths(directory)
    for _ in range(MAX_CAPTURE_ATTEMPTS):
        with ExitStack() as stack:
            with hold_lock(paths.sync_lock):
                version, manifest = get_manifest_version(directory), read_manifest(directory)
                manifest.snapshots = {snapshot.number: snapshot for snapshot in manifest.active_snapshots}
                try:
                    tables = {
                        path for snapshot in manifest.active_snapshots for path in snapshot.list_all_files()
                    }
                    files = _open_files([*tables, *paths.list_ledgers()], directory, stack)
                except FileNotFoundError:
                    continue
                delete_journal(scratch)
                copy_journal(directory, scratch)
            files |= _open_files([StorePaths(scratch).journal], scratch, stack)
            # After the journal, so that the log has every erasure that the journal lists.
            small_files = (paths.erasure_log, paths.erasure_key, paths.expiry)
            files |= _open_files(filter(Path.exists, small_files), directory, stack)
            files[paths.manifest.name] = BytesIO(encode_manifest(manifest))
            # The journal drops payloads once a newer snapshot has them, so the two must be of one moment.
            if version == get_manifest_version(directory):
                yield manifest.current, files
                return
    raise IdrError("Snapshots were published faster than the journal could be copied. Try again.")


def _open_files(paths: Iterable[Path], root: Path, stack: ExitStack) -> dict[str, BinaryIO]:
    return {path.relative_to(root).as_posix(): stack.enter_context(path.open("rb")) for path in paths}


def _write_entry(archive: ZipFile, name: str, file: BinaryIO) -> dict[str, str]:
    """Copy `file` into `archive`, and return its checksum by `name`."""
    info = ZipInfo(name, datetime.now(UTC).timetuple()[:6])
    info.external_attr = 0o600 << 16  # applies when the archive is unpacked by hand
    if not name.endswith(".parquet"):
        info.compress_type = ZIP_DEFLATED
    digest = hashlib.sha256()
    with archive.open(info, "w", force_zip64=True) as entry:
        while chunk := file.read(CHUNK_BYTES):
            digest.update(chunk)
            entry.write(chunk)
    return {name: digest.hexdigest()}


def _get_prefix(brand: str) -> str:
    return f"stores/{brand}/"
