"""Reads and writes `s3://`, `gs://` and `az://` objects, with the credentials in the environment."""

import importlib
import io
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from os import environ
from pathlib import Path
from types import ModuleType
from typing import IO, Any

from idr_platform.errors import IdrError

SCHEMES = ("s3", "gs", "az")
ENVIRONMENT_PREFIXES = ("AWS_", "GOOGLE_", "AZURE_")
RANGE_BYTES = 2**16
MAX_RETRIES = 4
RETRY_TIMEOUT = timedelta(seconds=30)
READ_TIMEOUT = timedelta(seconds=60)  # between two parts of a response
TRANSFER_TIMEOUT = timedelta(hours=12)
# Only these parts of a client's error are shown. The rest can echo a token or a signed URL.
_CAUSES = (
    r"<Code>(\w+)</Code>",
    r"status code: (\d{3}[A-Za-z ]*)",
    r"(?i)(connection refused|connection reset|dns error|timed out|invalid peer certificate)",
    r"(?i)(URL scheme is not allowed|account must be specified|error sending request)",
)
_CREDENTIAL_FAILURE = r"(?i)/latest/api/token|metadata/identity|computeMetadata|token request|credential"


@dataclass(frozen=True)
class StoredObject:
    url: str
    size: int
    modified_at: datetime
    etag: str | None


def is_url(location: object) -> bool:
    return isinstance(location, str) and "://" in location


def is_object_url(location: object) -> bool:
    return is_url(location) and str(location).partition("://")[0] in SCHEMES


def import_lake_module(name: str, subject: str) -> ModuleType:
    """Import a module of the extra `lake`, or raise IdrError that says how to install it for `subject`."""
    try:
        return importlib.import_module(name)
    except ImportError:
        raise IdrError(f"{subject} needs the extra `lake`. Install it: pip install '.[lake]'") from None


def get_endpoint_options(url: str) -> dict[str, str]:
    """Return the client options for a custom S3 endpoint, so that every library uses the same one."""
    endpoint = environ.get("AWS_ENDPOINT_URL_S3") or environ.get("AWS_ENDPOINT_URL")
    return {"endpoint": endpoint} if endpoint and url.startswith("s3://") else {}


def describe_client_error(error: BaseException) -> str:
    """Return the cause of a storage client's `error`, without any secret that its message may have."""
    text = str(error)
    causes = [match[1].strip() for pattern in _CAUSES if (match := re.search(pattern, text))]
    if "status code" not in text and re.search(_CREDENTIAL_FAILURE, text):
        causes.insert(0, "no credentials were found")
    return ", ".join(causes) or type(error).__name__


def find_object(url: str) -> StoredObject | None:
    """Return the object at `url`, or None if there is none or access is denied.

    The response to a HEAD request does not say why it was denied. A listing of the same URL does.
    """
    with _open_store(url, "read") as (store, key):
        from obstore.exceptions import BaseError

        try:
            return _to_stored_object(url, store.head(key)) if key else None
        except FileNotFoundError:
            return None
        except BaseError as error:
            if re.search(r"status code: 4\d\d", str(error)):
                return None
            raise


def has_object(url: str) -> bool:
    """Return whether there is an object at `url`. Raises IdrError if access is denied."""
    with _open_store(url, "read") as (store, key):
        try:
            return bool(store.head(key))
        except FileNotFoundError:
            return False


def list_objects(url: str) -> list[StoredObject]:
    """Return the objects under the prefix `url`, at any depth."""
    with _open_store(url, "list") as (store, key):
        return [_to_stored_object(url, each) for each in store.list(key or None).collect()]


def list_child_names(url: str) -> list[str]:
    """Return the names of the objects and prefixes directly under the prefix `url`."""
    with _open_store(url, "list") as (store, key):
        listing = store.list_with_delimiter(key or None)
    keys = [*listing["common_prefixes"], *(each["path"] for each in listing["objects"])]
    return [each.rstrip("/").rpartition("/")[2] for each in keys]


def download_object(url: str, path: Path, *, etag: str | None = None) -> None:
    """Copy the object to `path`. Raises IdrError if it no longer has `etag`, or the transfer is cut off."""
    with _open_store(url, "read") as (store, key), path.open("wb") as file:
        for chunk in store.get(key, options={"if_match": etag} if etag else None).stream():
            file.write(chunk)


