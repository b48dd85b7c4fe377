"""Classifies false negatives: pairs of records that have one label but different profiles."""

from enum import StrEnum
from typing import cast

import numpy as np
import polars as pl

from idr_platform.core.link_outcomes import MatchStatus
from idr_platform.queries.evaluation.pair_sampling import sample_pairs
from idr_platform.queries.evaluation.report_types import CauseCount
from idr_platform.resolution.match.blocking import label_blocks
from idr_platform.resolution.match.blocking_keys import BlockingKeyHashes
from idr_platform.resolution.match.features import Features
from idr_platform.resolution.match.model import BlockingRule

MAX_PAIRS = 20_000
MAX_EXAMPLES = 3
PROFILE_PAIR_COLUMNS = ["profile_id", "other_profile_id"]


class Cause(StrEnum):
    """Why two records with the same label are in different profiles."""

    NO_PROFILE = "no_profile"
    REFUSED = "refused"
    IN_REVIEW = "in_review"
    LOW_SCORE = "low_score"
    MISSED_BY_BLOCKING = "missed_by_blocking"
    NOTHING_TO_COMPARE = "nothing_to_compare"
    MATCHING_OFF = "matching_off"


CAUSE_DESCRIPTIONS = {
    Cause.NO_PROFILE: "a record has no profile",
    Cause.REFUSED: "a guard refused the link",
    Cause.IN_REVIEW: "the pair is in the review queue",
    Cause.LOW_SCORE: "the pair scored below the review threshold",
    Cause.MISSED_BY_BLOCKING: "no blocking rule pairs them",
    Cause.NOTHING_TO_COMPARE: "a profile has no name, birth date or id number",
    Cause.MATCHING_OFF: "no shared identifier, and matching is off or has no records to compare",
}


def sample_false_negatives(labelled: pl.DataFrame) -> pl.DataFrame:
    """Return all false negatives, or a uniform sample of MAX_PAIRS of them.

    `labelled` has the columns source, record_id, profile, profile_id and entity_id. The result has source,
    record_id and profile_id, and the same three with the prefix `other_`.
    """
    rows = labelled.sort("entity_id", "profile", "source", "record_id")
    left, right = sample_pairs(rows, within="entity_id", across="profile", size=MAX_PAIRS)
    records = rows.select("source", "record_id", "profile_id")
    return records[left].hstack(records[right].select(pl.all().name.prefix("other_")))


def classify_false_negatives(
    false_negatives: pl.DataFrame,
    rejected_links: pl.DataFrame,
    match_records: pl.DataFrame,
    rules: list[BlockingRule] | None,
) -> pl.Series:
    """Return the Cause of each false negative, determined between its two whole profiles.

    `false_negatives` has PROFILE_PAIR_COLUMNS, and `rejected_links` has those and status. `match_records` has
    the matcher's columns and profile_id. `rules` is None if the matcher did not run.
    """
    pairs = false_negatives.select(PROFILE_PAIR_COLUMNS).with_row_index("pair")
    rejected_links = pl.concat(
        [
            rejected_links,
            rejected_links.rename(dict(zip(PROFILE_PAIR_COLUMNS, PROFILE_PAIR_COLUMNS[::-1], strict=True))),
        ],
        how="diagonal",
    )

    def is_pair_in(subset: pl.DataFrame) -> pl.Expr:
        return pl.col("pair").is_in(subset["pair"].implode())

    def has_status(status: MatchStatus) -> pl.Expr:
        return is_pair_in(
            pairs.join(rejected_links.filter(status=status.value), on=PROFILE_PAIR_COLUMNS, how="semi")
        )

    conditions = {
        Cause.NO_PROFILE: pl.any_horizontal(pl.col(PROFILE_PAIR_COLUMNS).is_null()),
        Cause.REFUSED: has_status(MatchStatus.REFUSED),
        Cause.IN_REVIEW: has_status(MatchStatus.REVIEW),
        Cause.MATCHING_OFF: pl.lit(rules is None),
        Cause.NOTHING_TO_COMPARE: ~pl.all_horizontal(
            pl.col(PROFILE_PAIR_COLUMNS).is_in(match_records["profile_id"].implode())
        ),
        Cause.LOW_SCORE: is_pair_in(_find_compared_pairs(pairs, match_records, rules or [])),
    }
    causes = (pl.when(condition).then(pl.lit(cause.value)) for cause, condition in conditions.items())
    return pairs.with_columns(cause=pl.coalesce(*causes, pl.lit(Cause.MISSED_BY_BLOCKING.value)))["cause"]


def _find_compared_pairs(
    pairs: pl.DataFrame, match_records: pl.DataFrame, rules: list[BlockingRule]
) -> pl.DataFrame:
    """Return the rows of `pairs` (PROFILE_PAIR_COLUMNS) whose profiles share a block under any of `rules`."""
    if match_records.is_empty() or not rules:
        return pairs.clear()
    key_hashes = BlockingKeyHashes(Features(match_records))
    blocks = pl.concat(
        match_records.select("profile_id", rule=pl.lit(index)).with_columns(
            block=label_blocks(key_hashes, rule)
        )
        for index, rule in enumerate(rules)
    )
    blocks = blocks.filter(pl.col("block") != np.uint64(0)).unique()
    other_blocks = blocks.rename({"profile_id": "other_profile_id"})
    compared = (
        pairs.select(PROFILE_PAIR_COLUMNS)
        .unique()
        .join(blocks, on="profile_id")
        .join(other_blocks, on=other_blocks.columns, how="semi")
    )
    return pairs.join(compared, on=PROFILE_PAIR_COLUMNS, how="semi")


def count_causes(false_negatives: pl.DataFrame, total: int) -> list[CauseCount]:
    """Count `false_negatives` by cause, most frequent first, scaled to `total` pairs and with examples.

    `false_negatives` has the columns cause, source, record_id, other_source and other_record_id.
    """
    example = pl.format("{}/{}", "source", "record_id"), pl.format("{}/{}", "other_source", "other_record_id")
    counts = false_negatives.group_by("cause").agg(
        pairs=(pl.len() * (total / max(false_negatives.height, 1))).round().cast(pl.Int64),
        examples=pl.concat_list(example).sort_by(example).head(MAX_EXAMPLES),
    )
    return cast(list[CauseCount], counts.sort("pairs", "cause", descending=[True, False]).to_dicts())
