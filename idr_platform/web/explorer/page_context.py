"""Per-request state of explorer pages, their parameter types, and their error handling."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any
from urllib.parse import parse_qsl, quote, urlencode

from fastapi import Depends, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute

from idr_platform.errors import IdrError
from idr_platform.settings import Project
from idr_platform.store.errors import DamagedStoreError
from idr_platform.store.journal.decisions import Decision, read_decisions
from idr_platform.store.snapshot import Manifest, Snapshot, read_manifest
from idr_platform.store.token_file import Caller, Role
from idr_platform.web.authentication import (
    authenticate_caller,
    authorise_brand,
    get_request_secret,
    get_site,
    require_role,
)
from idr_platform.web.errors import MAX_REPORTED_ERRORS, log_exception, report_store_error
from idr_platform.web.explorer.rendering import render_template
from idr_platform.web.explorer.run_launcher import LaunchState
from idr_platform.web.explorer.sessions import is_same_origin, sanitise_redirect_target
from idr_platform.web.explorer.summary_cache import SummaryCache

MAX_FIELD_LENGTH = 2_000
MAX_FIELD_COUNT = 100
SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",
    # A search URL can contain an email address or a phone number.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class NothingPublishedError(Exception):
    """The page requires a snapshot, and none is published."""


class BrandRequiredError(Exception):
    """The caller can access several `brands`, and the URL names none."""

    def __init__(self, brands: list[str]) -> None:
        super().__init__(brands)
        self.brands = brands


@dataclass
class PageContext:
    """The caller, brand and store state of one page request. Templates receive it as `context`."""

    request: Request
    project: Project
    caller: Caller
    brands: list[str]  # every brand that the caller can access

    @cached_property
    def manifest(self) -> Manifest:
        return read_manifest(self.project.directory)

    @property
    def current_snapshot(self) -> Snapshot | None:
        return self.manifest.get_snapshot(self.manifest.current)

    @property
    def snapshot(self) -> Snapshot:
        """The current snapshot. Raises NothingPublishedError if there is none."""
        if self.current_snapshot is None:
            raise NothingPublishedError
        return self.current_snapshot

    @cached_property
    def decisions(self) -> list[Decision]:
        return read_decisions(self.project.directory)

    @property
    def last_applied_decision(self) -> int:
        """The number of the last decision that the current snapshot includes."""
        return self.current_snapshot.state.last_decision if self.current_snapshot else 0

    @property
    def pending_decision_count(self) -> int:
        return sum(decision.number > self.last_applied_decision for decision in self.decisions)

    @cached_property
    def run_state(self) -> LaunchState | None:
        return self.request.app.state.run_launcher.get_state(self.project, self.manifest.current)

    @property
    def summary_cache(self) -> SummaryCache:
        return self.request.app.state.summary_cache

    @property
    def current_url(self) -> str:
        return _get_relative_url(self.request)

    def build_url(self, path: str, **parameters: Any) -> str:
        """Return `path` with the truthy `parameters`, and with the brand if the project has several."""
        parameters |= {"brand": self.project.brand} if len(self.project.brands) > 1 else {}
        query = urlencode({name: value for name, value in parameters.items() if value}, doseq=True)
        return f"{path}?{query}" if query else path

    def build_profile_url(self, profile_id: str, **parameters: Any) -> str:
        return self.build_url(f"/profiles/{quote(profile_id, safe='')}", **parameters)

    def render_page(self, template: str, status: int = 200, **variables: Any) -> HTMLResponse:
        return render_template(template, status, context=self, build_url=self.build_url, **variables)

    def build_redirect(self, path: str, **parameters: Any) -> RedirectResponse:
        return redirect_to(self.build_url(path, **parameters))


def redirect_to(target: str) -> RedirectResponse:
    """Return a 303 redirect to `target`, or to "/" if `target` is not on this server."""
    return RedirectResponse(sanitise_redirect_target(target), 303)


def _get_relative_url(request: Request) -> str:
    path, query = quote(request.scope["path"]), request.scope["query_string"].decode("latin-1")
    return f"{path}?{query}" if query else path


def _authenticate_user(request: Request) -> Caller:
    """Return the caller from the Authorization header or, without one, from the session cookie."""
    if get_request_secret(request):
        return authenticate_caller(request, Role.READ)
    # A session id cannot be brute-forced, so sessions are exempt from the throttle.
    caller = get_site(request).tokens.find_caller(request.app.state.sessions.get_token(request))
    if caller is None:
        raise HTTPException(401)
    request.state.is_authenticated = True
    return caller


def _build_context_dependency(role: Role) -> Callable[..., Coroutine[Any, Any, PageContext]]:
    async def create_context(request: Request, brand: str | None = None) -> PageContext:
        site, caller = get_site(request), _authenticate_user(request)
        brands = [name for name in site.projects if caller.can_access_brand(name)]
        if brand is None and len(brands) > 1:
            raise BrandRequiredError(brands)
        context = PageContext(request, authorise_brand(site, caller, brand).project, caller, brands)
        # Set before the role check, so that the 403 page has the navigation bar.
        request.state.page_context = context
        require_role(caller, role)
        context.summary_cache.record_access(context.project.brand)
        return context

    return create_context


class FormFields(dict[str, str]):
    """Form values by name. A missing field is an empty string."""

    def __missing__(self, name: str) -> str:
        return ""


async def _read_form(request: Request) -> FormFields:
    try:
        fields = FormFields(parse_qsl((await request.body()).decode(), max_num_fields=MAX_FIELD_COUNT))
    except ValueError:
        raise IdrError("The form cannot be read.") from None
    if any(len(value) > MAX_FIELD_LENGTH for value in fields.values()):
        raise IdrError(f"A field is longer than the limit of {MAX_FIELD_LENGTH:,} characters.")
    return fields


ReadContext = Annotated[PageContext, Depends(_build_context_dependency(Role.READ))]
DecideContext = Annotated[PageContext, Depends(_build_context_dependency(Role.DECIDE))]
AdminContext = Annotated[PageContext, Depends(_build_context_dependency(Role.ADMIN))]
Form = Annotated[FormFields, Depends(_read_form)]
TextParameter = Annotated[str, Query(max_length=MAX_FIELD_LENGTH)]
CountParameter = Annotated[int, Query(ge=0, lt=2**31)]


class PageRoute(APIRoute):
    """A route that rejects cross-origin posts, sets SECURITY_HEADERS and renders errors as HTML."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        call_endpoint = super().get_route_handler()

        async def handle_request(request: Request) -> Response:
            try:
                if request.method != "GET" and not is_same_origin(request):
                    raise HTTPException(403, "This form was sent from another site, so nothing was done.")
                response = await call_endpoint(request)
            except Exception as error:
                response = _handle_error(request, error)
            response.headers.update(SECURITY_HEADERS)
            return response

        return handle_request


