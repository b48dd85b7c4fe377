"""Selects the blocking rules that find the most matches for the fewest candidate pairs."""

from functools import cache
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from idr_platform.core.columns import FIELD_PREFIX, NUMBER_PREFIX
from idr_platform.core.factorisation import BoolArray, IntArray
from idr_platform.resolution.match.blocking import (
    LARGE_INPUT_RECORD_COUNT,
    MAX_BLOCK_SIZE,
    count_blocks,
    count_pairs,
)
from idr_platform.resolution.match.blocking_keys import BlockingKey, BlockingKeyHashes
from idr_platform.resolution.match.features import Features, is_in_sorted
from idr_platform.resolution.match.match_records import COMPARED_COLUMNS
from idr_platform.resolution.match.model import MatchModel
from idr_platform.resolution.match.scoring import MatchWeights, compute_scores
from idr_platform.resolution.match.term_frequencies import round_significant

type RuleKeys = tuple[str, ...]

# These find enough matches for training, whichever columns the input has.
SEED_RULES: list[RuleKeys] = [
    ("name",),
    ("email",),
    ("phone_tail",),
    ("address",),
    ("organisation",),
    ("postcode", "family_start"),
    ("birth", "given_sound"),
    ("birth", "family_sound"),
    ("birth", "postcode"),
    ("house", "street"),
    ("name_sound", "city"),
    ("email_local", "city"),
    ("postcode", "given_sound"),
    ("organisation_start", "postcode"),
]
# Too expensive for a large input. In a small one they cover almost every plausible pair.
COARSE_RULES: list[RuleKeys] = [
    (key,)
    for key in (
        "birth",
        "postcode",
        "name_sound",
        "email_local",
        "family_sound",
        "family_end",
        "given_sound",
        "street",
        "organisation_start",
        "organisation_end",
        "initials",
    )
]
# For each field, two keys of which one survives almost any single edit. The preferred fields come first.
TOLERANT_KEYS = {
    "given": ("given_head", "given_tail"),
    "family": ("family_head", "family_tail"),
    "birth": ("birthday", "birth_year"),
    "organisation": ("organisation_start", "organisation_end"),
    "postcode": ("postcode_start", "postcode_end"),
    "address": ("house", "street"),
    "phone": ("phone_start", "phone_end"),
}
LARGE_INPUT_TOLERANT_KEYS = TOLERANT_KEYS | {"family": ("family_start", "family_end")}
MIN_TOLERANT_FIELD_COVERAGE = 0.3  # the fraction of records that must have the field
MAX_TOLERANT_FIELD_COUNT = 4
MAX_RECORDS_FOR_EXTRA_FIELD = 100_000  # a fourth field makes four times as many rules
FIELDS_PER_TOLERANT_RULE = 3
PAIRS_PER_RECORD = 4
MIN_PAIR_BUDGET = 2_000_000
MAX_RULE_COUNT = 30
MAX_MATCH_SAMPLE_SIZE = 10_000
MAX_RECORD_SAMPLE_SIZE = 20_000
PAIRS_PER_MATCH = 600  # the number of comparisons that one additional match justifies
MAX_EFFORT_FACTOR = 10
RULE_OVERHEAD_PER_RECORD = 0.2  # the fixed cost of a rule, in pairs


def get_pair_budget(record_count: int) -> int:
    """Return the maximum total number of candidate pairs for `record_count` distinct records."""
    return max(MIN_PAIR_BUDGET, PAIRS_PER_RECORD * record_count)


def list_seed_rules(key_hashes: BlockingKeyHashes, *, include_coarse: bool) -> list[RuleKeys]:
    """Return the rules that generate the training pairs: SEED_RULES and one for each id number."""
    number_rules = [
        (name,)
        for name, key in key_hashes.keys.items()
        if name.startswith(NUMBER_PREFIX) and not key.transform
    ]
    return [*SEED_RULES, *number_rules, *(COARSE_RULES if include_coarse else ())]


def list_tolerant_rules(features: Features) -> list[RuleKeys]:
    """Return rules that together pair two records with one edit in every field, which no seed rule does."""
    is_large = len(features) > LARGE_INPUT_RECORD_COUNT
    key_pairs = [
        keys
        for column, keys in (LARGE_INPUT_TOLERANT_KEYS if is_large else TOLERANT_KEYS).items()
        if np.count_nonzero(features.get_codes(column) >= 0) > MIN_TOLERANT_FIELD_COVERAGE * len(features)
    ][: MAX_TOLERANT_FIELD_COUNT - (len(features) > MAX_RECORDS_FOR_EXTRA_FIELD)]
    if len(key_pairs) < 2:
        return []
    field_groups = combinations(key_pairs, min(len(key_pairs), FIELDS_PER_TOLERANT_RULE))
    return [rule for field_group in field_groups for rule in product(*field_group)]


