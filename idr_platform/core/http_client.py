"""The HTTP client for destinations and alerts, with retries and signed webhooks.

Errors never include a URL, header or body, because each may contain a secret or a personal value.
"""

import json
import logging
import os
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import httpx
import tenacity

from idr_platform.core.webhook_signatures import sign_webhook
from idr_platform.errors import IdrError

# httpx logs every URL at INFO level. A Slack URL is a secret, and a Klaviyo look-up contains emails.
logging.getLogger("httpx").setLevel(logging.WARNING)

RETRYABLE_STATUSES = frozenset({408, 429, 500, 502, 503, 504, 524})

# Returns None if a response is final, and otherwise the minimum delay in seconds before a retry.
type RetryDelayFunction = Callable[[httpx.Response], float | None]


class DeliveryError(IdrError):
    """The server did not accept the request. A later attempt may succeed."""


class PermanentDeliveryError(DeliveryError):
    """The request will keep failing until a credential or a setting is fixed."""


@dataclass(frozen=True)
class RetryPolicy:
    """Limits for one request, in seconds. A `Retry-After` above `max_backoff` ends the retries."""

    max_attempts: int = 5
    timeout: float = 30
    initial_backoff: float = 0.5
    max_backoff: float = 60


def read_secret(variable: str) -> str:
    """Return the secret in the environment variable `variable`.

    Raises PermanentDeliveryError if it is unset, or is not printable ASCII.
    """
    secret = os.environ.get(variable, "").strip()
    if not secret:
        raise PermanentDeliveryError(f"The environment variable {variable} is not set.")
    if not (secret.isascii() and secret.isprintable()):
        raise PermanentDeliveryError(
            f"The environment variable {variable} contains a non-ASCII or control character."
        )
    return secret


def get_retry_delay(response: httpx.Response) -> float | None:
    """Return the `Retry-After` seconds (0 if absent) for a retryable status, and None for any other."""
    if response.status_code not in RETRYABLE_STATUSES:
        return None
    retry_after = response.headers.get("Retry-After", "")
    return float(retry_after) if retry_after.isdecimal() else 0


class _RetryableError(Exception):
    def __init__(self, cause: str, delay: float = 0) -> None:
        super().__init__(cause)
        self.delay = delay


class RetryingClient(httpx.Client):
    """An HTTP client that retries. Use it as a context manager."""

    def __init__(self, retry_policy: RetryPolicy | None = None) -> None:
        self.retry_policy = retry_policy or RetryPolicy()
        # Failed attempts that the server may nevertheless have applied.
        self.ambiguous_attempt_count = 0
        super().__init__(timeout=self.retry_policy.timeout, headers={"User-Agent": "idr-platform"})

    def send_with_retries(
        self, method: str, url: str, *, delay: RetryDelayFunction = get_retry_delay, **request: Any
    ) -> httpx.Response:
        """Send a request and return the first response that `delay` considers final, whatever its status.

        Raises DeliveryError when the retry policy is exhausted.
        """
        backoff = tenacity.wait_exponential(
            self.retry_policy.initial_backoff, max=self.retry_policy.max_backoff
        )

        def get_requested_delay(state: Any) -> float:
            return state.outcome.exception().delay

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_RetryableError),
            wait=lambda state: max(get_requested_delay(state), backoff(state)),
            stop=lambda state: (
                state.attempt_number >= self.retry_policy.max_attempts
                or get_requested_delay(state) > self.retry_policy.max_backoff
            ),
            reraise=True,
        )
        try:
            return retrying(self._send_once, method, url, delay, request)
        except _RetryableError as error:
            detail = f" with a retry delay of {error.delay:.0f} s" if error.delay else ""
            raise DeliveryError(f"The server {error}{detail}.") from None

    def post_webhook(self, url: str, secret: str, payload: Any, message_id: str | None = None) -> None:
        """Post `payload` as a signed Standard Webhook. Retries keep `message_id` and get a new timestamp.

        Raises PermanentDeliveryError if the final status is not 2xx.
        """
        body = json.dumps(payload, ensure_ascii=False, separators=(",", ":")).encode()
        webhook_id = message_id or f"msg_{uuid.uuid4().hex}"

        def add_signature(request: httpx.Request) -> httpx.Request:
            request.headers.update(sign_webhook(secret, webhook_id, int(time.time()), body))
            return request

        response = self.send_with_retries(
            "POST", url, content=body, headers={"Content-Type": "application/json"}, auth=add_signature
        )
        if not response.is_success:
            raise PermanentDeliveryError(f"The endpoint answered HTTP {response.status_code}.")

    def _send_once(
        self, method: str, url: str, delay: RetryDelayFunction, request: dict[str, Any]
    ) -> httpx.Response:
        try:
            response = self.request(method, url, **request)
        except httpx.InvalidURL:
            raise PermanentDeliveryError("The destination URL is not valid.") from None
        except httpx.ConnectError, httpx.ConnectTimeout:
            raise _RetryableError("could not be reached") from None
        except httpx.RequestError as error:
            self.ambiguous_attempt_count += 1
            raise _RetryableError(f"did not respond ({type(error).__name__})") from None
        self.ambiguous_attempt_count += response.is_server_error
        if (seconds := delay(response)) is not None:
            raise _RetryableError(f"answered HTTP {response.status_code}", seconds)
        return response
