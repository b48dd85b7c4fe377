"""Compare sources, to find ids that they share and ids that only look alike."""

from dataclasses import dataclass
from hashlib import sha256
from itertools import combinations
from typing import Any

import polars as pl

from idr_platform.core.columns import format_id_column, group_id_columns
from idr_platform.core.normalise.identifiers import normalise_identifier, normalise_ids
from idr_platform.core.normalise.names import normalise_names
from idr_platform.sources.column_words import to_snake_case
from idr_platform.sources.inference.column_names import match_column_name
from idr_platform.sources.inference.inferred_source import InferredSource
from idr_platform.sources.inference.source import infer_value_formats
from idr_platform.sources.inference.value_patterns import DIGEST
from idr_platform.sources.readers.table import fold_column_name

# The settings of the new identifier type, when one source's ids must not link with the others'.
ISSUED_ID_SETTINGS: dict[str, dict[str, Any]] = {
    "user_id": {"strength": "login"},
    "customer_id": {"strength": "login"},
    "order_id": {"priority": 20, "limit": None},
    "loyalty_id": {"priority": 30},
}
OWNER_COLUMNS = ("email", "phone", "name")


@dataclass
class _SampledSource:
    """A source and its sampled rows, with the columns of `_build_comparison_rows`."""

    inferred: InferredSource
    rows: pl.DataFrame


def compare_sources(inferred_sources: list[InferredSource]) -> None:
    """Update the settings and notes of the new sources in place. Existing sources must come first."""
    if len(inferred_sources) < 2:
        return
    _propagate_region(inferred_sources)
    sampled_sources = [
        _SampledSource(inferred, _build_comparison_rows(inferred)) for inferred in inferred_sources
    ]
    for type_ in ISSUED_ID_SETTINGS:
        _split_identifier_type(
            type_, [sampled for sampled in sampled_sources if type_ in sampled.inferred.source.roles]
        )
    for first, second in combinations(sampled_sources, 2):
        if second.inferred.is_new:
            _report_matching_key(first, second) or _report_matching_key(second, first)
    _infer_phone_hash_format(sampled_sources)


def _propagate_region(inferred_sources: list[InferredSource]) -> None:
    """Give each source with an assumed region the region that all the others have, if they agree."""
    observed_regions = {
        inferred.source.region for inferred in inferred_sources if not inferred.is_region_assumed
    }
    for inferred in inferred_sources:
        if (
            inferred.is_region_assumed
            and len(observed_regions) == 1
            and inferred.source.region not in observed_regions
        ):
            infer_value_formats(inferred, *observed_regions)


def _build_comparison_rows(inferred: InferredSource) -> pl.DataFrame:
    """Return the columns key, email, phone, phone_digest, name, and each type in ISSUED_ID_SETTINGS."""
    rows, source = inferred.map_sample_rows(), inferred.source
    nulls = pl.repeat(None, rows.height, dtype=pl.String, eager=True)
    columns = {"key": rows["record_id"] if source.key else nulls}
    for type_ in (*ISSUED_ID_SETTINGS, "email", "phone"):
        columns[type_] = normalise_identifier(
            type_, rows.get_column(format_id_column(type_), default=nulls), source.region
        )
    digests = [rows[name] for name in group_id_columns(rows.columns).get("phone", [])]
    columns["phone_digest"] = next((column for column in digests if column.str.contains(DIGEST).any()), nulls)
    name_columns = rows.select(
        name for name in ("full_name", "first_name", "last_name") if name in rows and rows[name].count()
    )
    columns["name"] = (
        normalise_names(name_columns).get_column("family_key", default=nulls) if name_columns.width else nulls
    )
    return pl.DataFrame(columns).with_columns(
        pl.when(~pl.col("email", "phone").str.contains(DIGEST)).then(pl.col("email", "phone"))
    )


def _split_identifier_type(type_: str, sampled_sources: list[_SampledSource]) -> None:
    """Give a source its own identifier type if a different system issued its `type_` values."""
    systems: dict[str, list[_SampledSource]] = {}
    for sampled in sampled_sources:
        conflicts = {
            name: [other for other in members if _have_different_issuers(type_, other, sampled)]
            for name, members in systems.items()
        }
        new_type = to_snake_case(f"{sampled.inferred.name} {type_}") if systems else type_
        name = (
            next((name for name in systems if not conflicts[name]), new_type)
            if sampled.inferred.is_new
            else type_
        )
        systems.setdefault(name, []).append(sampled)
        if name == type_:
            continue
        inferred, columns = sampled.inferred, sampled.inferred.settings["columns"]
        moved_columns = inferred.source.roles[type_]
        inferred.settings["columns"] = {name: moved_columns} | {
            role: names for role, names in columns.items() if role != type_
        }
        if inferred.source.format == "segment":
            inferred.settings["columns"][type_] = ()
        inferred.identifiers[name] = dict(ISSUED_ID_SETTINGS[type_])
        inferred.notes.append(
            f"Its `{moved_columns[0]}` is not the {type_} of {conflicts[type_][0].inferred.name}: "
            f"another system issued it. It is a type of its own, `{name}`."
        )


