import json
import re
from datetime import UTC, date, datetime, timedelta

import duckdb
import polars as pl
import pytest

from idr_platform.errors import IdrError
from idr_platform.operations.retention import apply_retention
from idr_platform.operations.run import run_pipeline
from idr_platform.operations.warehouse.publish_state import describe_expected_state
from idr_platform.queries.lookups import Profiles
from idr_platform.queries.profile import describe_profile
from idr_platform.settings import load_project
from idr_platform.store.snapshot import read_current_snapshot
from idr_platform.store.sql import connect, create_views
from idr_platform.store.state import RunMode
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.server_harness import open_client
from idr_platform_tests.web.explorer.sample_project import get_page_text

NOW = datetime.now(UTC)
RECENT, OLD = (f"{NOW - timedelta(days=days):%Y-%m-%d}" for days in (5, 400))
HEADER = "order,email,placed,total,category,quantity\n"
FILES = {
    "crm.csv": "id,email,points,member,joined\n"
    '1,ines@valcourt.fr,"1,250",yes,2024-03-01\n2,rafi@dunmore.ie,many,no,\n3,oona@pell.org,7,,\n',
    "orders/1.csv": f"{HEADER}1001,ines@valcourt.fr,{OLD},120,Bags,1\n1001,,,,Espadrilles,2\n"
    f"1002,ines@valcourt.fr,{RECENT},90,Espadrilles,3\n1003,rafi@dunmore.ie,{RECENT},30,Bags,some\n",
}
PROPERTIES = {"category": "category", "quantity": {"column": "quantity", "type": "integer"}}
TRAITS = {
    "is_engaged": {"select": "recent_order_count > 0 AND member"},
    "unit_count": {"from": "orders", "select": "sum(quantity)"},
    "recent_order_count": {"from": "orders", "select": "count(DISTINCT record_id)", "window_days": 30},
    "bag_count": {"from": "orders", "select": "count(*) -- lines", "where": "category = 'Bags'"},
    "points_per_order": {"select": "points / order_count"},
}


def build_settings(traits=TRAITS, properties=PROPERTIES, **sections):
    field_types = {"points": "integer", "member": "boolean", "joined": "date"}
    crm = {"path": "crm.csv", "key": "id", "columns": {"email": "email"}}
    orders = {"path": "orders", "kind": "event", "key": "order", "line_items": True}
    return {
        "sources": {
            "crm": crm
            | {"fields": {name: {"column": name, "type": field_types[name]} for name in field_types}},
            "orders": orders
            | {"columns": {"email": "email", "time": "placed", "amount": "total"}, "properties": properties},
        },
        "traits": traits,
        **sections,
    }


def run_query(shop, query):
    return connect(shop.project).sql(query).fetchall()


def read_traits(shop, columns):
    return run_query(
        shop, f"SELECT {columns} FROM traits JOIN golden_record USING (profile_id) ORDER BY email"
    )


@pytest.fixture
def shop(tmp_path):
    shop = ProjectDirectory(tmp_path, FILES, build_settings())
    shop.run_pipeline()
    return shop


@pytest.mark.parametrize("sections", [{}, {"memory_gb": 0.000_002}], ids=["one scope", "partitioned"])
def test_event_view_has_every_line_and_each_amount_once(tmp_path, sections):
    shop = ProjectDirectory(tmp_path, FILES, build_settings(**sections))
    shop.run_pipeline()
    assert run_query(
        shop, "SELECT record_id, line, amount, category, quantity FROM events.orders ORDER BY ALL"
    ) == [
        ("1001", 1, 120, "Bags", 1),
        ("1001", 2, None, "Espadrilles", 2),
        ("1002", 1, 90, "Espadrilles", 3),
        ("1003", 1, 30, "Bags", None),
    ]


def test_values_that_cannot_be_cast_are_counted(shop):
    counts = dict(run_query(shop, "SELECT key, value FROM metrics WHERE metric = 'unusable_values'"))
    assert (counts["property:quantity"], counts["field:points"]) == (1, 1)


def test_custom_fields_have_their_declared_types(shop):
    assert run_query(shop, "SELECT points, member, joined FROM golden_record ORDER BY email") == [
        (1250, True, date(2024, 3, 1)),
        (7, None, None),
        (None, False, None),
    ]


def test_traits_have_a_row_for_every_profile(shop):
    assert read_traits(shop, f"order_count, lifetime_value, {', '.join(TRAITS)}") == [
        (2, 210, True, 6, 1, 1, 625),
        (0, 0, False, None, 0, 0, None),
        (1, 30, False, None, 1, 1, None),
    ]


def test_window_advances_without_a_run(shop):
    snapshot = read_current_snapshot(shop.project.directory)
    connection = create_views(duckdb.connect(), snapshot, ["traits"], now=NOW + timedelta(days=26))
    assert connection.sql("SELECT sum(recent_order_count) FROM traits").fetchall() == [(0,)]


def test_warehouse_gets_traits_by_default_and_again_each_hour(tmp_path):
    shop = ProjectDirectory(tmp_path, FILES, build_settings(warehouse={"database": "postgresql://db/shop"}))
    snapshot = shop.run_pipeline()
    assert "traits" in shop.project.settings.warehouse.tables
    assert f"{datetime.now(UTC):%Y-%m-%dT}" in describe_expected_state(shop.project, snapshot)


