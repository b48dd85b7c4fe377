"""Values that exports write in a format of their own."""

import json
from datetime import UTC, datetime

import polars as pl
import pytest

from idr_platform.core.normalise.identifiers import normalise_identifier
from idr_platform.core.normalise.signatures import normalise_signatures
from idr_platform.core.normalise.times import parse_times
from idr_platform.settings import Settings
from idr_platform.settings.sources import Source
from idr_platform.sources.file_reader import read_file
from idr_platform.sources.inference.region import infer_region
from idr_platform.sources.inference.source import infer_source
from idr_platform.sources.row_mapping import map_rows
from idr_platform_tests.projects import ProjectDirectory

UUID = "7c52ca9b-9eab-4d04-80b3-40f10b0c54ab"


@pytest.mark.parametrize(
    ("type_", "cell", "expected"),
    [
        ("email", "pia@lund.se;Plund@birch.org", ["pia@lund.se", "plund@birch.org"]),
        ("email", "a@lund.se ::: b@lund.se, c@lund.se", ["a@lund.se", "b@lund.se", "c@lund.se"]),
        ("email", '"Lund, Pia" <a@lund.se>, P <b@lund.se>', ["a@lund.se", "b@lund.se"]),
        ("email", "a@lund.se <a@lund.se>", ["a@lund.se"]),
        ("email", ";".join(f"u{number}@lund.se" for number in range(6)), ["u0@lund.se"]),
        ("phone", "+1 415-867-2214 ::: +1 415-867-9931", ["+14158672214", "+14158679931"]),
        ("phone", "415-867-2214 / (415) 867-9931", ["+14158672214", "+14158679931"]),
        ("phone", "+49 30/86722140; +49 40/86799310", ["+493086722140", "+494086799310"]),
        ("phone", "415-867-2214, ext. 12", ["+14158672214"]),
        ("phone", "415-867-2214; fax 415-867-9931", ["+14158672214"]),
    ],
)
def test_normalise_signatures_splits_contact_lists(type_, cell, expected):
    signatures = pl.DataFrame({"source": "crm", f"id:{type_}": [cell, None]}).with_row_index("signature")

    values = normalise_signatures(signatures, Settings()).select(pl.selectors.starts_with("id:"))

    assert list(filter(None, values.row(0))) == expected
    assert not any(values.row(1))


@pytest.mark.parametrize("overrides", [(), ("memory_gb=0.00001",)])
def test_formats_of_one_identifier_link_and_keep_their_values(tmp_path, overrides):
    header = "id,login,cookie,email\n"
    first = f"1,{UUID},,\n3,0035g00000AbCdE,,\n5,,GA1.1.18439.1772355600,\n7,,,pia@lund.se;pl@birch.org\n"
    later = f"2,{UUID.upper()},,\n4,0035g00000AbCdEAAV,,\n6,,18439.1772355600,\n8,,,pl@birch.org\n"
    columns = {"user_id": "login", "anonymous_id": "cookie", "email": "email"}
    settings = {"sources": {"web": {"path": "web", "kind": "event", "key": "id", "columns": columns}}}
    shop = ProjectDirectory(tmp_path, {"web/1.csv": header + first}, settings)

    shop.run_pipeline(*overrides)
    shop.write_files({"web/2.csv": header + later + "9,0035g00000abcde,,\n"}).run_pipeline(*overrides)

    assert shop.read_profiles() == [*([f"web/{n}", f"web/{n + 1}"] for n in (1, 3, 5, 7)), ["web/9"]]
    assert {UUID, UUID.upper(), "0035g00000AbCdEAAV"} <= set(shop.read_table("identifiers")["value"])
    assert shop.read_keyring()["web/3"] in shop.run_cli("show", "user_id:0035g00000AbCdEAAV").output


@pytest.mark.parametrize(
    "time",
    [
        {"$date": "2026-05-01T00:00:00Z"},
        {"$date": 1777593600000},
        {"$date": {"$numberLong": "1777593600000"}},
    ],
)
def test_extended_json_dates_are_inferred_and_parsed(tmp_path, time):
    expected = datetime(2026, 5, 1, tzinfo=UTC)
    row = {"_id": {"$oid": "65a1f0c2e4b0a1b2c3d4e5f1"}, "email": "hugo@brandvold.be", "updatedAt": time}
    path = tmp_path / "users.jsonl"
    path.write_text(json.dumps(row) + "\n")

    assert read_file(path, infer_source("users", tmp_path, path.name).source).rows["time"].item() == expected
    assert read_file(path, Source(columns={"time": "updatedAt.$date.$numberLong"}, kind="event")).rows.height
    assert parse_times(pl.Series([json.dumps(time)]), None).item() == expected


