"""The classes, statuses and refusal reasons of links. The values are stored, and are public.

Polars converts a list of members to its Enum type, which it cannot compare with a Categorical column. Pass
`member.value` to `is_in` and to comparisons of a Series. `pl.col(name) == member` and `pl.lit(member)` work.
"""

from enum import StrEnum


class LinkClass(StrEnum):
    """The `class` column of the `links` table."""

    DETERMINISTIC = "observed"
    PROBABILISTIC = "guessed"


class MatchStatus(StrEnum):
    """The outcome of a probabilistic match."""

    LINKED = "linked"
    REVIEW = "review"
    REFUSED = "refused"


class RefusalReason(StrEnum):
    """The guard that refused a link."""

    BLOCKED_VALUE = "blocked_value"
    SHARED_IDENTIFIER = "shared_identifier"
    KEPT_APART = "kept_apart"
    UNIQUE_SOURCE = "unique_source"
    PROFILE_LIMIT = "profile_limit"
    CONFLICTING_PERSON = "conflicting_person"
    UNCORROBORATED = "uncorroborated"
    COMPONENT_CEILING = "component_ceiling"
    PROBABILISTIC_BRIDGE = "probabilistic_bridge"


class ReviewReason(StrEnum):
    """Why a probabilistic match has the status `review`."""

    BELOW_THRESHOLD = "below_threshold"
    GROUP_EVIDENCE = "group_evidence"
    TOO_MANY_ALIKE = "too_many_alike"


class UnplacedReason(StrEnum):
    """Why an event belongs to no profile."""

    SHARED_IDENTIFIER = RefusalReason.SHARED_IDENTIFIER.value
    BLOCKED_VALUE = RefusalReason.BLOCKED_VALUE.value
    NO_IDENTIFIER = "no_identifier"


# Refusals of every link through one identifier value.
VALUE_REFUSAL_REASONS = (RefusalReason.BLOCKED_VALUE.value, RefusalReason.SHARED_IDENTIFIER.value)
# Refusals of one deterministic link between two clusters.
CLUSTER_REFUSAL_REASONS = (
    RefusalReason.KEPT_APART.value,
    RefusalReason.UNIQUE_SOURCE.value,
    RefusalReason.PROFILE_LIMIT.value,
    RefusalReason.CONFLICTING_PERSON.value,
    RefusalReason.UNCORROBORATED.value,
    RefusalReason.COMPONENT_CEILING.value,
)
