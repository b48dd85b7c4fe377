"""Finds the profiles and entities that account for the most incorrect pairs."""

from typing import cast

import polars as pl

from idr_platform.queries.evaluation.report_types import GroupError
from idr_platform.queries.evaluation.scores import count_unordered_pairs
from idr_platform.sources.label_files import REF

MAX_PARTS = 5
MAX_EXAMPLES = 3


def find_false_merges(
    labelled: pl.DataFrame, contingency_table: pl.DataFrame, count: int
) -> list[GroupError]:
    """Return the `count` profiles with the most false pairs, each with its largest entities."""
    return _find_worst_groups(
        labelled, contingency_table, count, group=("profile", "profile_id"), part=("entity_id", "entity_id")
    )


def find_splits(labelled: pl.DataFrame, contingency_table: pl.DataFrame, count: int) -> list[GroupError]:
    """Return the `count` entities with the most missed pairs, each with its largest profiles."""
    return _find_worst_groups(
        labelled, contingency_table, count, group=("entity_id", "entity_id"), part=("profile", "profile_id")
    )


def _find_worst_groups(
    labelled: pl.DataFrame,
    contingency_table: pl.DataFrame,
    count: int,
    *,
    group: tuple[str, str],
    part: tuple[str, str],
) -> list[GroupError]:
    """Return the `count` groups with the most record pairs that lie in different parts.

    `labelled` has the columns source, record_id, profile, profile_id and entity_id; `contingency_table` has
    profile, entity_id and records. `group` and `part` are each (column to group by, column to report).
    """
    records = pl.col("records")
    worst = (
        contingency_table.group_by(group[0])
        .agg(
            pairs=count_unordered_pairs(records.sum()) - count_unordered_pairs(records).sum(),
            part_count=pl.len(),
        )
        .filter(pl.col("pairs") > 0)
        .sort("pairs", group[0], descending=[True, False])
        .head(count)
    )
    members = labelled.join(worst, on=group[0], how="semi")
    errors = []
    for key, pairs, part_count in worst.rows():
        group_members = members.filter(pl.col(group[0]) == key)
        parts = (
            group_members.group_by(part=part[0])
            .agg(pl.col(part[1]).first(), records=pl.len(), examples=REF.sort().head(MAX_EXAMPLES))
            .sort("records", pl.col("examples").list.first(), descending=[True, False])
            .drop("part")
            .head(MAX_PARTS)
        )
        errors.append(
            {
                group[1]: group_members[group[1]][0],
                "pairs": pairs,
                "part_count": part_count,
                "parts": parts.to_dicts(),
            }
        )
    return cast(list[GroupError], errors)
