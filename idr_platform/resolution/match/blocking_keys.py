"""Blocking keys: the values, or parts of values, on which two records must agree to be compared."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jellyfish
import numpy as np
import polars as pl

from idr_platform.core.columns import FIELD_PREFIX, NUMBER_PREFIX, filter_by_prefix
from idr_platform.core.normalise.series import apply_where
from idr_platform.resolution.match.features import Features, Hashes, Lexicon, hash_text

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

type Transform = Callable[[pl.Series], pl.Series]


class BlockingKey(NamedTuple):
    column: str  # of the match records; "name" is the given and family names in either order
    transform: Transform | None = None  # applied to the romanised value; None uses the whole value


def _encode_soundex(names: pl.Series) -> pl.Series:
    return pl.Series([jellyfish.soundex(name.partition(" ")[0]) for name in names.to_list()], dtype=pl.String)


def _extract_birthday(birth_keys: pl.Series) -> pl.Series:
    """Return the month and day of YYYYMMDD keys in ascending order, so that swapping them has no effect."""
    month, day = pl.first().str.slice(4, 2), pl.first().str.slice(6, 2)
    return (
        birth_keys.to_frame()
        .select(pl.min_horizontal(month, day) + pl.max_horizontal(month, day))
        .to_series()
    )


def _sort_characters(values: pl.Series) -> pl.Series:
    """Return each value with its characters sorted, so that transposing them has no effect."""
    return values.str.split("").list.sort().list.join("")


def extract_local_part(emails: pl.Series) -> pl.Series:
    """Return the text before the `@` of each email, without any plus tag."""
    local_parts = emails.str.splitn("@", 2).struct[0]
    is_tagged = local_parts.str.contains("+", literal=True)
    return apply_where(
        local_parts, is_tagged, local_parts, lambda tagged: tagged.str.splitn("+", 2).struct[0]
    )


def _extract_initial(names: pl.Series) -> pl.Series:
    return names.str.head(1)


BLOCKING_KEYS = {
    "given": BlockingKey("given"),
    "given_initial": BlockingKey("given", _extract_initial),
    "given_head": BlockingKey("given", lambda names: names.str.head(2)),
    "given_sound": BlockingKey("given", _encode_soundex),
    "given_end": BlockingKey("given", lambda names: names.str.tail(3)),
    "given_tail": BlockingKey("given", lambda names: names.str.tail(2)),
    "family": BlockingKey("family"),
    "family_head": BlockingKey("family", lambda names: names.str.head(2)),
    "family_start": BlockingKey("family", lambda names: names.str.head(3)),
    "family_sound": BlockingKey("family", _encode_soundex),
    "family_end": BlockingKey("family", lambda names: names.str.tail(3)),
    "family_tail": BlockingKey("family", lambda names: names.str.tail(2)),
    "name": BlockingKey("name"),
    "name_sound": BlockingKey("name", _encode_soundex),
    "initials": BlockingKey("name", _extract_initial),
    "birth": BlockingKey("birth"),
    "birth_year": BlockingKey("birth", lambda birth_keys: birth_keys.str.head(4)),
    "birthday": BlockingKey("birth", _extract_birthday),
    "birth_digits": BlockingKey("birth", _sort_characters),
    "address": BlockingKey("address"),
    "house": BlockingKey("address", lambda streets: streets.str.extract(r"[0-9]+", 0)),
    "street": BlockingKey("address", lambda streets: streets.str.extract(r"[a-z]{4}|[0-9]+[a-z]{2}", 0)),
    "postcode": BlockingKey("postcode"),
    "postcode_start": BlockingKey("postcode", lambda postcodes: postcodes.str.head(3)),
    "postcode_end": BlockingKey("postcode", lambda postcodes: postcodes.str.tail(2)),
    "city": BlockingKey("city"),
    "email": BlockingKey("email"),
    "email_local": BlockingKey("email", extract_local_part),
    "phone_tail": BlockingKey("phone", lambda phones: phones.str.tail(7)),
    "phone_start": BlockingKey("phone", lambda phones: phones.str.head(-4)),
    "phone_end": BlockingKey("phone", lambda phones: phones.str.tail(4)),
    "organisation": BlockingKey("organisation"),
    "organisation_start": BlockingKey("organisation", lambda names: names.str.head(4)),
    "organisation_end": BlockingKey("organisation", lambda names: names.str.tail(5)),
}


def list_blocking_keys(columns: Sequence[str]) -> dict[str, BlockingKey]:
    """Return the built-in keys, and those for the `number:` and `field:` names in `columns`."""
    keys = dict(BLOCKING_KEYS)
    for column in filter_by_prefix(columns, NUMBER_PREFIX):
        keys[column] = BlockingKey(column)
        keys[f"{column}_end"] = BlockingKey(column, lambda numbers: numbers.str.tail(4))
    return keys | {column: BlockingKey(column) for column in filter_by_prefix(columns, FIELD_PREFIX)}


class BlockingKeyHashes:
    """The lazily computed hash of each blocking key for each record. A missing value has the hash 0."""

    def __init__(self, features: Features, *, will_compare: bool = True) -> None:
        """If `will_compare` is false, skip the dictionary encoding of columns with mostly distinct values."""
        self.features = features
        self.will_compare = will_compare
        self.keys = list_blocking_keys(features.match_records.columns)
        self._hashes: dict[str, Hashes] = {}

    def has_keys(self, names: Sequence[str]) -> bool:
        """Return whether the column of every key in `names` has values. `family` falls back on `given`."""
        columns = [self.keys[name].column for name in names]
        return all(
            self.features.has_values("family" if column == "name" else column) or column == "family"
            for column in columns
        )

    def combine_keys(self, names: Sequence[str]) -> Hashes:
        """Return one hash of the keys `names` for each record, or 0 if any of them is missing."""
        combined = self.get_hashes(names[0])
        for name in names[1:]:
            combined = combine_hashes(combined, self.get_hashes(name))
        return combined

    def get_hashes(self, name: str) -> Hashes:
        """Return the cached hash of the key `name` for each record."""
        if name not in self._hashes:
            self._hashes[name] = self._compute_hashes(self.keys[name])
        return self._hashes[name]

    def _compute_hashes(self, key: BlockingKey) -> Hashes:
        features = self.features
        if not self.will_compare and key.column not in ("name", "given", "family"):
            values = Lexicon(features.get_text(key.column))
            return (hash_transformed_values(values, key.transform) if key.transform else values.hashes)[:-1]
        lexicon = features.get_lexicon("given" if key.column == "name" else key.column)
        hashes = (
            lexicon.compute_cached(hash_transformed_values, key.transform)
            if key.transform
            else lexicon.hashes
        )
        if key.column not in ("name", "family"):
            return hashes[features.get_codes(key.column)]
        given_codes, family_codes = features.get_codes("given"), features.get_codes("family")
        if key.column == "family":
            # A single name is often a surname, whichever column it is in.
            return hashes[np.where(family_codes < 0, given_codes, family_codes)]
        given_hashes, family_hashes = hashes[given_codes], hashes[family_codes]
        return combine_hashes(
            np.minimum(given_hashes, family_hashes), np.maximum(given_hashes, family_hashes)
        )


def hash_transformed_values(lexicon: Lexicon, transform: Transform) -> Hashes:
    """Return the hash of `transform` of each romanised value of `lexicon`, indexed by code."""
    return hash_text(transform(lexicon.romanised))


def combine_hashes(left: Hashes, right: Hashes) -> Hashes:
    """Return a hash of each ordered pair of hashes, or 0 if either is 0."""
    combined = left * _HASH_MULTIPLIER
    combined += right
    combined *= np.logical_and(left, right)
    return combined
