"""Infer whether a source's rows are customers or events, and which column is their key."""

import polars as pl

from idr_platform.sources.column_words import split_words
from idr_platform.sources.inference.column_names import MatchQuality
from idr_platform.sources.inference.column_roles import PERSON_NAMES, ColumnRoles
from idr_platform.sources.inference.sample import Sample
from idr_platform.sources.inference.value_patterns import are_mutually_exclusive, measure_match_rate
from idr_platform.sources.inference.vocabulary import EVENT_SOURCES
from idr_platform.sources.readers.values import coalesce_columns

ID_WORDS = {"id", "key", "uuid", "guid", "ref"}
EXACT_TIME = r"\d:\d\d:\d\d|^\d{10,}$"


def is_event_source(name: str, column_roles: ColumnRoles) -> bool:
    is_timed = bool(column_roles.get_columns("time", "created"))
    has_event_name = not EVENT_SOURCES.isdisjoint(split_words(name)[-1:] + split_words(name)[:1])
    has_person_name = not {"customers", "users", "contacts", "members", "leads"}.isdisjoint(split_words(name))
    has_names = bool(column_roles.get_columns(*PERSON_NAMES, "organisation"))
    has_event_time = any(
        column_roles.matches[column].quality < MatchQuality.PARTIAL for column in column_roles["time"]
    )
    return bool(
        column_roles["event_key"]
        or (column_roles["event"] and is_timed)
        or (
            column_roles["order_id"]
            and not has_person_name
            and (column_roles["amount"] or has_event_time or has_event_name)
        )
        or (has_event_name and not has_person_name and (column_roles["amount"] or has_event_time))
        or (
            has_event_time
            and not has_names
            and column_roles.get_columns("anonymous_id", "device_id", "session_id")
        )
    )


def choose_key(name: str, sample: Sample, column_roles: ColumnRoles, *, is_event: bool) -> list[str]:
    """Return the key column, or several that different files use. Empty if duplicates would lose rows."""
    declared_keys = column_roles.get_columns("event_key", "row_key") if is_event else column_roles["row_key"]
    candidates = list(
        dict.fromkeys([*declared_keys, *_list_key_candidates(name, sample, column_roles, is_event=is_event)])
    )
    # A duplicate key is a newer version of its row, or an event that was delivered twice.
    has_versions = not is_event and bool(column_roles["updated"])
    non_unique_keys = []
    for column in candidates:
        key = [column, *(other for other in candidates if _is_alternative_column(sample, column, other))]
        fill_rate, distinct_rate = measure_key(sample, key)
        # Rows without the key go to quarantine, so there must be few.
        has_few_blanks = (
            column in declared_keys and fill_rate >= 0.5 and round((1 - fill_rate) * sample.frame.height) <= 2
        )
        if fill_rate < 0.98 and not has_few_blanks:
            continue
        if (
            distinct_rate < 1
            and not is_event
            and not has_versions
            and _is_shared_by_different_people(sample, column_roles, column)
        ):
            continue
        if distinct_rate == 1 or (distinct_rate >= 0.9 and column in declared_keys):
            return key
        is_customer_id = column in column_roles.get_columns("contact_key", "customer_id", "user_id")
        min_distinct_rate = (
            0.5 if column in declared_keys else 1 if column in column_roles["user_id"] else 0.9
        )
        if (column in declared_keys or (is_customer_id and not is_event)) and (
            has_versions or distinct_rate >= min_distinct_rate
        ):
            non_unique_keys.append(key)
    return non_unique_keys[0] if non_unique_keys else []


def choose_event_key(sample: Sample, column_roles: ColumnRoles) -> list[str]:
    """Return columns that identify an event without an id, so that it can be joined to its warehouse row.

    They are an id of the visitor, the event's name and order, and an exact time. Emails and phones are never
    used, because record ids are not secret. Empty if these could repeat in distinct events.
    """
    frame = sample.frame
    time_columns = [
        name
        for name in column_roles.get_columns("time", "created")[:1]
        if not frame[name].has_nulls() and measure_match_rate(frame[name], EXACT_TIME) == 1
    ]
    id_columns = [
        name
        for name in column_roles.get_columns(
            "anonymous_id", "session_id", "device_id", "user_id", "customer_id", "order_id"
        )
        if not frame[name].has_nulls() and not frame[name].str.contains("@", literal=True).any()
    ]
    if not (time_columns and id_columns):
        return []
    key = list(
        dict.fromkeys(
            [id_columns[0], *column_roles["order_id"][:1], *column_roles["event"][:1], *time_columns]
        )
    )
    return key if measure_distinct_rate(sample, key) == 1 else []


