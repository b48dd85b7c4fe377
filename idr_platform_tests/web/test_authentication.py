"""Throttling of failed authentication, and the minimum token length of a public server."""

import pytest
from fastapi.testclient import TestClient

from idr_platform.errors import IdrError
from idr_platform.store.token_file import Role
from idr_platform.web import throttle
from idr_platform.web.throttle import LOCKOUT_SECONDS, MAX_FAILURE_COUNT, FailureThrottle
from idr_platform.web.tokens import MIN_PUBLIC_TOKEN_LENGTH, validate_public_token
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.server_harness import TOKEN, build_bearer_header, open_client, send_batch
from idr_platform_tests.web.explorer.sample_project import SAME_ORIGIN

API_PATH = "/v1/registry/entities"


@pytest.fixture
def client(tmp_path, monkeypatch):
    client = open_client(ProjectDirectory(tmp_path, {}, {}), monkeypatch)
    del client.headers["Authorization"]
    return client


def sign_in(client, token):
    return client.post("/sign-in", data={"token": token}, headers=SAME_ORIGIN, follow_redirects=False)


def call_api(client, token):
    return client.get(API_PATH, headers=build_bearer_header(token))


def get_page(client, token):
    return client.get("/", headers=build_bearer_header(token), follow_redirects=False)


def exhaust_attempts(failure_throttle, host):
    for _ in range(MAX_FAILURE_COUNT):
        failure_throttle.record_failure(host)


@pytest.mark.parametrize(("send_token", "failure_status"), [(sign_in, 401), (call_api, 401), (get_page, 303)])
def test_failed_attempts_are_throttled_on_every_entry_point(client, send_token, failure_status):
    statuses = [send_token(client, f"wrong-{index}").status_code for index in range(MAX_FAILURE_COUNT + 2)]
    assert statuses == [failure_status] * MAX_FAILURE_COUNT + [429] * 2
    # A throttled client must not be able to tell a correct IDR_TOKEN from a wrong one.
    for response in (sign_in(client, TOKEN), call_api(client, TOKEN), get_page(client, TOKEN)):
        assert (response.status_code, response.headers["Retry-After"]) == (429, str(LOCKOUT_SECONDS))


def test_throttle_exempts_other_addresses_stored_tokens_sessions_and_events(client):
    stored_token = client.app.state.site.tokens.create_token("mira", Role.READ)
    sign_in(client, TOKEN)
    exhaust_attempts(client.app.state.throttle, "testclient")

    assert call_api(client, TOKEN).status_code == 429
    assert call_api(TestClient(client.app, client=("127.0.0.2", 1)), TOKEN).status_code == 200
    assert call_api(client, stored_token).status_code == 200
    assert client.get("/", follow_redirects=False).status_code == 200
    assert send_batch(client, {"userId": "u1"}).status_code == 200


def test_throttle_ignores_requests_without_token(client):
    assert {client.get(API_PATH).status_code for _ in range(MAX_FAILURE_COUNT + 1)} == {401}
    assert call_api(client, TOKEN).status_code == 200


def test_throttle_expires_after_lockout():
    now = 0
    failure_throttle = FailureThrottle(lambda: now)
    exhaust_attempts(failure_throttle, "192.0.2.1")
    now = LOCKOUT_SECONDS - 1
    assert failure_throttle.is_throttled("192.0.2.1")
    now = LOCKOUT_SECONDS
    assert not failure_throttle.is_throttled("192.0.2.1")


@pytest.mark.parametrize(
    ("host", "other_host", "expected"),
    [
        ("2001:db8::1", "2001:db8::2", True),
        ("2001:db8::1", "2001:db8:0:1::1", False),
        ("::ffff:192.0.2.1", "192.0.2.1", True),
        ("::ffff:192.0.2.1", "::ffff:192.0.2.2", False),
    ],
)
def test_throttle_groups_ipv6_addresses_by_prefix(host, other_host, expected):
    failure_throttle = FailureThrottle()
    exhaust_attempts(failure_throttle, host)
    assert failure_throttle.is_throttled(other_host) is expected


def test_throttle_evicts_oldest_client_at_capacity(monkeypatch):
    monkeypatch.setattr(throttle, "MAX_TRACKED_CLIENTS", 2)
    failure_throttle, hosts = FailureThrottle(), ["192.0.2.1", "192.0.2.2", "192.0.2.3"]
    for host in hosts:
        exhaust_attempts(failure_throttle, host)
    assert [failure_throttle.is_throttled(host) for host in hosts] == [False, True, True]


def test_validate_public_token_requires_minimum_length(monkeypatch):
    for token in ("", "x" * MIN_PUBLIC_TOKEN_LENGTH):
        monkeypatch.setenv("IDR_TOKEN", token)
        validate_public_token()
    monkeypatch.setenv("IDR_TOKEN", "x" * (MIN_PUBLIC_TOKEN_LENGTH - 1))
    with pytest.raises(IdrError, match="at least 20 characters"):
        validate_public_token()


@pytest.mark.parametrize(
    ("host", "expected_message"),
    [
        ("0.0.0.0", "IDR_TOKEN must have at least"),
        ("", "IDR_TOKEN must have at least"),
        ("::", "IDR_TOKEN must have at least"),
        ("127.0.0.1", "Cannot listen: mock socket"),
        ("localhost", "Cannot listen: mock socket"),
    ],
)
def test_serve_rejects_short_token_only_on_public_host(tmp_path, monkeypatch, host, expected_message):
    def refuse_bind(*_, **__):
        raise OSError(0, "mock socket")

    monkeypatch.setattr("socket.create_server", refuse_bind)
    monkeypatch.setenv("IDR_TOKEN", "a")
    result = ProjectDirectory(tmp_path, {}, {}).run_cli("serve", "--host", host, code=1)
    assert expected_message in result.stderr
