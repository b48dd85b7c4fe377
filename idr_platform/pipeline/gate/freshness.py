"""Detects a source that has stopped delivering. It uses arrival times, not event times."""

import math
from collections.abc import Iterable, Mapping
from datetime import datetime

from idr_platform.settings.operations import Gate
from idr_platform.store.run_metrics import SourceDelivery

MIN_HISTORY_DAYS = 7  # a whole week, so that the history includes a weekend
MAX_GAP_FACTOR = 3  # a source is overdue after this multiple of its longest gap


def record_deliveries(
    deliveries: Mapping[str, SourceDelivery], sources: Iterable[str], now: datetime
) -> dict[str, SourceDelivery]:
    """Return a copy of `deliveries` in which each of `sources` has delivered at `now`."""
    updated = dict(deliveries)
    for source in sources:
        previous = deliveries.get(source, SourceDelivery(now.isoformat(), day_count=1, max_gap_hours=0))
        is_new_day = datetime.fromisoformat(previous.last_time).date() != now.date()
        updated[source] = SourceDelivery(
            last_time=now.isoformat(),
            day_count=previous.day_count + is_new_day,
            max_gap_hours=max(previous.max_gap_hours, get_hours_since_delivery(previous, now)),
        )
    return updated


def find_overdue_sources(
    deliveries: Mapping[str, SourceDelivery], gate: Gate, now: datetime
) -> dict[str, float]:
    """Return the hours since the last delivery of each source that is past its set or learned limit."""
    overdue = {}
    for source, delivery in deliveries.items():
        has_history = delivery.day_count >= MIN_HISTORY_DAYS
        learned_limit = MAX_GAP_FACTOR * delivery.max_gap_hours if has_history else math.inf
        if (hours := get_hours_since_delivery(delivery, now)) > gate.fresh_hours.get(source, learned_limit):
            overdue[source] = hours
    return overdue


def get_hours_since_delivery(delivery: SourceDelivery, now: datetime) -> float:
    return (now - datetime.fromisoformat(delivery.last_time)).total_seconds() / 3600
