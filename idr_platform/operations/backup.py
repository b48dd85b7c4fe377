"""Backs up the stores of all brands to one file."""

from pathlib import Path

from idr_platform.errors import IdrError
from idr_platform.privacy.recovery import finish_erasures
from idr_platform.settings import Project
from idr_platform.store.backup_archive import DamagedBackupError, open_backup, write_backup
from idr_platform.store.erasure_log import read_erasure_key
from idr_platform.store.integrity import has_store
from idr_platform.store.privacy_log import (
    get_configured_log_directory,
    get_privacy_log_path,
    register_backup_directory,
    verify_no_missing_erasures,
)


def create_backup(projects: list[Project], path: Path) -> dict[str, int | None]:
    """Back up the stores of `projects` to `path`, and return each brand's served snapshot number.

    Raises IdrError, and leaves an existing file unchanged, if a store is damaged.
    """
    projects = [project for project in projects if has_store(project.directory)]
    if not projects:
        raise IdrError("There is no store to back up. Run `idr run` first.")
    _validate_directory(path, projects[0])
    keys = {}
    for project in projects:
        # The key is created now at the latest, so that later erasures can be replayed on this backup.
        keys[project.brand] = key = read_erasure_key(project.directory)
        log_directory = get_configured_log_directory(project) or path.parent
        verify_no_missing_erasures(project.directory, get_privacy_log_path(project, key, log_directory))
        finish_erasures(project)
    _validate_existing_file(path, keys)
    index = write_backup(projects, path)
    for project in projects:
        register_backup_directory(project, path.parent)
    return index.brands


def _validate_directory(path: Path, project: Project) -> None:
    if not path.parent.is_dir():
        raise IdrError(f"The directory {path.parent} does not exist.")
    if path.resolve().is_relative_to(project.home.resolve()):
        raise IdrError(f"A backup inside {project.home} would be lost with it. Choose another directory.")


def _validate_existing_file(path: Path, keys: dict[str, str]) -> None:
    """Refuse to replace any file except a backup of the stores that `keys` identify, by brand.

    After a store is lost, a scheduled run creates a new one, whose backup must not replace the last good one.
    """
    if not path.exists() or not path.stat().st_size:
        return
    try:
        with open_backup(path) as backup:
            previous_keys = {
                brand: backup.read_erasure_key(brand) for brand in backup.index.brands if brand in keys
            }
    except DamagedBackupError:
        raise IdrError(f"{path} exists, and is not a backup. Choose another name.") from None
    if not previous_keys.items() <= keys.items():
        raise IdrError(
            f"{path} is a backup of another store, so it was not replaced. If that store was lost, "
            f"run `idr restore {path} --force`. Otherwise choose another name, or delete the file."
        )
