"""Tells damaged UTF-8 from a Windows code page, in several scripts."""

import pytest

from idr_platform.settings.sources import Source
from idr_platform.sources.file_reader import read_file
from idr_platform.sources.inference.source import infer_source

NAMES = [
    ("IL", "cp1255", ["דוד", "שרה", "משה", "רחל"]),
    ("SA", "cp1256", ["محمد", "فاطمة", "علي", "ليلى"]),
    ("CN", "gb18030", ["秀英", "伟", "芳", "建国"]),
    ("JP", "cp932", ["美月", "太郎", "さくら", "ケン"]),
    ("TH", "cp874", ["สมชาย", "มาลี", "สุดา", "วิชัย"]),
    ("RU", "cp1251", ["Ольга", "Иван", "Сергей", "Юлия"]),
    ("TR", "cp1254", ["Ayşe"] * 4),
    ("LT", "cp1257", ["Eglė"] * 4),
]
INVALID_ROW = b"9,Jos\xff,jos@moss.org,\n"


def write_customers(directory, names, country, encoding, suffix=b""):
    rows = "".join(f"{index},{name},p{index}@moss.org,{country}\n" for index, name in enumerate(names))
    path = directory / "crm.csv"
    path.write_bytes(f"id,first_name,email,country\n{rows}".encode(encoding) + suffix)
    return path


def assert_only_invalid_row_is_quarantined(batch, names):
    assert batch.rows["first_name"].to_list() == names
    assert batch.quarantine["reason"].to_list() == ["bad_encoding"]


@pytest.mark.parametrize(("country", "code_page", "names"), NAMES)
def test_inferred_source_reads_utf8_with_one_invalid_byte(tmp_path, country, code_page, names):
    path = write_customers(tmp_path, names, country, "utf-8", INVALID_ROW)
    source = infer_source("crm", tmp_path, path.name).source
    assert_only_invalid_row_is_quarantined(read_file(path, source), names)


@pytest.mark.parametrize(("country", "code_page", "names"), NAMES)
def test_source_in_code_page_reads_later_utf8_with_one_invalid_byte(tmp_path, country, code_page, names):
    path = write_customers(tmp_path, names, country, code_page)
    source = infer_source("crm", tmp_path, path.name).source
    assert read_file(path, source).rows["first_name"].to_list() == names

    write_customers(tmp_path, names, country, "utf-8", INVALID_ROW)

    assert_only_invalid_row_is_quarantined(read_file(path, source), names)


@pytest.mark.parametrize("name", ["Ayşe", "Eglė", "Ionuț", "Արամ"])
def test_source_without_encoding_reads_utf8_with_one_invalid_byte(tmp_path, name):
    path = write_customers(tmp_path, [name] * 3, "", "utf-8", INVALID_ROW)
    source = Source(columns={"first_name": "first_name"})
    assert_only_invalid_row_is_quarantined(read_file(path, source), [name] * 3)


@pytest.mark.parametrize(("code_page", "names"), [case[1:] for case in NAMES[:6]])
def test_non_latin_code_page_is_inferred_without_a_region(tmp_path, code_page, names):
    path = write_customers(tmp_path, names * 5, "", code_page)
    source = infer_source("crm", tmp_path, path.name).source
    assert read_file(path, source).rows["first_name"].to_list() == names * 5


@pytest.mark.parametrize("names", [["Þórður", "Åsa", "Zoé"], ["Ann — £5", "Bo ••• à"]])
def test_accents_and_symbols_are_not_inferred_as_another_script(tmp_path, names):
    path = write_customers(tmp_path, names, "", "cp1252")
    assert infer_source("crm", tmp_path, path.name).source.encoding is None