def measure_distinct_rate(sample: Sample, key: list[str]) -> float:
    """Return the distinct values of the composite `key` per distinct row."""
    return sample.frame.n_unique(key) / sample.frame.n_unique() if sample.frame.height else 1


def _list_key_candidates(
    name: str, sample: Sample, column_roles: ColumnRoles, *, is_event: bool
) -> list[str]:
    unknown = [column for column in sample.frame.columns if column not in column_roles.matches]
    named_after_source = [column for column in unknown if _is_named_after(name, column)]
    if is_event:
        # With an event column, one order can have several rows.
        known = [*named_after_source, *([] if column_roles["event"] else column_roles["order_id"])]
    else:
        known = [
            *column_roles.get_columns("contact_key", "customer_id"),
            *named_after_source,
            *column_roles.get_columns("user_id", "loyalty_id"),
        ]
    first = [column for column in sample.frame.columns[:1] if column in unknown and _has_id_suffix(column)]
    # In a small sample, a column can be unique by chance.
    return known + (first if sample.frame.height > 20 or (is_event and _names_occurrence(first)) else [])


def has_line_items(sample: Sample, column_roles: ColumnRoles, amount: list[str]) -> bool:
    """Return whether rows are lines of orders, with at most one distinct `amount` per order."""
    order = column_roles["order_id"][:1]
    if not order or sample.frame[order[0]].has_nulls() or column_roles["event"]:
        return False
    if not amount:
        return True
    totals = sample.frame.select(
        file=sample.file_indexes, order=sample.frame[order[0]], total=sample.frame[amount[0]]
    )
    return not totals.drop_nulls().unique().select("file", "order").is_duplicated().any()


def measure_key(sample: Sample, key: list[str]) -> tuple[float, float]:
    """Return the fraction of rows that have `key`, and its distinct values per distinct row of a file."""
    if sample.frame.is_empty():
        return 1, 1
    values = coalesce_columns([sample.frame[name] for name in key])
    rows = pl.DataFrame({"file": sample.file_indexes, "key": values, "row": sample.frame.hash_rows()})
    # Keys that a spreadsheet has rounded are not duplicates.
    keyed = rows.drop_nulls().filter(~pl.col("key").str.contains("E+", literal=True))
    distinct_rate = keyed.n_unique(["file", "key"]) / keyed.n_unique() if keyed.height else 1
    return values.count() / len(values), distinct_rate


def _is_shared_by_different_people(sample: Sample, column_roles: ColumnRoles, column: str) -> bool:
    """Return whether most rows that share the id differ in every name, as in two concatenated exports."""
    names = [
        sample.frame[name].alias(role)
        for role in (*PERSON_NAMES, "organisation")
        for name in column_roles[role][:1]
    ]
    if not names:
        return False
    rows = pl.DataFrame(
        [sample.file_indexes.alias("file"), sample.frame[column].alias("key"), *names]
    ).drop_nulls("key")
    name_counts = (
        rows.filter(pl.len().over("file", "key") > 1)
        .group_by("file", "key")
        .agg(pl.all().drop_nulls().n_unique())
    )
    names_differ = name_counts.drop("file", "key").select(pl.all_horizontal(pl.all() > 1)).to_series()
    # One such row may be a correction.
    return int(names_differ.sum()) > max(len(names_differ) / 2, 2)


def _is_alternative_column(sample: Sample, column: str, other: str) -> bool:
    return (
        {column, other} <= sample.optional
        and len(sample.files) > 1
        and are_mutually_exclusive(sample.frame[column], sample.frame[other])
    )


def _is_named_after(source: str, column: str) -> bool:
    """Return whether `column` is an id named after `source`, as `review_id` is after `reviews`."""
    *stem, last = split_words(column) or [""]
    return last == "id" and bool(stem) and any(word.startswith(stem[-1]) for word in split_words(source))


def _names_occurrence(columns: list[str]) -> bool:
    """Return whether one of `columns` is named after a kind of event, as `payment_id` is."""
    return any(
        f"{word}s" in EVENT_SOURCES - {"sessions", "pages"} for name in columns for word in split_words(name)
    )


def _has_id_suffix(column: str) -> bool:
    return not ID_WORDS.isdisjoint(split_words(column)[-1:])
