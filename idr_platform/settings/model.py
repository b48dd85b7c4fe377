"""The root model of `idr.yaml`, for one brand and environment."""

import difflib
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from idr_platform.settings.attributes import Trait, TraitName, check_column_names
from idr_platform.settings.golden import RESERVED_COLUMNS, Golden
from idr_platform.settings.matching import Matching
from idr_platform.settings.operations import Alerts, Automation, Gate
from idr_platform.settings.production import PUBLISHED_TABLES, Backup, Monitoring, Retention, Warehouse
from idr_platform.settings.rules import (
    BUILT_IN_TYPES,
    MATCH_RULE_DEFAULTS,
    Guards,
    IdentifierType,
    apply_type_defaults,
)
from idr_platform.settings.section import Name, Section
from idr_platform.settings.server import Registry, Server, check_served_sources
from idr_platform.settings.sources import PERSON_ROLES, RECORD_ROLES, Source
from idr_platform.settings.spark import Spark
from idr_platform.settings.sync import Audience, Destination, Sync, check_destinations


class Settings(Section):
    sources: dict[Name, Source] = Field({})
    identifiers: dict[Name, IdentifierType] = Field({})
    guards: Guards = Guards()
    matching: Matching = Matching()
    golden: Golden = Golden()
    traits: dict[TraitName, Trait] = Field({})
    audiences: dict[Name, Audience] = Field({})
    destinations: dict[Name, Destination] = Field({})
    sync: Sync = Sync()
    automation: Automation = Automation()
    gate: Gate = Gate()
    alerts: Alerts = Alerts()
    server: Server = Server()
    registry: Registry = Registry()
    warehouse: Warehouse = Warehouse()
    retention: Retention = Retention()
    backup: Backup = Backup()
    monitoring: Monitoring = Monitoring()
    engine: Literal["embedded", "spark"] = Field(
        "embedded", description="The engine that executes a full run."
    )
    memory_gb: float | None = Field(
        None, gt=0, description="Memory limit above which a full run is partitioned. Default: half the RAM."
    )
    spark: Spark = Spark()

    @cached_property
    def types(self) -> dict[str, IdentifierType]:
        """Every built-in and declared identifier type and `matching.always` rule, by link priority."""
        types = BUILT_IN_TYPES | {
            name: apply_type_defaults(name, declared) for name, declared in self.identifiers.items()
        }
        types |= dict.fromkeys(self.matching.always_rules, MATCH_RULE_DEFAULTS)
        return dict(sorted(types.items(), key=lambda item: (item[1].priority, item[0])))

    @property
    def event_sources(self) -> list[str]:
        return [name for name, source in self.sources.items() if source.kind == "event"]

    @property
    def unique_sources(self) -> list[str]:
        return [name for name, source in self.sources.items() if source.unique]

    @property
    def has_attributes(self) -> bool:
        """Whether there are any properties or traits."""
        return bool(self.traits) or any(source.properties for source in self.sources.values())

    @model_validator(mode="before")
    @classmethod
    def _publish_traits_by_default(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("traits") and isinstance(values.get("warehouse"), dict):
            return values | {"warehouse": {"tables": [*PUBLISHED_TABLES, "traits"]} | values["warehouse"]}
        return values

    @model_validator(mode="after")
    def _check_traits(self) -> Self:
        reserved = [*RESERVED_COLUMNS, *self.golden.get_column_types(self.sources)]
        check_column_names("traits", list(self.traits), reserved, "`traits` or the golden record")
        for name, trait in self.traits.items():
            if trait.source and trait.source not in self.sources:
                raise ValueError(f"traits.{name}.from: no source is named {trait.source!r}")
        return self

    @model_validator(mode="after")
    def _validate_cross_references(self) -> Self:
        known = ", ".join(self.types)
        for name, type_ in self.identifiers.items():
            for other in set(type_.requires) - set(self.types):
                raise ValueError(f"identifiers.{name}.requires: {other!r} is not one of {known}")
        for index, entry in enumerate(self.guards.blocked):
            if entry.partition(":")[0] not in self.types:
                raise ValueError(f"guards.blocked.{index}: write `type:value`, with one of {known}")
        for name, source in self.sources.items():
            for key in set(source.identifier_types) - set(self.types):
                suggestions = difflib.get_close_matches(key, [*PERSON_ROLES, *RECORD_ROLES, *self.types], n=1)
                hint = f"did you mean `{suggestions[0]}`? If not, " if suggestions else ""
                raise ValueError(
                    f"sources.{name}.columns.{key}: no such role or identifier type; "
                    f"{hint}declare it under `identifiers`, or move it to `fields`"
                )
        if self.engine == "spark" and (kinds := self.matching.whole_store_matchers):
            raise ValueError(
                f"engine: spark runs by partitions, and matching.{kinds[0]} needs all records at once"
            )
        self.golden.check_rules(self.sources)
        check_served_sources(self.server, self.registry, self.sources)
        check_destinations(self.audiences, self.destinations)
        return self