def _handle_error(request: Request, error: Exception) -> Response:
    """Render the page for `error`. If the page layout cannot read the store, report that instead."""
    try:
        return _render_error(request, error)
    except DamagedStoreError as store_error:
        return _render_error(request, store_error)


def _render_error(request: Request, error: Exception) -> Response:
    context: PageContext | None = getattr(request.state, "page_context", None)
    render = context.render_page if context else render_template
    return_url = _get_relative_url(request) if request.method == "GET" else "/"
    headers = None
    match error:
        case HTTPException(status_code=401):
            return redirect_to(f"/sign-in?{urlencode({'next': return_url})}")
        case BrandRequiredError():
            url_prefix = f"{return_url}{'&' if '?' in return_url else '?'}brand="
            return render_template("brands.html", brands=error.brands, url_prefix=url_prefix)
        case NothingPublishedError():
            return render("unpublished.html")
        case HTTPException():
            status, message, headers = error.status_code, error.detail, error.headers
        case DamagedStoreError():
            # Rendered without the context, because the page layout reads the store.
            status, message, render = 503, report_store_error(request, error), render_template
        case IdrError():
            status, message = 400, str(error)
        case RequestValidationError():
            details = error.errors()[:MAX_REPORTED_ERRORS]
            status, message = 400, "; ".join(f"`{detail['loc'][-1]}`: {detail['msg']}" for detail in details)
        case _:
            log_exception(error)
            status, message, render = 500, "The page failed. The server log has the details.", render_template
    response = render("error.html", status, status_code=status, message=message)
    response.headers.update(headers or {})
    return response
