import gzip
import json
from datetime import date, datetime

import duckdb
import polars as pl
import pytest
import xlsxwriter

from idr_platform.errors import IdrError
from idr_platform.settings.sources import Source
from idr_platform.sources.file_reader import read_file
from idr_platform.sources.files import list_files
from idr_platform.sources.readers import text

NESTED = Source(key="id", columns={"email": ["person.email", "person.others.0"]})
PEOPLE = [
    {"id": 9007199254740993, "person": {"email": "a@x.org", "others": ["b@x.org"]}},
    {"id": 2, "person": {"email": None, "others": []}},
]
ROWS = [("9007199254740993", "a@x.org", "b@x.org"), ("2", None, None)]
LINES = "".join(json.dumps(person) + "\n" for person in PEOPLE)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", LINES.encode()),
        ("a.jsonl", LINES.replace("\n", "\r\n\r\n").encode("utf-16")),
        ("a.jsonl", LINES.replace("email", "EMail").encode("utf-8-sig")),
        ("a.jsonl", LINES.replace("null", "NaN").replace("\n", ",\n").encode()),
        ("1700000000.gz", gzip.compress(LINES.encode())),
        ("a.json", json.dumps(PEOPLE, indent=2).encode()),
        ("a.json", json.dumps({"data": PEOPLE}).encode()),
        ("a.json", "\n".join(json.dumps(person, indent=2) for person in PEOPLE).encode()),
    ],
    ids=["lines", "utf-16", "case", "nan", "gzip", "list", "envelope", "jq"],
)
def test_read_file_preserves_long_ids_and_nested_json_values(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_file(tmp_path / name, NESTED).rows.rows() == ROWS


@pytest.mark.parametrize("block", [200, text.BLOCK_SIZE])
def test_read_file_quarantines_invalid_json_with_line_numbers(tmp_path, monkeypatch, block):
    monkeypatch.setattr(text, "BLOCK_SIZE", block)
    (tmp_path / "a.jsonl").write_text(LINES + '\n{"id": \n[1]\n{"x": 1}\n' + LINES + "{oops}\n")
    batch = read_file(tmp_path / "a.jsonl", NESTED)
    assert batch.rows.rows() == ROWS * 2
    assert batch.quarantine.rows() == [
        (4, "invalid_json", '{"id": '),
        (5, "not_an_object", "[1]"),
        (6, "missing_key", '{"x": 1}'),
        (9, "invalid_json", "{oops}"),
    ]


def test_read_file_quarantines_deeply_nested_json_line(tmp_path):
    (tmp_path / "a.jsonl").write_text(LINES + '{"id": 3, "x": ' + "[" * 5000 + "]" * 5000 + "}\n")
    batch = read_file(tmp_path / "a.jsonl", NESTED)
    assert (batch.rows.rows(), batch.quarantine["line"].to_list()) == (ROWS, [3])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("// people\n" + json.dumps(PEOPLE, indent=2), "line 1: Expecting value"),
        (json.dumps(PEOPLE)[:-9], "line 1"),
        ("[" * 5000 + "]" * 5000, "deeper than the limit of 100 levels"),
    ],
    ids=["comment", "cut short", "deep"],
)
def test_read_file_rejects_invalid_json_list(tmp_path, content, cause):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(IdrError, match=cause):
        read_file(tmp_path / "a.json", NESTED)


