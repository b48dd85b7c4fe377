"""Counts failed authentication attempts per client address."""

import ipaddress
import time
from collections.abc import Callable

from cachetools import TTLCache

MAX_FAILURE_COUNT = 10
LOCKOUT_SECONDS = 60
MAX_TRACKED_CLIENTS = 10_000
IPV6_PREFIX_LENGTH = 64  # one subscriber usually controls every address of a /64


class FailureThrottle:
    """Throttles a client after MAX_FAILURE_COUNT failures, until LOCKOUT_SECONDS after the last of them.

    Not thread-safe: use it from the event loop only.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._failure_counts: TTLCache[str, int] = TTLCache(MAX_TRACKED_CLIENTS, LOCKOUT_SECONDS, clock)

    def is_throttled(self, host: str) -> bool:
        return self._failure_counts.get(_get_client_key(host), 0) >= MAX_FAILURE_COUNT

    def record_failure(self, host: str) -> None:
        key = _get_client_key(host)
        self._failure_counts[key] = self._failure_counts.get(key, 0) + 1


def _get_client_key(host: str) -> str:
    """Return the network prefix of an IPv6 `host`, and any other `host` unchanged."""
    if ":" not in host:
        return host
    try:
        address = ipaddress.IPv6Address(host)
    except ValueError:
        return host
    # All IPv4-mapped addresses are in one /64, so they are counted by their IPv4 address.
    return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), IPV6_PREFIX_LENGTH), strict=False))
