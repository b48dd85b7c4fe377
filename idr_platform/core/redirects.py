"""Follows chains of redirects between ids."""

from collections.abc import Callable

from idr_platform.errors import IdrError


def follow_redirects(start: str, get_redirect: Callable[[str], str | None]) -> str:
    """Return the last id of the chain from `start`. Raises IdrError if the chain is a cycle."""
    visited, current = {start}, start
    while (target := get_redirect(current)) is not None:
        if target in visited:
            raise IdrError(f"The redirects from {current} form a cycle.")
        visited.add(current := target)
    return current
