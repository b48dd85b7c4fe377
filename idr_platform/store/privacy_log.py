"""The privacy log: a copy of a store's erasures, opt-outs and decisions, kept outside it for a restore.

It is JSON Lines, with a header line. Erasures are keyed hashes, but opt-outs and decisions contain personal
values, so the whole file is rewritten on each change and an erased person leaves it too.
"""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from idr_platform.core.atomic_files import write_atomically
from idr_platform.errors import IdrError
from idr_platform.settings import Project
from idr_platform.store.checksums import compute_checksum
from idr_platform.store.decision_subjects import DecisionKind, parse_subject
from idr_platform.store.erasure_log import Erasure, get_key_fingerprint, read_erasure_key, read_erasure_log
from idr_platform.store.errors import DamagedStoreError
from idr_platform.store.journal.connection import has_journal, open_journal
from idr_platform.store.journal.decisions import Decision, DecisionRepository
from idr_platform.store.journal.erasures import ErasureRepository
from idr_platform.store.journal.opt_outs import OptOutRepository
from idr_platform.store.locks import hold_lock
from idr_platform.store.paths import StorePaths
from idr_platform.store.protected_files import read_protected_file, write_protected_file

BACKUP_DIRECTORIES_FILE = "backup_directories.json"


@dataclass
class PrivacyLog:
    key_fingerprint: str | None = None  # identifies the store
    erasures: list[Erasure] = field(default_factory=list)
    opt_outs: list[dict[str, str | None]] = field(default_factory=list)  # rows of the journal table
    decisions: list[Decision] = field(default_factory=list)  # without notes


@dataclass(frozen=True)
class BackupDirectories:
    """The directories that the store was backed up to or restored from. The field names are persisted."""

    # The latest is last. A path inside the project's root is relative to it, and so follows a move or a copy.
    paths: list[str] = field(default_factory=list)
    copied_version: list[float] | None = None  # of the log that was last written to the latest
    store_path: str | None = None  # of the store that registered `paths`
    store_inode: int | None = None  # of that directory, which identifies it after a rename

    def is_writable_by(self, directory: Path, path: str) -> bool:
        """Return whether the store in `directory` may write its log to `path`, which is one of `paths`.

        A copy of a store has the original's key, so it would overwrite the original's log.
        """
        return (
            not Path(path).is_absolute()
            or self.store_path == str(directory.resolve())
            or self.store_inode == directory.stat().st_ino
        )


def get_privacy_log_path(project: Project, key: str, log_directory: Path) -> Path:
    """Return the log's path in `log_directory`. It depends on `key`, so a new store cannot overwrite it."""
    return log_directory / f"{project.environment}-{project.brand}-{get_key_fingerprint(key)}.jsonl"


def get_configured_log_directory(project: Project) -> Path | None:
    """Return `backup.log_folder` as a path, or None if it is unset."""
    setting = project.settings.backup.log_folder
    return project.root / Path(setting).expanduser() if setting else None


def register_backup_directory(project: Project, backup_directory: Path) -> None:
    """Record the directory of the latest backup, which gets the log unless `backup.log_folder` is set."""
    directory, root, resolved = project.directory, project.root.resolve(), backup_directory.resolve()
    latest = str(resolved.relative_to(root) if resolved.is_relative_to(root) else resolved)
    with hold_lock(StorePaths(directory).privacy_log_lock):
        earlier = []
        with suppress(DamagedStoreError):  # a restore replaces a damaged file
            backups = _read_backup_directories(directory)
            earlier = [
                path for path in backups.paths if path != latest and backups.is_writable_by(directory, path)
            ]
        _write_backup_directories(
            directory,
            BackupDirectories(
                [*earlier, latest], store_path=str(directory.resolve()), store_inode=directory.stat().st_ino
            ),
        )


def update_privacy_log(project: Project) -> None:
    """Bring every copy of the log up to date. Raises IdrError or OSError if a required copy fails."""
    if not has_journal(project.directory):
        return
    # The log has its own lock, because an opt-out must not wait for a run.
    with hold_lock(StorePaths(project.directory).privacy_log_lock):
        version = _compute_version(project.directory)
        store_copy = StorePaths(project.directory).privacy_log
        configured_directory = get_configured_log_directory(project)
        if store_copy.exists() or (any(version) and not configured_directory):
            _write_copy(project.directory, store_copy, version)
        _update_backup_copies(project, version, is_latest_required=not configured_directory)
        if configured_directory:
            # Creating the directory would hide a disk that is not mounted.
            if not configured_directory.is_dir():
                raise IdrError(
                    f"The directory {configured_directory}, which `backup.log_folder` names, does not exist."
                )
            path = get_privacy_log_path(project, read_erasure_key(project.directory), configured_directory)
            _write_copy(project.directory, path, version)


def verify_no_missing_erasures(directory: Path, log_path: Path) -> None:
    """Raise IdrError if the log at `log_path` has erasures that the store in `directory` lacks.

    That happens with a second copy of the store, or with one that was restored without this log.
    """
    try:
        logged = read_privacy_log(log_path).erasures
    except FileNotFoundError, IdrError:
        return
    if {erasure.id for erasure in logged} - {erasure.id for erasure in read_erasure_log(directory)}:
        raise IdrError(
            f"{log_path} has erasures that this store lacks, so it was not changed. "
            "Replay them with `idr restore FILE --force`."
        )


