"""Splits a full name into first name, middle name, last name and suffix."""

import re
from functools import partial

import polars as pl

from idr_platform.core.normalise import name_words as words
from idr_platform.core.normalise.series import apply_to_rows_where, keep_where, make_null_series, map_to_rows
from idr_platform.core.normalise.text import clean_text

NAME_PARTS_SCHEMA = dict.fromkeys(("first_name", "middle_name", "last_name", "suffix"), pl.String)
_WORD = "[A-Za-zÀ-ÖØ-öø-ɏΆ-ӿ][A-Za-zÀ-ÖØ-öø-ɏΆ-ӿ'-]{0,40}"
_MIDDLE = f"(?: (?:{_WORD}|[A-Z]\\.))?"
_SPECIAL = "|".join(word for word in (*words.RESERVED_WORDS, "señor", "señora") if len(word) > 1)
_SPECIAL_WORD = f"(?i-u)(?:^|[ /])(?:{_SPECIAL})(?:[ ,/]|$)|^n/a$"
# Chinese, Japanese and Korean names put the surname first, often with no space after it.
_EAST_ASIAN = re.compile("[\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af ]+")
_PARENTHETICAL = re.compile(r'\([^()]*\)|"[^"]*"|“[^”]*”|<[^<>]*>')
_INITIALS = re.compile(r"(?:[^\W\d]\.){2,}")

NameParts = tuple[str | None, str | None, str | None, str | None]


def split_full_names(values: pl.Series) -> pl.DataFrame:
    """Split `values` into the columns first_name, middle_name, last_name and suffix.

    Equivalent to `split_full_name` on each value, but vectorised for simple names of two or three words.
    """
    is_simple = values.str.contains(f"^{_WORD}{_MIDDLE} {_WORD}$") & ~values.str.contains(_SPECIAL_WORD)
    first, second, third = values.str.split_exact(" ", 2).struct.unnest()
    parts = _build_parts_frame(first, keep_where(second, third.is_not_null()), third.fill_null(second))
    return apply_to_rows_where(parts, ~is_simple, values, _split_irregular_names)


def _split_irregular_names(values: pl.Series) -> pl.DataFrame:
    is_surname_first = values.str.contains(f"^{_WORD}(?:, |/){_WORD}{_MIDDLE}$") & ~values.str.contains(
        _SPECIAL_WORD
    )
    last, first, middle = values.str.replace(", |/", " ").str.split_exact(" ", 2).struct.unnest()
    split = partial(map_to_rows, function=split_full_name, schema=NAME_PARTS_SCHEMA)
    return apply_to_rows_where(_build_parts_frame(first, middle, last), ~is_surname_first, values, split)


def _build_parts_frame(first: pl.Series, middle: pl.Series, last: pl.Series) -> pl.DataFrame:
    return pl.DataFrame(
        dict(zip(NAME_PARTS_SCHEMA, (first, middle, last, make_null_series(len(first))), strict=True))
    )


def split_full_name(text: str) -> NameParts:
    """Return the first name, middle name, last name and suffix of `text`.

    Accepts `First M Last`, `Last, First M` and `LAST/FIRST M`. A missing part is None.
    """
    text = clean_text(_PARENTHETICAL.sub(" ", text[:300]))
    if words.is_placeholder_name(text, is_surname=False):
        return None, None, None, None
    if _EAST_ASIAN.fullmatch(text):
        return _split_east_asian(text)

    sections = [tokens for section in re.split("[,/]", text) if (tokens := section.split())]
    suffix = None
    while len(sections) > 1:
        # "Okafor, Walter, Jr." and "Walter Okafor, PhD" end in suffixes, but "Silva, Junior" does not.
        is_given_name = len(sections) == 2 and len(sections[0]) == 1
        suffix = pop_suffix(sections[-1], min_tokens=int(is_given_name)) or suffix
        if sections[-1]:
            break
        sections.pop()
    if len(sections) == 1:
        tokens = sections[0]
        suffix = (
            pop_suffix(tokens, min_tokens=1 if words.make_token_key(tokens[-1]) in ("jr", "sr") else 2)
            or suffix
        )
        given, family = _split_given_first(tokens)
    else:
        family, given = sections[:2]
        suffix = pop_suffix(family, min_tokens=1) or suffix
        given = strip_titles(
            given, min_tokens=0 if words.make_token_key(given[0]) in words.UNAMBIGUOUS_TITLES else 1
        )
        while (
            len(given) > 1 and words.make_token_key(given[-1]) in words.UNAMBIGUOUS_TITLES
        ):  # airlines write SMITH/JOHN MR
            given.pop()
        while len(given) > 1 and given[-1] in words.PARTICLES:  # "Berg, Jan van der"
            family.insert(0, given.pop())
    if given and _INITIALS.fullmatch(given[0]):
        given[:1] = [f"{letter}." for letter in given[0][::2]]
    return " ".join(given[:1]) or None, " ".join(given[1:]) or None, " ".join(family) or None, suffix


def _split_given_first(tokens: list[str]) -> tuple[list[str], list[str]]:
    """Return the given-name tokens and the surname tokens of a name written given name first."""
    name_tokens = strip_titles(
        tokens, min_tokens=1 if words.make_token_key(tokens[0]) in words.UNAMBIGUOUS_TITLES else 2
    )
    if len(name_tokens) == 1:
        # A single word is a surname after a title ("Mrs Okafor"), and otherwise a given name ("Walter").
        return ([], name_tokens) if len(tokens) > 1 else (name_tokens, [])
    surname_start = next(
        (
            index
            for index in range(1, len(name_tokens))
            if words.make_token_key(name_tokens[index]) in words.PARTICLES
        ),
        len(name_tokens) - 1,
    )
    return name_tokens[:surname_start], name_tokens[surname_start:]


def _split_east_asian(text: str) -> NameParts:
    family, _, given = text.partition(" ")
    if not given:
        surname_length = 2 if len(text) > 3 else 1
        family, given = text[:surname_length], text[surname_length:]
    return given or None, None, family, None


def pop_suffix(tokens: list[str], *, min_tokens: int) -> str | None:
    """Remove trailing qualifications and suffixes from `tokens`, and return any generational suffix.

    At least `min_tokens` tokens remain.
    """
    suffix = None
    while len(tokens) > min_tokens:
        key = words.make_token_key(tokens[-1])
        if key in words.GENERATIONAL_SUFFIXES and len(key) > 1:  # I and V are more often initials
            suffix = tokens[-1].strip(",")
        elif key not in words.QUALIFICATIONS:
            break
        tokens.pop()
    return suffix


def strip_titles(tokens: list[str], *, min_tokens: int) -> list[str]:
    """Return `tokens` without leading titles, keeping at least `min_tokens` tokens."""
    start = 0
    while start < len(tokens) - min_tokens and words.make_token_key(tokens[start]) in words.TITLES:
        start += 1
    return tokens[start:]