def test_changed_line_replaces_the_order(shop):
    shop.write_files({"orders/1.csv": FILES["orders/1.csv"].replace("Espadrilles,2", "Espadrilles,20")})
    assert shop.run_pipeline().state.new_record_count == 2
    assert read_traits(shop, "unit_count")[0] == (24,)


def test_changed_trait_is_published_without_resolving_again(shop):
    ProjectDirectory(shop.path, {}, build_settings({"order_count": {"from": "orders", "select": "count(*)"}}))
    snapshot = shop.run_pipeline()
    assert (snapshot.number, snapshot.state.mode, snapshot.state.scope_record_count) == (
        2,
        RunMode.INCREMENTAL,
        0,
    )
    assert read_traits(shop, "order_count") == [(3,), (0,), (1,)]
    assert shop.run_pipeline().number == 2


def test_changed_property_type_is_read_again(shop):
    ProjectDirectory(shop.path, {}, build_settings({}, {"Quantity": "quantity"}))
    shop.run_pipeline()
    assert run_query(shop, "SELECT quantity FROM events.orders WHERE record_id = '1003'") == [("some",)]


def test_adding_a_property_keeps_the_ids_of_keyless_rows(tmp_path):
    source = {"path": "orders", "kind": "event", "columns": {"email": "email", "time": "placed"}}
    shop = ProjectDirectory(tmp_path, FILES, {"sources": {"orders": source}})
    shop.run_pipeline()
    expected = shop.read_keyring()
    ProjectDirectory(
        tmp_path, {}, {"sources": {"orders": source | {"properties": PROPERTIES}}}
    ).run_pipeline()
    assert shop.read_keyring() == expected
    assert run_query(shop, "SELECT sum(quantity) FROM events.orders") == [(6,)]


def test_access_includes_properties_and_traits(shop):
    output = shop.path / "access.json"
    shop.run_cli("access", "email:ines@valcourt.fr", "--out", str(output))
    text = output.read_text()
    assert '"Espadrilles"' in text and '"unit_count": 6' in text


def test_erasure_deletes_properties_from_every_file(shop):
    def find_property():
        files = [path for path in shop.project.directory.rglob("*") if path.is_file()]
        return any(b"Espadrilles" in path.read_bytes() for path in files)

    assert find_property()
    shop.run_cli("erase", "email:ines@valcourt.fr", "--yes")
    assert not find_property()
    assert read_traits(shop, "bag_count") == [(0,), (1,)]
    shop.write_files({"orders/2.csv": FILES["orders/1.csv"]}).run_pipeline()
    assert not find_property()


def test_expiry_deletes_the_properties_of_an_event_that_is_retained_as_a_link(tmp_path):
    columns = {"time": "time", "email": "email", "anonymous_id": "cookie"}
    web = {
        "path": "web.csv",
        "kind": "event",
        "key": "id",
        "columns": columns,
        "properties": {"page": "page"},
    }
    events = (
        f"id,time,email,cookie,page\nlink,{OLD},finn@garrow.org,jar-1,clinic\n"
        f"view,{RECENT},,jar-1,home\nopen,{RECENT},finn@garrow.org,,mail\n"
    )
    site = ProjectDirectory(
        tmp_path, {"web.csv": events}, {"sources": {"web": web}, "retention": {"event_days": 30}}
    )
    site.run_pipeline()
    apply_retention(site.project, NOW)
    expected = [("link", None), ("open", "mail"), ("view", "home")]
    assert run_query(site, "SELECT record_id, page FROM events.web ORDER BY 1") == expected
    assert not any(b"clinic" in path.read_bytes() for path in site.project.directory.rglob("*.parquet"))


def test_restored_backup_has_the_same_traits(shop):
    expected = shop.read_table("traits").to_dicts()
    shop.run_cli("backup", backup := str(shop.path / "shop.backup"))
    shop.run_cli("restore", backup, "--force")
    assert shop.read_table("traits").to_dicts() == expected


def test_brand_sees_only_its_own_properties(tmp_path):
    source = {"path": "web.csv", "kind": "event", "key": "id", "columns": {"email": "email"}}
    settings = {
        "sources": {"web": source | {"brand_column": "brand", "properties": {"page": "page"}}},
        "traits": {"pages": {"from": "web", "select": "string_agg(page)"}},
        "brands": {"north": {}, "south": {}},
    }
    events = "id,email,brand,page\n1,finn@garrow.org,north,tents\n2,finn@garrow.org,south,hats\n"
    site = ProjectDirectory(tmp_path, {"web.csv": events}, settings)
    for brand, expected in (("north", "tents"), ("south", "hats")):
        project = load_project(site.config, brand=brand)
        run_pipeline(project)
        assert connect(project).sql("SELECT pages FROM traits").fetchall() == [(expected,)]


