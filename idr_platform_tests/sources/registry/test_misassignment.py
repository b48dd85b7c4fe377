"""Regression tests for records that were assigned to the wrong entity, or to none."""

import json
import shutil
from datetime import UTC, datetime, timedelta

from idr_platform.core.schemas.registry import Entities, EntityMappings, Quarantine, Tombstones
from idr_platform.pipeline.plan import plan_run
from idr_platform.sources.payload_retention import delete_expired_payloads


def parse_decision_number(result):
    return result.stderr.split()[3].rstrip(".")


def test_mapping_releases_quarantined_call_with_numeric_vendor_id(agency):
    castellano = agency.get_entity_id("Castellano")
    reply = agency.post_call("c1", 777001, customer_phone_number="+15125550163", recording={"seconds": 61})
    assert (reply.status_code, reply.json()["reason"]) == (202, "no_entity")
    assert agency.run_and_get_outcomes()["c1"] == "no_entity"
    payload = agency.read_table("quarantine").filter(record_id="c1")["payload"].item()
    assert json.loads(payload)["recording"] == {"seconds": 61}

    agency.run_registry("map", "callrail", "ACC200", "777001", "--to", "Alder & Finch")
    mapping = {"table": "callrail", "key": ["ACC100", 777001], "entity": castellano.upper()}
    assert agency.client.post("/v1/registry/mappings", json=mapping).is_success
    assert "c1" not in [each["record_id"] for each in agency.read_listing("quarantine")]
    assert plan_run(agency.project).has_work
    assert agency.post_call("c2", "777001").json() == {
        "record_id": "c2",
        "entity_id": castellano,
        "reason": None,
    }
    outcomes = agency.run_and_get_outcomes()
    assert (outcomes["c1"], outcomes["c2"]) == ("Castellano", "Castellano")
    assert agency.read_table("decisions")["author"][-1] == "admin"
    assert not plan_run(agency.project).has_work


def test_merge_follows_chain_of_redirects(agency):
    a, b, c = map(agency.get_entity_id, ("Alder", "Brandt", "Castellano"))
    agency.post_call("before", 155920786)
    assert agency.run_and_get_outcomes()["before"] == "Alder"
    agency.run_registry("merge", a, "--into", b)
    second = parse_decision_number(agency.run_registry("merge", b, "--into", c))
    assert "cycle" in agency.run_registry("merge", c, "--into", a, code=1).stderr
    assert (
        "merged or blocked entities: 2"
        in agency.run_registry("import", str(agency.path / "firms.csv")).stdout
    )

    assert agency.post_call("after", 155920786).json()["entity_id"] == c
    assert agency.client.get(f"/v1/registry/entities/{a}").json()["former_ids"] == [a, b]
    assert {agency.run_and_get_outcomes()[name] for name in ("before", "f-101")} == {"Castellano"}
    assert set(agency.read_table("tombstones").select("entity_id", "redirect_to").rows()) == {(a, b), (b, c)}
    contracts = {"entities": Entities, "entity_mappings": EntityMappings, "tombstones": Tombstones}
    for table, contract in (contracts | {"quarantine": Quarantine}).items():
        assert contract.validate(agency.read_table(table)).height

    agency.run_cli("undo", second)
    assert agency.run_and_get_outcomes()["after"] == "Brandt"


def test_block_overrides_later_lookup(agency):
    agency.post_call("plumber", 999, landing_page_url="https://alderfinch.example/partners")
    assert agency.run_and_get_outcomes()["plumber"] == "Alder"
    block = parse_decision_number(agency.run_registry("block", "callrail", "ACC100", "999"))
    agency.run_registry("block", "Dunmore Family Law")

    assert agency.post_call("again", 999).json()["reason"] == "blocked_entity"
    outcomes = agency.run_and_get_outcomes()
    assert {outcomes[name] for name in ("plumber", "again", "f-103")} == {"blocked_entity"}
    assert "calls/plumber" not in agency.read_keyring()
    assert "plumber" not in agency.run_registry("quarantine").stdout
    assert "plumber" in agency.run_registry("quarantine", "--blocked").stdout
    agency.run_cli("undo", block)
    assert agency.run_and_get_outcomes()["plumber"] == "Alder"


def test_deny_revokes_earlier_sender_approval(agency):
    agency.edit_config("  shared_senders:", "  trust_no_reply: true\n  shared_senders:")
    for name in ("first", "other"):
        agency.write_mail(name, "Forms <NoReply@Vendor.example>")
    agency.write_mail("by-content", "noreply@vendor.example", "See https://intake.example/firms/Castellano/9")
    assert "trusted" in agency.run_registry("assign", "mail/first", "--to", "Alder & Finch").stdout
    assert agency.run_and_get_outcomes()["other"] == "Alder"

    agency.run_registry("deny", "noreply@vendor.example")
    outcomes = agency.run_and_get_outcomes()
    assert [outcomes[name] for name in ("first", "other", "by-content")] == [
        "Alder",
        "no_entity",
        "Castellano",
    ]

    assert "denied" in agency.run_registry("assign", "mail/other", "--to", "Brandt Injury Law").stdout
    [sender] = [each for each in agency.read_listing("senders") if each["sender"].startswith("noreply")]
    assert (sender["approvals"], sender["entity_id"]) == (1, None)


