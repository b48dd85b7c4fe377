"""Finds identifier values that too many people use: a store terminal, an office mailbox, a staff login."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from idr_platform.core.columns import group_id_columns
from idr_platform.core.factorisation import build_mask
from idr_platform.core.link_outcomes import RefusalReason
from idr_platform.core.normalise.agreement import compare_names, is_within_typo_distance
from idr_platform.resolution.guard.blocked_values import nullify_values
from idr_platform.resolution.link.observed import build_link_key_expression
from idr_platform.settings import Settings
from idr_platform.settings.rules import list_weak_types

SHARED_COLUMNS = {
    "type": pl.Categorical(),
    "key": pl.String(),
    "firm": pl.Boolean(),  # no additional record can bring the value under the limit, or link through it
}

type PartialName = tuple[str | None, str | None]  # given key and family key


def refuse_shared_values(
    links: pl.DataFrame, normalised: pl.DataFrame, known_shared: pl.DataFrame, settings: Settings
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return `links` with a `refusal` column, and all shared values as SHARED_COLUMNS.

    `links` has the columns signature, type, value and identifier. `known_shared` has SHARED_COLUMNS, and
    lists the values that are shared because of records outside `normalised`.
    """
    if not settings.guards.enabled:
        return links.with_columns(refusal=pl.lit(None, pl.Categorical)), known_shared.clear()
    over_limit = _find_identifiers_over_limit(links, normalised, settings)
    is_shared = build_mask(over_limit["identifier"].to_numpy(), links.height)
    link_key = build_link_key_expression(settings)
    if known_shared.height:
        known_links = links.select("identifier", "type", link_key).join(known_shared, on=["type", "key"])
        is_shared[known_links["identifier"].to_numpy()] = True
    is_refused = pl.Series(is_shared[links["identifier"].to_numpy()])
    links = links.with_columns(
        refusal=pl.when(is_refused).then(pl.lit(RefusalReason.SHARED_IDENTIFIER, pl.Categorical))
    )
    is_weak = pl.col("type").is_in(list_weak_types(settings.types))
    newly_shared = (
        links.filter(is_refused)
        .unique("identifier")
        .join(over_limit, on="identifier")
        .select("type", link_key, firm=pl.col("is_counted_without_names") & is_weak)
        .join(known_shared, on=["type", "key"], how="anti")
    )
    return links, pl.concat([known_shared, newly_shared])


def remove_shared_values(normalised: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    """Return `normalised` with its shared `id:TYPE` values set to null, since they identify no person.

    `links` has the columns signature, type, value and refusal.
    """
    shared_links = links.filter(pl.col("refusal") == RefusalReason.SHARED_IDENTIFIER)
    for name, columns in group_id_columns(normalised.columns).items():
        rows = shared_links.filter(pl.col("type") == name)
        for column in columns if rows.height else ():
            is_in_column = rows["value"] == normalised[column].gather(rows["signature"])
            normalised = nullify_values(normalised, column, rows["signature"].filter(is_in_column))
    return normalised


def _find_identifiers_over_limit(
    links: pl.DataFrame, normalised: pl.DataFrame, settings: Settings
) -> pl.DataFrame:
    """Return identifier and is_counted_without_names for each identifier that too many people use."""
    guards = settings.guards
    links = links.select("signature", "type", "identifier")
    identifiers = links["identifier"].to_numpy()
    max_values_per_signature = max(map(len, group_id_columns(normalised.columns).values()), default=1)
    lowest_limit = min(guards.max_people, guards.max_login_contacts)
    may_exceed_limit = np.bincount(identifiers) * max_values_per_signature > lowest_limit
    candidate_links = links.filter(may_exceed_limit[identifiers])
    is_involved = build_mask(candidate_links["signature"].to_numpy(), normalised.height)
    login_types = [name for name, rule in settings.types.items() if rule.strength == "login"]
    co_occurring_links = links.filter(
        pl.Series(is_involved[links["signature"].to_numpy()]),
        pl.col("type").is_in([*login_types, "email", "phone"]),
    ).rename({"type": "other_type", "identifier": "other_identifier"})
    names = (
        normalised.select("signature", "given_key", "family_key")
        .filter(is_involved)
        .filter(pl.col("given_key").is_not_null() | pl.col("family_key").is_not_null())
    )

    is_login = pl.col("other_type").is_in(login_types)
    identified = pl.concat([co_occurring_links.filter(is_login)["signature"], names["signature"]])
    contact_type = pl.when(pl.col("type") == "email").then(pl.lit("phone")).otherwise(pl.lit("email"))
    is_unidentified_contact = (pl.col("other_type") == contact_type) & ~pl.col("signature").is_in(
        identified.implode()
    )
    is_login_contact = pl.col("type").is_in(login_types) & ~is_login
    limit = pl.when(is_login_contact).then(guards.max_login_contacts).otherwise(guards.max_people)
    over_limit_by_identifiers = (
        candidate_links.join(co_occurring_links, on="signature")
        .filter(is_login | is_unidentified_contact | is_login_contact)
        .group_by("identifier", "other_type")
        .agg(exceeds_limit=pl.col("other_identifier").n_unique() > limit.first())
        .filter("exceeds_limit")["identifier"]
        .unique()
    )
    names_by_identifier = (
        candidate_links.filter(~pl.col("identifier").is_in(over_limit_by_identifiers.implode()))
        .join(names, on="signature")
        .unique(["identifier", "given_key", "family_key"])
        .filter(pl.len().over("identifier") > guards.max_people)
        .group_by("identifier")
        .agg("given_key", "family_key")
    )
    over_limit_by_names = [
        identifier
        for identifier, given_keys, family_keys in names_by_identifier.iter_rows()
        if has_more_people(zip(given_keys, family_keys, strict=True), guards.max_people)
    ]
    over_limit = pl.concat([over_limit_by_identifiers, pl.Series(over_limit_by_names, dtype=pl.UInt32)])
    return pl.DataFrame(
        {
            "identifier": over_limit,
            "is_counted_without_names": np.arange(len(over_limit)) < len(over_limit_by_identifiers),
        }
    )


def has_more_people(names: Iterable[PartialName], limit: int) -> bool:
    """Return whether more than `limit` of `names` differ from each other. Variants of one name count once."""
    distinct_names: list[PartialName] = []
    # Complete names come first, so that an initial or a lone surname cannot absorb several people.
    for name in sorted(names, key=lambda name: (None in name, len(name[0] or "") < 2, str(name))):
        if all(_are_different_people(name, other) for other in distinct_names):
            distinct_names.append(name)
            if len(distinct_names) > limit:
                return True
    return False


def _are_different_people(left: PartialName, right: PartialName) -> bool:
    (left_given, left_family), (right_given, right_family) = left, right
    if left_given and right_given and compare_names(*left, *right) == "differ":
        return True
    if not left_family or not right_family or left_family in right or right_family in left:
        return False
    return not is_within_typo_distance(left_family, right_family)
