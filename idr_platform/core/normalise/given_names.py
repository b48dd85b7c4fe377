"""Known given names and their variants. All names are keys, as made by `text.make_key`."""

import re
from collections import defaultdict
from functools import cache, lru_cache
from importlib.resources import files
from itertools import combinations

from nicknames import NickNamer

from idr_platform.core.normalise.text import make_key

# Pairs that the `nicknames` package or the phonetic rules would equate, but that can be two relatives.
_DISTINCT_NAME_PAIRS_TEXT = (
    "aaron/erin albert/delbert alexander/alexandria ali/allie ali/ally andrea/andrew angel/angela"
    " anna/hannah bill/robert billy/robert carl/charles claud/claudia derrick/eric earnest/ernestine"
    " edwin/edwina eli/ellie eli/elly emily/emma frederica/frederick hannah/susan jane/jean john/jonathan"
    " jonathan/nathan lois/louise louis/louise micah/michael patrick/peter william/wilma orlando/roland"
    " amos/moses john/johnathan eli/elizabeth"
)
_DISTINCT_NAME_PAIRS = {frozenset(pair.split("/")) for pair in _DISTINCT_NAME_PAIRS_TEXT.split()}
# Only common nicknames contribute their initial. With all of them, half the alphabet would match Margaret.
_NICKNAMES_WITH_OTHER_INITIAL = {
    "anthony": "tony",
    "edward": "ted teddy ned",
    "elizabeth": "liz lizzie beth betty betsy libby",
    "margaret": "peggy peg",
    "rebecca": "becky becca",
    "richard": "dick",
    "robert": "bob bobby",
    "william": "bill billy",
}
_FEMININE_ENDINGS = ("a", "ine", "ette", "elle", "ene", "anne")
# (pattern, replacement). Endings that distinguish Daniel from Danielle, or Francis from Frances, are kept.
_PHONETIC_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        ("ph", "f"),
        ("th", "t"),
        ("ch(?=[rl])|ck|c(?![eihy])", "k"),
        ("x", "ks"),
        ("z", "s"),
        ("(?:ie|ey|ee|eigh)$|y", "i"),
        ("(?<=[aeiou])h(?![aeiou])", ""),
        ("(?<=..[^aeiou])[aio]n$", "en"),
        (r"(.)\1", r"\1"),
    )
]


def read_word_list(file_name: str) -> list[list[str]]:
    """Return the words on each non-comment line of the package resource `file_name`."""
    text = files(__package__).joinpath(file_name).read_text(encoding="utf-8")
    return [line.split() for line in text.splitlines() if not line.startswith("#")]


@cache
def load_name_variants() -> dict[str, frozenset[str]]:
    """Map each name to its nicknames, the names that it abbreviates, and its alternative spellings."""
    pairs = [pair for line in read_word_list("name_forms.txt") for pair in combinations(line, 2)]
    for name, nicknames in NickNamer().nickname_lookup.items():
        pairs += [(name, nickname) for nickname in nicknames]
        # Two nicknames of one name are variants only if one is a diminutive of the other: Deb and Debbie are,
        # Daisy and Peggy are not.
        short = [nickname for nickname in nicknames if len(nickname) < len(name)]
        pairs += [
            (left, right)
            for left, right in combinations(short, 2)
            if _is_diminutive(left, right) or _is_diminutive(right, left)
        ]
    variants = defaultdict(set)
    for pair in pairs:
        if frozenset(pair) not in _DISTINCT_NAME_PAIRS:
            left, right = map(make_key, pair)
            variants[left].add(right)
            variants[right].add(left)
    return {name: frozenset(others) for name, others in variants.items()}


def _is_diminutive(name: str, stem: str) -> bool:
    return name.startswith(stem) and name.endswith(("y", "ie", "i")) and len(name) - len(stem) <= 3


@cache
def load_known_names() -> frozenset[str]:
    return frozenset(name for line in read_word_list("known_names.txt") for name in line).union(
        load_name_variants()
    )


def is_known_name(name: str) -> bool:
    """Return whether `name` is a listed given name, or a listed name with the feminine ending "a"."""
    known = load_known_names()
    stem = name.removesuffix("a")
    return name in known or (len(name) > 4 and stem != name and (stem in known or f"{stem}o" in known))


def is_short_form(short: str, name: str) -> bool:
    """Return whether `short` is a listed nickname that starts the longer `name`: Beth and Bethany.

    A feminine form is another name: Paul and Pauline.
    """
    return (
        2 < len(short) <= len(name) - 3
        and name.startswith(short)
        and not name.endswith(_FEMININE_ENDINGS)
        and any(len(variant) > len(short) + 2 for variant in load_name_variants().get(short, ()))
        and frozenset((short, name)) not in _DISTINCT_NAME_PAIRS
    )


def are_name_variants(left: str, right: str) -> bool:
    """Return whether two words are nicknames or spellings of one name: Bob and Robert, Sara and Sarah."""
    if right in load_name_variants().get(left, ()):
        return True
    # Robby is a variant of Bob because Robbie is. Short names are excluded: they have too many homophones.
    left_code, right_code = _encode_phonetically(left), _encode_phonetically(right)
    is_phonetic_match = (
        left_code == right_code
        or (len(left) > 4 and left_code in _encode_variants(right))
        or (len(right) > 4 and right_code in _encode_variants(left))
    )
    return is_phonetic_match and frozenset((left, right)) not in _DISTINCT_NAME_PAIRS


@lru_cache(maxsize=1 << 17)
def _encode_variants(name: str) -> tuple[str, ...]:
    return tuple(map(_encode_phonetically, load_name_variants().get(name, ())))


@lru_cache(maxsize=1 << 17)
def _encode_phonetically(name: str) -> str:
    for pattern, replacement in _PHONETIC_RULES:
        if pattern.search(name):  # much faster than a substitution that finds no match
            name = pattern.sub(replacement, name)
    return name


def get_possible_initials(name: str) -> set[str]:
    """Return the initials that `name` may be written as: Robert may be B, for Bob, and Bob may be R."""
    return {name[0]} | _build_alternative_initials().get(name, set())


@cache
def _build_alternative_initials() -> dict[str, set[str]]:
    initials = defaultdict(set)
    for name, nicknames in _NICKNAMES_WITH_OTHER_INITIAL.items():
        for nickname in nicknames.split():
            initials[name].add(nickname[0])
            initials[nickname].add(name[0])
    return initials
