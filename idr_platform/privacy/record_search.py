"""Finds a data subject's inactive records: those that were removed or retracted but are still stored."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from idr_platform.core.columns import ADOPTED_ID_COLUMN
from idr_platform.core.normalise.agreement import compare_given_names
from idr_platform.pipeline.suppression.matcher import GIVEN_NAME, SuppressionMatcher, list_identifiers
from idr_platform.privacy.suppression_hashes import (
    classify_identifiers,
    hash_identity,
    read_normalised_signatures,
    read_signatures,
)
from idr_platform.settings import Settings
from idr_platform.settings.rules import list_person_types
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS
from idr_platform.sources.record_versions import RecordStatus
from idr_platform.store.erasure_log import Hashes
from idr_platform.store.row_selection import build_record_key_frame, is_in_series, scan_records_by_key
from idr_platform.store.snapshot import Snapshot, read_manifest
from idr_platform.store.tables import Table

IS_CURRENT = pl.col("status").is_null()
IS_RETRACTED = pl.col("status").eq_missing(RecordStatus.RETRACTED.value).any().over(RECORD_KEY_COLUMNS)
PERSONAL_ATTRIBUTES = ("given_key", "family_key", "date_of_birth", "postcode")


@dataclass(frozen=True)
class RecordSearch:
    """The result of `search_records`. The record frames have the columns of the stored records table."""

    records: pl.DataFrame  # the subject's
    candidates: pl.DataFrame  # retracted records that may be the subject's or another person's
    identifiers: pl.DataFrame  # see `classify_identifiers`
    identity_hashes: Hashes


def build_file_column(snapshot: Snapshot) -> pl.Expr:
    """Build the column file, the origin of each record, from the column load."""
    files = {load.number: load.file for load in snapshot.state.loads.values()}
    return pl.col("load").replace_strict(files, return_dtype=pl.String).alias("file")


def search_records(
    snapshot: Snapshot,
    profile_ids: Sequence[str],
    record_keys: pl.DataFrame,
    named_identifiers: pl.DataFrame,
    previous: SuppressionMatcher,
) -> RecordSearch:
    """Extend the subject's known `record_keys` (source, record_id) with their inactive records.

    `named_identifiers` (type, value, key) come from the request. `previous` contains the subject's earlier
    erasures, if any: a record that one of them left in the store remains a candidate.
    """
    settings = previous.settings
    records = scan_records_by_key(snapshot, record_keys).collect()
    inactive = (
        snapshot.scan_table(Table.RECORDS)
        .filter(~IS_CURRENT)
        .select(*RECORD_KEY_COLUMNS, "signature")
        .collect()
    )

    # An inactive record may have another identifier of the subject, which may lead to another record.
    while True:
        signatures = read_normalised_signatures(snapshot, records["signature"], settings)
        values = pl.concat([list_identifiers(signatures, settings), named_identifiers], how="diagonal")
        identifiers = classify_identifiers(values, profile_ids, snapshot, settings)
        hashes = hash_identity(identifiers, signatures, snapshot, settings, previous.key)
        matcher = SuppressionMatcher.from_hashes(previous.key, [hashes], settings)

        inactive = inactive.join(records, on=RECORD_KEY_COLUMNS, how="anti")
        raw = read_signatures(snapshot, inactive["signature"])
        matching_signatures = raw["signature"].filter(matcher.match_signatures(raw.drop("signature")))
        matches = _read_inactive_records(
            snapshot, inactive.filter(is_in_series("signature", matching_signatures))
        )
        accepted = _drop_ambiguous_records(matches, signatures, identifiers, snapshot, settings)
        accepted = accepted.filter(~previous.match_excluded_records(accepted))
        if accepted.is_empty():
            break
        records = pl.concat([records, accepted])

    former_members = _read_inactive_records(snapshot, _list_former_members(profile_ids, snapshot))
    former_members = former_members.join(records, on=RECORD_KEY_COLUMNS, how="anti")
    removed = _drop_other_names(former_members.filter(~IS_RETRACTED), signatures, snapshot, settings)
    excluded = _read_inactive_records(snapshot, inactive.filter(previous.match_excluded_records(inactive)))
    candidates = pl.concat([matches, former_members.filter(IS_RETRACTED), excluded])
    candidates = candidates.join(removed, on=RECORD_KEY_COLUMNS, how="anti").unique()
    return RecordSearch(pl.concat([records, removed]), candidates, identifiers, hashes)


def _read_inactive_records(snapshot: Snapshot, record_keys: pl.DataFrame) -> pl.DataFrame:
    """Return all versions of `record_keys`, except of a key whose current version is another person's."""
    rows = scan_records_by_key(snapshot, record_keys).collect()
    return rows.filter(~IS_CURRENT.any().over(RECORD_KEY_COLUMNS))


