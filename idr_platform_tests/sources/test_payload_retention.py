from datetime import UTC, datetime, timedelta

import pytest

from idr_platform.sources.payload_retention import delete_expired_payloads
from idr_platform.store.journal.received import ReceivedRepository
from idr_platform.store.writer import RETAINED_SNAPSHOT_COUNT
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.server_harness import open_client, send_batch

CARD_MAPPING = "sources: {collector: {columns: {loyalty_id: properties.card}}}"


@pytest.fixture
def directory(tmp_path):
    return ProjectDirectory(tmp_path, {}, {})


@pytest.fixture
def client(directory, monkeypatch):
    return open_client(directory, monkeypatch)


def make_event(message_id, **fields):
    return {"type": "track", "event": "Viewed", "messageId": message_id, "anonymousId": "a1"} | fields


def delete_payloads(directory, *, days_later):
    return delete_expired_payloads(directory.project, datetime.now(UTC) + timedelta(days=days_later))


def test_trait_mapped_after_a_run_is_filled_from_retained_payload(directory, client):
    send_batch(client, make_event("m1", properties={"card": "L-1"}))
    directory.run_pipeline()
    assert delete_payloads(directory, days_later=89) == 0

    directory.write_files({"idr.yaml": CARD_MAPPING}).run_pipeline()

    assert directory.read_table("identifiers").filter(type="loyalty_id").height == 1


def test_expired_payloads_stay_until_every_retained_snapshot_has_read_them(directory, client):
    send_batch(client, make_event("m1"))
    assert delete_payloads(directory, days_later=130) == 0
    directory.run_pipeline()
    send_batch(client, make_event("m2"))
    for _ in range(RETAINED_SNAPSHOT_COUNT):
        assert delete_payloads(directory, days_later=130) == 0
        directory.run_pipeline(full=True)
    assert delete_payloads(directory, days_later=130) == 2


def test_new_mapping_keeps_records_and_retries_quarantine_after_payloads_expire(directory, client):
    send_batch(client, make_event("m1"), {"messageId": "anonymous", "properties": {"card": "L-1"}})
    directory.run_pipeline()
    assert delete_payloads(directory, days_later=130) == 2

    send_batch(client, make_event("m1"))
    directory.write_files({"idr.yaml": CARD_MAPPING}).run_pipeline()

    assert sorted(directory.read_table("keyring")["record_id"]) == ["anonymous", "m1"]
    assert directory.read_table("quarantine").is_empty()


def test_erase_deletes_retained_payloads_of_data_subject(directory, client):
    send_batch(client, make_event("m1", userId="u1"), make_event("m2", userId="u2", anonymousId="a2"))
    directory.run_pipeline()

    directory.run_cli("erase", "user_id:u1")

    with ReceivedRepository.open(directory.project.directory) as received:
        assert [message.id for message in received.list_messages("collector")] == ["m2"]
