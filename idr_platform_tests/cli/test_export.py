import csv
import io
import subprocess

import duckdb
import polars as pl
import pytest

from idr_platform.store.sql import get_view_definitions
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.server_harness import IDR_COMMAND

CRM = 'id,phone,note\n007,(415) 867-2214,"=HYPERLINK(""x"")"\n8,,-12.5\n9,,@home\n'
SOURCE = {"path": "crm.csv", "key": "id", "columns": {"phone": "phone"}, "fields": {"note": "note"}}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = ProjectDirectory(
        tmp_path_factory.mktemp("export"), {"crm.csv": CRM}, {"sources": {"crm": SOURCE}}
    )
    directory.run_pipeline()
    return directory


def parse_csv_output(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def test_sql_exits_cleanly_on_closed_pipe(directory):
    command = [*IDR_COMMAND, "sql", "FROM range(1000000)"]
    with subprocess.Popen(
        command, cwd=directory.path, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout.readline() == b"range\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_export_escapes_formulas_and_preserves_numbers(directory):
    rows = parse_csv_output(directory.run_cli("export", "golden_record"))
    assert {(row["phone"], row["note"]) for row in rows} == {
        ("+14158672214", '\'=HYPERLINK("x")'),
        ("", "-12.5"),
        ("", "'@home"),
    }
    assert "@home" in {
        row["note"] for row in parse_csv_output(directory.run_cli("export", "golden_record", "--raw"))
    }


def test_export_selects_format_by_suffix(directory, tmp_path):
    for name in ("out.parquet", "out.csv", "out.duckdb", "out.duckdb"):
        directory.run_cli("export", "keyring", "--out", str(tmp_path / name))
    expected = directory.read_table("keyring")
    assert expected["record_id"].to_list() == ["007", "8", "9"]
    assert pl.read_parquet(tmp_path / "out.parquet").equals(expected)
    assert pl.read_csv(tmp_path / "out.csv", infer_schema=False).equals(expected)
    assert duckdb.connect(tmp_path / "out.duckdb").sql("FROM keyring").pl().equals(expected)
    assert (
        ".parquet"
        in directory.run_cli("export", "keyring", "--out", str(tmp_path / "out.doc"), code=1).stderr
    )


def test_sql_returns_rows_and_reports_invalid_query(directory):
    assert parse_csv_output(
        directory.run_cli("sql", "SELECT count(*) AS n, [1, 2] AS list FROM keyring;")
    ) == [{"n": "3", "list": "[1, 2]"}]
    assert "nowhere" in directory.run_cli("sql", "FROM nowhere", code=1).stderr


def test_export_succeeds_for_header_only_source(tmp_path):
    directory = ProjectDirectory(tmp_path, {"crm.csv": "id,phone,note\n"}, {"sources": {"crm": SOURCE}})
    assert "idr run" in directory.run_cli("export", "keyring", code=1).stderr
    directory.run_pipeline()
    assert {
        name for name in get_view_definitions() if parse_csv_output(directory.run_cli("export", name))
    } == {
        "metrics",
        "runs",
    }
    directory.write_files({"crm.csv": CRM}).run_pipeline()
    assert len(directory.read_profiles()) == 3


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".duckdb"])
@pytest.mark.parametrize("command", [("export", "keyring"), ("sql", "FROM keyring")])
def test_export_creates_and_replaces_files_with_mode_0600(directory, tmp_path, command, suffix):
    path = tmp_path / f"out{suffix}"
    for _ in range(2):
        directory.run_cli(*command, "--out", str(path))
        assert path.stat().st_mode & 0o777 == 0o600
        path.chmod(0o644)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".duckdb"])
def test_failed_export_leaves_previous_file_unchanged(directory, tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    directory.run_cli("sql", "FROM keyring", "--out", str(path))
    expected = path.read_bytes()
    directory.run_cli("sql", "SELECT CAST(source AS INTEGER) FROM keyring", "--out", str(path), code=1)
    assert path.read_bytes() == expected


def test_export_preserves_other_tables_in_duckdb_file(directory, tmp_path):
    path = tmp_path / "out.duckdb"
    for table in ("keyring", "profiles"):
        directory.run_cli("export", table, "--out", str(path))
    with duckdb.connect(path) as connection:
        assert connection.sql("SHOW TABLES").fetchall() == [("keyring",), ("profiles",)]


def test_export_reports_missing_output_directory(directory, tmp_path):
    result = directory.run_cli("export", "keyring", "--out", str(tmp_path / "absent" / "out.csv"), code=1)
    assert "absent does not exist" in result.stderr


def test_sql_copy_creates_a_private_file(directory, tmp_path):
    directory.run_cli("sql", f"COPY keyring TO '{tmp_path / 'copy.csv'}'")

    assert (tmp_path / "copy.csv").stat().st_mode & 0o777 == 0o600
