"""Writes the events of concurrent requests in one journal transaction, so that they share one fsync."""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path

from idr_platform.settings.server import COLLECTOR_SOURCE
from idr_platform.store.errors import DamagedStoreError
from idr_platform.store.journal.connection import open_journal
from idr_platform.store.journal.received import CollectorRepository, Message, ReceivedRepository
from idr_platform.web.site import STORE_DELETED_MESSAGE


@dataclass
class _PendingBatch:
    messages: list[Message] = field(default_factory=list)
    write_task: asyncio.Task[None] | None = None


class GroupCommitWriter:
    """Accumulates messages per store while the previous write to that store is in progress."""

    def __init__(self) -> None:
        self._pending_batches: dict[Path, _PendingBatch] = {}
        self._write_locks: dict[Path, asyncio.Lock] = {}

    async def append_messages(self, directory: Path, messages: list[Message]) -> None:
        """Append `messages` to the journal in `directory`. Return once they are durable, or raise."""
        batch = self._pending_batches.setdefault(directory, _PendingBatch())
        batch.messages += messages
        batch.write_task = batch.write_task or asyncio.create_task(self._write_batch(directory))
        await asyncio.shield(batch.write_task)

    async def _write_batch(self, directory: Path) -> None:
        async with self._write_locks.setdefault(directory, asyncio.Lock()):
            messages = self._pending_batches.pop(directory).messages
            await asyncio.to_thread(_write_messages, directory, messages)


def _write_messages(directory: Path, messages: list[Message]) -> None:
    with open_journal(directory) as journal:
        # The server enabled the collector at startup, so a journal without that row has been re-created.
        if CollectorRepository(journal).get_region() is None:
            raise DamagedStoreError(STORE_DELETED_MESSAGE.format(directory=directory))
        ReceivedRepository(journal).add_messages(COLLECTOR_SOURCE, messages)
