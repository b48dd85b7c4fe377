"""Text formatting that the command line and the explorer share."""

import json
from datetime import UTC, datetime


def format_count(count: int, noun: str) -> str:
    """Return `count` with thousands separators, followed by `noun`, with an "s" unless `count` is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def to_json(document: object) -> str:
    """Serialise `document` as indented JSON, with dates and times in ISO 8601."""
    return json.dumps(document, indent=2, ensure_ascii=False, default=lambda time: time.isoformat())


def convert_to_utc(time: datetime) -> datetime:
    """Return `time` in UTC, which a time without an offset is taken to be in. Raises ValueError."""
    try:
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError("the time is out of range in UTC") from None
