"""Revenue counts only completed orders."""

import polars as pl
import pytest

from idr_platform.settings.sources import Source
from idr_platform.sources.row_mapping import map_rows
from idr_platform_tests.projects import ProjectDirectory

ANA = "ana@moss.org"
ORDERS = {"path": "orders.csv", "kind": "event", "key": "order_id"}
ORDER_COLUMNS = {"order_id": "order_id", "email": "email", "amount": "total"}


def compute_revenue(directory):
    directory.run_pipeline()
    return directory.read_table("revenue")["revenue"].sum()


def build_csv(header, *rows):
    return f"email,{header}\n" + "".join(f"{ANA},{row}\n" for row in rows)


@pytest.mark.parametrize(
    ("header", "rows", "expected"),
    [
        (
            "order_id,status,total",
            ["1,completed,20", "2,failed,300", "3,Cancelled,300", "4,wc-processing,5"],
            25,
        ),
        ("order_id,state,total", ["1,complete,20", "2,canceled,300", "3,refunded,300"], 20),
        ("order_id,order_status,payment_status,total", ["1,open,paid,20", "2,shipped,failed,300"], 20),
        ("order_id,total_cents,currency", ["1,2050,usd", "2,500,jpy", "3,1250,kwd"], 521.75),
        ("order_id,sku,unit_price,quantity", ["1,MUG,4.50,2", "1,TEA,10,1", "2,TEA,10,3"], 49),
        (
            "order_id,sku,line_total,status",
            ["1,MUG,10,shipped", "1,TEA,10,shipped", "1,POT,30,cancelled"],
            20,
        ),
        ("order_id,sku,price,total", ["1,MUG,4,14", "1,TEA,10,14"], 14),
    ],
    ids=["status", "state", "two statuses", "minor units", "unit prices", "line totals", "repeated total"],
)
def test_inferred_source_counts_completed_orders(tmp_path, header, rows, expected):
    assert compute_revenue(ProjectDirectory(tmp_path, {"orders.csv": build_csv(header, *rows)})) == expected


@pytest.mark.parametrize("is_inferred", [True, False])
@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("paid", ["20,true", "300,false"]),
        ("cancelled_at", ["20,", "300,2026-02-01"]),
        ("is_refunded,test", ["20,0,no", "300,1,no", "300,0,yes"]),
        ("status,cancelled", ["20,paid,no", "300,paid,yes", "300,quoted,no"]),
        ("Estado del pedido", ["20,completado", "300,cancelado"]),
        ("displayFinancialStatus", ["20,PAID", "300,VOIDED"]),
        ("status,refund_status", ["20,paid,failed"]),
        ("status,payment_status", ["20,processing,paid", "300,processing,review", "300,processing,open"]),
        (
            "status,fulfillment_status",
            ["5,paid,unfulfilled", "5,paid,pending", "10,paid,", "300,paid,cancelled", "300,,fulfilled"],
        ),
        ("shipping_status", ["15,shipped", "5,", "300,cancelled", "300,lost"]),
        ("type", ["35,sale", "10,Refund", "-5,refund"]),
    ],
)
def test_flags_qualified_statuses_and_refund_rows_reduce_revenue(tmp_path, header, rows, is_inferred):
    numbered_rows = (f"{number},{row}" for number, row in enumerate(rows, 1))
    files = {"orders.csv": build_csv(f"order_id,total,{header}", *numbered_rows)}
    settings = None if is_inferred else {"sources": {"orders": ORDERS | {"columns": ORDER_COLUMNS}}}
    assert compute_revenue(ProjectDirectory(tmp_path, files, settings)) == 20


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("total_cents,refund", ["1,2550,5.50,paid", "2,900,,refunded"]),
        ("total_cents,refund", ["1,2500,5,paid", "2,900,9,paid"]),
        ("total_cents,refund", ["1,2550,550,paid", "2,900,0,refunded"]),
        ("total,refund_cents", ["1,25.50,550,paid", "2,9,0,refunded"]),
    ],
)
def test_refund_unit_is_inferred_separately(tmp_path, header, rows):
    files = {"orders.csv": build_csv(f"order_id,{header},status", *rows)}
    assert compute_revenue(ProjectDirectory(tmp_path, files)) == 20


def test_mapped_refund_keeps_its_unit_when_the_amount_unit_is_detected(tmp_path):
    files = {"orders.csv": build_csv("order_id,total_cents,refund", "1,2550,5.50")}
    source = ORDERS | {"columns": ORDER_COLUMNS | {"amount": "total_cents", "refund": "refund"}}
    assert compute_revenue(ProjectDirectory(tmp_path, files, {"sources": {"orders": source}})) == 20


