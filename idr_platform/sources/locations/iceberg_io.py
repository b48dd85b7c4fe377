"""Connects PyIceberg to `object_storage`, so that one client and one set of credentials serve every read."""

import io
from pathlib import Path
from typing import Any, NoReturn

from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io import FileIO, InputFile
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import StaticTable

from idr_platform.core import object_storage

# The URL schemes that Hadoop writes into a table's metadata.
HADOOP_SCHEMES = {"s3a": "s3", "s3n": "s3", "abfs": "az", "abfss": "az", "wasbs": "az"}


def load_table(metadata_location: str) -> StaticTable:
    # `StaticTable.from_metadata` would let the table's own properties choose the client and its endpoint.
    file_io = _ReadOnlyFileIO()
    metadata = FromInputFile.table_metadata(file_io.new_input(metadata_location))
    return StaticTable(("source",), metadata, metadata_location, file_io, NoopCatalog("source"))


class _ObjectFile(InputFile):
    def __len__(self) -> int:
        return len(self._read_content())

    def exists(self) -> bool:
        return True  # `open` raises an error that names the cause

    def open(self, seekable: bool = True) -> Any:
        return io.BytesIO(self._read_content())

    def _read_content(self) -> bytes:
        scheme, separator, address = self.location.partition("://")
        if not separator or scheme == "file":
            return Path(address or self.location.removeprefix("file:")).read_bytes()
        authority, _, key = address.partition("/")
        bucket = authority.partition("@")[0]  # Azure has container@account
        return object_storage.read_object(f"{HADOOP_SCHEMES.get(scheme, scheme)}://{bucket}/{key}")


class _ReadOnlyFileIO(FileIO):
    def new_input(self, location: str) -> InputFile:
        return _ObjectFile(location)

    def new_output(self, location: str) -> NoReturn:
        raise NotImplementedError("a source is never written to")

    def delete(self, location: object) -> NoReturn:
        raise NotImplementedError("a source is never written to")