def read_object(url: str, byte_range: tuple[int, int] | None = None) -> bytes:
    """Return the object's content, or the half-open `byte_range` of it."""
    with _open_store(url, "read") as (store, key):
        return bytes(store.get(key, options={"range": byte_range} if byte_range else None).bytes())


def open_object(url: str, size: int) -> IO[bytes]:
    """Return a seekable file that fetches only the ranges that are read."""
    return io.BufferedReader(_RangeReader(url, size), RANGE_BYTES)


def delete_object(url: str) -> None:
    with _open_store(url, "delete") as (store, key):
        store.delete(key)


@contextmanager
def replace_object(url: str) -> Iterator[Path]:
    """Yield a private path to write to, and upload that file to `url` when the block succeeds.

    Readers see the old object or the new one. The path has the URL's file name, and does not exist yet.
    """
    name = _split_url(url)[1].rpartition("/")[2]
    if not name or url.endswith("/"):
        raise IdrError(f"Cannot write {url}: the URL has no file name.")
    with tempfile.TemporaryDirectory(prefix="idr-") as directory:
        path = Path(directory, name)
        yield path
        with _open_store(url, "write") as (store, key):
            store.put(key, path)


class _RangeReader(io.RawIOBase):
    def __init__(self, url: str, size: int) -> None:
        self.url, self.size, self.position = url, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self.position, self.size)[whence]
        if position < 0:
            raise OSError("`offset` is before the start of the object")
        self.position = position
        return position

    def readinto(self, buffer: Any) -> int:
        end = min(self.position + len(buffer), self.size)
        content = read_object(self.url, (self.position, end)) if end > self.position else b""
        buffer[: len(content)] = content
        self.position += len(content)
        return len(content)


def _split_url(url: str) -> tuple[str, str]:
    """Return the URL of the bucket, and the key. The key is literal: it is not percent-decoded."""
    scheme, _, location = url.partition("://")
    bucket, _, key = location.partition("/")
    if scheme not in SCHEMES or not re.fullmatch(r"[\w.-]+", bucket):
        # The URL is not quoted, because it may contain a secret.
        raise IdrError(
            "A URL must be s3://BUCKET/KEY, gs://BUCKET/KEY or az://CONTAINER/KEY, without credentials."
        )
    return f"{scheme}://{bucket}", key.strip("/")


def _to_stored_object(bucket_member_url: str, metadata: Any) -> StoredObject:
    url = f"{_split_url(bucket_member_url)[0]}/{metadata['path']}"
    return StoredObject(url, metadata["size"], metadata["last_modified"], metadata["e_tag"])


@contextmanager
def _open_store(url: str, action: str) -> Iterator[tuple[Any, str]]:
    """Yield the client for the bucket of `url` and the key, and convert the client's errors to IdrError."""
    bucket_url, key = _split_url(url)
    exceptions = import_lake_module("obstore.exceptions", url)
    variables = frozenset(item for item in environ.items() if item[0].startswith(ENVIRONMENT_PREFIXES))
    try:
        yield _create_store(bucket_url, variables), key
    except exceptions.PreconditionError:
        raise IdrError(f"{url} was replaced while it was being read. Run again.") from None
    except (exceptions.BaseError, FileNotFoundError, ValueError) as error:
        raise IdrError(
            f"Cannot {action} {url} ({describe_client_error(error)}). "
            "Check the URL, and the credentials and endpoint in the environment."
        ) from None


@lru_cache(maxsize=16)
def _create_store(bucket_url: str, _variables: frozenset[tuple[str, str]]) -> Any:
    """Return a client. It reads the environment itself, so `_variables` is only part of the cache key."""
    allow_http = any(
        environ.get(f"{prefix}ALLOW_HTTP", "").lower() == "true" for prefix in ENVIRONMENT_PREFIXES
    )
    return import_lake_module("obstore.store", bucket_url).from_url(
        bucket_url,
        config=get_endpoint_options(bucket_url),
        client_options={"timeout": TRANSFER_TIMEOUT, "read_timeout": READ_TIMEOUT, "allow_http": allow_http},
        retry_config={"max_retries": MAX_RETRIES, "retry_timeout": RETRY_TIMEOUT},
    )
