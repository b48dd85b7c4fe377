"""The token API, through which an admin manages the tokens of its own brands."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request
from pydantic import BaseModel, ConfigDict, Field

from idr_platform.store.token_file import Caller, Role
from idr_platform.web.authentication import BEARER, authenticate_caller, get_site

router = APIRouter(prefix="/v1/tokens", tags=["tokens"], dependencies=[Depends(BEARER)])


class NewToken(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str = Field(description="Recorded as the author of decisions made with the token.")
    role: Role = Role.READ
    brands: list[str] = Field([], description="Default: the brands of the calling token.")


async def _authenticate_admin(request: Request) -> Caller:
    return authenticate_caller(request, Role.ADMIN)


AdminCaller = Annotated[Caller, Depends(_authenticate_admin)]


@router.get("")
def list_tokens(request: Request, admin: AdminCaller) -> list[Caller]:
    """List the stored tokens that the caller can manage."""
    callers = get_site(request).tokens.list_callers()
    return [caller for caller in callers if _can_manage_brands(admin, caller.brands)]


@router.post("", status_code=201)
def create_token(request: Request, admin: AdminCaller, body: NewToken) -> dict[str, str]:
    """Create a token. Its value appears only in this response."""
    site, brands = get_site(request), tuple(body.brands) or admin.brands
    if not _can_manage_brands(admin, brands) or set(body.brands) - set(site.projects):
        raise HTTPException(403, "The token is not for that brand.")
    return {"name": body.name, "token": site.tokens.create_token(body.name, body.role, brands)}


@router.delete("/{name}", status_code=204)
def revoke_token(request: Request, admin: AdminCaller, name: str) -> None:
    """Revoke a stored token, which also ends its explorer sessions."""
    if name not in (caller.name for caller in list_tokens(request, admin)):
        raise HTTPException(404, "No stored token has that name.")
    get_site(request).tokens.revoke_token(name)


def _can_manage_brands(admin: Caller, brands: tuple[str, ...]) -> bool:
    """Return whether `admin` can access all of `brands`. An empty tuple means every brand."""
    return not admin.brands or (bool(brands) and all(map(admin.can_access_brand, brands)))
