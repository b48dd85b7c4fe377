"""Samples pairs for manual labelling, and estimates precision from the labels."""

from enum import StrEnum
from typing import cast

import polars as pl

from idr_platform.errors import IdrError
from idr_platform.queries.evaluation.pair_sampling import sample_pairs
from idr_platform.queries.evaluation.report_types import PairSummary, SampleReport
from idr_platform.queries.evaluation.scores import estimate_proportion
from idr_platform.sources.label_files import ANSWERS, PAIR_COLUMN_ALIASES, parse_pair_answers

SAMPLE_COLUMN_ALIASES = PAIR_COLUMN_ALIASES | {"kind": ("kind",)}
NEAR_MISS_FRACTION = 0.25
MAX_LISTED = 10
_IS_MERGED = (pl.col("profile_id") == pl.col("other_profile_id")).fill_null(False)


class PairKind(StrEnum):
    """The values of a sample file's `kind` column."""

    MERGE = "merge"
    NEAR_MISS = "near_miss"


def draw_sample(candidates: pl.DataFrame, near_misses: pl.DataFrame, size: int, seed: int) -> pl.DataFrame:
    """Return up to `size` pairs with the columns record, other_record and kind, shuffled to hide the kind.

    Merges are sampled uniformly from the pairs of `candidates` (record, profile_id) that share a profile.
    `near_misses` has the columns record and other_record.
    """
    rows = candidates.sort(pl.col("record").min().over("profile_id"), "record")
    left, right = sample_pairs(rows, within="profile_id", across="record", size=size, seed=seed)
    sampled_misses = near_misses.select("record", "other_record").sort(pl.all())
    sampled_misses = sampled_misses.sample(
        min(sampled_misses.height, max(int(size * NEAR_MISS_FRACTION), size - len(left))), seed=seed
    )
    merges = pl.DataFrame({"record": rows["record"][left], "other_record": rows["record"][right]})
    kinds = {PairKind.MERGE: merges.head(size - sampled_misses.height), PairKind.NEAR_MISS: sampled_misses}
    sample = pl.concat(pairs.with_columns(kind=pl.lit(kind.value)) for kind, pairs in kinds.items())
    return sample.sample(fraction=1, shuffle=True, seed=seed)


def score_sample(rows: pl.DataFrame, keyring: pl.DataFrame) -> SampleReport:
    """Estimate the precision of merges, and the fraction of near misses that are matches.

    `rows` has the columns line, same, record, other_record and kind; `keyring` has record and profile_id. A
    pair whose outcome changed after sampling is excluded, because it was not sampled from its current
    population.
    """
    if missing := SAMPLE_COLUMN_ALIASES.keys() - set(rows.columns):
        raise IdrError(f"The sample is missing the column `{min(missing)}`.")
    answered, answer = parse_pair_answers(rows), pl.col("same").str.to_lowercase()
    if answered.is_empty():
        raise IdrError(
            "No pair is labelled yet. Write yes or no under `same`, or delete the file to draw again."
        )

    pairs = (
        _join_profiles(answered, keyring)
        .filter(_IS_MERGED.eq(pl.col("kind") == PairKind.MERGE.value))
        .sort("record", "other_record")
    )
    if pairs.is_empty():
        raise IdrError(
            "Every labelled pair has changed in the published snapshot since it was drawn. Draw a new sample."
        )
    merges, sampled_misses = pairs.filter(_IS_MERGED), pairs.filter(~_IS_MERGED)
    return {
        "labelled": pairs.height,
        "unlabelled": rows.filter(pl.col("same").is_null() | answer.is_in(_list_unsure_answers())).height,
        "changed": answered.height - pairs.height,
        "merges": _summarise_pairs(merges, "precision", wrong=~pl.col("same")),
        "near_misses": _summarise_pairs(sampled_misses, "share_same", wrong=pl.col("same")),
    }


def select_sampled_merges(rows: pl.DataFrame, keyring: pl.DataFrame) -> pl.DataFrame:
    """Return record, other_record and same for the labelled merges that still hold. See `score_sample`."""
    pairs = _join_profiles(parse_pair_answers(rows), keyring)
    return pairs.filter(_IS_MERGED, kind=PairKind.MERGE.value).select(*PAIR_COLUMN_ALIASES)


def _join_profiles(pairs: pl.DataFrame, keyring: pl.DataFrame) -> pl.DataFrame:
    return pairs.join(keyring, on="record").join(
        keyring.select(pl.all().name.prefix("other_")), on="other_record"
    )


def _list_unsure_answers() -> list[str]:
    return [word for word, meaning in ANSWERS.items() if meaning is None]


def _summarise_pairs(pairs: pl.DataFrame, proportion_key: str, *, wrong: pl.Expr) -> PairSummary:
    """Summarise `pairs` (record, other_record, same), listing those for which `wrong` is true."""
    same_count = int(pairs["same"].sum())
    estimate = estimate_proportion(same_count, pairs.height)
    summary = {
        "labelled": pairs.height,
        "same": same_count,
        proportion_key: estimate and estimate.proportion,
        "interval": estimate and [estimate.low, estimate.high],
        "wrong": pairs.filter(wrong).select("record", "other_record").head(MAX_LISTED).rows(),
    }
    return cast(PairSummary, summary)
