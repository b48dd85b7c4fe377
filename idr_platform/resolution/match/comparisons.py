"""Computes the comparison vector of each pair of match records: one level per field."""

from collections.abc import Iterable

import numpy as np

from idr_platform.core.factorisation import BoolArray, IntArray
from idr_platform.resolution.match.compare_addresses import compare_addresses
from idr_platform.resolution.match.compare_names import FAMILY_LEVELS, compare_names, is_given_name_agreement
from idr_platform.resolution.match.compare_organisations import WORD_FREQUENCY_KEY, compare_organisations
from idr_platform.resolution.match.compare_values import (
    compare_birth_dates,
    compare_emails,
    compare_id_numbers,
    compare_phones,
)
from idr_platform.resolution.match.comparison_levels import CUSTOM_KINDS, get_field_kind, get_levels
from idr_platform.resolution.match.derived_emails import discount_derived_emails
from idr_platform.resolution.match.features import Features
from idr_platform.resolution.match.match_records import COMPARED_COLUMNS
from idr_platform.resolution.match.model import MatchModel
from idr_platform.resolution.match.string_similarity import LevelCodes

type ComparisonVectors = dict[str, LevelCodes]  # by field


def list_compared_columns(fields: Iterable[str]) -> list[str]:
    """Return the match record columns that `fields` read. A custom field is its own column."""
    columns = []
    for field in fields:
        columns += [name for name, column in COMPARED_COLUMNS.items() if column.field == field] or [field]
    return columns


def compare_pairs(
    features: Features, left: IntArray, right: IntArray, model: MatchModel
) -> ComparisonVectors:
    """Return the levels of each pair of rows for each field of `model` that any pair has."""
    vectors = compare_names(features, left, right)
    has_same_given_name = is_given_name_agreement(vectors["given"])
    for field in model.fields:
        if field in vectors or not any(map(features.has_values, list_compared_columns([field]))):
            continue
        match get_field_kind(field):
            case "birth":
                vectors[field] = compare_birth_dates(features, left, right)
            case "organisation":
                vectors[field] = compare_organisations(
                    features, left, right, model.frequencies[WORD_FREQUENCY_KEY]
                )
            case "address":
                vectors[field] = compare_addresses(features, left, right)
            case "email":
                has_same_name = has_same_given_name & (vectors["family"] < FAMILY_LEVELS["similar"])
                vectors[field] = compare_emails(features, left, right, has_same_name)
                discount_derived_emails(features, left, right, vectors)
            case "phone":
                vectors[field] = compare_phones(features, left, right)
            case "number":
                vectors[field] = compare_id_numbers(features, field, left, right)
            case "gender":
                # An agreeing given name implies the gender, so counting both would double the evidence.
                vectors[field] = compare_codes(features, field, left, right) * ~has_same_given_name
            case "suffix":
                vectors[field] = compare_codes(features, field, left, right)
    return add_custom_field_levels(features, left, right, vectors, model)


def add_custom_field_levels(
    features: Features, left: IntArray, right: IntArray, vectors: ComparisonVectors, model: MatchModel
) -> ComparisonVectors:
    """Return `vectors` with the levels of the `source` and `field:NAME` fields of `model`.

    A field counts as missing where a field that it depends on, by `model.follows`, agrees exactly.
    """
    custom_fields = [field for field in model.fields if get_field_kind(field) in CUSTOM_KINDS]
    unmasked = vectors | {field: compare_codes(features, field, left, right) for field in custom_fields}
    masked = dict(unmasked)
    for field, dependencies in model.follows.items():
        for dependency in unmasked.keys() & dependencies:
            masked[field] = masked[field] * ~is_exact_agreement(dependency, unmasked[dependency])
    return {field: masked[field] for field in model.fields if field in masked and masked[field].any()}


def compare_codes(features: Features, column: str, left: IntArray, right: IntArray) -> LevelCodes:
    """Return 0 for each pair with a missing value in `column`, 1 if the values are equal, and 2 otherwise."""
    left_codes, right_codes = features.get_codes(column)[left], features.get_codes(column)[right]
    return ((left_codes >= 0) & (right_codes >= 0)) * ((left_codes != right_codes) + np.uint8(1))


def is_exact_agreement(field: str, levels: LevelCodes) -> BoolArray:
    """Return whether each level of `field` means equal values, in the parts that both records have."""
    exact_names = ("same", "postcode_same", "city_same")
    return np.array([False, *(level.name in exact_names for level in get_levels(field))])[levels]
