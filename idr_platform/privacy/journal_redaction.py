"""Deletes erased subjects from the journal."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from idr_platform.pipeline.suppression.matcher import HashGroup, SuppressionMatcher
from idr_platform.pipeline.suppression.payload_search import ERASED_TEXT
from idr_platform.pipeline.suppression.text_search import (
    MIN_SEARCHED_ID_LENGTH,
    match_identifier_mentions,
    match_name_mentions,
)
from idr_platform.privacy.stored_payloads import search_received_payloads
from idr_platform.privacy.suppression_hashes import normalise_identifier_ref
from idr_platform.store.decision_subjects import (
    AssignSubject,
    BlockSubject,
    DenySenderSubject,
    PairSubject,
    RecordKey,
    RetractRecordsSubject,
    Subject,
)
from idr_platform.store.journal.connection import open_journal
from idr_platform.store.journal.decisions import DecisionRepository
from idr_platform.store.journal.received import ReceivedRepository
from idr_platform.store.journal.table_scan import TableScanner
from idr_platform.store.row_selection import build_record_key_frame


def redact_journal(directory: Path, matcher: SuppressionMatcher) -> None:
    """Delete the subjects from the received payloads, the decisions, and all other journal tables."""
    positions = search_received_payloads(directory, matcher, with_candidates=False)["line"]
    with open_journal(directory, immediate=True) as journal:
        ReceivedRepository(journal).delete_positions(positions)
        _redact_decisions(DecisionRepository(journal), matcher)
        scanner = TableScanner(journal)
        for table in scanner.list_tables():
            _delete_matching_rows(scanner, table, matcher)


def _redact_decisions(repository: DecisionRepository, matcher: SuppressionMatcher) -> None:
    """Remove the subjects from each decision, and erase its note. The number, author and time remain."""
    decisions = repository.list_decisions()
    subjects = [decision.subject for decision in decisions]
    record_keys = build_record_key_frame(
        {key for subject in subjects if subject for key in subject.record_keys}
    )
    erased_keys = set(record_keys.filter(matcher.match_record_keys(record_keys)).rows())
    # A note is an operator's comment and not a person's data, so an ambiguous mention is enough to erase it.
    notes = pl.Series([decision.note for decision in decisions], dtype=pl.String)
    note_mask = match_identifier_mentions(matcher, notes, min_id_length=MIN_SEARCHED_ID_LENGTH)
    note_mask |= match_name_mentions(matcher, notes)
    senders = [
        each.sender if isinstance(each, AssignSubject | DenySenderSubject) else None for each in subjects
    ]
    sender_mask = match_identifier_mentions(matcher, pl.Series(senders, dtype=pl.String))

    redacted_numbers = set()
    for decision, has_erased_note, has_erased_sender in zip(decisions, note_mask, sender_mask, strict=True):
        subject = _redact_subject(decision.subject, erased_keys, matcher)
        if has_erased_sender:
            subject = replace(subject, sender=None) if isinstance(subject, AssignSubject) else None
        if subject != decision.subject or decision.undoes in redacted_numbers:
            redacted_numbers.add(decision.number)
        elif not has_erased_note:
            continue
        repository.redact_decision(decision.number, subject, decision.note and ERASED_TEXT)


def _redact_subject(
    subject: Subject | None, erased_keys: set[RecordKey], matcher: SuppressionMatcher
) -> Subject | None:
    """Return a decision's `subject` without the erased values, or None if nothing meaningful remains."""

    def drop_erased_keys(record_keys: tuple[RecordKey, ...]) -> tuple[RecordKey, ...]:
        return tuple(key for key in record_keys if key not in erased_keys)

    match subject:
        case BlockSubject():
            identifiers = normalise_identifier_ref(subject.identifier, matcher.settings)
            return None if matcher.match_identifiers(identifiers, HashGroup.OWN).any() else subject
        case PairSubject():
            left, right = drop_erased_keys(subject.left), drop_erased_keys(subject.right)
            return replace(subject, left=left, right=right) if left and right else None
        case RetractRecordsSubject() | AssignSubject():
            records = drop_erased_keys(subject.records)
            return replace(subject, records=records) if records else None
    return subject


def _delete_matching_rows(scanner: TableScanner, table: str, matcher: SuppressionMatcher) -> None:
    """Delete the rows of `table` that contain a subject's identifier or record key."""
    rows = scanner.read_rows(table)
    if not rows:
        return
    texts = [" , ".join(cell for cell in row.values() if isinstance(cell, str)) for row in rows.values()]
    mask = match_identifier_mentions(matcher, pl.Series(texts, dtype=pl.String))
    if {"source", "record_id"} <= next(iter(rows.values())).keys():
        mask |= matcher.match_record_keys(
            build_record_key_frame((row["source"], row["record_id"]) for row in rows.values())
        )
    scanner.delete_rows(table, pl.Series(list(rows)).filter(mask))
