"""List the inputs of each source. Listing imports no heavy library; an input is read only on demand."""

import hashlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from idr_platform.core.object_storage import is_url
from idr_platform.settings import Project
from idr_platform.settings.server import COLLECTOR_SOURCE
from idr_platform.settings.sources import Source
from idr_platform.sources.files import SKIPPED_PREFIXES, list_current_files, resolve_location
from idr_platform.sources.input_names import DATABASE, DELETED_INPUT_TOKEN, MAIL, RECEIVED, Origin
from idr_platform.sources.locations.source_file import SourceFile
from idr_platform.sources.registry.version import compute_registry_version
from idr_platform.store.journal.decisions import read_decisions
from idr_platform.store.journal.received import list_received_months
from idr_platform.store.snapshot import read_newest_snapshot

if TYPE_CHECKING:
    from idr_platform.sources.row_mapping import Batch


@dataclass(frozen=True)
class SourceInput:
    """A unit that is read and versioned as a whole: a file, saved mail, received payloads or a table."""

    source: str
    name: str
    version_token: str  # changes with the content; for received payloads, starts with the last position
    read: Callable[[str | None], Batch]  # takes the previous version token; must be picklable
    is_full_read: bool = True  # if False, `read` returns only the rows added since that token
    origin: Origin = None
    may_overlap: bool = False  # an incremental read may repeat rows of earlier reads


def list_source_inputs(project: Project, only: Collection[str] | None = None) -> Iterator[SourceInput]:
    """Yield the inputs of every source, or of the sources named in `only`."""
    settings, months = project.settings, list_received_months(project.directory)
    registry_sources = settings.registry.sources
    # A registry change alters these sources' tokens, so they are read again and their quarantine is replayed.
    registry_version = (
        compute_registry_version(read_decisions(project.directory), settings.registry)
        if registry_sources
        else ""
    )
    for name, source in settings.sources.items():
        if only is not None and name not in only:
            continue
        if source.database:
            yield _build_database_input(name, source)
            continue
        origins = dict(_list_files(project.root, source))
        if name == COLLECTOR_SOURCE and name in months:
            last = months[name][-1].last
            yield SourceInput(
                name, RECEIVED, str(last), partial(_read_collector_events, project, last), is_full_read=False
            )
        else:
            origins |= {
                f"{RECEIVED}-{month.name}": (str(month.last), month) for month in months.get(name, [])
            }
        if name in registry_sources and not (source.snapshot and origins):
            origins = dict.fromkeys(_list_loaded_inputs(project, name), (DELETED_INPUT_TOKEN, None)) | origins
        for input_name, (token, origin) in origins.items():
            if isinstance(origin, SourceFile) and name not in registry_sources:
                read = partial(_read_file, origin, source)
            else:
                read = partial(_read_registry_input, project, name, input_name, origin)
            yield SourceInput(
                name,
                input_name,
                f"{token}:{registry_version}" if name in registry_sources else token,
                read,
                origin=origin,
            )


def _build_database_input(name: str, source: Source) -> SourceInput:
    from idr_platform.sources.database.change_detection import fetch_version_token, requires_full_read

    read = partial(_read_database, source)
    return SourceInput(
        name, DATABASE, fetch_version_token(name, source), read, requires_full_read(source), may_overlap=True
    )


def _list_files(root: Path, source: Source) -> Iterator[tuple[str, tuple[str, Origin]]]:
    """Yield each file's name, version token and path. All `.eml` files together are one input."""
    if source.path is None:
        return
    files = [file for file in list_current_files(root, source) if not file.name.lower().endswith(".eml")]
    for file in files:
        yield file.input_name, (f"{file.input_name}:{file.version}", file)
    if is_url(source.path):
        return
    source_path = Path(resolve_location(root, source.path))
    mail = sorted(filter(_is_mail, [source_path, *source_path.rglob("*")]))
    if mail and not (source.snapshot and files):
        tokens = "".join(_build_file_token(path.name, path) for path in mail)
        yield MAIL, (hashlib.sha256(tokens.encode(errors="replace")).hexdigest()[:16], mail)


def _is_mail(path: Path) -> bool:
    return path.suffix.lower() == ".eml" and not path.name.startswith(SKIPPED_PREFIXES) and path.is_file()


def _build_file_token(input_name: str, path: Path) -> str:
    status = path.stat()
    return f"{input_name}:{status.st_size}:{status.st_mtime_ns}"


def _list_loaded_inputs(project: Project, name: str) -> list[str]:
    base = read_newest_snapshot(project.directory)
    return [load.file for load in base.state.loads.values() if load.source == name] if base else []


def _read_file(file: SourceFile, source: Source, _previous_token: str | None) -> Batch:
    from idr_platform.sources.file_reader import read_file

    return read_file(file, source)


def _read_database(source: Source, previous_token: str | None) -> Batch:
    from idr_platform.sources.database.reader import read_database_source

    return read_database_source(source, previous_token)


def _read_collector_events(project: Project, last: int, previous_token: str | None) -> Batch:
    from idr_platform.sources.collector_reader import read_collector_events

    return read_collector_events(project, int(previous_token or 0), last)


def _read_registry_input(
    project: Project, name: str, input_name: str, origin: Origin, _previous_token: str | None
) -> Batch:
    from idr_platform.sources.registry_reader import read_registry_input

    return read_registry_input(project, name, input_name, origin).batch
