from hashlib import sha256
from pathlib import Path

import duckdb
import pytest
from click.testing import CliRunner

from idr_platform.cli.main import main
from idr_platform.settings import load_project

CRM = "id,email,updated_at\n1,a@x.org,2026-01-01\n2,,2026-03-01\n"


@pytest.fixture(autouse=True)
def enter_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_init(*arguments, **files):
    for name, content in files.items():
        Path(f"{name}.csv").write_text(content, encoding="utf-8")
    result = CliRunner().invoke(
        main, ["init", *arguments, *(f"{name}.csv" for name in files)], catch_exceptions=False
    )
    return result.exit_code, " ".join(result.output.split())


def load_settings():
    return load_project("idr.yaml").settings


def test_init_reports_source_without_printing_values():
    code, output = run_init(crm=CRM)
    assert code == 0 and "a@x.org" not in output
    assert "crm: 2 rows, kind user, region US, 2026-01-01 to 2026-03-01" in output
    assert "email 50% email" in output


def test_init_takes_unknown_region_from_other_sources():
    crm = "id,email,phone\n1,a@x.org,+49 30 23456789\n"
    _, output = run_init(crm=crm, shop="id,email,mobile,birthday\n7,b@x.org,1715550123,01/02/1990\n")
    shop = load_settings().sources["shop"]
    assert (shop.region, shop.birth_date_order) == ("DE", "dmy")
    assert "puts the day first" in output and "puts the month first" not in output


def test_init_infers_region_of_phones_without_leading_zero():
    run_init(crm="email,mobile\n" + "".join(f"p{n}@web.de,17155501{n:02}\n" for n in range(20)))
    assert load_settings().sources["crm"].region == "DE"


def test_init_profiles_most_frequent_json_keys(monkeypatch):
    monkeypatch.setattr("idr_platform.sources.readers.json_lines.MAX_COLUMNS", 5)
    Path("crm.jsonl").write_text("".join(f'{{"k{n}": 1, "email": "p{n}@x.org"}}\n' for n in range(20)))
    assert run_init("crm.jsonl")[0] == 0
    assert load_settings().sources["crm"].roles == {"email": ["email"]}


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ("Имя;Фамилия;Почта\nОльга;Ветрова;o@x.org\n", "cp1251"),
        ("氏名,メールアドレス\n佐藤 健,s@x.org\n", "cp932"),
        ("Prénom;Nom;Téléphone\nZoé;Lefèvre;\n", "cp1252"),
    ],
)
def test_init_selects_code_page_by_column_names(content, encoding):
    Path("crm.csv").write_text(content, encoding=encoding)
    assert f"is read as {encoding}" in run_init("crm.csv")[1]
    assert {"last_name", "full_name"} & set(load_settings().sources["crm"].roles)


def test_init_quotes_column_names_with_yaml_syntax():
    column_names = ["a: b", "# c", "null", "[d]", "e, f", "*g", "it's \\ ok"]
    run_init(
        crm="id,email,"
        + ",".join(f'"{column_name}"' for column_name in column_names)
        + "\n1,a@x.org"
        + ",v" * 7
    )
    assert list(load_settings().sources["crm"].fields.values()) == column_names


@pytest.mark.parametrize("content", ["", "id,email\n"])
def test_init_accepts_empty_and_header_only_files(content):
    assert run_init(crm=content)[0] == 0
    assert load_settings().sources["crm"].key == ("id" if content else None)


def test_init_rejects_missing_file_and_existing_config():
    assert run_init("gone.csv") == (1, "Error: gone.csv does not exist.")
    Path("idr.yaml").write_text("# mine\n")
    code, output = run_init(crm=CRM)
    assert code == 1 and "--add" in output and Path("idr.yaml").read_text() == "# mine\n"


@pytest.mark.parametrize(
    "original_text",
    [
        "# mine\nsources:\n    old:  # keep\n        path: old.csv\n\n# about guards\nguards: {ceiling: 9}",
        "guards:\n  ceiling: 9\nsources:\n",
        "sources: {}  # none yet\nguards: {ceiling: 9}\n",
        "sources: {old: {path: old.csv}}\nguards: {ceiling: 9}\n",
        "guards: {ceiling: 9}\n",
        "sources:\n  a: &a\n    path: old.csv\n    kind: user\n  b: *a\nguards: {ceiling: 9}\n",
    ],
)
def test_init_add_preserves_settings_and_comments(original_text):
    Path("idr.yaml").write_text(original_text)
    before = load_settings()
    assert run_init("--add", crm=CRM)[0] == 0
    after, text = load_settings(), Path("idr.yaml").read_text()
    assert after.sources.pop("crm").key == "id" and after == before
    assert all(line[line.index("#") :] in text for line in original_text.splitlines() if "#" in line)
    assert "already reads" in run_init("--add", "crm.csv")[1]