@pytest.mark.parametrize(("settings", "expected"), [({}, 25), ({"ignore": ["cancelled_at"]}, 325)])
def test_flag_with_values_in_a_later_file_is_applied_beside_mapped_status(tmp_path, settings, expected):
    header = "order_id,total,status,cancelled_at"
    source = ORDERS | {"path": "orders", "columns": ORDER_COLUMNS | {"status": "Status"}} | settings
    files = {"orders/1.csv": build_csv(header, "1,20,paid,")}
    directory = ProjectDirectory(tmp_path, files, {"sources": {"orders": source}})
    assert compute_revenue(directory) == 20
    directory.write_files({"orders/2.csv": build_csv(header, "2,5,paid,", "3,300,paid,2026-02-01")})
    assert compute_revenue(directory) == expected


def test_unknown_status_is_reported_under_its_own_column():
    table = pl.DataFrame({"total": ["20", "300"], "status": "processing", "payment": ["paid", "review"]})
    batch = map_rows(table, Source(columns={"amount": "total", "status": ["status", "payment"]}))
    assert batch.rows["amount"].to_list() == [20, None]
    [finding] = batch.findings
    assert "`payment` has a blank or unknown status (`review` on line 2)" in finding.message


def test_unknown_status_is_reported_and_not_counted_until_mapped(tmp_path):
    files = {"orders.csv": build_csv("order_id,status,total", "1,paid,20", "2,Dispatched,7", "3,,300")}
    source = ORDERS | {"columns": ORDER_COLUMNS}
    directory = ProjectDirectory(tmp_path, files, {"sources": {"orders": source}})

    assert "`Dispatched` in 2 rows, first on line 3" in directory.run_cli("run").output
    assert directory.read_table("revenue")["revenue"].sum() == 20

    mapped = source | {"statuses": {"dispatched": "completed"}}
    assert compute_revenue(ProjectDirectory(tmp_path, {}, {"sources": {"orders": mapped}})) == 27


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, 20.5), ({"columns": {"email": "email", "amount": "amount"}}, 20.5), ({"amount_unit": "minor"}, 0)],
    ids=["no amount", "no unit", "amount removed"],
)
def test_preset_completes_settings_that_omit_the_amount_or_its_unit(tmp_path, settings, expected):
    header = "id,object,amount,amount_refunded,paid,status"
    files = {
        "orders.csv": build_csv(header, "ch_1,charge,2050,0,true,succeeded", "ch_2,charge,900,0,false,failed")
    }
    source = ORDERS | {"key": "id", "columns": {"email": "email"}} | settings
    assert compute_revenue(ProjectDirectory(tmp_path, files, {"sources": {"orders": source}})) == expected


@pytest.mark.parametrize(("status", "expected"), [("paid", 100), ("cancelled", 0)])
def test_order_with_two_ids_counts_once(tmp_path, status, expected):
    files = {
        "orders.csv": build_csv("order_id,id,total,status", f"#1001,5500123,100,{status}"),
        "web.csv": "id,order_id,cookie,total\ne1,5500123,k81f3,100\n",
    }
    web_columns = {"order_id": "order_id", "anonymous_id": "cookie", "amount": "total"}
    sources = {
        "orders": ORDERS | {"columns": ORDER_COLUMNS | {"order_id": ["order_id", "id"], "status": "status"}},
        "web": {"path": "web.csv", "kind": "event", "key": "id", "columns": web_columns},
    }
    assert compute_revenue(ProjectDirectory(tmp_path, files, {"sources": sources})) == expected


def test_cancelled_payment_attempt_does_not_cancel_its_order(tmp_path):
    files = {"orders.csv": build_csv("id,order_id,total,status", "p1,1,20,canceled", "p2,1,20,succeeded")}
    source = ORDERS | {"key": "id", "columns": ORDER_COLUMNS | {"status": "status"}}
    assert compute_revenue(ProjectDirectory(tmp_path, files, {"sources": {"orders": source}})) == 20


@pytest.mark.parametrize(
    ("row_filter", "expected"),
    [
        ({"type": "SALE"}, ["1"]),
        ({"type": ["*sale", ""]}, ["1", "2", "4"]),
        ({"type": {"not": "*"}}, ["4"]),
        ({"type": {"not": "test (a.b)"}, "id": {"not": "1"}}, ["2", "4"]),
        ([{"type": "sale"}, {"id": "3"}], ["1", "3"]),
    ],
)
def test_filter_accounts_for_every_row(row_filter, expected):
    table = pl.DataFrame({"id": ["1", "2", "3", "4"], "type": [" sale", "resale", "test (a.b)", None]})
    batch = map_rows(table, Source.model_validate({"key": "id", "filter": row_filter}))
    assert batch.rows["record_id"].to_list() == expected
    assert sorted([*expected, *batch.filtered["record_id"]]) == ["1", "2", "3", "4"]


def test_row_that_no_longer_passes_filter_is_removed(tmp_path):
    source = ORDERS | {"columns": ORDER_COLUMNS, "filter": {"test": "no"}}
    files = {"orders.csv": build_csv("order_id,total,test", "1,20,no", "2,5,no")}
    directory = ProjectDirectory(tmp_path, files, {"sources": {"orders": source}})
    assert compute_revenue(directory) == 25
    directory.write_files({"orders.csv": files["orders.csv"].replace("5,no", "5,yes")})
    assert compute_revenue(directory) == 20
