import gzip
import json
from datetime import UTC, datetime, timedelta

import pytest

from idr_platform.errors import IdrError
from idr_platform.pipeline.plan import plan_run
from idr_platform.settings import load_project
from idr_platform.store.journal.opt_outs import read_opt_outs
from idr_platform.store.journal.received import ReceivedRepository
from idr_platform.web.request_body import MAX_BODY_BYTES
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.server_harness import TOKEN, WRITE_KEY, open_client, send_batch

BASIC_AUTH = (WRITE_KEY, "")


@pytest.fixture
def directory(tmp_path):
    return ProjectDirectory(tmp_path, {}, {})


@pytest.fixture
def client(directory, monkeypatch):
    return open_client(directory, monkeypatch)


def build_event(message_id, **fields):
    return {"type": "track", "event": "Viewed", "messageId": message_id, "anonymousId": "a1"} | fields


def read_stored_events(project):
    with ReceivedRepository.open(project.directory) as received:
        return [json.loads(payload) for _, payload in received.read_payloads("collector", 0, 2**62)]


def test_collector_works_in_empty_project_and_deduplicates_by_message_id(directory, client, monkeypatch):
    monkeypatch.delenv("IDR_WRITE_KEY")
    assert (
        send_batch(
            client, build_event("m1"), build_event("m1"), build_event("m2", anonymousId="a2")
        ).status_code
        == 200
    )
    identify = {
        "writeKey": WRITE_KEY,
        "messageId": "m3",
        "anonymousId": "a1",
        "userId": 1234567890123456789012,
    }
    assert client.post("/v1/identify", content=json.dumps(identify), headers={"Authorization": ""}).is_success
    directory.run_pipeline()

    assert directory.read_profiles() == [["collector/m1", "collector/m3"], ["collector/m2"]]
    assert client.get("/v1/profiles/user_id:1234567890123456789012").status_code == 200
    assert WRITE_KEY not in json.dumps(read_stored_events(directory.project))

    send_batch(client, build_event("m1"))
    assert not plan_run(directory.project).has_work
    send_batch(client, build_event("m4"))
    assert directory.run_pipeline().state.new_record_count == 1


def test_collector_uses_region_of_other_sources(tmp_path, monkeypatch):
    crm = {"path": "crm.csv", "key": "id", "region": "GB", "columns": {"phone": "phone"}}
    directory = ProjectDirectory(
        tmp_path, {"crm.csv": "id,phone\n1,+44 7400 123456\n"}, {"sources": {"crm": crm}}
    )
    send_batch(
        open_client(directory, monkeypatch),
        build_event("m1", type="identify", traits={"phone": "07400 123456"}),
    )
    directory.run_pipeline()
    assert directory.read_profiles() == [["collector/m1", "crm/1"]]


def test_collector_applies_batch_context_and_clock_skew(directory, client):
    send_batch(
        client,
        build_event("m1", timestamp="2001-01-01T11:00:00Z", context={"locale": "fr", "direct": True}),
        build_event(None),
        sentAt="2001-01-01T12:00:00Z",
        context={"locale": "en", "app": "shop"},
    )
    first, second = read_stored_events(directory.project)
    delay = datetime.fromisoformat(first["receivedAt"]) - datetime.fromisoformat(first["timestamp"])
    assert (delay, first["originalTimestamp"]) == (timedelta(hours=1), "2001-01-01T11:00:00Z")
    assert first["context"] == {"locale": "fr", "app": "shop", "direct": True, "ip": "testclient"}
    assert second["context"] == {"locale": "en", "app": "shop"} and len(second["messageId"]) == 36


def test_collector_accounts_for_malformed_events(directory, client):
    events = [
        build_event("nan", properties={"total": float("nan"), "note": "cut \ud83d\u2028\x00"}),
        build_event("shapes", traits=[], context="x", properties=7, timestamp={"a": 1}, userId={"b": [1]}),
        build_event(
            17, timestamp="9999-12-31T23:59:59Z", context={"consent": [1], "consentManagement": None}
        ),
        {"messageId": "nobody", "type": "track"},
    ]
    body = json.dumps({"batch": events, "sentAt": "0001-01-01T00:00:00Z"})
    assert client.post("/v1/batch", content=body, auth=BASIC_AUTH).status_code == 200
    directory.run_pipeline()
    assert set(directory.read_keyring()) == {"collector/nan", "collector/shapes", "collector/17"}
    assert directory.read_table("quarantine").select("line", "reason").rows() == [(4, "no_identifier")]


def test_collector_reports_invalid_event_and_stores_the_rest(directory, client):
    response = send_batch(
        client,
        build_event("m1"),
        build_event("big", properties={"a": "x" * 40_000}),
        5,
        build_event("i" * 101),
    )
    assert response.status_code == 400
    assert (
        "Event 1 is larger" in response.json()["message"]
        and "Refused: 3. Stored: 1." in response.json()["message"]
    )
    assert [event["messageId"] for event in read_stored_events(directory.project)] == ["m1"]


