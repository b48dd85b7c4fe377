"""The attributes of a cluster of records that the guards compare."""

import gc
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from idr_platform.core.columns import NUMBER_PREFIX, filter_by_prefix, group_id_columns
from idr_platform.core.factorisation import IntArray
from idr_platform.core.normalise.identifiers import build_link_key
from idr_platform.resolution.link.identifier_columns import get_person_columns
from idr_platform.settings import Settings

type SignaturePairs = Sequence[tuple[int, int]]
type FullName = tuple[str, str | None]  # given key and family key

EMPTY_SET: frozenset[Any] = frozenset()  # one shared instance, since most sets of most summaries stay empty
ATTRIBUTE_COLUMNS = ("given_key", "family_key", "birth_key", "suffix_key")


class PersonDetails(NamedTuple):
    """The other normalised values of one record that the guards weigh. The fields are column names."""

    given_key: str | None = None
    middle_key: str | None = None
    family_key: str | None = None
    is_order_assumed: bool | None = None
    gender_key: str | None = None
    organisation: str | None = None  # unlike the key, it has the legal form
    organisation_key: str | None = None
    address_key: str | None = None
    postcode_key: str | None = None
    phone_key: str | None = None
    previous_given_key: str | None = None
    previous_family_key: str | None = None
    previous_address_key: str | None = None
    previous_postcode_key: str | None = None


@dataclass(slots=True)
class ClusterSummary:
    """The distinct identifiers and personal attributes of the records in one cluster."""

    # Identifier type, to link key, to the time at which it was first seen.
    values: dict[str, dict[str, int]] = field(default_factory=dict)
    names: Set[FullName] = EMPTY_SET
    birth_dates: Set[str] = EMPTY_SET
    combinations: Set[tuple[str | None, ...]] = EMPTY_SET  # of person identifiers and name
    # Whether it contains a deterministic cluster of several records. Probabilistic links do not count.
    is_multi_record: bool = False
    suffixes: Set[str] = EMPTY_SET
    id_numbers: Set[tuple[str, str]] = EMPTY_SET  # kind and number
    cannot_link_ends: Set[int] = EMPTY_SET  # n for one endpoint of the nth cannot-link pair, -n for the other
    details: Set[PersonDetails] = EMPTY_SET
    unique_sources: Set[str] = EMPTY_SET  # the sources with `unique: true` that it has a record of

    def merge_from(self, other: ClusterSummary) -> None:
        """Add the contents of `other`. Its containers are reused, so `other` must not be used afterwards."""
        for type_, other_values in other.values.items():
            values = self.values.setdefault(type_, other_values)
            if values is not other_values:
                for value, first_seen in other_values.items():
                    if first_seen <= values.get(value, first_seen):
                        values[value] = first_seen
        self.names = _merge_sets(self.names, other.names)
        self.birth_dates = _merge_sets(self.birth_dates, other.birth_dates)
        self.combinations = _merge_sets(self.combinations, other.combinations)
        self.details = _merge_sets(self.details, other.details)
        if other.suffixes or other.id_numbers or other.cannot_link_ends or other.unique_sources:
            self.unique_sources = _merge_sets(self.unique_sources, other.unique_sources)
            self.suffixes = _merge_sets(self.suffixes, other.suffixes)
            self.id_numbers = _merge_sets(self.id_numbers, other.id_numbers)
            self.cannot_link_ends = _merge_sets(self.cannot_link_ends, other.cannot_link_ends)
        self.is_multi_record |= other.is_multi_record


def _merge_sets(target: Set[Any], source: Set[Any]) -> Set[Any]:
    """Return the union, updating `target` in place unless it is empty."""
    if not target:
        return source
    target |= source
    return target


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable the cycle collector. Summaries have no cycles, and are slower to scan than to build."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def get_guarded_columns(normalised: pl.DataFrame, settings: Settings) -> dict[str, list[str]]:
    """Return the `id:TYPE` column names of `normalised` for each type that a guard counts or compares."""
    limited_columns = {
        name: columns
        for name, columns in group_id_columns(normalised.columns).items()
        if settings.types[name].limit and settings.types[name].enabled
    }
    return limited_columns | get_person_columns(normalised, settings)


def list_guard_input_columns(normalised: pl.DataFrame, settings: Settings) -> list[str]:
    """Return the names of all columns of `normalised` that the guards read."""
    id_columns = [
        column for columns in get_guarded_columns(normalised, settings).values() for column in columns
    ]
    number_columns = filter_by_prefix(normalised.columns, NUMBER_PREFIX)
    detail_columns = [name for name in PersonDetails._fields if name in normalised.columns]
    attribute_columns = dict.fromkeys([*ATTRIBUTE_COLUMNS, *detail_columns])
    return [*id_columns, *attribute_columns, *number_columns, "source", "first_seen", "records"]


