"""End-to-end tests of `idr serve` on a loopback port, including the vendors' client libraries."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx
import pytest
from playwright.sync_api import sync_playwright
from rudderstack.analytics.client import Client as RudderClient
from segment.analytics.client import Client as SegmentClient

from idr_platform_tests.orchestration.test_daemon import run_dev_server, wait_until
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.server_harness import TOKEN, WRITE_KEY, build_bearer_header, send_batch, start_server


def test_collector_accepts_segment_and_rudderstack_clients(tmp_path):
    directory, errors = ProjectDirectory(tmp_path, {}, {}), []
    with start_server(tmp_path, {"IDR_WRITE_KEY": WRITE_KEY}) as (server, url):
        options = {"host": url, "on_error": lambda *error: errors.append(error), "upload_interval": 0.05}
        segment, rudder = SegmentClient(WRITE_KEY, **options), RudderClient(WRITE_KEY, **options)
        segment.page(anonymous_id="cookie-1", name="Home")
        segment.identify("u1", {"email": "Ana@Example.com", "firstName": "Ana"}, anonymous_id="cookie-1")
        segment.track("u1", "Order Completed", {"order_id": "o1", "total": 42.5, "currency": "USD"})
        segment.group("u1", "g1", {"email": "office@example.com"})
        rudder.identify(anonymous_id="app-1", traits={"email": "ana@example.com", "lastName": "Silva"})
        rudder.screen(user_id="u2", name="Cart")
        for client in (segment, rudder):
            client.shutdown()
        directory.run_pipeline()

        token = (tmp_path / ".idr/prod/admin.token").read_text().strip()
        with httpx.Client(base_url=url, headers=build_bearer_header(token), trust_env=False) as reader:
            [ana] = reader.get("/v1/profiles/email:ana@example.com").json()["profiles"]
        server.terminate()
        log = server.stderr.read()

    assert not errors
    assert sorted(map(len, directory.read_profiles())) == [1, 5]
    assert (ana["golden_record"]["first_name"], ana["golden_record"]["last_name"]) == ("Ana", "Silva")
    assert directory.read_table("revenue")["revenue"].to_list() == [42.5]
    assert "admin.token" in log and not any(secret in log for secret in ("example.com", token, WRITE_KEY))


def test_collector_keeps_acknowledged_events_after_sigkill(tmp_path):
    directory, acknowledged, is_under_load = ProjectDirectory(tmp_path, {}, {}), [], threading.Event()

    def post_until_disconnected(url, sender):
        with httpx.Client(base_url=url, trust_env=False, timeout=30) as client:
            for number in count():
                ids = [f"{sender}-{number}-{message_id}" for message_id in range(20)]
                try:
                    response = send_batch(
                        client, *({"messageId": message_id, "userId": f"u{number}"} for message_id in ids)
                    )
                except httpx.TransportError:
                    return
                assert response.status_code == 200
                acknowledged.extend(ids)
                if len(acknowledged) > 2_000:
                    is_under_load.set()

    with ThreadPoolExecutor(4) as pool, start_server(tmp_path) as (server, url):
        senders = [pool.submit(post_until_disconnected, url, sender) for sender in range(4)]
        assert is_under_load.wait(60)
        server.kill()
    assert [sender.exception() for sender in senders] == [None] * 4
    directory.run_pipeline()
    assert {f"collector/{message_id}" for message_id in acknowledged} <= set(directory.read_keyring())


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_api_docs_work_without_external_requests(tmp_path):
    ProjectDirectory(tmp_path, {}, {})
    with start_server(tmp_path) as (_, url), sync_playwright() as playwright:
        page, external_urls = (
            playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(),
            [],
        )

        def abort_request(route):
            external_urls.append(route.request.url)
            route.abort()

        page.route(lambda request_url: not request_url.startswith(f"{url}/"), abort_request)
        page.goto(f"{url}/docs")
        page.get_by_role("button", name="Authorize").click()
        page.locator(".auth-container input").fill(TOKEN)
        page.get_by_role("button", name="Apply credentials").click()
        page.locator(".auth-container").get_by_role("button", name="Close").click()
        page.locator(".opblock-get [data-path='/v1/registry/senders']").click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_role("button", name="Execute").click()
        assert page.locator(".live-responses-table tbody .response-col_status").inner_text() == "200"
    assert external_urls == []


@pytest.mark.slow
def test_collector_event_triggers_sensor_of_running_daemon(tmp_path):
    with (
        run_dev_server(ProjectDirectory(tmp_path, {}, {})),
        start_server(tmp_path) as (_, url),
        httpx.Client(base_url=url, headers=build_bearer_header(), trust_env=False, timeout=60) as client,
    ):
        for user in ("u1", "u2"):
            send_batch(client, {"type": "identify", "userId": user})
            wait_until(lambda user=user: client.get(f"/v1/profiles/user_id:{user}").is_success)
