"""Extracts withdrawals from received payloads, so that they take effect before any run reads them."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import polars as pl

from idr_platform.core.columns import CONSENT_PREFIX, RECORD_COLUMNS, group_id_columns
from idr_platform.core.consent import ConsentState
from idr_platform.core.normalise.signatures import normalise_signatures
from idr_platform.resolution.guard.blocked_values import remove_blocked_values
from idr_platform.settings import Settings
from idr_platform.settings.rules import is_order_type
from idr_platform.settings.sources import Source, to_column_list
from idr_platform.sources.consent.names import infer_category_purpose
from idr_platform.sources.file_reader import read_events
from idr_platform.sources.readers.table import fold_column_name
from idr_platform.sources.segment import DENIED, PREFERENCES
from idr_platform.store.journal.opt_outs import Identifier, Withdrawal

MAX_CATEGORIES = 50  # per event


def select_consent_payloads(lines: Sequence[str], source: Source) -> list[str]:
    """Return the JSON `lines` that may contain a withdrawal, without parsing them."""
    if any(not column.startswith("consent.") for column in _list_consent_columns(source)):
        return list(lines)
    return [line for line in lines if '"consent' in line] if source.format == "segment" else []


def find_withdrawals(
    lines: Sequence[str], source_name: str, settings: Settings, now: datetime
) -> list[Withdrawal]:
    """Return the withdrawals in the JSON `lines` of a source.

    These are the values that its `consent` and `opt_outs` map to withdrawn, and any unmapped category that
    an event explicitly denies. A time after `now` is replaced by `now`, or no grant could lift it.
    """
    source = settings.sources[source_name]
    batch = read_events(lines, source)
    dropped_lines = set(batch.list_dropped_lines())
    valid_lines = [line for number, line in enumerate(lines, 1) if number not in dropped_lines]
    purposes_by_row = [
        {
            purpose
            for purpose in source.purposes
            if row.get(CONSENT_PREFIX + purpose) == ConsentState.WITHDRAWN
        }
        | _find_unmapped_denials(json.loads(line), source, settings)
        for line, row in zip(valid_lines, batch.rows.iter_rows(named=True), strict=True)
    ]
    rows = batch.rows.filter(pl.Series(list(map(bool, purposes_by_row)), dtype=pl.Boolean))
    if rows.is_empty():
        return []
    identifiers_by_row = _list_identifiers(rows, source_name, settings)
    return [
        Withdrawal(identifiers, purpose, min(row.get("time") or now, now), (source_name, row["record_id"]))
        for row, identifiers, purposes in zip(
            rows.to_dicts(), identifiers_by_row, filter(None, purposes_by_row), strict=True
        )
        if identifiers
        for purpose in purposes
    ]


def _list_identifiers(rows: pl.DataFrame, source_name: str, settings: Settings) -> list[list[Identifier]]:
    """Return the normalised identifiers of each mapped row, without blocked values and order ids."""
    signatures = rows.drop(*RECORD_COLUMNS, "brand", strict=False).with_columns(
        source=pl.lit(source_name, pl.Categorical)
    )
    signatures = normalise_signatures(signatures.with_row_index("signature"), settings)
    signatures, _ = remove_blocked_values(signatures, settings)
    types_by_column = {
        column: type_
        for type_, columns in group_id_columns(signatures.columns).items()
        if not is_order_type(type_)
        for column in columns
    }
    return [
        [(type_, row[column]) for column, type_ in types_by_column.items() if row[column]]
        for row in signatures.to_dicts()
    ]


def _find_unmapped_denials(event: dict[str, Any], source: Source, settings: Settings) -> set[str]:
    """Return the purposes of the categories that `event` denies and that `source` does not map."""
    mapped_columns = set(map(fold_column_name, _list_consent_columns(source)))
    purposes = set()
    for category in list(_iter_denied_categories(event))[:MAX_CATEGORIES]:
        if fold_column_name(f"consent.{category}") not in mapped_columns:
            purposes.add(infer_category_purpose(category))
            purposes.update(
                audience.purpose
                for audience in settings.audiences.values()
                if fold_column_name(audience.purpose) == fold_column_name(category)
            )
    return purposes


def _list_consent_columns(source: Source) -> list[str]:
    return [
        column
        for columns in (*source.consent.values(), *source.opt_outs.values())
        for column in to_column_list(columns)
    ]


def _iter_denied_categories(event: dict[str, Any]) -> Iterator[str]:
    if isinstance(preferences := _get_nested_value(event, PREFERENCES), dict):
        yield from (name for name, allowed in preferences.items() if str(allowed).lower() == "false")
    if isinstance(denied := _get_nested_value(event, DENIED), list):
        yield from (name for name in denied if isinstance(name, str))


def _get_nested_value(document: Any, dotted_path: str) -> Any:
    for key in dotted_path.split("."):
        document = document.get(key) if isinstance(document, dict) else None
    return document
