"""Compressed files, ZIP archives and Hive partition columns."""

import bz2
import gzip
import zipfile
from compression import zstd

import polars as pl
import pytest

from idr_platform.errors import IdrError
from idr_platform.settings.sources import Source
from idr_platform.sources import compression
from idr_platform.sources.file_reader import read_file
from idr_platform.sources.files import list_current_files
from idr_platform.sources.inference.project import infer_sources
from idr_platform_tests.projects import ProjectDirectory

CSV = b"id,email\n1,ines@valcourt.fr\n2,rafi@dunmore.ie\n"


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def write_archive(directory, suffix, content):
    path = directory / f"crm.csv{suffix}"
    if suffix == ".zip":
        return write_zip(
            path, {"export/crm.csv": content, "__MACOSX/._crm.csv": b"\0", "README.txt": b"Hello"}
        )
    path.write_bytes({".bz2": bz2, ".zst": zstd}[suffix].compress(content))
    return path


def read_rows(root, path, **settings):
    source = Source(**{"path": path, "key": "id", "columns": {"email": "email"}} | settings)
    return [row for file in list_current_files(root, source) for row in read_file(file, source).rows.rows()]


@pytest.mark.parametrize("suffix", [".bz2", ".zst", ".zip"])
def test_archive_is_inferred_and_read(tmp_path, suffix):
    path = write_archive(tmp_path, suffix, CSV)

    [inferred] = infer_sources(tmp_path, [path], {})

    assert inferred.name.startswith("crm") and inferred.source.roles["email"] == ["email"]
    expected = [("1", "ines@valcourt.fr"), ("2", "rafi@dunmore.ie")]
    assert read_rows(tmp_path, path.name) == read_rows(tmp_path, ".") == expected


@pytest.mark.parametrize("suffix", [".bz2", ".zst", ".zip"])
@pytest.mark.parametrize("length", [5, 40, -3])
def test_truncated_archive_is_refused(tmp_path, suffix, length):
    path = write_archive(tmp_path, suffix, CSV)
    path.write_bytes(path.read_bytes()[:length])

    with pytest.raises(IdrError, match=r"crm\.csv.*damaged or truncated"):
        read_rows(tmp_path, ".")


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".zst", ".zip"])
def test_archive_of_zero_bytes_is_refused(tmp_path, suffix):
    (tmp_path / f"crm.csv{suffix}").touch()

    with pytest.raises(IdrError, match="damaged or truncated"):
        read_rows(tmp_path, ".")


@pytest.mark.parametrize("suffix", [".bz2", ".zst", ".zip"])
def test_archive_above_expansion_limit_is_refused(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(compression, "MIN_SIZE_LIMIT", 1000)
    write_archive(tmp_path, suffix, CSV + b"\n" * 2_000_000)

    with pytest.raises(IdrError, match="200 times its size"):
        read_rows(tmp_path, ".")


def test_nested_compression_does_not_multiply_the_limit(tmp_path):
    write_zip(tmp_path / "crm.zip", {"crm.csv.gz": gzip.compress(CSV + b"\n" * 100_000, compresslevel=0)})

    with pytest.raises(IdrError, match="compressed twice"):
        read_rows(tmp_path, "crm.zip")


def test_snapshot_source_must_name_one_member(tmp_path):
    write_zip(tmp_path / "all.zip", {"../a.csv": CSV, "b.csv": CSV, "c.csv": b"id,email\n3,oona@pell.org\n"})

    assert read_rows(tmp_path, "all.zip/c.csv", snapshot=True) == [("3", "oona@pell.org")]
    with pytest.raises(IdrError, match="several data files"):
        read_rows(tmp_path, "all.zip", snapshot=True)
    with pytest.raises(IdrError, match="does not exist"):
        read_rows(tmp_path, "all.zip/d.csv")


def test_run_reads_only_the_changed_members(tmp_path):
    settings = {"sources": {"crm": {"path": "crm.zip", "key": "id", "columns": {"email": "email"}}}}
    shop = ProjectDirectory(tmp_path, {}, settings)
    write_zip(tmp_path / "crm.zip", {"a.csv": CSV})
    shop.run_pipeline()
    write_zip(tmp_path / "crm.zip", {"a.csv": CSV, "b.csv": b"id,email\n3,rafi@dunmore.ie\n"})

    loads = shop.run_pipeline().state.loads

    assert {load.file: load.version for load in loads.values()} == {"crm.zip/a.csv": 0, "crm.zip/b.csv": 0}
    assert shop.read_profiles() == [["crm/1"], ["crm/2", "crm/3"]]


@pytest.mark.parametrize("writer", ["csv", "ndjson", "parquet"])
def test_hive_directories_become_columns(tmp_path, writer):
    for number, city in enumerate(["S%C3%A3o%20Paulo", "__HIVE_DEFAULT_PARTITION__"]):
        directory = tmp_path / f"crm/city={city}/email=unused"
        directory.mkdir(parents=True)
        rows = pl.DataFrame({"id": [str(number)], "email": [f"u{number}@pell.org"]})
        getattr(rows, f"write_{writer}")(directory / f"part-0.{writer}")

    rows = read_rows(tmp_path, "crm", columns={"email": "email", "city": "city"})

    assert rows == [("0", "u0@pell.org", "São Paulo"), ("1", "u1@pell.org", None)]
    assert infer_sources(tmp_path, [tmp_path / "crm"], {})[0].source.roles["city"] == ["city"]
