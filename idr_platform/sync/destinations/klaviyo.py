"""The adapter for a Klaviyo list. It changes list membership, and never a subscription."""

import json
import re
from collections.abc import Iterator
from datetime import timedelta
from typing import Any
from urllib.parse import quote

import httpx
import polars as pl

from idr_platform.core.http_client import PermanentDeliveryError, RetryingClient, read_secret
from idr_platform.core.ledger_entries import EntryState
from idr_platform.settings.sync import KlaviyoDestination
from idr_platform.sync.destinations.adapter import Adapter, BatchResult, get_required_field, send_valid_rows

ADDRESS_ATTRIBUTES = {"sent_email": "email", "sent_phone": "phone_number"}
NAME_ATTRIBUTES = ("first_name", "last_name")  # Klaviyo's own attributes; other fields are custom properties
PAGE_SIZE = 100
# Klaviyo accepts 5 MB per job and 100 KB per profile. The margin is for the JSON around the values.
MAX_JOB_BYTES, MAX_PROFILE_BYTES, JSON_OVERHEAD_BYTES = 4_500_000, 99_000, 150


class KlaviyoAdapter(Adapter):
    remove_batch_size = 1_000
    atomic_entries = True
    max_apply_delay = timedelta(hours=1)

    def __init__(self, client: RetryingClient, settings: KlaviyoDestination) -> None:
        super().__init__(client)
        self.settings = settings

    @staticmethod
    def encode_members(members: pl.DataFrame) -> pl.DataFrame:
        """Encode one address per member, because Klaviyo would merge two people who share a phone."""
        return members.with_columns(
            sent_email="email", sent_phone=pl.when(pl.col("email").is_null()).then("phone")
        )

    def split_batches(self, additions: pl.DataFrame) -> Iterator[pl.DataFrame]:
        for batch in super().split_batches(additions):
            job_numbers = batch.select(
                _estimate_size().clip(upper_bound=MAX_PROFILE_BYTES).cum_sum() // MAX_JOB_BYTES
            ).to_series()
            yield from (
                batch.filter(job_numbers == number) for number in job_numbers.unique(maintain_order=True)
            )

    def add_members(self, batch: pl.DataFrame) -> BatchResult:
        return send_valid_rows(batch, self._start_import)

    def check_receipt(self, receipt: str, batch: pl.DataFrame) -> BatchResult | None:
        path = f"profile-bulk-import-jobs/{quote(receipt, safe='')}"
        response = self._send_request("GET", path, allowed_status=404)
        job = (
            get_required_field(response, "data", "attributes")
            if response.is_success
            else {"status": "cancelled"}
        )
        if job.get("status") == "cancelled":
            return BatchResult(EntryState.REJECTED, note="Klaviyo cancelled an import, which will be resent.")
        if job.get("status") != "complete":
            return None
        failed_values = set()
        for error in self._iter_paginated(f"{path}/import-errors") if job.get("failed_count") else ():
            sent = error["attributes"].get("original_payload") or {}
            failed_values |= {
                sent.get("attributes", sent).get(attribute) for attribute in ADDRESS_ATTRIBUTES.values()
            }
        is_failed = pl.coalesce(*ADDRESS_ATTRIBUTES).is_in([value for value in failed_values if value])
        # The ids are stored, so that a removal works even if the address is changed in Klaviyo.
        ids = self._fetch_profile_ids(batch.filter(~is_failed))
        rejected_entries = [entry for entry in batch["entry"] if entry not in ids]
        return BatchResult(EntryState.CONFIRMED, rejected_entries=rejected_entries, remote_ids=ids)

    def remove_members(self, batch: pl.DataFrame) -> BatchResult:
        found = self._fetch_profile_ids(batch.filter(pl.col("sent_id").is_null()))
        if ids := sorted({*batch["sent_id"].drop_nulls(), *found.values()}):
            profiles = [{"type": "profile", "id": id_} for id_ in ids]
            self._send_request("DELETE", f"lists/{self.settings.list_id}/relationships/profiles", profiles)
        return BatchResult(EntryState.CONFIRMED)

    def delete_person(self, type_: str, value: str) -> None:
        profile = {"type": "profile", "attributes": {ADDRESS_ATTRIBUTES[f"sent_{type_}"]: value}}
        job = {"type": "data-privacy-deletion-job", "attributes": {"profile": {"data": profile}}}
        # An address that Klaviyo finds invalid has no profile to delete.
        self._send_request("POST", "data-privacy-deletion-jobs", job, allowed_status=400)

    def _start_import(self, batch: pl.DataFrame) -> BatchResult | set[int]:
        """Start a bulk import of `batch`, and return its result or the indices of the invalid rows."""
        if oversized_indices := set(
            batch.select((_estimate_size() > MAX_PROFILE_BYTES).arg_true()).to_series()
        ):
            return oversized_indices
        job = {
            "type": "profile-bulk-import-job",
            "attributes": {
                "profiles": {"data": [_build_profile(row) for row in batch.iter_rows(named=True)]}
            },
            "relationships": {"lists": {"data": [{"type": "list", "id": self.settings.list_id}]}},
        }
        response = self._send_request("POST", "profile-bulk-import-jobs", job, allowed_status=400)
        if response.is_success:
            return BatchResult(EntryState.ACCEPTED, receipt=str(get_required_field(response, "data", "id")))
        pointers = (
            str(error.get("source", {}).get("pointer")) for error in get_required_field(response, "errors")
        )
        if rows := re.findall(r"/profiles/data/(\d+)", " ".join(pointers)):
            return set(map(int, rows))
        raise PermanentDeliveryError("Klaviyo refused the import: HTTP 400. Check `list_id` and `revision`.")

    def _fetch_profile_ids(self, batch: pl.DataFrame) -> dict[int, str]:
        """Return Klaviyo's profile id, by entry id, for each entry of `batch` whose address it has."""
        ids: dict[int, str] = {}
        for column, attribute in ADDRESS_ATTRIBUTES.items():
            for page in batch.select("entry", column).drop_nulls().iter_slices(PAGE_SIZE):
                values = json.dumps(
                    page[column].unique().to_list(), ensure_ascii=False, separators=(",", ":")
                )
                profiles = self._iter_paginated(
                    "profiles", {"filter": f"any({attribute},{values})", "page[size]": PAGE_SIZE}
                )
                ids_by_address = {
                    str(profile["attributes"][attribute]).lower(): profile["id"] for profile in profiles
                }
                ids |= {
                    entry: ids_by_address[value]
                    for entry, value in page.iter_rows()
                    if value in ids_by_address
                }
        return ids

    def _iter_paginated(self, path: str, params: dict[str, Any] | None = None) -> Iterator[dict[str, Any]]:
        query = httpx.QueryParams(params)
        while True:
            response = self._send_request("GET", path, params=query)
            yield from get_required_field(response, "data")
            # Only the query of the next link is used, so that the API key is sent to no other host.
            if not (next_url := response.json().get("links", {}).get("next")):
                return
            query = httpx.URL(next_url).params

    def _send_request(
        self,
        method: str,
        path: str,
        data: Any = None,
        *,
        allowed_status: int | None = None,
        params: Any = None,
    ) -> httpx.Response:
        headers = {
            "Authorization": f"Klaviyo-API-Key {read_secret(self.settings.key_env)}",
            "revision": self.settings.revision,
            "Accept": "application/vnd.api+json",
            "Content-Type": "application/vnd.api+json",
        }
        url = f"{self.settings.base_url.rstrip('/')}/api/{path}"
        body = None if data is None else {"data": data}
        response = self.client.send_with_retries(method, url, headers=headers, json=body, params=params)
        if not response.is_success and response.status_code != allowed_status:
            advice = (
                f"{self.settings.key_env} and its scopes"
                if response.status_code in (401, 403)
                else "`list_id`"
            )
            raise PermanentDeliveryError(f"Klaviyo refused: HTTP {response.status_code}. Check {advice}.")
        return response


def _estimate_size() -> pl.Expr:
    """Return the approximate size of an entry as JSON, in bytes."""
    byte_counts = pl.col("fields", *ADDRESS_ATTRIBUTES).str.len_bytes().cast(pl.Int64)
    return pl.sum_horizontal(byte_counts) + JSON_OVERHEAD_BYTES


def _build_profile(entry: dict[str, Any]) -> dict[str, Any]:
    fields = json.loads(entry["fields"] or "{}")
    attributes = {attribute: entry[column] for column, attribute in ADDRESS_ATTRIBUTES.items()}
    attributes |= {name: fields.pop(name, None) for name in NAME_ATTRIBUTES}
    attributes["properties"] = fields
    return {"type": "profile", "attributes": {key: value for key, value in attributes.items() if value}}
