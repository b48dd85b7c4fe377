"""Scores the candidate pairs that blocking generates."""

from functools import partial

import numpy as np
import polars as pl

from idr_platform.core.concurrency import map_concurrently
from idr_platform.core.factorisation import IntArray, build_mask
from idr_platform.resolution.match.blocking import (
    RETRAIN_BLOCK_SIZE,
    count_blocks,
    find_candidate_pairs,
    label_blocks,
)
from idr_platform.resolution.match.blocking_keys import BlockingKeyHashes
from idr_platform.resolution.match.comparisons import compare_pairs, list_compared_columns
from idr_platform.resolution.match.features import (
    Features,
    compute_fingerprints,
    find_distinct_records,
    is_in_sorted,
)
from idr_platform.resolution.match.match_records import COMPARED_COLUMNS, list_match_fields
from idr_platform.resolution.match.model import MatchModel
from idr_platform.resolution.match.packed_pairs import pack_pairs, unpack_distinct_pairs
from idr_platform.resolution.match.scoring import MatchWeights, compute_match_weights, compute_scores
from idr_platform.settings import Settings

WEIGHT_PREFIX = "weight:"  # the column weight:birth has the match weight of the field birth
PRIOR_WEIGHT = f"{WEIGHT_PREFIX}prior"
RELATED_WEIGHT = f"{WEIGHT_PREFIX}related"
BATCH_SIZE = 400_000


def get_pair_schema(settings: Settings) -> dict[str, pl.DataType]:
    """Return the schema of scored pairs: left, right, probability, and weights that sum to its log2 odds."""
    weight_columns = [
        PRIOR_WEIGHT,
        *(WEIGHT_PREFIX + field for field in list_match_fields(settings)),
        RELATED_WEIGHT,
    ]
    schema: dict[str, pl.DataType] = {"left": pl.UInt32(), "right": pl.UInt32(), "probability": pl.Float64()}
    return schema | dict.fromkeys(weight_columns, pl.Float32())


def score_pairs(
    match_records: pl.DataFrame | Features,
    model: MatchModel,
    settings: Settings,
    extra_candidates: pl.DataFrame | None = None,
) -> pl.DataFrame:
    """Return the candidate pairs of signatures that reach the review threshold, as `get_pair_schema`.

    `extra_candidates` has the columns left and right, and is scored in addition to the blocked pairs. Records
    that are equal in every compared column are scored once, and are paired only with the first of them.
    """
    model.check_overrides(settings.matching)
    all_features = Features.from_records(match_records)
    features, distinct_indices = find_distinct_records(all_features, list_compared_columns(model.fields))
    label_rule_blocks = partial(label_blocks, BlockingKeyHashes(features))
    left, right = find_candidate_pairs(map_concurrently(label_rule_blocks, model.rules, len(features)))
    if extra_candidates is not None:
        endpoints = [
            distinct_indices[find_rows(all_features.match_records, extra_candidates[column].to_numpy())]
            for column in ("left", "right")
        ]
        lower, higher = np.minimum(*endpoints), np.maximum(*endpoints)
        extra_pairs = pack_pairs(lower, higher)[lower != higher]
        left, right = unpack_distinct_pairs(np.append(pack_pairs(left, right), extra_pairs))

    duplicated = np.flatnonzero(np.bincount(distinct_indices) > 1)
    scored = score_rows(features, np.append(left, duplicated), np.append(right, duplicated), model, settings)
    return _expand_duplicates(scored, all_features.match_records, distinct_indices)


def _expand_duplicates(
    scored: pl.DataFrame, match_records: pl.DataFrame, distinct_indices: IntArray
) -> pl.DataFrame:
    """Return `scored` with signatures in left and right, in place of the indices of distinct records.

    Each duplicate is paired with the representative of the other record: its first duplicate by record key.
    """
    representatives = np.empty(int(distinct_indices.max(initial=-1)) + 1, np.uint32)
    representatives[distinct_indices] = match_records["signature"].to_numpy()
    duplicates = (
        match_records.select("signature", "source", "record_id")
        .with_columns(distinct_index=distinct_indices.astype(np.uint32))
        .filter(np.bincount(distinct_indices)[distinct_indices] > 1)
        .sort("distinct_index", pl.col("source").cast(pl.String), "record_id")
        .select("signature", "distinct_index", is_first=pl.col("distinct_index").is_first_distinct())
    )
    first_duplicates = duplicates.filter("is_first")
    representatives[first_duplicates["distinct_index"].to_numpy()] = first_duplicates["signature"].to_numpy()
    later_duplicates = duplicates.filter(~pl.col("is_first")).drop("is_first")

    def map_to_representatives(pairs: pl.DataFrame, *columns: str) -> pl.DataFrame:
        return pairs.with_columns(
            pl.Series(column, representatives[pairs[column].to_numpy()]) for column in columns
        )

    unequal_pairs = scored.filter(pl.col("left") != pl.col("right"))
    right_duplicates = scored.join(later_duplicates, left_on="right", right_on="distinct_index")
    left_duplicates = unequal_pairs.join(later_duplicates, left_on="left", right_on="distinct_index")
    frames = [
        map_to_representatives(unequal_pairs, "left", "right"),
        map_to_representatives(right_duplicates, "left").with_columns(right="signature"),
        map_to_representatives(left_duplicates, "right").with_columns(left="signature"),
    ]
    return pl.concat(frame.select(scored.columns) for frame in frames)


