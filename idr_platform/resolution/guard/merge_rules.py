"""The guards that decide whether two clusters may merge, by a deterministic or a probabilistic link."""

from bisect import bisect_right
from itertools import product

from idr_platform.core.columns import MICROSECONDS_PER_DAY
from idr_platform.core.link_outcomes import RefusalReason
from idr_platform.core.normalise.agreement import (
    are_id_numbers_different,
    compare_birth_keys,
    compare_names,
    count_years_between,
)
from idr_platform.core.normalise.given_names import is_known_name, load_name_variants
from idr_platform.core.normalise.surnames import compare_surnames
from idr_platform.resolution.guard.attribute_comparison import AttributeComparison, has_same_previous_name
from idr_platform.resolution.guard.cluster_summary import ClusterSummary, FullName
from idr_platform.resolution.guard.corroboration import ValueUsage, is_corroborated
from idr_platform.settings import Settings
from idr_platform.settings.rules import IdentifierType, is_person_type

PROBABILISTIC_LINK_TYPE = "(probabilistic)"  # a `link_type` that is not a valid identifier type name
GENERATION_YEARS = 15
MANY_NAMES = 4  # in a cluster with this many distinct names, a minority of them may be corrupt


def find_refusal_reason(
    left: ClusterSummary,
    right: ClusterSummary,
    link_type: str,
    settings: Settings,
    usage: ValueUsage = ValueUsage.PRIVATE,
) -> RefusalReason | None:
    """Return the first guard that refuses to merge `left` and `right`, or None if they may merge.

    `link_type` is an identifier type or PROBABILISTIC_LINK_TYPE. `usage` describes the linking value.
    """
    guards = settings.guards
    is_probabilistic = link_type == PROBABILISTIC_LINK_TYPE
    if left.cannot_link_ends and any(-end in right.cannot_link_ends for end in left.cannot_link_ends):
        return RefusalReason.KEPT_APART
    if not left.unique_sources.isdisjoint(right.unique_sources):
        return RefusalReason.UNIQUE_SOURCE
    if is_probabilistic and left.is_multi_record and right.is_multi_record:
        return RefusalReason.PROBABILISTIC_BRIDGE
    if not guards.enabled:
        return None
    is_login = not is_probabilistic and settings.types[link_type].strength == "login"
    has_same_full_name = not left.names.isdisjoint(right.names) and any(
        family for _, family in left.names & right.names
    )
    for type_, left_values in left.values.items():
        rule, right_values = settings.types[type_], right.values.get(type_)
        if right_values and rule.limit is not None and len(left_values) + len(right_values) > rule.limit:
            is_exempt = rule.strength != "login" and (is_login or has_same_full_name)
            if not is_exempt and _exceeds_limit(left_values, right_values, rule):
                return RefusalReason.PROFILE_LIMIT
    if is_login:
        return None
    if is_probabilistic:
        if guards.conflicting_person and _has_probabilistic_conflict(left, right, has_same_full_name):
            return RefusalReason.CONFLICTING_PERSON
    else:
        name_results = {"agree"} if has_same_previous_name(left, right) else _compare_all_names(left, right)
        comparison = AttributeComparison(left, right)
        is_transferable = needs_corroboration(link_type, settings)
        is_personal_link = not is_transferable and usage is not ValueUsage.SHARED
        if guards.conflicting_person and (
            _has_deterministic_conflict(left, right, set() if has_same_full_name else name_results)
            or comparison.has_conflict(is_personal_link=is_personal_link)
            or ((is_transferable or link_type == "email") and comparison.is_organisation_and_person())
            or (is_transferable and comparison.are_unrelated_organisations())
        ):
            return RefusalReason.CONFLICTING_PERSON
        if guards.uncorroborated and (is_transferable or usage is ValueUsage.SHARED):
            has_other_identifiers = is_transferable and _has_disjoint_person_identifiers(
                left, right, settings
            )
            if not is_corroborated(
                comparison,
                usage,
                given_names_agree="agree" in name_results,
                has_other_identifiers=has_other_identifiers,
            ):
                return RefusalReason.UNCORROBORATED
    # The spelling variants of a frequent customer can exceed the ceiling.
    is_exempt = is_probabilistic and has_same_full_name
    if is_exempt or len(left.combinations) + len(right.combinations) <= guards.ceiling:
        return None
    smaller, larger = sorted((left.combinations, right.combinations), key=len)
    added_count = len(smaller - larger)
    return (
        RefusalReason.COMPONENT_CEILING
        if added_count and len(larger) + added_count > guards.ceiling
        else None
    )


def needs_corroboration(link_type: str, settings: Settings) -> bool:
    """Return whether `link_type` is a phone or a weak type. Both are often reassigned or shared."""
    return link_type == "phone" or settings.types[link_type].strength == "weak"


def _compare_all_names(left: ClusterSummary, right: ClusterSummary) -> set[str]:
    return {compare_names(*left_name, *right_name) for left_name in left.names for right_name in right.names}


def _has_disjoint_person_identifiers(left: ClusterSummary, right: ClusterSummary, settings: Settings) -> bool:
    return any(
        is_person_type(type_, settings.types[type_]) and _has_disjoint_values(left, right, type_)
        for type_ in left.values
    )


