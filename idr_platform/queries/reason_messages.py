"""The explanation and the remedy for each reason that two records are not linked."""

from enum import StrEnum, auto

from idr_platform.core.link_outcomes import RefusalReason, ReviewReason, UnplacedReason
from idr_platform.settings import Settings
from idr_platform.sources.record_versions import RecordStatus


class NonMatchReason(StrEnum):
    """The reasons that `idr why` derives, and that no table stores."""

    NOT_COMPARED = auto()
    TYPE_DISABLED = auto()
    REQUIRES_MORE = auto()
    OTHER_HOLDER = auto()
    NOTHING_IN_COMMON = auto()


MERGE_REMEDY = "`idr merge` joins them if they are one person"
DEFAULT_TEMPLATES = ("A guard refused the link.", f"{MERGE_REMEDY}.")
# By reason: the format strings of the explanation and of the remedy.
REASON_TEMPLATES: dict[str, tuple[str, str]] = {
    RefusalReason.KEPT_APART: (
        "An operator decided that they are different people.",
        "`idr undo {decision}` reverts that decision.",
    ),
    RefusalReason.UNIQUE_SOURCE: (
        "Each has a record of a source whose rows are declared to be different people.",
        f"{MERGE_REMEDY}. The source's `unique` setting declares that.",
    ),
    RefusalReason.BLOCKED_VALUE: (
        "Both have this {type}, but it is a placeholder or is blocked, so it creates no links.",
        f"{MERGE_REMEDY}. To unblock a value, use `idr undo` or remove it from `guards.blocked`.",
    ),
    RefusalReason.SHARED_IDENTIFIER: (
        "This {type} has been seen with more than {guards.max_people} people, or is a staff login, "
        "so it creates no links.",
        f"{MERGE_REMEDY}. `guards.max_people` and `guards.max_login_contacts` set the limits.",
    ),
    RefusalReason.PROFILE_LIMIT: (
        "The merged profile would exceed the limit on logins, or on values of another identifier type.",
        f"{MERGE_REMEDY}. `identifiers.TYPE.limit` sets each limit.",
    ),
    RefusalReason.CONFLICTING_PERSON: (
        "Their names, birth dates, genders or generations (Jr, Sr) differ, as between people in one "
        "household, or one is an organisation.",
        f"{MERGE_REMEDY}; so would a login in common, or a corrected row.",
    ),
    RefusalReason.UNCORROBORATED: (
        "This {type} alone is not enough: their differences outweigh what they have in common.",
        f"{MERGE_REMEDY}; so would an equal birth date, or an email or login in common.",
    ),
    RefusalReason.COMPONENT_CEILING: (
        "The merged profile would exceed {guards.ceiling} combinations of identifiers and name.",
        f"{MERGE_REMEDY}. `guards.ceiling` sets the limit.",
    ),
    RefusalReason.PROBABILISTIC_BRIDGE: (
        "They are similar, but each already has several linked records, and a probabilistic match never "
        "joins two such clusters.",
        f"`idr review` lists the pair, and {MERGE_REMEDY}.",
    ),
    ReviewReason.BELOW_THRESHOLD: (
        "They score below the threshold of {matching.threshold}.",
        f"{MERGE_REMEDY}; so would more fields that agree, or a lower `matching.threshold`.",
    ),
    ReviewReason.GROUP_EVIDENCE: (
        "These two records are similar, but the other records of their profiles disagree.",
        f"`idr review` lists the pair, and {MERGE_REMEDY}.",
    ),
    NonMatchReason.NOT_COMPARED: (
        "They score above the threshold, but no blocking rule selected them as a candidate pair.",
        f"{MERGE_REMEDY}. `matching.blocking` adds rules.",
    ),
    NonMatchReason.TYPE_DISABLED: (
        "Both have this {type}, but that type is disabled.",
        "`identifiers.{type}.enabled` enables it.",
    ),
    NonMatchReason.REQUIRES_MORE: (
        "Both have this {type}, but it links only where other types agree too.",
        f"{MERGE_REMEDY}. `identifiers.{{type}}.requires` lists those types.",
    ),
    NonMatchReason.OTHER_HOLDER: (
        "Several profiles have this {type}. A record joins the oldest that passes every guard; an anonymous "
        "event joins the user who was signed in.",
        f"{MERGE_REMEDY}.",
    ),
    NonMatchReason.NOTHING_IN_COMMON: (
        "They have no identifier in common, and no score.",
        f"{MERGE_REMEDY}; so would a record that has an identifier of each.",
    ),
    UnplacedReason.NO_IDENTIFIER: ("{record} has no usable identifier.", f"{MERGE_REMEDY}."),
    RecordStatus.RETRACTED: (
        "{record} was retracted, or its source was removed from the settings.",
        "`idr undo` reverts a retraction.",
    ),
    RecordStatus.REMOVED: (
        "{record} is no longer in its source.",
        "It is resolved again if its source lists it again.",
    ),
}


def explain_reason(reason: str, settings: Settings, **details: object) -> dict[str, str]:
    """Return `reason` with its `explanation` and `remedy`. `details` fill the templates' fields."""
    fields: dict[str, object] = {"type": "value", "decision": "DECISION", "record": "The record"}
    fields |= {name: value for name, value in details.items() if value is not None}
    explanation, remedy = (
        template.format(**fields, guards=settings.guards, matching=settings.matching)
        for template in REASON_TEMPLATES.get(reason, DEFAULT_TEMPLATES)
    )
    return {"reason": reason, "explanation": explanation, "remedy": remedy}
