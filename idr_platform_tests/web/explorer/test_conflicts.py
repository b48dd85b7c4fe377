"""Pairs of similar records whose profiles have conflicting attributes."""

import json

import pytest

from idr_platform.queries import review
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.server_harness import open_client
from idr_platform_tests.web.explorer.sample_project import get_page_text

# The Bordahls' pair would merge more records, but the profiles have birth dates 46 years apart.
CRM = """\
id,first_name,last_name,email,date_of_birth,address,postcode,device_id
1,Jonathan,Bordahl,jb@fernhill.org,,418 Alder St,97205,
2,,,jb@fernhill.org,1999-07-14,,,
3,,,jb@fernhill.org,,,,
4,Jonathan,Bordahl,trail@brook.net,,418 Alder St,97205,
5,,,trail@brook.net,1953-05-11,,,
6,,,trail@brook.net,,,,
10,Quentin,Abara,q@abara.org,1971-06-02,9 Elm Rd,10012,d-81f3a2
11,,,q@abara.org,,,,
12,Quentin,Abara,abara@work.org,1971-06-02,9 Elm Rd,10012,
13,,,abara@work.org,,,,
"""
BIRTH_DATE_CONFLICT = "1999-07-14 against 1953-05-11"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = ProjectDirectory(tmp_path_factory.mktemp("conflicts"), {"crm.csv": CRM})
    directory.run_pipeline()
    return directory


@pytest.mark.parametrize("extra_pair_count", [0, review.EXTRA_PAIR_COUNT])
def test_review_page_lists_conflicting_pair_last_with_conflict(directory, monkeypatch, extra_pair_count):
    monkeypatch.setattr(review, "EXTRA_PAIR_COUNT", extra_pair_count)
    client = open_client(directory, monkeypatch)
    first, last = get_page_text(client.get("/review")), get_page_text(client.get("/review?offset=1"))
    assert "Pair 1 of 2" in first and "Quentin" in first and "conflict" not in first
    assert first.index("Email") < first.index("Device")
    assert "Their profiles conflict" in last and f"Date of birth: {BIRTH_DATE_CONFLICT}" in last


def test_why_and_merge_pages_show_conflict(directory, monkeypatch):
    client = open_client(directory, monkeypatch)
    for path in ("/why?", "/decide?kind=merge&"):
        page = get_page_text(client.get(f"{path}ref=crm/1&other=crm/4"))
        assert BIRTH_DATE_CONFLICT in page and "jb@fernhill.org" in page and "trail@brook.net" in page
        assert "conflict" not in get_page_text(client.get(f"{path}ref=crm/10&other=crm/12"))


def test_commands_report_conflict(directory):
    pairs = json.loads(directory.run_cli("review", "--json").stdout)["pairs"]
    assert [len(pair["conflict"]) for pair in pairs] == [0, 1]
    for command in (["review"], ["why", "crm/1", "crm/4"], ["merge", "crm/1", "crm/4", "--dry-run"]):
        assert (
            f"Their profiles conflict: date_of_birth {BIRTH_DATE_CONFLICT}."
            in directory.run_cli(*command).stdout
        )


def test_birth_date_does_not_wrap(directory, monkeypatch):
    client = open_client(directory, monkeypatch)
    for path in ("/search?q=bordahl", "/why?ref=crm/1&other=crm/4"):
        assert '<span class="nowrap">born 1999-07-14</span>' in client.get(path).text
