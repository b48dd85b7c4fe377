"""The resources that give Dagster steps the project, and its tables as frames or through SQL."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, get_args, get_origin

import dagster as dg
import duckdb
import polars as pl
from dagster_duckdb import DuckDBResource
from polars.io.plugins import register_io_source
from pydantic import Field

from idr_platform.errors import IdrError
from idr_platform.orchestration.asset_graph import AUDIENCES_PREFIX, SOURCES_PREFIX
from idr_platform.orchestration.errors import convert_errors
from idr_platform.orchestration.named_keys import map_audience_key_parts, map_source_key_parts
from idr_platform.settings import Project, load_project, load_projects
from idr_platform.settings.project import DEFAULT_ENVIRONMENT
from idr_platform.store.snapshot import read_current_snapshot
from idr_platform.store.sql import DUCKDB_CONFIG, connect, create_views
from idr_platform.store.sql_quoting import quote_identifier

type Frame = pl.DataFrame | pl.LazyFrame


class ProjectResource(dg.ConfigurableResource):
    """The location of the settings, which are loaded again for each step, and the options of a run."""

    config: str = Field(default="idr.yaml", description="The settings file.")
    environment: str = DEFAULT_ENVIRONMENT
    overrides: list[str] = Field(default=[], description="Settings for this run, each as KEY=VALUE.")
    full: bool = Field(default=False, description="Resolve all stored evidence again.")
    retrain: bool = Field(default=False, description="Train the matching model again.")

    def load_project(self, brand: str | None) -> Project:
        return load_project(self.config, brand=brand, environment=self.environment, overrides=self.overrides)


class SnapshotDuckDBResource(DuckDBResource):
    """An in-memory DuckDB database with a view of each table of the served snapshot."""

    database: str = ":memory:"
    connection_config: dict[str, Any] = DUCKDB_CONFIG
    config: str = Field(default="idr.yaml", description="The settings file.")
    environment: str = DEFAULT_ENVIRONMENT

    @contextmanager
    def get_connection(self, brand: str | None = None) -> Iterator[duckdb.DuckDBPyConnection]:
        """Yield a connection to the tables of `brand`, which is required if there are several."""
        project = load_project(self.config, brand=brand, environment=self.environment)
        with super().get_connection() as connection:
            yield create_views(connection, read_current_snapshot(project.directory))


class SnapshotIOManager(dg.ConfigurableIOManager):
    """Loads a table, a source or an audience from the served snapshot.

    An input is a LazyFrame if it is annotated as one, else a DataFrame. An input that covers several brands
    is a dict of frames by brand.
    """

    config: str = Field(default="idr.yaml", description="The settings file.")
    environment: str = DEFAULT_ENVIRONMENT

    def handle_output(self, context: dg.OutputContext, obj: None) -> None:
        """Do nothing, because the step has already published the table."""

    def load_input(self, context: dg.InputContext) -> Frame | dict[str, Frame]:
        annotation = context.dagster_type.typing_type
        is_lazy = pl.LazyFrame in (annotation, *get_args(annotation))
        is_mapping = (get_origin(annotation) or annotation) in (dict, Mapping)
        _, *prefix, key_part = context.asset_key.path
        with convert_errors():
            projects = load_projects(self.config, environment=self.environment)
            name = _find_name(projects, prefix, key_part)
            selected = _select_projects(context, projects)
            if prefix == [AUDIENCES_PREFIX]:
                selected = [each for each in selected if name in each.settings.audiences]
                if not selected:
                    raise IdrError(f"The selected brand has no audience named `{name}`.")
            frames = {each.brand: _load_asset(each, prefix, name, is_lazy=is_lazy) for each in selected}
        return frames if is_mapping or len(frames) > 1 else frames[selected[0].brand]


def _select_projects(context: dg.InputContext, projects: Mapping[str, Project]) -> list[Project]:
    if context.has_asset_partitions:
        return [projects[brand] for brand in context.asset_partition_keys]
    # The assets of the sync job are not partitioned, but a downstream asset may be.
    if context.has_partition_key and context.partition_key in projects:
        return [projects[context.partition_key]]
    return list(projects.values())


def _find_name(projects: Mapping[str, Project], prefix: list[str], key_part: str) -> str:
    """Return the name of the table, source or audience whose asset key ends with `prefix` and `key_part`."""
    if not prefix:
        return key_part
    map_key_parts = map_source_key_parts if prefix == [SOURCES_PREFIX] else map_audience_key_parts
    names = {part: name for name, part in map_key_parts(projects.values()).items()}
    if key_part not in names:
        raise IdrError(f"`{prefix[0]}.{key_part}` is no longer in the settings. Reload the definitions.")
    return names[key_part]


def _load_asset(project: Project, prefix: list[str], name: str, *, is_lazy: bool) -> Frame:
    snapshot = read_current_snapshot(project.directory)
    if prefix == [AUDIENCES_PREFIX]:
        from idr_platform.sync.audiences import AudienceEvaluator

        evaluator = AudienceEvaluator(project, snapshot, datetime.now(UTC))
        members = evaluator.get_members(project.settings.audiences[name])
        return members.lazy() if is_lazy else members

    def open_relation() -> duckdb.DuckDBPyRelation:
        if prefix != [SOURCES_PREFIX]:
            return connect(project, snapshot, only=[name]).view(name)
        is_selected = duckdb.ColumnExpression("source") == duckdb.ConstantExpression(name)
        records = connect(project, snapshot, only=["records"]).view("records")
        return records.filter(is_selected).filter("status = 'current'")

    return _scan_relation(open_relation) if is_lazy else open_relation().pl()


def _scan_relation(open_relation: Callable[[], duckdb.DuckDBPyRelation]) -> pl.LazyFrame:
    """Return a LazyFrame that calls `open_relation` for each scan.

    The LazyFrame of a relation has one connection, so it fails in a query that scans it twice.
    """

    def read_batches(
        columns: list[str] | None, predicate: pl.Expr | None, row_limit: int | None, _batch_size: int | None
    ) -> Iterator[pl.DataFrame]:
        relation = open_relation()
        if columns:
            relation = relation.select(", ".join(map(quote_identifier, columns)))
        if row_limit is not None:
            relation = relation.limit(row_limit)
        for batch in relation.to_arrow_reader():
            rows = pl.DataFrame(batch)
            yield rows if predicate is None else rows.filter(predicate)

    return register_io_source(read_batches, schema=open_relation().limit(0).pl().schema)