def find_rows(match_records: pl.DataFrame, signatures: IntArray) -> IntArray:
    """Return the first row index in `match_records` of each of `signatures`, by the column signature."""
    all_signatures = match_records["signature"].to_numpy()
    row_by_signature = np.zeros(int(all_signatures.max(initial=0)) + 1, np.int64)
    distinct_signatures, first_rows = np.unique(all_signatures, return_index=True)
    row_by_signature[distinct_signatures] = first_rows
    return row_by_signature[signatures]


def score_rows(
    features: Features, left: IntArray, right: IntArray, model: MatchModel, settings: Settings
) -> pl.DataFrame:
    """Return the pairs that reach the review threshold as `get_pair_schema`, keyed by row index."""
    schema = get_pair_schema(settings)
    prior_weight, min_probability = np.log2(model.prior), settings.matching.min_probability

    def score_batch(start: int) -> pl.DataFrame:
        batch_left, batch_right = left[start : start + BATCH_SIZE], right[start : start + BATCH_SIZE]
        vectors = compare_pairs(features, batch_left, batch_right, model)
        weights = compute_match_weights(
            features, batch_left, batch_right, vectors, model, settings.matching.weights
        )
        # The relations can only lower the probability, so most pairs are dropped before they are evaluated.
        total_weights = sum(weights.values(), np.zeros(len(batch_left), np.float32))
        indices = np.flatnonzero(total_weights + prior_weight >= _to_log_odds(min_probability) - 0.01)
        return (
            build_score_frame(
                {field: bits[indices] for field, bits in weights.items()}, len(indices), model, settings
            )
            .with_columns(
                left=batch_left[indices].astype(np.uint32), right=batch_right[indices].astype(np.uint32)
            )
            .filter(pl.col("probability") >= min_probability)
            .select(*schema)
        )

    batches = map_concurrently(score_batch, range(0, len(left), BATCH_SIZE), len(left))
    return pl.concat([pl.DataFrame(schema=schema), *batches])


def build_score_frame(
    weights: MatchWeights, pair_count: int, model: MatchModel, settings: Settings
) -> pl.DataFrame:
    """Return the probability and weight columns of `get_pair_schema`. A field not in `weights` gets 0."""
    scores = compute_scores(weights, pair_count, model)
    zeros = np.zeros(pair_count, np.float32)
    return pl.DataFrame(
        {
            "probability": scores.probability,
            PRIOR_WEIGHT: zeros + np.float32(np.log2(model.prior)),
            **{WEIGHT_PREFIX + field: weights.get(field, zeros) for field in list_match_fields(settings)},
            RELATED_WEIGHT: scores.related_weight.astype(np.float32),
        }
    )


def _to_log_odds(probability: float) -> float:
    return float(np.log2(probability / max(1 - probability, 1e-9)))


def find_neighbours(
    new_records: pl.DataFrame, stored_records: pl.LazyFrame, model: MatchModel, settings: Settings
) -> pl.DataFrame:
    """Return the rows of `stored_records` that `score_pairs` would pair with a row of `new_records`.

    Both frames have the compared columns of match records. The result keeps all columns of `stored_records`.
    """
    stored = _prefilter_stored_records(new_records, stored_records.collect(), model)
    columns = list_compared_columns(model.fields)
    combined = Features(
        pl.concat(frame.select(pl.col(columns).cast(pl.String)) for frame in (new_records, stored))
    )
    distinct_new, _ = find_distinct_records(combined.select_rows(np.arange(new_records.height)), columns)
    distinct_stored, stored_indices = find_distinct_records(
        combined.select_rows(np.arange(new_records.height, len(combined))), columns
    )
    # The new rows come first, so they are the anchors of blocking.
    features, new_count = (
        combined.select_rows(np.append(distinct_new.rows, distinct_stored.rows)),
        len(distinct_new),
    )
    key_hashes = BlockingKeyHashes(features)
    blocks_by_rule = [
        compute_fingerprints(features, columns),
        *(label_blocks(key_hashes, rule) for rule in model.rules),
    ]
    left, right = find_candidate_pairs(blocks_by_rule, new_count)
    has_stored_row = right >= new_count
    scored = score_rows(features, left[has_stored_row], right[has_stored_row], model, settings)
    is_neighbour = build_mask(scored["right"].to_numpy(), len(features))[new_count:]
    return stored.filter(is_neighbour[stored_indices])


def _prefilter_stored_records(new: pl.DataFrame, stored: pl.DataFrame, model: MatchModel) -> pl.DataFrame:
    """Return the `stored` match records that share a block with a `new` one, or may be equal to one."""
    new_keys, stored_keys = (
        BlockingKeyHashes(Features(frame), will_compare=False) for frame in (new, stored)
    )
    new_hashes, stored_hashes = (
        frame.select(*COMPARED_COLUMNS).hash_rows().to_numpy() for frame in (new, stored)
    )
    is_candidate = is_in_sorted(stored_hashes, np.sort(new_hashes))
    for rule in model.rules:
        new_blocks = np.unique(label_blocks(new_keys, rule))
        is_candidate |= is_in_sorted(label_blocks(stored_keys, rule), new_blocks[new_blocks != 0])
    return stored.filter(is_candidate)


def has_oversized_block(match_records: pl.DataFrame | Features, model: MatchModel) -> bool:
    """Return whether a block has more than RETRAIN_BLOCK_SIZE distinct records, which requires retraining."""
    features = Features.from_records(match_records)
    if len(features) <= RETRAIN_BLOCK_SIZE:
        return False
    key_hashes = BlockingKeyHashes(
        find_distinct_records(features, list_compared_columns(model.fields)).features
    )
    return any(
        count_blocks(label_blocks(key_hashes, rule))[1].max(initial=0) > RETRAIN_BLOCK_SIZE
        for rule in model.rules
    )
