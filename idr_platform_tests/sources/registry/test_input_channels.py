"""Webhooks, entries, mail and imports."""

import base64
import json
import re
import time
from email.message import EmailMessage

import pytest

from idr_platform.core.webhook_signatures import sign_webhook
from idr_platform.errors import IdrError
from idr_platform.operations.run import run_pipeline
from idr_platform.queries.registry_quarantine import list_quarantined_records
from idr_platform.settings import load_project
from idr_platform.sources.registry.mail import parse_mail
from idr_platform.store.journal.opt_outs import read_opt_outs
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.server_harness import open_client

SECRET = "whsec_" + base64.b64encode(b"k" * 32).decode()
BY_DOMAIN = {"sources": {"leads": [{"by": "domain", "columns": "site"}]}}


def test_webhook_verifies_callrail_signature(agency):
    def post_webhook(body, signature):
        return agency.client.post(
            "/v1/webhooks/calls", content=body, headers={"Signature": signature}
        ).status_code

    assert post_webhook(b'{"company_id":155920786}', "fsnucabTIeJm5cBhdwbva3QjCZk=") == 202
    assert post_webhook(b'{"company_id":155920787}', "fsnucabTIeJm5cBhdwbva3QjCZk=") == 401
    assert post_webhook(b'{"company_id":155920786}', "") == 401
    assert [each["reason"] for each in agency.read_listing("quarantine") if each["source"] == "calls"] == [
        "missing_key"
    ]


def test_webhook_redelivery_replaces_earlier_payload(agency):
    for name in ("Zed Caller", "Ana Caller", "Zed Caller"):
        assert agency.post_call("c1", 155920786, customer_name=name).status_code == 200
    agency.run_pipeline()
    assert agency.read_table("golden_record").filter(last_name="Caller")["first_name"].to_list() == ["Ana"]


def test_standard_webhook_accepts_source_without_lookups(tmp_path, monkeypatch):
    source = {"kind": "event", "columns": {"email": "data.email"}, "opt_outs": {"email": "data.unsubscribed"}}
    settings = {"sources": {"shop": source}, "server": {"webhooks": {"shop": {"secret_env": "SHOP_SECRET"}}}}
    directory = ProjectDirectory(tmp_path, {}, settings)
    client = open_client(directory, monkeypatch, SHOP_SECRET=SECRET)
    body = json.dumps({"data": {"email": "ana@example.com", "unsubscribed": True}}, indent=2).encode()

    def post_webhook(message_id, age=0):
        headers = sign_webhook(SECRET, message_id, int(time.time()) - age, body)
        return client.post("/v1/webhooks/shop", content=body, headers=headers)

    replies = [post_webhook("one"), post_webhook("one"), post_webhook("two"), post_webhook("stale", age=600)]
    assert [reply.status_code for reply in replies] == [200, 200, 200, 401]
    assert read_opt_outs(directory.project.directory)["value"].to_list() == ["ana@example.com"]
    directory.run_pipeline()
    assert directory.read_profiles() == [
        sorted({f"shop/{reply.json()['record_id']}" for reply in replies[:3]})
    ]
    monkeypatch.delenv("SHOP_SECRET")
    assert post_webhook("three").status_code == 503


def test_manual_entry_uses_lookups(agency):
    agency.run_registry("enter", "forms", "submission=e1", "name=Lee Park", "page=dunmore.example")
    agency.run_registry("enter", "forms", "submission=e2", "name=Lee Park", "--to", "Brandt Injury Law")
    agency.run_registry("enter", "forms", "submission=e3", "--to", "Nobody LLP", code=1)
    agency.run_registry(
        "enter", "mail", "message_id=e4", "labels.email=lee@example.com", "from=x@example.com"
    )
    entry = {"source": "forms", "values": {"submission": "e5", "page": "notdunmore.example"}}
    assert agency.client.post("/v1/registry/records", json=entry).status_code == 202
    entered = {
        name: outcome for name, outcome in agency.run_and_get_outcomes().items() if name.startswith("e")
    }
    assert entered == {"e1": "Dunmore", "e2": "Brandt", "e4": "no_entity", "e5": "no_entity"}


