"""The explorer's access and erasure pages."""

import re

import pytest

from idr_platform_tests.server_harness import open_client
from idr_platform_tests.web.explorer.sample_project import get_page_text, submit_form

PATHS = [
    "/",
    "/search?q=ana",
    "/why",
    "/review",
    "/decisions",
    "/decisions/1",
    "/quarantine",
    "/destinations",
]
ERASE_FORM = '/erase(?=[^>]*method="post")'  # the pattern of the form's action


@pytest.fixture
def client(directory, monkeypatch):
    return open_client(directory, monkeypatch)


def test_erase_page_shows_plan_and_then_receipt(client, directory):
    directory.run_cli("sync")
    profile_id = directory.read_keyring()["crm/1"]
    assert client.get("/access", params={"ref": profile_id}).json()[0]["profile_id"] == profile_id
    plan = client.get("/erase", params={"ref": profile_id})
    assert "Kept for other people ana@fernhill.org" in get_page_text(plan)
    assert "Tick the box" in get_page_text(submit_form(client, plan, ERASE_FORM), 400)

    receipt = get_page_text(submit_form(client, plan, ERASE_FORM, is_sure="on"))

    assert re.search("removes them from: vip.* crm.csv 1, 2", receipt)
    assert f"possibly theirs {directory.read_keyring()['crm/3']} same email" in receipt
    assert client.get(f"/profiles/{profile_id}").status_code == 404
    assert all("Ana" not in get_page_text(client.get(path)) for path in PATHS)


def test_erase_page_refuses_plan_after_merge(client, directory):
    plan = client.get("/erase?ref=crm/1")
    directory.run_cli("merge", "crm/1", "crm/4")
    directory.run_pipeline()
    assert "A run has changed" in get_page_text(submit_form(client, plan, ERASE_FORM, is_sure="on"), 400)
    assert "crm/4" in directory.read_keyring()


def test_pages_offer_related_profiles_and_candidates_and_cover_only_selected_ones(client, directory):
    content = (directory.path / "crm.csv").read_text()
    directory.write_files(
        {"crm.csv": content + ",Ana,Silva,,,Pine Row,,\n,Ana,Silva,,,Birch Way,,\n"}
    ).run_pipeline()
    related_id = directory.read_keyring()["crm/3"]
    for path in ("/access/options", "/erase"):
        text = get_page_text(client.get(path, params={"ref": "crm/1"}))
        assert (
            f"Include {related_id} same email" in text and "Include crm/crm.csv:7 contains their name" in text
        )
        assert "Pine Row" not in text

    selection = {"ref": ["crm/1", related_id], "include": "crm/crm.csv:7"}
    download = client.get("/access", params=selection).text
    assert "Pine Row" in download and "Rui" in download and "Birch Way" not in download
    plan = client.get("/erase", params=selection)
    assert "crm/crm.csv:8" in get_page_text(submit_form(client, plan, ERASE_FORM, is_sure="on"))

    assert "crm/3" not in directory.read_keyring()
    assert directory.read_table("quarantine").filter(payload="(erased)")["line"].to_list() == [7]
