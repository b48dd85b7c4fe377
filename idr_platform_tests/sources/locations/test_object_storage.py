"""Sources and outputs in a mock S3 server on loopback."""

import io
import socket
import subprocess
import tempfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import duckdb
import polars as pl
import pytest

from idr_platform.errors import IdrError
from idr_platform.settings.sources import Source
from idr_platform.sources.file_reader import read_file
from idr_platform.sources.files import list_files
from idr_platform_tests.orchestration.mock_daemon import MockDaemon
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.server_harness import IDR_COMMAND

HEADER = "id,email,accepts_marketing\n"
FIRST = HEADER + "1,ines@valcourt.fr,yes\n2,rafi@dunmore.ie,no\n"


def create_project(directory, url, **settings):
    source = {
        "path": url,
        "key": "id",
        "columns": {"email": "email"},
        "consent": {"email": "accepts_marketing"},
    }
    return ProjectDirectory(directory, {}, {"sources": {"crm": source}, **settings})


def test_init_run_and_incremental_run_from_the_sensor(tmp_path, bucket, monkeypatch):
    (tmp_path / "staging").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "staging"))
    bucket.put("crm/country=FR/a b+c.csv", FIRST)
    bucket.put("crm/_SUCCESS", "")
    bucket.put("crm-old/a.csv", HEADER + "9,oona@pell.org,yes\n")
    shop = ProjectDirectory(tmp_path, {}, {})
    shop.config.unlink()

    shop.run_cli("init", f"{bucket.url}/crm/")
    shop.run_cli("run")
    daemon = MockDaemon(shop)
    assert "Nothing is new" in daemon.evaluate_sensor()
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        writer.writestr("b.csv", HEADER + "3,ines@valcourt.fr,yes\n")
    bucket.put("crm/country=FR/b.zip", archive.getvalue())
    assert daemon.execute_job(*daemon.evaluate_sensor()).success

    assert shop.read_profiles() == [["crm/1", "crm/3"], ["crm/2"]]
    assert shop.read_table("golden_record")["country"].to_list() == ["FR", "FR"]
    assert [load.version for load in shop.run_pipeline().state.loads.values()] == [0, 0]
    assert not list((tmp_path / "staging").glob("idr-*/copy*"))


@pytest.mark.parametrize(
    "overrides",
    [["memory_gb=0.0002"], pytest.param(["engine=spark", "spark.master=local[2]"], marks=pytest.mark.slow)],
    ids=["partitioned", "spark"],
)
def test_tasks_read_objects(tmp_path, bucket, overrides):
    if "engine=spark" in overrides:
        pytest.importorskip("pyspark")
    content = io.BytesIO()
    number = pl.int_range(100)
    pl.select(id=number, email=pl.format("u{}@pell.org", number // 2), accepts_marketing=True).write_parquet(
        content
    )
    bucket.put("crm.parquet", content.getvalue())
    shop = create_project(tmp_path, f"{bucket.url}/crm.parquet")

    # A new process, because a JVM that an earlier test started lacks the mock server's endpoint and keys.
    options = [word for override in overrides for word in ("--set", override)]
    run = subprocess.run([*IDR_COMMAND, "run", *options], cwd=tmp_path, capture_output=True, text=True)

    assert run.returncode == 0 and "partition" in run.stdout, run.stderr
    assert list(map(len, shop.read_profiles())) == [2] * 50


def test_export_and_file_destination_write_objects(tmp_path, bucket):
    bucket.put("crm.csv", FIRST)
    bucket.put("taken.csv", "mine")
    audiences = {"news": {"purpose": "email"}}

    def configure_destination(key):
        destinations = {"list": {"type": "file", "audience": "news", "path": f"{bucket.url}/{key}"}}
        return create_project(
            tmp_path, f"{bucket.url}/crm.csv", audiences=audiences, destinations=destinations
        )

    shop = configure_destination("out/news.csv")
    shop.run_pipeline()
    shop.run_cli("sync")
    shop.run_cli("export", "keyring", "--out", f"{bucket.url}/keyring.parquet")
    for table in ("keyring", "profiles"):
        shop.run_cli("export", table, "--out", f"{bucket.url}/all.duckdb")

    assert pl.read_csv(bucket.read("out/news.csv"))["email"].to_list() == ["ines@valcourt.fr"]
    assert pl.read_parquet(bucket.read("keyring.parquet")).equals(shop.read_table("keyring"))
    (tmp_path / "all.duckdb").write_bytes(bucket.read("all.duckdb"))
    assert duckdb.connect(tmp_path / "all.duckdb").sql("SHOW TABLES").fetchall() == [
        ("keyring",),
        ("profiles",),
    ]

    shop.run_cli("opt-out", "email:ines@valcourt.fr")
    shop.run_cli("sync")
    assert pl.read_csv(bucket.read("out/news.csv")).is_empty()
    assert "sync did not write it" in configure_destination("taken.csv").run_cli("sync", code=1).output
    assert bucket.read("taken.csv") == b"mine"


def test_missing_or_replaced_objects_are_refused(tmp_path, bucket):
    with pytest.raises(IdrError, match="NoSuchBucket"):
        list_files(tmp_path, Source(path="s3://absent/crm"))
    with pytest.raises(IdrError, match="crm does not exist"):
        list_files(tmp_path, Source(path=f"{bucket.url}/crm"))
    bucket.put("crm.csv", FIRST)
    [file] = list_files(tmp_path, Source(path=f"{bucket.url}/crm.csv"))
    bucket.put("crm.csv", HEADER)
    with pytest.raises(IdrError, match="replaced while it was being read"):
        read_file(file, Source())


def test_unreachable_endpoint_stops_the_run(tmp_path, use_endpoint):
    pytest.importorskip("obstore")
    with socket.socket() as unused:  # bound but not listening, so connections are refused
        unused.bind(("127.0.0.1", 0))
        use_endpoint(f"http://127.0.0.1:{unused.getsockname()[1]}")
        with pytest.raises(IdrError, match=r"(?i)s3://bucket/crm \(connection refused"):
            create_project(tmp_path, "s3://bucket/crm").run_pipeline()


class ExpiredTokenHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(400)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"<Error><Code>ExpiredToken</Code><Token-0>made-up-token</Token-0></Error>")


def test_expired_credentials_stop_the_run_without_showing_the_token(tmp_path, use_endpoint):
    pytest.importorskip("obstore")
    with HTTPServer(("127.0.0.1", 0), ExpiredTokenHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        use_endpoint(f"http://127.0.0.1:{server.server_port}")
        with pytest.raises(IdrError, match="ExpiredToken") as error:
            create_project(tmp_path, "s3://bucket/crm").run_pipeline()
        server.shutdown()
    assert "made-up-token" not in str(error.value)


@pytest.mark.parametrize("url", ["s3://id:made-up-secret@bucket/crm", "ftp://id:made-up-secret@host/crm"])
def test_invalid_url_is_refused_without_quoting_it(tmp_path, url):
    with pytest.raises(IdrError, match="A URL must be") as error:
        list_files(tmp_path, Source(path=url))
    assert "made-up-secret" not in str(error.value)