class RuleSelection(NamedTuple):
    rules: list[RuleKeys]  # best first
    recall: float | None  # the estimated fraction of matches that these and the existing rules find


class RuleCandidate(NamedTuple):
    keys: RuleKeys
    pair_count: float  # extrapolated to all records
    coverage: np.ndarray  # packed bits: whether the rule finds each sampled or synthetic match


def select_blocking_rules(
    features: Features,
    matches: tuple[IntArray, IntArray],
    weights: MatchWeights,
    model: MatchModel,
    existing_rules: list[RuleKeys],
    training_rules: list[RuleKeys],
) -> RuleSelection:
    """Return the rules to add to `existing_rules`.

    `matches` are pairs of rows of `features`, whose rows must be in random order. `weights` are their
    weights, and `training_rules` found them.
    """
    step = len(matches[0]) // MAX_MATCH_SAMPLE_SIZE + 1
    matches = matches[0][::step], matches[1][::step]
    match_count, record_count = len(matches[0]), len(features)
    if not match_count:
        return RuleSelection([], None)
    sample_size = min(record_count, MAX_RECORD_SAMPLE_SIZE)
    key_hashes = BlockingKeyHashes(features.copy_rows(np.concatenate([*matches, np.arange(sample_size)])))
    left_rows, right_rows = slice(match_count), slice(match_count, 2 * match_count)
    sample_rows = slice(2 * match_count, None)
    key_names = [
        name
        for name in key_hashes.keys
        if key_hashes.has_keys([name]) and (name in model.fields or not name.startswith(FIELD_PREFIX))
    ]
    permutations, is_synthetic_match = _synthesise_matches(
        {field: bits[::step] for field, bits in weights.items()}, match_count, model
    )
    agreements = {}
    for name in key_names:
        hashes = key_hashes.get_hashes(name)
        agrees = (hashes[left_rows] == hashes[right_rows]) & (hashes[left_rows] != 0)
        synthetic = [
            agrees[permutations.get(group, slice(None))] for group in _get_key_groups(key_hashes.keys[name])
        ]
        agreements[name] = np.append(agrees, np.logical_and.reduce([*synthetic, is_synthetic_match]))

    @cache
    def evaluate_rule(keys: RuleKeys) -> RuleCandidate:
        blocks = key_hashes.combine_keys(keys)
        labels, sizes = count_blocks(blocks[sample_rows])
        is_oversized = (sizes > 4) & (sizes * record_count > MAX_BLOCK_SIZE * sample_size)
        is_found = np.logical_and.reduce([agreements[name] for name in keys])
        if is_oversized.any():
            is_found &= np.tile(~is_in_sorted(blocks[left_rows], labels[is_oversized]), 2)
        pair_count = count_pairs(sizes[~is_oversized]) * (record_count / sample_size) ** 2
        return RuleCandidate(keys, pair_count, np.packbits(is_found))

    def estimate_agreement_rate(name: str) -> float:
        return count_pairs(count_blocks(key_hashes.get_hashes(name)[sample_rows])[1]) / (sample_size**2 / 2)

    # Two keys agree at least about as often as independent ones would, which excludes many rules cheaply.
    agreement_rates = {name: estimate_agreement_rate(name) for name in key_names}
    max_agreement_rate = 2 * get_pair_budget(record_count) / (record_count**2 / 2)
    two_key_rules = [
        keys
        for keys in combinations(key_names, 2)
        if not _are_keys_redundant(*(key_hashes.keys[name] for name in keys))
        and agreement_rates[keys[0]] * agreement_rates[keys[1]] <= max_agreement_rate
    ]
    training_rules = list(filter(key_hashes.has_keys, training_rules))
    candidate_rules = dict.fromkeys([*((name,) for name in key_names), *two_key_rules, *training_rules])
    candidates = list(map(evaluate_rule, candidate_rules))
    existing = [evaluate_rule(keys) for keys in existing_rules if key_hashes.has_keys(keys)]
    expected_match_count = model.prior * record_count**2 / 2
    matches_per_sample = max(expected_match_count / (match_count + int(is_synthetic_match.sum())), 1)
    # A small input uses little of the minimum budget, so it can spend more comparisons per match.
    effort_factor = min(get_pair_budget(record_count) / (PAIRS_PER_RECORD * record_count), MAX_EFFORT_FACTOR)
    rules = _solve_set_cover(
        candidates, existing, PAIRS_PER_MATCH * effort_factor * matches_per_sample, record_count
    )

    def count_found(found_by: list[RuleKeys]) -> IntArray:
        """Return the numbers of sampled and of synthetic matches that any of the rules finds."""
        coverage = np.bitwise_or.reduce(
            [np.zeros_like(candidates[0].coverage), *(evaluate_rule(keys).coverage for keys in found_by)]
        )
        return np.unpackbits(coverage, count=2 * match_count).reshape(2, -1).sum(axis=1)

    # The sample lacks what the training rules miss. The synthetic matches show how much that is.
    sampled_recall = count_found([*rules, *(rule.keys for rule in existing)])[0] / match_count
    training_recall = (count_found(training_rules)[1] + 1) / (is_synthetic_match.sum() + 1)
    return RuleSelection(rules, round_significant(sampled_recall * training_recall))


