"""A vectorised test for the components in which a guard could refuse a link.

The test has false positives but no false negatives. In every other component the order of the links cannot
affect the result, so they are all admitted at once.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from idr_platform.core.columns import NUMBER_PREFIX, filter_by_prefix
from idr_platform.core.factorisation import BoolArray, IntArray, build_mask, has_multiple_values
from idr_platform.core.normalise.agreement import compare_birth_keys, compare_given_names, get_script
from idr_platform.core.normalise.identifiers import build_link_key
from idr_platform.core.normalise.surnames import compare_surnames
from idr_platform.resolution.guard.cluster_summary import (
    SignaturePairs,
    get_guarded_columns,
    list_guard_input_columns,
)
from idr_platform.resolution.link.identifier_columns import get_person_columns
from idr_platform.settings import Settings

# A component with more distinct names or birth dates is flagged without pairwise comparison.
MAX_COMPARED_KEYS = 12


class _HashedValues(NamedTuple):
    """The non-null values of one attribute."""

    signatures: IntArray
    hashes: IntArray


class ConflictPrefilter:
    """The attributes that the guards compare, hashed once for repeated queries."""

    def __init__(
        self,
        normalised: pl.DataFrame,
        cannot_link: SignaturePairs,
        settings: Settings,
        is_selected: BoolArray | None = None,
    ) -> None:
        """Hash the `list_guard_input_columns` of `normalised`.

        With `is_selected`, keep only those signatures and renumber them from 0. `cannot_link` and the
        arguments of `find_possible_conflicts` then use the new numbers.
        """
        if is_selected is not None:
            normalised = normalised.select(list_guard_input_columns(normalised, settings)).filter(is_selected)
        self.normalised = normalised
        self.cannot_link = cannot_link
        self.settings = settings
        self._person_columns = get_person_columns(normalised, settings)
        self._identifiers = {
            name: self._hash_values(
                [build_link_key(name, pl.col(column), settings.types[name]) for column in columns]
            )
            for name, columns in get_guarded_columns(normalised, settings).items()
        }
        # In these columns, any two unequal values may conflict.
        self._exact_columns = [
            "suffix_key",
            "gender_key",
            *filter_by_prefix(normalised.columns, NUMBER_PREFIX),
        ]
        self._attributes = {
            name: self._hash_values([pl.col(name)])
            for name in ("given_key", "middle_key", "family_key", "birth_key", *self._exact_columns)
        }
        is_person = pl.col("given_key").is_not_null() | pl.col("family_key").is_not_null()
        self._entity_kinds = self._hash_values(
            [pl.when(is_person | pl.col("organisation_key").is_not_null()).then(is_person)]
        )
        self._organisations = self._hash_values([pl.when(~is_person).then("organisation_key")])
        self._unique_source_signatures = [
            (normalised["source"] == source).arg_true().to_numpy() for source in settings.unique_sources
        ]
        identity_columns = [pl.col("given_key", "family_key"), *map(pl.col, self._person_columns.values())]
        has_identity = pl.any_horizontal(column.is_not_null() for column in identity_columns)
        self._has_identity = normalised.select(has_identity).to_series().to_numpy()

    def _hash_values(self, columns: list[pl.Expr]) -> _HashedValues:
        rows = pl.concat(
            self.normalised.select(value=column).with_row_index().drop_nulls() for column in columns
        )
        return _HashedValues(rows["index"].to_numpy().astype(np.intp), rows["value"].hash().to_numpy())

    def find_possible_conflicts(
        self,
        cluster_labels: IntArray,
        merged_labels: IntArray,
        *,
        has_weak_links: bool,
        is_probabilistic: bool = False,
    ) -> BoolArray:
        """Return, per signature, whether a guard could refuse to merge its cluster as `merged_labels` does.

        Both arrays label every signature with a number below the signature count. `has_weak_links` says that
        some links need corroboration. With `is_probabilistic`, the caller must check for
        `probabilistic_bridge` itself.
        """
        label_count, guards = len(merged_labels), self.settings.guards
        may_conflict = np.zeros(label_count, np.bool_)
        for left, right in self.cannot_link:
            may_conflict[merged_labels[left]] |= merged_labels[left] == merged_labels[right]

        def spans_clusters(signatures: IntArray) -> BoolArray:
            """Return, per merged label, whether `signatures` come from more than one cluster."""
            return has_multiple_values(merged_labels[signatures], cluster_labels[signatures], label_count)

        for signatures in self._unique_source_signatures:
            may_conflict |= spans_clusters(signatures)
        if not guards.enabled:
            return may_conflict[merged_labels]

        def has_disagreement(values: _HashedValues) -> BoolArray:
            """Return, per merged label, whether `values` are unequal and come from more than one cluster."""
            are_unequal = has_multiple_values(merged_labels[values.signatures], values.hashes, label_count)
            return are_unequal & spans_clusters(values.signatures)

        for name, values in self._identifiers.items():
            disagrees = has_disagreement(values)
            limit = self.settings.types[name].limit
            if has_weak_links and guards.uncorroborated and name in self._person_columns:
                may_conflict |= disagrees
            elif limit:
                labels = merged_labels[values.signatures]
                is_counted = disagrees[labels]
                distinct = pl.DataFrame(
                    {"label": labels[is_counted], "hash": values.hashes[is_counted]}
                ).unique()
                may_conflict |= np.bincount(distinct["label"].to_numpy(), minlength=label_count) > limit
        identified = np.flatnonzero(self._has_identity)
        exceeds_ceiling = np.bincount(merged_labels[identified], minlength=label_count) > guards.ceiling
        if exceeds_ceiling.any():
            may_conflict |= exceeds_ceiling & spans_clusters(identified)
        if guards.conflicting_person or guards.uncorroborated:
            may_conflict |= has_disagreement(self._entity_kinds) | has_disagreement(self._organisations)
            for name in self._exact_columns:
                may_conflict |= has_disagreement(self._attributes[name])
            comparisons: dict[str, Callable[[str, str], str]] = {
                "given_key": _compare_given_keys,
                "birth_key": compare_birth_keys,
                "middle_key": compare_given_names,
            }
            # Otherwise, a different surname counts only with another disagreement.
            has_phones = is_probabilistic and self.normalised["phone_key"].count() > 0
            if has_weak_links or has_phones or self.normalised["is_order_assumed"].any():
                comparisons["family_key"] = compare_surnames
            for name, compare_keys in comparisons.items():
                values = self._attributes[name]
                needs_comparison = has_disagreement(values) & ~may_conflict
                signatures = values.signatures[needs_comparison[merged_labels[values.signatures]]]
                if len(signatures):
                    keys = self.normalised[name][signatures]
                    labels = _find_labels_with_differing_keys(merged_labels[signatures], keys, compare_keys)
                    may_conflict |= build_mask(labels, label_count)
        return may_conflict[merged_labels]


def _compare_given_keys(left: str, right: str) -> str:
    """Compare as `compare_given_names` does, but flag names in two scripts, which need corroboration."""
    return compare_given_names(left, right) if get_script(left) == get_script(right) else "differ"


def _find_labels_with_differing_keys(
    labels: IntArray, keys: pl.Series, compare_keys: Callable[[str, str], str]
) -> IntArray:
    """Return the labels with two `keys` that differ by `compare_keys`, or with more than MAX_COMPARED_KEYS.

    Each distinct pair of keys is compared once.
    """
    distinct_keys = (
        pl.DataFrame({"label": labels, "key": keys})
        .unique()
        .with_columns(exceeds_limit=pl.len().over("label") > MAX_COMPARED_KEYS)
    )
    comparable = distinct_keys.filter(~pl.col("exceeds_limit"))
    pairs = comparable.join(comparable, on="label").filter(pl.col("key") < pl.col("key_right"))
    distinct_pairs = pairs.select("key", "key_right").unique()
    differs = pl.Series(
        [compare_keys(*pair) == "differ" for pair in distinct_pairs.iter_rows()], dtype=pl.Boolean
    )
    differing_pairs = pairs.join(distinct_pairs.filter(differs), on=distinct_pairs.columns, how="semi")
    return pl.concat([differing_pairs["label"], distinct_keys.filter("exceeds_limit")["label"]]).to_numpy()
