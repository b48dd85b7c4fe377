"""Common surnames, and the comparison of two surnames. All names are keys, as made by `text.make_key`."""

from functools import cache, lru_cache

from rapidfuzz.distance import OSA

from idr_platform.core.normalise.agreement import Agreement, get_script, is_within_typo_distance
from idr_platform.core.normalise.given_names import read_word_list
from idr_platform.core.normalise.name_words import EAST_ASIAN_SURNAMES, VIETNAMESE_SURNAMES
from idr_platform.core.normalise.text import romanise_key

MIN_SURNAME_SIMILARITY = 0.6


@cache
def load_common_surnames() -> frozenset[str]:
    listed = frozenset(name for line in read_word_list("common_surnames.txt") for name in line)
    return listed | EAST_ASIAN_SURNAMES | VIETNAMESE_SURNAMES


@lru_cache(maxsize=1 << 18)
def compare_surnames(left: str | None, right: str | None) -> Agreement:
    """Compare two surname keys, allowing for typos, double surnames, feminine endings and other scripts.

    "fits" means no evidence either way: a missing name, an initial, a loose resemblance, or two scripts.
    """
    if not left or not right:
        return "fits"
    if left == right:
        return "agree"
    are_same_script = get_script(left) == get_script(right)
    if are_same_script and not left.isascii() and max(len(left), len(right)) < 4:
        return "differ"  # romanisation would equate different Chinese or Korean surnames
    shorter, longer = sorted((romanise_key(left), romanise_key(right)), key=lambda key: (len(key), key))
    if len(shorter) < 2:
        return "fits" if longer.startswith(shorter) or not are_same_script else "differ"
    is_part = set(shorter.split()) <= set(longer.split()) or (
        len(shorter) > 3 and shorter.replace(" ", "") in longer.replace(" ", "")
    )
    if is_part:
        return "agree"
    if {shorter, longer} <= load_common_surnames() and len(shorter) == len(longer) < 5:
        return "differ"  # Hall and Hill, or Wang and Yang
    if is_within_typo_distance(shorter, longer):
        return "agree"
    is_similar = OSA.normalized_similarity(shorter, longer) >= MIN_SURNAME_SIMILARITY
    return "fits" if is_similar or not are_same_script else "differ"
