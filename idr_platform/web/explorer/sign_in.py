"""The sign-in and sign-out routes."""

from fastapi import APIRouter, Request, Response

from idr_platform.web.authentication import verify_token
from idr_platform.web.explorer.page_context import Form, PageRoute, redirect_to
from idr_platform.web.explorer.rendering import render_template
from idr_platform.web.explorer.sessions import get_cookie_name

router = APIRouter(route_class=PageRoute)


@router.get("/sign-in")
async def show_sign_in_form(next: str = "/") -> Response:
    """Show the form. `next` is the path to open after signing in."""
    return render_template("sign_in.html", next=next, is_token_invalid=False)


@router.post("/sign-in")
async def create_session(request: Request, form: Form) -> Response:
    """Exchange the token in the form for a session cookie."""
    token = form["token"].strip()
    if verify_token(request, token) is None:
        return render_template("sign_in.html", 401, next=form["next"], is_token_invalid=True)
    session_id = request.app.state.sessions.create_session(token)
    response = redirect_to(form["next"])
    is_secure = request.headers.get("origin", "").startswith("https:")
    # SameSite=Lax lets a link from another application open a profile. No GET route changes state.
    response.set_cookie(get_cookie_name(request), session_id, httponly=True, samesite="lax", secure=is_secure)
    return response


@router.post("/sign-out")
async def delete_session(request: Request) -> Response:
    """End the session and clear its cookie."""
    request.app.state.sessions.delete_session(request)
    response = redirect_to("/sign-in")
    response.delete_cookie(get_cookie_name(request))
    return response
