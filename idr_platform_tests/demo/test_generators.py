import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from idr_platform.demo import events
from idr_platform.demo.people import write_people
from idr_platform.demo.population import make_people
from idr_platform.demo.retailer import write_retailer
from idr_platform.demo.web_events import TERMINAL_DEVICE_ID


def read_text_csv(path):
    return pl.read_csv(path, infer_schema=False)


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture(scope="module")
def retailer(tmp_path_factory):
    directory = tmp_path_factory.mktemp("retailer")
    write_retailer(directory)
    return directory


def test_make_people_is_independent_of_other_ids():
    population = make_people(np.arange(500), seed=3)
    assert_frame_equal(make_people(np.array([499, 7, 22]), seed=3), population[[499, 7, 22]])


def test_make_people_includes_hard_cases_and_unique_emails():
    people = make_people(np.arange(10_000), seed=0)
    assert people["email"].is_unique().all()
    assert people.select("household", "date_of_birth").is_duplicated().sum() > 50
    same_name_relatives = people.filter(pl.len().over("household", "first_name", "last_name") > 1)
    assert same_name_relatives["suffix"].is_in(["Jr", "Sr"]).sum() > 50
    assert people.select("first_name", "last_name").is_duplicated().sum() > same_name_relatives.height + 100
    assert (people.group_by("household").agg(pl.col("address").n_unique())["address"] == 1).all()


@pytest.mark.parametrize("write", [write_retailer, write_people])
@pytest.mark.parametrize("size", [1, 60])
def test_generated_files_depend_only_on_seed(tmp_path, write, size):
    for name, seed in (("first", 1), ("again", 1), ("other", 2)):
        write(tmp_path / name, size, seed)
    assert read_files(tmp_path / "first") == read_files(tmp_path / "again") != read_files(tmp_path / "other")


def test_write_retailer_labels_every_record_once(retailer):
    tables = {name: read_text_csv(retailer / f"{name}.csv") for name in ("crm", "loyalty", "orders")}
    records = [(name, key) for name, table in tables.items() for key in table.to_series()]
    lines = (retailer / "web.jsonl").read_text(encoding="utf-8").splitlines()
    records += [("web", json.loads(line)["messageId"]) for line in lines]
    assert len(set(records)) == len(records)
    assert records == read_text_csv(retailer / "truth.csv").select("source", "record_id").rows()


def test_write_retailer_signs_in_400_users_at_terminal(retailer):
    web = pl.read_ndjson(retailer / "web.jsonl", infer_schema_length=None)
    at_terminal = pl.col("context").struct["device"].struct["id"] == TERMINAL_DEVICE_ID
    assert web.filter(at_terminal, type="identify")["userId"].n_unique() == 400


def test_write_people_writes_requested_record_count(tmp_path):
    rows = pl.concat(map(read_text_csv, write_people(tmp_path, 1_000)))
    labelled = rows.join(read_text_csv(tmp_path / "truth.csv"), on="record_id")
    assert rows.height == labelled.height == 1_000
    personal = labelled.filter(pl.col("email").str.contains("@firm"))
    assert personal["email"].is_duplicated().any()
    assert personal.select("email", "entity_id").n_unique() == personal["email"].n_unique()


def test_write_events_has_documented_distribution_and_accepts_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(events, "EVENTS_PER_FILE", 40_000)
    events.write_events(tmp_path, 100_000)
    log = pl.read_parquet(tmp_path)
    assert_frame_equal(log, events.make_events(0, 100_000, 100_000, 0).drop("person"))
    assert log.drop("event_id", "timestamp", "event").n_unique() == pytest.approx(20_000, rel=0.1)
    assert log.filter(pl.col("user_id").n_unique().over("device_id") > 300).drop_nulls(
        "device_id"
    ).height == pytest.approx(1_000, rel=0.1)

    batch = pl.read_parquet(events.write_event_batch(tmp_path, 1_000, after=100_000, batch=1))
    assert batch["timestamp"].min() > log["timestamp"].max()
    assert pl.read_parquet(tmp_path)["event_id"].n_unique() == 101_000
    assert 0.7 < batch["anonymous_id"].is_in(log["anonymous_id"].implode()).mean() < 0.95


def test_committed_example_matches_generator_output(tmp_path, pytestconfig):
    write_retailer(tmp_path, people=8)
    for path in tmp_path.iterdir():
        committed = pytestconfig.rootpath / "data" / "retailer" / path.name
        assert committed.read_text(encoding="utf-8") == path.read_text(encoding="utf-8")
