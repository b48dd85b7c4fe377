"""Answers look-ups from an in-memory index, with the same results as `refs` and `profile` get by scanning."""

import math
from collections import Counter
from datetime import UTC, datetime
from typing import Any

from idr_platform.core.link_outcomes import RefusalReason
from idr_platform.queries.profile import MAX_LISTED_ROWS
from idr_platform.queries.refs import RefFinder, StoredRecord, Tombstone
from idr_platform.queries.snapshot_index import IndexKey, hash_key
from idr_platform.queries.trait_index import ProfileIndex
from idr_platform.resolution.golden.origins import SEPARATOR
from idr_platform.settings import Settings
from idr_platform.store.decision_subjects import RecordKey
from idr_platform.store.tables import Table

type Row = dict[str, Any]

MAX_DESCRIBED_PROFILES = 25  # per identifier; the ids of all of its profiles are listed
_MAX_TIME = datetime.max.replace(tzinfo=UTC)  # sorts a missing time last


class TooManyRowsError(Exception):
    """A look-up needs more rows than its `max_row_count`."""


class IndexedLookup(RefFinder):
    """Look-ups in `index` that together read at most `max_row_count` rows, or raise TooManyRowsError."""

    def __init__(self, index: ProfileIndex, settings: Settings, max_row_count: float = math.inf) -> None:
        self.index, self.settings = index, settings
        self._remaining_row_count = max_row_count

    def look_up_ref(self, ref: str) -> Row | None:
        """Return the kind of `ref`, its profile ids (oldest first) and the first profiles, or None."""
        ref_match = self.find_ref(ref, self.settings)
        if ref_match is None:
            return None
        return {
            "kind": ref_match.kind.value,
            "profile_ids": ref_match.profile_ids,
            "profiles": list(map(self.describe_profile, ref_match.profile_ids[:MAX_DESCRIBED_PROFILES])),
            "note": ref_match.note,
            "snapshot": self.index.snapshot.number,
        }

    def describe_profile(self, profile_id: str) -> Row:
        """Return the counts, golden record, sources, identifiers and any traits of a live profile."""
        [profile] = self._find_profile_rows(Table.PROFILES, profile_id)
        memberships = self._find_profile_rows(Table.MEMBERSHIPS, profile_id)
        record_counts: Counter[str] = Counter()
        for membership in memberships:
            record_counts[membership["source"]] += membership["records"]
        identifiers = self._group_by_identifier(memberships)[:MAX_LISTED_ROWS]
        return {
            "profile_id": profile_id,
            "record_count": profile["records"],
            "confidence": profile["confidence"],
            "golden_record": self.get_golden_record(profile_id),
            "sources": [{"source": name, "records": count} for name, count in sorted(record_counts.items())],
            "identifiers": list(map(_summarise_identifier, identifiers)),
            **self.index.describe_traits(profile_id),
        }

    def get_golden_record(self, profile_id: str) -> Row:
        [golden_record] = self._find_profile_rows(Table.GOLDEN_RECORD, profile_id)
        del golden_record["profile_id"]
        return golden_record

    def list_first_occurrences(self, profile_id: str) -> list[Row]:
        """Return each identifier's `type` and `value`, with its earliest `first_seen` and `source`."""
        return [
            min(occurrences, key=lambda row: (row["first_seen"] or _MAX_TIME, row["source"]))
            for occurrences in self._group_by_identifier(
                self._find_profile_rows(Table.MEMBERSHIPS, profile_id)
            )
        ]

    def get_golden_origins(self, profile_id: str) -> dict[str, Row]:
        """Return the `source` and `time` of the record that supplied each golden field, by field."""
        rows = self._find_profile_rows(Table.GOLDEN_ORIGINS, profile_id)
        origins = {(row["source"], row["record_id"], row["fields"]) for row in rows}
        return {
            field: self._find_record_row((source, record_id)) or {}
            for source, record_id, fields in sorted(origins)
            for field in fields.split(SEPARATOR)
        }

    def _get_record(self, record_key: RecordKey) -> StoredRecord | None:
        row = self._find_record_row(record_key)
        if row is None:
            return None
        profile_id = None
        if row["profile_hash"] is not None:
            [profile] = self._find_rows(Table.PROFILES, IndexKey.PROFILE, row["profile_hash"])
            profile_id = profile["profile_id"]
        return StoredRecord(row["status"], profile_id, row["signature"])

    def _get_unassigned_reason(self, signature: int) -> str | None:
        memberships = self._find_rows(Table.MEMBERSHIPS, IndexKey.SIGNATURE, signature)
        return next(filter(None, (membership["reason"] for membership in memberships)), None)

    def _list_links(self, keys: list[tuple[str, str]], settings: Settings) -> list[tuple[int, str | None]]:
        return [
            (link["signature"], link["refusal"])
            for type_name, key in keys
            for link in self._find_rows(Table.LINKS, IndexKey.VALUE, hash_key(key))
            if link["type"] == type_name
        ]

    def _list_profile_ids(self, signatures: list[int]) -> list[str]:
        oldest_first = sorted(
            (membership["first_seen"] or _MAX_TIME, membership["profile_id"])
            for signature in signatures
            for membership in self._find_rows(Table.MEMBERSHIPS, IndexKey.SIGNATURE, signature)
            if membership["profile_id"] is not None
        )
        return list(dict.fromkeys(profile_id for _, profile_id in oldest_first))

    def _has_profile(self, profile_id: str) -> bool:
        return bool(self._find_profile_rows(Table.PROFILES, profile_id))

    def _get_tombstone(self, profile_id: str) -> Tombstone | None:
        rows = self._find_profile_rows(Table.TOMBSTONES, profile_id)
        return Tombstone(rows[0]["redirect_to"], rows[0]["reason"]) if rows else None

    def _group_by_identifier(self, memberships: list[Row]) -> list[list[Row]]:
        """Join `memberships` to their unblocked links, and group the rows by type and value, sorted."""
        groups: dict[tuple[str, str], list[Row]] = {}
        for membership in memberships:
            for link in self._find_rows(Table.LINKS, IndexKey.SIGNATURE, membership["signature"]):
                if link["refusal"] != RefusalReason.BLOCKED_VALUE:
                    groups.setdefault((link["type"], link["value"]), []).append(membership | link)
        return [groups[identifier] for identifier in sorted(groups)]

    def _find_record_row(self, record_key: RecordKey) -> Row | None:
        source, record_id = record_key
        rows = self._find_rows(Table.RECORDS, IndexKey.RECORD, hash_key(record_id))
        versions = (row for row in rows if row["source"] == source)
        return min(versions, key=lambda row: row["status"] or "", default=None)

    def _find_profile_rows(self, table: Table, profile_id: str) -> list[Row]:
        return self._find_rows(table, IndexKey.PROFILE, hash_key(profile_id))

    def _find_rows(self, table: Table, key: IndexKey, value: int) -> list[Row]:
        rows = []
        for row in self.index.find_rows(table, key, value):
            self._remaining_row_count -= 1
            if self._remaining_row_count < 0:
                raise TooManyRowsError
            rows.append(row)
        return rows


def _summarise_identifier(occurrences: list[Row]) -> Row:
    return {
        "type": occurrences[0]["type"],
        "value": occurrences[0]["value"],
        "records": sum(row["records"] for row in occurrences),
        "first_seen": min(filter(None, (row["first_seen"] for row in occurrences)), default=None),
        "last_seen": max(filter(None, (row["last_seen"] for row in occurrences)), default=None),
        "is_shared": any(row["refusal"] == RefusalReason.SHARED_IDENTIFIER for row in occurrences),
    }
