import re

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from idr_platform.pipeline.gate.evaluation import HeldError
from idr_platform.store.file_cache import get_cached_file
from idr_platform.store.journal.decisions import read_decisions
from idr_platform.store.snapshot import read_current_snapshot, read_held_snapshot
from idr_platform.store.tables import Table
from idr_platform.web.explorer import summary_cache
from idr_platform.web.explorer.rendering import highlight_differences
from idr_platform_tests import shop_project
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.server_harness import open_client
from idr_platform_tests.sources.registry.conftest import Agency
from idr_platform_tests.web.explorer.sample_project import (
    SAME_ORIGIN,
    create_sample_project,
    get_page_text,
    submit_form,
    to_csv,
)

PATHS = ["/", "/search?q=ana", "/why", "/review", "/decisions", "/quarantine", "/destinations"]


@pytest.fixture
def client(directory, monkeypatch):
    return open_client(directory, monkeypatch)


def get_profile_page(client, directory, record):
    return client.get(f"/profiles/{directory.read_keyring()[record]}")


def test_pages_render_before_first_run_and_on_empty_snapshot(tmp_path, monkeypatch):
    directory = create_sample_project(tmp_path, run=False)
    client = open_client(directory, monkeypatch)
    assert all(get_page_text(client.get(path)) for path in PATHS)
    assert "No profiles yet" in get_page_text(client.get("/"))
    directory.write_files(
        {name: (tmp_path / name).read_text().partition("\n")[0] for name in ("crm.csv", "orders.csv")}
    ).run_pipeline()
    assert all(get_page_text(client.get(path)) for path in PATHS)
    assert "Records 0" in get_page_text(client.get("/"))


def test_overview_shows_snapshot_counts(client):
    text = get_page_text(client.get("/"))
    for expected in (
        "Records 8",
        "Profiles 4",
        "50.0%",
        "155.00",
        "ana@fernhill.org Email 2 profiles",
        "Published",
    ):
        assert expected in text


@pytest.mark.parametrize("matching", [True, False])
def test_search_accepts_any_format(tmp_path, monkeypatch, matching):
    directory = create_sample_project(tmp_path, matching={"enabled": matching})
    client = open_client(directory, monkeypatch)
    for query in (
        " MEG@Brook.net ",
        "email:meg@brook.net",
        "crm/4",
        "4",
        "nunez, marg",
        "Peggy Núñez",
        directory.read_keyring()["crm/4"],
        directory.read_keyring()["crm/4"].upper(),
        "CRM/4",
        "#4",
        "Mrs. Núñez",
    ):
        assert re.search(
            "1 profile .* Margaret Núñez meg@brook.net",
            get_page_text(client.get("/search", params={"q": query})),
        ), query
    assert "Bobby" in get_page_text(client.get("/search", params={"q": "#O3"}))
    for query in ("nobody@brook.net", "crm/", "%", "(", "\0", "Margaret Silva"):
        assert "Nobody matches" in get_page_text(client.get("/search", params={"q": query})), query


def test_merged_id_redirects_until_undo(client, directory):
    before = directory.read_keyring()
    preview_response = client.get("/decide?kind=merge&ref=crm/3&other=crm/4")
    assert "2 profiles would become 1" in get_page_text(preview_response)
    submit_form(client, preview_response, "/decide")
    directory.run_pipeline()
    [merged_id] = {before["crm/3"], before["crm/4"]} - set(directory.read_keyring().values())
    response = client.get(f"/profiles/{merged_id}")
    assert (
        f"{merged_id} now leads to this profile" in get_page_text(response)
        and 'class="edge must-link"' in response.text
    )
    assert f"{merged_id} was merged into this profile" in get_page_text(response)
    assert "Merged by decision 1" in get_page_text(client.get("/why?ref=crm/3&other=crm/4"))

    outcome = submit_form(client, client.get("/decide?kind=undo&ref=1"), "/decide").url
    directory.run_pipeline()
    assert "Now: 2 profiles" in get_page_text(client.get(outcome)) and directory.read_keyring() == before


