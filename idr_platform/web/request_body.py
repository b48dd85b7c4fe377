"""Reads request bodies and enforces the size and nesting limits before any route runs."""

import json
import math
import zlib
from typing import Any

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from idr_platform.core.json_depth import exceeds_json_depth
from idr_platform.web.errors import build_error_response

MAX_BODY_BYTES = 4 * 2**20  # the largest batch of a RudderStack client; Segment clients stop at 500 KB
MAX_DEPTH = 32
_TOO_LARGE = f"The body is larger than the limit of {MAX_BODY_BYTES:,} bytes"
_WHITESPACE_AND_BOM = b" \t\r\n\xef\xbb\xbf"
_GZIP_WINDOW_BITS = zlib.MAX_WBITS | 16


class BodyLimitMiddleware:
    """Passes the decompressed body to the application, or rejects a request that exceeds a limit."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] in ("GET", "HEAD", "OPTIONS"):
            return await self.app(scope, receive, send)
        try:
            body = await _read_body(Request(scope, receive))
        except HTTPException as error:
            return await build_error_response(error.status_code, error.detail)(scope, receive, send)
        except ClientDisconnect:
            return None
        if scope["path"].startswith("/v1/"):
            # `curl -d` sends a form content type. These routes ignore cookies, so this opens no CSRF hole.
            MutableHeaders(scope=scope)["content-type"] = "application/json"
        buffered: list[Message] = [{"type": "http.request", "body": body}]

        async def replay_body() -> Message:
            return buffered.pop() if buffered else await receive()

        await self.app(scope, replay_body, send)


async def _read_body(request: Request) -> bytes:
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise HTTPException(413, f"{_TOO_LARGE}.")
    encoded = bytearray()
    async for chunk in request.stream():
        encoded += chunk
        if len(encoded) > MAX_BODY_BYTES:
            raise HTTPException(413, f"{_TOO_LARGE}.")
    body = _decompress_body(bytes(encoded), request.headers)
    is_json_container = body.lstrip(_WHITESPACE_AND_BOM).startswith((b"{", b"["))
    if is_json_container and exceeds_json_depth(body, MAX_DEPTH):
        raise HTTPException(400, f"The body is nested deeper than the limit of {MAX_DEPTH} levels.")
    return body


def _decompress_body(encoded: bytes, headers: Headers) -> bytes:
    encoding = headers.get("content-encoding", "identity").lower()
    if encoding == "identity":
        return encoded
    if encoding != "gzip":
        raise HTTPException(415, "The only supported Content-Encoding is gzip.")
    decompressor = zlib.decompressobj(_GZIP_WINDOW_BITS)
    try:
        body = decompressor.decompress(encoded, MAX_BODY_BYTES + 1)
    except zlib.error:
        raise HTTPException(400, "The body is not valid gzip.") from None
    if len(body) > MAX_BODY_BYTES:
        raise HTTPException(413, f"{_TOO_LARGE} after decompression.")
    if not decompressor.eof or decompressor.unused_data:
        raise HTTPException(400, "The body is not exactly one complete gzip stream.")
    return body


def describe_body(example: dict[str, Any]) -> dict[str, Any]:
    """Return the OpenAPI `requestBody` entry for a route that parses its own body."""
    content = {"application/json": {"schema": {"type": "object"}, "example": example}}
    return {"requestBody": {"required": True, "content": content}}


def parse_json_object(body: bytes) -> dict[str, Any]:
    """Parse `body` as a JSON object, or raise HTTPException 400.

    NaN and infinities become null: Python clients send them, and rejecting one would lose its whole batch.
    """
    try:
        document = json.loads(
            body.decode("utf-8-sig"), parse_float=_parse_finite_float, parse_constant=_parse_finite_float
        )
    except ValueError:
        raise HTTPException(400, "The body is not valid JSON in UTF-8.") from None
    if not isinstance(document, dict):
        raise HTTPException(400, "The body must be a JSON object.")
    return document


def _parse_finite_float(text: str) -> float | None:
    return number if math.isfinite(number := float(text)) else None
