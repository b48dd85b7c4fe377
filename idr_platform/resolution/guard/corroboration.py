"""Weighs the evidence for a link through a value that may be reassigned or shared, such as a phone.

The weights are fixed, and rarity comes from the shipped name lists. Frequencies in the store would make a
link depend on records outside its component, and an incremental run would no longer equal a rebuild.
"""

from enum import Enum, auto

from idr_platform.core.normalise.given_names import is_known_name
from idr_platform.core.normalise.surnames import load_common_surnames
from idr_platform.resolution.guard.attribute_comparison import AttributeComparison


class ValueUsage(Enum):
    """How many differently named people have the value that links two clusters."""

    PRIVATE = auto()  # one or two
    GROUP = auto()  # up to `guards.max_people`
    SHARED = auto()  # more


VALUE_WEIGHTS = {ValueUsage.PRIVATE: 2, ValueUsage.GROUP: 0, ValueUsage.SHARED: -3}
COMMON_GIVEN_NAME_WEIGHT = 3
COMMON_SURNAME_WEIGHT = 2
RARE_NAME_WEIGHT = 2  # added for each agreeing name that is in no list of common names
BIRTH_DATE_WEIGHT = 6
ID_NUMBER_WEIGHT = 8
OTHER_ADDRESS_WEIGHT = -1
OTHER_IDENTIFIERS_WEIGHT = -3
OTHER_SCRIPT_WEIGHT = -3
OTHER_ATTRIBUTE_WEIGHT = -4  # for each of surname, birth date, gender and id number
OTHER_MIDDLE_NAME_WEIGHT = -7


def is_corroborated(
    comparison: AttributeComparison,
    usage: ValueUsage,
    *,
    given_names_agree: bool,
    has_other_identifiers: bool,
) -> bool:
    """Return whether the value and the agreements of two clusters outweigh their disagreements.

    `has_other_identifiers` says that they have disjoint values of a person identifier type.
    """
    attributes = [comparison.surname, comparison.birth_date, comparison.gender, comparison.id_number]
    weight = (
        OTHER_ATTRIBUTE_WEIGHT * attributes.count("differ")
        + OTHER_MIDDLE_NAME_WEIGHT * (comparison.middle_name == "differ")
        + OTHER_IDENTIFIERS_WEIGHT * has_other_identifiers
        + OTHER_SCRIPT_WEIGHT * comparison.have_unrelated_scripts()
    )
    if not weight:
        return True
    # People move, so an address counts only with another disagreement. An equal one is usual in a household.
    weight += VALUE_WEIGHTS[usage] + OTHER_ADDRESS_WEIGHT * (comparison.address == "differ")
    weight += BIRTH_DATE_WEIGHT * (comparison.birth_date == "agree")
    weight += ID_NUMBER_WEIGHT * (comparison.id_number == "agree")
    return weight + (_weigh_agreeing_names(comparison) if given_names_agree else 0) >= 0


def _weigh_agreeing_names(comparison: AttributeComparison) -> int:
    """Weigh an agreeing given name, and an agreeing surname. Alone, a surname suggests only a relative."""
    given_names, surnames = (
        set.union(*comparison.collect_values(field)) for field in ("given_key", "family_key")
    )
    # The lists cannot show that a given name in another script is rare.
    is_common = any(not name.isascii() or is_known_name(name.partition(" ")[0]) for name in given_names)
    weight = COMMON_GIVEN_NAME_WEIGHT + RARE_NAME_WEIGHT * (not is_common)
    if comparison.surname == "agree":
        weight += COMMON_SURNAME_WEIGHT + RARE_NAME_WEIGHT * surnames.isdisjoint(load_common_surnames())
    return weight