def _have_different_issuers(type_: str, first: _SampledSource, second: _SampledSource) -> bool:
    same_count, different_count = _count_owners(first.rows, type_, second.rows, type_)
    if same_count or different_count:
        # One login often has two emails, so a single mismatch is conclusive only if the names differ.
        is_conclusive = (
            type_ == "order_id"
            or different_count > 1
            or _count_owners(first.rows, type_, second.rows, type_, ("name",))[1]
        )
        return different_count > same_count and bool(is_conclusive)
    if ISSUED_ID_SETTINGS[type_].get("strength") != "login" or _count_common_values(
        first.rows[type_], second.rows[type_]
    ):
        return False
    # The sources share people but no ids. As one type, two logins would prevent those people from merging.
    emails = [sampled.rows.drop_nulls(type_)["email"] for sampled in (first, second)]
    column_names = {fold_column_name(sampled.inferred.source.roles[type_][0]) for sampled in (first, second)}
    return _count_common_values(*emails) >= (3 if len(column_names) == 1 else 1)


def _count_owners(
    left: pl.DataFrame,
    left_id: str,
    right: pl.DataFrame,
    right_id: str,
    owner_columns: tuple[str, ...] = OWNER_COLUMNS,
) -> tuple[int, int]:
    """Count the ids in both frames whose `owner_columns` agree, and those whose `owner_columns` differ."""
    groups = [
        rows.group_by(value=column).agg(pl.col(owner_columns).drop_nulls().unique()).drop_nulls("value")
        for rows, column in ((left, left_id), (right, right_id))
    ]
    pairs = [(pl.col(name), pl.col(f"{name}_right")) for name in owner_columns]
    common = (
        groups[0]
        .join(groups[1], on="value")
        .filter(
            pl.any_horizontal(
                (left_values.list.len() > 0) & (right_values.list.len() > 0)
                for left_values, right_values in pairs
            )
        )
    )
    same_count = common.filter(
        pl.any_horizontal(
            left_values.list.set_intersection(right_values).list.len() > 0
            for left_values, right_values in pairs
        )
    ).height
    return same_count, common.height - same_count


def _report_matching_key(owner: _SampledSource, other: _SampledSource) -> bool:
    """Add a note, and return True, if the key of `owner` resembles the key or a mapped id of `other`."""
    source = owner.inferred.source
    if source.kind != "user" or not source.key:
        return False
    key = source.key if isinstance(source.key, str) else source.key[0]
    if any(key in names for names in source.roles.values()):
        return False
    keys = normalise_ids(owner.rows["key"])
    for column in (
        "user_id",
        "customer_id",
        "loyalty_id",
        *(["key"] if other.inferred.source.kind == "user" else []),
    ):
        values = other.rows[column]
        same_count, different_count = _count_owners(owner.rows, "key", other.rows, column)
        role_match = match_column_name(key)
        is_distinctive = (
            column != "key"
            or (role_match and role_match.role != "row_key")
            or not keys.str.contains(r"^\d{1,6}$").all()
        )
        overlap = _count_common_values(keys, values) / max(
            min(keys.n_unique(), values.drop_nulls().n_unique()), 1
        )
        if same_count > different_count or (not different_count and is_distinctive and overlap >= 0.3):
            other_column = "key" if column == "key" else column
            type_ = "user_id" if column == "key" else column
            where = "both sources'" if column == "key" else f"{owner.inferred.name}'s"
            (owner if owner.inferred.is_new else other).inferred.notes.append(
                f"The key `{key}` of {owner.inferred.name} looks like the {other_column} of "
                f"{other.inferred.name}, but a key links nothing. If it is the same id, "
                f"map it to `{type_}` under {where} `columns`."
            )
            return True
    return False


def _infer_phone_hash_format(sampled_sources: list[_SampledSource]) -> None:
    """Infer whether hashed phones include the leading plus sign, which differs between platforms."""
    hashed = [sampled for sampled in sampled_sources if "phone" in sampled.inferred.identifiers]
    if not hashed:
        return
    digests = {digest.lower() for sampled in hashed for digest in sampled.rows["phone_digest"].drop_nulls()}
    phones = {phone for sampled in sampled_sources for phone in sampled.rows["phone"].drop_nulls()}
    with_plus_count, digits_only_count = (
        sum(sha256(phone[start:].encode()).hexdigest() in digests for phone in phones) for start in (0, 1)
    )
    for sampled in hashed:
        sampled.inferred.identifiers["phone"] = {
            "hashed": "sha256_digits" if digits_only_count > with_plus_count else "sha256"
        }


def _count_common_values(first: pl.Series, second: pl.Series) -> int:
    return int(first.drop_nulls().unique().is_in(second.drop_nulls().implode()).sum())