def _solve_set_cover(
    candidates: list[RuleCandidate], existing: list[RuleCandidate], match_value: float, record_count: int
) -> list[RuleKeys]:
    """Select rules greedily while their new matches, at `match_value` pairs each, exceed their cost."""
    coverage = np.stack([candidate.coverage for candidate in candidates])
    costs = (
        np.array([candidate.pair_count for candidate in candidates]) + RULE_OVERHEAD_PER_RECORD * record_count
    )
    budget = get_pair_budget(record_count) - sum(rule.pair_count for rule in existing)
    for rule in existing:
        coverage &= ~rule.coverage
    remaining_coverage = coverage.copy()
    selected: list[int] = []
    # Narrow rules are selected first, and many are removed again below.
    while len(selected) < 2 * MAX_RULE_COUNT:
        gains = np.bitwise_count(remaining_coverage).sum(axis=1) * (costs <= budget)
        best = int(np.argmax(gains / costs))
        if gains[best] * match_value < costs[best]:
            break
        selected.append(best)
        remaining_coverage &= ~coverage[best]

    def compute_marginal_gain(index: int) -> float:
        """Return the number of matches that only this rule finds, divided by its cost."""
        other_coverage = np.bitwise_or.reduce(coverage[[other for other in selected if other != index]])
        return np.bitwise_count(coverage[index] & ~other_coverage).sum() / costs[index]

    # A narrow rule that was selected early may be made redundant by broader ones.
    while selected:
        worst = min(selected, key=compute_marginal_gain)
        is_within_budget = sum(candidates[index].pair_count for index in selected) <= budget
        is_within_budget &= len(selected) <= MAX_RULE_COUNT
        if compute_marginal_gain(worst) * match_value >= 1 and is_within_budget:
            break
        selected.remove(worst)
    return [candidates[index].keys for index in selected]


def _synthesise_matches(
    weights: MatchWeights, match_count: int, model: MatchModel
) -> tuple[dict[str, IntArray], BoolArray]:
    """Build synthetic pairs that take each field group from a different match.

    Returns the permutation of the matches for each group, and whether each synthetic pair is still a match.
    The known matches are only those that some rule found. Synthetic ones add pairs with an error in every
    field.
    """
    groups = {field: "given" if field in ("middle", "gender") else field for field in weights}
    permutations: dict[str, IntArray] = {
        group: np.roll(np.arange(match_count), 97 * index)
        for index, group in enumerate(sorted(set(groups.values())))
    }
    permuted_weights = {field: bits[permutations[groups[field]]] for field, bits in weights.items()}
    return permutations, compute_scores(permuted_weights, match_count, model).probability > 0.5


def _get_key_groups(key: BlockingKey) -> tuple[str, ...]:
    """Return the field groups that `key` reads."""
    if key.column == "name":
        return "given", "family"
    return (COMPARED_COLUMNS[key.column].field if key.column in COMPARED_COLUMNS else key.column,)


def _are_keys_redundant(left: BlockingKey, right: BlockingKey) -> bool:
    """Return whether one key covers a whole value of which the other is a part."""
    if left.column == right.column:
        return not (left.transform and right.transform)
    columns = {left.column, right.column}
    return "name" in columns and not columns.isdisjoint(("given", "family"))