@pytest.mark.parametrize(
    ("body", "encoding", "status", "expected_message"),
    [
        (b" " * (MAX_BODY_BYTES + 1), "identity", 413, "larger than the limit"),
        (gzip.compress(b" " * (MAX_BODY_BYTES + 1)), "gzip", 413, "after decompression"),
        (gzip.compress(b'{"batch": []}')[:-4], "gzip", 400, "complete gzip"),
        (b"{}", "gzip", 400, "not valid gzip"),
        (b"{}", "br", 415, "gzip"),
        (b'{"batch":' + b"[" * 100_000, "identity", 400, "nested deeper"),
        (b'{"batch": [', "identity", 400, "not valid JSON"),
        (b"[]", "identity", 400, "JSON object"),
        (b'{"batch": {}}', "identity", 400, "list"),
        (json.dumps({"batch": [{}] * 2501}), "identity", 400, "2,500 events"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_body_limits_reject_request_with_cause(directory, client, body, encoding, status, expected_message):
    response = client.post("/v1/batch", content=body, headers={"Content-Encoding": encoding}, auth=BASIC_AUTH)
    assert (response.status_code, expected_message in response.json()["message"]) == (status, True)
    assert read_stored_events(directory.project) == []


def test_nesting_limit_ignores_brackets_in_strings(client):
    texts = {"quoted": '\\"' + "[" * 100, "path": "C:\\", "": "", "closing": "]" * 100}
    for depth, status in ((32, 200), (33, 400)):
        nested = json.loads("[" * (depth - 4) + "]" * (depth - 4))
        assert (
            send_batch(client, build_event("m1", properties=texts | {"nested": nested})).status_code == status
        )


def test_collector_stores_full_batch_in_order_without_duplicates(directory, client):
    ids = [f"m\0{number % 2_400}" for number in range(2_500)]
    assert send_batch(client, *map(build_event, ids)).status_code == 200
    assert [event["messageId"] for event in read_stored_events(directory.project)] == ids[:2_400]
    assert directory.run_pipeline().state.new_record_count == 2_400


def test_collector_fails_when_journal_is_unwritable(directory, client, caplog):
    path = directory.project.directory / "journal.sqlite"
    path.unlink()
    path.mkdir()
    assert send_batch(client, build_event("m1", userId="ana@example.com")).status_code == 500
    assert "ana@example.com" not in caplog.text


def test_write_key_is_scoped_to_one_brand(tmp_path, monkeypatch):
    directory = ProjectDirectory(tmp_path, {}, {"brands": {"north": {}, "south-east": {}}})
    client = open_client(directory, monkeypatch, IDR_WRITE_KEY_NORTH="n1 n2", IDR_WRITE_KEY_SOUTH_EAST="s")
    statuses = [
        send_batch(client, build_event(key), key=key).status_code
        for key in ("n1", "n2", "s", WRITE_KEY, TOKEN, "")
    ]
    assert statuses == [200, 200, 200, 401, 401, 401]
    stored = {
        brand: len(read_stored_events(load_project(directory.config, brand=brand)))
        for brand in ("north", "south-east")
    }
    assert stored == {"north": 2, "south-east": 1}
    with pytest.raises(IdrError, match="same write key"):
        open_client(directory, monkeypatch, IDR_WRITE_KEY_SOUTH_EAST="n2")
    with pytest.raises(IdrError, match="contains a token"):
        open_client(directory, monkeypatch, IDR_WRITE_KEY_SOUTH_EAST=TOKEN)


def test_cors_allows_only_collector_routes(client):
    headers = {"Origin": "https://shop.example", "Access-Control-Request-Method": "POST"}
    assert (
        client.options("/v1/t", headers=headers).headers["access-control-allow-origin"]
        == "https://shop.example"
    )
    assert "access-control-allow-origin" not in client.options("/v1/profiles/batch", headers=headers).headers


def test_collector_records_withdrawal_before_any_run(tmp_path, monkeypatch):
    directory = ProjectDirectory(
        tmp_path, {}, {"sources": {"collector": {"consent": {"news": "consent.C0004"}}}}
    )

    def build_consent_event(name, context, **fields):
        return build_event(
            name, anonymousId=None, traits={"email": f" {name}@Example.com"}, context=context, **fields
        )

    send_batch(
        open_client(directory, monkeypatch),
        {"messageId": "nobody", "context": {"consent": {"categoryPreferences": {"C0004": False}}}},
        build_consent_event(
            "ana", {"consent": {"categoryPreferences": {"C0004": True, "Advertising": False}}}, userId="null"
        ),
        build_consent_event(
            "bo", {"consent": {"categoryPreferences": {"Analytics": True}}}, timestamp="2999-01-01T00:00:00Z"
        ),
        build_consent_event("cy", {"consentManagement": {"deniedConsentIds": ["C0004"]}}),
        build_consent_event("di", {"consent": {"categoryPreferences": {"C0004": True}}}),
    )
    withdrawn = read_opt_outs(directory.project.directory)
    assert sorted(withdrawn.select("value", "purpose").rows()) == [
        ("ana@example.com", "ads"),
        ("bo@example.com", "news"),
        ("cy@example.com", "news"),
    ]
    assert withdrawn["time"].max() <= datetime.now(UTC)
