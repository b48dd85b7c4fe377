"""Converts the body of a tracking call to events in the form that Segment stores."""

import uuid
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any, NamedTuple

from idr_platform.errors import IdrError
from idr_platform.sources.registry.payloads import to_json_line
from idr_platform.store.journal.received import Message

MAX_EVENT_COUNT = 2_500
MAX_EVENT_BYTES = 32 * 1024
MAX_MESSAGE_ID_LENGTH = 100
_SERVER_FIELD_BYTES = 512  # allowance for the timestamps, message id and IP address that the server adds
_BROWSER_LIBRARIES = ("analytics.js", "RudderLabs JavaScript SDK")


class CallType(StrEnum):
    """A method of the tracking API."""

    BATCH = "batch"
    IDENTIFY = "identify"
    TRACK = "track"
    PAGE = "page"
    SCREEN = "screen"
    GROUP = "group"
    ALIAS = "alias"


class ParsedCall(NamedTuple):
    """The valid events of a call, and one error message for each invalid event."""

    messages: list[Message]
    errors: list[str]


def parse_tracking_call(
    body: dict[str, Any], call_type: CallType, now: datetime, client_ip: str | None
) -> ParsedCall:
    """Return the events in `body`, with the batch's context, corrected timestamps and message ids.

    An invalid event is reported in `errors` and does not affect the others. Raises IdrError if the batch
    itself is invalid.
    """
    if call_type is CallType.BATCH:
        envelope, events = body, body.get("batch")
    else:
        envelope, events = {}, [body | {"type": call_type.value}]
    if not isinstance(events, list):
        raise IdrError("`batch` must be a list of events.")
    if len(events) > MAX_EVENT_COUNT:
        raise IdrError(f"The batch has more than the limit of {MAX_EVENT_COUNT:,} events.")
    batch_defaults = {key: _coerce_object(envelope.get(key)) for key in ("context", "integrations")}
    if len(to_json_line(batch_defaults)) > MAX_EVENT_BYTES:
        raise IdrError(f"The batch's context is larger than an event's limit of {MAX_EVENT_BYTES:,} bytes.")
    received_at, batch_skew = now.isoformat(), _compute_clock_skew(envelope.get("sentAt"), now)
    messages, errors = [], []
    for index, event in enumerate(events):
        if not isinstance(event, dict):
            errors.append(f"Event {index} is not a JSON object.")
            continue
        event.pop("writeKey", None)
        for key, defaults in batch_defaults.items():
            if defaults:
                event[key] = defaults | _coerce_object(event.get(key))
        skew = _compute_clock_skew(event.get("sentAt"), now) if batch_skew is None else batch_skew
        _correct_timestamp(event, skew)
        _add_client_ip(_coerce_object(event.get("context")), client_ip)
        message_id = _normalise_message_id(event.get("messageId")) or str(uuid.uuid4())
        event["messageId"], event["receivedAt"] = message_id, received_at
        payload = to_json_line(event)
        if len(message_id) > MAX_MESSAGE_ID_LENGTH:
            errors.append(f"Event {index} has a messageId of over {MAX_MESSAGE_ID_LENGTH} characters.")
        elif len(payload.encode()) > MAX_EVENT_BYTES + _SERVER_FIELD_BYTES:
            errors.append(f"Event {index} is larger than the limit of {MAX_EVENT_BYTES:,} bytes.")
        else:
            messages.append(Message(message_id, payload))
    return ParsedCall(messages, errors)


def _coerce_object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _normalise_message_id(value: Any) -> str:
    """Convert `value` to stripped text without lone surrogates. None gives an empty string."""
    return "" if value is None else str(value).strip().encode(errors="replace").decode()


def _parse_timestamp(value: Any) -> datetime | None:
    try:
        timestamp = datetime.fromisoformat(value)
    except TypeError, ValueError:
        return None
    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)


def _compute_clock_skew(sent_at: Any, now: datetime) -> timedelta | None:
    """Return how far the client's clock is behind `now`, or None if `sent_at` is not a timestamp."""
    client_time = _parse_timestamp(sent_at)
    return None if client_time is None else now - client_time


def _correct_timestamp(event: dict[str, Any], skew: timedelta | None) -> None:
    original = event.get("timestamp") or event.get("originalTimestamp")
    if skew is not None and (timestamp := _parse_timestamp(original)):
        with suppress(OverflowError):
            event["timestamp"] = (timestamp + skew).astimezone(UTC).isoformat()
            event["originalTimestamp"] = original


def _add_client_ip(context: dict[str, Any], client_ip: str | None) -> None:
    """Set `context.ip` if the call came directly from a visitor. All customers share a backend's address."""
    library_name = _coerce_object(context.get("library")).get("name")
    is_direct = context.get("direct") is True or library_name in _BROWSER_LIBRARIES
    if is_direct and client_ip and not context.get("ip"):
        context["ip"] = client_ip
