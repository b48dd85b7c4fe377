"""Infer sources from paths and database URIs, and add them to `idr.yaml`."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from idr_platform.core.object_storage import is_object_url
from idr_platform.errors import IdrError
from idr_platform.settings.database import is_uri
from idr_platform.settings.sources import Source
from idr_platform.sources.compression import strip_compression_suffix
from idr_platform.sources.files import ZIP_SUFFIX, is_single_file, list_files, resolve_location
from idr_platform.sources.inference.config_editor import FILE_HEADER, ConfigEditor, compact_settings
from idr_platform.sources.inference.cross_source import compare_sources
from idr_platform.sources.inference.inferred_source import InferredSource
from idr_platform.sources.inference.sample import find_tables, load_sample
from idr_platform.sources.inference.source import infer_source
from idr_platform.sources.locations.source_file import SourceFile


def infer_sources(
    root: Path, locations: Iterable[Path | str], existing: dict[str, Source], table_names: Sequence[str] = ()
) -> list[InferredSource]:
    """Infer a source for each file, directory, sheet or table that is not in `existing`.

    Each of `locations` is a path, an object URL or a database URI.
    `table_names`, if given, selects a database's tables.
    """
    configured = {
        (_identify_path(root, source.path), source.table) for source in existing.values() if source.path
    }
    inferred_sources: list[InferredSource] = []
    used_names = set(existing)

    def reserve_name(stem: str) -> str:
        used_names.add(name := _build_unique_name(stem, used_names))
        return name

    for location in dict.fromkeys(locations):
        if is_uri(str(location)) and not is_object_url(location):
            from idr_platform.sources.inference.database import infer_database_sources

            inferred_sources += infer_database_sources(str(location), table_names, existing, reserve_name)
            continue
        if not (is_object_url(location) or Path(location).exists() or f"{ZIP_SUFFIX}/" in str(location)):
            raise IdrError(f"{location} does not exist.")
        path = str(location) if is_object_url(location) else _format_path(Path(location), root)
        files = list_files(root, Source(path=path))
        is_file = is_single_file(root, path, files)
        tables = find_tables(files[0]) if is_file else [None]
        for table in tables:
            if (_identify_path(root, path), table) not in configured:
                configured.add((_identify_path(root, path), table))
                stem = _get_stem(resolve_location(root, path), files)
                name = reserve_name(table if table and len(tables) > 1 else stem)
                inferred_sources.append(infer_source(name, root, path, table))
    if inferred_sources:
        compare_sources([*_sample_existing_sources(root, existing), *inferred_sources])
    return inferred_sources


def add_sources_to_config(text: str, inferred_sources: list[InferredSource]) -> str:
    """Return the `idr.yaml` content `text`, with `inferred_sources` and their identifier types added."""
    editor = ConfigEditor(text or FILE_HEADER)
    for inferred in inferred_sources:
        ordered = {key: inferred.settings.get(key) for key in Source.model_fields}
        editor.add_settings("sources", inferred.name, compact_settings(ordered), inferred.comments)
    for inferred in inferred_sources:
        for type_, settings in inferred.identifiers.items():
            editor.add_settings("identifiers", type_, settings, {"hashed": "digests link with clear values"})
    return editor.to_text()


def _sample_existing_sources(root: Path, existing: dict[str, Source]) -> list[InferredSource]:
    inferred_sources = []
    for name, source in existing.items():
        # An unreadable existing source must not prevent adding another. `idr run` reports it.
        with suppress(IdrError):
            inferred_sources.append(
                InferredSource(name, load_sample(root, source), source.model_dump(), is_new=False)
            )
    return inferred_sources


def _identify_path(root: Path, path: str) -> str:
    """Return a value that is equal for all spellings of a source's `path`."""
    location = resolve_location(root, path)
    return location if is_object_url(location) else str(Path(location).resolve())


def _get_stem(location: str, files: list[SourceFile]) -> str:
    name = Path(os.path.abspath(location)).name  # noqa: PTH100  (`resolve` would follow a symbolic link)
    has_extension = name.lower().endswith(ZIP_SUFFIX) or any(
        file.location == location and file.name == name for file in files
    )
    return Path(strip_compression_suffix(name)).stem if has_extension else name


def _build_unique_name(stem: str, used_names: set[str]) -> str:
    name = base = re.sub(r"[^\w.-]+", "_", stem).strip("_.-")[:80] or "source"
    number = 1
    while name in used_names:
        number += 1
        name = f"{base}_{number}"
    return name


def _format_path(path: Path, root: Path) -> str:
    """Return `path` relative to `root`, unless it is absolute and outside `root`."""
    if path.is_absolute() and not path.is_relative_to(root):
        return path.as_posix()
    return Path(os.path.relpath(path, root)).as_posix()
