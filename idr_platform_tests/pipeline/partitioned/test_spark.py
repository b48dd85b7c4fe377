import sys
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from idr_platform.errors import IdrError
from idr_platform.pipeline.partitioned.spark import find_components, start_spark
from idr_platform.settings.spark import Spark
from idr_platform_tests.pipeline.partitioned.comparison import assert_same_tables, create_retailer_project
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.properties import generated_datasets

CHAIN_LENGTH = 10_000
CLUSTER_OVERRIDES = [
    "engine=spark",
    "spark.master=local-cluster[2,1,2048]",
    "spark.config={spark.sql.shuffle.partitions: '2'}",
]


def write_chain_source(directory):
    """Write a chain of rows, linked alternately by email and card, and return the override that adds it."""
    number = pl.Series(np.random.default_rng(0).permutation(CHAIN_LENGTH + 1))
    rows = pl.select(
        id=pl.int_range(CHAIN_LENGTH + 1),
        email=pl.format("link{}@chain.org", number // 2),
        card=pl.format("CH{}", (number + 1) // 2),
    )
    rows.write_csv(directory.path / "chain.csv")
    source = "sources.chain={path: chain.csv, key: id, columns: {email: email, loyalty_id: card}}"
    return source


@pytest.mark.slow
def test_spark_engine_equals_embedded_engine(tmp_path):
    cluster, embedded = (create_retailer_project(tmp_path / name, 1_600) for name in ("cluster", "embedded"))
    assert "partitions" in cluster.run_pipeline(write_chain_source(cluster), *CLUSTER_OVERRIDES).state.reason
    embedded.run_pipeline(write_chain_source(embedded))

    assert_same_tables(cluster, embedded)
    assert {"shared_identifier", "profile_limit"} <= set(cluster.read_table("refusals")["reason"])
    assert "guessed" in cluster.read_table("links")["class"]
    ids = cluster.read_keyring()
    cluster.run_pipeline(write_chain_source(cluster), full=True)
    assert cluster.read_keyring() == ids


@pytest.mark.slow
def test_find_components_needs_logarithmic_iterations(tmp_path):
    order = np.random.default_rng(1).permutation(1_024).tolist()
    edges = [*pairwise(order), *pairwise(range(2_000, 3_024)), (5_000, 5_001), (5_001, 5_000)]
    with start_spark(Spark(config={"spark.sql.shuffle.partitions": "1"}), tmp_path) as engine:
        labels, iteration_count = find_components(
            engine.session.createDataFrame(edges, "left long, right long")
        )
        label_by_node = dict(labels.collect())
    assert label_by_node == dict.fromkeys(range(1, 1_024), 0) | dict.fromkeys(range(2_001, 3_024), 2_000) | {
        5_001: 5_000
    }
    assert iteration_count <= 12


@pytest.fixture
def directory(tmp_path):
    return ProjectDirectory(
        tmp_path,
        generated_datasets.to_csv_files(generated_datasets.generate_records(0, 2), "a"),
        generated_datasets.build_settings(engine="spark"),
    )


def test_start_spark_reports_missing_pyspark(directory, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark.sql", None)
    with pytest.raises(IdrError, match=r"pip install '\.\[spark\]'"):
        directory.run_pipeline()


def test_start_spark_reports_missing_java(directory, monkeypatch):
    pytest.importorskip("pyspark", reason="needs the `spark` extra")
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("JAVA_HOME", raising=False)
    with pytest.raises(IdrError, match="needs Java"):
        directory.run_pipeline()


def test_spark_engine_rejects_whole_store_matchers(directory):
    with pytest.raises(IdrError, match=r"matching\.devices needs all records"):
        directory.run_pipeline("matching.enabled=true", "matching.devices.enabled=true")
