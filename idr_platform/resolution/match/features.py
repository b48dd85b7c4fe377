"""Dictionary-encodes match records, so that text is processed once per distinct value."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import polars as pl
import polars_hash  # noqa: F401  (adds `nchash` to expressions)
import pyarrow as pa
import pyarrow.compute as pc

from idr_platform.core.columns import FIELD_PREFIX
from idr_platform.core.concurrency import map_concurrently
from idr_platform.core.factorisation import BoolArray, IntArray, build_mask, group_equal_hashes
from idr_platform.core.normalise.series import apply_where, map_values
from idr_platform.core.normalise.text import romanise_key

type Hashes = npt.NDArray[np.uint64]
type FloatArray = npt.NDArray[np.floating]

NAME_COLUMNS = ("given", "family", "middle")  # these share one lexicon, because people swap them
_SKETCH_BATCH_SIZE = 16_384


def hash_text(values: pl.Series) -> Hashes:
    """Return a version-stable hash of each value, 0 for null, followed by one extra 0 for the code -1."""
    hashes = values.to_frame("value").select(pl.col("value").nchash.xxh3_64().fill_null(0))  # type: ignore[attr-defined]
    return np.append(hashes.to_series().to_numpy(), np.uint64(0))


def is_in_sorted(hashes: Hashes, sorted_hashes: Sequence[int] | Hashes) -> BoolArray:
    """Return whether each of `hashes` occurs in `sorted_hashes`."""
    members = np.asarray(sorted_hashes, np.uint64)
    # A table of the low 16 bits rejects most hashes before the binary search.
    is_member = build_mask(members.astype(np.uint16), 1 << 16)[hashes.astype(np.uint16)]
    candidates = np.flatnonzero(is_member)
    positions = np.minimum(np.searchsorted(members, hashes[candidates]), len(members) - 1)
    is_member[candidates] = members[positions] == hashes[candidates]
    return is_member


class Lexicon:
    """The distinct values of a column, indexed by code, with a cache of arrays derived from them."""

    def __init__(self, values: pl.Series) -> None:
        self.values = values
        self._cache: dict[Callable[..., Any], list[tuple[tuple[object, ...], Any]]] = {}

    def __reduce__(self) -> tuple[type[Lexicon], tuple[pl.Series]]:
        return Lexicon, (self.values,)

    def compute_cached[Result](self, function: Callable[..., Result], *arguments: object) -> Result:
        """Return `function(self, *arguments)`, cached by the identity of `arguments`."""
        entries = self._cache.setdefault(function, [])
        for cached_arguments, result in entries:
            if all(cached is argument for cached, argument in zip(cached_arguments, arguments, strict=True)):
                return result
        result = function(self, *arguments)
        entries.append((arguments, result))
        return result

    @cached_property
    def hashes(self) -> Hashes:
        return hash_text(self.values)

    @cached_property
    def romanised(self) -> pl.Series:
        """The values in ASCII, so that values in different scripts can be compared."""
        values = self.values
        is_non_ascii = values.str.len_bytes() != values.str.len_chars()
        return apply_where(
            values,
            is_non_ascii,
            values,
            lambda selected: map_values(selected, lambda key: romanise_key(key) or key),
        )

    @cached_property
    def bigram_sketches(self) -> Hashes:
        """A 64-bit set of each value's character bigrams. Values with few common bits are not similar."""
        # Batches limit memory, since the computation needs eight bytes per character.
        batches = self.romanised.to_frame().iter_slices(_SKETCH_BATCH_SIZE)
        return np.concatenate(
            [np.empty(0, np.uint64), *(_sketch_bigrams(batch.to_series()) for batch in batches)]
        )


def _sketch_bigrams(values: pl.Series) -> Hashes:
    text = (values + " ").to_arrow(compat_level=pl.CompatLevel.oldest())
    offsets = np.frombuffer(text.buffers()[1], np.int64, len(text) + 1)
    characters = np.frombuffer(text.buffers()[2], np.uint8, offsets[-1])
    # The bigram hash is symmetric, so a transposition changes fewer bits.
    mixed = characters * np.uint8(58) + np.uint8(37)
    bigram_hashes = mixed * np.roll(mixed, 1) + (characters ^ np.roll(characters, 1))
    bits = np.left_shift(1, bigram_hashes >> np.uint8(1) & np.uint8(63), dtype=np.uint64, casting="unsafe")
    return np.bitwise_or.reduceat(bits, offsets[:-1])


