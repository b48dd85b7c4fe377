"""Match cells against the values that `filter`, `statuses` and `consent_values` list.

A value matches in any letter case. `*` stands for any text, and only the empty value matches a blank cell.
"""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase

import polars as pl

from idr_platform.sources.readers.values import trim_text

MAX_QUOTED_VALUES = 5
# One or two words without digits. Longer text may be a note about a person.
LABEL = re.compile(r"[^\W\d]{1,24}(?:[ /-][^\W\d]{1,24})?")


def match_cells(column: pl.Series, patterns: Sequence[str]) -> pl.Series:
    """Return whether each cell of `column` matches one of `patterns`."""
    text = trim_text(column).str.normalize("NFKC")
    alternatives = (
        ".*".join(map(pl.escape_regex, _normalise_text(pattern).split("*"))) for pattern in patterns
    )
    return text.str.contains(f"(?is)^(?:{'|'.join(alternatives)})$").fill_null("" in patterns)


def look_up_value[T](value: str, meanings: Mapping[str, T]) -> T | None:
    """Return the meaning of the key that equals `value`, else of the first that matches it, else None."""
    folded_value = _normalise_text(value).casefold()
    for is_wildcard in (False, True):
        for pattern, meaning in meanings.items():
            folded_pattern = _normalise_text(pattern).casefold()
            if folded_pattern == folded_value or (
                is_wildcard
                and value
                and fnmatchcase(folded_value, re.sub(r"([\[?])", r"[\1]", folded_pattern))
            ):
                return meaning
    return None


def classify_cells(column: pl.Series, classify: Callable[[str], str | None]) -> pl.Series:
    """Apply `classify` to each distinct trimmed value of `column`. A blank cell is passed as ""."""
    text = trim_text(column).fill_null("")
    distinct = text.unique()
    classes = pl.Series([classify(value) for value in distinct], dtype=pl.String)
    return text.replace_strict(distinct, classes, default=None, return_dtype=pl.String).cast(pl.String)


def normalise_words(value: str) -> str:
    return re.sub(r"[\W_]+", " ", _normalise_text(value).casefold()).strip()


def _normalise_text(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip()


def list_labels(cells: pl.Series) -> list[str]:
    """Return the distinct `cells` that look like category labels, and so can be quoted in a message."""
    distinct = trim_text(cells).drop_nulls().unique(maintain_order=True)
    return [value for value in distinct.head(100) if LABEL.fullmatch(value)]


def describe_cells(cells: pl.Series, lines: pl.Series) -> str:
    """Return a description such as "`maybe` in 3 rows, first on line 7". `lines` has one number per cell."""
    labels = ", ".join(f"`{label}`" for label in list_labels(cells)[:MAX_QUOTED_VALUES])
    location = (
        f"on line {lines[0]}" if len(cells) == 1 else f"in {len(cells):,} rows, first on line {lines[0]}"
    )
    return f"{labels} {location}".strip()
