"""The adapter for Google Customer Match, through the Data Manager API."""

import re
import time
from datetime import timedelta
from typing import Any

import httpx
import polars as pl

from idr_platform.core.http_client import PermanentDeliveryError, RetryingClient, read_secret
from idr_platform.core.ledger_entries import EntryState
from idr_platform.settings.sync import GoogleDestination
from idr_platform.sync.consent.suppression import hash_sha256
from idr_platform.sync.destinations.adapter import Adapter, BatchResult, get_required_field, send_valid_rows

INGEST_TERMS = {
    "termsOfService": {"customerMatchTermsOfServiceStatus": "ACCEPTED"},
    "consent": {"adUserData": "CONSENT_GRANTED", "adPersonalization": "CONSENT_GRANTED"},
}


class GoogleAdapter(Adapter):
    accepts_fields = False
    max_apply_delay = timedelta(hours=24)
    first_poll_delay = timedelta(minutes=30)
    refresh_interval = timedelta(days=500)  # a membership expires after at most 540 days

    def __init__(
        self, client: RetryingClient, settings: GoogleDestination, *, declares_consent: bool = True
    ) -> None:
        super().__init__(client)
        self.settings = settings
        self._ingest_terms = {
            name: value for name, value in INGEST_TERMS.items() if declares_consent or name != "consent"
        }
        self._token, self._token_expires_at = "", 0.0

    @staticmethod
    def encode_members(members: pl.DataFrame) -> pl.DataFrame:
        email = pl.col("email").str.to_lowercase().str.replace_all(r"\s", "")
        local_part = email.str.replace(r"[+@].*", "").str.replace_all(".", "", literal=True)
        domain = email.str.extract(r"(@(?:gmail|googlemail)\.com)$")
        return members.with_columns(
            sent_email=hash_sha256(pl.coalesce(local_part + domain, email)),
            sent_phone=hash_sha256(pl.col("phone")),
        )

    def add_members(self, batch: pl.DataFrame) -> BatchResult:
        return send_valid_rows(batch, lambda rows: self._send_batch("ingest", rows, self._ingest_terms))

    def remove_members(self, batch: pl.DataFrame) -> BatchResult:
        return send_valid_rows(batch, lambda rows: self._send_batch("remove", rows, {}))

    def check_receipt(self, receipt: str, batch: pl.DataFrame) -> BatchResult | None:
        response = self._send_request("GET", "requestStatus:retrieve", params={"requestId": receipt})
        if response.status_code in (400, 404):
            return BatchResult(
                EntryState.REJECTED, note="Google has no record of a request, which will be resent."
            )
        _raise_for_status(response)
        [status] = get_required_field(response, "requestStatusPerDestination")
        request_status = status.get("requestStatus")
        if request_status == "SUCCESS":
            return BatchResult(EntryState.CONFIRMED)
        if request_status not in ("FAILED", "PARTIAL_SUCCESS"):
            return None
        counts = status.get("errorInfo", {}).get("errorCounts", [])
        reasons = ", ".join(f"{count.get('recordCount')} {count.get('reason')}" for count in counts)
        note = f"Google reports {request_status}: {reasons or 'no reason given'}."
        # Google does not report which rows failed, so no row of a partial success is confirmed.
        return BatchResult(
            EntryState.REJECTED if request_status == "FAILED" else EntryState.ACCEPTED, note=note
        )

    def _send_batch(self, action: str, batch: pl.DataFrame, terms: dict[str, Any]) -> BatchResult | set[int]:
        """Post `batch`, and return its result or the indices of the rows that failed validation."""
        members = [
            {"userData": {"userIdentifiers": [{key: value} for key, value in row.items() if value]}}
            for row in batch.select(emailAddress="sent_email", phoneNumber="sent_phone").iter_rows(named=True)
        ]
        body = {"destinations": [self._build_destination()], "audienceMembers": members, "encoding": "HEX"}
        response = self._send_request("POST", f"audienceMembers:{action}", json=body | terms)
        if response.status_code == 400:
            invalid_indices = re.findall(r'"field"\s*:\s*"audience_?[mM]embers\[(\d+)\]', response.text)
            if invalid_indices:
                return set(map(int, invalid_indices))
        _raise_for_status(response)
        return BatchResult(EntryState.ACCEPTED, receipt=str(get_required_field(response, "requestId")))

    def _build_destination(self) -> dict[str, Any]:
        accounts = {
            "operatingAccount": self.settings.account_id,
            "loginAccount": self.settings.login_account_id,
        }
        configured = {
            role: {"accountType": "GOOGLE_ADS", "accountId": id_} for role, id_ in accounts.items() if id_
        }
        return {**configured, "productDestinationId": self.settings.audience_id}

    def _send_request(self, method: str, path: str, **request: Any) -> httpx.Response:
        """Send an authorised request. After HTTP 401, refresh the access token and retry once."""
        url = f"{self.settings.base_url.rstrip('/')}/v1/{path}"
        response = self.client.send_with_retries(method, url, headers=self._get_auth_headers(), **request)
        if response.status_code == 401:
            self._token = ""
            response = self.client.send_with_retries(method, url, headers=self._get_auth_headers(), **request)
        return response

    def _get_auth_headers(self) -> dict[str, str]:
        if not self._token or time.monotonic() > self._token_expires_at:
            form = {
                "grant_type": "refresh_token",
                "client_id": read_secret(self.settings.client_id_env),
                "client_secret": read_secret(self.settings.client_secret_env),
                "refresh_token": read_secret(self.settings.refresh_token_env),
            }
            response = self.client.send_with_retries("POST", self.settings.token_url, data=form)
            if not response.is_success:
                raise PermanentDeliveryError(
                    f"Google issued no access token (HTTP {response.status_code}). "
                    f"Check {self.settings.refresh_token_env} and the OAuth client."
                )
            self._token = get_required_field(response, "access_token")
            self._token_expires_at = time.monotonic() + float(get_required_field(response, "expires_in")) - 60
        return {"Authorization": f"Bearer {self._token}"}


def _raise_for_status(response: httpx.Response) -> None:
    if not response.is_success:
        # Only enum constants are quoted, because an error message could contain the values that were sent.
        constants = re.findall(r'"(?:status|reason)"\s*:\s*"([A-Z_]+)"', response.text)
        raise PermanentDeliveryError(
            f"Google refused: {' '.join([f'HTTP {response.status_code}', *constants[:3]])}."
        )
