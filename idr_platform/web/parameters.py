"""Query parameters that several routes take."""

from typing import Annotated

from fastapi import Query

from idr_platform.queries.pagination import MAX_CURSOR_LENGTH, UtcTime

CursorParameter = Annotated[str, Query(max_length=MAX_CURSOR_LENGTH, description="From the previous page.")]
TimeParameter = Annotated[UtcTime | None, Query(description="ISO 8601. UTC, unless it has an offset.")]