def test_slug_lookup_quarantines_text_with_two_entities(agency):
    links = "https://intake.example/firms/brandt https://intake.example/firms/"
    for name in ("castellano", "unknown", "brandt"):
        agency.write_mail(name, "leads@intake.example", links + name)
    outcomes = agency.run_and_get_outcomes()
    assert [outcomes[name] for name in ("castellano", "unknown", "brandt")] == ["ambiguous_entity"] * 2 + [
        "Brandt"
    ]


def test_parse_mail_extracts_links_and_labels_from_html():
    message = EmailMessage()
    message["From"], message["Subject"] = '"Desk, Front" <desk@vendor.example>', "Nouveau dossier ✓"
    page = """<style>p {a: b}</style><table><tr><td><b>Name:</b></td>
        <td>Zoë O&#39;Neil</td></tr></table><a href="https://intake.example/firms/brandt">Open</a>"""
    message.set_content(page, subtype="html", charset="latin-1", cte="base64")
    payload = parse_mail(bytes(message))
    assert (payload["from"], payload["subject"]) == ("desk@vendor.example", "Nouveau dossier ✓")
    assert payload["labels"] == {"name": "Zoë O'Neil"}
    assert "https://intake.example/firms/brandt" in payload["body"]
    assert "Hello" in parse_mail(b"Content-Type: text/plain; charset=nonsense\n\nHello")["raw"]


def test_add_generates_id_in_trusted_format(tmp_path):
    directory = ProjectDirectory(tmp_path, {}, {"registry": {"id_format": "hex", "id_prefix": "COM"}})
    minted = directory.run_cli("registry", "add", "Minted").stdout.strip()
    trusted = directory.run_cli("registry", "add", "Trusted", "--id", "com" + "AB" * 16).stdout.strip()
    assert re.fullmatch("COM[0-9a-f]{32}", minted) and trusted == "COM" + "ab" * 16
    assert (
        "look like COM" in directory.run_cli("registry", "add", "Numeric", "--id", "155920786", code=1).stderr
    )
    one, other = json.loads(directory.run_cli("registry", "list", "--json").stdout)
    assert {key for key in one | other if one[key] != other[key]} == {"entity_id", "name"}


def test_import_is_idempotent_and_atomic(agency):
    before = agency.read_listing("list")
    assert "changes nothing" in agency.run_registry("import", str(agency.path / "firms.csv")).stderr
    agency.write_files(
        {"more.csv": "\ufeffFirm;Domain\r\nEly Law;WWW.Ely.example\r\nFox Law;dunmore.example\r\n"}
    )
    assert "Line 3" in agency.run_registry("import", str(agency.path / "more.csv"), code=1).stderr
    assert agency.read_listing("list") == before

    agency.write_files({"keys.csv": "name,Account ID,Company ID\ndunmore family law,ACC100,'88.0\n"})
    agency.run_registry("import", str(agency.path / "keys.csv"))
    dunmore = before[-1]["entity_id"]
    assert agency.post_call("c1", 88).json()["entity_id"] == dunmore


def test_run_rejects_file_without_lookup_column(agency):
    agency.write_files({"forms/later.csv": "submission,submitted,firm,page,name,email,phone\nf-9,,x,,Al,,\n"})
    with pytest.raises(IdrError, match="`firm_id`, which a look-up names, is missing"):
        agency.run_pipeline()


def test_quarantine_is_separate_for_brands_that_share_a_file(tmp_path):
    files = {"leads.csv": "shop,site,email\nnorth,a.example,a@example.com\nsouth,b.example,b@example.com\n"}
    source = {"path": "leads.csv", "brand_column": "shop", "columns": {"email": "email"}}
    settings = {"sources": {"leads": source}, "registry": BY_DOMAIN, "brands": {"north": {}, "south": {}}}
    directory = ProjectDirectory(tmp_path, files, settings)
    north = load_project(directory.config, brand="north")
    [record] = list_quarantined_records(north)
    assert record["payload"] == {"shop": "north", "site": "a.example", "email": "a@example.com"}
    assert run_pipeline(north).state.counts.records == 0
    directory.run_cli("registry", "add", "A", "--brand", "north")
    directory.run_cli("registry", "assign", f"leads/{record['record_id']}", "--to", "A", "--brand", "north")
    counts = run_pipeline(north).state.counts
    assert (counts.records, counts.quarantined) == (1, 0)


