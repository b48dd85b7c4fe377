"""Access and erasure cover all of one person's data, and nobody else's."""

import json

import pytest

from idr_platform_tests.privacy.shop_dataset import find_leaks, receive_payloads
from idr_platform_tests.projects import ProjectDirectory

HEADER = "id,first_name,last_name,email,phone,login\n"
CRM = {
    "path": "crm",
    "key": "id",
    "columns": {name: name for name in ("first_name", "last_name", "email", "phone")} | {"user_id": "login"},
}
ORDERS = {
    "path": "orders",
    "kind": "event",
    "key": "id",
    "columns": {"email": "email", "user_id": "customer"},
}
JOHN = "1042,John,Smith,john@smith.org,(415) 867-2214,7001\n"
OTHER_PAYLOADS = [
    {"email": "pat@moss.org", "total": 1042},
    {"email": "lee@moss.org", "note": "John Doe ordered this for Jane Smith"},
    {"email": "other.john@moss.org", "name": "John Smith"},
    {"email": "kim@moss.org", "total": 7001},
    {"email": "gil@moss.org", "referrer": "john@smith.org"},
]
OWN_PAYLOADS = [{"email": "John@Smith.org"}, {"customer": 7001}, {"note": "call 415-867-2214"}]


def create_project(path, rows=JOHN, payloads=(), **settings):
    files = {
        "crm/a.csv": HEADER + rows,
        "orders/a.jsonl": to_lines([{"id": "o1", "email": "ida@quill.org"}, *payloads]),
    }
    project = ProjectDirectory(path, files, {"sources": {"crm": CRM, "orders": ORDERS}, **settings})
    project.run_pipeline()
    return project


def to_lines(payloads):
    return "".join(json.dumps(payload) + "\n" for payload in payloads)


def export_data(project, *arguments):
    [document] = json.loads(project.run_cli("access", *arguments).stdout)
    return document


def list_erased_lines(project):
    return sorted(project.read_table("quarantine").filter(payload="(erased)")["line"])


def list_crm_ids(project):
    return sorted(project.read_table("records").filter(source="crm")["record_id"])


def test_quarantined_rows_match_by_identifier_and_not_by_name_or_number(tmp_path):
    project = create_project(tmp_path, payloads=OTHER_PAYLOADS + OWN_PAYLOADS)

    document = export_data(project, "crm/1042")
    assert [row["line"] for row in document["quarantined_rows"]] == [7, 8, 9]
    assert {row["line"]: row["reason"] for row in document["candidates"]} == {
        2: "id",
        4: "name",
        5: "id",
        6: "id",
    }
    assert "moss.org" not in json.dumps(document)

    assert "--include orders/a.jsonl:4" in project.run_cli("erase", "crm/1042").stdout
    assert list_erased_lines(project) == [7, 8, 9]
    project.write_files({"orders/a.jsonl": (tmp_path / "orders/a.jsonl").read_text() + "\n"}).run_pipeline()
    assert list_erased_lines(project) == [7, 8, 9]


def test_malformed_row_of_other_person_that_mentions_subject_is_only_a_candidate(tmp_path):
    malformed_rows = [
        "2,Mary,Kerr,mary@kerr.org,,,referred by,john@smith.org",
        "3,Lee,Kerr,lee@kerr.org,(415) 867-2214,,extra",
        "4,John,Smith,john@smith.org,,,john@work.org",
        "5,,,JOHN@SMITH.ORG,,,extra",
    ]
    project = create_project(tmp_path, JOHN + "\n".join([*malformed_rows, ""]))

    document = export_data(project, "crm/1042")
    assert [row["line"] for row in document["candidates"]] == [3, 4]
    assert "kerr.org" not in json.dumps(document)

    project.run_cli("erase", "crm/1042")
    assert list_erased_lines(project) == [5, 6]


def test_received_payloads_match_by_identifier_and_not_by_name_or_number(tmp_path):
    project = create_project(tmp_path)
    payloads = [payload | {"id": f"w{index}"} for index, payload in enumerate(OTHER_PAYLOADS + OWN_PAYLOADS)]
    receive_payloads(project, "orders", map(json.dumps, payloads))

    document = export_data(project, "crm/1042")
    assert [payload["id"] for payload in document["received"]] == ["w5", "w6", "w7"]
    assert "orders/received:3" in [row["id"] for row in document["candidates"]]

    project.run_cli("erase", "crm/1042")
    project.run_pipeline()
    assert sorted(project.read_keyring()) == ["orders/o1", *(f"orders/w{index}" for index in range(5))]


