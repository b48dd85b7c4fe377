"""Normalises personal names into display values and comparison keys."""

import re
from functools import partial

import polars as pl

from idr_platform.core.normalise import name_words as words
from idr_platform.core.normalise.full_names import pop_suffix, split_full_names, strip_titles
from idr_platform.core.normalise.name_order import parse_full_names
from idr_platform.core.normalise.series import (
    apply_to_rows_where,
    apply_where,
    is_all_null,
    make_null_series,
    map_to_rows,
)
from idr_platform.core.normalise.text import clean_text, make_key
from idr_platform.core.normalise.text_repair import repair_text_column
from idr_platform.core.normalise.titles import strip_title_column

NAME_ROLES = ("full_name", "first_name", "middle_name", "last_name", "suffix")
_KEY_COLUMN_BY_PART = {"first_name": "given_key", "middle_name": "middle_key", "last_name": "family_key"}
_SCHEMA = dict.fromkeys(("name", "key", "suffix"), pl.String)
_PARENTHETICAL = re.compile(r'\s*(?:\([^()]*\)|"[^"]*")')
_NULL_PART = (None, None, None)


def normalise_names(raw: pl.DataFrame, name_order: str = "") -> pl.DataFrame:
    """Return the display and key columns of the names in `raw`.

    `raw` has any of full_name, first_name, middle_name, last_name and suffix. The part columns take
    precedence, and full_name fills their nulls. The result has first_name, middle_name, last_name, suffix,
    given_key, middle_key, family_key, suffix_key and is_order_assumed. `parse_full_name` has `name_order`.
    """
    raw = pl.DataFrame(map(repair_text_column, raw))
    if "first_name" in raw:
        raw = raw.with_columns(strip_title_column(raw["first_name"]))
    if "full_name" not in raw:
        return _combine_parts(raw, None).with_columns(is_order_assumed=False)
    parts = parse_full_names(raw["full_name"], name_order)
    is_order_assumed = parts["is_order_assumed"].fill_null(False)
    for name in {"first_name", "last_name"}.intersection(raw.columns):
        is_order_assumed &= raw[name].is_null()
    return _combine_parts(raw, parts).with_columns(is_order_assumed=is_order_assumed)


def normalise_names_literally(raw: pl.DataFrame) -> pl.DataFrame:
    """Normalise as `normalise_names` does, but without text repair, regional titles and order detection.

    Erasure logs contain hashes of these keys, so the result for a given input must never change.
    """
    return _combine_parts(raw, split_full_names(raw["full_name"]) if "full_name" in raw else None)


def _combine_parts(raw: pl.DataFrame, full_name_parts: pl.DataFrame | None) -> pl.DataFrame:
    """Normalise the part columns of `raw`, and fill their nulls from the split full name."""
    parts = {name: _normalise_part_column(raw[name], name) for name in _KEY_COLUMN_BY_PART if name in raw}
    suffixes = [raw["suffix"]] if "suffix" in raw else []
    suffixes += [part["suffix"] for part in parts.values()]
    if full_name_parts is not None:
        suffixes.append(full_name_parts["suffix"])
        fallback_parts = {
            name: _normalise_part_column(full_name_parts[name], name) for name in _KEY_COLUMN_BY_PART
        }
        parts = _fill_missing_parts(parts, fallback_parts) if parts else fallback_parts

    columns = {}
    for name, key in _KEY_COLUMN_BY_PART.items():
        columns[name] = parts[name]["name"] if name in parts else make_null_series(raw.height)
        columns[key] = parts[name]["key"] if name in parts else make_null_series(raw.height)
    columns["suffix"] = columns["suffix_key"] = make_null_series(raw.height)
    for suffix in reversed([values for values in suffixes if not is_all_null(values)]):
        parsed = map_to_rows(suffix, _parse_suffix, dict.fromkeys(("suffix", "suffix_key"), pl.String))
        columns |= {
            part.name: part if is_all_null(columns[part.name]) else part.fill_null(columns[part.name])
            for part in parsed
        }
    return _drop_placeholder_surnames(pl.DataFrame(columns))


