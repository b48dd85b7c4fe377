"""Cleans text for display and folds it into comparison keys."""

import re
import unicodedata
from functools import cache

import polars as pl
from anyascii import anyascii

from idr_platform.core.normalise.series import apply_where, map_values

INVISIBLE_CHARACTERS = (
    "\u00ad\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\u2066\u2067\u2068\u2069\ufeff\x00"
)
_DELETE_INVISIBLE = str.maketrans("", "", INVISIBLE_CHARACTERS)
_APOSTROPHES = "'’‘`´ʼʻ"
_LAST_LATIN = "\u02af"
_LATIN_ADDITIONS = re.compile("[\u1e00-\u1eff]")
# Marks that writers often omit: Latin accents, Hebrew points, Arabic vowel signs and tatweel.
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u0640\u064b-\u065f\u0670\u200c\u200d]")
_EQUIVALENT_LETTERS = {"ى": "ي", "ی": "ي", "ک": "ك", "ة": "ه"}


def clean_text(text: str) -> str:
    """Collapse whitespace, compose accents, and remove invisible characters and a leading apostrophe."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_DELETE_INVISIBLE))
    text = " ".join(text.split())
    return text if text.startswith(("'s-", "'s ", "'t ")) else text.removeprefix("'").lstrip()


def clean_text_column(values: pl.Series) -> pl.Series:
    """Apply `clean_text` to each value. Blank values become null."""
    is_clean = values.str.contains(r"^[!-&(-~À-ɏ]+(?: [!-~À-ɏ]+)*$")
    return apply_where(
        values, ~is_clean, values, lambda subset: map_values(subset, lambda text: clean_text(text) or None)
    )


class _KeyCharacters(dict[int, str]):
    """A `str.translate` table from code point to key text, filled on first use."""

    def __missing__(self, code: int) -> str:
        self[code] = _fold_character(chr(code))
        return self[code]


def _fold_character(character: str) -> str:
    if character in _APOSTROPHES or character in INVISIBLE_CHARACTERS:
        return ""
    if unicodedata.category(character)[0] not in "LMN":
        return " "
    if character.isdecimal():
        return str(int(character))
    unmarked = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", character).casefold())
    if is_latin(unmarked):
        return re.sub("[^a-z0-9]", "", anyascii(unmarked).lower())
    unmarked = unicodedata.normalize("NFC", unmarked)
    return _EQUIVALENT_LETTERS.get(unmarked, unmarked)


_KEY_CHARACTERS = _KeyCharacters()


def is_latin(text: str) -> bool:
    return text.isascii() or max(_LATIN_ADDITIONS.sub("a", text)) <= _LAST_LATIN


def make_key(text: str) -> str:
    """Return `text` as lower-case words without accents or punctuation.

    Only Latin script is converted to ASCII, because romanisation would give different Chinese, Arabic or Thai
    names the same key.
    """
    return " ".join(text.translate(_KEY_CHARACTERS).split())


def make_keys(values: pl.Series) -> pl.Series:
    """Apply `make_key` to each value. Empty keys become null."""
    keys = values.str.to_lowercase()
    return apply_where(keys, ~keys.str.contains("^[a-z0-9]+(?: [a-z0-9]+)*$"), values, _fold_column)


def _fold_column(values: pl.Series) -> pl.Series:
    # Characters fold independently, so one look-up per distinct character covers the whole column.
    non_ascii = values.filter(values.str.len_bytes() != values.str.len_chars())
    characters = sorted({*non_ascii.str.join().item(), *"'`"} - set(" abcdefghijklmnopqrstuvwxyz"))
    folded = values.str.replace_many(
        characters, [_KEY_CHARACTERS[ord(character)] for character in characters]
    )
    spaced = folded.str.replace_all(r"[\x00-/:-@\[-`{-\x7f]{2,}|[\x00-\x1f!-/:-@\[-`{-\x7f]", " ")
    return spaced.str.to_lowercase().str.strip_chars(" ").replace("", None)


@cache
def romanise_key(key: str) -> str:
    """Transliterate `key` to ASCII, for comparison across scripts. Different names may collide."""
    return key if key.isascii() else make_key(anyascii(key))
