"""Recognise Segment and RudderStack events, and map the values that the default mapping omits."""

import re

import polars as pl

from idr_platform.settings.rules import BUILT_IN_TYPES
from idr_platform.settings.sources import (
    ORDER_ROLES,
    PERSON_ROLES,
    RECORD_ROLES,
    SEGMENT_COLUMNS,
    Source,
    to_column_list,
)
from idr_platform.sources.column_words import split_words, to_snake_case
from idr_platform.sources.consent.names import infer_category_purpose
from idr_platform.sources.inference.column_names import match_column_name
from idr_platform.sources.inference.column_roles import ColumnRoles
from idr_platform.sources.inference.inferred_source import InferredSource
from idr_platform.sources.inference.role_selection import (
    Roles,
    select_identifier_columns,
    select_person_columns,
)
from idr_platform.sources.inference.sample import Sample
from idr_platform.sources.inference.value_patterns import measure_match_rate
from idr_platform.sources.readers.json_lines import parse_json_value
from idr_platform.sources.readers.table import find_column, fold_column_name
from idr_platform.sources.segment import ALLOWED, DENIED, EXTERNAL_IDS, PREFERENCES, list_event_paths

CALL_TYPES = r"(?i)^(identify|track|page|screen|group|alias)$"
BROWSER_WORDS = {"ga", "cookie", "device", "browser", "visitor", "session", "anonymous"}
GROUP_WORDS = {"account", "accounts", "company", "group", "organization", "organisation", "list", "audience"}


def is_segment_sample(sample: Sample) -> bool:
    frame = sample.frame
    is_nested = sample.is_json or any(name.startswith(("traits.", "context.")) for name in frame.columns)
    has_ids = {"anonymousid", "userid"} & set(map(fold_column_name, frame.columns))
    calls = find_column(frame, "type")
    has_calls = calls is not None and measure_match_rate(calls, CALL_TYPES) > 0.5
    return bool(is_nested and has_ids and (has_calls or {"messageId", "anonymousId"} <= set(frame.columns)))


def map_events(inferred: InferredSource) -> None:
    frame = inferred.sample.frame
    custom_columns = _find_custom_traits(frame)
    for type_ in _find_external_id_types(frame):
        role_match = match_column_name(type_)
        role = role_match.role if role_match and role_match.role in BUILT_IN_TYPES else to_snake_case(type_)
        if role == "anonymous_id" or (
            role not in BUILT_IN_TYPES and BROWSER_WORDS.intersection(split_words(type_))
        ):
            # Another tool's cookie outlives a logout, which resets `anonymousId`, so it must rank lower.
            role = "device_id"
        if role not in (*PERSON_ROLES, *RECORD_ROLES, *ORDER_ROLES, "record_id"):
            custom_columns.setdefault(role, []).append(f"externalIds.{type_}")
    columns = {}
    for role, names in custom_columns.items():
        columns[role] = (
            names if role in PERSON_ROLES else [*to_column_list(SEGMENT_COLUMNS.get(role)), *names]
        )
        if role not in (*PERSON_ROLES, *BUILT_IN_TYPES):
            inferred.identifiers[role] = {"strength": "strong"}
    consent: Roles = {}
    for category in _find_consent_categories(frame):
        consent.setdefault(infer_category_purpose(category), []).append(f"consent.{category}")
    inferred.settings |= {"format": "segment", "columns": columns, "consent": consent}
    inferred.comments["format"] = "maps ids, traits, times and orders where Segment and RudderStack put them"


def _find_custom_traits(frame: pl.DataFrame) -> Roles:
    """Find identifiers and names at non-standard paths, such as `traits.loyalty_id`."""
    default_paths = set(map(fold_column_name, list_event_paths(Source.model_validate({"format": "segment"}))))
    columns = {
        name.removeprefix("context."): frame[name]
        for name in frame.columns
        if fold_column_name(name) not in default_paths
        and re.fullmatch(
            r"(context\.)?traits\.(address\.)?[^.]+|properties\.(loyalty|member)[^.]*|[^.]+", name
        )
        and name not in ("name", "id")
    }
    column_roles = ColumnRoles(pl.DataFrame(columns))
    roles = select_identifier_columns(column_roles, [], is_event=False) | select_person_columns(column_roles)
    present_paths = {fold_column_name(name.removeprefix("context.")) for name in frame.columns}
    return {
        role: names
        for role, names in roles.items()
        if names
        and role not in ("user_id", "customer_id", "order_id", "anonymous_id", "organisation")
        and not (
            role in PERSON_ROLES
            and present_paths.intersection(map(fold_column_name, to_column_list(SEGMENT_COLUMNS.get(role))))
        )
    }


def _find_external_id_types(frame: pl.DataFrame) -> list[str]:
    types = set()
    for path in EXTERNAL_IDS:
        for text in frame[path].drop_nulls().unique() if path in frame else ():
            for entry in _parse_json_list(text):
                if isinstance(entry, dict) and entry.get("collection", "users") == "users":
                    types.add(str(entry.get("type", "")))
    return sorted(type_ for type_ in types if type_ and GROUP_WORDS.isdisjoint(split_words(type_)))


def _find_consent_categories(frame: pl.DataFrame) -> list[str]:
    categories = {
        name.removeprefix(f"{PREFERENCES}.") for name in frame.columns if name.startswith(f"{PREFERENCES}.")
    }
    for column in frame:
        if column.name.startswith((f"{ALLOWED}.", f"{DENIED}.")):
            categories.update(column.drop_nulls().unique())
    return sorted(categories)


def _parse_json_list(text: str) -> list[object]:
    items = parse_json_value(text)
    return items if isinstance(items, list) else []
