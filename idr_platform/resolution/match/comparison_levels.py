"""The comparison levels of each field, with their default m and u probabilities."""

from typing import NamedTuple

SAME_FIELD = "(same field)"  # a `frequency_key` that `get_levels` replaces with the name of the field


class ComparisonLevel(NamedTuple):
    name: str
    m_probability: float  # of this level, given that the pair is a match
    u_probability: float  # of this level, given that the pair is unrelated
    frequency_key: str | None = None  # the term frequency table that adjusts the weight
    is_exact: bool = False  # u equals the probability that two random records have the same term
    is_fixed: bool = False  # m and u cannot be estimated from unlabelled pairs
    context: int = 0  # the probabilities of the levels with one context sum to 1


def _create_exact_level(
    name: str, m_probability: float, u_probability: float, frequency_key: str, context: int = 0
) -> ComparisonLevel:
    return ComparisonLevel(name, m_probability, u_probability, frequency_key, is_exact=True, context=context)


LEVELS: dict[str, tuple[ComparisonLevel, ...]] = {
    "given": (
        _create_exact_level("same", 0.72, 5e-3, "given"),
        ComparisonLevel("nickname", 0.06, 1.5e-3, "given"),
        ComparisonLevel("typo", 0.08, 5e-4, "given"),
        ComparisonLevel("swapped", 0.02, 1e-4, "given"),
        ComparisonLevel("similar", 0.04, 4e-3),
        ComparisonLevel("initial", 0.03, 2e-3),
        ComparisonLevel("middle_name", 0.01, 1e-3),
        ComparisonLevel("other_name", 0.008, 0.6),  # both are known names
        ComparisonLevel("different", 0.032, 0.386),
    ),
    "middle": (
        _create_exact_level("same", 0.7, 0.03, "middle"),
        ComparisonLevel("fits", 0.22, 0.03),
        ComparisonLevel("different", 0.08, 0.94),
    ),
    "family": (
        _create_exact_level("same", 0.76, 1e-3, "family"),
        ComparisonLevel("typo", 0.09, 2e-4, "family"),
        ComparisonLevel("part", 0.02, 1e-4, "family"),
        ComparisonLevel("alone", 0.01, 1e-4, "any_name"),  # the other's only name, in its given name
        ComparisonLevel("swapped", 0.01, 1e-4, "any_name"),
        ComparisonLevel("similar", 0.04, 2e-3),
        ComparisonLevel("different", 0.07, 0.997),
    ),
    "suffix": (ComparisonLevel("same", 0.97, 0.5, is_fixed=True), ComparisonLevel("different", 0.03, 0.5)),
    "gender": (ComparisonLevel("same", 0.97, 0.5), ComparisonLevel("different", 0.03, 0.5)),
    "birth": (
        _create_exact_level("same", 0.84, 5e-5, "birth"),
        ComparisonLevel("swapped", 0.025, 2e-5, "birth"),
        ComparisonLevel("transposed", 0.015, 1e-4, "birth"),
        ComparisonLevel("typo", 0.055, 1.1e-3, "birth"),
        ComparisonLevel("partial", 0.01, 2e-4),
        ComparisonLevel("close", 0.025, 0.02),
        ComparisonLevel("different", 0.03, 0.979),
    ),
    "organisation": (
        _create_exact_level("same", 0.45, 2e-6, "organisation"),
        ComparisonLevel("typo", 0.12, 1e-5, "organisation"),
        ComparisonLevel("most_words", 0.13, 3e-4),
        ComparisonLevel("part", 0.13, 1e-3),
        ComparisonLevel("some_words", 0.1, 5e-3),
        ComparisonLevel("few_words", 0.04, 0.03),
        ComparisonLevel("different", 0.03, 0.963),
    ),
    "address": (
        _create_exact_level("same", 0.55, 1e-5, "address"),
        ComparisonLevel("typo", 0.14, 1e-5, "address"),
        ComparisonLevel("other_area", 0.02, 2e-5),
        ComparisonLevel("other_unit", 0.01, 1e-5),
        ComparisonLevel("same_street", 0.03, 2e-4),
        _create_exact_level("same_postcode", 0.05, 2e-3, "postcode"),
        _create_exact_level("same_city", 0.06, 0.02, "city"),
        # Unlabelled data cannot distinguish a relocation from another branch, and branches are more common.
        ComparisonLevel("other_site", 0.01, 0.978, is_fixed=True),
        ComparisonLevel("different", 0.14, 0.978),
        # At least one record has no street.
        _create_exact_level("postcode_same", 0.75, 2e-3, "postcode", context=1),
        ComparisonLevel("postcode_typo", 0.05, 5e-3, context=1),
        _create_exact_level("postcode_same_city", 0.04, 0.02, "city", context=1),
        ComparisonLevel("postcode_different", 0.16, 0.973, context=1),
        # Neither streets nor postcodes can be compared.
        _create_exact_level("city_same", 0.8, 0.02, "city", context=2),
        ComparisonLevel("city_typo", 0.06, 1e-3, "city", context=2),
        ComparisonLevel("city_different", 0.14, 0.979, context=2),
    ),
    "email": (
        _create_exact_level("same", 0.55, 1e-6, "email"),
        ComparisonLevel("typo", 0.08, 2e-6),
        ComparisonLevel("same_mailbox", 0.03, 2e-5),
        ComparisonLevel("similar", 0.03, 5e-4),
        ComparisonLevel("namesake_mailbox", 0.03, 0.08, is_fixed=True),
        ComparisonLevel("different", 0.28, 0.979),
    ),
    "phone": (
        _create_exact_level("same", 0.68, 2e-6, "phone"),
        ComparisonLevel("local", 0.03, 1e-6, "phone"),
        ComparisonLevel("typo", 0.05, 2e-5),
        ComparisonLevel("different", 0.24, 1.0),
    ),
    "number": (
        _create_exact_level("same", 0.88, 2e-7, SAME_FIELD),
        ComparisonLevel("typo", 0.06, 2e-5),
        ComparisonLevel("ending", 0.02, 1e-4),
        ComparisonLevel("different", 0.04, 1.0),
    ),
    "field": (_create_exact_level("same", 0.5, 0.02, SAME_FIELD), ComparisonLevel("different", 0.5, 0.98)),
    "source": (ComparisonLevel("same", 0.5, 0.5), ComparisonLevel("different", 0.5, 0.5)),
}
# These kinds have uninformative defaults, and enter a model only if the data supports them.
CUSTOM_KINDS = ("field", "source")


