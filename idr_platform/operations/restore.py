"""Restores stores from a backup, without reverting erasures, opt-outs or issued ids."""

import secrets
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from idr_platform.errors import IdrError
from idr_platform.privacy.erase import erase_from_snapshots
from idr_platform.privacy.recovery import finish_erasures
from idr_platform.settings import Project, load_project
from idr_platform.store.backup_archive import BackupIndex, DamagedBackupError, open_backup
from idr_platform.store.decision_subjects import DecisionKind
from idr_platform.store.erasure_log import (
    Erasure,
    get_key_fingerprint,
    list_unfinished_erasures,
    read_erasure_log,
)
from idr_platform.store.journal.decisions import Decision, read_decisions
from idr_platform.store.journal.opt_outs import OptOutRepository
from idr_platform.store.locks import hold_lock
from idr_platform.store.paths import StorePaths
from idr_platform.store.privacy_log import (
    PrivacyLog,
    get_configured_log_directory,
    get_privacy_log_path,
    read_privacy_log,
    register_backup_directory,
)
from idr_platform.store.restoration import StoreRemains, has_manifest, inspect_remains, install_state
from idr_platform.store.snapshot import read_manifest
from idr_platform.store.writer import StoreWriter, open_writer
from idr_platform.sync.planning import pause_sync

MIN_SKIPPED_SERIALS = 2**40
NO_LOG_ADVICE = (
    "Name it with --log. To restore without it, add --no-log: "
    "whoever was erased or opted out since the backup will be served and synced again."
)


@dataclass(frozen=True)
class RestoreResult:
    """The outcome for one brand."""

    project: Project
    backup_time: str
    snapshot_number: int | None
    has_log: bool  # whether a log or the store itself covered the time since the backup
    replayed_erasure_count: int
    replayed_opt_out_count: int
    lost_decisions: list[Decision]  # in the log, but not in the restored journal
    reverted_ledger_count: int  # damaged ledgers that were replaced by the backup's


@dataclass(frozen=True)
class _PreparedRestore:
    """One brand's verified inputs."""

    project: Project
    writer: StoreWriter
    backup_directory: Path  # the unpacked store
    remains: StoreRemains
    logs: list[PrivacyLog]
    has_log: bool


def restore_backup(
    projects: list[Project],
    path: Path,
    log_paths: Sequence[Path] = (),
    *,
    no_log: bool = False,
    force: bool = False,
) -> list[RestoreResult]:
    """Restore those of `projects` that the backup at `path` contains. Nothing changes unless all are valid.

    `log_paths` are privacy logs or their directories, in place of the default location. `no_log` permits a
    restore without a log, and `force` permits replacing the snapshots of an existing store.
    """
    try:
        with open_backup(path) as backup, ExitStack() as stack:
            projects = _select_projects(projects, backup.index, force=force)
            backup.verify_entries()
            _validate_log_files(log_paths, [backup.read_erasure_key(brand) for brand in backup.index.brands])
            prepared = []
            for project in projects:
                writer = stack.enter_context(open_writer(project.directory, verify=False))
                backup_directory = stack.enter_context(backup.unpack_store(project))
                key = backup.read_erasure_key(project.brand)
                remains = inspect_remains(project.directory, key)
                logs = _read_logs(project, key, path.parent, log_paths, no_log=no_log)
                has_log = _has_complete_history(remains, logs, read_erasure_log(backup_directory), key)
                if not (has_log or no_log):
                    expected_path = get_privacy_log_path(project, key, path.parent)
                    raise IdrError(
                        f"No current log of erasures and opt-outs is at {expected_path}. {NO_LOG_ADVICE}"
                    )
                prepared.append(_PreparedRestore(project, writer, backup_directory, remains, logs, has_log))
            backup.restore_tokens(projects[0].directory)
            return [_restore_store(each, path, backup.index.created) for each in prepared]
    except DamagedBackupError as error:
        raise IdrError(f"{error} Nothing was restored.") from None


def _select_projects(projects: list[Project], index: BackupIndex, *, force: bool) -> list[Project]:
    if index.environment != projects[0].environment:
        raise IdrError(
            f"This is a backup of `{index.environment}`. Restore it with --env {index.environment}."
        )
    selected = [project for project in projects if project.brand in index.brands]
    if not selected:
        raise IdrError(f"The backup has none of these brands. It has: {', '.join(index.brands)}.")
    for project in selected:
        if has_manifest(project.directory) and not force:
            raise IdrError(
                f"{project.directory} has a store. To replace its snapshots with the backup's, add --force."
            )
    return selected


def _validate_log_files(log_paths: Sequence[Path], keys: list[str]) -> None:
    """Raise IdrError if a file among `log_paths` belongs to none of the stores that `keys` identify."""
    for path in filter(Path.is_file, log_paths):
        if read_privacy_log(path).key_fingerprint not in set(map(get_key_fingerprint, keys)):
            raise IdrError(f"{path} is the log of another store than this backup's.")


