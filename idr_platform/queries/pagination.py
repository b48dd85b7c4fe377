"""Keyset pagination: a cursor is the sort key of a row, so added and deleted rows do not shift a page."""

import base64
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any

import polars as pl
from pydantic import AfterValidator, TypeAdapter

from idr_platform.core.formatting import convert_to_utc
from idr_platform.errors import IdrError

MAX_CURSOR_LENGTH = 4_000
UtcTime = Annotated[datetime, AfterValidator(convert_to_utc)]


def encode_cursor[Key](key: Key, adapter: TypeAdapter[Key]) -> str:
    return base64.urlsafe_b64encode(adapter.dump_json(key)).decode().rstrip("=")


def decode_cursor[Key](cursor: str, adapter: TypeAdapter[Key]) -> Key:
    """Return the key in `cursor`. Raises IdrError if it is not a result of `encode_cursor` with `adapter`."""
    try:
        return adapter.validate_json(base64.urlsafe_b64decode(f"{cursor}=="))
    except ValueError:
        raise IdrError("The cursor is not one that this route returned.") from None


def select_page(
    rows: pl.LazyFrame,
    sort_key: Sequence[pl.Expr],
    after: Sequence[Any] | None,
    limit: int,
    *,
    descending: bool = False,
) -> tuple[pl.DataFrame, bool]:
    """Return the first `limit` of the `rows` whose key follows `after`, and whether more rows follow.

    `sort_key` must be unique and have no nulls. `after` has one value for each of its expressions.
    """
    if after is not None:
        follows = pl.lit(False)
        for column, value in reversed(list(zip(sort_key, map(pl.lit, after), strict=True))):
            follows = (column < value if descending else column > value) | ((column == value) & follows)
        rows = rows.filter(follows)
    page = rows.sort(sort_key, descending=descending).head(limit + 1).collect()
    return page.head(limit), page.height > limit
