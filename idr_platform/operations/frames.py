"""Resolves polars frames, with the inference of `idr init` and the stages of `idr run`."""

import re
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import duckdb
import polars as pl
import pyarrow as pa
import yaml

from idr_platform.core.directories import create_private_directory
from idr_platform.errors import IdrError
from idr_platform.operations.run import run_pipeline
from idr_platform.settings import Project, load_project
from idr_platform.settings.project import merge_settings
from idr_platform.settings.section import NAME_PATTERN
from idr_platform.settings.yaml_text import parse_yaml
from idr_platform.sources.file_reader import complete_file_source
from idr_platform.sources.inference.cross_source import compare_sources
from idr_platform.sources.inference.project import add_sources_to_config
from idr_platform.sources.inference.report import format_report
from idr_platform.sources.inference.source import infer_source
from idr_platform.sources.row_mapping import map_rows
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.sql import connect, get_view_definitions
from idr_platform.store.tables import Table

# Identifies a directory from an earlier call, so it must not change.
CONFIG_HEADER = "# Written by `resolve_frames`, which replaces this file at each call.\n"


class ArrowStream(Protocol):
    """A table that exports the Arrow stream interface, as those of pandas and pyarrow do."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


type InputFrame = pl.DataFrame | pl.LazyFrame | ArrowStream


class Resolution:
    """The published tables of one call of `resolve_frames`."""

    def __init__(
        self, project: Project, snapshot: Snapshot, frames: Mapping[str, pl.DataFrame], report: str
    ) -> None:
        self.project = project
        self.report = report  # the inferred mapping, as `idr init` prints it
        self._snapshot = snapshot
        self._frames = frames

    def __repr__(self) -> str:
        counts = self._snapshot.state.counts
        return f"<Resolution of {counts.records:,} records into {counts.profiles:,} profiles>"

    @property
    def keyring(self) -> pl.DataFrame:
        """The source, record_id and profile_id of each record."""
        return self.table("keyring")

    @property
    def golden_record(self) -> pl.DataFrame:
        """One row per profile, with profile_id and the surviving value of each field."""
        return self.table("golden_record")

    def table(self, name: str) -> pl.DataFrame:
        """Return the published table `name`, such as `refusals` or `review_queue`, sorted by all columns."""
        if name not in (names := get_view_definitions()):
            raise IdrError(f"No table is named {name!r}. Choose from: {', '.join(sorted(names))}.")
        with connect(self.project, self._snapshot, only=[name]) as connection:
            return connection.sql(f"FROM {name} ORDER BY ALL").pl()

    def sql(self, query: str) -> pl.DataFrame:
        """Run a DuckDB `query` on the published tables, and return its result."""
        try:
            with connect(self.project, self._snapshot) as connection:
                relation = connection.sql(query)
                return pl.DataFrame() if relation is None else relation.pl()
        except duckdb.Error as error:
            raise IdrError(str(error)) from None

    def with_profile_ids(self, source: str, column: str = "profile_id") -> pl.DataFrame:
        """Return the frame of `source` with each row's profile id in `column`.

        The id is null for a quarantined row and for an event that has no profile.
        """
        if source not in self._frames:
            raise IdrError(f"No frame is named {source!r}. Choose from: {', '.join(self._frames)}.")
        frame = self._frames[source]
        if column in frame.columns:
            raise IdrError(f"`{source}` already has a column `{column}`. Pass another name as `column`.")
        path = self.project.root / "frames" / f"{source}.parquet"
        settings, _ = complete_file_source(path, self.project.settings.sources[source])
        batch = map_rows(frame, settings, file_name=path.name, exact_keys=True)
        records = self._snapshot.scan_table(Table.RECORDS).filter(pl.col("status").is_null(), source=source)
        accepted = batch.rows.select("record_id").join(
            records.select("record_id", "profile_id").collect(), "record_id", "left", maintain_order="left"
        )
        line_numbers = pl.int_range(1, frame.height + 1, eager=True)
        is_accepted = ~line_numbers.is_in(batch.list_dropped_lines().implode())
        profile_ids = pl.repeat(None, frame.height, dtype=pl.String, eager=True).alias(column)
        return frame.with_columns(profile_ids.scatter(is_accepted.arg_true(), accepted["profile_id"]))


def resolve_frames(
    frames: Mapping[str, InputFrame],
    settings: Mapping[str, Any] | None = None,
    *,
    folder: Path | str | None = None,
) -> Resolution:
    """Resolve `frames`, each of which is the complete source that its key names.

    `settings` has the structure of `idr.yaml`, and overrides the inferred settings. The store is kept in the
    directory `folder`, so that ids are stable between calls and the `idr` commands can read it. By default
    it is in a temporary directory that is deleted with the result. Raises IdrError for invalid input.
    """
    collected = _collect_frames(frames)
    if folder is not None:
        return _resolve_in_directory(Path(folder).expanduser().absolute(), collected, settings or {})
    temporary_directory = Path(tempfile.mkdtemp(prefix="idr-"))
    try:
        resolution = _resolve_in_directory(temporary_directory, collected, settings or {})
    except BaseException:
        shutil.rmtree(temporary_directory)
        raise
    weakref.finalize(resolution, shutil.rmtree, temporary_directory, ignore_errors=True)
    return resolution


def _collect_frames(frames: Mapping[str, InputFrame]) -> dict[str, pl.DataFrame]:
    """Validate the names and types of `frames`, and convert each to a polars DataFrame."""
    if not isinstance(frames, Mapping) or not frames:
        raise IdrError('Pass the frames by name, as in resolve_frames({"crm": frame}).')
    collected = {}
    for name, frame in frames.items():
        if not (isinstance(name, str) and re.fullmatch(NAME_PATTERN, name)):
            raise IdrError(f"{name!r} cannot name a source. Use letters, digits, `_`, `-` and `.`.")
        collected[name] = _convert_to_polars(name, frame)
        if columns := collected[name].select(pl.selectors.object()).columns:
            raise IdrError(f"`{name}` has Python objects in `{columns[0]}`. Cast that column, or drop it.")
    return collected


def _convert_to_polars(name: str, frame: InputFrame) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect()
    if not hasattr(frame, "__arrow_c_stream__"):
        raise IdrError(f"`{name}` is a {type(frame).__name__}, not a polars, pandas or Arrow table.")
    try:
        if hasattr(frame, "reset_index"):
            # A named pandas index becomes a column. An unnamed one is only the row labels.
            frame = frame.reset_index(drop=not any(frame.index.names))  # type: ignore[attr-defined]
        return pl.DataFrame(pa.table(frame))
    except (pa.ArrowException, ValueError, pl.exceptions.PolarsError) as error:
        # The message of the error may quote a value.
        raise IdrError(
            f"`{name}` could not be converted ({type(error).__name__}). "
            "Give each column a unique name and values of one type."
        ) from None


def _resolve_in_directory(
    directory: Path, frames: dict[str, pl.DataFrame], settings: Mapping[str, Any]
) -> Resolution:
    """Write `frames` and their settings to `directory` as a project, and run it."""
    config = create_private_directory(directory) / "idr.yaml"
    is_from_earlier_call = config.is_file() and config.read_bytes().startswith(CONFIG_HEADER.encode())
    if any(directory.iterdir()) and not is_from_earlier_call:
        raise IdrError(f"{directory} has files that `resolve_frames` did not write. Pass another `folder`.")
    if not config.exists():
        config.write_text(CONFIG_HEADER, encoding="utf-8")
    frame_directory = create_private_directory(directory / "frames")
    inferred_sources = []
    for name, frame in frames.items():
        frame.write_parquet(frame_directory / f"{name}.parquet", compression="lz4")
        inferred = infer_source(name, directory, f"frames/{name}.parquet")
        inferred.settings["snapshot"] = True
        inferred_sources.append(inferred)
    compare_sources(inferred_sources)
    # The gate protects unattended runs. Here the caller inspects the result.
    defaults = parse_yaml(add_sources_to_config("", inferred_sources)) | {"gate": {"enabled": False}}
    config.write_text(CONFIG_HEADER + _dump_yaml(merge_settings(defaults, settings)), encoding="utf-8")
    project = load_project(config)
    for name, source in project.settings.sources.items():
        if not (source.path or source.database):
            raise IdrError(f"sources.{name}: no frame has this name. Choose from: {', '.join(frames)}.")
    report = "\n\n".join(map(format_report, inferred_sources))
    return Resolution(project, run_pipeline(project), frames, report)


def _dump_yaml(document: dict[str, Any]) -> str:
    try:
        return yaml.safe_dump(document, sort_keys=False, allow_unicode=True)
    except yaml.YAMLError:
        raise IdrError(
            "`settings` may contain only dicts, lists, text, numbers, booleans and None."
        ) from None
