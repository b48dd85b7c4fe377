"""Settings for typed columns and computed traits."""

from enum import StrEnum, auto
from typing import Annotated, Self

from pydantic import ConfigDict, Field, StringConstraints, model_validator

from idr_platform.settings.section import Name, Section

# The columns of `events.SOURCE` that precede its properties.
EVENT_COLUMNS = (
    "record_id",
    "profile_id",
    "time",
    "created",
    "event",
    "amount",
    "refund",
    "currency",
    "line",
)
# A SQL identifier, within PostgreSQL's length limit.
TraitName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", max_length=63)]


class ValueType(StrEnum):
    """The type of a property, a custom field or a trait. The values are persisted in column names."""

    TEXT = auto()
    INTEGER = auto()
    NUMBER = auto()
    BOOLEAN = auto()
    DATE = auto()
    TIMESTAMP = auto()


class TypedColumn(Section):
    """A column with a type. A column name alone is read as text."""

    column: str = Field(description="The column.")
    type: ValueType = Field(ValueType.TEXT, description="A value that does not have this type becomes null.")


class Trait(Section):
    """One value per profile: an aggregate over a source, or an expression over traits and golden fields."""

    model_config = ConfigDict(serialize_by_alias=True)

    source: Name | None = Field(
        None, alias="from", description="The source whose view `events.SOURCE` is aggregated."
    )
    select: str = Field(
        min_length=1,
        description="A DuckDB aggregate. Without `from`, an expression over traits and the golden record.",
    )
    where: str | None = Field(None, description="A condition on the rows to aggregate.")
    window_days: int | None = Field(
        None, ge=1, le=100_000, description="Aggregate only the rows whose `time` is at most this old."
    )

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        for name in ("where", "window_days"):
            if getattr(self, name) and not self.source:
                raise ValueError(f"{name}: needs `from`, the source whose rows it selects")
        return self


def to_typed_column(mapping: str | TypedColumn) -> TypedColumn:
    return TypedColumn(column=mapping) if isinstance(mapping, str) else mapping


def check_column_names(section: str, names: list[str], used_names: list[str], table: str) -> None:
    """Raise ValueError if one of `names` repeats another or one of `used_names`, in any case."""
    seen = {name.casefold() for name in used_names}
    for name in names:
        if name.casefold() in seen:
            raise ValueError(f"{section}.{name}: {table} already has a column of that name")
        seen.add(name.casefold())