@pytest.mark.parametrize("is_selected_later", [False, True])
def test_included_candidate_is_exported_erased_and_suppressed(tmp_path, is_selected_later):
    rows = JOHN + ",John,Smith,,,\n,John,Smith,other.john@moss.org,,\n"
    project, option = create_project(tmp_path, rows), ("--include", "crm/a.csv:3")
    assert [row["line"] for row in export_data(project, "crm/1042", *option)["quarantined_rows"]] == [3]
    assert "not candidates" in project.run_cli("erase", "crm/1042", "--include", "crm/a.csv:2", code=1).stderr

    if is_selected_later:
        project.run_cli("erase", "crm/1042")
        assert "--include crm/a.csv:3" in project.run_cli("erase", "crm/1042").stdout
    project.run_cli("erase", "crm/1042", *option)

    assert list_erased_lines(project) == [3]
    project.write_files({"crm/a.csv": HEADER + rows + "2,Ida,Quill,,,\n"}).run_pipeline()
    assert list_erased_lines(project) == [3]


@pytest.mark.parametrize(
    "other_row",
    [
        "2,John,Smyth,john@smith.org,,\n",
        "2,John,Smith,other.john@moss.org,(415) 867-2214,\n",
        "2,,,john@smith.org,(503) 555-0142,\n",
    ],
)
def test_retracted_record_of_other_person_is_only_a_candidate(tmp_path, other_row):
    project = create_project(tmp_path, JOHN + other_row)
    assert ["crm/1042", "crm/2"] in project.read_profiles()
    project.run_cli("retract", "crm/2")
    project.run_pipeline()

    document = export_data(project, "john@smith.org")
    assert [row["record_id"] for row in document["records"]] == ["1042"]
    assert len(document["identifiers"]) == 3
    assert len(export_data(project, "john@smith.org", "--include", "crm/2")["records"]) == 2

    for _ in range(2):
        assert "--include crm/2" in project.run_cli("erase", "john@smith.org").stdout
    project.run_cli("undo", "1")
    project.write_files({"crm/a.csv": HEADER + other_row + JOHN}).run_pipeline(full=True)
    assert list_crm_ids(project) == ["2"] and "crm/2" in project.read_keyring()


def test_retracted_candidate_can_be_erased_afterwards(tmp_path):
    project = create_project(tmp_path, JOHN + "2,John,Smyth,john@smith.org,,\n")
    project.run_cli("retract", "crm/2")
    project.run_pipeline()
    project.run_cli("erase", "crm/1042")
    project.run_cli("erase", "crm/1042", "--include", "crm/2")
    assert find_leaks(project, ["smith", "smyth"]) == []


def test_erase_names_profile_with_same_identifier_and_accepts_several_refs(tmp_path):
    project = create_project(tmp_path, JOHN + "2,John,Smith,john@smith.org,,7002\n")
    other_id = project.read_keyring()["crm/2"]
    assert f"{other_id}  same email" in project.run_cli("erase", "crm/1042", "--dry-run").stdout
    assert other_id in project.run_cli("access", "crm/1042").stderr
    document = export_data(project, "crm/1042", other_id)
    assert len(document["records"]) == 2 and len(document["other_golden_records"]) == 1

    assert "Other profiles" not in project.run_cli("erase", "crm/1042", other_id).stdout

    assert find_leaks(project, ["smith"]) == []
    project.write_files({"crm/b.csv": HEADER + "3,,,john@smith.org,,\n"}).run_pipeline()
    assert list_crm_ids(project) == []


def test_receipt_names_profile_with_open_review_pair(tmp_path):
    rows = """\
id,first_name,last_name,email,date_of_birth,address,postcode
1,Ottilie,Zylsta,,1984-03-09,418 Alder Street,97205
2,Ottilie,Zylstra,o@zylstra.org,1984-03-09,418 Alder St,97205
"""
    project = ProjectDirectory(tmp_path, {"crm.csv": rows})
    project.run_pipeline("matching.threshold=1")
    assert project.read_table("review_queue").height == 1
    expected = [{"profile_id": project.read_keyring()["crm/1"], "reason": "open review pair"}]

    project.run_cli("erase", "o@zylstra.org", "--receipt", str(tmp_path / "receipt.json"))

    assert json.loads((tmp_path / "receipt.json").read_text())[0]["related_profiles"] == expected


@pytest.mark.parametrize("order_type", ["order_id", "eu_order_id"])
def test_new_order_does_not_bring_back_erased_phone(tmp_path, order_type):
    source = {"path": "orders", "kind": "event", "key": "id", "columns": {order_type: "id", "phone": "phone"}}
    settings = {"sources": {"orders": source}, "identifiers": {order_type: {}}}
    project = ProjectDirectory(
        tmp_path, {"orders/a.csv": "id,phone\nA-1,415-867-2214\nA-2,415-867-9931\n"}, settings
    )
    project.run_pipeline()
    project.run_cli("erase", "phone:415-867-2214")
    project.write_files({"orders/b.csv": "id,phone\nA-3,415-867-2214\n"}).run_pipeline()
    assert list(project.read_keyring()) == ["orders/A-2"]
