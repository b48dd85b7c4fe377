"""Settings for identifier types, and for the guards on their links."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from idr_platform.settings.section import Name, Section


class IdentifierType(Section):
    """How one type of identifier links. A type that is not built in is strong by default."""

    enabled: bool = Field(True, description="Whether the type links at all.")
    strength: Literal["login", "strong", "weak"] = Field(
        "strong", description="A login identifies one person; a weak type identifies a browser or device."
    )
    priority: int = Field(35, description="Lower numbers link first.")
    limit: int | None = Field(5, ge=1, description="The maximum number of values in one profile.")
    window_days: int | None = Field(
        None, ge=1, description="Count towards `limit` only the values first seen within this many days."
    )
    requires: list[Name] = Field([], description="Other types that must agree too before this one links.")
    fold: Literal["none", "v1"] = Field(
        "none",
        description="For emails: the version of the per-provider policy that folds dots and plus tags.",
    )
    hashed: Literal["no", "sha256", "sha256_digits"] = Field(
        "no",
        description="For emails and phones: some source holds them as SHA-256 digests. "
        "`sha256_digits` is for phones hashed without their plus sign.",
    )


LOGIN_DEFAULTS = IdentifierType(strength="login", priority=15, limit=1)
WEAK_DEFAULTS = IdentifierType(strength="weak", priority=80, limit=None)
# Each rule of `matching.always` links as an identifier type: after phones, and before cookies and devices.
MATCH_RULE_PREFIX = "always_"
MATCH_RULE_DEFAULTS = IdentifierType(priority=55, limit=None)
BUILT_IN_TYPES = {
    "user_id": LOGIN_DEFAULTS.model_copy(update={"priority": 10}),
    "order_id": IdentifierType(priority=20, limit=None),
    "loyalty_id": IdentifierType(priority=30),
    "email": IdentifierType(priority=40),
    "phone": IdentifierType(priority=50),
    "anonymous_id": WEAK_DEFAULTS.model_copy(update={"priority": 60}),
    "device_id": WEAK_DEFAULTS.model_copy(update={"priority": 70}),
}


def is_order_type(name: str) -> bool:
    """Return whether `name` is `order_id` or one shop's own order number type, such as `eu_order_id`."""
    return name == "order_id" or name.endswith("_order_id")


def is_match_rule_type(name: str) -> bool:
    """Return whether `name` is the type of a `matching.always` rule, such as `always_1`."""
    return name.startswith(MATCH_RULE_PREFIX) and name.removeprefix(MATCH_RULE_PREFIX).isdigit()


def is_person_type(name: str, rule: IdentifierType) -> bool:
    """Return whether values of the type `name` identify a person, and not an order, device or match rule.

    The result does not depend on `rule.enabled`: an email that does not link is still a person's email.
    """
    return rule.strength != "weak" and not is_order_type(name) and not is_match_rule_type(name)


def list_person_types(types: Mapping[str, IdentifierType]) -> list[str]:
    """Return the names in `types` that satisfy `is_person_type`, in the same order."""
    return [name for name, rule in types.items() if is_person_type(name, rule)]


def list_weak_types(types: Mapping[str, IdentifierType]) -> list[str]:
    """Return the names in `types` that identify a browser or device, in the same order."""
    return [name for name, rule in types.items() if rule.strength == "weak"]


def apply_type_defaults(name: str, declared: IdentifierType) -> IdentifierType:
    """Fill the unset fields of `declared` from the built-in type `name`, else from its `strength`."""
    base = BUILT_IN_TYPES.get("order_id" if is_order_type(name) else name)
    base = base or {"login": LOGIN_DEFAULTS, "weak": WEAK_DEFAULTS}.get(declared.strength, declared)
    return base.model_copy(update=declared.model_dump(exclude_unset=True))


class Guards(Section):
    """The rules that refuse a link."""

    enabled: bool = Field(True, description="If false, profiles are plain connected components.")
    blocked: list[str] = Field([], description="Values that never link, each written `type:value`.")
    max_people: int = Field(6, ge=1, description="A value seen with more people than this is shared.")
    max_login_contacts: int = Field(
        20, ge=1, description="A login with more emails or phones than this is a staff account."
    )
    ceiling: int = Field(
        50,
        ge=1,
        description="The maximum count of distinct combinations of person identifiers and name per profile.",
    )
    conflicting_person: bool = Field(
        True, description="Refuse merges of differing names, birth dates or genders."
    )
    uncorroborated: bool = Field(
        True,
        description="Refuse a merge by a phone, weak or shared identifier where the disagreements outweigh "
        "the agreements.",
    )
    anonymous: Literal["signed_in", "first", "last", "nobody"] = Field(
        "signed_in", description="Which person gets the anonymous events on a multi-user device."
    )
