"""Decides whether a raw payload, quarantined or received over HTTP, belongs to a data subject.

A JSON payload is read with its source's mapping, so that an id counts only in the field that is mapped to it.
"""

from enum import StrEnum, auto
from typing import NamedTuple

import polars as pl

from idr_platform.errors import IdrError
from idr_platform.pipeline.stored_signatures import normalise_stored_signatures
from idr_platform.pipeline.suppression.matcher import (
    HashGroup,
    SuppressionMatcher,
    create_empty_mask,
    list_identifiers,
)
from idr_platform.pipeline.suppression.text_search import (
    EMAIL_PATTERN,
    MIN_SEARCHED_ID_LENGTH,
    match_identifier_mentions,
    match_name_mentions,
    match_other_emails,
)
from idr_platform.settings import Settings
from idr_platform.settings.rules import list_person_types
from idr_platform.settings.sources import Source
from idr_platform.sources.file_reader import build_read_request
from idr_platform.sources.readers.json_lines import parse_lines
from idr_platform.sources.readers.table import LINE, PAYLOAD
from idr_platform.sources.record_ids import build_content_ids
from idr_platform.sources.row_mapping import map_rows

ERASED_TEXT = "(erased)"
JSON_OBJECT_PATTERN = r"^\s*\{[^\n]*$"


class CandidateReason(StrEnum):
    """Why a row may belong to a data subject, although the evidence is not conclusive."""

    NAME = auto()  # it contains the subject's name
    ID = auto()  # it contains a short id outside a mapped field, or an identifier in another person's row
    RETRACTED = auto()  # it is a retracted record with values that the subject's records do not have

    @property
    def description(self) -> str:
        return {
            CandidateReason.NAME: "contains their name",
            CandidateReason.ID: "contains a value that equals one of their ids or identifiers",
            CandidateReason.RETRACTED: "a retracted record that was or would be linked to them",
        }[self]


class PayloadMatches(NamedTuple):
    """Two boolean masks over the same payloads."""

    is_match: pl.Series
    is_searchable: pl.Series  # false for a valid tracking event, which is judged only as a record


def match_payloads(matcher: SuppressionMatcher, source_name: str, payloads: pl.Series) -> PayloadMatches:
    """Match the `payloads` of one source by the subject's identifiers. A name alone is never a match."""
    is_match = matcher.match_values(payloads, HashGroup.PAYLOAD.qualify(source_name))
    is_searchable = ~create_empty_mask(len(payloads))
    source = matcher.settings.sources.get(source_name)
    records = map_payloads(payloads, source_name, source) if source else None
    if source and records is not None:
        is_subject = matcher.match_records(records, matcher.match_signatures(records.drop(LINE)))
        is_match = is_match.scatter(records[LINE].filter(is_subject), True)
        if source.format == "segment":
            is_searchable = is_searchable.scatter(records[LINE], False)

    indices = (is_searchable & ~is_match).arg_true()
    indices = indices.filter(match_identifier_mentions(matcher, payloads.gather(indices)))
    if records is not None and len(indices):
        # A payload whose mapped fields identify another person only mentions the subject.
        mentioning = records.filter(pl.col(LINE).is_in(indices.implode()))
        indices = indices.filter(
            ~indices.is_in(_find_identified_rows(mentioning, matcher.settings).implode())
        )
    # A malformed row has no mapped fields, so another email and no name of the subject count likewise.
    texts = payloads.gather(indices)
    has_name = match_name_mentions(matcher, texts.cast(pl.String).str.replace_all(EMAIL_PATTERN, ""))
    indices = indices.filter(has_name | ~match_other_emails(matcher, texts))
    return PayloadMatches(is_match.scatter(indices, True), is_searchable)


def classify_candidates(matcher: SuppressionMatcher, payloads: pl.Series) -> pl.Series:
    """Return the CandidateReason of each payload that is no match, or null if it is unrelated."""
    has_name = match_name_mentions(matcher, payloads)
    has_id = match_identifier_mentions(matcher, payloads, min_id_length=MIN_SEARCHED_ID_LENGTH)
    reason = pl.when(has_id).then(pl.lit(CandidateReason.ID.value))
    return pl.select(reason.when(has_name).then(pl.lit(CandidateReason.NAME.value))).to_series()


def match_quarantine(matcher: SuppressionMatcher, quarantine: pl.DataFrame) -> pl.Series:
    """Match the rows of `quarantine`, which has the columns source, payload and optionally record_id."""
    mask = create_empty_mask(quarantine.height)
    for source_name in quarantine["source"].unique():
        indices = (quarantine["source"] == source_name).arg_true()
        matches = match_payloads(matcher, source_name, quarantine["payload"].gather(indices))
        mask = mask.scatter(indices.filter(matches.is_match), True)
    return mask | matcher.match_record_keys(quarantine) if "record_id" in quarantine.columns else mask


def redact_payloads(matcher: SuppressionMatcher, quarantine: pl.DataFrame) -> pl.DataFrame:
    """Erase the payload and record_id of the rows that `match_quarantine` matches.

    The rows keep their file and line, so that each is accounted for and can be found upstream.
    """
    is_match = match_quarantine(matcher, quarantine)
    redacted = quarantine.with_columns(
        payload=pl.when(is_match).then(pl.lit(ERASED_TEXT)).otherwise("payload")
    )
    if "record_id" in redacted.columns:
        return redacted.with_columns(pl.when(~is_match).then("record_id"))
    return redacted


def map_payloads(payloads: pl.Series, source_name: str, source: Source) -> pl.DataFrame | None:
    """Read the JSON objects among `payloads` as records, or return None if there are none.

    The columns are LINE (the index in `payloads`), source, record_id and the source's mapped columns.
    """
    indices = payloads.str.contains(JSON_OBJECT_PATTERN).arg_true()
    if indices.is_empty():
        return None
    table = parse_lines(payloads.gather(indices), build_read_request(source), first_line=0).frame
    frames = []
    # A row without its key still has identifiers, so it is mapped again as if the source had no key.
    for mapping in (source, source.model_copy(update={"key": None})):
        if table.is_empty():
            break
        try:
            batch = map_rows(table, mapping)
        except IdrError:
            # The objects lack a mapped column, so they can only be searched as text.
            break
        is_rejected = pl.col(LINE).is_in(batch.quarantine["line"].implode())
        mapped, table = table.filter(~is_rejected), table.filter(is_rejected)
        rows = batch.rows.with_columns(indices.gather(mapped[LINE]).alias(LINE))
        if not source.key and mapped.height:
            # The registry reader names a record without a key by its whole payload.
            rows = rows.with_columns(record_id=build_content_ids(mapped.select(PAYLOAD)))
        frames.append(rows)
    if not frames:
        return None
    return pl.concat(frames, how="diagonal_relaxed").with_columns(source=pl.lit(source_name, pl.Categorical))


def _find_identified_rows(records: pl.DataFrame, settings: Settings) -> pl.Series:
    """Return the LINE of each of `records`, from `map_payloads`, that has a person identifier."""
    if records.is_empty():
        return records[LINE]
    identifiers = list_identifiers(normalise_stored_signatures(records.drop(LINE), settings), settings)
    personal = identifiers.filter(pl.col("type").is_in(list_person_types(settings.types)))
    return records[LINE].gather(personal["signature"])
