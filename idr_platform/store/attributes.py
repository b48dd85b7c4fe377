"""The definitions of a snapshot's properties and traits, which its state stores."""

import re
from dataclasses import dataclass, field
from datetime import datetime

from idr_platform.settings.attributes import ValueType

BUILT_IN_TRAITS = {
    "order_count": ValueType.INTEGER,
    "lifetime_value": ValueType.NUMBER,
    "first_seen": ValueType.TIMESTAMP,
    "last_seen": ValueType.TIMESTAMP,
}
_CLOCK_FUNCTION = re.compile(
    r"\b(now|today|age|ago|\w*current_\w+|localtime\w*|transaction_timestamp)\b", re.I
)


@dataclass(frozen=True)
class EventSchema:
    """The properties of one source."""

    properties: dict[str, ValueType] = field(default_factory=dict)
    has_lines: bool = False


@dataclass(frozen=True)
class TraitDefinition:
    """A validated trait of the settings, with the type of its result."""

    name: str
    type: ValueType
    select: str
    source: str | None = None
    where: str | None = None
    window_days: int | None = None
    golden_columns: tuple[str, ...] = ()  # those that `select` reads


@dataclass(frozen=True)
class Attributes:
    """Everything that the views `events.SOURCE` and `traits` need besides the stored tables."""

    fingerprint: str = ""  # of the settings; empty if they have no properties or traits
    sources: dict[str, EventSchema] = field(default_factory=dict)
    traits: tuple[TraitDefinition, ...] = ()  # each after the traits that it reads

    @property
    def built_in_traits(self) -> list[str]:
        """The built-in traits that no trait of the settings replaces."""
        names = {trait.name.lower() for trait in self.traits}
        return [name for name in BUILT_IN_TRAITS if name not in names]

    @property
    def trait_types(self) -> dict[str, ValueType]:
        """The type of each column of `traits` after profile_id."""
        built_in = {name: BUILT_IN_TRAITS[name] for name in self.built_in_traits}
        return built_in | {trait.name: trait.type for trait in self.traits}

    def get_clock_version(self, now: datetime) -> str | None:
        """Return a value that changes every hour, or None if no trait can change without a new snapshot."""
        reads_clock = any(
            trait.window_days or _CLOCK_FUNCTION.search(f"{trait.select} {trait.where}")
            for trait in self.traits
        )
        return f"{now:%Y-%m-%dT%H}" if reads_clock else None


NO_ATTRIBUTES = Attributes()
