"""Parse a saved email into a payload."""

import email.policy
import hashlib
import html
import re
from collections.abc import Iterator
from email.errors import MessageError
from email.message import EmailMessage
from email.utils import getaddresses, parsedate_to_datetime
from typing import Any, cast

MAX_BYTES = 32 * 2**20
_LABELLED = re.compile(r"^[ \t*]*(\w[\w -]{0,39})\**:(?!//)[ \t*]*(\S.{0,499})$", re.M)
_HIDDEN_ELEMENT = re.compile(r"<(style|script)\b.*?(</\1>|$)", re.I | re.S)
_TAG = re.compile(r"<(/?\w++)?[^<>]*+>")
_LINK = re.compile(r"""\bhref=["']?(https?://[^"'\s>]+)""", re.I)


def parse_mail(raw: bytes) -> dict[str, Any]:
    """Return the message's headers and text, with each line such as `Phone: 555 0100` under `labels`.

    If the message cannot be parsed, the result has only `message_id` and its content as `raw`.
    """
    digest = hashlib.sha256(raw).hexdigest()[:32]
    try:
        message = email.message_from_bytes(raw, policy=email.policy.default)
        body = "\n".join(_iter_text_parts(message))
        headers = {name.lower(): str(value) for name, value in reversed(message.items())}
        attachments = list(filter(None, (part.get_filename() for part in message.walk())))
    # The parser raises each of these for some malformed header.
    except MessageError, LookupError, ValueError, AttributeError, TypeError, RecursionError:
        return {"message_id": digest, "raw": raw.decode(errors="replace")}
    addresses = {
        name.replace("-", "_"): (getaddresses([headers.get(name, "")]) or [("", "")])[0]
        for name in ("from", "reply-to", "to")
    }
    labels = {label.strip().lower(): value.strip() for label, value in reversed(_LABELLED.findall(body))}
    return {
        "message_id": headers.get("message-id", "").strip("<> ") or digest,
        "date": _parse_date(headers.get("date", "")),
        **{name: address or None for name, (_, address) in addresses.items()},
        "from_name": addresses["from"][0] or None,
        "subject": headers.get("subject"),
        "body": body,
        "labels": labels,
        "headers": headers,
        "attachments": attachments,
    }


def _iter_text_parts(message: EmailMessage) -> Iterator[str]:
    """Yield the text of every part, including forwarded messages, since any one may identify the entity."""
    parts = [part for part in message.walk() if not part.is_attachment()]
    for text_part in (part for part in parts if part.get_content_type() == "text/plain"):
        yield _decode_part(text_part).replace("\r\n", "\n")
    for html_part in (part for part in parts if part.get_content_type() == "text/html"):
        markup = " ".join(_HIDDEN_ELEMENT.sub("", _decode_part(html_part)).split())
        yield html.unescape(_TAG.sub(_replace_tag, markup))
        yield from map(html.unescape, _LINK.findall(markup))


def _decode_part(part: EmailMessage) -> str:
    return cast(bytes, part.get_payload(decode=True)).decode(part.get_content_charset("utf-8"), "replace")


def _replace_tag(tag: re.Match[str]) -> str:
    name = (tag[1] or "").lower()
    return "\n" if re.fullmatch(r"br|/?(p|div|tr|li|h\d)", name) else " " * (name == "/td")


def _parse_date(text: str) -> str | None:
    try:
        return parsedate_to_datetime(text).isoformat()
    except ValueError, OverflowError:
        return None
