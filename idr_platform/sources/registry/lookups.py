"""Find each record's entity with the first of its source's look-ups that has a result."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, partial

import polars as pl

from idr_platform.core.normalise.series import make_null_series
from idr_platform.settings.server import LookUp
from idr_platform.settings.sources import to_column_list
from idr_platform.sources.quarantine_reasons import QuarantineReason
from idr_platform.sources.readers.table import find_column
from idr_platform.sources.readers.values import to_text
from idr_platform.sources.registry.key_normalisation import (
    list_parent_domains,
    normalise_keys,
    normalise_senders,
    parse_entity_id,
)
from idr_platform.sources.registry.state import LookupResult, RegistryState

type LookupValues = tuple[str | None, ...]  # one record's values for the columns of one look-up


def find_entities(
    table: pl.DataFrame, look_ups: Sequence[LookUp], state: RegistryState
) -> list[LookupResult]:
    """Return one result per row of `table`. A blocked or ambiguous result is final, like a match."""
    results: list[LookupResult | None] = [None] * table.height
    for look_up in look_ups:
        apply_cached = cache(partial(_apply_lookup, look_up, state))
        values_by_row = _read_lookup_values(table, look_up, state)
        results = [
            result or apply_cached(lookup_values)
            for result, lookup_values in zip(results, values_by_row, strict=True)
        ]
    return [result or LookupResult(None, QuarantineReason.NO_ENTITY) for result in results]


def find_senders(table: pl.DataFrame, look_ups: Sequence[LookUp]) -> pl.Series:
    """Return each row's normalised sender, or nulls if no look-up is by sender."""
    senders = (
        normalise_senders(_get_lookup_columns(table, each)[0]) for each in look_ups if each.by == "sender"
    )
    return next(senders, make_null_series(table.height))


def _get_lookup_columns(table: pl.DataFrame, look_up: LookUp) -> list[pl.Series]:
    columns = (find_column(table, name) for name in to_column_list(look_up.columns))
    return [make_null_series(table.height) if column is None else to_text(column) for column in columns]


def _read_lookup_values(table: pl.DataFrame, look_up: LookUp, state: RegistryState) -> Iterator[LookupValues]:
    columns = _get_lookup_columns(table, look_up)
    if look_up.by == "sender":
        columns = list(map(normalise_senders, columns))
    elif look_up.by == "mapping":
        columns = [normalise_keys("mapping", column) for column in columns]
    elif look_up.by == "domain":
        columns = [normalise_keys("domain", _drop_denied_senders(column, state)) for column in columns]
    return zip(*(column.to_list() for column in columns), strict=True)


def _drop_denied_senders(values: pl.Series, state: RegistryState) -> pl.Series:
    """Set denied senders to null, because their domain does not identify an entity either."""
    senders = normalise_senders(values)
    denied = [sender for sender in senders.drop_nulls().unique() if state.is_denied(sender)]
    return values.set(senders.is_in(denied).fill_null(False), None) if denied else values


def _apply_lookup(look_up: LookUp, state: RegistryState, lookup_values: LookupValues) -> LookupResult | None:
    results = {
        result
        for result in _iter_results(look_up, state, lookup_values)
        if result and result.reason != QuarantineReason.NO_ENTITY
    }
    return (
        LookupResult(None, QuarantineReason.AMBIGUOUS_ENTITY)
        if len(results) > 1
        else next(iter(results), None)
    )


def _iter_results(
    look_up: LookUp, state: RegistryState, lookup_values: LookupValues
) -> Iterator[LookupResult | None]:
    def resolve_mapping(*key: str) -> LookupResult | None:
        entry = look_up.table_name, key
        return state.resolve_entity(state.mappings[entry]) if entry in state.mappings else None

    values = [value for value in lookup_values if value]
    if look_up.by == "mapping":
        yield resolve_mapping(*values) if len(values) == len(lookup_values) else None
        return
    for value in values:
        if look_up.by == "id":
            yield state.resolve_entity(parse_entity_id(value, state.settings) or value.strip())
        elif look_up.by == "sender":
            yield state.get_trusted_entity(value)
        elif look_up.by == "domain":
            yield next(filter(None, map(resolve_mapping, list_parent_domains(value))), None)
        else:
            slugs = {slug.strip().lower() for slug in re.findall(look_up.pattern or "", value)}
            results = [resolve_mapping(slug) for slug in slugs if slug]
            # Text that names a known entity and an unknown one may be about either.
            yield from (
                (result or LookupResult(None, QuarantineReason.AMBIGUOUS_ENTITY) for result in results)
                if any(results)
                else ()
            )
