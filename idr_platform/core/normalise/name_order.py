"""Parses full names that are not plain `Given Middle Family`: other orders, titles and compound given names.

A value's own evidence, such as a patronymic or a surname in capitals, overrides the source's `name_order`.
"""

import re
from functools import partial

import polars as pl

from idr_platform.core.normalise import name_words as words
from idr_platform.core.normalise.full_names import (
    NAME_PARTS_SCHEMA,
    NameParts,
    split_full_name,
    split_full_names,
)
from idr_platform.core.normalise.given_names import is_known_name, load_known_names
from idr_platform.core.normalise.name_words import make_token_key
from idr_platform.core.normalise.series import apply_to_rows_where, keep_where, map_to_rows
from idr_platform.core.normalise.surnames import load_common_surnames
from idr_platform.core.normalise.text import clean_text
from idr_platform.core.normalise.titles import count_leading_titles

_SCHEMA = NAME_PARTS_SCHEMA | {"is_order_assumed": pl.Boolean}
_PATRONYMIC = re.compile(".{2,}(?:вич|вна|ична|ьич|ївна|[oe]vich|[oe]vna|[oe]vych|ivna)$")
_SLAVIC_SURNAME = re.compile(
    "(?!яков$).{3,}(?:[ое]ва?|[сц]ь?к(?:ии|ая)|енко|[чщ]ук|[oe]va?|in|sk(?:y|iy|ii|aya)|enko)$"
)
_VIETNAMESE_LETTER = re.compile("(?i)[ăđơư\u1ea0-\u1ef9]")
_VIETNAMESE_MIDDLE_NAMES = words.split_words("thi van huu duc ngoc quoc minh thanh xuan dinh")
# Values that can have a rule of this module: a first word that is not plain letters, capitals before lower
# case, a Slavic ending, or a particle after Maria.
_IRREGULAR_NAME = (
    r"^[A-Za-z]*[^A-Za-z ,/]|^(?:Mc)?[A-Z]{2}.*[a-z]|[a-z].* \p{Lu}{3,}$"
    r"|(?i-u:v[iy]ch|vna)$|(?i-u:ova?|eva?) |^(?i-u:maria d(?:el?|[ao]s?) )"
)
_HONORIFIC_SUFFIX = re.compile("(?<=..) ?(?:様|さま|さん|殿|先生|女士|小姐|님|씨)$")
_EXPLICIT_ORDER = "[,/\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"


def parse_full_names(values: pl.Series, name_order: str) -> pl.DataFrame:
    """Return the columns of `split_full_names` and is_order_assumed, as `parse_full_name` does per value.

    Only the values that a rule of this module can affect are parsed in Python.
    """
    parse = partial(map_to_rows, function=partial(parse_full_name, name_order=name_order), schema=_SCHEMA)
    if name_order == "family_first":
        return parse(values)
    first_words = values.str.split_exact(" ", 1).struct[0].str.to_lowercase()
    is_unknown = ~first_words.is_in(list(load_known_names()))
    is_irregular = (
        values.str.contains(_IRREGULAR_NAME)
        | first_words.is_in(words.SPECIAL_FIRST_WORDS)
        | (is_unknown & (values.str.count_matches(" ", literal=True) > 1))
    )
    parts = split_full_names(keep_where(values, ~is_irregular)).with_columns(
        is_order_assumed=~values.str.contains(_EXPLICIT_ORDER) & (not name_order)
    )
    return apply_to_rows_where(parts, is_irregular, values, parse)


def parse_full_name(text: str, name_order: str) -> tuple[*NameParts, bool]:
    """Return the parts of `text`, and whether nothing but the default put the given name first.

    `name_order` is "given_first", "family_first", or empty if it is unknown.
    """
    tokens = clean_text(text[:300]).split()
    title_count = count_leading_titles(tokens)
    text = " ".join(tokens[title_count:])
    if re.search(_EXPLICIT_ORDER, text):
        return *_join_compound_given_name(split_full_name(_HONORIFIC_SUFFIX.sub("", text))), False
    # `split_full_name` reads a single word after a title as a surname, but knows fewer titles.
    parts = split_full_name(f"Mx {text}" if title_count else text)
    if parts[0] and parts[2]:
        tokens = [token for part in parts[:3] if part for token in part.split()]
        if reordered := _reorder_tokens(tokens, name_order):
            given, middle, family = (" ".join(part) or None for part in reordered)
            return *_join_compound_given_name((given, middle, family, parts[3])), False
    return *_join_compound_given_name(parts), not name_order


