"""Finds the profiles that a REF names: a record, an identifier in any format, or a current or former id."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import NamedTuple

import polars as pl

from idr_platform.core.link_outcomes import RefusalReason
from idr_platform.core.redirects import follow_redirects
from idr_platform.errors import IdrError
from idr_platform.queries.ref_syntax import BareRef, IdentifierRef, RecordRef, parse_ref
from idr_platform.resolution.guard.blocked_values import list_link_keys
from idr_platform.resolution.link.observed import build_link_key_expression
from idr_platform.settings import Settings
from idr_platform.store.decision_subjects import RecordKey
from idr_platform.store.row_selection import is_in_series
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table

MAX_IDS_IN_MESSAGE = 10


class RefKind(StrEnum):
    RECORD = auto()
    IDENTIFIER = auto()
    PROFILE = auto()
    NAME = auto()  # only a search matches names


@dataclass(frozen=True)
class RefMatch:
    """The type of object that a REF refers to."""

    kind: RefKind
    profile_ids: list[str]  # oldest first; empty if the match belongs to no profile
    record: RecordKey | None = None
    signatures: list[int] = field(default_factory=list)  # of the record, or those with the identifier
    note: str | None = None  # why it has no profile


class StoredRecord(NamedTuple):
    status: str | None  # None for the current version
    profile_id: str | None
    signature: int


class Tombstone(NamedTuple):
    redirect_to: str | None
    reason: str


class RefFinder(ABC):
    """The look-up rules. A subclass supplies the rows, from the files or from an in-memory index."""

    def find_ref(self, ref: str, settings: Settings) -> RefMatch | None:
        """Return what `ref` names, or None. Bare text is tried as a profile id, then as each type."""
        match parse_ref(ref, settings):
            case IdentifierRef(type_name, value):
                return self.find_identifier([type_name], value, settings)
            case RecordRef(source, record_id):
                return self.find_record((source, record_id))
            case BareRef(text):
                return self.find_profile(text) or self.find_identifier(list(settings.types), text, settings)

    def find_record(self, record_key: RecordKey) -> RefMatch | None:
        record = self._get_record(record_key)
        if record is None:
            return None
        if record.profile_id is not None:
            return RefMatch(RefKind.RECORD, [record.profile_id], record_key, [record.signature])
        note = record.status or self._get_unassigned_reason(record.signature)
        return RefMatch(RefKind.RECORD, [], record_key, [record.signature], note)

    def find_identifier(self, type_names: list[str], value: str, settings: Settings) -> RefMatch | None:
        """Find `value`, normalised as each of `type_names`."""
        keys = [(name, key) for name in type_names for key in list_link_keys(name, value, settings)]
        links = self._list_links(keys, settings)
        if not links:
            return None
        signatures = [signature for signature, refusal in links if refusal != RefusalReason.BLOCKED_VALUE]
        profile_ids = self._list_profile_ids(signatures)
        _, first_refusal = links[0]
        note = None if profile_ids else first_refusal
        return RefMatch(RefKind.IDENTIFIER, profile_ids, signatures=signatures, note=note)

    def find_profile(self, profile_id: str) -> RefMatch | None:
        """Find a live profile, or follow the tombstones of a former id."""
        if self._has_profile(profile_id):
            return RefMatch(RefKind.PROFILE, [profile_id])
        final_id = follow_redirects(profile_id, self._get_redirect)
        if tombstone := self._get_tombstone(final_id):
            return RefMatch(RefKind.PROFILE, [], note=tombstone.reason)
        return RefMatch(RefKind.PROFILE, [final_id]) if final_id != profile_id else None

    def _get_redirect(self, profile_id: str) -> str | None:
        tombstone = self._get_tombstone(profile_id)
        return tombstone.redirect_to if tombstone else None

    @abstractmethod
    def _get_record(self, record_key: RecordKey) -> StoredRecord | None:
        """Return the record's current version or, if it has none, the one with the lowest status."""

    @abstractmethod
    def _get_unassigned_reason(self, signature: int) -> str | None:
        """Return why `signature` belongs to no profile."""

    @abstractmethod
    def _list_links(self, keys: list[tuple[str, str]], settings: Settings) -> list[tuple[int, str | None]]:
        """Return (signature, refusal) for each link with one of the (type, link key) pairs in `keys`."""

    @abstractmethod
    def _list_profile_ids(self, signatures: list[int]) -> list[str]:
        """Return the distinct profiles of `signatures`, ordered by first_seen (nulls last), then by id."""

    @abstractmethod
    def _has_profile(self, profile_id: str) -> bool: ...

    @abstractmethod
    def _get_tombstone(self, profile_id: str) -> Tombstone | None: ...


