"""The Spark engine. Spark shuffles the rows and finds the connected components; polars does the rest."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from idr_platform.errors import IdrError
from idr_platform.pipeline.partitioned.engine import Emit, Gather, deserialise_block, serialise_block
from idr_platform.settings.spark import Spark

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


@contextmanager
def start_spark(settings: Spark, directory: Path) -> Iterator[SparkEngine]:
    """Start a Spark session, and yield its engine. A local session keeps its shuffle files in `directory`."""
    try:
        from pyspark.sql import SparkSession
    except ImportError:
        raise IdrError("`engine: spark` needs PySpark. Install the extra: pip install '.[spark]'") from None
    if not (shutil.which("java") or shutil.which("java", path=Path(os.environ.get("JAVA_HOME", ""), "bin"))):
        raise IdrError(
            "`engine: spark` needs Java 17 or later. Install it (default-jre-headless on Debian), "
            "or set JAVA_HOME."
        )
    master = settings.master or "local[*]"
    config = {"spark.ui.showConsoleProgress": "false", "spark.log.level": "ERROR"}
    if master.startswith("local"):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        # Shuffled rows are personal data, so they stay in the store.
        config |= {
            "spark.ui.enabled": "false",
            "spark.local.dir": str(directory / "spark"),
            "spark.driver.memory": "4g",
        }
    builder = SparkSession.builder.appName("idr").master(master)
    session = builder.config(map={**config, **settings.config}).getOrCreate()
    try:
        yield SparkEngine(session)
    finally:
        session.stop()


class SparkEngine:
    """An Engine that runs each task in a Python worker of `session`."""

    def __init__(self, session: SparkSession) -> None:
        self.session = session

    def map[Task, Result](self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        return _raise_captured_errors(self._distribute_tasks(tasks).map(_capture_errors(function)).collect())

    def shuffle[Task, Result](
        self, emit: Emit[Task], tasks: Sequence[Task], bucket_count: int, gather: Gather[Result]
    ) -> list[Result]:
        def write_blocks(task: Task) -> Iterator[tuple[int, Any]]:
            try:
                yield from ((bucket, serialise_block(block)) for bucket, block in emit(task))
            except IdrError as error:
                yield from ((bucket, error) for bucket in range(bucket_count))

        def gather_blocks(bucket: int, pairs: Iterable[tuple[int, Any]]) -> Result:
            blocks = list(map(deserialise_block, _raise_captured_errors([block for _, block in pairs])))
            return gather(bucket, blocks)

        shuffled = self._distribute_tasks(tasks).flatMap(write_blocks).partitionBy(bucket_count, int)
        results = shuffled.mapPartitionsWithIndex(
            lambda bucket, pairs: [_capture_errors(gather_blocks)(bucket, pairs)]
        )
        return _raise_captured_errors(results.collect())

    def label_components(self, edge_directory: Path, node_count: int, label_directory: Path) -> None:
        edges = self.session.read.schema("left long, right long").parquet(edge_directory.as_uri())
        labels, _ = find_components(edges)
        labels.repartitionByRange("node").sortWithinPartitions("node").write.parquet(label_directory.as_uri())

    def _distribute_tasks(self, tasks: Sequence[object]) -> Any:
        """Return an RDD with one partition for each of `tasks`."""
        return self.session.sparkContext.parallelize(list(tasks), max(len(tasks), 1))


def find_components(edges: DataFrame) -> tuple[DataFrame, int]:
    """Return the component labels (node, label) of `edges` (left, right), and the number of iterations.

    Each iteration applies the large-star and small-star steps of Kiveris et al., "Connected Components in
    MapReduce and Beyond". It roughly halves a chain, so a chain of 10,000 nodes takes about 14 iterations.
    """
    from pyspark.sql import Window
    from pyspark.sql import functions as sql

    node, other = sql.col("node"), sql.col("other")
    min_neighbour = sql.least(node, sql.min(other).over(Window.partitionBy(node)))
    # An edge always points from the higher node to the lower.
    directed = edges.select(
        sql.greatest("left", "right").alias("node"), sql.least("left", "right").alias("other")
    ).where(node != other)
    iteration_count = 0
    while True:
        undirected = directed.union(directed.select(other.alias("node"), node.alias("other")))
        large_star = (
            undirected.withColumn("least", min_neighbour)
            .where(other > node)
            .select(other.alias("node"), sql.col("least").alias("other"))
        )
        small_star = large_star.withColumn("least", min_neighbour).select(
            sql.explode(sql.array(node, other)).alias("node"), sql.col("least").alias("other")
        )
        directed = small_star.where(node != other).distinct().localCheckpoint()
        iteration_count += 1
        # Every component is a star once no node with an outgoing edge has any other edge.
        endpoints = directed.select(node, sql.lit(1).alias("outgoing")).union(
            directed.select(other, sql.lit(0))
        )
        degrees = endpoints.groupBy(node).agg(
            sql.max("outgoing").alias("outgoing"), sql.count("*").alias("degree")
        )
        if degrees.where("outgoing = 1 AND degree > 1").isEmpty():
            return directed.select(node, other.alias("label")), iteration_count


def _capture_errors[Result](function: Callable[..., Result]) -> Callable[..., Result | IdrError]:
    """Wrap `function` so that it returns an IdrError instead of raising it.

    Spark would retry the task, and then embed the user's message in a stack trace.
    """

    def call_function(*arguments: Any) -> Result | IdrError:
        try:
            return function(*arguments)
        except IdrError as error:
            return error

    return call_function


def _raise_captured_errors(results: list[Any]) -> list[Any]:
    """Raise the first IdrError in `results`, or return them if there is none."""
    for result in results:
        if isinstance(result, IdrError):
            raise result
    return results
