"""Propose the `properties` of an event source."""

import re

import polars as pl

from idr_platform.settings.attributes import EVENT_COLUMNS, ValueType
from idr_platform.sources.column_words import split_words, to_snake_case
from idr_platform.sources.inference import value_patterns
from idr_platform.sources.inference.inferred_source import InferredSource
from idr_platform.sources.typed_values import cast_values

MAX_PROPERTY_COUNT = 20
MIN_CAST_RATE = 0.9
# Only columns with one of these words are proposed, so that unrecognised personal data is not stored.
MEASURE_WORDS = frozenset(
    ["quantity", "qty", "units", "price", "discount", "tax", "taxes", "rating", "menge"]
)
DIMENSION_WORDS = frozenset([
    "brand", "campaign", "category", "channel", "color", "colour", "coupon", "department", "item", "lineitem",
    "medium", "method", "plan", "platform", "product", "size", "sku", "store", "utm", "variant", "vendor",
])  # fmt: skip
EXCLUDED_WORDS = frozenset([
    "address", "card", "comment", "customer", "email", "message", "note", "notes", "password", "phone",
    "properties", "recipient", "secret", "token", "url", "user",
])  # fmt: skip
SEGMENT_PATH = re.compile(r"(?:properties|context(?=\.campaign))\.((?:campaign\.)?[^.]+)")


def infer_properties(inferred: InferredSource) -> None:
    """Add the columns that describe a product or a campaign to the `properties` of an event source."""
    source, settings = inferred.source, inferred.settings
    if source.kind != "event":
        return
    # A quantity or a price can be both a part of the amount and a property.
    amount_columns = {name for role in ("quantity", "line_amount") for name in source.roles.get(role, ())}
    used_columns = source.mapped_columns.keys() - amount_columns
    properties: dict[str, str | dict[str, str]] = {}
    optional = []
    for column in inferred.sample.original_frame:
        name = _get_property_name(column.name, is_segment=source.format == "segment")
        is_available = name and name not in (*properties, *EVENT_COLUMNS) and column.name not in used_columns
        if is_available and len(properties) < MAX_PROPERTY_COUNT and _is_property(name, column):
            type_ = _infer_type(name, column, source.decimal_mark)
            properties[name] = (
                column.name if type_ == ValueType.TEXT else {"column": column.name, "type": type_}
            )
            if column.name not in amount_columns and source.format != "segment":
                optional.append(column.name)
    settings["properties"] = properties
    # A later export without one of these columns must not stop the run.
    settings["optional"] = [*source.optional, *optional]
    inferred.comments["properties"] = "kept with each row, for traits; remove those that you do not need"


def _get_property_name(column_name: str, *, is_segment: bool) -> str:
    """Return the name of the column's property, or "" for a path of a Segment event that is not one."""
    if is_segment:
        match = SEGMENT_PATH.fullmatch(column_name)
        column_name = match[1] if match else ""
    return column_name and to_snake_case(column_name)[:100]


def _is_property(name: str, column: pl.Series) -> bool:
    words = set(split_words(name))
    if words.isdisjoint(MEASURE_WORDS | DIMENSION_WORDS) or words & EXCLUDED_WORDS or not column.count():
        return False
    return not value_patterns.measure_match_rate(
        column, rf"{value_patterns.EMAIL}|{value_patterns.PHONE}|^[\[{{]"
    )


def _infer_type(name: str, column: pl.Series, decimal_mark: str) -> ValueType:
    """Return the type of `column`. Digits are text unless `name` is a measure, since a SKU is no number."""
    values, words = value_patterns.sample_values(column), set(split_words(name))
    candidates = []
    if value_patterns.measure_match_rate(values, r"(?i)^(true|false|yes|no)$") == 1:
        candidates = [ValueType.BOOLEAN]
    elif value_patterns.measure_match_rate(values, value_patterns.DATE) == 1:
        candidates = [ValueType.TIMESTAMP if values.str.contains(":").any() else ValueType.DATE]
    elif words & MEASURE_WORDS and words.isdisjoint(("code", "id", "name", "type")):
        # A price that is whole in the sample may have cents in a later file.
        is_count = words & {"quantity", "qty", "units", "menge"} and not values.str.contains(r"[.,]").any()
        candidates = [ValueType.INTEGER if is_count else ValueType.NUMBER]
    for type_ in candidates:
        if cast_values(values, type_, decimal_mark=decimal_mark).count() >= MIN_CAST_RATE * len(values):
            return type_
    return ValueType.TEXT
