"""Writes the edges between possible probabilistic matches, by shuffling the match records by blocking key."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from idr_platform.pipeline.model_selection import SelectedModel, select_model
from idr_platform.pipeline.partitioned.engine import Engine, ShuffleBlock
from idr_platform.pipeline.partitioned.scratch_store import Dataset, ScratchStore
from idr_platform.pipeline.training_labels import build_labelled_pairs, read_pair_labels
from idr_platform.resolution.match.blocking import label_blocks
from idr_platform.resolution.match.blocking_keys import BlockingKeyHashes
from idr_platform.resolution.match.comparisons import list_compared_columns
from idr_platform.resolution.match.features import Features
from idr_platform.resolution.match.pairs import score_pairs

# A pseudo blocking rule: records that are equal in every field are a pair, even if no rule blocks them.
EXACT_DUPLICATE_RULE = -1
MODEL_OBJECT = "model"


def write_match_edges(scratch: ScratchStore, engine: Engine) -> None:
    """Select the model, in one task that sees all match records, and write to the EDGES dataset."""
    (match_record_count,) = engine.map(_save_selected_model, [scratch])
    if match_record_count:
        engine.shuffle(
            partial(_emit_blocks, scratch),
            scratch.chunks,
            scratch.bucket_count,
            partial(_score_blocks, scratch),
        )


def load_selected_model(scratch: ScratchStore) -> SelectedModel:
    """Load the model that `write_match_edges` selected."""
    return scratch.load_object(MODEL_OBJECT)


def _renumber_signatures(match_records: pl.DataFrame) -> pl.DataFrame:
    """Replace the `signature` column of `match_records` with the row index."""
    return match_records.with_columns(signature=pl.int_range(pl.len(), dtype=pl.UInt32))


def _save_selected_model(scratch: ScratchStore) -> int:
    """Select or train the model, save it, and return the number of match records."""
    match_records = _renumber_signatures(scratch.scan_dataset(Dataset.MATCH_RECORDS).drop("node").collect())
    labelled_records = scratch.scan_dataset(Dataset.LABELLED_RECORDS).collect()
    selected = select_model(
        scratch.plan,
        Features(match_records),
        lambda: build_labelled_pairs(read_pair_labels(scratch.plan), labelled_records),
        is_full=True,
        retrain=scratch.affected.retrain,
    )
    scratch.save_object(MODEL_OBJECT, selected)
    return match_records.height


def _emit_blocks(scratch: ScratchStore, chunk: int) -> Iterator[tuple[int, ShuffleBlock]]:
    """Yield the match records of `chunk` once per blocking rule, with the columns `key` and `rule`."""
    model = load_selected_model(scratch).model
    match_records = scratch.scan_dataset(Dataset.MATCH_RECORDS).filter(scratch.is_in_chunk(chunk)).collect()
    if match_records.is_empty():
        return
    key_hashes = BlockingKeyHashes(Features(match_records.drop("node")))
    keys_by_rule = {number: label_blocks(key_hashes, rule) for number, rule in enumerate(model.rules)}
    compared = match_records.select(pl.col(list_compared_columns(model.fields)).cast(pl.String))
    keys_by_rule[EXACT_DUPLICATE_RULE] = compared.hash_rows().to_numpy()
    for rule, keys in keys_by_rule.items():
        has_block = keys != 0
        rows = match_records.with_columns(key=keys, rule=pl.lit(rule, pl.Int16))
        yield from scratch.split_by_key(rows.filter(has_block))


def _score_blocks(scratch: ScratchStore, bucket: int, blocks: list[ShuffleBlock]) -> None:
    """Score the pairs of each blocking rule in `bucket`, and write an edge for each possible match."""
    model = load_selected_model(scratch).model
    for rule in {rows["rule"][0] for (rows,) in blocks}:
        match_records = pl.concat(rows for (rows,) in blocks if rows["rule"][0] == rule)
        match_records = _renumber_signatures(match_records.filter(pl.col("key").is_duplicated()))
        rules = [] if rule == EXACT_DUPLICATE_RULE else [model.rules[rule]]
        pairs = score_pairs(
            match_records.drop("node", "key", "rule"),
            model.model_copy(update={"rules": rules}),
            scratch.plan.settings,
        )
        edges = pl.DataFrame({end: match_records["node"][pairs[end]] for end in ("left", "right")})
        scratch.write_dataset(Dataset.EDGES, f"matches-{bucket}-{rule}", edges)
