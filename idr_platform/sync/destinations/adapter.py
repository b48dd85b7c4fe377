"""The interface between sync and a destination, and helpers for HTTP adapters."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, ClassVar

import httpx
import polars as pl

from idr_platform.core.http_client import DeliveryError, PermanentDeliveryError, RetryingClient
from idr_platform.core.ledger_entries import EntryState


class MalformedResponseError(DeliveryError):
    """The response does not match the API, so the request may or may not have been applied."""


@dataclass(frozen=True)
class BatchResult:
    """The destination's response to a batch."""

    state: EntryState  # ACCEPTED, CONFIRMED or REJECTED
    receipt: str | None = None  # for `check_receipt`, while the destination is processing the batch
    rejected_entries: list[int] = field(default_factory=list)  # the ids of invalid entries
    remote_ids: Mapping[int, str] = field(default_factory=dict)  # the destination's id, by entry id
    note: str | None = None  # shown to the operator, so it must contain no personal value


class Adapter(ABC):
    """Sends batches of ledger entries (ENTRY_COLUMNS). A failed batch raises DeliveryError, and is resent."""

    add_batch_size: ClassVar[int] = 10_000
    remove_batch_size: ClassVar[int] = 10_000
    # Whether all values of an entry identify one remote object, so that none can be removed separately.
    atomic_entries: ClassVar[bool] = False
    accepts_fields: ClassVar[bool] = True
    # How long after a request without a receipt the destination may still apply the addition.
    max_apply_delay: ClassVar[timedelta] = timedelta(0)
    # How long after a request its receipt may first be checked.
    first_poll_delay: ClassVar[timedelta] = timedelta(0)
    # How often a member must be sent again so that it does not expire.
    refresh_interval: ClassVar[timedelta | None] = None

    def __init__(self, client: RetryingClient) -> None:
        self.client = client

    @staticmethod
    def encode_members(members: pl.DataFrame) -> pl.DataFrame:
        """Add to `members` (MEMBER_COLUMNS) those of SENT_COLUMNS that the destination identifies them by."""
        return members.with_columns(sent_id="profile_id", sent_email="email", sent_phone="phone")

    def split_batches(self, additions: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """Yield `additions` in batches that are within the destination's limits."""
        return additions.iter_slices(self.add_batch_size)

    def begin_sync(self, members: pl.DataFrame) -> None:  # noqa: B027
        """Receive the whole audience (MEMBER_COLUMNS) before the first batch."""

    @abstractmethod
    def add_members(self, batch: pl.DataFrame) -> BatchResult: ...

    @abstractmethod
    def remove_members(self, batch: pl.DataFrame) -> BatchResult: ...

    def check_receipt(self, receipt: str, batch: pl.DataFrame) -> BatchResult | None:
        """Return the final result of the request that sent `batch`, or None if it is still in progress."""
        raise NotImplementedError("This destination issues no receipts.")

    def delete_person(self, type_: str, value: str) -> None:  # noqa: B027
        """Request the deletion of all data for an address, if the destination supports that."""


def read_json(response: httpx.Response) -> dict[str, Any]:
    """Return the JSON object in `response`, or an empty one, as for a proxy's HTML error page."""
    try:
        document = response.json()
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}


def get_required_field(response: httpx.Response, *path: str) -> Any:
    """Return the value at `path` in the JSON of `response`. Raises MalformedResponseError if absent."""
    value: Any = read_json(response)
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    if value is None:
        raise MalformedResponseError(f"The response has no `{'.'.join(path)}`. Check the destination's URL.")
    return value


def send_valid_rows(
    batch: pl.DataFrame, send_batch: Callable[[pl.DataFrame], BatchResult | set[int]]
) -> BatchResult:
    """Send `batch` (ENTRY_COLUMNS) to an API that rejects a whole request for one invalid row.

    If `send_batch` returns the indices of invalid rows, it is called again without them.
    """
    rejected_entries: list[int] = []
    while not batch.is_empty():
        result = send_batch(batch)
        if isinstance(result, BatchResult):
            return replace(result, rejected_entries=rejected_entries)
        is_invalid = pl.int_range(len(batch), eager=True).is_in(list(result))
        if not is_invalid.any():
            raise PermanentDeliveryError("The destination rejected a row that was not in the batch.")
        rejected_entries += batch["entry"].filter(is_invalid).to_list()
        batch = batch.filter(~is_invalid)
    return BatchResult(EntryState.CONFIRMED, rejected_entries=rejected_entries)
