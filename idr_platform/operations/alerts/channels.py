"""Sends an alert through one channel. The errors raised here contain no URL and no secret."""

import html
import smtplib
import ssl
from dataclasses import asdict
from email.message import EmailMessage
from email.utils import formatdate

from idr_platform.core.http_client import (
    DeliveryError,
    PermanentDeliveryError,
    RetryingClient,
    RetryPolicy,
    read_secret,
)
from idr_platform.operations.alerts.alert import Alert
from idr_platform.settings.operations import Alerts, Email, Slack, Webhook

# Short, because a run blocks while its alert is sent. An undelivered alert is retried later.
RETRY_POLICY = RetryPolicy(max_attempts=3, timeout=10, max_backoff=5)


def send_alert(settings: Alerts, channel: str, alert: Alert, message_id: str) -> None:
    """Send `alert` through `channel`. Pass the same `message_id` on a retry, so receivers can deduplicate."""
    match getattr(settings, channel):
        case Slack() as slack:
            _post_to_slack(slack, alert)
        case Webhook() as webhook:
            payload = {"type": f"idr.{alert.kind}", "text": alert.text, "data": asdict(alert)}
            with RetryingClient(RETRY_POLICY) as client:
                client.post_webhook(webhook.url, read_secret(webhook.secret_env), payload, message_id)
        case Email() as email:
            _send_email(email, alert, message_id)


def _post_to_slack(slack: Slack, alert: Alert) -> None:
    # Slack would interpret an unescaped name such as <!channel> as a command.
    payload = {"text": html.escape(alert.text, quote=False)}
    with RetryingClient(RETRY_POLICY) as client:
        response = client.send_with_retries("POST", read_secret(slack.url_env), json=payload)
    if not response.is_success:
        raise PermanentDeliveryError(f"Slack returned HTTP {response.status_code}.")


def _send_email(email: Email, alert: Alert, message_id: str) -> None:
    if email.user and email.security == "none":
        raise PermanentDeliveryError(
            "`alerts.email.security` is `none`, and a password is never sent unencrypted. "
            "Set it to `starttls` or `tls`."
        )
    message = EmailMessage()
    message["From"] = email.sender
    message["To"] = ", ".join(email.to)
    message["Subject"] = alert.subject
    message["Date"] = formatdate()
    message["Message-ID"] = f"<{message_id}@{email.sender.partition('@')[2]}>"
    message.set_content(alert.text)
    try:
        with _connect_smtp(email) as server:
            if email.security == "starttls":
                server.starttls(context=ssl.create_default_context())
            if email.user:
                server.login(email.user, read_secret(email.password_env))
            server.send_message(message)
    except OSError as error:
        raise DeliveryError(f"The SMTP server did not accept the message ({type(error).__name__}).") from None


def _connect_smtp(email: Email) -> smtplib.SMTP:
    if email.security == "tls":
        return smtplib.SMTP_SSL(
            email.host, email.port, timeout=RETRY_POLICY.timeout, context=ssl.create_default_context()
        )
    return smtplib.SMTP(email.host, email.port, timeout=RETRY_POLICY.timeout)
