"""The adapter that posts signed changes to the user's own endpoint."""

import json
from datetime import UTC, datetime
from typing import Any

import polars as pl

from idr_platform.core.http_client import RetryingClient, read_secret
from idr_platform.core.ledger_entries import EntryState
from idr_platform.settings.sync import WebhookDestination
from idr_platform.sync.destinations.adapter import Adapter, BatchResult


class WebhookAdapter(Adapter):
    # Keeps a message of ordinary members under the 20 KB that Standard Webhooks suggests.
    add_batch_size = remove_batch_size = 100

    def __init__(self, client: RetryingClient, settings: WebhookDestination) -> None:
        super().__init__(client)
        self.settings = settings

    def add_members(self, batch: pl.DataFrame) -> BatchResult:
        fields = (json.loads(text or "{}") for text in batch["fields"])
        members = [
            member | {"fields": member_fields}
            for member, member_fields in zip(_serialise_members(batch), fields, strict=True)
        ]
        return self._post_event("audience.added", members)

    def remove_members(self, batch: pl.DataFrame) -> BatchResult:
        return self._post_event("audience.removed", _serialise_members(batch))

    def _post_event(self, type_: str, members: list[dict[str, Any]]) -> BatchResult:
        data = {"audience": self.settings.audience, "members": members}
        payload = {"type": type_, "timestamp": datetime.now(UTC).isoformat(), "data": data}
        self.client.post_webhook(self.settings.url, read_secret(self.settings.secret_env), payload)
        return BatchResult(EntryState.CONFIRMED)


def _serialise_members(batch: pl.DataFrame) -> list[dict[str, Any]]:
    return batch.select(profile_id="sent_id", email="sent_email", phone="sent_phone").to_dicts()
