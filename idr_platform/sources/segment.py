"""Extract columns from Segment and RudderStack events, where one value can have several JSON paths."""

import json
import re

import polars as pl

from idr_platform.core.consent import ConsentState
from idr_platform.settings.sources import Source
from idr_platform.sources.readers.table import LINE, PAYLOAD, find_column
from idr_platform.sources.readers.values import coalesce_columns, to_text, trim_text

EXTERNAL_IDS = ("context.externalIds", "context.externalId")
CONSENT_PATH_PREFIX = "context.consent"
PREFERENCES = "context.consent.categoryPreferences"
ALLOWED = "context.consentManagement.allowedConsentIds"
DENIED = "context.consentManagement.deniedConsentIds"
ADVERTISING_ID = "context.device.advertisingId"
TRACKING = ("context.device.type", "context.device.adTrackingEnabled")
ORDER_IDS = ("properties.order_id", "properties.orderId")
TOTALS = ("properties.total", "properties.revenue", "properties.value")
COMPLETED = r"(?i)^(order.?(completed|updated)|completed.?order)$"
REFUNDED = r"(?i)^(order.?(refunded|cancell?ed)|refunded.?order)$"


def list_event_paths(source: Source) -> list[str]:
    """Return every JSON path that the source's mapped columns are read from."""
    paths = [path for name in source.mapped_columns for path in _list_column_paths(name)]
    return list(dict.fromkeys(["type", "event", *TRACKING, *paths]))


def extract_event_columns(events: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Return one column per mapped column (null where an event lacks it), with any LINE and PAYLOAD."""
    reader = _EventReader(events)
    columns = [reader.extract_column(name).alias(name) for name in source.mapped_columns]
    return pl.DataFrame([*columns, *(events[name] for name in (LINE, PAYLOAD) if name in events)])


def _list_column_paths(name: str) -> list[str]:
    head, _, rest = name.partition(".")
    if head == "traits":
        snake_case_name = re.sub(r"(?<=[a-z])([A-Z])", r"_\1", rest).lower()
        spellings = dict.fromkeys(
            [rest, snake_case_name, *(["address.zip"] if rest == "address.postalCode" else [])]
        )
        paths = [f"{parent}.{trait}" for parent in ("traits", "context.traits") for trait in spellings]
        return [*paths, "properties.email"] if rest == "email" else paths
    if head == "order":
        return list(ORDER_IDS if rest == "id" else TOTALS)
    return list({"externalIds": EXTERNAL_IDS, "consent": (PREFERENCES, ALLOWED, DENIED)}.get(head, [name]))


class _EventReader:
    def __init__(self, frame: pl.DataFrame) -> None:
        self.frame = frame
        self.nulls = pl.repeat(None, frame.height, dtype=pl.String, eager=True)
        self.is_group = self.get_text("type").str.to_lowercase().eq_missing("group")

    def extract_column(self, name: str) -> pl.Series:
        head, _, rest = name.partition(".")
        if head == "traits":
            return coalesce_columns([self.extract_trait(path) for path in _list_column_paths(name)])
        if head == "externalIds":
            return coalesce_columns([self.extract_external_id(path, rest) for path in EXTERNAL_IDS])
        if head == "consent":
            return self.extract_consent(rest)
        if head == "order":
            value = coalesce_columns([trim_text(self.get_text(path)) for path in _list_column_paths(name)])
            if rest == "id" or not value.count():
                return value
            pattern = REFUNDED if rest == "refund" else COMPLETED
            return value.zip_with(self.get_text("event").str.contains(pattern), self.nulls)
        if name == ADVERTISING_ID:
            system, enabled = (self.get_text(path).str.to_lowercase() for path in TRACKING)
            return self.nulls.zip_with(
                system.eq_missing("android") & enabled.ne_missing("true"), self.get_text(name)
            )
        column = find_column(self.frame, name)
        return self.nulls if column is None else column

    def get_text(self, path: str) -> pl.Series:
        column = find_column(self.frame, path)
        return self.nulls if column is None else to_text(column)

    def extract_trait(self, path: str) -> pl.Series:
        value = self.get_text(path)
        if value.null_count() == len(value):
            return value
        # A group call's own traits describe the company.
        return trim_text(self.nulls.zip_with(self.is_group, value) if path.startswith("traits") else value)

    def extract_external_id(self, path: str, type_: str) -> pl.Series:
        ids = self.get_text(path)
        distinct = ids.drop_nulls().unique()
        is_type = f"@.type == {json.dumps(type_, ensure_ascii=False)}"
        user_ids = distinct.str.json_path_match(f"$[?({is_type} && @.collection == 'users')].id")
        # RudderStack's entries have no collection. An account's id would link all its employees.
        uncategorised_ids = distinct.str.json_path_match(f"$[?({is_type})].id").set(
            distinct.str.contains('"accounts"'), None
        )
        return ids.replace_strict(
            distinct, user_ids.fill_null(uncategorised_ids), default=None, return_dtype=pl.String
        )

    def extract_consent(self, category: str) -> pl.Series:
        quoted = json.dumps(category, ensure_ascii=False)
        preference_columns = [name for name in self.frame.columns if name.startswith(PREFERENCES)]
        preferences = pl.lit(coalesce_columns([self.nulls, *map(self.get_text, preference_columns)]))
        return pl.select(
            pl.when(pl.lit(self.get_text(DENIED)).str.contains(quoted, literal=True))
            .then(pl.lit(ConsentState.WITHDRAWN))
            .when(pl.lit(self.get_text(f"{PREFERENCES}.{category}")).str.to_lowercase() == "true")
            .then(pl.lit(ConsentState.GRANTED))
            # Segment treats a category that is absent from the preferences as denied.
            .when(preferences.is_not_null())
            .then(pl.lit(ConsentState.WITHDRAWN))
            .when(pl.lit(self.get_text(ALLOWED)).str.contains(quoted, literal=True))
            .then(pl.lit(ConsentState.GRANTED))
        ).to_series()
