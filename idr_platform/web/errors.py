"""Converts exceptions to error responses of one format, and logs them without personal values."""

import logging
import traceback
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from idr_platform.errors import IdrError
from idr_platform.store.errors import DamagedStoreError, StaleSnapshotError

MAX_REPORTED_ERRORS = 5
logger = logging.getLogger("idr_platform")


class ErrorDetail(BaseModel):
    code: str
    message: str


class ErrorResponse(ErrorDetail):
    error: ErrorDetail


ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorResponse, "description": "The request was rejected."},
    503: {"model": ErrorResponse, "description": "The store is missing or damaged."},
}


def build_error_response(status: int, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    """Build a response with `code` and `message` both at the top level and under `error`.

    Segment's tracking clients read the first form, and clients of its Profile API read the second.
    """
    error = {"code": HTTPStatus(status).name.lower(), "message": message}
    return JSONResponse(error | {"error": error}, status, headers)


def log_exception(error: BaseException) -> None:
    """Log the message of an IdrError, and only the type and traceback of any other exception.

    A library's exception message may quote its input, which may be personal data.
    """
    if isinstance(error, IdrError):
        logger.error("%s", error)
        return
    frames = "".join(traceback.format_tb(error.__traceback__))
    cause = getattr(error, "sqlite_errorname", None) or getattr(error, "strerror", None) or ""
    logger.error("%s %s\n%s", type(error).__name__, cause, frames)


def add_error_handlers(app: FastAPI) -> None:
    """Register the handlers that turn every exception of an API route into an ErrorResponse."""

    @app.exception_handler(HTTPException)
    async def handle_http_exception(_: Request, error: HTTPException) -> JSONResponse:
        return build_error_response(error.status_code, error.detail, error.headers)

    @app.exception_handler(IdrError)
    async def handle_input_error(_: Request, error: IdrError) -> JSONResponse:
        return build_error_response(400, str(error))

    @app.exception_handler(DamagedStoreError)
    async def handle_store_error(request: Request, error: DamagedStoreError) -> JSONResponse:
        # Tracking clients and webhook senders retry after a 503, but discard their payload after a 400.
        return build_error_response(503, report_store_error(request, error))

    @app.exception_handler(StaleSnapshotError)
    async def handle_stale_snapshot(_: Request, error: StaleSnapshotError) -> JSONResponse:
        return build_error_response(503, str(error), {"Retry-After": "1"})

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> JSONResponse:
        details = error.errors()[:MAX_REPORTED_ERRORS]
        if details[0]["type"] == "json_invalid":
            return build_error_response(400, "The body is not valid JSON.")
        message = "; ".join(f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}" for detail in details)
        # A key of the body may contain a lone surrogate, which UTF-8 cannot encode.
        return build_error_response(422, ascii(message)[1:-1])

    app.add_middleware(_UnhandledErrorMiddleware)


def report_store_error(request: Request, error: DamagedStoreError) -> str:
    """Log `error` and return the message for the client.

    The error names paths on the server, so only a caller with a valid token receives its text.
    """
    log_exception(error)
    if getattr(request.state, "is_authenticated", False):
        return str(error)
    return "The store is missing or damaged. The server log has the details."


class _UnhandledErrorMiddleware:
    """Responds with 500 to an unhandled exception. Starlette would re-raise it, and uvicorn log its text."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self.app(scope, receive, send)
        except Exception as error:
            if scope["type"] != "http":
                raise
            log_exception(error)
            response = build_error_response(500, "The request failed. The server log has the traceback.")
            await response(scope, receive, send)
