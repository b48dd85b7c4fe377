"""Delta and Iceberg tables, on disk and in a mock S3 server."""

import os
import sys

import pyarrow as pa
import pytest

from idr_platform.errors import IdrError
from idr_platform.settings.sources import Source
from idr_platform.sources.file_reader import read_file
from idr_platform.sources.files import list_files
from idr_platform_tests.projects import ProjectDirectory

CUSTOMERS = pa.table(
    {
        "id": ["1", "2", "3"],
        "email": ["ines@valcourt.fr", "rafi@dunmore.ie", "oona@pell.org"],
        "country": ["FR", "IE", "IE"],
    }
)
PYARROW_IO = "pyiceberg.io.pyarrow.PyArrowFileIO"
NEW_CUSTOMER = pa.table({"id": ["4"], "email": ["ines@valcourt.fr"], "country": ["FR"]})


class DeltaWriter:
    def __init__(self, location, _directory, _schema=None):
        self.deltalake, self.location = pytest.importorskip("deltalake"), location
        self.options = {"AWS_ENDPOINT_URL": os.environ["AWS_ENDPOINT_URL"]} if "://" in location else None

    def append(self, rows):
        self.deltalake.write_deltalake(
            self.location, rows, mode="append", partition_by=["country"], storage_options=self.options
        )

    def delete(self, condition):
        self.deltalake.DeltaTable(self.location, storage_options=self.options).delete(condition)


class IcebergWriter:
    def __init__(self, location, directory, schema=CUSTOMERS.schema):
        properties = {"uri": f"sqlite:///{directory}/catalog.sqlite", "py-io-impl": PYARROW_IO}
        catalog = pytest.importorskip("pyiceberg.catalog.sql").SqlCatalog("test", **properties)
        catalog.create_namespace("shop")
        table = catalog.create_table("shop.crm", schema, location)
        self.append, self.delete = table.append, table.delete


def read_ids(root, path):
    source = Source(path=path, key="id")
    return sorted(
        id_ for file in list_files(root, source) for id_ in read_file(file, source).rows["record_id"]
    )


def check_deletions_and_appends(writer, location, tmp_path):
    writer.append(CUSTOMERS)
    writer.delete("id = '3'")
    shop = ProjectDirectory(tmp_path, {}, {})
    shop.config.unlink()
    shop.run_cli("init", location)
    assert shop.project.settings.sources["crm"].roles["country"] == ["country"]
    first = shop.run_pipeline()
    assert shop.read_profiles() == [["crm/1"], ["crm/2"]]
    assert shop.run_pipeline().number == first.number

    writer.append(NEW_CUSTOMER)
    writer.delete("id = '2'")
    shop.run_pipeline()

    assert shop.read_profiles() == [["crm/1", "crm/4"]]


@pytest.mark.parametrize("writer_type", [DeltaWriter, IcebergWriter])
def test_run_follows_the_log_of_a_local_table(tmp_path, writer_type):
    location = str(tmp_path / "crm")
    check_deletions_and_appends(writer_type(location, tmp_path), location, tmp_path)


@pytest.mark.parametrize(
    ("writer_type", "settings", "expected"),
    [(DeltaWriter, None, 20), (IcebergWriter, {}, 20), (DeltaWriter, {"snapshot": False}, 320)],
    ids=["inferred", "default", "pruned"],
)
def test_deleted_order_is_removed_from_revenue(tmp_path, writer_type, settings, expected):
    orders = CUSTOMERS.rename_columns({"id": "order_id"}).append_column("total", [[15.0, 5.0, 300.0]])
    location = str(tmp_path / "orders")
    writer = writer_type(location, tmp_path, orders.schema)
    writer.append(orders)
    columns = {"order_id": "order_id", "email": "email", "amount": "total"}
    source = {"path": location, "kind": "event", "key": "order_id", "columns": columns}
    shop = ProjectDirectory(tmp_path, {}, {"sources": {"orders": source | (settings or {})}})
    if settings is None:
        shop.config.unlink()
        shop.run_cli("init", location)
        assert "snapshot: true" in shop.config.read_text()
    shop.run_pipeline()
    assert shop.read_table("revenue")["revenue"].sum() == 320

    writer.delete("order_id = '3'")
    shop.run_pipeline()

    assert shop.read_table("revenue")["revenue"].sum() == expected


