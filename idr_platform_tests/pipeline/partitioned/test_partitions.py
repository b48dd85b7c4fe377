import random

import polars as pl
import pytest

from idr_platform.demo.events import write_events
from idr_platform.errors import IdrError
from idr_platform_tests.benchmarks.harness.inputs import EVENT_SOURCE
from idr_platform_tests.pipeline.partitioned.comparison import (
    assert_same_tables,
    create_retailer_project,
    run_in_partitions,
)
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.properties import generated_datasets
from idr_platform_tests.properties.test_incremental import VARIANTS, add_rewritten_rows


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
def test_partitioned_run_equals_in_memory_run(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("idr_platform.pipeline.partitioned.identifier_edges.MAX_LOW_CARDINALITY", 3)
    rng = random.Random(seed)
    rows = add_rewritten_rows(generated_datasets.generate_records(seed, 120), rng)
    rng.shuffle(rows)
    first, second, third = rows[:-400], rows[-400:-30], rows[-30:]
    partitioned, in_memory = (
        ProjectDirectory(
            tmp_path / name,
            generated_datasets.to_csv_files(first, "a"),
            generated_datasets.build_settings(**VARIANTS[seed], gate={"enabled": False}),
        )
        for name in ("partitioned", "in_memory")
    )
    run_in_partitions(partitioned), in_memory.run_pipeline()
    assert_same_tables(partitioned, in_memory)

    ids = [partitioned.read_keyring(), in_memory.read_keyring()]
    run_in_partitions(partitioned.write_files(generated_datasets.to_csv_files(second, "b")))
    in_memory.write_files(generated_datasets.to_csv_files(second, "b")).run_pipeline(full=True)
    assert_same_tables(partitioned, in_memory)
    unchanged_records = [
        {record for record, id_ in old.items() if new[record] == id_}
        for old, new in zip(ids, [partitioned.read_keyring(), in_memory.read_keyring()], strict=True)
    ]
    assert unchanged_records[0] == unchanged_records[1]

    for directory in (partitioned, in_memory):
        assert (
            directory.write_files(generated_datasets.to_csv_files(third, "c")).run_pipeline().state.mode
            == "incremental"
        )
    assert_same_tables(partitioned, in_memory)


def test_partitioned_run_preserves_shared_devices_matches_and_decisions(tmp_path):
    directory = create_retailer_project(tmp_path, 800)
    directory.run_pipeline()
    profiles = [
        records
        for records in directory.read_profiles()
        if len(records) > 1 and records[1].startswith(("crm", "loyalty"))
    ]
    directory.run_cli("merge", profiles[0][0], profiles[1][0])
    directory.run_cli("split", *profiles[2][:2])
    expected = directory.run_pipeline()
    before, ids = directory.read_tables_without_ids(), directory.read_keyring()
    assert "guessed" in directory.read_table("links")["class"]

    actual = run_in_partitions(directory)
    assert (directory.read_tables_without_ids(), directory.read_keyring()) == (before, ids)
    assert actual.state.counts == expected.state.counts
    assert actual.state.metrics.device_degree == expected.state.metrics.device_degree
    assert not list(directory.project.directory.glob("staging/*"))


def test_partitioned_run_reads_large_parquet_file_in_slices(tmp_path):
    write_events(tmp_path / "events", 6_000)
    path = next((tmp_path / "events").iterdir())
    keyless = pl.when(pl.int_range(pl.len()) != 4_999).then("event_id")
    pl.read_parquet(path).with_columns(keyless).write_parquet(path)
    settings = {"sources": {"events": {"path": str(path), **EVENT_SOURCE}}}
    partitioned, in_memory = (
        ProjectDirectory(tmp_path / name, {"empty": ""}, settings) for name in ("partitioned", "in_memory")
    )
    run_in_partitions(partitioned), in_memory.run_pipeline()
    assert_same_tables(partitioned, in_memory)
    assert partitioned.read_table("quarantine")["line"].to_list() == [5_000]


def test_run_verify_and_preview_commands_support_partitions(tmp_path):
    records = generated_datasets.generate_records(1, 30)
    directory = ProjectDirectory(
        tmp_path,
        generated_datasets.to_csv_files(records, "a"),
        generated_datasets.build_settings(memory_gb=0.0003),
    )
    assert "partitions" in directory.run_cli("run").output
    assert "equals a rebuild" in directory.run_cli("run", "--verify").output
    assert "split" in directory.run_cli("preview", "--set", "identifiers.email.enabled=false").output


def test_partitioned_run_names_invalid_file(tmp_path):
    files = generated_datasets.to_csv_files(generated_datasets.generate_records(1, 30), "a") | {
        "crm/b.csv": "id,time\n1,2026-01-01\n"
    }
    directory = ProjectDirectory(tmp_path, files, generated_datasets.build_settings())
    with pytest.raises(IdrError, match=r"b\.csv.*is missing"):
        run_in_partitions(directory)
    assert not list(directory.project.directory.glob("staging/*"))
