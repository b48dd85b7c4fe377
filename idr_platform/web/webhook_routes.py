"""Receives signed webhook deliveries from vendors."""

import base64
import hashlib
import hmac
import os
from typing import Any

from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers

from idr_platform.core.webhook_signatures import has_valid_signature, parse_signing_keys
from idr_platform.errors import IdrError
from idr_platform.operations.payload_intake import PayloadReceipt, receive_payload
from idr_platform.settings.server import Webhook
from idr_platform.web.authentication import get_site
from idr_platform.web.errors import logger
from idr_platform.web.request_body import describe_body, parse_json_object


class ReceiptResponse(BaseModel):
    record_id: str | None
    entity_id: str | None
    reason: str | None


RECEIPT_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"description": "Stored, under `entity_id` if the source has look-ups.", "model": ReceiptResponse},
    202: {"description": "Stored in quarantine, for `reason`.", "model": ReceiptResponse},
}
router = APIRouter(tags=["webhooks"])


@router.post("/v1/webhooks/{source}", responses=RECEIPT_RESPONSES, openapi_extra=describe_body({}))
async def receive_webhook(request: Request, source: str, brand: str | None = None) -> JSONResponse:
    """Store a delivery. The signature is the only credential. Pass `brand` if brands share a secret."""
    candidates = [
        project
        for project in get_site(request).projects.values()
        if source in project.settings.server.webhooks and brand in (None, project.brand)
    ]
    if not candidates:
        raise HTTPException(404, "No such source is under `server.webhooks`.")
    body = await request.body()
    try:
        verified = [
            project
            for project in candidates
            if _is_authentic_delivery(project.settings.server.webhooks[source], request.headers, body)
        ]
    except IdrError as error:
        logger.error("Webhook %s: %s", source, error)
        raise HTTPException(
            503, "This webhook's secret is not set up. The server log has the details."
        ) from None
    if not verified:
        raise HTTPException(401, "The signature is missing, invalid or expired.")
    if len(verified) > 1:
        raise HTTPException(400, "Several brands share this secret. Choose one with ?brand=NAME.")
    [project] = verified
    webhook = project.settings.server.webhooks[source]
    payload = parse_json_object(body) | webhook.add
    if webhook.signature == "standard":
        message_id = request.headers["webhook-id"]
        payload.setdefault("webhook_id", message_id)
    else:
        message_id = hashlib.sha256(body).hexdigest()
    get_site(request).require_journal(project)
    receipt = await run_in_threadpool(receive_payload, project, source, message_id, payload)
    return build_receipt_response(receipt)


def build_receipt_response(receipt: PayloadReceipt) -> JSONResponse:
    """Return `receipt` with status 200, or 202 if the record is in quarantine."""
    return JSONResponse(receipt._asdict(), 202 if receipt.reason else 200)


def read_secret(webhook: Webhook) -> str:
    """Read the signing secret from the environment. Raise IdrError if it is missing or malformed."""
    secret = os.environ.get(webhook.secret_env, "").strip()
    if not secret:
        raise IdrError(f"The environment variable {webhook.secret_env} is not set.")
    if webhook.signature == "standard":
        parse_signing_keys(secret)
    return secret


def _is_authentic_delivery(webhook: Webhook, headers: Headers, body: bytes) -> bool:
    secret = read_secret(webhook)
    if webhook.signature == "standard":
        return has_valid_signature(secret, headers, body)
    actual = headers.get("signature", "").encode()
    expected_signatures = (
        base64.b64encode(hmac.digest(key.encode(), body, "sha1")) for key in secret.split()
    )
    return any(hmac.compare_digest(expected, actual) for expected in expected_signatures)
