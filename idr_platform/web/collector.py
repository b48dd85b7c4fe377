"""The event collector, which implements Segment's tracking API."""

from datetime import UTC, datetime
from typing import Any

from fastapi import APIRouter, HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from idr_platform.errors import IdrError
from idr_platform.operations.payload_intake import record_payload_withdrawals
from idr_platform.settings.server import COLLECTOR_SOURCE
from idr_platform.sync.consent.payloads import select_consent_payloads
from idr_platform.web.authentication import get_request_secret, get_site
from idr_platform.web.errors import MAX_REPORTED_ERRORS
from idr_platform.web.request_body import describe_body, parse_json_object
from idr_platform.web.tracking_calls import CallType, parse_tracking_call

CALL_TYPES_BY_NAME = (
    {call_type.value: call_type for call_type in CallType}
    # Browser and mobile libraries post to the first letter of the call type.
    | {call_type.value[0]: call_type for call_type in CallType}
    | {"import": CallType.BATCH}
)
COLLECTOR_PATHS = {f"/v1/{name}" for name in CALL_TYPES_BY_NAME}
_EXAMPLES: dict[CallType, dict[str, Any]] = {
    CallType.BATCH: {"batch": [{"type": "track", "messageId": "m1", "userId": "u1", "event": "Signed In"}]},
    CallType.IDENTIFY: {"userId": "u1", "anonymousId": "a1", "traits": {"email": "ana@example.com"}},
    CallType.TRACK: {
        "userId": "u1",
        "event": "Order Completed",
        "properties": {"order_id": "o1", "total": 42},
    },
    CallType.PAGE: {"anonymousId": "a1", "name": "Home"},
    CallType.SCREEN: {"anonymousId": "a1", "name": "Cart"},
    CallType.GROUP: {"userId": "u1", "groupId": "g1"},
    CallType.ALIAS: {"userId": "u1", "previousId": "a1"},
}
router = APIRouter(tags=["collector"])


async def collect_events(request: Request) -> dict[str, bool]:
    """Store the events and respond once they are durable. Send the write key as Basic user or `writeKey`."""
    body = parse_json_object(await request.body())
    find_project = get_site(request).find_project_by_write_key
    project = find_project(get_request_secret(request)) or find_project(str(body.get("writeKey", "")))
    if project is None:
        raise HTTPException(401, "The write key is missing or unknown.")
    get_site(request).require_journal(project)
    call_type = CALL_TYPES_BY_NAME[request.scope["path"].rpartition("/")[2]]
    client_ip = request.client.host if request.client else None
    messages, errors = parse_tracking_call(body, call_type, datetime.now(UTC), client_ip)
    await request.app.state.event_writer.append_messages(project.directory, messages)
    payloads = [message.payload for message in messages]
    if consent_payloads := select_consent_payloads(payloads, project.settings.sources[COLLECTOR_SOURCE]):
        await run_in_threadpool(record_payload_withdrawals, project, COLLECTOR_SOURCE, consent_payloads)
    if errors:
        totals = f"Refused: {len(errors):,}. Stored: {len(messages):,}."
        raise IdrError(" ".join([*errors[:MAX_REPORTED_ERRORS], totals]))
    return {"success": True}


for _name, _call_type in CALL_TYPES_BY_NAME.items():
    router.add_api_route(
        f"/v1/{_name}",
        collect_events,
        methods=["POST"],
        name=_name,
        include_in_schema=_name == _call_type,
        openapi_extra=describe_body({"writeKey": "YOUR-WRITE-KEY"} | _EXAMPLES[_call_type]),
    )


class CollectorCorsMiddleware:
    """Allows cross-origin requests to the collector routes only. Write keys are public."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self.cors_app = CORSMiddleware(
            app, allow_origin_regex=".*", allow_credentials=True, allow_methods=["POST"], allow_headers=["*"]
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self.cors_app if scope.get("path") in COLLECTOR_PATHS else self.app)(scope, receive, send)
