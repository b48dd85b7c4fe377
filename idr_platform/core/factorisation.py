"""Factorises rows into dense integer codes, so that expensive stages never compare strings."""

import zlib
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import polars as pl

type IntArray = npt.NDArray[np.integer]
type BoolArray = npt.NDArray[np.bool_]

INT64_MAX = np.iinfo(np.int64).max


class Factorisation(NamedTuple):
    codes: IntArray  # per row: equal rows share a code, assigned in order of first appearance
    is_first: BoolArray  # per row: whether it is the first with its code


def factorise_rows(frame: pl.DataFrame) -> Factorisation:
    """Assign a code to each distinct row of `frame`, which may have any columns.

    Rows are compared by a 64-bit hash. The probability of any collision among 20 million distinct rows is
    about 1 in 100,000.
    """
    row_indices, group_starts = group_equal_hashes(_hash_rows(frame).to_numpy())
    is_first = np.zeros(len(row_indices), np.bool_)
    is_first[row_indices[group_starts]] = True
    group_codes = (np.cumsum(is_first, dtype=np.uint32) - 1)[row_indices[group_starts]]
    codes = np.empty(len(row_indices), np.uint32)
    codes[row_indices] = np.repeat(group_codes, np.diff(group_starts, append=len(row_indices)))
    return Factorisation(codes, is_first)


class IncrementalFactoriser:
    """Factorises hashes in batches, giving the codes that `factorise_rows` would give to all rows at once."""

    def __init__(self) -> None:
        self.code_count = 0
        self._hashes = np.array([np.iinfo(np.uint64).max])  # sorted; the sentinel bounds every search
        self._codes = np.zeros(1, np.uint32)

    def factorise(self, hashes: IntArray, may_repeat: BoolArray) -> Factorisation:
        """Return the codes of one batch. A row whose `may_repeat` is false always gets a new code."""
        candidates = None if may_repeat.all() else np.flatnonzero(may_repeat)
        row_indices, group_starts = group_equal_hashes(hashes if candidates is None else hashes[candidates])
        row_indices = row_indices if candidates is None else candidates[row_indices]
        first_rows = row_indices[group_starts]
        group_hashes = hashes[first_rows]
        indices = np.searchsorted(self._hashes, group_hashes)
        new_groups = np.flatnonzero(self._hashes[indices] != group_hashes)

        # Each first occurrence takes the next free code.
        is_first = ~may_repeat
        is_first[first_rows[new_groups]] = True
        codes = np.cumsum(is_first, dtype=np.uint32) + np.uint32(self.code_count) - np.uint32(1)
        # Every row of a group takes its hash's known code, or the new code of the group's first row.
        group_codes = self._codes[indices]
        group_codes[new_groups] = codes[first_rows[new_groups]]
        codes[row_indices] = np.repeat(group_codes, np.diff(group_starts, append=len(row_indices)))

        self._hashes = np.insert(self._hashes, indices[new_groups], group_hashes[new_groups])
        self._codes = np.insert(self._codes, indices[new_groups], group_codes[new_groups])
        self.code_count += int(is_first.sum())
        return Factorisation(codes, is_first)


def _hash_rows(frame: pl.DataFrame) -> pl.Series:
    # Hashing a single column directly is three times faster than hash_rows.
    return frame.to_series().hash() if frame.width == 1 else frame.hash_rows()


def hash_non_null_cells(frame: pl.DataFrame) -> IntArray:
    """Hash the non-null cells of each row of `frame`. Column order and all-null columns have no effect."""
    total = np.zeros(frame.height, np.uint64)
    for column in frame:
        seed = zlib.crc32(column.name.encode())
        total += column.hash(seed).to_numpy()
        total -= column.clear(1).hash(seed).to_numpy()
    return total


def group_equal_hashes(hashes: IntArray) -> tuple[IntArray, IntArray]:
    """Return the row indices stably sorted by hash, and the offset at which each distinct hash starts."""
    # Sorting values is ten times faster than argsort, so the row index replaces each hash's low bits.
    index_mask = np.uint64((1 << len(hashes).bit_length()) - 1)
    packed = hashes & ~index_mask
    packed |= np.arange(len(hashes), dtype=np.uint64)
    packed.sort()
    packed &= index_mask
    row_indices = packed.view(np.int64)
    sorted_hashes = hashes[row_indices]
    # Hashes that differ only in those low bits may be interleaved, so sort their spans again.
    inversions = np.flatnonzero(sorted_hashes[1:] < sorted_hashes[:-1])
    for high_bits in np.unique(sorted_hashes[inversions] & ~index_mask):
        span = slice(
            np.searchsorted(sorted_hashes, high_bits),
            np.searchsorted(sorted_hashes, high_bits | index_mask, side="right"),
        )
        order = np.argsort(sorted_hashes[span], kind="stable")
        row_indices[span], sorted_hashes[span] = row_indices[span][order], sorted_hashes[span][order]
    is_start = np.ones(len(row_indices), np.bool_)
    np.not_equal(sorted_hashes[1:], sorted_hashes[:-1], out=is_start[1:])
    return row_indices, np.flatnonzero(is_start)


def find_duplicate_candidates(frame: pl.DataFrame) -> IntArray:
    """Return the indices of the rows of `frame` whose hash is not unique: duplicates and rare collisions."""
    hashes = _hash_rows(frame)
    sorted_hashes = np.sort(hashes.to_numpy())
    duplicates = sorted_hashes[1:][sorted_hashes[1:] == sorted_hashes[:-1]]
    if not len(duplicates):
        return np.empty(0, np.int64)
    return np.flatnonzero(hashes.is_in(pl.Series(duplicates).implode()).to_numpy())


def compute_group_minimum(groups: IntArray, values: IntArray, size: int) -> IntArray:
    """Return the minimum of `values` for each of `size` groups, or INT64_MAX for an empty group."""
    result = np.full(size, INT64_MAX)
    np.minimum.at(result, groups, values.astype(np.int64, copy=False))
    return result


def has_multiple_values(groups: IntArray, values: IntArray, size: int) -> BoolArray:
    """Return whether each of `size` groups has more than one distinct value."""
    representatives = np.zeros(size, values.dtype)
    representatives[groups] = values
    return build_mask(groups[values != representatives[groups]], size)


def build_mask(indices: IntArray, size: int) -> BoolArray:
    """Return a boolean array of length `size` that is true at `indices`."""
    mask = np.zeros(size, np.bool_)
    mask[indices] = True
    return mask


def to_nullable_series(codes: IntArray, name: str = "") -> pl.Series:
    """Convert `codes` to a UInt32 Series, with null for negative values."""
    return pl.Series(name, codes).cast(pl.UInt32, strict=False)


def to_signed_array(codes: pl.Series) -> IntArray:
    """Convert `codes` to an Int32 array, with -1 for null."""
    return codes.cast(pl.Int32).fill_null(-1).to_numpy()