class ScanningFinder(RefFinder):
    """Scans the table files, which is the fastest way to do a few look-ups in a new process."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def _get_record(self, record_key: RecordKey) -> StoredRecord | None:
        source, record_id = record_key
        records = self._snapshot.scan_table(Table.RECORDS, pl.Series([record_id]))
        versions = records.filter(record_id=record_id, source=source).select(StoredRecord._fields).collect()
        return StoredRecord(*versions.sort("status").row(0)) if versions.height else None

    def _get_unassigned_reason(self, signature: int) -> str | None:
        memberships = self._snapshot.scan_table(Table.MEMBERSHIPS).filter(signature=signature)
        return memberships.select("reason").collect().item()

    def _list_links(self, keys: list[tuple[str, str]], settings: Settings) -> list[tuple[int, str | None]]:
        selected = pl.DataFrame(keys, {"type": pl.Categorical, "key": pl.String}, orient="row")
        link_key = build_link_key_expression(settings)
        return (
            self._snapshot.scan_table(Table.LINKS)
            .filter(link_key.is_in(selected["key"].implode()))
            .select("type", link_key, "signature", "refusal")
            .collect()
            .join(selected, on=["type", "key"], how="semi")
            .select("signature", "refusal")
            .rows()
        )

    def _list_profile_ids(self, signatures: list[int]) -> list[str]:
        is_selected = is_in_series("signature", pl.Series(signatures, dtype=pl.UInt32))
        memberships = self._snapshot.scan_table(Table.MEMBERSHIPS).filter(is_selected)
        members = memberships.select("first_seen", "profile_id").drop_nulls("profile_id").collect()
        oldest_first = members.sort("first_seen", "profile_id", nulls_last=True)
        return oldest_first["profile_id"].unique(maintain_order=True).to_list()

    def _has_profile(self, profile_id: str) -> bool:
        profiles = self._snapshot.scan_table(Table.PROFILES).filter(profile_id=profile_id)
        return not profiles.select("profile_id").collect().is_empty()

    def _get_tombstone(self, profile_id: str) -> Tombstone | None:
        tombstones = self._snapshot.scan_table(Table.TOMBSTONES).filter(profile_id=profile_id)
        rows = tombstones.select(Tombstone._fields).collect().rows()
        return Tombstone(*rows[0]) if rows else None


def find_ref(ref: str, snapshot: Snapshot, settings: Settings) -> RefMatch | None:
    return ScanningFinder(snapshot).find_ref(ref, settings)


def find_record(record_key: RecordKey, snapshot: Snapshot) -> RefMatch | None:
    return ScanningFinder(snapshot).find_record(record_key)


def find_profile(profile_id: str, snapshot: Snapshot) -> RefMatch | None:
    return ScanningFinder(snapshot).find_profile(profile_id)


def require_ref(ref: str, snapshot: Snapshot, settings: Settings) -> RefMatch:
    """Return what `ref` names. Raises IdrError if it matches nothing."""
    ref_match = find_ref(ref, snapshot, settings)
    if ref_match is None:
        raise IdrError(
            "No record, identifier or profile matches. Write a record as source/record_id "
            f"(sources: {', '.join(settings.sources)}) and an identifier as type:value "
            f"(types: {', '.join(settings.types)})."
        )
    return ref_match


def require_unique_ref(ref: str, snapshot: Snapshot, settings: Settings) -> RefMatch:
    """Return what `ref` names. Raises IdrError if it matches nothing, or more than one profile."""
    ref_match = require_ref(ref, snapshot, settings)
    if len(ref_match.profile_ids) > 1:
        raise IdrError(
            f"{len(ref_match.profile_ids):,} profiles hold that identifier "
            f"({', '.join(ref_match.profile_ids[:MAX_IDS_IN_MESSAGE])}). "
            "List them with `idr show`, then pass the profile id or a record of one as REF."
        )
    return ref_match
