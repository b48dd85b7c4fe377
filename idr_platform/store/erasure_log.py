"""The erasure log and its key. The log contains only keyed hashes, so a copy is safe anywhere.

An erasure is logged before anything is deleted. If the journal does not list it as finished, because the
process was killed or the store was restored from an older backup, the next writer applies it again.
"""

import hashlib
import json
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from idr_platform.store.errors import DamagedStoreError
from idr_platform.store.journal.erasures import ErasureRepository
from idr_platform.store.locks import hold_lock
from idr_platform.store.paths import StorePaths
from idr_platform.store.protected_files import read_protected_file, write_protected_file

type Hashes = dict[str, list[int]]  # by group name: see `pipeline.suppression.matcher.HashGroup`


@dataclass(frozen=True)
class Erasure:
    """One line of the log. The field names are persisted."""

    id: str
    time: str
    author: str
    key: str  # the fingerprint of the key that produced `hashes`
    hashes: Hashes
    next_serial: int  # profile ids with a lower serial number have been issued
    request_deletion: bool = False


def generate_erasure_key() -> str:
    return secrets.token_hex(32)


def find_erasure_key(directory: Path) -> str | None:
    """Return the store's key, or None if it has none yet. Writes nothing."""
    content = read_protected_file(directory, StorePaths(directory).erasure_key)
    return None if content is None else content.decode()


def read_erasure_key(directory: Path) -> str:
    """Return the store's key, and create it on first use."""
    if key := find_erasure_key(directory):
        return key
    paths = StorePaths(directory)
    with hold_lock(paths.erasure_key_lock):
        if not (key := find_erasure_key(directory)):
            write_protected_file(directory, paths.erasure_key, key := generate_erasure_key())
    return key


def get_key_fingerprint(key: str) -> str:
    """Return a short digest that identifies `key` without revealing it."""
    return hashlib.sha256(key.encode()).hexdigest()[:12]


def verify_erasure_key(directory: Path, erasures: Iterable[Erasure]) -> str:
    """Return the store's key. Raises DamagedStoreError if `erasures` were logged with another key."""
    key = find_erasure_key(directory)
    if key is None or any(erasure.key != get_key_fingerprint(key) for erasure in erasures):
        raise DamagedStoreError.from_path(
            StorePaths(directory).erasure_key,
            "is not the key that the erasures were logged with, so they would suppress nobody",
        )
    return key


def encode_erasures(erasures: Iterable[Erasure]) -> str:
    """Return `erasures` as JSON Lines, without repeated ids."""
    unique_erasures = {erasure.id: erasure for erasure in erasures}
    return "".join(json.dumps(vars(erasure)) + "\n" for erasure in unique_erasures.values())


def read_erasure_log(directory: Path) -> list[Erasure]:
    """Return the store's erasures, oldest first. Raises DamagedStoreError if the log was lost or changed."""
    path = StorePaths(directory).erasure_log
    lines = (read_protected_file(directory, path) or b"").splitlines()
    try:
        return [Erasure(**json.loads(line)) for line in lines if line.strip()]
    except ValueError, TypeError:
        raise DamagedStoreError.from_path(path, "is damaged") from None


def append_erasure(directory: Path, erasure: Erasure) -> None:
    """Add `erasure` to the log atomically. The caller must hold the writer lock."""
    erasures = [*read_erasure_log(directory), erasure]
    verify_erasure_key(directory, erasures)
    write_protected_file(directory, StorePaths(directory).erasure_log, encode_erasures(erasures))


def list_unfinished_erasures(directory: Path) -> list[Erasure]:
    """Return the logged erasures that have not been applied completely."""
    if not (erasures := read_erasure_log(directory)):
        return []
    with ErasureRepository.open(directory) as repository:
        finished_ids = repository.list_finished_ids()
    return [erasure for erasure in erasures if erasure.id not in finished_ids]
