"""Builds one golden record per profile, with the origin of each value and its conflicts."""

from typing import NamedTuple

import numpy as np
import polars as pl

from idr_platform.core.concurrency import map_concurrently
from idr_platform.resolution.golden.amounts import from_millionths, parse_numbers, to_millionths
from idr_platform.resolution.golden.candidates import MemberAttributes, RowIndices, find_candidates
from idr_platform.resolution.golden.origins import pack_origins
from idr_platform.resolution.golden.strategies import SurvivorSelector
from idr_platform.settings.attributes import ValueType
from idr_platform.settings.golden import ADDRESS_PARTS, list_built_in_columns, list_custom_fields
from idr_platform.settings.model import Settings
from idr_platform.sources.typed_values import cast_values

CONFLICT_COLUMNS: dict[str, pl.DataType] = {
    "profile": pl.UInt32(),
    "profile_id": pl.String(),
    "field": pl.Categorical(),
    "source": pl.Categorical(),
    "record_id": pl.String(),
    "value": pl.String(),
    "kept": pl.String(),
}


class GoldenResult(NamedTuple):
    record: pl.DataFrame  # profile, profile_id and one column per field
    origins: pl.DataFrame  # ORIGIN_COLUMNS
    conflicts: pl.DataFrame  # CONFLICT_COLUMNS
    origin_rows: dict[str, RowIndices]  # by column, the rows of `members` that supplied its values


class SurvivingColumn(NamedTuple):
    """One column of the golden record, with the members that supplied it and the values that lost."""

    column: pl.Series
    origin_rows: RowIndices
    conflicts: pl.DataFrame


def build_golden_records(members: pl.DataFrame, profiles: pl.DataFrame, settings: Settings) -> GoldenResult:
    """Select the surviving value of every field for every profile.

    `members` has the normalised signatures with profile and profile_id. `profiles` has those two columns,
    with profile n in row n. The result's schema depends only on `settings`, and a profile's rows only on its
    own members. Conflicts are sorted by field, then by profile.
    """
    built_in_columns, custom_fields = (
        list_built_in_columns(settings.sources),
        list_custom_fields(settings.sources),
    )
    column_names = (*built_in_columns, *custom_fields)
    address_columns = [name for name in ADDRESS_PARTS if name in built_in_columns]
    columns_by_field = {name: [name] for name in column_names if name not in address_columns}
    columns_by_field["address"] = address_columns
    attributes = MemberAttributes(members, profiles.height)

    def resolve_field(field: str) -> list[SurvivingColumn]:
        candidates = find_candidates(
            members, field, columns_by_field[field], is_custom=field in custom_fields
        )
        selector = SurvivorSelector(attributes, candidates, settings.golden.get_field_rule(field))
        is_aggregate = selector.rule.strategy in ("collect_all", "sum")
        return _aggregate_values(selector) if is_aggregate else _select_values(selector)

    # The address takes longest, so it starts first.
    field_results = map_concurrently(resolve_field, reversed(columns_by_field), members.height)
    results = {result.column.name: result for field_result in field_results for result in field_result}
    origin_rows = {name: results[name].origin_rows for name in column_names}
    columns = {name: results[name].column for name in column_names}
    for name, type_ in settings.golden.get_column_types(settings.sources).items():
        if name in custom_fields and type_ != ValueType.TEXT:
            columns[name] = cast_values(columns[name], type_)
    return GoldenResult(
        profiles.select("profile", "profile_id").with_columns(**columns),
        pack_origins(members, origin_rows),
        pl.concat(results[name].conflicts for name in column_names),
        origin_rows,
    )


