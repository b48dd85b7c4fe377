"""Sends one destination the additions and removals that make it match its members.

The ledger is a write-ahead log: an entry is stored before its request is sent, and deleted only when its
removal is final. A transfer can therefore be killed at any point, and the next one repeats what is uncertain.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from threading import Event
from typing import Literal

import polars as pl

from idr_platform.core.columns import UTC_DATETIME
from idr_platform.core.http_client import DeliveryError, PermanentDeliveryError
from idr_platform.core.ledger_entries import IS_MEMBER, SENT_COLUMNS, EntryState, build_state_literal
from idr_platform.errors import IdrError
from idr_platform.store.ledger import Ledger
from idr_platform.sync.destinations.adapter import Adapter, BatchResult, MalformedResponseError
from idr_platform.sync.difference import Difference, compute_difference

type Clock = Callable[[], datetime]

RETRY_REJECTED_AFTER = timedelta(days=1)
_STATE, _SETTLES = pl.col("state"), pl.col("settles")
_IS_LEAVING = _STATE == EntryState.LEAVING
_IS_PENDING = pl.any_horizontal(pl.col("addition", "removal", "settles").is_not_null())


def compare_with_ledger(members: pl.DataFrame, entries: pl.DataFrame, adapter: type[Adapter]) -> Difference:
    """Apply `compute_difference` for `adapter`, ignoring removals that the destination is processing.

    `members` has MEMBER_COLUMNS, and `entries` has ENTRY_COLUMNS.
    """
    if not adapter.accepts_fields:
        members = members.with_columns(fields=pl.lit(None, pl.String))
    return compute_difference(
        members, entries.filter(~_IS_LEAVING), adapter.encode_members, atomic_entries=adapter.atomic_entries
    )


@dataclass
class Transfer:
    """One sync of one destination. Every `batch` and `entries` frame has ENTRY_COLUMNS."""

    ledger: Ledger
    adapter: Adapter
    clock: Clock
    cancelled: Event = field(default_factory=Event)
    added_count: int = 0
    removed_count: int = 0
    notes: list[str] = field(default_factory=list)

    def sync_members(self, members: pl.DataFrame, *, allow_additions: bool = True) -> None:
        """Make the destination match `members` (MEMBER_COLUMNS).

        Removals are sent first, so that a failing addition cannot delay an opt-out.
        """
        self.adapter.begin_sync(members)
        difference = self._remove_stale_entries(members)
        if self._poll_pending_requests():
            difference = self._remove_stale_entries(members)
        if allow_additions:
            self._send_additions(self._select_entries_to_resend(), is_new=False)
            additions = self._exclude_pending_removals(difference.adds)
            self._send_additions(self.ledger.assign_entry_ids(additions), is_new=True)
        if self._poll_pending_requests() or not difference.released.is_empty():
            self._remove_stale_entries(members)

    def _remove_stale_entries(self, members: pl.DataFrame) -> Difference:
        ledger = self.ledger
        difference = compare_with_ledger(members, ledger.entries, type(self.adapter))
        removals = ledger.assign_entry_ids(difference.removals).with_columns(
            build_state_literal(EntryState.REMOVING)
        )
        ledger.write_changes(removals, ledger.assign_entry_ids(difference.released), drop=difference.stale)
        for batch in removals.iter_slices(self.adapter.remove_batch_size):
            self._raise_if_cancelled()
            now = self._get_time_literal()
            try:
                result = self.adapter.remove_members(batch)
            except PermanentDeliveryError:
                unsent = removals.filter(pl.col("entry") >= batch["entry"][0])
                ledger.write_changes(unsent.with_columns(build_state_literal(EntryState.BLOCKED)))
                raise
            # A value that the destination rejects as invalid cannot be in it.
            leaving = batch.filter(~pl.col("entry").is_in(result.rejected_entries)).with_columns(
                build_state_literal(EntryState.LEAVING),
                time=now,
                removal=pl.lit(result.receipt, pl.String),
                settles=pl.when(now < _SETTLES).then(_SETTLES),
            )
            ledger.write_changes(leaving.filter(_IS_PENDING), drop=batch)
            self.removed_count += len(leaving)
            self._add_note(result)
        return difference

    def _select_entries_to_resend(self) -> pl.DataFrame:
        age = self._get_time_literal() - pl.col("time")
        is_due = (_STATE == EntryState.SENDING) | (
            (_STATE == EntryState.REJECTED) & (age > RETRY_REJECTED_AFTER)
        )
        if self.adapter.refresh_interval:
            is_due |= IS_MEMBER & (age > self.adapter.refresh_interval)
        return self.ledger.entries.filter(is_due)

    def _exclude_pending_removals(self, additions: pl.DataFrame) -> pl.DataFrame:
        """Drop the `additions` that a pending removal could undo. A later sync sends them."""
        pending = self.ledger.entries.filter(pl.col("removal").is_not_null())
        overlaps = (
            pl.col(name).is_in(pending[name].drop_nulls().implode()) for name in ("profile_id", *SENT_COLUMNS)
        )
        return additions.filter(~pl.any_horizontal(overlaps).fill_null(False))

    def _send_additions(self, entries: pl.DataFrame, *, is_new: bool) -> None:
        client, max_delay = self.adapter.client, self.adapter.max_apply_delay
        for batch in self.adapter.split_batches(entries):
            self._raise_if_cancelled()
            now, ambiguous_count = self._get_time_literal(), client.ambiguous_attempt_count
            sending = batch.with_columns(
                build_state_literal(EntryState.SENDING),
                time=now,
                settles=now + max_delay if max_delay else _SETTLES,
            )
            self.ledger.write_changes(sending)
            try:
                result = self.adapter.add_members(sending)
            except IdrError as error:
                may_have_arrived = client.ambiguous_attempt_count > ambiguous_count or isinstance(
                    error, MalformedResponseError
                )
                if is_new and not may_have_arrived:
                    # Sync did not add these members, so it must not remove them later.
                    self.ledger.write_changes(drop=batch)
                raise
            is_tracked = bool(result.receipt) or result.state == EntryState.CONFIRMED
            if is_tracked and client.ambiguous_attempt_count == ambiguous_count:
                # No untracked attempt can take effect later, so `settles` keeps its previous value.
                sending = sending.with_columns(batch["settles"])
            self.ledger.write_changes(_apply_result(sending, result))
            self.added_count += len(batch) - len(result.rejected_entries)
            self._add_note(result)

    def _poll_pending_requests(self) -> bool:
        """Record the results of finished requests. Returns whether a removal must be sent again."""
        ledger = self.ledger
        for batch, result in self._iter_finished_batches("addition"):
            # The addition of a member who has since been removed may have been applied after the removal.
            former_members = batch.filter(~IS_MEMBER).with_columns(
                addition=None, settles=pl.max_horizontal(_SETTLES, "time")
            )
            ledger.write_changes(_apply_result(batch.filter(IS_MEMBER), result), former_members)
        for batch, result in self._iter_finished_batches("removal"):
            batch = batch.with_columns(removal=None)
            if result.state == EntryState.CONFIRMED:
                ledger.write_changes(batch.filter(_IS_PENDING), drop=batch)
            else:
                ledger.write_changes(batch.with_columns(build_state_literal(EntryState.BLOCKED)))
        has_no_receipt = pl.all_horizontal(pl.col("addition", "removal").is_null())
        due_removals = ledger.entries.filter(
            _IS_LEAVING, has_no_receipt, self._get_time_literal() >= _SETTLES
        )
        ledger.write_changes(due_removals.with_columns(build_state_literal(EntryState.REMOVING)))
        return not due_removals.is_empty()

    def _iter_finished_batches(
        self, receipt_column: Literal["addition", "removal"]
    ) -> Iterator[tuple[pl.DataFrame, BatchResult]]:
        is_due = pl.col("time") <= self._get_time_literal() - self.adapter.first_poll_delay
        pending = self.ledger.entries.filter(pl.col(receipt_column).is_not_null(), is_due)
        for batch in pending.partition_by(receipt_column):
            self._raise_if_cancelled()
            if result := self.adapter.check_receipt(batch[receipt_column][0], batch):
                self._add_note(result)
                yield batch, result

    def _get_time_literal(self) -> pl.Expr:
        return pl.lit(self.clock(), UTC_DATETIME)

    def _add_note(self, result: BatchResult) -> None:
        if result.note and result.note not in self.notes:
            self.notes.append(result.note)

    def _raise_if_cancelled(self) -> None:
        if self.cancelled.is_set():
            raise DeliveryError("The sync was interrupted.")


def _apply_result(batch: pl.DataFrame, result: BatchResult) -> pl.DataFrame:
    """Return `batch` with the `state`, `addition` and `sent_id` given by the `result` of adding it."""
    is_rejected = pl.col("entry").is_in(result.rejected_entries)
    sent_id = pl.col("sent_id")
    if result.remote_ids:
        sent_id = pl.col("entry").replace_strict(result.remote_ids, default=sent_id)
    return batch.with_columns(
        state=pl.when(is_rejected)
        .then(build_state_literal(EntryState.REJECTED))
        .otherwise(build_state_literal(result.state)),
        addition=pl.when(~is_rejected).then(pl.lit(result.receipt, pl.String)),
        sent_id=sent_id,
    )
