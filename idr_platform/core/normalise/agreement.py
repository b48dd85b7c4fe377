"""Compares names, birth dates and id numbers.

Every function takes normalised keys and is symmetric in its two operands.
"""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

from rapidfuzz.distance import OSA

from idr_platform.core.normalise.given_names import (
    are_name_variants,
    get_possible_initials,
    is_known_name,
    is_short_form,
    load_name_variants,
)
from idr_platform.core.normalise.name_words import EAST_ASIAN_GIVEN_NAME
from idr_platform.core.normalise.text import romanise_key

type Agreement = Literal["agree", "fits", "differ"]
_ALPHABETS = {"LATIN", "CYRILLIC", "GREEK"}
_EAST_ASIAN_SPELLING = re.compile("xi|xu|zh|qi|iao|[aeiou]ng$")
_memoise = lru_cache(maxsize=1 << 18)


@_memoise
def compare_given_names(left: str | None, right: str | None) -> Agreement:
    """Compare two given-name keys.

    "fits" means no evidence either way: an initial, a missing name, or scripts that cannot be compared.
    """
    if not left or not right:
        return "fits"
    if left == right and not all(map(_is_initial, left.split())):
        return "agree"
    if (left[0].isascii() and right[0].isascii()) or get_script(left) == get_script(right):
        return _compare_words(left, right)
    romanised = romanise_key(left), romanise_key(right)
    agreement = _compare_words(*romanised)
    # Romanisation is lossy, so it proves a difference only between alphabets and for dissimilar names.
    is_dissimilar = (
        {get_script(left), get_script(right)} <= _ALPHABETS
        and all(map(is_known_name, romanised))
        and OSA.normalized_similarity(*romanised) < 0.4
    )
    return agreement if agreement == "agree" or is_dissimilar else "fits"


def get_script(key: str) -> str:
    """Return the Unicode script name of the first character of `key`, such as "CYRILLIC"."""
    return "LATIN" if key[0].isascii() else unicodedata.name(key[0], "").partition(" ")[0]


def _compare_words(left: str, right: str) -> Agreement:
    """Compare two given-name keys in the same script, each of which may have several words."""
    if left.isalpha() and right.isalpha():
        return _compare_word(left, right)
    shorter, longer = sorted((left.split(), right.split()), key=len)
    if not shorter:
        return "fits"
    if len(longer) == 1:
        return _compare_word(shorter[0], longer[0])
    joined = "".join(shorter), "".join(longer)
    if len(max(longer, key=len)) > 1 and (joined[0] == joined[1] or sorted(shorter) == sorted(longer)):
        return "agree"
    if len(shorter) == 1 and joined[0].isascii() and len(joined[0]) > 4 and OSA.distance(*joined) == 1:
        return (
            "agree"
            if min(map(len, longer)) > 1 or shorter[0] == longer[0]
            else _compare_word(shorter[0], longer[0])
        )
    # Jean-Paul and Jean-Pierre differ, though each of them agrees with Jean.
    agreements = [_compare_word(*pair) for pair in zip(shorter, longer, strict=False)]
    if "differ" not in agreements:
        return agreements[0]
    if len(shorter) == 1 and any(_compare_word(shorter[0], word) == "agree" for word in longer[1:]):
        return "fits"  # some people use their second given name
    if len(shorter) == 1 and shorter[0] == "".join(word[0] for word in longer):
        return "fits"
    return "differ"


def _compare_word(left: str, right: str) -> Agreement:
    """Compare two single words or initials."""
    if _is_initial(left) or _is_initial(right):
        initial, name = sorted((left, right), key=len)
        return "fits" if initial in get_possible_initials(name) else "differ"
    if not (left.isascii() and right.isascii()):
        return "agree" if left == right else _compare_non_latin_words(left, right)
    if left != right and _are_east_asian_names(left, right):
        return "differ"
    if left == right or are_name_variants(left, right):
        return "agree"
    short, long = (left, right) if len(left) < len(right) else (right, left)
    if _is_unlisted_feminine_form(short, long):
        return "differ"
    if is_within_typo_distance(left, right) and not (is_known_name(left) and is_known_name(right)):
        return "agree"
    if is_short_form(short, long) or _is_mistyped_full_form(short, long):
        return "agree"
    # A prefix is an unlisted short form, or a name truncated by a field's length limit.
    return "fits" if len(short) > 2 and long.startswith(short) and not is_known_name(short) else "differ"


def _is_unlisted_feminine_form(short: str, long: str) -> bool:
    """Return whether `long` is an unknown name that adds "a" to the last consonant of `short`: Bronislawa."""
    return long == f"{short}a" and len(short) > 3 and short[-1] not in "aeiouy" and not is_known_name(long)