def _fill_missing_parts(
    parts: dict[str, pl.DataFrame], fallback_parts: dict[str, pl.DataFrame]
) -> dict[str, pl.DataFrame]:
    """Fill null `parts` from `fallback_parts`, unless another part already contains the fallback value.

    Both map a part's column name to a frame with the columns name and key.
    """
    filled = {}
    for name, fallback in fallback_parts.items():
        is_used = fallback["key"].is_not_null()
        for other, part in parts.items():
            is_used &= (
                part["key"].is_null() if other == name else ~_has_edge_word(part["key"], fallback["key"])
            )
        existing = parts.get(name, fallback.clear(fallback.height))
        filled[name] = pl.DataFrame(
            fallback[column].zip_with(is_used, existing[column]) for column in ("name", "key")
        )
    return filled


def _has_edge_word(keys: pl.Series, expected: pl.Series) -> pl.Series:
    """Return whether each key equals its `expected` value, or has it as its first or last words."""

    def has_word(indices: pl.Series) -> pl.Series:
        key, word = pl.lit(keys.gather(indices)), pl.lit(expected.gather(indices))
        return pl.select(key.str.starts_with(word + " ") | key.str.ends_with(" " + word)).to_series()

    is_equal = keys == expected
    indices = pl.int_range(len(keys), eager=True)
    return apply_where(
        is_equal, keys.str.contains(" ", literal=True) & ~is_equal, indices, has_word
    ).fill_null(False)


def _normalise_part_column(values: pl.Series, part: str) -> pl.DataFrame:
    """Return the columns name, key and suffix for `values`, which hold the name part `part`."""
    if is_all_null(values):
        return pl.DataFrame(dict.fromkeys(_SCHEMA, make_null_series(len(values))))
    keys = values.str.to_lowercase()
    is_simple = values.str.contains("^[A-Za-z]{1,60}$") & ~keys.is_in(words.RESERVED_WORDS)
    simple = pl.DataFrame({"name": values, "key": keys, "suffix": make_null_series(len(values))})
    parse = partial(map_to_rows, function=partial(_parse_name_part, part=part), schema=_SCHEMA)
    return apply_to_rows_where(simple, ~is_simple, values, parse)


def _parse_name_part(text: str, part: str) -> tuple[str | None, str | None, str | None]:
    """Return the display value, the key and any trailing suffix of one name part."""
    text = clean_text(text)
    if words.is_placeholder_name(text, is_surname=part == "last_name"):
        return _NULL_PART
    tokens = text.replace(",", ", ").split()
    # At least one word is kept, since Junior is a given name. A lone "Jr" in any column is a suffix.
    suffix = pop_suffix(tokens, min_tokens=0 if make_key(text) in ("jr", "sr", "ii", "iii") else 1)
    if part == "first_name":
        tokens = strip_titles(tokens, min_tokens=0 if make_key(text) in words.UNAMBIGUOUS_TITLES else 1)
    name = " ".join(tokens).strip(" ,")
    key = make_key(_PARENTHETICAL.sub("", name)) or make_key(name)
    if part == "last_name":
        key = words.join_particles(key)
    return (name, key, suffix) if key else (None, None, suffix)


def _parse_suffix(text: str) -> tuple[str | None, str | None]:
    """Return the display value of a suffix and its generational key, such as "jr"."""
    text = clean_text(text)
    if (
        words.is_placeholder_name(text, is_surname=False)
        and make_key(text) not in words.GENERATIONAL_SUFFIXES
    ):
        return None, None
    return text, next(
        (
            words.GENERATIONAL_SUFFIXES[word]
            for word in make_key(text).split()
            if word in words.GENERATIONAL_SUFFIXES
        ),
        None,
    )


def _drop_placeholder_surnames(names: pl.DataFrame) -> pl.DataFrame:
    """Set last_name and family_key to null where given_key is null and the surname is one such as Guest."""
    is_placeholder = pl.col("given_key").is_null() & pl.col("family_key").is_in(words.AMBIGUOUS_SURNAMES)
    if not names.select(is_placeholder.any()).item():
        return names
    return names.with_columns(pl.when(~is_placeholder).then(pl.col("last_name", "family_key")).name.keep())
