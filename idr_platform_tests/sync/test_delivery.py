import pytest

from idr_platform.core.http_client import (
    DeliveryError,
    PermanentDeliveryError,
    RetryingClient,
    RetryPolicy,
    read_secret,
)
from idr_platform_tests.sync.mock_servers import SECRETS

MESSAGE = {"type": "audience.added", "data": {"members": []}}


def test_post_webhook_keeps_message_id_across_retries(start_server):
    server = start_server("webhook")
    server.queue_faults("throttle", "error", "timeout", "disconnect")
    with RetryingClient(RetryPolicy(max_attempts=9, timeout=0.3, initial_backoff=0)) as client:
        client.post_webhook(server.url, SECRETS["IDR_WEBHOOK_SECRET"], MESSAGE)
    assert len(server.requests) >= 5
    assert len({request.headers["webhook-id"] for request in server.requests}) == 1


def test_client_honours_retry_after(start_server, monkeypatch):
    server, delays = start_server("webhook"), []
    monkeypatch.setattr("time.sleep", delays.append)
    server.queue_faults((429, {}, {"Retry-After": 7}), "error")
    with RetryingClient() as client:
        client.post_webhook(server.url, SECRETS["IDR_WEBHOOK_SECRET"], MESSAGE)
    assert delays == [7, 1]


def test_client_omits_url_from_errors_and_logs(start_server, caplog):
    server = start_server("webhook")
    caplog.set_level("DEBUG")
    server.get_fault = lambda request: "error"
    with (
        RetryingClient(RetryPolicy(initial_backoff=0)) as client,
        pytest.raises(DeliveryError, match="503") as error,
    ):
        client.send_with_retries("POST", f"{server.url}/services/secret-path")
    assert len(server.requests) == 5
    assert "secret-path" not in str(error.value) + caplog.text


def test_read_secret_names_missing_variable(monkeypatch):
    monkeypatch.delenv("SOME_TOKEN", raising=False)
    with pytest.raises(PermanentDeliveryError, match="SOME_TOKEN is not set"):
        read_secret("SOME_TOKEN")
