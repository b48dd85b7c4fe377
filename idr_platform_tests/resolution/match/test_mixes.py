"""Accuracy on generated lists with other columns, errors, names and numbers of records per person."""

import polars as pl
import pytest

from idr_platform.demo.mixes import MIXES, write_mix
from idr_platform.pipeline.stored_model import read_model
from idr_platform_tests.benchmarks.harness.accuracy import score_pairs
from idr_platform_tests.projects import ProjectDirectory


def generate_mix(directory, name, record_count):
    write_mix(directory / "generated", MIXES[name], record_count, seed=21)
    records, truth = (
        pl.read_csv(directory / "generated" / f"{file}.csv", infer_schema=False)
        for file in ("records", "truth")
    )
    return records, truth.with_columns(source=pl.lit("records"))


@pytest.mark.parametrize(
    ("name", "record_count", "min_f1"),
    [("skewed", 4_000, 0.95), ("noisy", 4_000, 0.9), ("cultures", 4_000, 0.8), ("few_columns", 30_000, 0.85)],
)
def test_matching_meets_accuracy_floor(tmp_path, name, record_count, min_f1):
    records, truth = generate_mix(tmp_path, name, record_count)
    project = ProjectDirectory(tmp_path, {"records.csv": records.write_csv()})

    snapshot = project.run_pipeline()

    precision, _, f1 = score_pairs(project.read_table("keyring"), truth)
    assert precision >= 0.98
    assert f1 >= min_f1
    assert read_model(snapshot).blocking_recall >= 0.9


@pytest.mark.parametrize("name", ["skewed", "skewed_cultures"])
def test_incremental_run_equals_rebuild(tmp_path, name):
    records, _ = generate_mix(tmp_path, name, 3_000)
    project = ProjectDirectory(tmp_path, {"records/1.csv": records.head(2_900).write_csv()})
    project.run_pipeline()
    project.write_files({"records/2.csv": records.tail(100).write_csv()})

    snapshot = project.run_pipeline()
    incremental_tables = project.read_tables_without_ids()
    project.run_pipeline(full=True)

    assert "100 new records" in snapshot.state.reason
    assert incremental_tables == project.read_tables_without_ids()
