import json

import pytest

from idr_platform.settings.sources import Source
from idr_platform.sources.file_reader import read_file
from idr_platform.sources.truncation import FileEnding, detect_file_ending
from idr_platform_tests.projects import ProjectDirectory

SOURCE = {"key": "id", "snapshot": True, "columns": {"email": "email"}}
ROWS = [{"id": str(number), "email": f"p{number}@example.com", "tier": "gold"} for number in range(100)]
CSV = "id,email,tier\n" + "".join(",".join(row.values()) + "\n" for row in ROWS)
JSON_LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", CSV, FileEnding.COMPLETE),
        ("a.csv", CSV[:-3], FileEnding.UNTERMINATED),
        ("a.csv", CSV + "Total,100,", FileEnding.UNTERMINATED),
        ("a.csv", CSV[:-9], FileEnding.PARTIAL_ROW),
        ("a.csv", CSV + '100,a@example.com,"go', FileEnding.PARTIAL_ROW),
        ("a.jsonl", JSON_LINES[:-9], FileEnding.PARTIAL_ROW),
        ("a.csv", CSV + '100,a@example.com,"gold\n', FileEnding.PARTIAL_ROW),
        ("a.csv", CSV + '100,a@example.com,"gold\nsince May\n', FileEnding.PARTIAL_ROW),
        ("a.csv", CSV + '100,a@example.com,"gold\n101,b@example.com,gold\n', FileEnding.COMPLETE),
    ],
    ids=[
        "complete",
        "last field",
        "footer",
        "too few fields",
        "open quote",
        "json",
        "quoted line",
        "quoted lines",
        "stray quote",
    ],
)
def test_detect_file_ending_classifies_last_row(tmp_path, name, content, expected, encoding):
    path, source = tmp_path / name, Source(**SOURCE)
    path.write_text(content, encoding=encoding)
    assert detect_file_ending(path, source, read_file(path, source).quarantine) is expected


def create_published_project(path, content):
    directory = ProjectDirectory(
        path, {"crm.csv": content}, {"sources": {"crm": SOURCE | {"path": "crm.csv"}}}
    )
    directory.run_pipeline()
    return directory


@pytest.mark.parametrize("last_text", ["94,p94@exa", "94,p94@example.com,go"])
def test_run_is_held_for_truncated_snapshot_file(tmp_path, last_text):
    directory = create_published_project(tmp_path, CSV)
    directory.write_files({"crm.csv": CSV[: CSV.index(last_text)] + last_text})

    assert "crm.csv" in directory.run_cli("run", code=3).output
    assert len(directory.read_keyring()) == 100

    directory.write_files({"crm.csv": CSV[: CSV.index("99,p99")]}).run_cli("run")
    assert len(directory.read_keyring()) == 99


def test_run_publishes_snapshot_files_that_never_end_with_a_newline(tmp_path):
    directory = create_published_project(tmp_path, CSV.rstrip())
    directory.write_files({"crm.csv": CSV[: CSV.index("\n99,p99")]}).run_cli("run")
    assert len(directory.read_keyring()) == 99
