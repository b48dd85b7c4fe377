"""Builds the response to an access request: a data subject's data, and where it was sent."""

import json
from dataclasses import asdict
from typing import Any

import polars as pl

from idr_platform.core.columns import RECORD_COLUMNS
from idr_platform.core.consent_columns import CONSENT_EVENT_COLUMNS
from idr_platform.core.properties import list_property_columns, pop_properties
from idr_platform.privacy.data_subject import DataSubject
from idr_platform.privacy.record_search import build_file_column
from idr_platform.privacy.snapshot_rewrite import find_row_deletions
from idr_platform.privacy.suppression_hashes import read_signatures
from idr_platform.queries.lineage import find_decisions, list_former_ids, list_history
from idr_platform.queries.profile_reader import ProfileReader
from idr_platform.queries.profile_traits import describe_traits
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS
from idr_platform.store.journal.decisions import read_decisions
from idr_platform.store.row_selection import has_record_key_in
from idr_platform.store.snapshot import Snapshot, read_manifest
from idr_platform.store.sql import connect_snapshot
from idr_platform.store.tables import Table
from idr_platform.sync.status import read_ledger

RECORD_VERSION_COLUMNS = [*RECORD_KEY_COLUMNS, "load", "version"]


def export_subject_data(subject: DataSubject) -> dict[str, Any]:
    """Return the subject's data as plain values. Only `guessed_records` can be another person's.

    `candidates` gives the file and line of rows that may be the subject's, and none of their content.
    """
    snapshot, records = subject.snapshot, subject.records
    unserved = _find_unserved_records(subject)
    consents = pl.concat(
        each.scan_table(Table.CONSENTS)
        .filter(has_record_key_in(rows))
        .select(list(CONSENT_EVENT_COLUMNS))
        .collect()
        for each, rows in [(snapshot, records), *unserved]
    )
    return {
        "brand": subject.project.brand,
        "profile_id": next(iter(subject.profile_ids), None),
        "profile_ids": subject.profile_ids,
        "records": _describe_records(records.filter(~pl.col("is_probabilistic")), snapshot),
        "guessed_records": _describe_records(records.filter("is_probabilistic"), snapshot),
        "unserved_records": [row for each, rows in unserved for row in _describe_records(rows, each)],
        "identifiers": subject.identifiers.to_dicts(),
        "consents": consents.unique().sort("purpose", "time", "value", *RECORD_KEY_COLUMNS).to_dicts(),
        "opt_outs": subject.opt_outs.drop(RECORD_KEY_COLUMNS).sort("time", "value").to_dicts(),
        "quarantined_rows": subject.quarantine.to_dicts(),
        "received": list(map(json.loads, subject.received_payloads)),
        # The id of a record candidate is omitted, because it may be another person's customer number.
        "candidates": [asdict(candidate) for candidate in subject.candidates if candidate.line is not None],
        **_describe_profiles(subject),
    }


def _describe_profiles(subject: DataSubject) -> dict[str, Any]:
    """Return the derived data of the subject's profiles."""
    snapshot = subject.snapshot
    profiles = [ProfileReader(profile_id, snapshot) for profile_id in subject.profile_ids]
    former_ids = list_former_ids(subject.profile_ids, snapshot)
    all_ids = [*subject.profile_ids, *former_ids]
    golden_records = [
        each.scan_profile(Table.GOLDEN_RECORD).collect().row(0, named=True) for each in profiles
    ]
    all_decisions = read_decisions(snapshot.directory)
    decisions = {each.number: each for profile in profiles for each in find_decisions(profile, all_decisions)}
    history = list_history(all_ids, snapshot) if all_ids else []
    return {
        "golden_record": next(iter(golden_records), None),
        "other_golden_records": golden_records[1:],
        "traits": [describe_traits(each)["traits"] for each in profiles],
        "revenue": [
            row
            for each in profiles
            for row in each.scan_profile(Table.REVENUE).sort("currency").collect().to_dicts()
        ],
        "former_ids": former_ids,
        "profile_history": _list_intervals(subject, all_ids),
        "history": [{"time": row["time"], "change": row["change"]} for row in history],
        # A decision's records and note are omitted, because the other side of a split is another person.
        "decisions": [
            {"decision": number, "kind": decisions[number].kind, "time": decisions[number].time}
            for number in sorted(decisions)
        ],
        "sent_to": read_ledger(snapshot.directory, all_ids).to_dicts() if all_ids else [],
    }


def _list_intervals(subject: DataSubject, profile_ids: list[str]) -> list[dict[str, Any]]:
    """Return the subject's rows of `profile_history`. An id outside `profile_ids` may be another person's."""
    keys = subject.records.filter(~pl.col("is_probabilistic")).select(
        pl.col(RECORD_KEY_COLUMNS).cast(pl.String)
    )
    with connect_snapshot(subject.snapshot, ["profile_history"]) as connection:
        connection.register("subject_keys", keys.to_arrow())
        rows = connection.sql("FROM profile_history SEMI JOIN subject_keys USING (source, record_id)").pl()
    own_id = pl.when(pl.col("profile_id").is_in(profile_ids)).then("profile_id")
    return rows.with_columns(own_id).sort(*RECORD_KEY_COLUMNS, "valid_from").to_dicts()


def _find_unserved_records(subject: DataSubject) -> list[tuple[Snapshot, pl.DataFrame]]:
    """Return the subject's stored records that only a held or rolled-back snapshot has, by snapshot."""
    manifest = read_manifest(subject.project.directory)
    numbers = {manifest.newest, manifest.held} - {subject.snapshot.number}
    snapshots = [snapshot for number, snapshot in sorted(manifest.snapshots.items()) if number in numbers]
    results, known_versions = [], subject.records.select(RECORD_VERSION_COLUMNS)
    for number, deletion in find_row_deletions(snapshots, subject.matcher).items():
        rows = deletion.deleted_records.join(known_versions, on=RECORD_VERSION_COLUMNS, how="anti")
        results.append((manifest.snapshots[number], rows))
        known_versions = pl.concat([known_versions, rows.select(RECORD_VERSION_COLUMNS)])
    return results


def _describe_records(records: pl.DataFrame, snapshot: Snapshot) -> list[dict[str, Any]]:
    """Return each of the stored `records` with its file, status and raw attributes, without nulls."""
    source = pl.col("source").cast(pl.String)
    status = pl.col("status").cast(pl.String).fill_null("current")
    properties = list_property_columns(records.columns)
    rows = (
        records.select(source, *RECORD_COLUMNS, *properties, build_file_column(snapshot), status, "signature")
        .join(read_signatures(snapshot, records["signature"]).drop("source"), on="signature")
        .drop("signature")
        .sort(*RECORD_KEY_COLUMNS, "status")
    )
    described = rows.to_dicts()
    for row in described:
        row["properties"] = pop_properties(row) or None
    return [{name: value for name, value in row.items() if value is not None} for row in described]
