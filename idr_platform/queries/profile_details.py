"""Details for the profile page: golden fields, raw record attributes and household members."""

from collections import defaultdict
from typing import Any

import polars as pl

from idr_platform.core.columns import ID_PREFIX, filter_by_prefix
from idr_platform.queries.profile_reader import ProfileReader
from idr_platform.queries.record_refs import format_record_ref, get_record_key
from idr_platform.queries.search import list_profile_summaries
from idr_platform.settings import Settings
from idr_platform.store.row_selection import build_record_key_frame, has_record_key_in
from idr_platform.store.sql import compute_households
from idr_platform.store.tables import Table

NAME_COLUMNS = ("full_name", "first_name", "middle_name", "last_name", "suffix")


def list_golden_fields(profile: dict[str, Any]) -> list[dict[str, Any]]:
    """Return each non-empty `field` of a described `profile`, with its `value` and `origins`.

    `lost` maps each value that was not chosen to the records that have it.
    """
    fields = {
        name: {"field": name, "value": value, "origins": [], "lost": defaultdict(list)}
        for name, value in profile["golden_record"].items()
    }
    for row in profile["origins"]:
        if row["field"] in fields:
            fields[row["field"]]["origins"].append(format_record_ref(row))
    for row in profile["conflicts"]:
        if row["field"] in fields:
            fields[row["field"]]["lost"][row["value"]].append(format_record_ref(row))
    return [field for field in fields.values() if field["value"] not in (None, []) or field["lost"]]


def rank_identifiers(identifiers: list[dict[str, Any]], settings: Settings) -> list[dict[str, Any]]:
    """Sort `identifiers`: strong types with a limit per profile first, then by descending record count."""
    limited_types = {name for name, rule in settings.types.items() if rule.strength != "weak" and rule.limit}
    return sorted(identifiers, key=lambda row: (row["type"] not in limited_types, -row["records"]))


def read_signature_attributes(reader: ProfileReader) -> pl.DataFrame:
    """Return the profile's signatures, not normalised: signature, name and the `id:` columns."""
    raw = reader.scan_by_signature(Table.SIGNATURES).collect()
    name_parts = [pl.col(column).str.strip_chars() for column in NAME_COLUMNS if column in raw]
    name = (
        pl.concat_str(name_parts, separator=" ", ignore_nulls=True) if name_parts else pl.lit(None, pl.String)
    )
    return raw.select("signature", *filter_by_prefix(raw.columns, ID_PREFIX), name=name.replace("", None))


def add_record_attributes(
    records: list[dict[str, Any]], reader: ProfileReader, attributes: pl.DataFrame
) -> list[dict[str, Any]]:
    """Return `records`, each with its `name` and its `identifiers` as (type, value) pairs.

    `attributes` is the result of `read_signature_attributes`.
    """
    is_listed = has_record_key_in(build_record_key_frame(map(get_record_key, records)))
    stored = reader.scan_profile(Table.RECORDS).filter(is_listed).select("source", "record_id", "signature")
    id_columns = filter_by_prefix(attributes.columns, ID_PREFIX)
    attributes_by_record = {
        get_record_key(row): {
            "name": row["name"],
            "identifiers": [(column.split(":")[1], row[column]) for column in id_columns if row[column]],
        }
        for row in stored.collect().join(attributes, on="signature").iter_rows(named=True)
    }
    return [record | attributes_by_record[get_record_key(record)] for record in records]


def list_household_members(reader: ProfileReader) -> list[dict[str, Any]]:
    """Return the summaries of the other profiles in the profile's household."""
    home = reader.scan_profile(Table.HOUSEHOLD_KEYS).select("street", "surname").drop_nulls().collect()
    if home.is_empty():
        return []
    # A household depends only on its building, and all addresses of a building start with the same word.
    street, surname = home.row(0)
    first_word, space, _ = street.partition(" ")
    is_nearby = pl.col("street").str.starts_with(first_word + space)
    nearby_homes = reader.snapshot.scan_table(Table.HOUSEHOLD_KEYS).filter(is_nearby).collect()
    if nearby_homes.filter(street=street, surname=surname).height < 2:
        return []
    is_own = pl.col("profile_id") == reader.profile_id
    members = compute_households(nearby_homes).filter(is_own.any().over("household_id"), ~is_own)
    return list_profile_summaries(members["profile_id"].sort().to_list(), reader.snapshot)
