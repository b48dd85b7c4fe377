"""Compares the surnames, middle names, genders, addresses and scripts of two clusters.

An attribute differs only if both clusters have it and every pair of their values differs, so one outlying
record causes no refusal. Previous values can remove a difference, and never cause one.
"""

from collections.abc import Callable, Collection
from functools import cached_property
from itertools import product

from rapidfuzz.distance import OSA

from idr_platform.core.normalise.agreement import (
    Agreement,
    are_id_numbers_different,
    compare_birth_keys,
    compare_given_names,
    compare_names,
    count_years_between,
    get_script,
)
from idr_platform.core.normalise.given_names import is_known_name
from idr_platform.core.normalise.name_words import EAST_ASIAN_SURNAMES, GIVEN_NAME_PARTICLES
from idr_platform.core.normalise.organisations import has_legal_form
from idr_platform.core.normalise.surnames import compare_surnames, load_common_surnames
from idr_platform.resolution.guard.cluster_summary import ClusterSummary, PersonDetails
from idr_platform.resolution.guard.organisation_names import compare_organisation_keys, is_personal_name

MIN_ADDRESS_SIMILARITY = 0.6
_BIRTH_AGREEMENTS: dict[str, Agreement] = {"equal": "agree", "near": "fits", "differ": "differ"}


class AttributeComparison:
    """The agreement of two clusters on each attribute, computed on first use. "fits" is no evidence."""

    def __init__(self, left: ClusterSummary, right: ClusterSummary) -> None:
        self.left, self.right = left, right

    def collect_values(self, field: str) -> tuple[set[str], set[str]]:
        """Return each cluster's non-null values of the PersonDetails field `field`."""
        index = PersonDetails._fields.index(field)
        return (
            {str(details[index]) for details in self.left.details if details[index]},
            {str(details[index]) for details in self.right.details if details[index]},
        )

    @cached_property
    def surname(self) -> Agreement:
        agreement = self._compare_with_previous("family_key", compare_surnames)
        if agreement != "differ":
            return agreement
        # A parser or a form may have put a surname in another part of the name.
        left_surnames, right_surnames = self.collect_values("family_key")
        for field in ("given_key", "middle_key"):
            left_names, right_names = self.collect_values(field)
            for surnames, names in ((left_surnames, right_names), (right_surnames, left_names)):
                if _compare_sets(surnames, names, compare_surnames) == "agree":
                    return "fits"
        return "differ"

    @cached_property
    def middle_name(self) -> Agreement:
        left_names, right_names = self.collect_values("middle_key")
        if _compare_sets(left_names, right_names, compare_given_names) != "differ":
            return "fits"
        # A former or second surname, or a swapped given name, is often written as a middle name.
        left_words, right_words = (
            {
                word
                for details in summary.details
                for name in details[:3]
                if name
                for word in str(name).split()
            }
            for summary in (self.left, self.right)
        )
        is_elsewhere = any(
            word in words
            for names, words in ((left_names, right_words), (right_names, left_words))
            for name in names
            for word in name.split()
            if word == name or word not in GIVEN_NAME_PARTICLES
        )
        return "fits" if is_elsewhere else "differ"

    @cached_property
    def gender(self) -> Agreement:
        left_genders, right_genders = self.collect_values("gender_key")
        is_opposite = (left_genders, right_genders) in (({"male"}, {"female"}), ({"female"}, {"male"}))
        return "differ" if is_opposite else "fits"

    @cached_property
    def birth_date(self) -> Agreement:
        return _compare_sets(self.left.birth_dates, self.right.birth_dates, _compare_birth_dates)

    @cached_property
    def id_number(self) -> Agreement:
        if not self.left.id_numbers.isdisjoint(self.right.id_numbers):
            return "agree"
        differences = [
            are_id_numbers_different(left_number, right_number)
            for (left_kind, left_number), (right_kind, right_number) in product(
                self.left.id_numbers, self.right.id_numbers
            )
            if left_kind == right_kind
        ]
        return "differ" if differences and all(differences) else "fits"

    @cached_property
    def address(self) -> Agreement:
        street = self._compare_with_previous("address_key", _compare_address_keys)
        return (
            self._compare_with_previous("postcode_key", _compare_address_keys) if street == "fits" else street
        )

    def have_unrelated_scripts(self) -> bool:
        """Return whether the given names are in different scripts, and no romanised name agrees."""
        left_names, right_names = self.collect_values("given_key")
        return (
            bool(left_names and right_names)
            and set(map(get_script, left_names)).isdisjoint(map(get_script, right_names))
            and self.surname != "agree"
            and _compare_sets(left_names, right_names, compare_given_names) != "agree"
        )

    def is_organisation_and_person(self) -> bool:
        """Return whether one cluster is only an organisation, and the other a person who does not name it."""
        left_organisations, right_organisations = self.collect_values("organisation_key")
        if bool(left_organisations) == bool(right_organisations):
            return False
        organisation, other = (self.left, self.right) if left_organisations else (self.right, self.left)
        return _is_person(other) and not _is_person(organisation)

    def are_unrelated_organisations(self) -> bool:
        """Return whether both clusters are only organisations, with names that cannot be of the same one.

        A trade name may be unrelated to the legal name, so the legal forms and the addresses decide.
        """
        keys = self.collect_values("organisation_key")
        if not all(keys) or _is_person(self.left) or _is_person(self.right) or self.id_number == "agree":
            return False
        if _compare_sets(*keys, compare_organisation_keys) != "differ":
            return False
        has_legal_name = [any(map(has_legal_form, names)) for names in self.collect_values("organisation")]
        if all(has_legal_name):
            return True
        if not any(has_legal_name):
            return self.address != "agree"
        # A column of company names may also have people's names.
        other_keys = keys[has_legal_name.index(False)]
        return self.address == "differ" or all(map(is_personal_name, other_keys))

    def has_conflict(self, *, is_personal_link: bool) -> bool:
        """Return whether these attributes show two people, even though their given names do not differ.

        `is_personal_link` is False if the linking value is a phone, a weak identifier or a shared value.
        """
        if self.id_number == "agree":
            return False
        # A wife may use her husband's name, so an equal given name alone does not show a miscoded gender.
        if self.gender == "differ" and not (
            (is_personal_link or self.birth_date == "agree") and self._have_equal_given_name()
        ):
            return True
        if self.birth_date == "agree":
            return False
        if self.middle_name == "differ" and self._have_full_middle_names():
            return True
        if self.surname == "differ" and self._may_have_surname_first():
            return True
        return [self.surname, self.middle_name, self.gender, self.birth_date].count("differ") > 1

    def has_unambiguous_conflict(self) -> bool:
        """Return whether there is a conflict that data entry errors are unlikely to explain.

        It is for probabilistic matches, whose probability already accounts for each difference.
        """
        left_phones, right_phones = self.collect_values("phone_key")
        if left_phones & right_phones and (
            "differ" in (self.surname, self.middle_name, self.gender) or self.are_unrelated_organisations()
        ):
            # The phone did not link them. The model would count it, and its address, as if it were personal.
            return True
        if self.gender == "differ" and self.left.names and self.right.names:
            return True
        if self.middle_name == "differ" and all(
            any(len(name) > 2 and is_known_name(name) for name in names)
            for names in self.collect_values("middle_key")
        ):
            return True
        birth_date_pairs = product(self.left.birth_dates, self.right.birth_dates)
        return (self.surname == "differ" and self._may_have_surname_first()) or (
            "differ" in (self.surname, self.gender)
            and self.birth_date == "differ"
            and all(count_years_between(*pair) > 1 for pair in birth_date_pairs)
        )

    def _have_equal_given_name(self) -> bool:
        left_names, right_names = self.collect_values("given_key")
        return any(compare_given_names(name, name) == "agree" for name in left_names & right_names)

    def _have_full_middle_names(self) -> bool:
        return all(any(len(name) > 2 for name in names) for names in self.collect_values("middle_key"))

    def _may_have_surname_first(self) -> bool:
        """Return whether the names may be relatives written surname first: Okonkwo Chidi, Okonkwo Ngozi."""
        names = [
            details
            for summary in (self.left, self.right)
            for details in summary.details
            if details.given_key and details.family_key
        ]
        if not all(details.is_order_assumed for details in names):
            return False
        first_words, last_words = (
            set.union(*self.collect_values(field)) for field in ("given_key", "family_key")
        )
        if len(first_words) != 1 or len(first_word := first_words.pop()) < 2:
            return False
        surnames = load_common_surnames()
        if any(word not in EAST_ASIAN_SURNAMES and not is_known_name(word) for word in last_words & surnames):
            return False
        return first_word in surnames or not is_known_name(first_word) or all(map(is_known_name, last_words))

    def _compare_with_previous(self, field: str, compare: Callable[[str, str], Agreement]) -> Agreement:
        left_values, right_values = self.collect_values(field)
        agreement = _compare_sets(left_values, right_values, compare)
        if agreement != "differ":
            return agreement
        left_previous, right_previous = self.collect_values(f"previous_{field}")
        return _compare_sets(left_values | left_previous, right_values | right_previous, compare)


