"""Signs and verifies Standard Webhooks messages, with support for secret rotation.

A secret is `whsec_` followed by a base64 key. Several secrets may be given, separated by spaces.
"""

import base64
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

from standardwebhooks import Webhook, WebhookVerificationError

from idr_platform.errors import IdrError

MIN_KEY_BYTES, MAX_KEY_BYTES = 24, 64


def sign_webhook(secret: str, message_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    """Return the headers that authenticate `body`, with one signature per key in `secret`.

    `timestamp` is in Unix seconds.
    """
    time = datetime.fromtimestamp(timestamp, UTC)
    signatures = (Webhook(key).sign(message_id, time, body) for key in parse_signing_keys(secret))
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": " ".join(signatures),
    }


def has_valid_signature(secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    """Return whether any key in `secret` signed `body` within five minutes of the current time."""
    for key in parse_signing_keys(secret):
        with suppress(WebhookVerificationError):
            Webhook(key).verify(body, dict(headers), json_parse=False)
            return True
    return False


def parse_signing_keys(secret: str) -> list[bytes]:
    """Decode the keys in `secret`. Raises IdrError if there is none, or one is malformed or too weak."""
    # standardwebhooks accepts a key of any length and ignores invalid base64 characters.
    try:
        keys = [base64.b64decode(part.removeprefix("whsec_"), validate=True) for part in secret.split()]
    except ValueError:
        keys = []
    if not keys or not all(MIN_KEY_BYTES <= len(key) <= MAX_KEY_BYTES for key in keys):
        raise IdrError(
            f"A webhook secret is `whsec_` followed by {MIN_KEY_BYTES} to {MAX_KEY_BYTES} random bytes in "
            "base64. Generate one with: echo whsec_$(openssl rand -base64 32)"
        )
    return keys