class SharingDefault(NamedTuple):
    """The initial probability that related people agree on a field as two records of one person do."""

    probability: float
    is_learned: bool = True


def _create_fixed_sharing(probability: float) -> SharingDefault:
    return SharingDefault(probability, is_learned=False)


# Latent classes of related non-matches. Without them, EM would treat any pair that is more similar than a
# random one as a match.
RELATIONS: dict[str, dict[str, SharingDefault]] = {
    "household": {
        "address": _create_fixed_sharing(1.0),
        "family": SharingDefault(0.8),
        "phone": SharingDefault(0.3),
        "email": SharingDefault(0.05),
        "organisation": _create_fixed_sharing(0.02),
        "given": _create_fixed_sharing(0.01),  # a child named after a parent
        "birth": _create_fixed_sharing(0.01),  # twins
        "number": _create_fixed_sharing(0.001),
        "field": SharingDefault(0.5),
    },
    "namesakes": {
        "given": _create_fixed_sharing(1.0),
        "family": _create_fixed_sharing(1.0),
        "field": SharingDefault(0.1),
    },
    "branches": {
        "organisation": _create_fixed_sharing(1.0),
        "phone": SharingDefault(0.3),
        "email": SharingDefault(0.3),
        "number": _create_fixed_sharing(0.005),
        "field": SharingDefault(0.5),
    },
}


def get_field_kind(field: str) -> str:
    """Return the key of `field` in LEVELS, such as `number` for `number:passport`."""
    return field.partition(":")[0]


def get_levels(field: str) -> tuple[ComparisonLevel, ...]:
    """Return the comparison levels of `field`, in order of their codes."""
    return tuple(
        level._replace(frequency_key=field) if level.frequency_key == SAME_FIELD else level
        for level in LEVELS[get_field_kind(field)]
    )


def get_level_codes(kind: str) -> dict[str, int]:
    """Return the code of each level of `kind`, starting at 1. The code 0 means missing, and has no weight."""
    return {level.name: code for code, level in enumerate(LEVELS[kind], start=1)}
