"""Infer whether a column of full names has the given name or the surname first."""

from typing import Literal

import polars as pl

from idr_platform.core.normalise.given_names import is_known_name
from idr_platform.core.normalise.name_order import parse_full_name
from idr_platform.core.normalise.name_words import make_token_key
from idr_platform.core.normalise.surnames import load_common_surnames
from idr_platform.sources.inference.value_patterns import sample_values

MIN_VOTE_COUNT = 3
MIN_VOTE_SHARE = 0.85  # of the names that vote
MIN_VOTING_FRACTION = 0.1  # of all names without a comma


def infer_name_order(full_names: pl.Series) -> Literal["given_first", "family_first"] | None:
    """Return the order that nearly all recognisable `full_names` have, or None if there is no such order."""
    names = sample_values(full_names).unique()
    votes = [_vote_on_order(name) for name in names.filter(~names.str.contains("[,/]"))]
    given_first_count, family_first_count = votes.count(1), votes.count(-1)
    required_count = max(
        MIN_VOTE_COUNT,
        MIN_VOTE_SHARE * (given_first_count + family_first_count),
        MIN_VOTING_FRACTION * len(votes),
    )
    if family_first_count >= required_count:
        return "family_first"
    return "given_first" if given_first_count >= required_count else None


def _vote_on_order(full_name: str) -> int:
    """Return 1 if `full_name` appears to have its given name first, -1 for its surname, and otherwise 0."""
    given, _, family, _, is_order_assumed = parse_full_name(full_name, "")
    if not given or not family:
        return 0
    if not is_order_assumed:
        return -1
    difference = _score_as_given_name(given) - _score_as_given_name(family)
    return (difference > 0) - (difference < 0)


def _score_as_given_name(word: str) -> int:
    key = make_token_key(word)
    return is_known_name(key) - (key in load_common_surnames())