def _read_logs(
    project: Project, key: str, backup_parent: Path, log_paths: Sequence[Path], *, no_log: bool
) -> list[PrivacyLog]:
    """Return the readable privacy logs of the store that `key` identifies.

    Unless `no_log`, raises IdrError if a named or configured log is missing or damaged.
    """
    configured_directory = get_configured_log_directory(project)
    required = [get_privacy_log_path(project, key, path) if path.is_dir() else path for path in log_paths]
    if configured_directory and not required:
        required = [get_privacy_log_path(project, key, configured_directory)]
    defaults = [get_privacy_log_path(project, key, backup_parent), StorePaths(project.directory).privacy_log]
    logs = []
    for path in dict.fromkeys([*required, *defaults]):
        try:
            logs.append(read_privacy_log(path))
        except (FileNotFoundError, IdrError) as error:
            if path in required and not no_log:
                problem = (
                    error
                    if isinstance(error, IdrError)
                    else f"The log of erasures and opt-outs is not at {path}."
                )
                raise IdrError(f"{problem} {NO_LOG_ADVICE}") from None
    return [log for log in logs if log.key_fingerprint == get_key_fingerprint(key)]


def _has_complete_history(
    remains: StoreRemains, logs: list[PrivacyLog], backup_erasures: list[Erasure], key: str
) -> bool:
    """Return whether the erasures and opt-outs since the backup are known.

    Raises IdrError if `remains` has erasures of another store, which the restore would discard.
    """
    if any(erasure.key != get_key_fingerprint(key) for erasure in remains.erasures):
        raise IdrError(
            f"{remains.directory} is another store than the backup's, and its erasures cannot be kept. "
            "Move it away, restore, and erase those people again."
        )
    if remains.is_same_store and remains.has_intact_erasure_log:
        return True
    known_erasures = [*backup_erasures, *(erasure for log in logs for erasure in log.erasures)]
    return bool(logs) and remains.lost_erasure_ids <= {erasure.id for erasure in known_erasures}


def _restore_store(prepared: _PreparedRestore, backup_path: Path, backup_time: str) -> RestoreResult:
    """Install one brand. The manifest is written last, and never lists a file with an erased subject."""
    project, backup_directory = prepared.project, prepared.backup_directory
    directory = project.directory
    backup_erasures, backup_opt_outs = (
        read_erasure_log(backup_directory),
        _read_opt_out_keys(backup_directory),
    )
    # A log that predates one of the backup's erasures may still name that person.
    logs = [
        log
        for log in prepared.logs
        if {each.id for each in backup_erasures} <= {each.id for each in log.erasures}
    ]
    # For a repeated id the last entry wins, so the sources that have a checksum come last.
    logged_erasures = [erasure for log in prepared.logs for erasure in log.erasures]
    erasures = [*prepared.remains.erasures, *logged_erasures, *backup_erasures]

    with hold_lock(StorePaths(directory).sync_lock):
        # Written to the backup's journal as well, which replaces a lost one, so that no kill separates them.
        _replay_opt_outs(backup_directory, logs)
        reverted_ledgers = install_state(
            prepared.remains, backup_directory, sorted(erasures, key=lambda each: each.time)
        )
        _replay_opt_outs(directory, logs)
        pause_sync(directory, "the store was restored from a backup")
    register_backup_directory(project, backup_path.parent)
    # The restored journal may define the collector's source.
    project = load_project(project.config, brand=project.brand, environment=project.environment)

    unfinished = list_unfinished_erasures(directory)
    with open_writer(backup_directory) as backup_writer:
        if unfinished:
            erase_from_snapshots(backup_writer, project, unfinished)
    manifest = read_manifest(backup_directory)
    # Ids issued since the backup, or after an earlier restore of it, must not be issued to other people.
    skipped_serials = MIN_SKIPPED_SERIALS + secrets.randbits(44)
    for number, snapshot in manifest.snapshots.items():
        manifest.snapshots[number] = snapshot.replace_state(
            next_serial=snapshot.state.next_serial + skipped_serials
        )
    prepared.writer.install_snapshots(backup_directory, manifest)
    finish_erasures(project)

    return RestoreResult(
        project=project,
        backup_time=backup_time,
        snapshot_number=manifest.current,
        has_log=prepared.has_log,
        replayed_erasure_count=len(unfinished),
        replayed_opt_out_count=len(_read_opt_out_keys(directory) - backup_opt_outs),
        lost_decisions=_find_lost_decisions(directory, logs),
        reverted_ledger_count=len(reverted_ledgers),
    )


def _replay_opt_outs(directory: Path, logs: list[PrivacyLog]) -> None:
    with OptOutRepository.open(directory) as repository:
        repository.add_rows(row for log in logs for row in log.opt_outs)


def _read_opt_out_keys(directory: Path) -> set[str]:
    """Return one comparable value for each withdrawal in the journal."""
    with OptOutRepository.open(directory) as repository:
        return set(map(repr, repository.list_rows()))


def _find_lost_decisions(directory: Path, logs: list[PrivacyLog]) -> list[Decision]:
    """Return the logged decisions that the journal lacks, oldest first, except erasures (replayed)."""
    # A decision's number is reused after a restore, so its time identifies it.
    restored_times = {decision.time for decision in read_decisions(directory)}
    logged = {decision.time: decision for log in logs for decision in log.decisions}
    return [
        logged[time]
        for time in sorted(logged.keys() - restored_times)
        if logged[time].kind != DecisionKind.ERASE
    ]
