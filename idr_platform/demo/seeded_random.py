"""Stateless random numbers that depend only on a seed, a row id and a key.

A person therefore has the same attributes in every file and batch, and the population is never held in
memory. Keys are hashed, so renaming one changes the generated data.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

Int64Array = NDArray[np.int64]


@dataclass(frozen=True)
class SeededRandom:
    """A vectorised generator that draws one value per id. The same key always gives the same values."""

    ids: Int64Array
    seed: str

    def with_ids(self, ids: ArrayLike, namespace: str = "") -> SeededRandom:
        """Return a generator for `ids`. A different `namespace` gives independent values."""
        return SeededRandom(np.asarray(ids, np.int64), self.seed + namespace)

    def draw_bits(self, key: str) -> NDArray[np.uint64]:
        """Return the SplitMix64 output for each id, with a start state derived from the seed and `key`.

        Distinct ids give distinct values.
        """
        start = int.from_bytes(hashlib.sha256(f"{self.seed}/{key}".encode()).digest()[:8])
        bits = self.ids.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(start)
        bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
        return bits ^ (bits >> 31)

    def draw_uniform(self, key: str) -> NDArray[np.float64]:
        """Draw floats in [0, 1)."""
        return (self.draw_bits(key) >> 11) / 2.0**53

    def draw_integers(self, key: str, low: Any, high: Any) -> Int64Array:
        """Draw integers in [`low`, `high`)."""
        return low + (self.draw_uniform(key) * (high - low)).astype(np.int64)

    def draw_booleans(self, key: str, probability: Any) -> pl.Series:
        """Draw booleans that are true with `probability`."""
        return pl.Series(self.draw_uniform(key) < probability)

    def draw_weighted_indices(self, key: str, weights: ArrayLike) -> Int64Array:
        """Draw indices into `weights`, with probabilities proportional to the weights."""
        cumulative_weights = np.cumsum(np.asarray(weights))
        return np.searchsorted(
            cumulative_weights, self.draw_uniform(key) * cumulative_weights[-1], side="right"
        ).astype(np.int64)

    def draw_zipf(self, key: str, values: Sequence[Any] | pl.Series, offset: float = 1e9) -> pl.Series:
        """Draw from `values` with a weight of 1 / (index + `offset`). The default is nearly uniform."""
        return pl.Series(values).gather(
            self.draw_weighted_indices(key, 1 / (np.arange(len(values)) + offset))
        )

    def draw_tokens(self, key: str) -> pl.Series:
        """Draw strings of 16 hexadecimal digits."""
        digits = self.draw_bits(key).astype(">u8").tobytes().hex().encode()
        return pl.Series(np.frombuffer(digits, "S16"), dtype=pl.Binary).cast(pl.String)


def expand_counts(counts: Int64Array) -> tuple[Int64Array, Int64Array]:
    """Return each index repeated `counts[index]` times, and the zero-based ordinal of each repetition."""
    indices = np.repeat(np.arange(len(counts)), counts)
    group_starts = np.cumsum(counts) - counts
    return indices, np.arange(len(indices)) - group_starts[indices]
