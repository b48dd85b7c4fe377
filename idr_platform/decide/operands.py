"""Resolves the REFs of a merge or split to record keys, which are stable across rebuilds."""

from dataclasses import dataclass

import polars as pl

from idr_platform.errors import IdrError
from idr_platform.queries.profile_reader import ProfileReader
from idr_platform.queries.refs import RefKind, RefMatch, require_unique_ref
from idr_platform.settings import Settings
from idr_platform.settings.rules import list_person_types
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS
from idr_platform.sources.record_versions import RecordStatus
from idr_platform.store.decision_subjects import RecordKey, format_record_key
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table

MAX_REPRESENTATIVES = 6


@dataclass(frozen=True)
class Operand:
    """One operand of a merge or split."""

    records: list[RecordKey]  # the records that represent it, best first
    profile_id: str | None
    is_record: bool  # whether the REF named a single record


def resolve_operands(
    refs: tuple[str, str], snapshot: Snapshot, settings: Settings
) -> tuple[Operand, Operand]:
    """Return an operand for each of `refs`. Raises IdrError unless they have disjoint records.

    If both REFs are in one profile, each is represented only by records that the other does not match.
    """
    left_match, right_match = (require_unique_ref(ref, snapshot, settings) for ref in refs)
    left = _resolve_operand(refs[0], left_match, right_match, snapshot, settings)
    right = _resolve_operand(refs[1], right_match, left_match, snapshot, settings)
    if set(left.records) & set(right.records):
        raise IdrError(
            "Both REFs name the same records. Name two of those that `idr show` lists, as source/record_id."
        )
    return left, right


def _resolve_operand(
    ref: str, match: RefMatch, other_match: RefMatch, snapshot: Snapshot, settings: Settings
) -> Operand:
    profile_id = next(iter(match.profile_ids), None)
    if match.record:
        if match.note in (RecordStatus.REMOVED, RecordStatus.RETRACTED):
            raise IdrError(
                f"{format_record_key(match.record)} was {match.note}, so a decision about it has no effect."
            )
        return Operand([match.record], profile_id, is_record=True)
    if profile_id is None:
        raise IdrError(
            f"That {match.kind} is in no profile ({match.note}). Name a record, as source/record_id."
        )

    profile = ProfileReader(profile_id, snapshot)
    candidates = _list_candidates(profile, settings)
    if match.kind == RefKind.IDENTIFIER:
        candidates = candidates.filter(pl.col("signature").is_in(match.signatures))
    if match.profile_ids == other_match.profile_ids:
        candidates = candidates.filter(~pl.col("signature").is_in(other_match.signatures))
        if match.kind == RefKind.PROFILE:
            if anchor := _find_anchor(ref.strip(), profile, other_match.signatures):
                return Operand([anchor], profile_id, is_record=False)
            candidates = candidates.head(1)
    if candidates.is_empty():
        raise IdrError(
            f"Every record of that {match.kind} belongs to the other REF too. Name two records, as "
            "source/record_id, or use `idr retract` or `idr block` if a record or a value is wrong."
        )
    if candidates["identifiers"].count():
        candidates = candidates.drop_nulls("identifiers")
    representatives = candidates.filter(pl.col("identifiers").is_first_distinct()).head(MAX_REPRESENTATIVES)
    return Operand(representatives.select(RECORD_KEY_COLUMNS).rows(), profile_id, is_record=False)


def _find_anchor(profile_id: str, profile: ProfileReader, excluded_signatures: list[int]) -> RecordKey | None:
    """Return the record that `profile_id` follows, or followed before it was merged into `profile`.

    Returns None if that record is no longer in `profile`, or has one of `excluded_signatures`.
    """
    tombstones = profile.snapshot.scan_table(Table.TOMBSTONES).filter(profile_id=profile_id).collect()
    source, record_id = (
        tombstones.select("anchor_source", "anchor_record_id").row(0) if tombstones.height else profile.anchor
    )
    if not (source and record_id):
        return None
    rows = profile.scan_profile(Table.RECORDS).filter(
        ~pl.col("signature").is_in(excluded_signatures), source=source, record_id=record_id
    )
    return None if rows.select("signature").collect().is_empty() else (source, record_id)


def _list_candidates(profile: ProfileReader, settings: Settings) -> pl.DataFrame:
    """Return the oldest record of each signature, those of `user` sources first.

    The columns include source, record_id, signature and `identifiers`, the person identifiers as one string.
    """
    identifiers = (
        profile.links.filter(pl.col("type").is_in(list_person_types(settings.types)))
        .group_by("signature")
        .agg(identifiers=pl.format("{}:{}", "type", "value").sort().str.join(" "))
    )
    user_sources = [name for name, source in settings.sources.items() if source.kind == "user"]
    records = profile.oldest_records.join(identifiers, on="signature", how="left", maintain_order="left")
    return records.sort(~pl.col("source").is_in(user_sources), maintain_order=True)
