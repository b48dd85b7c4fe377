"""Settings for the survivorship rules of the golden record."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, model_validator

from idr_platform.settings.attributes import ValueType
from idr_platform.settings.section import Name, Section
from idr_platform.settings.sources import Source

SelectionStrategy = Literal["source_priority", "most_recent", "most_frequent", "first_non_null"]
Strategy = Literal[SelectionStrategy, "collect_all", "min", "max", "sum"]

STANDARD_COLUMNS = (
    "first_name",
    "last_name",
    "email",
    "phone",
    "address",
    "city",
    "state",
    "postcode",
    "date_of_birth",
)
OPTIONAL_COLUMNS = ("organisation", "country")
ADDRESS_PARTS = ("address", "city", "state", "postcode", "country")
RESERVED_COLUMNS = ("profile", "profile_id", "component")


class FieldRule(Section):
    """The rule for one field, or only a strategy name. Omitted keys are inherited from `golden`."""

    strategy: Strategy = Field("source_priority", description="How the value is chosen.")
    source_priority: list[Name] = Field([], description="Sources for this field, highest priority first.")
    stale_after_days: int | None = Field(730, ge=0, le=100_000, description="The age limit for this field.")

    @model_validator(mode="before")
    @classmethod
    def _accept_bare_strategy(cls, value: Any) -> Any:
        return {"strategy": value} if isinstance(value, str) else value


class Golden(Section):
    strategy: SelectionStrategy = Field(
        "source_priority", description="For fields with no rule of their own."
    )
    source_priority: list[Name] = Field(
        [], description="Sources, highest priority first. Unlisted sources all rank last."
    )
    stale_after_days: int | None = Field(
        730,
        ge=0,
        le=100_000,
        description="Under `source_priority`, a value this many days older than the field's newest "
        "is dropped. Null keeps the priority at any age.",
    )
    fields: dict[Name, FieldRule] = Field({}, description="Rules for single fields.")

    def get_field_rule(self, field: str) -> FieldRule:
        """Return the rule for `field`, with its omitted keys filled from this section."""
        overrides = self.fields[field].model_dump(exclude_unset=True) if field in self.fields else {}
        return FieldRule(**self.model_dump(exclude={"fields"}) | overrides)

    def get_column_types(self, sources: Mapping[str, Source]) -> dict[str, ValueType]:
        """Return the type of each column of the golden record after profile_id."""
        types = dict.fromkeys(list_built_in_columns(sources), ValueType.TEXT)
        types["date_of_birth"] = ValueType.DATE
        for name, type_ in get_custom_field_types(sources).items():
            strategy = self.fields[name].strategy if name in self.fields else None
            if strategy == "collect_all":
                types[name] = ValueType.TEXT
            else:
                types[name] = ValueType.NUMBER if strategy == "sum" and type_ == ValueType.TEXT else type_
        return types

    def check_rules(self, sources: Mapping[str, Source]) -> None:
        """Raise ValueError, naming the key, if a rule cannot apply to `sources`."""
        custom_fields = list_custom_fields(sources)
        built_in = list_built_in_columns(sources)
        used_names = {*built_in, *RESERVED_COLUMNS}
        for name in custom_fields:
            # SQL column names are case-insensitive.
            if name.casefold() in used_names:
                raise ValueError(f"fields.{name}: the golden record already has a column of that name")
            used_names.add(name.casefold())
        for name, type_ in get_custom_field_types(sources).items():
            is_summable = type_ in (ValueType.TEXT, ValueType.INTEGER, ValueType.NUMBER)
            if not is_summable and self.get_field_rule(name).strategy == "sum":
                raise ValueError(f"golden.fields.{name}: `sum` does not apply to the type {type_}")
        priorities = {f"fields.{name}.": rule.source_priority for name, rule in self.fields.items()}
        for prefix, priority in ({"": self.source_priority} | priorities).items():
            for name in set(priority) - set(sources):
                raise ValueError(f"golden.{prefix}source_priority: no source is named {name!r}")
        for name, rule in self.fields.items():
            if name not in (*built_in, *custom_fields):
                raise ValueError(f"golden.fields.{name}: not one of {', '.join((*built_in, *custom_fields))}")
            if name in built_in:
                _check_built_in_rule(name, rule.strategy)


def list_built_in_columns(sources: Mapping[str, Source]) -> list[str]:
    """Return the standard columns of the golden record, and the optional ones that a source maps."""
    mapped = {role for source in sources.values() for role in source.columns}
    return [*STANDARD_COLUMNS, *(name for name in OPTIONAL_COLUMNS if name in mapped)]


def list_custom_fields(sources: Mapping[str, Source]) -> list[str]:
    """Return the sorted names of the `fields` of all sources."""
    return sorted({name for source in sources.values() for name in source.fields})


def get_custom_field_types(sources: Mapping[str, Source]) -> dict[str, ValueType]:
    """Return the declared type of each custom field. Raises ValueError if two sources disagree."""
    types: dict[str, ValueType] = {}
    for source_name, source in sources.items():
        for name, mapping in source.typed_fields.items():
            if types.setdefault(name, mapping.type) != mapping.type:
                raise ValueError(
                    f"sources.{source_name}.fields.{name}: has the type {mapping.type}, "
                    f"but {types[name]} in another source"
                )
    return types


def _check_built_in_rule(name: str, strategy: Strategy) -> None:
    if name in ADDRESS_PARTS[1:]:
        raise ValueError(f"golden.fields.{name}: an address survives whole, so give the rule to `address`")
    unsupported = {"address": ("collect_all", "min", "max"), "date_of_birth": ("collect_all",)}.get(name, ())
    if strategy in ("sum", *unsupported):
        raise ValueError(f"golden.fields.{name}: `{strategy}` does not apply to this field")