def read_privacy_log(path: Path) -> PrivacyLog:
    """Read a privacy log or a store's `erasures.jsonl`. Raises IdrError if it is damaged or empty."""
    content, log = path.read_bytes(), PrivacyLog()
    damage_error = IdrError(f"{path} is damaged, or is not a log of erasures and opt-outs.")
    try:
        for entry in map(json.loads, filter(bytes.strip, content.splitlines())):
            if "log" in entry:
                log.key_fingerprint = entry["log"]
                # The first release wrote no checksum.
                if "checksum" in entry and entry["checksum"] != compute_checksum(content.partition(b"\n")[2]):
                    raise damage_error
            elif "opt_out" in entry:
                log.opt_outs.append(entry["opt_out"])
            elif "decision" in entry:
                log.decisions.append(_decode_decision(entry["decision"]))
            else:
                log.erasures.append(Erasure(**entry))
                log.key_fingerprint = log.key_fingerprint or log.erasures[-1].key
    except ValueError, TypeError, KeyError:
        raise damage_error from None
    if log.key_fingerprint is None:
        raise damage_error
    return log


def _update_backup_copies(project: Project, version: list[float], *, is_latest_required: bool) -> None:
    """Write the log beside the latest backup, and refresh the copies that remain beside earlier ones."""
    directory, backups = project.directory, _read_backup_directories(project.directory)
    if not backups.paths:
        return
    key, latest = read_erasure_key(directory), backups.paths[-1]
    log_paths = {
        path: get_privacy_log_path(project, key, project.root / path)
        for path in backups.paths
        if backups.is_writable_by(directory, path)
    }
    latest_log_path = log_paths.pop(latest, None) if is_latest_required else None
    # A restore from an earlier backup would trust a stale copy, but old media must not stop current work.
    for log_path in log_paths.values():
        with suppress(IdrError, OSError):
            if log_path.exists():
                _write_copy(directory, log_path, version)
    if not is_latest_required:
        return
    if latest_log_path and latest_log_path.parent.is_dir():
        _write_copy(directory, latest_log_path, version)
        if backups.copied_version != version:
            _write_backup_directories(directory, replace(backups, copied_version=version))
    elif backups.copied_version != version and latest_log_path is None:
        raise IdrError(
            f"This store is a copy of {backups.store_path}, whose log in {latest} it does not change. "
            "Run `idr backup FILE` with another directory, or with that one to replace the original."
        )
    elif backups.copied_version != version:
        raise IdrError(
            f"The directory of the latest backup, {project.root / latest}, does not exist. "
            "Mount it, run `idr backup FILE` with another directory, or set `backup.log_folder`."
        )


def _write_copy(directory: Path, path: Path, version: list[float]) -> None:
    """Write the log of the store in `directory` to `path`, unless an intact copy of `version` is there."""
    header = {"log": get_key_fingerprint(read_erasure_key(directory)), "of": version}
    with suppress(FileNotFoundError):
        existing_header, _, body = path.read_bytes().partition(b"\n")
        if existing_header == json.dumps(header | {"checksum": compute_checksum(body)}).encode():
            return
    verify_no_missing_erasures(directory, path)
    with open_journal(directory) as journal:
        opt_outs = OptOutRepository(journal).list_rows()
        decisions = DecisionRepository(journal).list_decisions()
    entries = [
        *map(vars, read_erasure_log(directory)),
        *({"opt_out": row} for row in opt_outs),
        *({"decision": _encode_decision(decision)} for decision in decisions),
    ]
    body = "".join(json.dumps(entry) + "\n" for entry in entries).encode()
    header_line = json.dumps(header | {"checksum": compute_checksum(body)}) + "\n"
    write_atomically(path, header_line.encode() + body, delete_orphans=True)


def _compute_version(directory: Path) -> list[float]:
    """Return numbers that change whenever the log's content does, and are all zero while it is empty."""
    erasure_log = StorePaths(directory).erasure_log
    with open_journal(directory) as journal:
        return [
            *OptOutRepository(journal).get_version(),
            erasure_log.stat().st_size if erasure_log.exists() else 0,
            len(ErasureRepository(journal).list_finished_ids()),  # finishing an erasure redacts decisions
            len(DecisionRepository(journal).list_decisions()),
        ]


def _read_backup_directories(directory: Path) -> BackupDirectories:
    content = read_protected_file(directory, directory / BACKUP_DIRECTORIES_FILE)
    return BackupDirectories(**json.loads(content)) if content else BackupDirectories()


def _write_backup_directories(directory: Path, backups: BackupDirectories) -> None:
    write_protected_file(directory, directory / BACKUP_DIRECTORIES_FILE, json.dumps(vars(backups)))


def _encode_decision(decision: Decision) -> dict[str, Any]:
    return vars(decision) | {"subject": decision.subject.to_json() if decision.subject else {}, "note": None}


def _decode_decision(entry: dict[str, Any]) -> Decision:
    kind = DecisionKind(entry["kind"])
    return replace(Decision(**entry), kind=kind, subject=parse_subject(kind, entry["subject"]))
