"""The API token file of an environment. It stores token digests, never the tokens."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from idr_platform.core.atomic_files import write_atomically
from idr_platform.core.directories import create_private_directory
from idr_platform.core.file_versions import get_file_version
from idr_platform.store.errors import DamagedStoreError
from idr_platform.store.paths import StorePaths


class Role(StrEnum):
    """A token's role. Each role includes the permissions of the roles before it."""

    READ = "read"
    DECIDE = "decide"
    ADMIN = "admin"


@dataclass(frozen=True)
class Caller:
    """The identity and permissions that a token grants. Empty `brands` means all brands."""

    name: str
    role: Role
    brands: tuple[str, ...] = ()
    created: str | None = None

    def has_role(self, role: Role) -> bool:
        roles = list(Role)
        return roles.index(self.role) >= roles.index(role)

    def can_access_brand(self, brand: str) -> bool:
        return not self.brands or brand in self.brands


_CALLERS_BY_DIGEST = TypeAdapter(dict[str, Caller])


class TokenFile:
    """Reads and updates `tokens.json`, which all brands of an environment share."""

    def __init__(self, store_directory: Path) -> None:
        self._path = StorePaths(store_directory).tokens
        self.initial_token_path = StorePaths(store_directory).admin_token
        self._cache: tuple[object, dict[str, Caller]] = (None, {})

    def get_callers(self) -> dict[str, Caller]:
        """Return the callers by token digest, reading the file again only if it has changed."""
        version = get_file_version(self._path)
        if version != self._cache[0]:
            self._cache = version, self._read_callers()
        return self._cache[1]

    @contextmanager
    def edit_callers(self) -> Iterator[dict[str, Caller]]:
        """Yield the callers by token digest under a file lock, and save them when the block succeeds."""
        with FileLock(create_private_directory(self._path.parent) / "tokens.lock"):
            callers = self._read_callers()
            yield callers
            write_atomically(self._path, _CALLERS_BY_DIGEST.dump_json(callers, indent=2).decode())

    def _read_callers(self) -> dict[str, Caller]:
        try:
            return _CALLERS_BY_DIGEST.validate_json(self._path.read_bytes())
        except FileNotFoundError:
            return {}
        except ValidationError:
            raise DamagedStoreError(
                f"{self._path} is damaged. Delete it, then create the tokens again with `idr token create`."
            ) from None