def _select_values(selector: SurvivorSelector) -> list[SurvivingColumn]:
    """Return the field's columns, all taken from one surviving candidate per profile."""
    candidates, profile_count = selector.candidates, selector.members.profile_count
    if not len(candidates.member_rows):
        no_conflicts = pl.DataFrame(schema=CONFLICT_COLUMNS)
        return [
            SurvivingColumn(values.clear(profile_count), candidates.member_rows, no_conflicts)
            for values in candidates.values
        ]
    survivors = selector.select_survivors()
    survivor_by_profile = _scatter_by_profile(
        pl.Series(survivors, dtype=pl.UInt32), selector.profiles[survivors], profile_count
    )
    survivor_by_candidate = selector.get_profile_survivors(survivors)
    losers = selector.eligible_rows[selector.eligible_rows != survivor_by_candidate[selector.eligible_rows]]
    results = []
    for values, keys in zip(candidates.values, candidates.keys, strict=True):
        column = values.gather(survivor_by_profile)
        origin_rows = candidates.member_rows[survivor_by_profile.filter(column.is_not_null()).to_numpy()]
        loser_keys = keys.gather(losers)
        is_conflict = loser_keys.is_not_null() & loser_keys.ne_missing(
            keys.gather(survivor_by_candidate[losers])
        )
        conflicts = _build_conflicts(selector, values, losers[is_conflict.to_numpy()], survivor_by_candidate)
        results.append(SurvivingColumn(column, origin_rows, conflicts))
    return results


def _aggregate_values(selector: SurvivorSelector) -> list[SurvivingColumn]:
    """Return the column of a `sum` or `collect_all` field. Every candidate is an origin."""
    candidates, rows = selector.candidates, selector.eligible_rows
    values = candidates.values.to_series()
    contributions = pl.DataFrame(
        {
            "row": rows,
            "profile": selector.profiles[rows],
            "value": values.gather(rows),
            "key": candidates.keys.to_series().gather(rows),
            "records": selector.members.record_counts[candidates.member_rows[rows]],
        }
    )
    if selector.rule.strategy == "sum":
        amounts = to_millionths(pl.lit(parse_numbers(contributions["value"])))
        contributions = contributions.with_columns(value=amounts).drop_nulls("value")
        totals = contributions.group_by("profile").agg((pl.col("value") * pl.col("records")).sum())
        aggregates = totals.with_columns(from_millionths(pl.col("value")))
    else:
        distinct_values = contributions.group_by("profile", "key").agg(pl.col("value").max())
        lists = distinct_values.group_by("profile").agg(pl.col("value").sort())
        # Unlike a list, JSON text fits every export format and keeps the column's type.
        as_json = pl.struct("value").struct.json_encode().str.strip_prefix('{"value":').str.strip_suffix("}")
        aggregates = lists.with_columns(value=as_json)
    column = _scatter_by_profile(
        aggregates["value"], aggregates["profile"].to_numpy(), selector.members.profile_count
    )
    origin_rows = candidates.member_rows[contributions["row"].to_numpy()]
    return [SurvivingColumn(column.alias(values.name), origin_rows, pl.DataFrame(schema=CONFLICT_COLUMNS))]


def _scatter_by_profile(values: pl.Series, profiles: RowIndices, profile_count: int) -> pl.Series:
    """Return a series of length `profile_count` with `values[i]` at `profiles[i]`, else null."""
    positions = np.full(profile_count, -1)
    positions[profiles] = np.arange(len(profiles))
    return values.gather(pl.Series(positions).cast(pl.UInt32, strict=False))


def _build_conflicts(
    selector: SurvivorSelector, values: pl.Series, rows: RowIndices, survivor_by_candidate: RowIndices
) -> pl.DataFrame:
    """Return CONFLICT_COLUMNS for the candidates `rows` of the column `values`, sorted by profile and age."""
    member_rows = selector.candidates.member_rows
    ages = -selector.members.age_score[member_rows[rows]]
    rows = rows[np.argsort(selector.profiles[rows] << 32 | ages, kind="stable")]
    return (
        selector.members.frame.select("profile", "profile_id", "source", "record_id")[member_rows[rows]]
        .with_columns(
            field=pl.lit(values.name, pl.Categorical),
            value=values.gather(rows).cast(pl.String),
            kept=values.gather(survivor_by_candidate[rows]).cast(pl.String),
        )
        .select(*CONFLICT_COLUMNS)
        .cast(pl.Schema(CONFLICT_COLUMNS))
    )