def test_line_items_share_one_entity(tmp_path):
    files = {"leads.csv": "id,site,email\n1,a.example,a@example.com\n1,,\n2,,b@example.com\n"}
    source = {
        "path": "leads.csv",
        "kind": "event",
        "key": "id",
        "line_items": True,
        "columns": {"email": "email"},
    }
    directory = ProjectDirectory(tmp_path, files, {"sources": {"leads": source}, "registry": BY_DOMAIN})
    directory.run_cli("registry", "add", "A")
    directory.run_cli("registry", "map", "domain", "a.example", "--to", "A")
    directory.run_pipeline()
    assert list(directory.read_keyring()) == ["leads/1"]
    assert directory.read_table("quarantine").select("line", "record_id").rows() == [(4, "2")]


def test_manual_entry_gets_timestamp_and_ignores_column_case(agency):
    agency.run_registry("enter", "forms", "submission=e1", "page=alderfinch.example")
    agency.run_registry("enter", "forms", "Submission=f-103", "PAGE=castellano.example")
    outcomes = agency.run_and_get_outcomes()
    assert (outcomes["e1"], outcomes["f-103"]) == ("Alder", "Castellano")


def test_quarantine_lists_only_latest_version_of_record(agency):
    def list_quarantined_files():
        return [each["file"] for each in agency.read_listing("quarantine") if each["record_id"] == "f-104"]

    agency.write_files({"forms/2026-04.csv": (agency.path / "forms/2026-03.csv").read_text()})
    assert list_quarantined_files() == ["2026-04.csv"]
    agency.run_registry("enter", "forms", "submission=f-104", "page=castellano.example")
    assert list_quarantined_files() == []


def test_quarantine_shows_nested_lookup_value(agency):
    agency.edit_config("columns: landing_page_url", "columns: visit.page")
    agency.post_call("c1", 5, visit={"page": "ely.example", "referrer": "other.example"})
    assert (
        "company_id=5 visit.page=ely.example account_id=ACC100\n" in agency.run_registry("quarantine").stdout
    )


def test_forwarded_mail_link_takes_precedence_over_sender(agency):
    inner, outer = EmailMessage(), EmailMessage()
    inner.set_content("https://intake.example/firms/brandt")
    outer["From"], outer["Message-ID"] = "portland@frontdesk.example", "<forwarded>"
    outer.set_content("Not ours?")
    outer.add_attachment("Phone: 503-555-0100", filename="signature.txt")
    outer.add_attachment("Name: Jo Ruiz", disposition="inline")
    outer.add_attachment(inner)
    payload = parse_mail(bytes(outer))
    assert (payload["labels"], payload["attachments"]) == ({"name": "Jo Ruiz"}, ["signature.txt"])
    assert parse_mail("From: a@b.example\n\nName: José".encode())["labels"] == {"name": "José"}

    agency.write_files({"mail/forwarded.eml": str(outer)})
    agency.run_registry("assign", "mail/m2@frontdesk.example", "--to", "Alder & Finch")
    assert agency.run_and_get_outcomes()["forwarded"] == "Brandt"


@pytest.mark.parametrize("section", ["registry", "server"])
def test_database_source_rejects_lookups_and_webhook(tmp_path, section):
    source = {"database": "postgresql://me@localhost/crm", "table": "leads", "columns": {"email": "email"}}
    served = {"registry": BY_DOMAIN, "server": {"webhooks": {"leads": {"secret_env": "SECRET"}}}}
    directory = ProjectDirectory(tmp_path, {}, {"sources": {"leads": source}, section: served[section]})
    with pytest.raises(IdrError, match="takes no webhook and no look-ups"):
        load_project(directory.config)
