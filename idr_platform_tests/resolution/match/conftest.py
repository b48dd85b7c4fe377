import polars as pl
import pytest

from idr_platform.demo.people import write_people
from idr_platform.resolution.match.training import train_model
from idr_platform_tests.resolution.match.frames import build_match_records, build_settings


@pytest.fixture(scope="package")
def labelled_rows(tmp_path_factory):
    """Return 3,000 generated records with households, twins and typos, labelled by `entity_id`."""
    directory = tmp_path_factory.mktemp("lists")
    records = pl.concat(
        pl.read_csv(path, infer_schema=False).with_columns(source=pl.lit(path.stem))
        for path in write_people(directory, 3_000, seed=7)
    )
    truth = pl.read_csv(directory / "truth.csv", infer_schema=False)
    return records.join(truth, on=["source", "record_id"], maintain_order="left").drop("source", "record_id")


@pytest.fixture(scope="package")
def match_records(labelled_rows):
    return build_match_records(labelled_rows, build_settings())


@pytest.fixture(scope="package")
def model(match_records):
    return train_model(match_records, build_settings())