@pytest.mark.parametrize("file_name", ["events.jsonl", "events.parquet", "events.csv"])
def test_column_name_selects_value_by_key(tmp_path, file_name):
    blank = dict.fromkeys(("string_value", "int_value", "double_value"))
    pairs = [
        {"key": "page.path", "value": blank | {"string_value": "/cart"}},
        {"key": "value", "value": blank | {"double_value": 12.5}},
    ]
    rows = [
        {"id": "1", "params": pairs, "notes": [{"name": "card", "value": "L-7"}]},
        {"id": "2", "params": [{"key": "value", "value": blank | {"int_value": 7}}], "notes": []},
        {"id": "3", "params": None, "notes": None},
    ]
    path = tmp_path / file_name
    if path.suffix == ".csv":
        pl.DataFrame(
            [{name: json.dumps(cell).strip('"') for name, cell in row.items()} for row in rows]
        ).write_csv(path)
    else:
        getattr(pl.DataFrame(rows), "write_parquet" if path.suffix == ".parquet" else "write_ndjson")(path)
    columns = {"amount": "params[value]", "event": "params[page.path]", "loyalty_id": "notes[card]"}

    batch = read_file(path, Source(key="id", kind="event", columns=columns))

    expected = [(12.5, "/cart", "L-7"), (7, None, None), (None, None, None)]
    assert batch.rows.select("amount", "event", "id:loyalty_id").rows() == expected


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (
            {"phone": ["03-5867-2214", "06-6867-9931"], "postcode": ["150-0001", "530-0005"]},
            ("JP", "postcodes"),
        ),
        ({"phone": ["03-5867-2214", "06-6867-9931"]}, ("JP", "phones")),
        ({"phone": ["06 12 34 56 78", "01 42 68 53 00"]}, ("FR", "phones")),
        ({"phone": ["0358672214", "0668679931"]}, ("US", "")),
    ],
)
def test_infer_region_needs_evidence_for_a_single_region(columns, expected):
    assert infer_region({role: pl.Series(values) for role, values in columns.items()}) == expected


@pytest.mark.parametrize(
    ("code", "phone", "expected"),
    [
        ("+91", "9178672214", "+919178672214"),
        ("91", "919178672214", "+919178672214"),
        ("India (+91)", "091786 72214", "+919178672214"),
        ("0044", "020 7946 0958", "+442079460958"),
        ("GB", "+1 917 867 2214", "+19178672214"),
        ("", "9178672214", "+19178672214"),
        ("+999", "9178672214", None),
        ("+33", "41586722141234", None),
        ("+91", "", None),
    ],
)
def test_calling_code_column_completes_its_phone(code, phone, expected):
    source = Source(columns={"phone": "phone", "calling_code": "code"})
    rows = map_rows(pl.DataFrame({"code": [code], "phone": [phone]}), source).rows

    assert normalise_identifier("phone", rows["id:phone"], "US").item() == expected


def test_infer_source_pairs_calling_code_with_its_phone(tmp_path):
    (tmp_path / "crm.csv").write_text(
        "id,phone,mobile_country_code,mobile,country_code\n"
        "1,415-867-2214,+91,9178672214,IN\n2,415-867-9931,+1,3128674410,US\n"
    )

    roles = infer_source("crm", tmp_path, "crm.csv").source.roles

    assert roles == {
        "phone": ["mobile", "phone"],
        "calling_code": ["mobile_country_code"],
        "country": ["country_code"],
    }


def test_run_reports_columns_without_a_usable_value_in_any_file(tmp_path):
    columns = {
        "email": "mail",
        "phone": "tel",
        "time": "at",
        "city": "town",
        "state": "county",
        "user_id": "login",
    }
    source = {"path": "crm", "key": "id", "columns": columns, "optional": ["county"]}
    header = "id,login,mail,tel,at,town\n"
    files = {"crm/1.csv": header + "1,u1,ines,,soon,\n", "crm/2.csv": header + "2,u2,rafi,,later,Cork\n"}
    shop = ProjectDirectory(tmp_path, files | {"crm/3.csv": header}, {"sources": {"crm": source}})

    output = shop.run_cli("run").output

    assert "Warning: source `crm`: no row has a usable value in `mail`, `tel`, `at`." in output


def test_order_with_two_formats_of_its_id_counts_once(tmp_path):
    columns = {"order_id": "order", "email": "email", "amount": "total"}
    settings = {"sources": {"shop": {"path": "shop.csv", "kind": "event", "key": "id", "columns": columns}}}
    rows = f"id,order,email,total\n1,{UUID},pia@lund.se,20\n2,{UUID.upper()},pia@lund.se,20\n"
    shop = ProjectDirectory(tmp_path, {"shop.csv": rows}, settings)

    shop.run_pipeline()

    assert shop.read_table("revenue")["revenue"].to_list() == [20]
