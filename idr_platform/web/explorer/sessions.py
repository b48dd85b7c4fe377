"""Browser sessions, and the checks against cross-site requests and open redirects."""

import secrets

from cachetools import TTLCache
from fastapi import Request

from idr_platform.web.tokens import compute_digest

SESSION_TTL_SECONDS = 12 * 3600
MAX_SESSION_COUNT = 10_000  # above this, the least recently used session is evicted


class SessionStore:
    """Maps session ids to tokens, in memory. Not thread-safe: use it from the event loop only.

    Browsers send a cookie to every port of its host, so it holds a random session id and never the token.
    The token is verified on each request, so revoking it ends its sessions.
    """

    def __init__(self) -> None:
        self._tokens_by_digest: TTLCache[str, str] = TTLCache(MAX_SESSION_COUNT, SESSION_TTL_SECONDS)

    def create_session(self, token: str) -> str:
        """Start a session for `token` and return the session id."""
        session_id = secrets.token_urlsafe(32)
        self._tokens_by_digest[compute_digest(session_id)] = token
        return session_id

    def get_token(self, request: Request) -> str:
        """Return the token of the request's session, or an empty string if it has no live session."""
        return self._tokens_by_digest.get(_get_session_digest(request), "")

    def delete_session(self, request: Request) -> None:
        self._tokens_by_digest.pop(_get_session_digest(request), None)


def get_cookie_name(request: Request) -> str:
    """Return a cookie name specific to the port, so that servers on one host keep separate sessions."""
    return f"idr_session_{request.url.port or 0}"


def is_same_origin(request: Request) -> bool:
    """Return whether a page of this server sent `request`.

    Browsers send Sec-Fetch-Site only over HTTPS and to loopback addresses, but Origin with every POST.
    """
    if fetch_site := request.headers.get("sec-fetch-site"):
        return fetch_site == "same-origin"
    origin = request.headers.get("origin", "")
    return origin.partition("://")[2] == request.headers.get("host")


def sanitise_redirect_target(target: str) -> str:
    """Return `target` if it is a path on this server, and "/" otherwise."""
    is_local = target.startswith("/") and not target.startswith("//") and "\\" not in target
    return target if is_local and target.isprintable() else "/"


def _get_session_digest(request: Request) -> str:
    return compute_digest(request.cookies.get(get_cookie_name(request), ""))