def test_profile_page_shows_origins_and_current_consent(client, directory):
    assert re.search(
        r"crm/\d also (12 Elm St|80 Oak Ave) crm/\d",
        get_page_text(get_profile_page(client, directory, "crm/1")),
    )
    assert re.search(
        r"Consent Email meg@brook.net .* Granted Synced",
        get_page_text(get_profile_page(client, directory, "crm/4")),
    )
    assert "Never given" in get_page_text(get_profile_page(client, directory, "crm/3"))
    directory.run_cli("opt-out", "email:meg@brook.net")
    assert "Withdrawn Synced" in get_page_text(get_profile_page(client, directory, "crm/4"))


def test_why_page_shows_link_or_refusal(client):
    assert "Both state the phone +14158672301" in get_page_text(client.get("/why?ref=crm/1&other=crm/2"))
    assert re.search(
        "kept apart .* First name: Ana against Rui .* Their names",
        get_page_text(client.get("/why?ref=crm/1&other=crm/3")),
    )
    assert "No record, identifier or profile matches" in get_page_text(
        client.get("/why?ref=crm/1&other=x"), 400
    )


def test_graph_collapses_large_profile(tmp_path, monkeypatch):
    events = [(n, "u1", f"pat{n % 3}@fernhill.org", f"phone-{n % 400}") for n in range(3_000)]
    files = {"web/all.csv": shop_project.HEADER + to_csv(*events)}
    directory = ProjectDirectory(tmp_path, files, {"sources": {"web": shop_project.WEB_SOURCE}})
    directory.run_pipeline()
    response = get_profile_page(open_client(directory, monkeypatch), directory, "web/0")
    assert response.text.count('class="node ') == 8 and "Device × 400" in get_page_text(response)
    assert "1,000 records in web" in get_page_text(response)
    assert re.search(r"Identifiers (u1|pat)", get_page_text(response))


def test_decision_is_rejected_after_profiles_change(client, directory):
    preview_response = client.get(
        "/decide", params={"kind": "split", "ref": directory.read_keyring()["crm/1"], "other": "crm/4"}
    )
    directory.run_cli("retract", "crm/2")
    directory.run_pipeline()
    assert "A run has changed" in get_page_text(submit_form(client, preview_response, "/decide"), 400)
    assert len(read_decisions(directory.project.directory)) == 1


def test_approval_is_rejected_after_held_run_changes(tmp_path, monkeypatch):
    directory = shop_project.create_shop(tmp_path, **shop_project.GUARDS_DISABLED)
    client, pages = open_client(directory, monkeypatch), []
    directory.run_pipeline()
    for person_count in (60, 70):
        with pytest.raises(HeldError):
            directory.write_files(
                {"web/till.csv": shop_project.build_shared_device_csv(range(person_count))}
            ).run_pipeline()
        pages.append(client.get("/"))
    assert re.search("is held .* Likely cause", get_page_text(pages[0]))
    assert "Another run has ended" in get_page_text(submit_form(client, pages[0], "/approve"), 400)
    assert read_held_snapshot(directory.project.directory)
    assert "Likely cause" not in get_page_text(submit_form(client, pages[1], "/approve"))
    assert len(directory.read_profiles()) == 11


def test_quarantine_page_assigns_and_replays_record(tmp_path, monkeypatch):
    agency = Agency(tmp_path, monkeypatch)
    agency.write_mail("lead", "desk@unknown.example", "Name: Pat Doe")
    before, client = agency.run_and_get_outcomes(), agency.client
    page = client.get("/quarantine")
    assert "desk@unknown.example" in get_page_text(page)
    get_page_text(submit_form(client, page, "/quarantine", entity="Nobody & Sons"), 400)
    name = agency.read_listing("list")[0]["name"]
    page = submit_form(client, page, "/quarantine", entity=name)
    assert "Assigned" in get_page_text(page)

    assert "under way" in get_page_text(submit_form(client, page, "/run"))
    client.app.state.run_launcher.launches["default"].process.wait(120)
    assert agency.read_table("quarantine").height == list(before.values()).count("no_entity") - 1
    assert "Applied" in get_page_text(client.get(f"/decisions/{page.url.params['last_decision']}"))


