"""Trains the matching model on match records, and on any labelled pairs."""

import numpy as np
import polars as pl

from idr_platform.core.columns import FIELD_PREFIX, NUMBER_PREFIX, filter_by_prefix
from idr_platform.core.concurrency import map_concurrently
from idr_platform.core.factorisation import BoolArray, IntArray
from idr_platform.errors import IdrError
from idr_platform.resolution.match.blocking import MAX_BLOCK_SIZE, fit_blocking_rule, generate_block_pairs
from idr_platform.resolution.match.blocking_keys import BlockingKeyHashes, list_blocking_keys
from idr_platform.resolution.match.compare_organisations import WORD_FREQUENCY_KEY, split_words
from idr_platform.resolution.match.comparison_levels import RELATIONS, get_levels
from idr_platform.resolution.match.comparisons import (
    ComparisonVectors,
    add_custom_field_levels,
    compare_pairs,
    list_compared_columns,
)
from idr_platform.resolution.match.custom_fields import RowPairs, select_custom_fields
from idr_platform.resolution.match.expectation_maximisation import (
    TrainingSample,
    compute_posteriors,
    estimate_prior,
    estimate_u_probabilities,
    fit_classes,
    get_default_parameters,
    get_default_sharing,
)
from idr_platform.resolution.match.features import Features, FloatArray, find_distinct_records
from idr_platform.resolution.match.match_records import BUILT_IN_FIELDS, COMPARED_COLUMNS, list_match_fields
from idr_platform.resolution.match.model import BlockingRule, MatchModel, Relation, TermFrequencies
from idr_platform.resolution.match.packed_pairs import unpack_distinct_pairs
from idr_platform.resolution.match.rule_selection import (
    RuleKeys,
    get_pair_budget,
    list_seed_rules,
    list_tolerant_rules,
    select_blocking_rules,
)
from idr_platform.resolution.match.scoring import (
    MATCH_CLASS,
    compute_frequency_adjustments,
    compute_level_weights,
    compute_scores,
)
from idr_platform.resolution.match.supervision import LabelledPairs, fit_to_labels
from idr_platform.resolution.match.term_frequencies import (
    build_frequency_table,
    estimate_person_sizes,
    estimate_term_frequencies,
)
from idr_platform.settings import Settings

MAX_ANCHOR_COUNT = 12_000
MAX_CANDIDATE_PAIR_COUNT = 150_000
RANDOM_PAIR_COUNT = 60_000
# Up to this size there are too few matches to evaluate rules on, and comparison is cheap.
SMALL_INPUT_RECORD_COUNT = 20_000
MIN_MATCHES_FOR_RULE_SELECTION = 100
# A person's pairs grow with the square of their records. Past this many, their weight grows only linearly.
MAX_FULL_WEIGHT_PERSON_SIZE = 16
# Frequencies and matches depend on each other. They are refitted until the number of people changes by less.
PEOPLE_COUNT_TOLERANCE = 0.05
MAX_REFIT_COUNT = 5


