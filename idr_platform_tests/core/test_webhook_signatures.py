import base64
import hmac
import time

import pytest

from idr_platform.core.webhook_signatures import has_valid_signature, sign_webhook
from idr_platform.errors import IdrError

SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
OTHER_SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()
BODY = b'{"test": 2432232314}'


def sign_with_age(secret, age_seconds=0):
    return sign_webhook(secret, "msg_1", int(time.time()) - age_seconds, BODY)


def test_sign_webhook_matches_standard_webhooks_test_vector():
    headers = sign_webhook(SECRET, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, BODY)
    assert headers["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


@pytest.mark.parametrize("body", [BODY, b"", b"name=Zo\xeb"])
@pytest.mark.parametrize("prefix", ["whsec_", ""])
def test_has_valid_signature_accepts_independent_hmac_of_any_body(prefix, body):
    key, timestamp = bytes(range(64)), str(int(time.time()))
    digest = hmac.digest(key, f"a.b.{timestamp}.".encode() + body, "sha256")
    headers = {
        "webhook-id": "a.b",
        "webhook-timestamp": timestamp,
        "webhook-signature": f"v2,unknown v1,{base64.b64encode(digest).decode()}",
    }
    assert has_valid_signature(prefix + base64.b64encode(key).decode(), headers, body)


def test_has_valid_signature_supports_rotation_on_either_side():
    both = f"{SECRET} {OTHER_SECRET}"
    assert has_valid_signature(OTHER_SECRET, sign_with_age(both), BODY)
    assert has_valid_signature(both, sign_with_age(OTHER_SECRET), BODY)


@pytest.mark.parametrize(
    ("age_seconds", "expected"), [(280, True), (-280, True), (301, False), (-320, False)]
)
def test_has_valid_signature_allows_five_minutes_of_clock_skew(age_seconds, expected):
    assert has_valid_signature(SECRET, sign_with_age(SECRET, age_seconds), BODY) is expected


def test_has_valid_signature_rejects_modified_or_malformed_message():
    headers = sign_with_age(SECRET)
    assert not has_valid_signature(SECRET, headers, BODY + b" ")
    assert not has_valid_signature(OTHER_SECRET, headers, BODY)
    assert not has_valid_signature(SECRET, {}, BODY)
    for name, value in (
        ("webhook-id", "msg_2"),
        ("webhook-timestamp", "soon"),
        ("webhook-timestamp", "nan"),
        ("webhook-timestamp", "9" * 400),
        ("webhook-signature", "v1,é"),
        ("webhook-signature", "v1"),
    ):
        assert not has_valid_signature(SECRET, headers | {name: value}, BODY)


@pytest.mark.parametrize("secret", ["", "hunter2", "whsec_c2hvcnQ="])
def test_sign_webhook_rejects_weak_secret(secret):
    with pytest.raises(IdrError, match="24 to 64"):
        sign_with_age(secret)
