"""Selects each profile's surviving value among the candidates for a field.

A strategy is a sequence of filters, each of which keeps the candidates with the highest score in their
profile. A filter is one pass over integers: it needs no sort, and no other profile affects it.
"""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from idr_platform.core.columns import MICROSECONDS_PER_DAY
from idr_platform.core.factorisation import build_mask, factorise_rows
from idr_platform.resolution.golden.amounts import parse_numbers
from idr_platform.resolution.golden.candidates import (
    COMPARISON_KEYS,
    UNDATED,
    Candidates,
    MemberAttributes,
    RowIndices,
)
from idr_platform.settings.golden import FieldRule


def _replace_survivors(
    survivors: RowIndices, survivor_by_candidate: RowIndices, replacements: RowIndices
) -> RowIndices:
    """Return `survivors`, with each of `replacements` in place of the survivor of its profile."""
    is_replaced = build_mask(survivor_by_candidate[replacements], len(survivor_by_candidate))
    return np.concatenate([survivors[~is_replaced[survivors]], replacements])


class SurvivorSelector:
    """Applies a field's rule to its candidates. All `rows` are row indices of `candidates`."""

    def __init__(self, members: MemberAttributes, candidates: Candidates, rule: FieldRule) -> None:
        self.members = members
        self.candidates = candidates
        self.rule = rule
        self.profiles = members.profiles[candidates.member_rows].astype(np.intp)
        self.eligible_rows = self._keep_highest(np.arange(len(self.profiles)), ~candidates.is_fallback)

    def select_survivors(self) -> RowIndices:
        """Return one candidate for each profile that has any."""
        survivors = self._apply_strategy(self.eligible_rows)
        if self.candidates.values.width > 1:
            return self._prefer_complete_addresses(survivors)
        has_keys = self.candidates.values.columns[0] in COMPARISON_KEYS
        return self._prefer_mixed_case(survivors) if has_keys else survivors

    def get_profile_survivors(self, survivors: RowIndices) -> RowIndices:
        """Return, for each candidate, the element of `survivors` that has the same profile."""
        survivor_by_profile = np.empty(self.members.profile_count, np.intp)
        survivor_by_profile[self.profiles[survivors]] = survivors
        return survivor_by_profile[self.profiles]

    def _apply_strategy(self, rows: RowIndices) -> RowIndices:
        members, strategy = self.members, self.rule.strategy
        if strategy == "first_non_null":
            return self._keep_oldest(rows)
        if strategy == "most_recent":
            rows = self._keep_highest_members(rows, members.timestamps)
        elif strategy == "most_frequent":
            rows = self._keep_most_frequent(rows)
        elif strategy in ("min", "max"):
            rows = self._keep_highest(rows, self._rank_values(rows, descending=strategy == "min"))
        elif self.rule.source_priority:
            rows = self._drop_stale_values(rows)
        if self.rule.source_priority:
            rows = self._keep_highest_members(rows, members.rank_sources(self.rule.source_priority))
        rows = self._keep_highest_members(rows, members.timestamps)
        untied_rows, tied_rows = self._partition_ties(rows)
        tied_rows = self._keep_highest_members(self._keep_most_frequent(tied_rows), members.is_user)
        return np.concatenate([untied_rows, self._keep_oldest(tied_rows)])

    def _prefer_complete_addresses(self, survivors: RowIndices) -> RowIndices:
        """Replace each surviving address by the most complete one that agrees with all of its parts."""
        keys = self.candidates.keys
        part_counts = keys.select(pl.sum_horizontal(pl.all().is_not_null())).to_series().to_numpy()
        survivor_by_candidate = self.get_profile_survivors(survivors)
        rows = np.flatnonzero(part_counts > part_counts[survivor_by_candidate])
        for column in keys:
            surviving_keys = column.gather(survivor_by_candidate[rows])
            rows = rows[
                (surviving_keys.is_null() | surviving_keys.eq_missing(column.gather(rows))).to_numpy()
            ]
        replacements = self._apply_strategy(self._keep_highest(rows, part_counts[rows]))
        return _replace_survivors(survivors, survivor_by_candidate, replacements)

    def _prefer_mixed_case(self, survivors: RowIndices) -> RowIndices:
        """Replace each surviving name in a single case, such as EUGENE, by the same name in mixed case."""
        values, survivor_by_candidate = (
            self.candidates.values.to_series(),
            self.get_profile_survivors(survivors),
        )
        is_mixed_case = values.str.contains(r"\p{Lu}\p{Ll}").to_numpy()
        rows = np.flatnonzero(is_mixed_case & ~is_mixed_case[survivor_by_candidate])
        is_same_name = (
            values.gather(rows).str.to_lowercase()
            == values.gather(survivor_by_candidate[rows]).str.to_lowercase()
        )
        return _replace_survivors(
            survivors, survivor_by_candidate, self._apply_strategy(rows[is_same_name.to_numpy()])
        )

    def _drop_stale_values(self, rows: RowIndices) -> RowIndices:
        """Drop the rows more than `stale_after_days` older than their profile's newest. Undated rows stay."""
        if self.rule.stale_after_days is None:
            return rows
        timestamps = self.members.timestamps[self.candidates.member_rows[rows]]
        expiry_times = timestamps + self.rule.stale_after_days * MICROSECONDS_PER_DAY
        return rows[
            (timestamps == UNDATED) | (expiry_times >= self._compute_profile_maximums(rows, timestamps))
        ]

    def _keep_most_frequent(self, rows: RowIndices) -> RowIndices:
        """Keep the rows whose value occurs in the most records among their profile's `rows`."""
        codes = factorise_rows(self.candidates.keys[rows].with_columns(_profile=self.profiles[rows])).codes
        record_counts = np.bincount(codes, self.members.record_counts[self.candidates.member_rows[rows]])
        return self._keep_highest(rows, record_counts[codes])

    def _keep_oldest(self, rows: RowIndices) -> RowIndices:
        """Keep one row per profile: the first candidate of its oldest member."""
        rows = self._keep_highest_members(rows, self.members.age_score)
        return self._keep_highest(rows, -rows)

    def _rank_values(self, rows: RowIndices, *, descending: bool) -> NDArray[Any]:
        """Rank numbers by magnitude and above all text, and text in lexicographic order."""
        values = self.candidates.values.to_series().gather(rows).cast(pl.String)
        numeric_ranks = parse_numbers(values).rank("dense", descending=descending) + len(values)
        return numeric_ranks.fill_null(values.rank("dense", descending=descending)).to_numpy()

    def _partition_ties(self, rows: RowIndices) -> tuple[RowIndices, RowIndices]:
        """Return the rows that are the only one of their profile, and the other rows."""
        profiles = self.profiles[rows]
        is_only_row = np.bincount(profiles)[profiles] == 1
        return rows[is_only_row], rows[~is_only_row]

    def _keep_highest_members(self, rows: RowIndices, member_scores: NDArray[Any]) -> RowIndices:
        return self._keep_highest(rows, member_scores[self.candidates.member_rows[rows]])

    def _keep_highest(self, rows: RowIndices, scores: NDArray[Any]) -> RowIndices:
        """Keep the rows with the highest of `scores` in their profile."""
        if not len(rows) or scores.min() == scores.max():
            return rows
        return rows[scores == self._compute_profile_maximums(rows, scores)]

    def _compute_profile_maximums(self, rows: RowIndices, scores: NDArray[Any]) -> NDArray[np.int64]:
        profiles = self.profiles[rows]
        maximums = np.full(self.members.profile_count, UNDATED)
        np.maximum.at(maximums, profiles, scores.astype(np.int64, copy=False))
        return maximums[profiles]
