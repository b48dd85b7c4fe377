"""Selects the signatures that take part in probabilistic matching, and the values that are compared."""

from typing import NamedTuple

import polars as pl

from idr_platform.core.columns import FIELD_PREFIX, NUMBER_PREFIX, PREVIOUS_PREFIX
from idr_platform.settings import Settings


class ComparedColumn(NamedTuple):
    normalised_column: str
    field: str  # the model field that the column is evidence for


KEY_COLUMNS = ("signature", "source", "record_id")
COMPARED_COLUMNS = {
    "given": ComparedColumn("given_key", "given"),
    "middle": ComparedColumn("middle_key", "middle"),
    "family": ComparedColumn("family_key", "family"),
    "suffix": ComparedColumn("suffix_key", "suffix"),
    "birth": ComparedColumn("birth_key", "birth"),
    "gender": ComparedColumn("gender", "gender"),
    "organisation": ComparedColumn("organisation_key", "organisation"),
    "address": ComparedColumn("address_key", "address"),
    "postcode": ComparedColumn("postcode_key", "address"),
    "city": ComparedColumn("city_key", "address"),
    "email": ComparedColumn("email_key", "email"),
    "phone": ComparedColumn("phone_key", "phone"),
}
BUILT_IN_FIELDS = tuple(dict.fromkeys(column.field for column in COMPARED_COLUMNS.values()))


def list_custom_columns(settings: Settings) -> list[str]:
    """Return the `number:` and `field:` columns that the sources map.

    The fields of event sources are excluded, because they describe the event and not the person.
    """
    sources = settings.sources.values()
    numbers = {NUMBER_PREFIX + name for source in sources for name in source.numbers}
    fields = {FIELD_PREFIX + name for source in sources if source.kind == "user" for name in source.fields}
    return [*sorted(numbers), *sorted(fields)]


def list_match_fields(settings: Settings) -> list[str]:
    """Return every field that a model may contain."""
    return [*BUILT_IN_FIELDS, *list_custom_columns(settings), "source"]


def select_match_records(normalised: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Return the current signatures that have a name, an organisation, a birth date or an id number.

    `normalised` has KEY_COLUMNS, records, is_user and the normalised values. The result has KEY_COLUMNS,
    COMPARED_COLUMNS and `list_custom_columns`. Ignored and unmapped columns are null. A signature with a
    previous name or address has further rows, after all current ones.
    """
    custom_columns = list_custom_columns(settings)
    disabled_types = {name for name in ("email", "phone") if not settings.types[name].enabled}
    ignored_fields = {*settings.matching.ignore, *disabled_types}

    def select_column(column: str, field: str) -> pl.Expr:
        if field in ignored_fields or column not in normalised.columns:
            return pl.lit(None, pl.String)
        return pl.when("is_user").then(column) if column.startswith(FIELD_PREFIX) else pl.col(column)

    values = {name: select_column(*column) for name, column in COMPARED_COLUMNS.items()}
    values |= {name: select_column(name, name) for name in custom_columns}
    number_columns = [name for name in custom_columns if name.startswith(NUMBER_PREFIX)]
    identifying_columns = ["given", "family", "organisation", "birth", *number_columns]
    is_matchable = (pl.col("records") > 0) & pl.any_horizontal(
        values[name].is_not_null() for name in identifying_columns
    )
    rows = normalised.lazy().filter(is_matchable & settings.matching.enabled)
    previous_columns = {
        name: PREVIOUS_PREFIX + column.normalised_column
        for name, column in COMPARED_COLUMNS.items()
        if PREVIOUS_PREFIX + column.normalised_column in normalised and column.field not in ignored_fields
    }
    rows = rows.with_columns(**values).select(*KEY_COLUMNS, *values, *previous_columns.values())
    return _add_previous_versions(rows.collect(engine="in-memory"), previous_columns)


def _add_previous_versions(records: pl.DataFrame, previous_columns: dict[str, str]) -> pl.DataFrame:
    """Append a copy of each record with its previous name, its previous address, and both.

    `previous_columns` maps a compared column to the column of its previous value, which is dropped.
    """
    if not previous_columns:
        return records
    previous = {name: pl.col(column) for name, column in previous_columns.items()}
    names: dict[str, pl.Expr] = {
        name: pl.coalesce(previous[name], name) for name in ("given", "family") if name in previous
    }
    # The parts of an address change together, so a missing previous part is unknown.
    address = {name: previous.get(name, pl.lit(None, pl.String)) for name in ("address", "postcode", "city")}
    for replacements in (names, address):
        is_changed = [
            previous[name].ne_missing(pl.col(name)) & previous[name].is_not_null()
            for name in replacements
            if name in previous
        ]
        records = pl.concat(
            [records, records.filter(pl.any_horizontal(False, *is_changed)).with_columns(**replacements)]
        )
    return records.drop(previous_columns.values()).rechunk()
