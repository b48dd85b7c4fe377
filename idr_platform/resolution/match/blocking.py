"""Generates candidate pairs: the match records that some blocking rule puts in the same block."""

from collections.abc import Sequence

import numpy as np

from idr_platform.core.concurrency import map_concurrently
from idr_platform.core.factorisation import IntArray, build_mask
from idr_platform.resolution.match.blocking_keys import BlockingKeyHashes, combine_hashes
from idr_platform.resolution.match.features import Hashes, is_in_sorted
from idr_platform.resolution.match.model import BlockingRule
from idr_platform.resolution.match.packed_pairs import pack_pairs, unpack_distinct_pairs

# Block sizes count distinct records. In a large input, large blocks give most pairs but few matches.
MAX_BLOCK_SIZE = 150
LARGE_INPUT_MAX_BLOCK_SIZE = 40
LARGE_INPUT_RECORD_COUNT = 200_000
RETRAIN_BLOCK_SIZE = 4 * MAX_BLOCK_SIZE
SPLIT_KEYS = ("initials", "birth_year", "postcode", "house", "organisation_start", "family_start")


def label_blocks(key_hashes: BlockingKeyHashes, rule: BlockingRule) -> Hashes:
    """Return each record's block label under `rule`, or 0 for none. Other records do not affect the label."""
    if not key_hashes.has_keys(rule.keys):
        return np.zeros(len(key_hashes.features), np.uint64)
    blocks = key_hashes.combine_keys(rule.keys)
    if rule.oversized:
        rows = np.flatnonzero(is_in_sorted(blocks, rule.oversized))
        sub_blocks = np.zeros(len(rows), np.uint64)
        if rule.split_by:
            sub_blocks = combine_hashes(blocks[rows], key_hashes.get_hashes(rule.split_by)[rows])
        blocks = blocks.copy()
        blocks[rows] = sub_blocks * ~is_in_sorted(sub_blocks, rule.skipped)
    return blocks


def count_blocks(blocks: Hashes) -> tuple[Hashes, IntArray]:
    """Return the sorted non-zero labels that occur more than once in `blocks`, and the size of each."""
    labels = np.sort(blocks)
    labels = labels[np.searchsorted(labels, 0, side="right") :]
    # A block of size n occurs n - 1 times in `repeats`.
    repeats = labels[1:][labels[1:] == labels[:-1]]
    run_starts = np.flatnonzero(np.append(len(repeats) > 0, repeats[1:] != repeats[:-1]))
    return repeats[run_starts], np.diff(run_starts, append=len(repeats)) + 1


def count_pairs(block_sizes: IntArray) -> int:
    """Return the total number of pairs within blocks of these sizes."""
    return int(block_sizes @ (block_sizes - 1)) // 2


def get_max_block_size(record_count: int) -> int:
    return LARGE_INPUT_MAX_BLOCK_SIZE if record_count > LARGE_INPUT_RECORD_COUNT else MAX_BLOCK_SIZE


def fit_blocking_rule(key_hashes: BlockingKeyHashes, keys: tuple[str, ...]) -> BlockingRule:
    """Return the rule for `keys`, with oversized blocks split by the key that skips the fewest records."""
    blocks = label_blocks(key_hashes, BlockingRule(keys=keys))
    max_size = get_max_block_size(len(key_hashes.features))
    labels, sizes = count_blocks(blocks)
    rule = BlockingRule(keys=keys, pairs=count_pairs(sizes[sizes <= max_size]))
    oversized = labels[sizes > max_size]
    if not len(oversized):
        return rule
    rows = np.flatnonzero(is_in_sorted(blocks, oversized))
    unsplit_rule = rule.model_copy(update={"oversized": oversized.tolist(), "skipped_records": len(rows)})
    variants = [unsplit_rule]
    for name in SPLIT_KEYS:
        if variants[-1].skipped_records <= len(rows) // 20:
            break
        if key_hashes.has_keys([name]):
            sub_blocks = combine_hashes(blocks[rows], key_hashes.get_hashes(name)[rows])
            labels, sizes = count_blocks(sub_blocks)
            update = {
                "split_by": name,
                "pairs": rule.pairs + count_pairs(sizes[sizes <= max_size]),
                "skipped": labels[sizes > max_size].tolist(),
                "skipped_records": int(sizes[sizes > max_size].sum() + (sub_blocks == 0).sum()),
            }
            variants.append(unsplit_rule.model_copy(update=update))
    return min(variants, key=lambda variant: variant.skipped_records)


def find_candidate_pairs(
    blocks_by_rule: Sequence[Hashes], anchor_count: int | None = None
) -> tuple[IntArray, IntArray]:
    """Return the distinct pairs of rows that share a block under any rule, sorted, with `left` < `right`.

    With `anchor_count`, return only the pairs with `left` < `anchor_count`.
    """
    packed_pairs = map_concurrently(
        lambda blocks: generate_block_pairs(blocks, anchor_count),
        blocks_by_rule,
        sum(map(len, blocks_by_rule)),
    )
    return unpack_distinct_pairs(np.concatenate([np.empty(0, np.int64), *packed_pairs]))


def _find_rows_near_anchors(blocks: Hashes, anchor_count: int) -> IntArray:
    """Return a small superset of the rows that share a block with one of the first `anchor_count` rows."""
    # A Bloom filter with one hash function: the high bits of the block label.
    bit_count = min(anchor_count.bit_length() + 5, 24)
    buckets = (blocks >> np.uint64(64 - bit_count)).view(np.int64)
    has_anchor = build_mask(buckets[:anchor_count], 1 << bit_count)
    return np.flatnonzero(has_anchor[buckets] & (blocks != 0))


def generate_block_pairs(
    blocks: Hashes, anchor_count: int | None, max_block_size: int | None = None
) -> IntArray:
    """Return the packed pairs of rows with equal non-zero `blocks`.

    With `anchor_count`, the left row must be below it. With `max_block_size`, larger blocks are skipped.
    """
    if anchor_count is not None and anchor_count * 4 < len(blocks):
        rows = _find_rows_near_anchors(blocks, anchor_count)
    else:
        rows = np.flatnonzero(blocks != 0)
    if max_block_size is not None:
        labels, sizes = count_blocks(blocks[rows])
        rows = rows[~is_in_sorted(blocks[rows], labels[sizes > max_block_size])]

    # Sorting integers is much faster than an argsort, so the row index replaces the low bits of the label.
    row_mask = np.uint64((1 << len(blocks).bit_length()) - 1)
    sort_keys = blocks[rows] & ~row_mask | rows.view(np.uint64)
    sort_keys.sort()
    rows = (sort_keys & row_mask).view(np.int64)
    is_next_in_run = np.append((sort_keys[1:] ^ sort_keys[:-1]) <= row_mask, False)[: len(rows)]

    # Pair each position with the one `distance` further on, for as long as both are in one run.
    positions = np.flatnonzero(
        is_next_in_run if anchor_count is None else is_next_in_run & (rows < anchor_count)
    )
    packed_pairs: list[IntArray] = [np.empty(0, np.int64)]
    distance = 1
    while len(positions):
        left, right = rows[positions], rows[positions + distance]
        # A run may mix labels that differ only in the replaced bits.
        packed_pairs.append(pack_pairs(left, right)[blocks[left] == blocks[right]])
        positions = positions[is_next_in_run[positions + distance]]
        distance += 1
    return np.concatenate(packed_pairs)