def test_audience_on_a_trait_sends_it_as_a_field(tmp_path):
    sql = "SELECT profile_id, unit_count FROM traits WHERE is_engaged"
    audience = {"sql": sql, "fields": ["unit_count"], "require_grant": False}
    shop = ProjectDirectory(tmp_path, FILES, build_settings(audiences={"engaged": audience}))
    shop.run_pipeline()
    shop.run_cli("sync")
    rows = pl.read_csv(tmp_path / "audiences/engaged.csv")
    assert rows.select("email", "unit_count").rows() == [("ines@valcourt.fr", 6)]


def test_profile_api_returns_typed_traits_and_fields(shop, monkeypatch):
    client = open_client(shop, monkeypatch)
    [profile] = client.get("/v1/profiles/crm/1").json()["profiles"]
    traits, golden = profile["traits"], profile["golden_record"]
    values = [
        traits["unit_count"],
        traits["is_engaged"],
        golden["points"],
        golden["member"],
        golden["joined"],
    ]
    assert json.dumps(values) == '[6, true, 1250, true, "2024-03-01"]'
    assert profile["trait_types"]["points_per_order"] == "number"


def test_show_and_explorer_list_traits(shop, monkeypatch):
    assert re.search(r"unit_count +6\n", shop.run_cli("show", "crm/1").stdout)
    page = open_client(shop, monkeypatch).get(f"/profiles/{shop.read_keyring()['crm/1']}")
    assert re.search(r"Unit count\s+6\s", get_page_text(page))


@pytest.mark.parametrize("traits", [TRAITS, {}], ids=["defined", "built in"])
def test_profile_description_equals_the_table(tmp_path, traits):
    shop = ProjectDirectory(tmp_path, FILES, build_settings(traits))
    snapshot = shop.run_pipeline()
    for row in shop.read_table("traits").to_dicts():
        assert describe_profile(row.pop("profile_id"), snapshot)["traits"] == row


def test_look_up_has_traits_with_their_types(shop):
    for row in shop.read_table("traits").to_dicts():
        [profile] = Profiles(shop.project).look_up(row.pop("profile_id"))["profiles"]
        assert profile["traits"] == row
    types = profile["trait_types"]
    assert (types["unit_count"], types["is_engaged"], types["last_seen"]) == (
        "integer",
        "boolean",
        "timestamp",
    )


def test_trait_that_fails_on_a_value_does_not_block_look_ups_or_quote_it(tmp_path):
    traits = {"code": {"from": "orders", "select": "max(category::INTEGER)"}}
    shop = ProjectDirectory(tmp_path, FILES, build_settings(traits))
    shop.run_pipeline()
    [shown] = json.loads(shop.run_cli("show", "crm/2", "--json").stdout)
    [served] = Profiles(shop.project).look_up("crm/2")["profiles"]
    for profile in (shown, served):
        assert "ConversionException" in profile["trait_error"] and "Bags" not in profile["trait_error"]


@pytest.mark.parametrize(
    ("trait", "message"),
    [
        ({"from": "orders", "select": "sum(quantty)"}, r"select: .*quantty.*It can read: .*quantity"),
        ({"from": "orders", "select": "sum(category)"}, r"select: .*sum\(VARCHAR\)"),
        ({"from": "orders", "select": "quantity"}, "select: .*inside an aggregate"),
        ({"from": "orders", "select": "list(category)"}, r"select: has the type VARCHAR\[\]"),
        ({"from": "orders", "select": "count(*)", "where": "category"}, "where: .*must be a condition"),
        ({"from": "orders", "select": "count(*)", "where": "colour = 1"}, "where: .*colour"),
        ({"from": "order", "select": "count(*)"}, "from: no source"),
        ({"select": "sum(order_count)"}, "select: an aggregate is valid only"),
        ({"select": "1) AS a, (2"}, "select: .*(syntax|one SQL expression)"),
        ({"select": "1; SELECT 2"}, "select: .*(syntax|one SQL expression)"),
        ({"select": "(SELECT 1)"}, "select: a subquery"),
        ({"select": "rank() OVER (ORDER BY order_count)"}, "select: a window function"),
        ({"select": "unnest([1, 2])"}, "select: `unnest`"),
        ({"select": "1", "window_days": 3}, "window_days: needs `from`"),
        ({"select": "Other + 1"}, "cycle: .*other -> broken"),
    ],
)
def test_invalid_trait_is_refused_by_name_before_any_input_is_read(tmp_path, trait, message):
    traits = {"broken": trait, "other": {"select": "broken"}}
    shop = ProjectDirectory(tmp_path, FILES | {"crm.csv": "unmapped\n1\n"}, build_settings(traits))
    with pytest.raises(IdrError, match=rf"traits\.broken.*{message}"):
        shop.run_pipeline()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (build_settings({"Email": {"select": "1"}}), "traits.Email: .*already has a column"),
        (build_settings({}, {"Time": "placed"}), "properties.Time: .*already has a column"),
        (build_settings(golden={"fields": {"joined": "sum"}}), "joined: `sum` does not apply"),
    ],
)
def test_conflicting_settings_are_refused(tmp_path, settings, message):
    with pytest.raises(IdrError, match=message):
        ProjectDirectory(tmp_path, FILES, settings).run_pipeline()
