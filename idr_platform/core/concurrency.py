"""Runs array operations in threads. NumPy, Arrow and polars release the GIL while they compute."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import polars as pl

MAX_THREADS = 4  # more threads would contend for the GIL, and each keeps a batch in memory
MIN_ROWS_FOR_THREADS = 50_000


def map_concurrently[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], row_count: int
) -> list[Result]:
    """Apply `function` to `items` in a thread pool and return the results in order.

    Runs sequentially if `row_count`, the total size of the input, is below MIN_ROWS_FOR_THREADS.
    """
    if row_count < MIN_ROWS_FOR_THREADS:
        return list(map(function, items))
    with ThreadPoolExecutor(min(pl.thread_pool_size(), MAX_THREADS)) as pool:
        return list(pool.map(function, items))


def run_concurrently(row_count: int, *tasks: Callable[[], Any]) -> list[Any]:
    """Run independent `tasks` and return their results in order.

    Runs them sequentially if `row_count` is below MIN_ROWS_FOR_THREADS.
    """
    return map_concurrently(lambda task: task(), tasks, row_count)
