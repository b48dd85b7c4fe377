import json
import stat

import pytest

from idr_platform.operations.run import run_pipeline
from idr_platform.pipeline.gate.evaluation import HeldError
from idr_platform.settings import load_projects
from idr_platform_tests.privacy.shop_dataset import (
    EDDA,
    FINN,
    HEADER,
    SOURCES,
    create_shop_project,
    find_leaks,
)
from idr_platform_tests.projects import ProjectDirectory


def test_access_exports_subject_data_and_omits_household_member(tmp_path):
    audiences = {"all": {"sql": "SELECT profile_id FROM golden_record", "purpose": "email"}}
    old = "c-edda1,Edda,Thorsby,edda.old@thorsby.org,,yes,2025-01-01\n"
    old += ",Edda,Thorsby,edda@thorsby.org,,,2026-01-01\n"
    shop = create_shop_project(
        tmp_path,
        old + FINN,
        audiences=audiences,
        destinations={"out": {"audience": "all", "path": "out.csv"}},
    )
    shop.write_files({"crm/b.csv": HEADER + EDDA}).run_pipeline()
    shop.run_cli("split", "crm/c-edda1", "crm/c-2", "--note", "Finn is her lodger")
    shop.run_cli("sync")
    shop.run_cli("access", "edda@thorsby.org", "--out", str(tmp_path / "edda.json"))

    text = (tmp_path / "edda.json").read_text()
    [document] = json.loads(text)
    assert [(row["status"], row["id:email"]) for row in document["records"] if row["source"] == "crm"] == [
        ("current", "edda@thorsby.org"),
        ("replaced", "edda.old@thorsby.org"),
    ]
    assert len(document["records"]) == 6
    assert [row["line"] for row in document["quarantined_rows"]] == [3]
    assert [(row["destination"], row["email"]) for row in document["sent_to"]] == [
        ("out", "edda@thorsby.org")
    ]
    assert {row["state"] for row in document["consents"]} == {"granted"}
    assert "finn" not in text.lower()
    assert stat.S_IMODE((tmp_path / "edda.json").stat().st_mode) == 0o600


def test_access_includes_records_of_held_and_rolled_back_snapshots(tmp_path):
    shop = create_shop_project(tmp_path)
    # The older, unrelated record shifts everyone's component number in a full run.
    later = "c-0,Gil,Hart,gil@hart.org,,yes,2020-01-01\n"
    later += "c-edda2,Edda,Thorsby,edda@thorsby.org,,unsubscribed,2026-03-01\n"
    shop.write_files({"crm/0.csv": HEADER + later}).run_pipeline(full=True)
    shop.run_cli("rollback")
    with pytest.raises(HeldError):
        shop.write_files(
            {"crm/c.csv": HEADER + "c-edda3,Edda,,edda@thorsby.org,,,2026-04-01\n"}
        ).run_pipeline()

    text = shop.run_cli("access", "edda@thorsby.org").stdout
    [document] = json.loads(text)
    assert [row["record_id"] for row in document["unserved_records"]] == ["c-edda2", "c-edda3"]
    assert {(row["record_id"], row["state"]) for row in document["consents"]} == {
        ("c-edda1", "granted"),
        ("c-edda2", "withdrawn"),
    }
    assert "finn" not in text.lower() and "hart" not in text.lower()


def test_access_separates_probabilistic_matches(tmp_path):
    rows = """\
id,first_name,last_name,email,date_of_birth,address,postcode
1,Ottilie,Zylsta,,1984-03-09,418 Alder Street,97205
2,Ottilie,Zylstra,o@zylstra.org,1984-03-09,418 Alder St,97205
3,,,o@zylstra.org,,,
"""
    shop = ProjectDirectory(tmp_path, {"crm.csv": rows})
    shop.run_pipeline()
    [document] = json.loads(shop.run_cli("access", "o@zylstra.org").stdout)
    assert [[row["record_id"] for row in document[key]] for key in ("records", "guessed_records")] == [
        ["2", "3"],
        ["1"],
    ]


def test_all_brands_accepts_identifier_and_rejects_record_ref(tmp_path):
    brands = {
        name: {"sources": {"crm": SOURCES["crm"] | {"path": f"{name}.csv"}}}
        for name in ("north", "south", "west")
    }
    files = {"north.csv": HEADER + EDDA, "south.csv": HEADER + EDDA + FINN, "west.csv": HEADER + FINN}
    shop = ProjectDirectory(tmp_path, files, {"brands": brands})
    for project in load_projects(shop.config).values():
        run_pipeline(project)

    assert "--all-brands" in shop.run_cli("erase", "edda@thorsby.org", code=1).stderr
    assert "belongs to one brand" in shop.run_cli("erase", "crm/c-edda1", "--all-brands", code=1).stderr
    documents = json.loads(shop.run_cli("access", "edda@thorsby.org", "--all-brands").stdout)
    assert [each["brand"] for each in documents] == ["north", "south"]
    shop.run_cli("erase", "edda@thorsby.org", "--all-brands", "--receipt", str(tmp_path / "receipt.json"))
    receipts = json.loads((tmp_path / "receipt.json").read_text())
    assert [each["upstream"] for each in receipts] == [
        [{"source": "crm", "file": f"{name}.csv", "record_ids": ["c-edda1"]}] for name in ("north", "south")
    ]
    assert find_leaks(shop) == []
    for project in load_projects(shop.config).values():
        run_pipeline(project)
    assert len(json.loads(shop.run_cli("access", "finn@garrow.org", "--all-brands").stdout)) == 2