def _list_former_members(profile_ids: Sequence[str], snapshot: Snapshot) -> pl.DataFrame:
    """Return the source and record_id of each record that the profiles had in an earlier snapshot."""
    frames = [build_record_key_frame([])]
    for earlier in read_manifest(snapshot.directory).snapshots.values():
        if profile_ids and earlier.number < snapshot.number:
            members = earlier.scan_table(Table.RECORDS).filter(pl.col("profile_id").is_in(profile_ids))
            frames.append(members.select(RECORD_KEY_COLUMNS).collect())
    return pl.concat(frames).unique()


def _drop_ambiguous_records(
    records: pl.DataFrame,
    subject_signatures: pl.DataFrame,
    subject_identifiers: pl.DataFrame,
    snapshot: Snapshot,
    settings: Settings,
) -> pl.DataFrame:
    """Drop the retracted `records` that may have been retracted because they are another person's.

    A retracted record is kept only if it has an own identifier of the subject, and no person identifier or
    PERSONAL_ATTRIBUTES value that the subject lacks.
    """
    retracted = records.filter(IS_RETRACTED)
    if retracted.is_empty():
        return records
    signatures = read_normalised_signatures(snapshot, retracted["signature"], settings)
    attributes = [name for name in PERSONAL_ATTRIBUTES if name in signatures.columns]
    if subject_signatures.is_empty():
        # The request names an identifier that only inactive records have. They must agree with each other.
        is_one_person = all(signatures[name].drop_nulls().n_unique() <= 1 for name in attributes)
        return records if is_one_person else records.filter(~IS_RETRACTED)

    identifiers = list_identifiers(signatures, settings).join(
        subject_identifiers.select("type", "key", "is_shared").unique(), on=["type", "key"], how="left"
    )
    is_personal = pl.col("type").is_in([ADOPTED_ID_COLUMN, *list_person_types(settings.types)])
    is_unknown = pl.col("is_shared").is_null()
    consistent = (
        identifiers.group_by("signature")
        .agg(has_own=(~pl.col("is_shared")).any(), has_unknown=(is_personal & is_unknown).any())
        .filter("has_own", ~pl.col("has_unknown"))
    )
    for name in attributes:
        known_values = subject_signatures.get_column(name, default=signatures[name].clear())
        signatures = signatures.filter(pl.col(name).is_null() | is_in_series(name, known_values))
    consistent = consistent.join(signatures, on="signature", how="semi")
    is_consistent = is_in_series("signature", consistent["signature"]).all().over(RECORD_KEY_COLUMNS)
    return records.filter(~IS_RETRACTED | is_consistent)


def _drop_other_names(
    records: pl.DataFrame, subject_signatures: pl.DataFrame, snapshot: Snapshot, settings: Settings
) -> pl.DataFrame:
    """Drop the `records` whose given name differs from every given name in `subject_signatures`."""
    if records.is_empty():
        return records
    names = read_normalised_signatures(snapshot, records["signature"], settings).select(
        "signature", GIVEN_NAME
    )
    subject_names = set(subject_signatures.select(GIVEN_NAME).to_series().drop_nulls())
    other_signatures = [
        signature
        for signature, name in names.iter_rows()
        if {compare_given_names(name, subject_name) for subject_name in subject_names} == {"differ"}
    ]
    return records.filter(~pl.col("signature").is_in(other_signatures).any().over(RECORD_KEY_COLUMNS))
