"""Pairs each match record with its nearest neighbours in an embedding space."""

from collections.abc import Callable

import numpy as np
import polars as pl

from idr_platform.core.factorisation import IntArray
from idr_platform.resolution.match.semantic.encoder import Vectors
from idr_platform.resolution.match.semantic.libraries import faiss

# The columns of each phrase of the embedded text. Phones and id numbers have no meaning to a language model.
PHRASE_COLUMNS = (
    ("given", "middle", "family", "suffix"),
    ("organisation",),
    ("birth",),
    ("address", "city", "postcode"),
    ("email",),
)
HNSW_DEGREE = 32
HNSW_MIN_SEARCH_WIDTH = 64


def propose_pairs(
    match_records: pl.DataFrame, encode: Callable[[pl.Series], Vectors], neighbour_count: int
) -> pl.DataFrame:
    """Return candidate pairs of signatures, in the columns left and right.

    The result depends on the set of `match_records`, but not on their order.
    """
    phrases = (
        pl.concat_str(columns, separator=" ", ignore_nulls=True).replace("", None)
        for columns in PHRASE_COLUMNS
    )
    rows = (
        match_records.with_columns(text=pl.concat_str(phrases, separator=", ", ignore_nulls=True))
        .filter(pl.col("text") != "")
        .sort("text", pl.col("source").cast(pl.String), "record_id")
    )
    is_first = rows["text"].is_first_distinct()
    distinct = rows.filter(is_first)
    # The first record with each text is its representative, and its duplicates are paired with it.
    representatives = distinct["signature"].to_numpy()
    pairs = pl.DataFrame(
        {"left": representatives[is_first.cum_sum().to_numpy() - 1], "right": rows["signature"]}
    )
    if distinct.height > 1:
        left, right = find_nearest_neighbours(encode(distinct["text"]), neighbour_count)
        pairs = pairs.vstack(pl.DataFrame({"left": representatives[left], "right": representatives[right]}))
    return pairs.filter(pl.col("left") != pl.col("right"))


def find_nearest_neighbours(vectors: Vectors, neighbour_count: int) -> tuple[IntArray, IntArray]:
    """Return pairs of row indices: each row with itself and with its `neighbour_count` nearest rows."""
    index = faiss.IndexHNSWFlat(vectors.shape[1], HNSW_DEGREE, faiss.METRIC_INNER_PRODUCT)
    index.hnsw.efSearch = max(HNSW_MIN_SEARCH_WIDTH, 2 * neighbour_count)
    thread_count = faiss.omp_get_max_threads()
    # Building the graph with several threads is not deterministic.
    faiss.omp_set_num_threads(1)
    index.add(vectors)
    faiss.omp_set_num_threads(thread_count)
    _, neighbours = index.search(vectors, neighbour_count + 1)
    rows, ranks = np.nonzero(neighbours >= 0)
    return rows, neighbours[rows, ranks]