class Features:
    """An ordered selection of match records, encoded column by column on demand. Null has the code -1."""

    def __init__(self, match_records: pl.DataFrame) -> None:
        self.match_records = match_records
        self.rows: IntArray = np.arange(match_records.height)
        self._encodings: dict[str, tuple[IntArray, Lexicon]] = {}  # of all rows; shared between selections
        self._selected_codes: dict[str, IntArray] = {}

    @classmethod
    def from_records(cls, match_records: pl.DataFrame | Features) -> Features:
        """Wrap a frame of match records. An existing instance is returned unchanged, with its caches."""
        return match_records if isinstance(match_records, Features) else cls(match_records)

    def __len__(self) -> int:
        return len(self.rows)

    def has_values(self, column: str) -> bool:
        """Return whether any match record, selected or not, has a value in `column`."""
        records = self.match_records
        return column in records.columns and records[column].null_count() < records.height

    def get_codes(self, column: str) -> IntArray:
        """Return each selected row's index into `get_lexicon(column)`, or -1 for null."""
        if column not in self._selected_codes:
            self._selected_codes[column] = self._get_encoding(column)[0][self.rows]
        return self._selected_codes[column]

    def get_lexicon(self, column: str) -> Lexicon:
        return self._get_encoding(column)[1]

    def get_text(self, column: str, rows: IntArray | slice = slice(None)) -> pl.Series:
        """Return the comparable text of `column` at `rows` of the selection, without encoding the column."""
        return _to_comparable_text(self.match_records[column].gather(self.rows[rows]))

    def select_rows(self, rows: IntArray) -> Features:
        """Return a view of `rows` that shares this instance's encodings."""
        selection = copy.copy(self)
        selection.rows, selection._selected_codes = self.rows[rows], {}
        return selection

    def copy_rows(self, rows: IntArray) -> Features:
        """Return a copy of `rows` with its own, smaller lexicons."""
        return Features(self.match_records[self.rows[rows]])

    def _get_encoding(self, column: str) -> tuple[IntArray, Lexicon]:
        if column not in self._encodings:
            columns = NAME_COLUMNS if column in NAME_COLUMNS else (column,)
            populated = [name for name in columns if self.has_values(name)]
            code_arrays, lexicon = _encode_columns(
                [_to_comparable_text(self.match_records[name]) for name in populated]
            )
            codes_by_column = dict(zip(populated, code_arrays, strict=True))
            for name in columns:
                codes = codes_by_column.get(name)
                if codes is None:
                    codes = np.full(self.match_records.height, -1, np.int32)
                self._encodings[name] = codes, lexicon
        return self._encodings[column]


def _to_comparable_text(values: pl.Series) -> pl.Series:
    """Return `values` as strings. Custom fields are lower-cased, because the normaliser keeps their case."""
    return values.str.to_lowercase() if values.name.startswith(FIELD_PREFIX) else values.cast(pl.String)


def _encode_columns(columns: Sequence[pl.Series]) -> tuple[list[IntArray], Lexicon]:
    """Return the codes of each of `columns` in one common lexicon."""
    if not columns:
        return [], Lexicon(pl.Series(dtype=pl.String))
    text = pl.concat(columns).rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
    encoded: pa.DictionaryArray = pc.dictionary_encode(text)
    codes = pl.Series(encoded.indices).fill_null(-1).to_numpy()
    return np.split(codes, len(columns)), Lexicon(pl.Series(encoded.dictionary))


class DistinctRecords(NamedTuple):
    features: Features  # one row per distinct record, in an order that depends only on the values
    distinct_indices: IntArray  # for each input row, its row in `features`


def find_distinct_records(features: Features, columns: Sequence[str]) -> DistinctRecords:
    """Deduplicate the rows that are equal in `columns`, such as the orders of one customer."""
    rows, run_starts = group_equal_hashes(compute_fingerprints(features, columns))
    run_lengths = np.diff(run_starts, append=len(rows))
    distinct_indices = np.empty(len(rows), np.int64)
    distinct_indices[rows] = np.repeat(np.arange(len(run_starts)), run_lengths)
    return DistinctRecords(features.select_rows(rows[run_starts]), distinct_indices)


def compute_fingerprints(features: Features, columns: Sequence[str]) -> Hashes:
    """Return a hash of each row's non-null values in `columns`. Other rows do not affect it."""
    populated = list(filter(features.has_values, columns))
    # This is the first use of the columns for most callers, so encode them concurrently.
    lexicon_columns = dict.fromkeys(
        NAME_COLUMNS[0] if column in NAME_COLUMNS else column for column in populated
    )
    map_concurrently(
        lambda column: features.get_lexicon(column).hashes, lexicon_columns, features.match_records.height
    )
    fingerprints = np.zeros(len(features), np.uint64)
    for column in populated:
        salt = hash_text(pl.Series([column]))[0] | np.uint64(1)
        fingerprints += (features.get_lexicon(column).hashes * salt)[features.get_codes(column)]
    return fingerprints
