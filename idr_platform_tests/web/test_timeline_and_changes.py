import re
from html import unescape

import pytest

from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.server_harness import open_client

SETTINGS = {
    "sources": {
        "crm": {"path": "crm.csv", "key": "id", "columns": {"first_name": "name", "email": "email"}},
        "orders": {
            "path": "orders.csv",
            "kind": "event",
            "key": "id",
            "columns": {"email": "email", "time": "placed", "amount": "total"},
            "properties": {"category": "category"},
        },
        "web": {
            "path": "web",
            "kind": "event",
            "key": "id",
            "columns": {"email": "email", "time": "time", "event": "event"},
        },
    },
    "matching": {"enabled": False},
    "gate": {"enabled": False},
}
WEB_HEADER = "id,email,time,event\n"
FILES = {
    "crm.csv": "id,name,email\n1,Ana,ana@moss.org\n2,Bo,home@lund.org\n3,Cy,home@lund.org\n"
    "4,Di,di@moss.org\n",
    "orders.csv": "id,email,placed,total,category\no1,ana@moss.org,2026-03-01,12,<b>Bags\n"
    "o2,ana@moss.org,,5,\no3,di@moss.org,2026-03-01,7,Shoes\n",
    "web/1.csv": WEB_HEADER
    + "".join(f"w{index:02},ana@moss.org,2026-02-0{1 + index // 10},page\n" for index in range(70)),
}
NEWEST_FIRST = ["o1", *(f"w{index:02}" for index in reversed(range(70))), "o2"]
SEGMENT_URL = "/v1/spaces/spa_1/collections/users/profiles/email:ana@moss.org/events"


@pytest.fixture
def shop(tmp_path):
    shop = ProjectDirectory(tmp_path, FILES, SETTINGS)
    shop.run_pipeline()
    return shop


@pytest.fixture
def client(shop, monkeypatch):
    return open_client(shop, monkeypatch)


def list_record_ids(client, **parameters):
    """Return the record ids on every page of Ana's timeline."""
    page = client.get("/v1/timeline/crm/1", params=parameters).json()
    record_ids = [row["record_id"] for row in page["events"]]
    return record_ids + (
        list_record_ids(client, **parameters | {"cursor": page["cursor"]}) if page["cursor"] else []
    )


def test_timeline_pages_and_filters_events_of_all_sources(client):
    assert list_record_ids(client, limit=7) == NEWEST_FIRST
    assert list_record_ids(client, limit=1, source="orders", sort="asc") == ["o2", "o1"]
    assert list_record_ids(client, event="page", start="2026-02-02", end="2026-02-03") == NEWEST_FIRST[51:61]
    assert client.get("/v1/timeline/email:Ana@Moss.org").json()["events"][0] == {
        "source": "orders",
        "record_id": "o1",
        "time": "2026-03-01T00:00:00Z",
        "event": None,
        "amount": 12,
        "refund": None,
        "currency": None,
        "properties": {"category": "<b>Bags"},
    }


def test_new_event_does_not_shift_timeline_pages(shop, client):
    cursor = client.get("/v1/timeline/crm/1?limit=5").json()["cursor"]
    shop.write_files({"web/2.csv": WEB_HEADER + "new,ana@moss.org,2026-04-01,page\n"}).run_pipeline()
    assert list_record_ids(client, cursor=cursor) == NEWEST_FIRST[5:]


def test_routes_refuse_bad_requests(client):
    expected = {
        "/v1/timeline/email:nobody@moss.org": 404,
        "/v1/timeline/email:home@lund.org": 409,
        "/v1/timeline/crm/1?cursor=é": 400,
        "/v1/timeline/crm/1?source=crm": 400,
        "/v1/timeline/crm/1?start=0001-01-01T00:00:00%2B05:00": 422,
        "/v1/changes?cursor=W10": 400,
        "/v1/changes?limit=0": 422,
        f"{SEGMENT_URL}?next=12": 400,
        "/timeline?profile=unknown": 404,
    }
    assert {url: client.get(url).status_code for url in expected} == expected
    for url in ("/v1/timeline/crm/1", "/v1/changes", SEGMENT_URL):
        assert client.get(url, headers={"Authorization": "Bearer wrong"}).status_code == 401


def test_segment_events_route_returns_segment_format(client):
    first = client.get(f"{SEGMENT_URL}?limit=1").json()
    second = client.get(first["cursor"]["url"]).json()
    assert [
        (row["type"], row["message_id"], row["properties"]) for row in first["data"] + second["data"]
    ] == [
        ("track", "o1", {"total": 12, "category": "<b>Bags"}),
        ("page", "w69", {}),
    ]
    last = client.get(f"{SEGMENT_URL}?exclude=page&sort=asc").json()
    assert [row["message_id"] for row in last["data"]] == ["o2", "o1"]
    assert last["cursor"] == {"url": "", "has_more": False, "next": ""}


def test_explorer_pages_through_timeline(shop, client):
    url, record_ids = f"/profiles/{shop.read_keyring()['crm/1']}", []
    while url:
        section = re.search(r'id="timeline".*?</section>', client.get(url).text, re.S)[0]
        assert "<b>" not in section
        record_ids += re.findall(r'"id">\w+/(\w+)<', section)
        url = next(map(unescape, re.findall(r'href="([^"]+)">Older', section)), None)
    assert record_ids == NEWEST_FIRST


def read_feed(client, cursor=""):
    """Return the changes after `cursor`, one request each, and the cursor that follows them."""
    page = client.get("/v1/changes", params={"cursor": cursor, "limit": 1}).json()
    later, cursor = read_feed(client, page["cursor"]) if page["has_more"] else ([], page["cursor"])
    return page["changes"] + later, cursor


def test_change_feed_resumes_after_runs_erasures_and_rollbacks(shop, client):
    ids = shop.read_keyring()
    created, cursor = read_feed(client)
    assert [row["profile_id"] for row in created] == shop.read_table("profiles")["profile_id"].to_list()
    assert read_feed(client, cursor) == ([], cursor)

    shop.run_cli("erase", "crm/4", "--yes")
    shop.run_cli("merge", "crm/2", "crm/3", "--yes")
    shop.run_pipeline()
    [merge], cursor = read_feed(client, cursor)
    assert merge["change"] == "merged"
    assert {merge["profile_id"], merge["other_profile_id"]} == {ids["crm/2"], ids["crm/3"]}
    assert client.get("/v1/changes", params={"since": merge["time"]}).json()["changes"] == [merge]
    assert ids["crm/4"] not in client.get("/v1/changes").text

    shop.run_cli("rollback")
    assert client.get("/v1/changes", params={"cursor": cursor}).status_code == 409
    shop.run_cli("approve")
    assert read_feed(client, cursor) == ([], cursor)