def has_same_previous_name(left: ClusterSummary, right: ClusterSummary) -> bool:
    """Return whether a previous given name of one cluster, with its surname, is a name of the other."""
    return any(
        compare_names(details.previous_given_key, None, given, None) == "agree"
        and compare_surnames(details.previous_family_key or details.family_key, family) != "differ"
        for summary, other in ((left, right), (right, left))
        for details in summary.details
        if details.previous_given_key
        for given, family in other.names
    )


def _is_person(summary: ClusterSummary) -> bool:
    return any(details.given_key or details.family_key for details in summary.details)


def _compare_sets(
    left: Collection[str], right: Collection[str], compare: Callable[[str, str], Agreement]
) -> Agreement:
    """Return the best agreement of any pair of values, or "fits" if either side has none."""
    if not left or not right:
        return "fits"
    agreements = {compare(*pair) for pair in product(left, right)}
    return "agree" if "agree" in agreements else "fits" if "fits" in agreements else "differ"


def _compare_birth_dates(left: str, right: str) -> Agreement:
    return _BIRTH_AGREEMENTS[compare_birth_keys(left, right)]


def _compare_address_keys(left: str, right: str) -> Agreement:
    is_similar = (
        left in right or right in left or OSA.normalized_similarity(left, right) > MIN_ADDRESS_SIMILARITY
    )
    return "agree" if is_similar else "differ"
