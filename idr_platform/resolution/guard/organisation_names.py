"""Compares organisation keys for the guards. It uses no word frequencies, which depend on other records."""

from itertools import product

from idr_platform.core.normalise.agreement import Agreement, get_script, is_within_typo_distance
from idr_platform.core.normalise.given_names import is_known_name
from idr_platform.core.normalise.name_words import split_words
from idr_platform.sources.inference.vocabulary import ORGANISATION_WORDS

MIN_WORD_LENGTH = 3
_TRADE_WORDS = split_words(
    "auto bakery barber beauty boutique builders catering cleaners cleaning coffee construction consulting "
    "dental design electric farm farms fitness florist flowers foods garage garden hardware insurance "
    "jewelers landscaping law media medical motors nails pharmacy photography plumbing pub realty roofing "
    "salon spa studio supply tavern travel"
).union(ORGANISATION_WORDS)


def compare_organisation_keys(left: str, right: str) -> Agreement:
    """Return "differ" if the keys have no distinctive word in common, and neither abbreviates the other."""
    if left == right:
        return "agree"
    shorter, longer = sorted((left.replace(" ", ""), right.replace(" ", "")), key=len)
    if shorter in longer or is_within_typo_distance(shorter, longer) or get_script(left) != get_script(right):
        return "fits"
    if _starts_with_acronym(left, right) or _starts_with_acronym(right, left):
        return "fits"
    word_pairs = product(_list_distinctive_words(left), _list_distinctive_words(right))
    return "fits" if any(is_within_typo_distance(*pair) for pair in word_pairs) else "differ"


def is_personal_name(key: str) -> bool:
    """Return whether the organisation key `key` is a known given name and one word that names no trade."""
    words = key.split()
    return len(words) == 2 and is_known_name(words[0]) and _TRADE_WORDS.isdisjoint(words)


def _list_distinctive_words(key: str) -> list[str]:
    return [word for word in key.split() if len(word) >= MIN_WORD_LENGTH and word not in _TRADE_WORDS]


def _starts_with_acronym(key: str, other_key: str) -> bool:
    """Return whether the first word of `key` is among the initials of `other_key`, with or without "of"."""
    acronym, words = key.partition(" ")[0], other_key.split()
    return len(acronym) > 1 and any(
        acronym in "".join(word[0] for word in words if len(word) >= min_length)
        for min_length in (1, MIN_WORD_LENGTH)
    )