def _exceeds_limit(left: dict[str, int], right: dict[str, int], rule: IdentifierType) -> bool:
    """Return whether the union of two mappings from value to first-seen time exceeds `rule.limit`.

    A cluster that a login has already taken past the limit still admits a record that adds no new value.
    """
    all_values = left.keys() | right.keys()
    if rule.limit is None or len(all_values) <= max(rule.limit, len(left), len(right)):
        return False
    if rule.window_days is None:
        return True
    times = sorted(min(values[value] for values in (left, right) if value in values) for value in all_values)
    window = rule.window_days * MICROSECONDS_PER_DAY
    return any(bisect_right(times, start + window) - index > rule.limit for index, start in enumerate(times))


def _has_deterministic_conflict(left: ClusterSummary, right: ClusterSummary, name_results: set[str]) -> bool:
    """Return whether suffixes, given names, id numbers or birth dates show two different people.

    `name_results` is the result of `_compare_all_names`, or empty if the clusters have a full name in common.
    """
    if _has_different_suffixes(left, right) or "differ" in name_results:
        return True
    names_agree = "agree" in name_results or not left.names.isdisjoint(right.names)
    if not names_agree and _has_different_id_numbers(left, right):
        return True
    if not left.birth_dates.isdisjoint(right.birth_dates):
        return False
    return any(
        compare_birth_keys(*pair) == "differ"
        and (not names_agree or count_years_between(*pair) >= GENERATION_YEARS)
        for pair in product(left.birth_dates, right.birth_dates)
    )


def _has_probabilistic_conflict(
    left: ClusterSummary, right: ClusterSummary, has_same_full_name: bool
) -> bool:
    """Return whether the clusters are two different people despite their match probability.

    The probability already accounts for every field, so a single outlying value is not a conflict.
    """
    if _has_different_suffixes(left, right):
        return True
    birth_date_pairs = list(product(left.birth_dates, right.birth_dates))
    is_confirmed = (
        not left.birth_dates.isdisjoint(right.birth_dates)
        or not left.id_numbers.isdisjoint(right.id_numbers)
        or any(compare_birth_keys(*pair) != "differ" for pair in birth_date_pairs)
    )
    comparison = AttributeComparison(left, right)
    if not is_confirmed and (
        comparison.has_unambiguous_conflict() or comparison.is_organisation_and_person()
    ):
        return True
    if has_same_previous_name(left, right):
        return False
    # Twins have the same birth date too. Separate email addresses distinguish them.
    if is_confirmed and not _has_disjoint_values(left, right, "email"):
        return left.id_numbers.isdisjoint(right.id_numbers) and _has_sibling_names(left, right)
    names_differ = not has_same_full_name and "differ" in _compare_all_names(left, right)
    if names_differ and not (_are_names_corroborated(left, right) or _are_names_corroborated(right, left)):
        return True
    return not is_confirmed and any(
        count_years_between(*pair) >= GENERATION_YEARS for pair in birth_date_pairs
    )


def _has_sibling_names(left: ClusterSummary, right: ClusterSummary) -> bool:
    """Return whether every pair of names has one surname and two known, differing given names.

    A typo cannot explain such a pair.
    """
    return bool(left.names and right.names) and all(
        left_family == right_family
        and is_known_name(left_given)
        and is_known_name(right_given)
        and compare_names(left_given, left_family, right_given, right_family) == "differ"
        for (left_given, left_family), (right_given, right_family) in product(left.names, right.names)
    )


def _are_names_corroborated(cluster: ClusterSummary, other: ClusterSummary) -> bool:
    """Return whether each name of `cluster` that differs from a name of `other` also agrees with one.

    Artie differs from Art but agrees with Arthur. A short form corroborates nothing, because it is ambiguous:
    Pat is both Patrick and Patricia. The first word of a name that `other` has in both orders may be the
    surname, so its last word must not differ either. From MANY_NAMES names on, a majority suffices.
    """

    def corroborates_name(other_name: FullName, name: FullName) -> bool:
        (other_given, other_family), (given, family) = other_name, name
        if (other_family, other_given) in other.names and all(
            compare_surnames(family, word) == "differ" for word in other_name
        ):
            return False
        is_short_form = len(other_given) < len(given) and other_given in load_name_variants().get(given, ())
        return not is_short_form and compare_names(*name, *other_name) == "agree"

    corroborated_count = sum(
        any(corroborates_name(other_name, name) for other_name in other.names)
        or all(compare_names(*name, *other_name) != "differ" for other_name in other.names)
        for name in cluster.names
    )
    name_count = len(cluster.names)
    return (
        corroborated_count > name_count / 2 if name_count >= MANY_NAMES else corroborated_count == name_count
    )


def _has_different_id_numbers(left: ClusterSummary, right: ClusterSummary) -> bool:
    """Return whether both clusters have id numbers of one kind, and all such pairs differ."""
    if not (left.id_numbers and right.id_numbers):
        return False
    pairs = [
        (left_number, right_number)
        for (left_kind, left_number), (right_kind, right_number) in product(left.id_numbers, right.id_numbers)
        if left_kind == right_kind
    ]
    return bool(pairs) and all(are_id_numbers_different(*pair) for pair in pairs)


def _has_different_suffixes(left: ClusterSummary, right: ClusterSummary) -> bool:
    return bool(left.suffixes and right.suffixes and left.suffixes.isdisjoint(right.suffixes))


def _has_disjoint_values(left: ClusterSummary, right: ClusterSummary, type_: str) -> bool:
    """Return whether both clusters have values of `type_`, and none in common."""
    left_values, right_values = left.values.get(type_), right.values.get(type_)
    return bool(left_values and right_values and left_values.keys().isdisjoint(right_values))
