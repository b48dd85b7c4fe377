"""Creates, revokes and verifies bearer tokens, which are named and scoped by role and brand."""

import hashlib
import os
import re
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime

from idr_platform.core.atomic_files import write_atomically
from idr_platform.errors import IdrError
from idr_platform.settings import Project
from idr_platform.store.token_file import Caller, Role, TokenFile

TOKEN_VARIABLE = "IDR_TOKEN"
INITIAL_TOKEN_NAME = "admin"  # names the token in TOKEN_VARIABLE, or the one generated in its absence
MIN_PUBLIC_TOKEN_LENGTH = 20


def compute_digest(secret: str) -> str:
    """Return the SHA-256 of `secret`. Comparing digests keeps response times independent of the secret."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def read_environment_token() -> str:
    """Return the value of IDR_TOKEN, or an empty string if it is not set."""
    return os.environ.get(TOKEN_VARIABLE, "").strip()


def validate_public_token() -> None:
    """Raise IdrError if IDR_TOKEN is set and is too short for a server that other machines can reach."""
    if 0 < len(read_environment_token()) < MIN_PUBLIC_TOKEN_LENGTH:
        raise IdrError(
            f"{TOKEN_VARIABLE} must have at least {MIN_PUBLIC_TOKEN_LENGTH} characters when --host is not a "
            "loopback address. Generate one with `openssl rand -hex 32`, or unset it to use stored tokens."
        )


class TokenStore:
    """The tokens of one environment. A change made by any process applies from the next request."""

    def __init__(self, project: Project) -> None:
        self._file = TokenFile(project.directory)
        self._environment_token = read_environment_token()
        self.initial_token_path = self._file.initial_token_path

    def find_caller(self, secret: str) -> Caller | None:
        """Return the caller that `secret` identifies, as IDR_TOKEN or as a stored token."""
        if self._environment_token and compute_digest(secret) == compute_digest(self._environment_token):
            return Caller(INITIAL_TOKEN_NAME, Role.ADMIN)
        return self.find_stored_caller(secret)

    def find_stored_caller(self, secret: str) -> Caller | None:
        """Return the caller that `secret` identifies as a stored token, ignoring IDR_TOKEN."""
        return self._file.get_callers().get(compute_digest(secret))

    def list_callers(self) -> list[Caller]:
        """Return the callers of the stored tokens, sorted by name."""
        return sorted(self._file.get_callers().values(), key=lambda caller: caller.name)

    def create_token(self, name: str, role: Role, brands: Sequence[str] = ()) -> str:
        """Generate a token, store its digest and return it. It cannot be retrieved later."""
        if not re.fullmatch(r"\w[\w.@-]{0,99}", name):
            raise IdrError("A token name must be 1 to 100 letters, digits and `_.@-`.")
        if name == INITIAL_TOKEN_NAME and (role != Role.ADMIN or brands):
            raise IdrError(
                f"The name {INITIAL_TOKEN_NAME} is reserved for the initial token. Choose another."
            )
        secret = f"idr_{secrets.token_urlsafe(32)}"
        with self._file.edit_callers() as callers:
            if any(caller.name == name for caller in callers.values()):
                raise IdrError(f"A token is already named {name}. Revoke it, or choose another name.")
            created = datetime.now(UTC).isoformat(timespec="seconds")
            callers[compute_digest(secret)] = Caller(name, role, tuple(brands), created)
        return secret

    def revoke_token(self, name: str) -> None:
        """Delete the stored token called `name`. Raise IdrError if there is none."""
        is_initial = name == INITIAL_TOKEN_NAME
        with self._file.edit_callers() as callers:
            digest = next((digest for digest, caller in callers.items() if caller.name == name), None)
            if digest is None:
                hint = f" To revoke {TOKEN_VARIABLE}, restart the server without it." if is_initial else ""
                raise IdrError(f"No stored token has that name.{hint}")
            del callers[digest]
        if is_initial:
            self.initial_token_path.unlink(missing_ok=True)

    def create_initial_token(self) -> None:
        """Create an admin token and write it to `initial_token_path`, unless any token exists."""
        if not self._environment_token and not self._file.get_callers():
            secret = self.create_token(INITIAL_TOKEN_NAME, Role.ADMIN)
            write_atomically(self.initial_token_path, secret + "\n")