def build_cluster_summaries(
    normalised: pl.DataFrame,
    cluster_labels: IntArray,
    signatures: IntArray,
    cannot_link: SignaturePairs,
    settings: Settings,
) -> dict[int, ClusterSummary]:
    """Return a summary of the selected `signatures` for each of their cluster labels.

    `normalised` has the `list_guard_input_columns`. `cluster_labels` is indexed by signature.
    """
    type_by_column = {
        column: name
        for name, columns in get_guarded_columns(normalised, settings).items()
        for column in columns
    }
    number_columns = filter_by_prefix(normalised.columns, NUMBER_PREFIX)
    rows = normalised.select(list_guard_input_columns(normalised, settings))[signatures].select(
        pl.Series("cluster", cluster_labels[signatures]),
        pl.col("first_seen").to_physical().fill_null(0),
        *ATTRIBUTE_COLUMNS,
        "records",
        *(
            build_link_key(name, pl.col(column), settings.types[name]).alias(column)
            for column, name in type_by_column.items()
        ),
        *number_columns,
        *(
            name if name in normalised.columns else pl.lit(None).alias(name)
            for name in PersonDetails._fields
            if name not in ATTRIBUTE_COLUMNS
        ),
    )
    if rows.height > 2 * rows["cluster"].n_unique():
        # The orders of one customer usually have identical attributes, so deduplicate before the Python loop.
        rows = (
            rows.group_by(pl.exclude("first_seen", "records"))
            .agg(pl.col("first_seen").min(), pl.col("records").sum())
            .select(rows.columns)
        )
    person_columns = [
        column for columns in get_person_columns(normalised, settings).values() for column in columns
    ]
    summaries = _summarise_rows(
        rows, type_by_column, number_columns, [*person_columns, "given_key", "family_key"]
    )

    record_counts = rows.group_by("cluster").agg(pl.col("records").sum())
    for label in record_counts.filter(pl.col("records") > 1)["cluster"].to_list():
        summaries[label].is_multi_record = True
    for source in settings.unique_sources:
        is_from_source = (normalised["source"].gather(signatures) == source).to_numpy()
        for label in cluster_labels[signatures[is_from_source]].tolist():
            summaries[label].unique_sources = _merge_sets(summaries[label].unique_sources, {source})
    for pair_number, endpoints in enumerate(cannot_link, start=1):
        for label, end in zip(
            cluster_labels[np.array(endpoints)].tolist(), (pair_number, -pair_number), strict=True
        ):
            if label in summaries:
                summaries[label].cannot_link_ends = _merge_sets(summaries[label].cannot_link_ends, {end})
    return summaries


def _summarise_rows(
    rows: pl.DataFrame,
    type_by_column: dict[str, str],
    number_columns: list[str],
    combination_columns: list[str],
) -> dict[int, ClusterSummary]:
    """Summarise each cluster. `rows` starts with the columns cluster, first_seen and ATTRIBUTE_COLUMNS."""
    identifier_indices = [(rows.columns.index(column), name) for column, name in type_by_column.items()]
    number_indices = [(rows.columns.index(column), column) for column in number_columns]
    get_combination = itemgetter(*map(rows.columns.index, combination_columns))
    get_details = itemgetter(*map(rows.columns.index, PersonDetails._fields))
    empty_combination = (None,) * len(combination_columns)

    summaries: dict[int, ClusterSummary] = {}
    for row in zip(*(column.to_list() for column in rows), strict=True):
        label, first_seen, given, family, birth_date, suffix = row[:6]
        values: dict[str, dict[str, int]] = {}
        for index, name in identifier_indices:
            if row[index] is not None:
                values.setdefault(name, {})[row[index]] = first_seen
        combination = get_combination(row)
        row_summary = ClusterSummary(
            values,
            {(given, family)} if given else EMPTY_SET,
            {birth_date} if birth_date else EMPTY_SET,
            EMPTY_SET if combination == empty_combination else {combination},
        )
        if any(details := get_details(row)):
            row_summary.details = {PersonDetails._make(details)}
        if suffix:
            row_summary.suffixes = {suffix}
        if number_indices:
            row_summary.id_numbers = {(kind, row[index]) for index, kind in number_indices if row[index]}
        if (summary := summaries.setdefault(label, row_summary)) is not row_summary:
            summary.merge_from(row_summary)
    return summaries
