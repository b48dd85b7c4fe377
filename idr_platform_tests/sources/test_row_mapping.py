from datetime import datetime

import polars as pl
import pytest

from idr_platform.settings.sources import Source
from idr_platform.sources.row_mapping import map_rows


def map_table(table, file_name="", **settings):
    return map_rows(pl.DataFrame(table), Source(**settings), file_name=file_name)


def test_map_rows_concatenates_parts_and_numbers_identifier_columns():
    table = {
        "y": [1984, None],
        "m": [7, 1],
        "d": [9, 1],
        "no": [5.0, None],
        "st": ["Elm St", "Oak"],
        "a": ["a", "b"],
    }
    columns = {"date_of_birth": ["y", "m", "d"], "address": ["no", "st"], "email": ["a", "st"]}
    rows = map_table(table, key="a", columns=columns).rows
    assert rows.columns == ["record_id", "date_of_birth", "address", "id:email", "id:email:2"]
    assert rows.rows() == [("a", "1984-07-09", "5 Elm St", "a", "Elm St"), ("b", None, "Oak", "b", "Oak")]


def test_map_rows_normalises_currency_codes():
    rows = map_table({"c": ["usd", " USD.", "ＵＳＤ", "€", "$", None]}, columns={"currency": "c"}).rows
    assert rows["currency"].to_list() == ["USD", "USD", "USD", "EUR", "$", None]


def test_map_rows_keeps_local_birth_date():
    born = pl.Series(["1988-03-14 00:00"]).str.to_datetime().dt.replace_time_zone("Asia/Tokyo")
    assert (
        map_table({"born": born}, columns={"date_of_birth": "born"}).rows["date_of_birth"][0] == "1988-03-14"
    )


def test_map_rows_applies_date_order_per_column_and_counts_invalid_times():
    table = {"a": ["01/02/2026", "soon", " "], "b": ["01/02/2026", None, None]}
    batch = map_table(table, columns={"time": "a", "created": "b"}, date_orders={"a": "dmy"})
    assert batch.rows.row(0)[1:] == tuple(
        map(datetime.fromisoformat, ("2026-02-01T00:00Z", "2026-01-02T00:00Z"))
    )
    assert batch.invalid_counts == {"time": 1}


@pytest.mark.parametrize(
    ("formatted", "amounts"),
    [
        (
            ["$1,234.50", "1,250", "(12.00)", "3.5-", "−2", "USD 7", "1e3"],
            [1234.5, 1250, -12, -3.5, -2, 7, 1000],
        ),
        (["1.234,5 €", "1.250", "1\u00a0234,50", "0,125"], [1234.5, 1250, 1234.5, 0.125]),
        (["NaN", "inf", "n/a", "1.2.3", "2026-01-02"], [None] * 5),
    ],
)
def test_map_rows_parses_formatted_amounts(formatted, amounts):
    assert map_table({"a": formatted}, columns={"amount": "a"}).rows["amount"].to_list() == amounts


def test_map_rows_ignores_unticked_box_and_prefers_withdrawal():
    table = {
        "ok": ["yes", "no", "NEVER_SUBSCRIBED", "Unsubscribed", "TRUE", "perhaps"],
        "out": [None, "false", "", None, "2026-01-01", None],
    }
    batch = map_table(table, consent={"email": "ok"}, opt_outs={"email": "out"})
    assert batch.rows["consent:email"].to_list() == ["granted", None, None, "withdrawn", "withdrawn", None]
    assert batch.invalid_counts == {"consent:email": 1}


@pytest.mark.parametrize(
    ("status", "consent"),
    [
        ("subscribed", "granted"),
        ("unsubscribed", "withdrawn"),
        ("cleaned", "withdrawn"),
        ("nonsubscribed", None),
    ],
)
def test_map_rows_reads_consent_from_file_name(status, consent):
    batch = map_table({"a": ["x"]}, f"{status}_members_export_1f.csv", consent={"email": "$file"})
    assert batch.rows["consent:email"].to_list() == [consent]


def test_map_rows_derives_distinct_ids_from_content_without_key():
    columns = {"email": "a", "phone": "b"}
    ids = (
        map_table({"a": ["x", None, "x"], "b": [None, "x", None]}, columns=columns)
        .rows["record_id"]
        .to_list()
    )
    again = map_table({"new": [1, 2], "b": ["x ", ""], "a": [None, "x"]}, columns=columns).rows["record_id"]
    assert ids[2] == f"{ids[0]}-2" and ids[0] != ids[1]
    assert again.to_list() == [ids[1], ids[0]]


def test_map_rows_gives_distinct_ids_to_rounded_keys():
    batch = map_table(
        {"id": ["9.0072E+15", "9.0072E+15", " 7"], "a": ["x", "y", "z"]}, key="id", columns={"email": "a"}
    )
    assert batch.rows["record_id"].n_unique() == 3 and batch.rows["record_id"][2] == "7"
    assert batch.invalid_counts == {"record_id": 2}


def test_map_rows_formats_imprecise_float_id_in_scientific_notation():
    rows = map_table({"a": [731.0, 9007199254740993.0, float("nan")]}, columns={"user_id": "a"}).rows
    assert rows["id:user_id"].to_list() == ["731", "9.00719925474099E+15", None]


def test_map_rows_merges_line_items_of_one_order():
    table = {"order": ["1", "1", "2"], "total": [None, "9.5", "3"]}
    rows = map_table(table, kind="event", key="order", line_items=True, columns={"amount": "total"}).rows
    assert rows.rows() == [("1", 9.5), ("1", 9.5), ("2", 3.0)]
