import email
import json
import socket

import pytest
from aiosmtpd.controller import Controller

from idr_platform.core.webhook_signatures import has_valid_signature
from idr_platform.errors import IdrError
from idr_platform.operations.alerts import incidents
from idr_platform.pipeline.gate.evaluation import HeldError
from idr_platform_tests.shop_project import (
    GUARDS_DISABLED,
    SECRET,
    MockAlertServer,
    build_shared_device_csv,
    build_visits_csv,
    create_shop,
    list_run_statuses,
)


@pytest.fixture
def alert_server(monkeypatch):
    with MockAlertServer() as server:
        monkeypatch.setenv("IDR_ALERT_SECRET", SECRET)
        monkeypatch.setenv("IDR_SLACK_URL", f"{server.url}/slack")
        yield server


@pytest.fixture
def shop(tmp_path, alert_server):
    shop = create_shop(tmp_path, alerts={"webhook": {"url": alert_server.url}}, **GUARDS_DISABLED)
    shop.run_pipeline()
    return shop


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@pytest.fixture
def mail_server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    server = Controller(Mailbox(), "127.0.0.1", port, server_hostname="localhost")
    server.start()
    yield server
    server.stop()


def build_email_settings(server, **overrides):
    return {
        "host": "127.0.0.1",
        "port": server.port,
        "sender": "idr@shop.test",
        "to": ["ops@shop.test"],
        **overrides,
    }


def run_until_held(shop, files):
    with pytest.raises(HeldError):
        shop.write_files(files).run_pipeline()


def test_alert_reaches_each_channel_once_without_personal_values(tmp_path, alert_server, mail_server):
    alerts = {
        "webhook": {"url": alert_server.url},
        "slack": {},
        "email": build_email_settings(mail_server, security="none"),
    }
    shop = create_shop(tmp_path, alerts=alerts, **GUARDS_DISABLED)
    shop.run_pipeline()
    run_until_held(shop, {"web/till.csv": build_shared_device_csv()})
    run_until_held(shop, {"web/later.csv": build_visits_csv([99])})

    (slack_path, _, slack), (_, headers, webhook_body) = alert_server.posts
    (mail,) = mail_server.handler
    assert slack_path == "/slack" and mail["To"] == "ops@shop.test"
    assert has_valid_signature(SECRET, headers, webhook_body)
    for text in (json.loads(slack)["text"], json.loads(webhook_body)["text"], mail.get_content()):
        assert "from 1 to 60" in text and "Likely cause" in text and "`idr approve`" in text
        assert "till-4" not in text and "fernhill" not in text


def test_email_alert_requires_encryption_by_default(tmp_path, mail_server):
    shop = create_shop(tmp_path, alerts={"email": build_email_settings(mail_server)}, **GUARDS_DISABLED)
    shop.run_pipeline()
    run_until_held(shop, {"web/till.csv": build_shared_device_csv()})
    assert mail_server.handler == []


def test_reopened_incident_alerts_again(shop, alert_server):
    run_until_held(shop, {"web/till.csv": build_shared_device_csv()})
    (shop.path / "web/till.csv").unlink()
    shop.run_pipeline()
    run_until_held(shop, {"web/till.csv": build_shared_device_csv()})
    assert alert_server.kinds == ["idr.held", "idr.held"]


def test_undelivered_alert_is_retried(shop, alert_server, monkeypatch):
    monkeypatch.setattr(incidents, "RETRY_SECONDS", 0)
    alert_server.status = 403
    run_until_held(shop, {"web/till.csv": build_shared_device_csv()})
    alert_server.status = 200
    shop.run_cli("run", code=3)
    shop.run_cli("run", code=3)
    assert alert_server.kinds == ["idr.held"]


def test_repeated_failure_is_recorded_each_time_and_alerts_once(shop, alert_server):
    shop.write_files({"web/odd.csv": "id,other\n1,2\n"})
    for _ in range(2):
        with pytest.raises(IdrError):
            shop.run_pipeline()
    assert alert_server.kinds == ["idr.failed"]
    assert list_run_statuses(shop) == ["published", "failed", "failed"]


def test_idle_run_reports_stale_source(shop, alert_server):
    for _ in range(2):
        shop.run_cli("run", "--set", "gate.fresh_hours.web=0.0000001")
    assert alert_server.kinds == ["idr.warning"]
    shop.run_cli("run")
    assert incidents.read_open_incidents(shop.project.directory) == {}
