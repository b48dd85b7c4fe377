"""The schema of the `decisions` table."""

import pandera.polars as pa

from idr_platform.core.schemas.stages import StrictModel, UtcTime


class Decisions(StrictModel):
    """One row per decision, read directly from the journal. The next run applies those that are new."""

    decision: int = pa.Field(unique=True, description="Its number, which `idr undo` takes.")
    kind: str = pa.Field(
        description="`merge`, `split`, `retract`, `block`, `undo`, `erase`, or a registry's."
    )
    subject: str = pa.Field(description="What it is about, as JSON. `{}` once that person is erased.")
    author: str = pa.Field(description="A login, or the name of a token.")
    time: UtcTime = pa.Field(description="When it was made.")
    note: str = pa.Field(nullable=True, description="The author's reason.")
    undoes: int = pa.Field(nullable=True, description="For an undo, the decision that it reverses.")
    undone_by: int = pa.Field(nullable=True, description="The undo that reversed it.")
