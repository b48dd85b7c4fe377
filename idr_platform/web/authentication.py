"""Authenticates callers and authorises them for a role and a brand.

An API route declares a parameter of type `ReadAccess` or `DecideAccess`.
"""

import base64
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Query, Request
from fastapi.security import HTTPBearer

from idr_platform.settings import Project
from idr_platform.store.token_file import Caller, Role
from idr_platform.web.site import Site
from idr_platform.web.throttle import LOCKOUT_SECONDS

BEARER = HTTPBearer(auto_error=False, description="From IDR_TOKEN or `idr token create`.")


@dataclass(frozen=True)
class Access:
    """An authorised caller and the brand that the request is for."""

    project: Project
    caller: Caller


def get_site(request: Request) -> Site:
    return request.app.state.site


def get_request_secret(request: Request) -> str:
    """Return the bearer token, or the Basic user name that Segment clients send. Empty if there is none."""
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return credentials.strip() if scheme.lower() == "bearer" else ""
    try:
        return base64.b64decode(credentials).decode().partition(":")[0]
    except ValueError:
        return ""


def verify_token(request: Request, secret: str) -> Caller | None:
    """Return the caller that `secret` identifies. For an unknown `secret`, count a failure and return None.

    Raises HTTPException 429 while the client address is throttled. Stored tokens are accepted even then:
    they have 256 random bits and cannot be brute-forced, and other clients may share the address.
    """
    if not secret:
        return None
    tokens, throttle = get_site(request).tokens, request.app.state.throttle
    host = request.client.host if request.client else ""
    if throttle.is_throttled(host):
        if caller := tokens.find_stored_caller(secret):
            return caller
        message = f"Too many failed attempts from this address. Try again in {LOCKOUT_SECONDS} seconds."
        raise HTTPException(429, message, {"Retry-After": str(LOCKOUT_SECONDS)})
    caller = tokens.find_caller(secret)
    if caller is None:
        throttle.record_failure(host)
    return caller


def authenticate_caller(request: Request, role: Role) -> Caller:
    """Return the caller that the Authorization header identifies.

    Raises HTTPException: 401 for a missing or unknown token, 403 without `role`, 429 if throttled.
    """
    caller = verify_token(request, get_request_secret(request))
    if caller is None:
        message = "Send a valid token as `Authorization: Bearer TOKEN`. A write key is not a token."
        raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
    request.state.is_authenticated = True
    require_role(caller, role)
    return caller


def require_role(caller: Caller, role: Role) -> None:
    """Raise HTTPException 403 unless `caller` has `role`."""
    if not caller.has_role(role):
        raise HTTPException(403, f"This needs the role `{role}`, and the token has `{caller.role}`.")


def authorise_brand(site: Site, caller: Caller, brand: str | None) -> Access:
    """Return access to `brand`, which may be None if `caller` can access only one brand.

    Raises HTTPException: 400 if `brand` is required, 403 if `caller` cannot access it.
    """
    accessible = {name: project for name, project in site.projects.items() if caller.can_access_brand(name)}
    if brand is None and len(accessible) > 1:
        raise HTTPException(400, f"Choose a brand with ?brand=NAME: {', '.join(accessible)}.")
    project = accessible.get(next(iter(accessible), "") if brand is None else brand)
    if project is None:
        raise HTTPException(403, "The token is not for that brand.")
    site.require_journal(project)
    return Access(project, caller)


def _build_access_dependency(role: Role) -> Callable[..., Awaitable[Access]]:
    async def authorise_request(
        request: Request,
        _: Annotated[object, Depends(BEARER)],
        brand: Annotated[str | None, Query(description="Required if the token covers several.")] = None,
    ) -> Access:
        return authorise_brand(get_site(request), authenticate_caller(request, role), brand)

    return authorise_request


ReadAccess = Annotated[Access, Depends(_build_access_dependency(Role.READ))]
DecideAccess = Annotated[Access, Depends(_build_access_dependency(Role.DECIDE))]
