"""A row that goes to quarantine does not remove its stored record."""

import pytest

from idr_platform_tests.projects import ProjectDirectory

ROWS = {number: f"{number},person{number}@moss.org,gold\n" for number in range(1, 5)}


def write_and_run(directory, rows):
    """Replace the file with `rows`, and return the emails of the current records."""
    directory.write_files({"crm.csv": "id,email,tier\n" + "".join(rows.values())}).run_pipeline()
    return sorted(int(email[6]) for email in directory.read_table("golden_record")["email"])


def create_project(path, key):
    source = {"path": "crm.csv", "key": key, "snapshot": True, "columns": {"email": "email"}}
    return ProjectDirectory(path, {}, {"sources": {"crm": source}})


@pytest.mark.parametrize(
    ("key", "row"),
    [
        ("id", "2,person2@moss.org,gold,extra\n"),
        ("id", "2,person2@\n"),
        ("id", ",person2@moss.org,gold\n"),
        ("id", '2,"person2@moss.org,gold\n'),
        (None, "2,person2@moss.org,gold,extra\n"),
    ],
)
def test_quarantined_row_keeps_its_record_while_deleted_row_is_removed(tmp_path, key, row):
    directory = create_project(tmp_path, key)
    write_and_run(directory, ROWS)
    assert write_and_run(directory, ROWS | {2: row, 4: ""}) == [1, 2, 3]
    assert write_and_run(directory, ROWS | {2: "", 4: ""}) == [1, 3]


def test_unattributable_row_defers_every_removal_until_corrected(tmp_path):
    directory = create_project(tmp_path, "id")
    write_and_run(directory, ROWS)
    assert write_and_run(directory, ROWS | {2: "garbled\n"}) == [1, 2, 3, 4]
    assert write_and_run(directory, ROWS | {2: "garbled\n", 4: ""}) == [1, 2, 3, 4]
    assert write_and_run(directory, ROWS | {4: ""}) == [1, 2, 3]


def test_row_that_was_always_quarantined_defers_no_removal(tmp_path):
    directory = create_project(tmp_path, "id")
    rows = {0: ",guest@moss.org,\n"} | ROWS
    write_and_run(directory, rows)
    assert write_and_run(directory, rows | {4: ""}) == [1, 2, 3]