def test_run_follows_the_log_of_a_delta_table_in_a_bucket(tmp_path, bucket):
    location = f"{bucket.url}/crm"
    check_deletions_and_appends(DeltaWriter(location, tmp_path), location, tmp_path)


def test_iceberg_table_in_a_bucket_omits_deleted_rows(tmp_path, bucket, monkeypatch):
    pytest.importorskip("pyiceberg")
    from pyarrow.fs import LocalFileSystem
    from pyiceberg.io.pyarrow import PyArrowFile, PyArrowFileIO

    # PyIceberg's own S3 client may ask AWS for a bucket's region, so the files are uploaded instead.
    def open_local_file(_self, location):
        path = tmp_path / "upload" / location.removeprefix(f"{bucket.url}/")
        path.parent.mkdir(parents=True, exist_ok=True)
        return PyArrowFile(location, str(path), LocalFileSystem())

    with monkeypatch.context() as patch:
        patch.setattr(PyArrowFileIO, "_initialize_fs", lambda *_, **__: LocalFileSystem())
        patch.setattr(PyArrowFileIO, "new_input", open_local_file)
        patch.setattr(PyArrowFileIO, "new_output", open_local_file)
        writer = IcebergWriter(f"{bucket.url}/crm", tmp_path)
        writer.append(CUSTOMERS)
        writer.delete("id = '3'")
    for path in filter(os.path.isfile, (tmp_path / "upload").rglob("*")):
        bucket.put(path.relative_to(tmp_path / "upload").as_posix(), path.read_bytes())

    assert read_ids(tmp_path, f"{bucket.url}/crm") == ["1", "2"]


@pytest.mark.parametrize("writer_type", [DeltaWriter, IcebergWriter])
def test_table_is_never_read_as_plain_files(tmp_path, writer_type):
    writer_type(str(tmp_path / "lake/crm"), tmp_path).append(CUSTOMERS)
    data_file = next((tmp_path / "lake").rglob("*.parquet"))

    with pytest.raises(IdrError, match="contains the Delta or Iceberg table crm"):
        read_ids(tmp_path, "lake")
    with pytest.raises(IdrError, match="is a part of the table"):
        read_ids(tmp_path, str(data_file.parent))
    data_file.unlink()
    with pytest.raises(IdrError, match="The table cannot be read"):
        read_ids(tmp_path, "lake/crm")


def test_ambiguous_iceberg_version_needs_the_metadata_file(tmp_path):
    IcebergWriter(str(tmp_path / "crm"), tmp_path).append(CUSTOMERS)
    [current] = tmp_path.glob("crm/metadata/00001-*.metadata.json")
    current.copy(current.with_name("00001-uncommitted.metadata.json"))

    with pytest.raises(IdrError, match="only the catalog can tell"):
        read_ids(tmp_path, "crm")
    assert read_ids(tmp_path, str(current)) == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("path", "log_file"),
    [("crm", f"_delta_log/{0:020}.json"), ("crm", "metadata/v1.metadata.json"), ("s3://bucket/crm", "a.csv")],
)
def test_missing_extra_is_refused_with_the_install_command(tmp_path, monkeypatch, path, log_file):
    for name in ("deltalake", "pyiceberg", "obstore.exceptions", "obstore.store"):
        monkeypatch.setitem(sys.modules, name, None)
    ProjectDirectory(tmp_path, {f"crm/{log_file}": "{}"}, {})

    with pytest.raises(IdrError, match=r"pip install '\.\[lake\]'"):
        read_ids(tmp_path, path)
