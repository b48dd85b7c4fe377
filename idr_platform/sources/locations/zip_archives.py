"""Lists and extracts the members of ZIP archives."""

import lzma
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from compression.zstd import ZstdError
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from idr_platform.errors import IdrError
from idr_platform.sources.compression import MAX_COMPRESSION_RATIO, compute_size_limit, is_compressed
from idr_platform.sources.locations.source_file import SeekableFile, SourceFile

# A member that is itself compressed gets a size limit of its own, so the two ratios would multiply.
MAX_NESTED_RATIO = 4
COPY_BYTES = 2**23  # also the size of one request to an object store
_ENCRYPTED_FLAG = 1


@dataclass(frozen=True, kw_only=True)
class ZipMember(SourceFile):
    archive: SeekableFile
    member_name: str

    def list_change_times(self) -> list[float]:
        return self.archive.list_change_times()

    def write_copy(self, path: Path, row_limit: int | None) -> None:
        with _open_archive(self.archive) as archive, path.open("wb") as copy:
            entry = archive.getinfo(self.member_name)
            if entry.flag_bits & _ENCRYPTED_FLAG:
                raise IdrError("The ZIP archive is encrypted. Extract it first.")
            with archive.open(entry) as member:
                shutil.copyfileobj(member, copy, COPY_BYTES)
        is_nested = is_compressed(path) or zipfile.is_zipfile(path)
        if is_nested and entry.file_size > MAX_NESTED_RATIO * entry.compress_size:
            raise IdrError("The file is compressed twice, beyond the expansion limit. Extract it first.")


@dataclass(frozen=True, kw_only=True)
class UnreadableArchive(SourceFile):
    """An archive that cannot be listed. Only reading it raises, because it may still be being written."""

    archive: SeekableFile
    message: str

    def list_change_times(self) -> list[float]:
        return self.archive.list_change_times()

    def write_copy(self, path: Path, row_limit: int | None) -> None:
        raise IdrError(self.message)


def list_members(file: SeekableFile) -> list[ZipMember | UnreadableArchive]:
    """Return the files in the archive `file`. Their input names continue that of `file`."""
    try:
        with _open_archive(file) as archive:
            entries = [entry for entry in archive.infolist() if not entry.is_dir()]
    except IdrError as error:
        return [
            UnreadableArchive(
                location=file.location,
                input_name=file.input_name,
                size=file.size,
                version=file.version,
                archive=file,
                message=str(error),
            )
        ]
    return [
        ZipMember(
            location=f"{file.location}/{entry.filename}",
            input_name=f"{file.input_name}/{entry.filename}",
            size=entry.file_size,
            version=f"{entry.file_size}:{entry.CRC}",
            archive=file,
            member_name=entry.filename,
        )
        for entry in entries
    ]


@contextmanager
def _open_archive(file: SeekableFile) -> Iterator[zipfile.ZipFile]:
    try:
        with file.open() as stream, zipfile.ZipFile(stream) as archive:
            # `zipfile` never returns more than a member's declared size.
            if sum(entry.file_size for entry in archive.infolist()) > compute_size_limit(file.size):
                raise IdrError(
                    f"It decompresses to more than the limit of {MAX_COMPRESSION_RATIO} times its size."
                )
            if len(set(archive.namelist())) < len(archive.namelist()):
                raise IdrError("The ZIP archive has two members with the same name. Extract it first.")
            yield archive
    except zipfile.BadZipFile, EOFError, KeyError, zlib.error, lzma.LZMAError, ZstdError:
        raise IdrError("The ZIP archive is damaged or truncated. Copy it again.") from None
    except NotImplementedError:
        raise IdrError("The ZIP archive has an unsupported compression method. Extract it first.") from None