def test_invalid_input_renders_error_page_with_cause(client):
    for path, status, cause in [
        ("/profiles/p_0", 404, "No profile"),
        ("/decisions/7", 404, "No decision"),
        ("/review?offset=-1", 400, "offset"),
        ("/search?q=" + "a" * 2_001, 400, "2000"),
        ("/decide?kind=undo&ref=x", 400, "decision number"),
        ("/decide?kind=split&ref=crm/1&other=crm/1", 400, "same records"),
    ]:
        assert cause in get_page_text(client.get(path), status), path
    assert "cannot be read" in get_page_text(
        client.post("/decide", content=b"\xff", headers=SAME_ORIGIN), 400
    )


def test_summary_cache_refreshes_in_background_and_evicts_when_idle(client, directory, monkeypatch):
    snapshot, refresh_summaries = (
        read_current_snapshot(directory.project.directory),
        client.app.state.summary_cache.refresh_summaries,
    )
    paths = ["/", "/destinations", f"/profiles/{directory.read_keyring()['crm/1']}"]
    on_disk = snapshot.scan_table(Table.RECORDS).collect()
    monkeypatch.setattr(summary_cache, "MAX_INLINE_RECORDS", 0)
    assert all("Being worked out" in get_page_text(client.get(path)) for path in paths)
    refresh_summaries(directory.project)
    assert not any("Being worked out" in get_page_text(client.get(path)) for path in paths)
    erased_paths = snapshot.list_files(Table.RECORDS)
    assert all(map(get_cached_file, erased_paths))
    assert_frame_equal(snapshot.scan_table(Table.RECORDS).collect(), on_disk)
    assert snapshot.scan_table(Table.RECORDS, pl.Series(["o2", "absent"])).collect()[
        "record_id"
    ].to_list() == ["o2"]
    assert "1 profile would become 2" in get_page_text(client.get("/decide?kind=split&ref=crm/1&other=crm/2"))

    directory.run_cli("erase", "crm/4")
    assert "Margaret" not in get_page_text(client.get("/"))
    refresh_summaries(directory.project)
    assert not any(map(get_cached_file, erased_paths))
    current_paths = read_current_snapshot(directory.project.directory).list_all_files()
    assert any(map(get_cached_file, current_paths))
    monkeypatch.setattr(summary_cache, "IDLE_TIMEOUT_SECONDS", -1)
    refresh_summaries(directory.project)
    assert not any(map(get_cached_file, current_paths))


def test_highlight_differences_marks_characters_or_whole_value():
    assert highlight_differences("Jonathan", "jonathon") == "Jonath<mark>a</mark>n"
    assert highlight_differences("<b>", "Peter") == "<mark>&lt;b&gt;</mark>"


def test_graph_shows_identifier_behind_mass_merge(tmp_path, monkeypatch):
    directory = shop_project.create_shop(tmp_path, **shop_project.GUARDS_DISABLED)
    directory.write_files({"web/till.csv": shop_project.build_shared_device_csv()}).run_pipeline()
    text = get_page_text(get_profile_page(open_client(directory, monkeypatch), directory, "web/till0"))
    assert re.search("Identity graph .* till-4 Device .* Records web 120", text)


def test_undo_appears_in_decision_list_and_profile_history(client, directory):
    directory.run_cli("merge", "crm/1", "crm/4")
    directory.run_pipeline()
    directory.run_cli("undo", "1")
    directory.run_pipeline()
    assert "decision 1 was undone" in get_page_text(client.get("/decisions"))
    assert "A row, rule or decision changed" in get_page_text(get_profile_page(client, directory, "crm/1"))


def test_destinations_page_sorts_members_by_email(tmp_path, monkeypatch):
    everyone = {"sql": "SELECT profile_id FROM profiles", "purpose": "email", "require_grant": False}
    directory = create_sample_project(tmp_path, run=False, audiences={"everyone": everyone})
    with (tmp_path / "crm.csv").open("a", encoding="utf-8") as crm:
        crm.writelines(f"m{letter},,,{letter}@moss.org,,,,yes\n" for letter in "qwertyu")
    directory.run_pipeline()
    directory.run_cli("sync")
    listed = re.findall(
        r"\w@moss.org", get_page_text(open_client(directory, monkeypatch).get("/destinations"))
    )
    assert listed == [f"{letter}@moss.org" for letter in "eqrtuwy"]