def train_model(
    match_records: pl.DataFrame | Features, settings: Settings, labelled: LabelledPairs | None = None
) -> MatchModel:
    """Return a model for `match_records`, independent of their order. With few, it keeps the default weights.

    The weights are estimated from a bounded sample: some records, the anchors, with all their candidate
    pairs.
    """
    all_features = Features.from_records(match_records)
    columns = all_features.match_records.columns
    _check_configured_names(columns, settings)
    number_columns = filter_by_prefix(columns, NUMBER_PREFIX)
    features, has_duplicates = _deduplicate_records(
        all_features, ["source", *COMPARED_COLUMNS, *number_columns]
    )
    key_hashes, is_small = BlockingKeyHashes(features), len(features) <= SMALL_INPUT_RECORD_COUNT
    seed_rules = list_seed_rules(key_hashes, include_coarse=is_small)
    training_rules = [*seed_rules, *list_tolerant_rules(features)]
    pairs, anchor_count = _sample_candidate_pairs(key_hashes, training_rules, has_duplicates)
    random_pairs = _sample_random_pairs(len(features))
    total_pair_count = anchor_count * (len(features) - anchor_count) + anchor_count * (anchor_count - 1) // 2

    model = _build_initial_model([*BUILT_IN_FIELDS, *number_columns], len(all_features), features)
    candidate_vectors = compare_pairs(features, *pairs, model)
    random_vectors = compare_pairs(features, *random_pairs, model)

    def fit_parameters(
        model: MatchModel, match_probabilities: FloatArray
    ) -> tuple[MatchModel, TrainingSample]:
        frequencies = _estimate_frequency_tables(features, model, pairs, match_probabilities, anchor_count)
        model = model.model_copy(update={"frequencies": model.frequencies | frequencies})
        model = estimate_u_probabilities(_build_sample(features, random_pairs, random_vectors, model), model)
        sample = _build_sample(features, pairs, candidate_vectors, model)
        person_sizes = estimate_person_sizes(*pairs, match_probabilities, anchor_count)
        pair_weights = np.minimum(MAX_FULL_WEIGHT_PERSON_SIZE / person_sizes, 1)[pairs[0]]
        return fit_classes(sample, pair_weights, total_pair_count, model), sample

    def count_people(match_probabilities: FloatArray) -> float:
        return float((1 / estimate_person_sizes(*pairs, match_probabilities, anchor_count)).sum())

    # The default weights give the first estimate of who is who. Counting every record as a person would make
    # the name of someone with many records look common, and EM would not recover from that.
    default_weights = compute_level_weights(candidate_vectors, model, {})
    model, sample = fit_parameters(model, compute_scores(default_weights, len(pairs[0]), model).probability)
    # With the matches known, term frequencies can count people, not records, and custom fields can be
    # evaluated.
    match_probabilities = compute_posteriors(sample, model)[0][MATCH_CLASS]
    custom_fields = [
        name
        for name in ("source", *filter_by_prefix(columns, FIELD_PREFIX))
        if name not in settings.matching.ignore
    ]
    selected_fields = select_custom_fields(
        features, custom_fields, pairs, candidate_vectors, match_probabilities, random_pairs
    )
    model = _add_custom_fields(model, selected_fields)
    for _ in range(MAX_REFIT_COUNT):
        people_count = count_people(match_probabilities)
        model, sample = fit_parameters(model, match_probabilities)
        posteriors, bayes_factors = compute_posteriors(sample, model)
        match_probabilities = posteriors[MATCH_CLASS]
        if abs(count_people(match_probabilities) - people_count) <= PEOPLE_COUNT_TOLERANCE * people_count:
            break

    if labelled:
        model = fit_to_labels(model, labelled)
        posteriors, bayes_factors = compute_posteriors(sample, model)
        match_probabilities = posteriors[MATCH_CLASS]

    match_indices = np.flatnonzero((match_probabilities > 0.5) & (pairs[0] != pairs[1]))
    matches = pairs[0][match_indices], pairs[1][match_indices]
    weights = {field: np.log2(factors[match_indices]) for field, factors in bayes_factors.items()}
    keeps_seed_rules = is_small or len(match_indices) < MIN_MATCHES_FOR_RULE_SELECTION
    rules = _fit_rules_within_budget(key_hashes, seed_rules) if keeps_seed_rules else []
    selection = select_blocking_rules(
        features, matches, weights, model, [rule.keys for rule in rules], training_rules
    )
    added_rules = dict.fromkeys([*selection.rules, *map(tuple, settings.matching.blocking)])
    rules += map_concurrently(lambda keys: fit_blocking_rule(key_hashes, keys), added_rules, len(features))
    seen_fields = [
        field for field in model.fields if any(map(features.has_values, list_compared_columns([field])))
    ]
    return model.model_copy(update={"rules": rules, "seen": seen_fields, "blocking_recall": selection.recall})


def _check_configured_names(columns: list[str], settings: Settings) -> None:
    """Raise IdrError if `matching.ignore` names an unknown field, or `matching.blocking` an unknown key."""
    fields = list_match_fields(settings)
    for name in set(settings.matching.ignore) - set(fields):
        raise IdrError(f"matching.ignore: {name!r} is not one of {', '.join(fields)}.")
    keys = list_blocking_keys(columns)
    for name in {name for rule in settings.matching.blocking for name in rule} - set(keys):
        raise IdrError(f"matching.blocking: {name!r} is not one of {', '.join(keys)}.")


def _deduplicate_records(features: Features, columns: list[str]) -> tuple[Features, BoolArray]:
    """Return the records that are distinct in `columns`, in hash order, and whether each has duplicates."""
    custom_columns = filter_by_prefix(features.match_records.columns, FIELD_PREFIX)
    if any(map(features.has_values, custom_columns)):
        # Among rows that differ only in custom fields, the representative must not depend on the input order.
        features = features.select_rows(
            features.match_records.select(custom_columns).hash_rows().arg_sort().to_numpy()
        )
    distinct, distinct_indices = find_distinct_records(features, columns)
    return distinct, np.bincount(distinct_indices, minlength=len(distinct)) > 1


def _build_initial_model(fields: list[str], trained_on: int, features: Features) -> MatchModel:
    """Return a model with default parameters, and priors from assumed partner counts per record."""
    record_count = len(features)
    # Without addresses, a branch cannot be distinguished from the organisation itself.
    has_addresses = any(map(features.has_values, list_compared_columns(["address"])))
    partners_per_record = {
        MATCH_CLASS: 0.5,
        "household": 0.5,
        "namesakes": 0.1,
        "branches": 0.1 * has_addresses,
    }
    priors = {
        name: estimate_prior(name, partner_count * record_count / 2, record_count**2 / 2, record_count)
        for name, partner_count in partners_per_record.items()
    }
    return MatchModel(
        trained_on=trained_on,
        prior=priors[MATCH_CLASS],
        fields={field: get_default_parameters(field) for field in fields},
        relations={
            name: Relation(prior=priors[name], sharing=get_default_sharing(name, fields))
            for name in RELATIONS
        },
        frequencies={WORD_FREQUENCY_KEY: _estimate_word_frequencies(features)},
        rules=[],
    )


