"""Reads and formats the record key of a result row."""

from typing import Any

from idr_platform.store.decision_subjects import RecordKey, format_record_key


def get_record_key(row: dict[str, Any], prefix: str = "") -> RecordKey:
    """Return the source and record_id of `row`, whose column names start with `prefix`."""
    return row[f"{prefix}source"], row[f"{prefix}record_id"]


def format_record_ref(row: dict[str, Any], prefix: str = "") -> str:
    """Return `get_record_key` of `row` as `source/record_id`."""
    return format_record_key(get_record_key(row, prefix))
