"""Comparison levels for addresses. Street, postcode and city are one field, as they are highly correlated."""

import numpy as np
import polars as pl
from rapidfuzz import fuzz

from idr_platform.core.factorisation import BoolArray, IntArray
from idr_platform.resolution.match.comparison_levels import get_level_codes
from idr_platform.resolution.match.features import Features
from idr_platform.resolution.match.string_similarity import (
    Comparator,
    LevelCodes,
    assign_levels,
    compute_edit_distances,
    compute_similarity,
    get_min_lengths,
    has_common_affix,
    select_first_level,
)

ADDRESS_LEVELS = get_level_codes("address")
LOCALITY_LEVELS = {"same": 1, "typo": 2, "different": 3}  # of a postcode or a city
STREET_LEVELS = {"same": 1, "typo": 2, "other_unit": 3, "same_street": 4, "different": 5}
_STREET_PATTERN = r"^(?<house>\d+[a-z]?\b)? ?(?<street>.*?)(?: (?:unit|fl) (?<unit>.*))?$"


def compare_addresses(features: Features, left: IntArray, right: IntArray) -> LevelCodes:
    """Return the `address` level of each pair of rows, from the columns address, postcode and city."""

    def compare_column(
        column: str,
        comparator: Comparator,
        min_overlap: float,
        different_level: int,
        is_eligible: BoolArray | None = None,
    ) -> LevelCodes:
        lexicon, codes = features.get_lexicon(column), features.get_codes(column)
        return assign_levels(
            lexicon,
            codes[left],
            codes[right],
            comparator,
            min_overlap=min_overlap,
            different_level=different_level,
            is_eligible=is_eligible,
        )

    street = compare_column("address", _compare_streets, 0.62, STREET_LEVELS["different"])
    # If the streets differ, a typo in the postcode does not change the combined level.
    may_be_same_street = street != STREET_LEVELS["different"]
    postcode = compare_column(
        "postcode", _compare_postcodes, 0.4, LOCALITY_LEVELS["different"], may_be_same_street
    )
    city = compare_column("city", _compare_cities, 0.5, LOCALITY_LEVELS["different"])
    levels = _COMBINED_LEVELS[street, postcode, city]
    if features.has_values("organisation"):
        is_site = (
            (features.get_codes("organisation") >= 0)
            & (features.get_codes("given") < 0)
            & (features.get_codes("family") < 0)
        )
        is_other_street = (levels >= ADDRESS_LEVELS["same_postcode"]) & (
            levels <= ADDRESS_LEVELS["different"]
        )
        levels[is_other_street & is_site[left] & is_site[right]] = ADDRESS_LEVELS["other_site"]
    return levels


def _combine_levels(street: str | None, postcode: str | None, city: str | None) -> str | None:
    """Return the name of the address level for the level names of its three parts. None means missing."""
    agreeing = ("same", "typo")
    if street is None:
        if postcode is None:
            return city and f"city_{city}"
        if postcode == "different" and city in agreeing:
            return "postcode_same_city"
        return f"postcode_{postcode}"
    is_other_area = "different" in (postcode, city) and postcode not in agreeing and city not in agreeing
    if street in agreeing and is_other_area:
        return "other_area"
    if street != "different" and not is_other_area:
        return street
    if postcode == "same":
        return "same_postcode"
    return "same_city" if city in agreeing else "different"


# The address level code, indexed by the street, postcode and city level codes.
_COMBINED_LEVELS = np.array(
    [
        [
            [
                ADDRESS_LEVELS.get(_combine_levels(street, postcode, city) or "", 0)
                for city in (None, *LOCALITY_LEVELS)
            ]
            for postcode in (None, *LOCALITY_LEVELS)
        ]
        for street in (None, *STREET_LEVELS)
    ],
    np.uint8,
)


def _compare_postcodes(left: pl.Series, right: pl.Series) -> LevelCodes:
    is_prefix = has_common_affix(left, right, at_start=True) & (get_min_lengths(left, right) >= 3)
    return select_first_level(LOCALITY_LEVELS, typo=(compute_edit_distances(left, right) <= 1) | is_prefix)


def _compare_cities(left: pl.Series, right: pl.Series) -> LevelCodes:
    max_distances = np.minimum(get_min_lengths(left, right) // 3, 2)
    return select_first_level(LOCALITY_LEVELS, typo=compute_edit_distances(left, right) <= max_distances)


def _compare_streets(left: pl.Series, right: pl.Series) -> LevelCodes:
    left_parts, right_parts = (
        values.str.extract_groups(_STREET_PATTERN).struct.unnest() for values in (left, right)
    )
    is_other_house, is_other_unit = (
        (left_parts[name] != right_parts[name]).fill_null(False).to_numpy() for name in ("house", "unit")
    )
    is_same_house = (left_parts["house"] == right_parts["house"]).fill_null(False).to_numpy()
    left_streets, right_streets = left_parts["street"].fill_null(""), right_parts["street"].fill_null("")
    similarity = compute_similarity(left_streets, right_streets, fuzz.ratio)
    is_similar = similarity >= np.where(is_same_house, 75, 85)

    # One address may lack a building name, a direction or the street type, or have another word order.
    indices = np.flatnonzero(~is_similar & (similarity >= 35))
    streets = left_streets[indices], right_streets[indices]
    is_long_enough = get_min_lengths(*streets) >= np.where(is_same_house[indices], 4, 8)
    is_similar[indices] = is_long_enough & (compute_similarity(*streets, fuzz.token_set_ratio) >= 88)

    # 5th and 6th Avenue, or boxes 120 and 121, are similar strings but different addresses.
    indices = np.flatnonzero(is_similar & (similarity < 100))
    is_other_house[indices] |= _has_conflicting_numbers(left_streets[indices], right_streets[indices])
    return select_first_level(
        STREET_LEVELS,
        same_street=is_similar & is_other_house,
        other_unit=is_similar & is_other_unit,
        typo=is_similar,
    )


def _has_conflicting_numbers(left: pl.Series, right: pl.Series) -> BoolArray:
    """Return whether each string of a pair contains a number that the other lacks."""
    left_numbers, right_numbers = (values.str.extract_all(r"\b\d+") for values in (left, right))
    left_only_counts = left_numbers.list.set_difference(right_numbers).list.len()
    right_only_counts = right_numbers.list.set_difference(left_numbers).list.len()
    return ((left_only_counts > 0) & (right_only_counts > 0)).to_numpy()
