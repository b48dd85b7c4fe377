"""Term frequencies: agreement on a rare value such as Zylstra is stronger evidence than on Smith."""

import numpy as np

from idr_platform.core.factorisation import IntArray
from idr_platform.resolution.match.features import Features, FloatArray, Hashes, is_in_sorted
from idr_platform.resolution.match.model import TermFrequencies

MIN_PEOPLE_PER_TERM = 5  # the model lists no value that fewer people have
MIN_RECORDS_PER_UNSAMPLED_TERM = 50  # applies instead where the number of people is unknown
MIN_OTHER_RECORD_COUNT = 0.05  # the expected number of unrelated records with a value, however rare it is
MAX_TERM_COUNT = 5_000
SMOOTHING_RECORD_COUNT = 60  # added to the total, so that a few rows cannot make a value common


def get_term_frequencies(table: TermFrequencies, hashes: Hashes) -> FloatArray:
    """Return the frequency in `table` of each value hash, or `table.rare` if it is not listed."""
    frequencies = np.full(len(hashes), table.rare, np.float32)
    listed_hashes = np.array(table.hashes, np.uint64)
    indices = np.flatnonzero(is_in_sorted(hashes, listed_hashes))
    frequencies[indices] = np.array(table.probabilities)[np.searchsorted(listed_hashes, hashes[indices])]
    return frequencies


def get_frequency_column(frequency_key: str) -> str:
    """Return the match record column whose values are looked up in the table `frequency_key`."""
    return "family" if frequency_key == "any_name" else frequency_key


def estimate_term_frequencies(
    features: Features,
    frequency_key: str,
    left: IntArray,
    right: IntArray,
    match_probabilities: FloatArray,
    anchor_count: int,
    default_frequency: float,
) -> TermFrequencies:
    """Estimate the table `frequency_key`, counting each person once however many records they have.

    `left` and `right` are all candidate pairs of the first `anchor_count` rows, which are a random sample.
    """
    column = get_frequency_column(frequency_key)
    codes, hashes = features.get_codes(column), features.get_lexicon(column).hashes[:-1]

    def count_codes(values: IntArray, weights: FloatArray | None = None) -> np.ndarray:
        return np.bincount(values + 1, weights, minlength=len(hashes) + 1)[1:]

    record_counts, sample_counts = count_codes(codes), count_codes(codes[:anchor_count])
    agreeing_sizes = estimate_person_sizes(
        left, right, match_probabilities * (codes[left] == codes[right]), anchor_count
    )
    sample_people = count_codes(codes[:anchor_count], 1 / agreeing_sizes)
    if frequency_key == "any_name":
        record_counts = record_counts + count_codes(features.get_codes("given"))
    mean_people_per_record = (sample_people.sum() + 1) / (sample_counts.sum() + 1)
    people_per_record = np.where(
        sample_counts > 0, sample_people / np.maximum(sample_counts, 1), mean_people_per_record
    )
    return build_frequency_table(
        hashes, record_counts, record_counts * people_per_record, sample_people, default_frequency
    )


def estimate_person_sizes(
    left: IntArray, right: IntArray, match_probabilities: FloatArray, anchor_count: int
) -> FloatArray:
    """Return, for each of the first `anchor_count` rows, the expected number of rows of its person."""
    probabilities = np.tile(match_probabilities * (left != right), 2)
    return 1 + np.bincount(np.append(left, right), probabilities, anchor_count)[:anchor_count]


def build_frequency_table(
    hashes: Hashes,
    record_counts: IntArray,
    people_counts: FloatArray,
    sample_counts: FloatArray,
    default_frequency: float,
) -> TermFrequencies:
    """Return the table for arrays with one element per distinct value.

    `sample_counts` counts the people in a random sample of records. `default_frequency` is the prior
    probability that two unrelated records agree.
    """
    total_count, sample_size = float(people_counts.sum()), float(sample_counts.sum())
    frequencies = np.maximum(people_counts - 1, 0) / (total_count + SMOOTHING_RECORD_COUNT)
    is_common = np.where(
        sample_counts > 0,
        people_counts >= MIN_PEOPLE_PER_TERM - 1e-6,
        record_counts >= MIN_RECORDS_PER_UNSAMPLED_TERM,
    )
    listed = np.flatnonzero(is_common)
    listed = listed[np.lexsort((hashes[listed], -record_counts[listed]))[:MAX_TERM_COUNT]]
    listed = listed[np.argsort(hashes[listed])]

    unlisted_counts = sample_counts.copy()
    unlisted_counts[listed] = 0
    unlisted_total = float(unlisted_counts.sum())
    # The prior has the weight of the number of pairs in which two random agreements are expected.
    agreement_count = float((unlisted_counts * frequencies).sum()) * total_count + 2
    rare = agreement_count / (unlisted_total * total_count + 2 / default_frequency)
    rare = max(rare, min(default_frequency, MIN_OTHER_RECORD_COUNT / (total_count + 1)))
    probabilities = np.maximum(frequencies[listed], rare)
    typical = (float((sample_counts[listed] * probabilities).sum()) + (unlisted_total + 1) * rare) / (
        sample_size + 1
    )
    return TermFrequencies(
        typical=round_significant(typical),
        rare=round_significant(rare),
        hashes=hashes[listed].tolist(),
        probabilities=[round_significant(probability) for probability in probabilities.tolist()],
    )


def round_significant(number: float) -> float:
    """Round to three significant digits. Further digits are noise, and depend on the order of summation."""
    return float(f"{number:.3g}")