def test_read_file_accepts_json_list_longer_than_block(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_SIZE", 200)
    (tmp_path / "a.json").write_text(json.dumps(PEOPLE * 20))
    assert read_file(tmp_path / "a.json", NESTED).rows.rows() == ROWS * 20


def test_read_file_names_truncated_gzip_archive(tmp_path):
    (tmp_path / "1.gz").write_bytes(gzip.compress(LINES.encode())[:30])
    with pytest.raises(IdrError, match=r"1\.gz: The gzip archive is damaged"):
        read_file(tmp_path / "1.gz", NESTED)


def test_read_file_rejects_user_json_without_mapped_key(tmp_path):
    (tmp_path / "a.jsonl").write_text(LINES.replace('"email"', '"address"'))
    with pytest.raises(IdrError, match=r"`person\.email`"):
        read_file(tmp_path / "a.jsonl", NESTED)


def test_read_file_reads_nested_parquet_and_duckdb_columns(tmp_path):
    frame = pl.DataFrame(PEOPLE)
    frame.write_parquet(tmp_path / "a[1].parquet")
    with duckdb.connect(tmp_path / "a.duckdb") as connection:
        connection.sql('CREATE TABLE "my people" AS FROM frame; CREATE TABLE other (x INT)')
    assert read_file(tmp_path / "a[1].parquet", NESTED).rows.rows() == ROWS
    assert (
        read_file(tmp_path / "a.duckdb", NESTED.model_copy(update={"table": "my people"})).rows.rows() == ROWS
    )
    with pytest.raises(IdrError, match="my people, other"):
        read_file(tmp_path / "a.duckdb", NESTED)


def test_read_file_keeps_unmapped_columns_of_quarantined_parquet_row(tmp_path):
    pl.DataFrame({"id": ["1", None], "note": ["a", "b"]}).write_parquet(tmp_path / "a.parquet")
    batch = read_file(tmp_path / "a.parquet", Source(key="id"))
    assert batch.quarantine.rows() == [(2, "missing_key", '{"id":null,"note":"b"}')]


def test_read_file_formats_excel_cells_as_displayed(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "dd/mm/yyyy"}) as book:
        book.add_worksheet("Read me").write(0, 0, "Exported on Monday")
        sheet = book.add_worksheet("People")
        rows = [
            ["Members"],
            [],
            ["ID", "Card", "Born", "Seen"],
            [1, "1234567890123456789", date(1984, 7, 9), datetime.fromisoformat("2026-03-01 09:30")],
            [],
            [2, 1234567890123456789, "9 July 1984", None],
            [3, 731, None, None],
            ["Total", 3],
        ]
        for number, row in enumerate(rows, 1):
            sheet.write_row(number, 1, row)
    source = Source(key="id", columns={"loyalty_id": "card", "date_of_birth": "born", "time": "seen"})
    batch = read_file(tmp_path / "a.xlsx", source)
    assert batch.rows.drop("time").rows() == [
        ("1", "1234567890123456789", "1984-07-09"),
        ("2", "1.23456789012346E+18", "9 July 1984"),
        ("3", "731", None),
    ]
    assert batch.rows["time"][0] == datetime.fromisoformat("2026-03-01 09:30Z")
    assert batch.quarantine.select("line", "reason").rows() == [(9, "footer")]


def write_sheet(path, far_value):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["id", "total"], ["-", "EUR"], [1, 2.5]]):
            sheet.write_row(number, 0, row)
        sheet.write("XFD1048576", far_value, book.add_format({"bold": True}))
    return path


def test_read_file_ignores_formatted_empty_cells_in_sheet_limit(tmp_path):
    source = Source(key="id", columns={"amount": "total"})
    batch = read_file(write_sheet(tmp_path / "a.xlsx", None), source)
    assert (batch.rows.rows(), batch.quarantine.rows()) == ([("1", 2.5)], [(2, "subheader", "-\tEUR")])
    with pytest.raises(IdrError, match="limit of 50,000,000 cells"):
        read_file(write_sheet(tmp_path / "b.xlsx", "stray"), source)


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.duckdb"])
def test_read_file_names_damaged_file(tmp_path, name):
    (tmp_path / name).write_text("id,email\n1,a@x.org\n")
    with pytest.raises(IdrError, match=rf"{name}: It is not"):
        read_file(tmp_path / name, NESTED)


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.jsonl"])
def test_read_file_returns_no_rows_for_empty_file(tmp_path, name):
    (tmp_path / name).touch()
    assert read_file(tmp_path / name, NESTED).rows.shape == (0, 3)


def test_list_files_returns_only_data_files(tmp_path):
    kept = ["2026/b.jsonl.gz", "a.CSV"]
    for name in (*kept, ".a.csv", "~$a.xlsx", "a.csv.part", "b.tmp.csv", "README.txt", "_temporary/c.csv"):
        (tmp_path / "crm" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "crm" / name).touch()
    assert [file.path for file in list_files(tmp_path, Source(path="crm"))] == [
        tmp_path / "crm" / name for name in kept
    ]
    with pytest.raises(IdrError, match="gone does not exist"):
        list_files(tmp_path, Source(path="gone"))


@pytest.mark.parametrize(("depth", "reasons"), [(100, []), (101, ["invalid_json"])])
@pytest.mark.parametrize("template", ["{0}\n{0}\n", "[{0},{0}]"], ids=["lines", "list"])
def test_read_file_applies_exact_json_depth_limit(tmp_path, template, depth, reasons):
    nested = "[" * (depth - 1) + "]" * (depth - 1)
    row = f'{{"id": 1, "text": "{"[" * 200}", "nested": {nested}}}'
    (tmp_path / "a.json").write_text(template.format(row))
    batch = read_file(tmp_path / "a.json", Source(kind="event", columns={"email": "text"}))
    assert batch.quarantine["reason"].to_list() == reasons * 2
    assert batch.rows.height + batch.quarantine.height == 2
