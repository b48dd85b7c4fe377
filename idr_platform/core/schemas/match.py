"""Schemas of probabilistic matches and the review queue."""

import pandera.polars as pa
import polars as pl

from idr_platform.core.link_outcomes import MatchStatus, RefusalReason, ReviewReason
from idr_platform.core.schemas.stages import list_values

REVIEW_REASONS = list_values(*ReviewReason, RefusalReason.PROBABILISTIC_BRIDGE)
WEIGHTS_DESCRIPTION = (
    "Each field's match weight, in bits. With `weight:prior` and `weight:related` (the penalty because "
    "relatives, namesakes or branches would look the same) they sum to the log2 odds of `probability`."
)


class ProbabilisticMatches(pa.DataFrameModel):
    """Every probabilistic match has a probability and numeric match weights."""

    left: pl.UInt32 = pa.Field(description="The older signature.")
    right: pl.UInt32 = pa.Field(description="The newer signature.")
    probability: float = pa.Field(ge=0, le=1, description="The match probability.")
    weights: pl.Float32 = pa.Field(alias="^weight:.*$", regex=True, description=WEIGHTS_DESCRIPTION)
    status: pl.Categorical = pa.Field(isin=list_values(*MatchStatus), description="The outcome.")
    reason: pl.Categorical = pa.Field(nullable=True, description="Why the pair is not linked.")

    class Config:
        strict = True


class ReviewQueue(pa.DataFrameModel):
    """One row per pair of profiles that may be one person, with their most probable pair of records."""

    source: str = pa.Field(description="The older record's source.")
    record_id: str = pa.Field(description="The older record.")
    profile_id: str = pa.Field(description="Its profile.")
    other_source: str = pa.Field(description="The newer record's source.")
    other_record_id: str = pa.Field(description="The newer record.")
    other_profile_id: str = pa.Field(description="Its profile.")
    probability: float = pa.Field(ge=0, le=1, description="The match probability of the two records.")
    reason: str = pa.Field(isin=REVIEW_REASONS, description="Why the profiles were not merged.")
    weights: pl.Float32 = pa.Field(alias="^weight:.*$", regex=True, description=WEIGHTS_DESCRIPTION)

    class Config:
        strict = True