def _reorder_tokens(tokens: list[str], name_order: str) -> tuple[list[str], list[str], list[str]] | None:
    """Return the given, middle and family tokens, or None if there is no evidence against the default."""
    keys = [make_token_key(token) for token in tokens]
    if _is_vietnamese_order(tokens, keys):
        return tokens[-1:], tokens[1:-1], tokens[:1]
    if _is_east_asian_order(tokens, keys):
        return tokens[1:], [], tokens[:1]
    surname_length = _count_capitalised_surname_tokens(tokens, keys)
    if not surname_length:
        has_given_first_evidence = (len(keys) == 3 and _PATRONYMIC.match(keys[1])) or (
            len(keys[-1]) > 2 and tokens[-1].isupper() and not tokens[0].isupper()
        )
        if has_given_first_evidence or not (name_order == "family_first" or _is_slavic_order(keys)):
            return None
        surname_length = 1
        while surname_length < len(keys) - 1 and keys[surname_length - 1] in words.PARTICLES:
            surname_length += 1
    given = tokens[surname_length:]
    return given[:1], given[1:], tokens[:surname_length]


def _is_vietnamese_order(tokens: list[str], keys: list[str]) -> bool:
    """Return whether the name is like Nguyễn Văn Hùng, whose given name is last."""
    if keys[0] not in words.VIETNAMESE_SURNAMES or keys[-1] in words.DISTINCTIVE_VIETNAMESE_SURNAMES:
        return False
    if keys[0] in words.DISTINCTIVE_VIETNAMESE_SURNAMES:
        return True
    has_marker = keys[1] in _VIETNAMESE_MIDDLE_NAMES or bool(_VIETNAMESE_LETTER.search(" ".join(tokens)))
    # Thị is never a given name, so it shows the order even before a word that is also a surname.
    ends_in_surname = keys[1] != "thi" and keys[-1] in load_common_surnames()
    return has_marker and len(keys) > 2 and not ends_in_surname and len(keys[-1]) < 7


def _is_east_asian_order(tokens: list[str], keys: list[str]) -> bool:
    """Return whether the name is a romanised Chinese or Korean surname and a given name, like Kim Min-jun."""
    if keys[0] not in words.EAST_ASIAN_SURNAMES or len(keys) > 3 or keys[-1] in load_common_surnames():
        return False
    syllables = [part for token in tokens[1:] for part in token.split("-")]
    # Kim and Lee are also English given names, and many English surnames pass as two syllables: Kim Lane.
    if keys[0] in words.SURNAMES_USED_AS_GIVEN_NAMES and len(syllables) < 2:
        return False
    return bool(words.EAST_ASIAN_GIVEN_NAME.fullmatch("".join(keys[1:]))) and min(map(len, syllables)) > 1


def _count_capitalised_surname_tokens(tokens: list[str], keys: list[str]) -> int:
    """Return the number of leading tokens in capitals, as in LE GALL Thierry, or 0 if they are no surname."""
    count = next((index for index, token in enumerate(tokens) if not token.removeprefix("Mc").isupper()), 0)
    surnames = load_common_surnames()
    is_initials = all(
        "." in token or (len(key) < 3 and key not in surnames)
        for token, key in zip(tokens[:count], keys, strict=False)
    )
    if is_initials or any(len(key) < 2 for key in keys[:count]):
        return 0
    starts_with_given_name = is_known_name(keys[0]) and keys[0] not in surnames
    return 0 if starts_with_given_name and (keys[-1] in surnames or not is_known_name(keys[count])) else count


def _is_slavic_order(keys: list[str]) -> bool:
    """Return whether the name is like Ветров Игорь Олегович, Ветров Игорь or Ветров И. О."""
    has_surname_ending = bool(_SLAVIC_SURNAME.match(keys[0])) and not is_known_name(keys[0])
    if len(keys) == 3 and _PATRONYMIC.match(keys[2]):
        # In Latin script, a surname such as Markovich can follow any given and middle name.
        return has_surname_ending or not keys[2].isascii() or keys[2].endswith("vna")
    if not has_surname_ending or keys[0].endswith("in"):
        return False
    return not _SLAVIC_SURNAME.match(keys[-1]) and (not keys[0].isascii() or is_known_name(keys[1]))


def _split_devotional_name(family: str) -> tuple[str | None, str]:
    """Return the middle name and the surname in the words after María: "del Carmen" and "Soto"."""
    tokens = family.split()
    for index, token in enumerate(tokens[:-1]):
        key = make_token_key(token)
        if index and key in words.DEVOTIONAL_NAMES:
            return " ".join(tokens[: index + 1]), " ".join(tokens[index + 1 :])
        if key not in words.GIVEN_NAME_PARTICLES:
            break
    return None, family


def _join_compound_given_name(parts: NameParts) -> NameParts:
    """Move the first middle name into a given name that is incomplete alone, as in Abdul Rahman."""
    given, middle, family, suffix = parts
    if given and family and not middle and make_token_key(given) == "maria":
        return given, *_split_devotional_name(family), suffix
    if not given or not middle or make_token_key(given) not in words.BOUND_GIVEN_NAMES:
        return parts
    tokens = middle.split()
    length = 2 if make_token_key(tokens[0]) in ("al", "el", "ul", "ur") else 1
    return " ".join([given, *tokens[:length]]), " ".join(tokens[length:]) or None, family, suffix
