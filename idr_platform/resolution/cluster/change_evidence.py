"""Finds the evidence for each merge and split: an identifier type and a record, never a personal value.

The private functions take `members`, which has one record per signature and changed profile (source,
record_id, signature, former_id, profile_id). They return causes: CHANGE_KEY, source, record_id, type,
evidence.
"""

import polars as pl

from idr_platform.core.link_outcomes import MatchStatus
from idr_platform.core.profile_lifecycle import ChangeEvidence, ProfileChange
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS

CHANGE_KEY = ["profile_id", "other_profile_id", "change"]


def explain_changes(
    changes: pl.DataFrame,
    records: pl.DataFrame,
    *,
    links: pl.DataFrame,
    conflicts: pl.DataFrame,
    probabilistic_matches: pl.DataFrame,
    must_link: list[tuple[int, int]],
) -> pl.DataFrame:
    """Return `changes`, from `list_changes`, with the evidence, type and record that caused each one.

    `records` has the columns source, record_id, signature, former_id and profile_id. `links` has signature,
    type, value, identifier and refusal; `conflicts` has link, other and reason; `probabilistic_matches` has
    left, right and status. `must_link` lists the pairs of signatures that an operator merged.
    """
    moves = changes.filter(pl.col("change").is_in([ProfileChange.MERGED.value, ProfileChange.SPLIT.value]))
    if moves.is_empty():
        return changes
    changed_ids = pl.concat([moves["profile_id"], moves["other_profile_id"]])
    members = (
        records.select(*RECORD_KEY_COLUMNS, "signature", "former_id", "profile_id")
        .filter(pl.col("profile_id").is_in(changed_ids.implode()))
        .sort("former_id", *RECORD_KEY_COLUMNS, nulls_last=True)
        .filter(pl.struct("signature", "profile_id").is_first_distinct())
    )
    decided_pairs = pl.DataFrame(must_link, dict.fromkeys(["left", "right"], pl.UInt32), orient="row")
    linked_pairs = probabilistic_matches.filter(pl.col("status") == MatchStatus.LINKED)
    causes = pl.concat(
        [
            _explain_merges_by_pairs(members, decided_pairs, ChangeEvidence.DECISION),
            _explain_merges_by_links(members, links),
            _explain_merges_by_pairs(members, linked_pairs, ChangeEvidence.PROBABILISTIC_LINK),
            _explain_splits_by_refusals(members, links, conflicts),
        ],
        how="diagonal",
    ).filter(pl.struct(CHANGE_KEY).is_first_distinct())
    return (
        changes.join(causes, on=CHANGE_KEY, how="left", suffix="_cause", maintain_order="left")
        .with_columns(
            pl.coalesce(f"{name}_cause", name).alias(name)
            for name in [*RECORD_KEY_COLUMNS, "evidence", "type"]
        )
        .select(changes.columns)
    )


def _select_merge_causes(connections: pl.DataFrame, evidence: ChangeEvidence) -> pl.DataFrame:
    """Return a cause for each of `connections` that joins two former profiles.

    A connection is a row of `members` with the columns type and merged_id, the former id at its other end.
    """
    return connections.filter(pl.col("merged_id").ne_missing(pl.col("former_id"))).select(
        *RECORD_KEY_COLUMNS,
        "type",
        profile_id="merged_id",
        other_profile_id="profile_id",
        change=pl.lit(ProfileChange.MERGED),
        evidence=pl.lit(evidence, pl.Categorical),
    )


def _explain_merges_by_links(members: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    admitted_links = links.filter(pl.col("refusal").is_null()).select("signature", "type", "identifier")
    member_links = (
        members.join(admitted_links, on="signature")
        .sort("former_id", *RECORD_KEY_COLUMNS, "type")
        .filter(pl.struct("profile_id", "identifier", "former_id").is_first_distinct())
    )
    # Of two members with different former ids, at least one differs from any given former id.
    # Joining all pairs would be quadratic.
    representatives = member_links.filter(pl.int_range(pl.len()).over("profile_id", "identifier") < 2)
    connections = (
        member_links.select("profile_id", "identifier", merged_id="former_id")
        .join(representatives, on=["profile_id", "identifier"])
        .sort(pl.col("former_id").is_not_null(), *RECORD_KEY_COLUMNS, "type")
    )
    return _select_merge_causes(connections, ChangeEvidence.DETERMINISTIC_LINK)


def _explain_merges_by_pairs(
    members: pl.DataFrame, pairs: pl.DataFrame, evidence: ChangeEvidence
) -> pl.DataFrame:
    directed_pairs = pl.concat(
        [pairs.select(signature="left", other="right"), pairs.select(signature="right", other="left")]
    )
    connections = (
        members.select("signature", "profile_id", merged_id="former_id")
        .join(directed_pairs, on="signature")
        .join(members, left_on=["other", "profile_id"], right_on=["signature", "profile_id"])
        .sort(RECORD_KEY_COLUMNS)
        .with_columns(type=pl.lit(None, pl.Categorical))
    )
    return _select_merge_causes(connections, evidence)


def _explain_splits_by_refusals(
    members: pl.DataFrame, links: pl.DataFrame, conflicts: pl.DataFrame
) -> pl.DataFrame:
    conflict_links = links.select("signature", "type")[conflicts["link"]].hstack(
        conflicts.select("reason", "other")
    )
    # A refused value explains a split only if both resulting profiles have it.
    refused_values = members.join(links.drop_nulls("refusal"), on="signature").filter(
        pl.col("profile_id").n_unique().over("former_id", "type", "value") > 1
    )
    refusals = pl.concat(
        [
            conflict_links.select("signature", "type", "reason"),
            conflict_links.select(pl.col("other").alias("signature"), "type", "reason"),
            refused_values.select("signature", "type", reason="refusal"),
        ]
    )
    return (
        members.join(refusals, on="signature")
        .sort(*RECORD_KEY_COLUMNS, "reason", "type")
        .select(
            *RECORD_KEY_COLUMNS,
            "type",
            "profile_id",
            other_profile_id="former_id",
            change=pl.lit(ProfileChange.SPLIT),
            evidence="reason",
        )
    )
