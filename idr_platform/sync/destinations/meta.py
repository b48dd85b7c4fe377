"""The adapter for Meta Custom Audiences."""

import json
import re
import secrets
from datetime import timedelta
from typing import Any

import httpx
import polars as pl

from idr_platform.core.http_client import PermanentDeliveryError, RetryingClient, get_retry_delay, read_secret
from idr_platform.core.ledger_entries import EntryState
from idr_platform.settings.sync import MetaDestination
from idr_platform.sync.consent.suppression import hash_sha256
from idr_platform.sync.destinations.adapter import Adapter, BatchResult, get_required_field, read_json

RETRYABLE_ERROR_CODES = {1, 2, 4, 17, 80003, 2650}
ERROR_DESCRIPTIONS = {
    190: "the access token has expired or was revoked",
    1870090: "the ad account has not accepted the Custom Audience terms",
    1713230: "the audience is flagged, which blocks removals too",
}


class MetaAdapter(Adapter):
    accepts_fields = False
    max_apply_delay = timedelta(hours=24)

    def __init__(self, client: RetryingClient, settings: MetaDestination) -> None:
        super().__init__(client)
        self.settings = settings

    @staticmethod
    def encode_members(members: pl.DataFrame) -> pl.DataFrame:
        return members.with_columns(
            sent_email=hash_sha256(pl.col("email").str.strip_chars().str.to_lowercase()),
            sent_phone=hash_sha256(pl.col("phone").str.strip_chars_start("+0")),
        )

    def add_members(self, batch: pl.DataFrame) -> BatchResult:
        return self._send_batch("POST", batch)

    def remove_members(self, batch: pl.DataFrame) -> BatchResult:
        return self._send_batch("DELETE", batch)

    def _send_batch(self, method: str, batch: pl.DataFrame) -> BatchResult:
        settings = self.settings
        rows = batch.select("sent_email", "sent_phone").fill_null("").rows()
        # Each batch has its own session, so that a killed sync leaves none open.
        session = {"session_id": 1 + secrets.randbelow(2**53), "batch_seq": 1, "last_batch_flag": True}
        body = {
            "payload": {"schema": ["EMAIL", "PHONE"], "data": rows},
            "session": session | {"estimated_num_total": len(rows)},
            "access_token": read_secret(settings.token_env),
        }
        url = f"{settings.base_url.rstrip('/')}/{settings.version}/{settings.audience_id}/users"
        response = self.client.send_with_retries(method, url, json=body, delay=_get_meta_retry_delay)
        if (error := _read_error(response)) or not response.is_success:
            code, subcode = error.get("code", 0), error.get("error_subcode", 0)
            cause = (
                ERROR_DESCRIPTIONS.get(subcode)
                or ERROR_DESCRIPTIONS.get(code)
                or f"HTTP {response.status_code}"
            )
            raise PermanentDeliveryError(f"Meta refused: {cause} (code {code}/{subcode}).")
        get_required_field(response, "num_received")
        document = read_json(response)
        if not (invalid_count := document.get("num_invalid_entries")):
            return BatchResult(EntryState.ACCEPTED)
        # The samples are a list or a map, and only some of the invalid rows are sampled.
        samples = re.findall("[0-9a-f]{64}", json.dumps(document.get("invalid_entry_samples")))
        rejected = batch.filter(pl.col("sent_email").is_in(samples) | pl.col("sent_phone").is_in(samples))
        note = f"Meta found about {invalid_count} rows invalid."
        return BatchResult(EntryState.ACCEPTED, rejected_entries=rejected["entry"].to_list(), note=note)


def _read_error(response: httpx.Response) -> dict[str, Any]:
    error = read_json(response).get("error")
    return error if isinstance(error, dict) else {}


def _get_meta_retry_delay(response: httpx.Response) -> float | None:
    """Return the retry delay in seconds, or None. Meta throttles with HTTP 400, so its error code decides."""
    code = _read_error(response).get("code")
    if code is None:
        return get_retry_delay(response)
    if code not in RETRYABLE_ERROR_CODES:
        return None
    usage = response.headers.get("X-Business-Use-Case-Usage", "")
    minutes = map(int, re.findall(r'"estimated_time_to_regain_access"\s*:\s*(\d+)', usage))
    return max(60 * max(minutes, default=0), get_retry_delay(response) or 0)