def test_assign_does_not_trust_no_reply_sender_by_default(agency):
    senders = ["do-not-reply", "calls-noreply", "bruno.reply"]
    for sender in senders:
        agency.write_mail(f"first-{sender}", f"{sender}@vendor.example")
        agency.write_mail(sender, f"{sender}@vendor.example")
        agency.run_registry("assign", f"mail/first-{sender}", "--to", "Alder & Finch")
    assert list(map(agency.run_and_get_outcomes().get, senders)) == ["no_entity", "no_entity", "Alder"]


def test_map_rejects_page_or_mailbox_as_domain_key(agency):
    def map_domain(key, code):
        return agency.run_registry("map", "domain", key, "--to", "Alder & Finch", code=code).stderr

    for key in ("https://www.directory.example/alder", "directory.example/alder", "alder@directory.example"):
        assert "write directory.example" in map_domain(key, 1)
    for key in ("Gmail.com", "alder@yahoo.co.uk"):
        assert "Anyone can have an address" in map_domain(key, 1)
    for key in ("https://www.af.example/", "af2.example/?utm=x", "@af3.example", "alder.directory.example"):
        map_domain(key, 0)
    pages = {"own": "https://alder.directory.example/x", "other": "https://directory.example/brandt"}
    for name, page in pages.items():
        agency.post_call(name, 5, landing_page_url=page)
    assert list(map(agency.run_and_get_outcomes().get, pages)) == ["Alder", "no_entity"]


def test_registry_neither_merges_nor_duplicates_entities_with_equal_names(agency):
    def run_import(second_city, code):
        rows = f"name,city,domain\nEly Law,Boise,ely.example\nEly Law,{second_city},elylaw.example\n"
        agency.write_files({"more.csv": rows})
        return agency.run_registry("import", str(agency.path / "more.csv"), code=code).output

    assert "Line 3: An earlier row has this name but another `city`" in run_import("Austin", 1)
    assert "mappings: 2. Kept as fields, which no look-up uses: city." in run_import("", 0)
    ely = agency.client.get("/v1/registry/entities/ely law").json()["entity_id"]
    again = agency.client.post("/v1/registry/entities", json={"name": "Ely Law"})
    assert (again.status_code, ely in again.json()["message"]) == (400, True)
    assert agency.client.get("/v1/registry/entities/Nobody").status_code == 404


def test_assign_to_second_entity_revokes_sender_trust(agency):
    agency.write_mail("third", "portland@frontdesk.example")
    agency.run_registry("assign", "mail/m2@frontdesk.example", "--to", "Alder & Finch")
    assert agency.run_and_get_outcomes()["third"] == "Alder"
    assignment = {"source": "mail", "record_id": "m3@frontdesk.example", "entity": "Brandt Injury Law"}
    assert (
        agency.client.post("/v1/registry/assignments", json=assignment).json()["sender"] == "several_entities"
    )
    assert agency.run_and_get_outcomes()["third"] == "no_entity"
    agency.run_registry("merge", "Alder & Finch", "--into", "Brandt Injury Law")
    assert agency.run_and_get_outcomes()["third"] == "Brandt"


def test_registry_changes_apply_to_records_without_payloads(agency):
    agency.post_call("placed", 155920786, customer_name="Nadia Okafor")
    agency.post_call("waiting", 5)
    before = agency.run_and_get_outcomes()
    shutil.rmtree(agency.path / "mail")
    (agency.path / "mail").mkdir()
    (agency.path / "forms/2026-03.csv").unlink()
    assert delete_expired_payloads(agency.project, datetime.now(UTC)) == 0
    assert delete_expired_payloads(agency.project, datetime.now(UTC) + timedelta(days=130)) == 2
    assert agency.run_and_get_outcomes() == before

    agency.run_registry("assign", "mail/m2@frontdesk.example", "--to", "Castellano Legal")
    agency.run_registry("map", "callrail", "ACC100", "5", "--to", "Castellano Legal")
    agency.run_registry("merge", "Brandt Injury Law", "--into", "Dunmore Family Law")
    block = parse_decision_number(agency.run_registry("block", "Alder & Finch"))
    expected = before | dict.fromkeys(
        ["m2@frontdesk.example", "m3@frontdesk.example", "waiting"], "Castellano"
    )
    expected |= dict.fromkeys(["f-102", "m1@intake.example"], "Dunmore")
    assert agency.run_and_get_outcomes() == expected | dict.fromkeys(["placed", "f-101"], "blocked_entity")
    agency.run_cli("undo", block)
    assert agency.run_and_get_outcomes() == expected


def test_quarantine_replay_skips_erased_person(agency):
    agency.post_call("hers", 155920786, customer_name="Nadia Okafor", customer_phone_number="+15035550142")
    agency.post_call("held", 5, customer_name="Nadia Okafor", customer_phone_number="+15035550142")
    agency.run_pipeline()
    agency.run_cli("erase", "forms/f-101")
    assert "0142" not in agency.run_registry("quarantine", "--json").stdout
    agency.run_registry("map", "callrail", "ACC100", "5", "--to", "Castellano Legal")
    agency.run_registry("assign", "mail/m2@frontdesk.example", "--to", "Alder & Finch")
    agency.run_pipeline()
    assert "+15035550142" not in agency.read_table("identifiers")["value"]
    assert "calls/held" not in agency.read_keyring()