def _are_east_asian_names(left: str, right: str) -> bool:
    """Return whether both are romanised Chinese or Korean names, such as Xiaoming and Xiaoping."""
    return all(
        len(name) > 5 and _EAST_ASIAN_SPELLING.search(name) and EAST_ASIAN_GIVEN_NAME.fullmatch(name)
        for name in (left, right)
    ) and right not in load_name_variants().get(left, ())


def _is_mistyped_full_form(short: str, long: str) -> bool:
    """Return whether `long` is an unknown name one edit from a full form of `short`: Natthew and Matt."""
    return (
        len(long) > 5
        and not is_known_name(long)
        and any(
            len(variant) > len(short) and OSA.distance(variant, long, score_cutoff=1) <= 1
            for variant in load_name_variants().get(short, ())
        )
    )


def _compare_non_latin_words(left: str, right: str) -> Agreement:
    """Compare two unequal words, at least one of which is not ASCII."""
    if not {get_script(left), get_script(right)} <= _ALPHABETS:
        return "differ"
    if romanise_key(right) in load_name_variants().get(romanise_key(left), ()):
        return "agree"
    # No name list covers these scripts, so a typo cannot be told from a sibling's name. Only one edit in the
    # middle of a long name is tolerated.
    is_typo = (
        min(len(left), len(right)) > 6
        and (left[0], left[-2:]) == (right[0], right[-2:])
        and OSA.distance(left, right) == 1
    )
    return "fits" if is_typo else "differ"


def _is_initial(word: str) -> bool:
    """Return whether `word` is one alphabetic letter. One Chinese or Korean character is a full name."""
    return len(word) == 1 and word < "\u0900"


def compare_names(
    left_given: str | None, left_family: str | None, right_given: str | None, right_family: str | None
) -> Agreement:
    """Compare given names, allowing for one record having its given name and surname swapped."""
    agreement = compare_given_names(left_given, right_given)
    if agreement == "agree" or not left_given or not right_given:
        return agreement
    if (
        left_family
        and right_family
        and left_family + left_given == right_family + right_given
        and not left_given.isascii()
    ):
        return "agree"  # the same unspaced name, split at different positions
    if (given_to_family := compare_given_names(left_given, right_family)) == "differ":
        return agreement
    swapped_agreements = {given_to_family, compare_given_names(right_given, left_family)}
    if swapped_agreements == {"agree"}:
        return "agree"
    return "fits" if swapped_agreements == {"agree", "fits"} else agreement


def is_within_typo_distance(left: str, right: str) -> bool:
    """Return whether two ASCII keys are within one edit, or two edits if both exceed five letters.

    A transposition counts as one edit. Non-ASCII and very short keys must be equal.
    """
    min_length = min(len(left), len(right))
    if not (left.isascii() and right.isascii()) or min_length < 2 or max(len(left), len(right)) < 3:
        return left == right
    max_distance = 2 if min_length > 5 else 1
    return OSA.distance(left, right, score_cutoff=max_distance) <= max_distance


@_memoise
def compare_birth_keys(left: str, right: str) -> Literal["equal", "near", "differ"]:
    """Compare two YYYYMMDD birth keys.

    "near" means one edit, a day-month swap, a different century, or a partial date that matches.
    """
    if left == right:
        return "equal"
    parts = [(left[span], right[span]) for span in (slice(0, 4), slice(4, 6), slice(6, 8))]
    known_parts = [pair for pair in parts if int(pair[0]) and int(pair[1])]
    left_digits = "".join(pair[0] for pair in known_parts)
    right_digits = "".join(pair[1] for pair in known_parts)
    is_swapped = left[4:] == right[6:] + right[4:6] and (
        left[:4] == right[:4] or "0000" in (left[:4], right[:4])
    )
    is_near = is_swapped or left[2:] == right[2:] or OSA.distance(left_digits, right_digits) <= 1
    return "near" if is_near else "differ"


def are_id_numbers_different(left: str, right: str) -> bool:
    """Return whether two id numbers differ by more than one edit and neither is a suffix of the other."""
    left, right = left.lstrip("X0"), right.lstrip("X0")
    return (
        not (left.endswith(right) or right.endswith(left)) and OSA.distance(left, right, score_cutoff=1) > 1
    )


def count_years_between(left: str, right: str) -> int:
    """Return the whole years between two birth keys, or 0 if either has no year."""
    if "0000" in (left[:4], right[:4]):
        return 0
    if "00" in (left[4:6], right[4:6]):
        return abs(int(left[:4]) - int(right[:4]))
    return abs(int(left) - int(right)) // 10_000
