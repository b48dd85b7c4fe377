import json

import polars as pl
import pytest

from idr_platform.settings.sources import Source
from idr_platform.sources.file_reader import read_events
from idr_platform.sources.row_mapping import map_rows

SOURCE = Source(format="segment", columns={"loyalty_id": "externalIds.card"}, consent={"ads": "consent.Ads"})
EMAIL = {"id:email": "a@x.org"}
ORDER = {"order_id": 17, "total": 12.5, "revenue": 10}


def make_external_id(**entry):
    return {"type": "card", "id": "K1", **entry}


def make_consent_context(**categories):
    return {"context": {"consent": {"categoryPreferences": categories}}}


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ({"traits": {"email": "a@x.org", "first_name": "Al"}}, EMAIL | {"first_name": "Al"}),
        ({"context": {"traits": {"email": "a@x.org"}}, "traits": []}, EMAIL),
        ({"properties": {"email": "a@x.org"}, "name": "Home"}, EMAIL),
        ({"traits": {"email": "a@x.org"}, "properties": {"email": "friend@x.org"}}, EMAIL),
        ({"type": "group", "traits": {"email": "hq@x.org", "name": "Acme"}}, {}),
        ({"type": "group", "context": {"traits": {"email": "a@x.org"}}}, EMAIL),
        ({"type": "alias", "previousId": "c1"}, {"id:anonymous_id:2": "c1"}),
        ({"context": {"externalIds": [make_external_id(collection="users")]}}, {"id:loyalty_id": "K1"}),
        ({"context": {"externalIds": [make_external_id(collection="accounts")]}}, {}),
        ({"context": {"externalId": [make_external_id()]}}, {"id:loyalty_id": "K1"}),
        ({"context": {"device": {"type": "android", "advertisingId": "g"}}}, {}),
        (
            {"context": {"device": {"type": "android", "advertisingId": "g", "adTrackingEnabled": True}}},
            {"id:device_id:2": "g"},
        ),
        ({"event": "Order Completed", "properties": ORDER}, {"id:order_id": "17", "amount": 12.5}),
        ({"event": "Order Refunded", "properties": ORDER}, {"id:order_id": "17", "refund": 12.5}),
        ({"event": "Checkout Started", "properties": ORDER}, {"id:order_id": "17"}),
        (make_consent_context(Ads=True), {"consent:ads": "granted"}),
        (make_consent_context(Ads=False), {"consent:ads": "withdrawn"}),
        (make_consent_context(Other=True), {"consent:ads": "withdrawn"}),
        ({"context": {"consentManagement": {"deniedConsentIds": ["Ads"]}}}, {"consent:ads": "withdrawn"}),
        ({"context": {"consentManagement": {"deniedConsentIds": ["Ads 2"]}}}, {}),
    ],
)
def test_segment_mapping_is_equal_for_json_and_nested_table(event, expected):
    event = {"type": "track", "messageId": "m", "userId": 5} | event
    for batch in (read_events([json.dumps(event)], SOURCE), map_rows(pl.DataFrame([event]), SOURCE)):
        row = batch.rows.drop("event").row(0, named=True)
        values = {name: value for name, value in row.items() if value is not None}
        assert values == {"record_id": "m", "id:user_id": "5"} | expected


def test_read_events_requires_identifier_but_not_message_id():
    batch = read_events(
        ['{"type": "page", "anonymousId": "c"}', '{"type": "page", "messageId": "m"}'], SOURCE
    )
    assert batch.rows["record_id"].count() == batch.rows.height == 1
    assert batch.quarantine.select("line", "reason").rows() == [(2, "no_identifier")]