def _add_custom_fields(model: MatchModel, dependencies_by_field: dict[str, list[str]]) -> MatchModel:
    new_fields = list(dependencies_by_field)
    relations = {
        name: Relation(prior=relation.prior, sharing=relation.sharing | get_default_sharing(name, new_fields))
        for name, relation in model.relations.items()
    }
    fields = model.fields | {field: get_default_parameters(field) for field in new_fields}
    follows = {field: dependencies for field, dependencies in dependencies_by_field.items() if dependencies}
    return model.model_copy(update={"fields": fields, "follows": follows, "relations": relations})


def _sample_candidate_pairs(
    key_hashes: BlockingKeyHashes, rules: list[RuleKeys], has_duplicates: BoolArray
) -> tuple[RowPairs, int]:
    """Return all candidate pairs of as many leading rows as fit the sample, and the number of those rows."""
    anchor_count = min(len(has_duplicates), MAX_ANCHOR_COUNT)

    def generate_rule_pairs(keys: RuleKeys) -> IntArray:
        return generate_block_pairs(key_hashes.combine_keys(keys), anchor_count, MAX_BLOCK_SIZE)

    packed_pairs = map_concurrently(
        generate_rule_pairs, filter(key_hashes.has_keys, rules), len(has_duplicates)
    )
    left, right = unpack_distinct_pairs(np.concatenate([np.empty(0, np.int64), *packed_pairs]))
    if len(left) > MAX_CANDIDATE_PAIR_COUNT:
        anchor_count = int(left[MAX_CANDIDATE_PAIR_COUNT])
        left, right = left[left < anchor_count], right[left < anchor_count]
    # All duplicates of a row count as one pair of that row with itself.
    duplicated = np.flatnonzero(has_duplicates[:anchor_count])
    return (np.append(left, duplicated), np.append(right, duplicated)), anchor_count


def _sample_random_pairs(record_count: int) -> RowPairs:
    """Pair each leading row with the next few rows, cyclically. Hash order makes these pairs random."""
    row_count = min(record_count, RANDOM_PAIR_COUNT)
    partner_count = min(max(row_count - 1, 0) // 2, RANDOM_PAIR_COUNT // max(row_count, 1))
    left = np.tile(np.arange(row_count), partner_count)
    offsets = np.repeat(np.arange(1, partner_count + 1), row_count)
    return left, (left + offsets) % max(row_count, 1)


def _build_sample(
    features: Features, pairs: RowPairs, vectors: ComparisonVectors, model: MatchModel
) -> TrainingSample:
    vectors = add_custom_field_levels(features, *pairs, vectors, model)
    return TrainingSample(
        vectors, compute_frequency_adjustments(features, *pairs, vectors, model, {}), len(pairs[0])
    )


def _estimate_frequency_tables(
    features: Features, model: MatchModel, pairs: RowPairs, match_probabilities: FloatArray, anchor_count: int
) -> dict[str, TermFrequencies]:
    """Return a term frequency table for each `frequency_key` of the model's comparison levels."""
    levels = [level for field in model.fields for level in get_levels(field)]
    default_frequencies = {"any_name": 2e-3} | {
        level.frequency_key: level.u_probability for level in levels if level.frequency_key and level.is_exact
    }
    return {
        key: estimate_term_frequencies(
            features, key, *pairs, match_probabilities, anchor_count, default_frequency
        )
        for key, default_frequency in default_frequencies.items()
    }


def _estimate_word_frequencies(features: Features) -> TermFrequencies:
    words = split_words(features.get_lexicon("organisation").romanised)["word"].value_counts()
    name_counts = words["count"].to_numpy().astype(np.int64)
    # One organisation has several variants of its name, so a word must occur in twice as many to be listed.
    organisation_counts = np.maximum(name_counts / 2, 1)
    return build_frequency_table(
        words["word"].to_numpy(), name_counts, organisation_counts, organisation_counts, 1e-3
    )


def _fit_rules_within_budget(key_hashes: BlockingKeyHashes, rule_keys: list[RuleKeys]) -> list[BlockingRule]:
    """Return the rules, in order, that fit in half the pair budget and skip at most half the records."""
    record_count = len(key_hashes.features)
    rules, budget = [], get_pair_budget(record_count) // 2
    for keys in rule_keys:
        rule = fit_blocking_rule(key_hashes, keys)
        if rule.pairs <= budget and rule.skipped_records <= record_count // 2:
            rules.append(rule)
            budget -= rule.pairs
    return rules
