import re

import numpy as np
import pytest

from idr_platform.resolution.cluster.profile_ids import generate_ids
from idr_platform_tests.projects import ProjectDirectory

HEADER = "id,email,phone,updated\n"


def create_and_run_project(path, rows, **source):
    columns = {"email": "email", "phone": "phone", "time": "updated"}
    settings = {
        "sources": {"crm": {"path": "crm", "key": "id", "columns": columns} | source},
        "matching": {"enabled": False},
    }
    project = ProjectDirectory(path, {"crm/a.csv": HEADER + rows}, settings)
    project.run_pipeline()
    return project


def test_generate_ids_returns_distinct_ids_that_depend_on_salt():
    serials = np.arange(200_000)
    ids = generate_ids(serials, 2**64 - 5)
    assert ids.n_unique() == len(ids)
    assert re.fullmatch("p_[0-9a-z]{10}", ids[0])
    assert not ids.is_in(generate_ids(serials, 2**40).implode()).any()


def test_merge_keeps_first_published_id_and_split_restores_other(tmp_path):
    project = create_and_run_project(tmp_path, "1,ana@brisco.org,,2026-05-01\n")
    project.write_files({"crm/b.csv": HEADER + "2,,+14158672214,2020-01-01\n"}).run_pipeline()
    first = project.read_keyring()

    project.write_files({"crm/c.csv": HEADER + "3,ana@brisco.org,+14158672214,2026-06-01\n"}).run_pipeline()
    assert set(project.read_keyring().values()) == {first["crm/1"]}
    assert project.read_table("tombstones").rows() == [(first["crm/2"], first["crm/1"], "merged", None)]

    project.write_files({"crm/d.csv": HEADER + "3,ana@brisco.org,,2026-07-01\n"}).run_pipeline()
    assert project.read_keyring() == first | {"crm/3": first["crm/1"]}
    assert project.read_table("tombstones").is_empty()


def test_split_keeps_id_for_oldest_record_and_generates_new_id(tmp_path):
    project = create_and_run_project(tmp_path, "1,desk@moss.org,,2026-02-01\n2,desk@moss.org,,2026-01-01\n")
    before = project.read_keyring()["crm/1"]
    project.run_pipeline("guards.blocked=[email:Desk@Moss.org]")
    assert project.read_keyring()["crm/2"] == before != project.read_keyring()["crm/1"]


def test_profile_id_persists_after_anchor_is_removed(tmp_path):
    rows = "2,ana@brisco.org,,2026-02-01\n"
    project = create_and_run_project(
        tmp_path, "1,ana@brisco.org,,2026-01-01\n3,bo@fernhill.org,,\n" + rows, snapshot=True
    )
    before = project.read_keyring()
    project.write_files({"crm/b.csv": HEADER + rows + "4,cy@quill.org,,\n"}).run_pipeline()

    after = project.read_keyring()
    assert after.keys() == {"crm/2", "crm/4"}
    assert after["crm/2"] == before["crm/1"]
    assert after["crm/4"] not in before.values()
    assert project.read_table("tombstones").rows() == [(before["crm/3"], None, "emptied", None)]


def test_profile_ids_persist_after_edit_to_keyless_file(tmp_path):
    project = create_and_run_project(
        tmp_path, "1,ana@brisco.org,,2026-01-01\n2,bo@fernhill.org,,\n", key=None
    )
    before = dict(project.read_table("golden_record").select("email", "profile_id").rows())
    project.write_files(
        {"crm/a.csv": HEADER + "1,ana@brisco.org,+14158672214,2026-03-01\n2,bo@fernhill.org,,\n"}
    ).run_pipeline()

    assert len(project.read_keyring()) == 2
    assert dict(project.read_table("golden_record").select("email", "profile_id").rows()) == before


def test_undated_record_is_replaced_when_file_is_reloaded(tmp_path):
    project = create_and_run_project(tmp_path, "1,zed@brisco.org,,\n")
    for email in ("ana@brisco.org", "zed@brisco.org"):
        project.write_files({"crm/a.csv": f"{HEADER}1,{email},,\n"}).run_pipeline()
        assert project.read_table("identifiers")["value"].to_list() == [email]


@pytest.mark.parametrize("full", [False, True])
def test_adopted_customer_ids_are_assigned_once(tmp_path, full):
    project = create_and_run_project(
        tmp_path,
        "C1,ana@brisco.org,,2026-01-01\nC2,ana@brisco.org,,2026-02-01\nC3,bo@fernhill.org,,\n",
        adopt_ids="id",
    )
    project.write_files(
        {"crm/b.csv": HEADER + "C4,cy@quill.org,,\nC0,bo@fernhill.org,,2001-01-01\n"}
    ).run_pipeline(full=full)

    assert project.read_table("crosswalk").rows() == [
        ("C0", "C3", "merged"),
        ("C1", "C1", "kept"),
        ("C2", "C1", "merged"),
        ("C3", "C3", "kept"),
        ("C4", "C4", "kept"),
    ]
