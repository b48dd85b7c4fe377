"""Pairs of 32-bit indices packed into one int64, which sorts and hashes faster than two columns."""

import numpy as np
import polars as pl

from idr_platform.core.factorisation import BoolArray, IntArray


def pack_pairs(left: IntArray, right: IntArray) -> IntArray:
    """Return integers that sort as the pairs do: by `left`, then by `right`."""
    return left.astype(np.int64, copy=False) << 32 | right


def unpack_pairs(packed: IntArray) -> tuple[IntArray, IntArray]:
    """Return the `left` and `right` arrays that `pack_pairs` combined."""
    return packed >> 32, packed & 0xFFFFFFFF


def unpack_distinct_pairs(packed: IntArray) -> tuple[IntArray, IntArray]:
    """Return the distinct pairs of `packed`, sorted, as `left` and `right` arrays."""
    packed = np.sort(packed)
    is_first = np.ones(len(packed), np.bool_)
    is_first[1:] = packed[1:] != packed[:-1]
    return unpack_pairs(packed[is_first])


def is_first_between(left: IntArray, right: IntArray) -> BoolArray:
    """Return whether each pair has two labels and is the first between them, in either direction."""
    unordered_pairs = pl.Series(pack_pairs(np.minimum(left, right), np.maximum(left, right)))
    return unordered_pairs.is_first_distinct().to_numpy() & (left != right)