def test_init_separates_order_ids_of_different_shops():
    orders = "order_id,email,total\n#1001,{}@x.org,5\n"
    run_init(eu=orders.format("a"), pos=orders.format("a"))
    _, output = run_init("--add", us=orders.format("b"))
    types = {name: source.identifier_types[0] for name, source in load_settings().sources.items()}
    assert types == {"eu": "order_id", "pos": "order_id", "us": "us_order_id"}
    assert load_settings().types["us_order_id"].limit is None and "us_order_id" in output


def test_init_separates_user_ids_of_different_systems():
    users = "user_id,email\n{0}1,a@x.org\n{0}2,b@x.org\n{0}3,c@x.org\n"
    run_init(app=users.format("a"), forum=users.format("f"))
    assert load_settings().types["forum_user_id"].strength == "login"


def test_init_reports_but_does_not_map_key_that_matches_other_id():
    _, output = run_init(crm="customer_id,email\nC1,a@x.org\n", orders="order_id,customer_id,total\n1,C1,5\n")
    assert "The key `customer_id` of crm looks like the user_id of orders" in output
    assert load_settings().sources["crm"].identifier_types == ["email"]


def test_init_maps_hashed_columns_to_identifier_types():
    email, phone = (sha256(value).hexdigest() for value in (b"a@x.org", b"14158672214"))
    run_init(crm="id,phone\n1,(415) 867-2214\n", ads=f"email_sha256,Hashed Phone\n{email},{phone}\n")
    assert load_settings().sources["ads"].identifier_types == ["email", "phone"]
    assert [load_settings().types[type_].hashed for type_ in ("email", "phone")] == [
        "sha256",
        "sha256_digits",
    ]


def test_init_adds_one_source_per_identity_table():
    with duckdb.connect("shop.duckdb") as connection:
        connection.sql(
            "CREATE TABLE users (id UUID, email TEXT); CREATE TABLE stock (sku TEXT);"
            "CREATE TABLE orders AS SELECT 1 AS order_id, 2.50 AS total, now() AS created_at"
        )
    run_init("shop.duckdb")
    found = {name: (source.table, source.kind) for name, source in load_settings().sources.items()}
    assert found == {"orders": ("orders", "event"), "users": ("users", "user")}


def test_init_escapes_column_names_with_polars_syntax():
    run_init(crm="email,^a.*$,*,$payload\na@x.org,1,2,3\n")
    assert len(load_settings().sources["crm"].fields) == 3


@pytest.mark.parametrize(("content", "code"), [("", 0), ("no workbook", 1)])
def test_init_accepts_empty_and_rejects_damaged_workbook(content, code):
    Path("a.xlsx").write_text(content)
    assert run_init("a.xlsx")[0] == code


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_init_records_delimiter(delimiter):
    run_init(crm=CRM.replace(",", delimiter))
    assert load_settings().sources["crm"].delimiter == delimiter


def test_init_omits_delimiter_if_files_differ():
    Path("crm").mkdir()
    Path("crm/a.csv").write_text(CRM)
    Path("crm/b.csv").write_text(CRM.replace(",", ";"))
    run_init("crm")
    assert load_settings().sources["crm"].delimiter is None


def test_init_reads_utf8_with_invalid_byte_as_utf8():
    rows = "".join(f"{number},José Müller\n" for number in range(200))
    Path("crm.csv").write_bytes(f"id,name\n{rows}".encode() + b"x,Al\xff\n")
    assert "1 line will go to quarantine (bad_encoding)" in run_init("crm.csv")[1]
    assert load_settings().sources["crm"].encoding == "utf-8"


def test_init_add_inserts_source_without_changing_existing_text_or_mode():
    before = (
        "# header\nsources:\n  old: # note\n    path: 'old.csv'\n    key: 007\n    snapshot: True\n"
        "    fields: {a: 1e3, b: 2026-01-01, c: 0x1F}\n    optional:\n      - a   # why\n"
    )
    after = "\n# about guards\nguards:\n  ceiling: 9\n"
    config = Path("idr.yaml")
    config.write_text(before + after)
    config.chmod(0o640)
    assert run_init("--add", crm=CRM)[0] == 0
    text = config.read_text()
    assert text.startswith(before) and text.endswith(after)
    assert text.removeprefix(before).lstrip("\n").startswith("  crm:\n    path: crm.csv\n")
    assert config.stat().st_mode & 0o777 == 0o640
