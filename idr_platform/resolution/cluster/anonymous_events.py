"""Assigns each anonymous event to the person who was using its device, or to no profile."""

from datetime import timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from idr_platform.core.columns import group_id_columns
from idr_platform.core.factorisation import BoolArray, IntArray, build_mask, has_multiple_values
from idr_platform.core.link_outcomes import RefusalReason, UnplacedReason
from idr_platform.settings import Settings
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS

PERSONAL_KEYS = ("given_key", "family_key", "organisation_key", "birth_key", "address_key")

SESSION_TIMEOUT = timedelta(minutes=30)


class AnonymousAssignment(NamedTuple):
    # The cluster label of each signature; -1 if its records have no profile or are assigned individually.
    groups: IntArray
    # Columns signature and reason: the signatures whose records have no profile.
    reasons: pl.DataFrame
    # Columns row (an index of `records`) and owner (a signature): the events that are assigned individually.
    events: pl.DataFrame


def has_personal_attributes(normalised: pl.DataFrame) -> BoolArray:
    """Return whether each signature has a value in any of the PERSONAL_KEYS columns."""
    return normalised.select(pl.any_horizontal(pl.col(PERSONAL_KEYS).is_not_null())).to_series().to_numpy()


def is_standalone(normalised: pl.DataFrame, settings: Settings) -> BoolArray:
    """Return whether each signature's records must be resolved individually, although their values are equal.

    This holds for customer rows (column is_user), and for events that have PERSONAL_KEYS but no strong
    identifier. Two rows that contain only "John Smith" are not necessarily one person.
    """
    strong_id_checks = [
        pl.col(columns).is_not_null()
        for name, columns in group_id_columns(normalised.columns).items()
        if settings.types[name].strength != "weak" and settings.types[name].enabled
    ]
    has_attributes = pl.any_horizontal(pl.col(PERSONAL_KEYS).is_not_null())
    has_strong_id = pl.any_horizontal(strong_id_checks) if strong_id_checks else pl.lit(False)
    return normalised.select(pl.col("is_user") | (has_attributes & ~has_strong_id)).to_series().to_numpy()


def find_anonymous_signatures(
    normalised: pl.DataFrame, edges: pl.DataFrame, decided_signatures: IntArray, settings: Settings
) -> BoolArray:
    """Return a mask of the event signatures that identify no person and occur in no operator decision.

    A signature identifies a person if it has a strong edge, or personal attributes and any edge. `edges` has
    the columns signature and type. `normalised` has PERSONAL_KEYS and is_alone, the result of
    `is_standalone`.
    """
    signature_count = normalised.height
    strong_types = [name for name, rule in settings.types.items() if rule.strength != "weak"]
    strong_signatures = edges["signature"].filter(edges["type"].is_in(strong_types)).to_numpy()
    has_edge = build_mask(edges["signature"].to_numpy(), signature_count)
    is_identified = (
        build_mask(strong_signatures, signature_count)
        | build_mask(decided_signatures, signature_count)
        | (has_personal_attributes(normalised) & has_edge)
    )
    return ~(is_identified | normalised["is_alone"].to_numpy())


def assign_anonymous_events(
    records: pl.DataFrame,
    normalised: pl.DataFrame,
    links: pl.DataFrame,
    edges: pl.DataFrame,
    cluster_labels: IntArray,
    is_anonymous: BoolArray,
    settings: Settings,
) -> AnonymousAssignment:
    """Assign anonymous signatures to a cluster, to no profile, or event by event on a multi-user device.

    `cluster_labels` and `is_anonymous` are indexed by signature. `links` has the columns signature and
    refusal, including blocked values. `edges` has signature, type, value and join_key.
    """
    signature_count = len(cluster_labels)
    is_current = normalised["records"].to_numpy() > 0
    edge_signatures, join_keys = edges["signature"].to_numpy(), edges["join_key"].to_numpy()
    refused_links = links.select("signature", "refusal").drop_nulls()
    shared_links = refused_links.filter(pl.col("refusal") == RefusalReason.SHARED_IDENTIFIER)
    has_shared_value = build_mask(shared_links["signature"].to_numpy(), signature_count)
    is_in_person_cluster = build_mask(cluster_labels[~is_anonymous & is_current], signature_count)[
        cluster_labels
    ]
    has_edge = build_mask(edge_signatures, signature_count)
    is_unassigned = is_anonymous & is_current & (~has_edge | (has_shared_value & ~is_in_person_cluster))

    is_sign_in_edge = ~is_anonymous[edge_signatures]
    key_count = int(join_keys.max(initial=0)) + 1
    sign_in_keys = join_keys[is_sign_in_edge]
    is_multi_user_key = has_multiple_values(
        sign_in_keys, cluster_labels[edge_signatures[is_sign_in_edge]], key_count
    )
    devices = _find_multi_user_devices(
        edges, is_anonymous, build_mask(sign_in_keys, key_count), is_multi_user_key, settings
    )
    is_on_multi_user_device = build_mask(devices["signature"].to_numpy(), signature_count)
    if settings.guards.anonymous == "nobody":
        is_unassigned |= is_on_multi_user_device
        has_shared_value |= is_on_multi_user_device
        devices = devices.clear()
    sign_ins = edges.filter(is_sign_in_edge & is_multi_user_key[join_keys]).select("signature", "join_key")

    has_refused_link = build_mask(refused_links["signature"].to_numpy(), signature_count)
    return AnonymousAssignment(
        groups=np.where(is_unassigned | is_on_multi_user_device | ~is_current, -1, cluster_labels),
        reasons=_list_unplaced_reasons(np.flatnonzero(is_unassigned), has_shared_value, has_refused_link),
        events=_assign_events_by_sign_in(records, devices, sign_ins, signature_count, settings),
    )


def _list_unplaced_reasons(
    signatures: IntArray, has_shared_value: BoolArray, has_refused_link: BoolArray
) -> pl.DataFrame:
    """Return the columns signature and reason for `signatures`. The masks are indexed by signature."""
    reasons = pl.Series(
        [UnplacedReason.SHARED_IDENTIFIER, UnplacedReason.BLOCKED_VALUE, UnplacedReason.NO_IDENTIFIER],
        dtype=pl.Categorical,
    )
    reason_indices = np.select([has_shared_value[signatures], has_refused_link[signatures]], [0, 1], 2)
    return pl.DataFrame({"signature": signatures.astype(np.uint32), "reason": reasons.gather(reason_indices)})


def _find_multi_user_devices(
    edges: pl.DataFrame,
    is_anonymous: BoolArray,
    has_sign_in: BoolArray,
    is_multi_user_key: BoolArray,
    settings: Settings,
) -> pl.DataFrame:
    """Return signature and join_key for the anonymous signatures whose deciding join key has several users.

    The deciding key is the signature's highest-priority key with a sign-in, else the best deciding key among
    the signatures that share a key with it. `has_sign_in` and `is_multi_user_key` are indexed by join key.
    """
    edge_signatures, join_keys = edges["signature"].to_numpy(), edges["join_key"].to_numpy()
    signature_count, key_count = len(is_anonymous), len(has_sign_in)
    has_multi_user_key = build_mask(
        edge_signatures[is_anonymous[edge_signatures] & is_multi_user_key[join_keys]], signature_count
    )
    is_adjacent_key = build_mask(join_keys[has_multi_user_key[edge_signatures]], key_count)
    is_affected = build_mask(edge_signatures[is_adjacent_key[join_keys]], signature_count) & is_anonymous
    type_ranks = {name: rank for rank, name in enumerate(settings.types)}
    affected_edges = edges.filter(is_affected[edge_signatures]).with_columns(
        rank=pl.col("type").replace_strict(type_ranks, return_dtype=pl.Int32)
    )

    def select_best_edges(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.sort("rank", "value").filter(pl.col("signature").is_first_distinct())

    direct = select_best_edges(
        affected_edges.filter(has_sign_in[affected_edges["join_key"].to_numpy()])
    ).select("signature", "rank", "value", deciding_key="join_key")
    signature_keys = affected_edges.select("signature", "join_key")
    neighbour_keys = signature_keys.join(direct, on="signature").drop("signature").unique()
    indirect = select_best_edges(
        signature_keys.join(direct, on="signature", how="anti").join(neighbour_keys, on="join_key")
    )
    devices = pl.concat(rows.select("signature", join_key="deciding_key") for rows in (direct, indirect))
    return devices.filter(is_multi_user_key[devices["join_key"].to_numpy()])


def _assign_events_by_sign_in(
    records: pl.DataFrame,
    devices: pl.DataFrame,
    sign_ins: pl.DataFrame,
    signature_count: int,
    settings: Settings,
) -> pl.DataFrame:
    """Return row and owner for each current record of `devices`, by the policy `guards.anonymous`.

    `devices` and `sign_ins` have the columns signature and join_key. The owner is a signature of `sign_ins`.
    """
    if devices.is_empty():
        return pl.DataFrame(schema={"row": pl.UInt32, "owner": pl.UInt32})
    is_involved = build_mask(
        pl.concat([devices["signature"], sign_ins["signature"]]).to_numpy(), signature_count
    )
    rows = (
        records.select("signature", "time", "status", *RECORD_KEY_COLUMNS)
        .with_row_index("row")
        .filter(is_involved[records["signature"].to_numpy()])
        .filter(pl.col("status").is_null())
    )
    sign_in_events = (
        rows.join(sign_ins, on="signature")
        .sort("time", *RECORD_KEY_COLUMNS, nulls_last=True)
        .select("join_key", "time", owner="signature")
    )
    if settings.guards.anonymous == "last":
        sign_in_events = pl.concat([sign_in_events.drop_nulls("time").reverse(), sign_in_events])
    default_owners = sign_in_events.filter(pl.col("join_key").is_first_distinct()).select(
        "join_key", default_owner="owner"
    )
    events = (
        rows.select("row", "signature", "time")
        .join(devices, on="signature")
        .join(default_owners, on="join_key")
    )
    if settings.guards.anonymous != "signed_in":
        return events.select("row", owner="default_owner")
    dated_sign_ins = sign_in_events.drop_nulls("time").with_columns(sign_in_time="time")
    next_sign_ins = dated_sign_ins.select("join_key", "time", next_owner="owner")
    # The pages that lead up to a sign-in are that person's, unless an earlier session is still open.
    is_session_open = (pl.col("time") - pl.col("sign_in_time") <= SESSION_TIMEOUT).fill_null(False)
    dated_events = (
        events.drop_nulls("time")
        .sort("time")
        .join_asof(dated_sign_ins, on="time", by="join_key", check_sortedness=False)
        .join_asof(
            next_sign_ins,
            on="time",
            by="join_key",
            strategy="forward",
            tolerance=SESSION_TIMEOUT,
            check_sortedness=False,
        )
        .with_columns(owner=pl.coalesce(pl.when(~is_session_open).then("next_owner"), "owner"))
    )
    all_events = pl.concat([dated_events, events.filter(pl.col("time").is_null())], how="diagonal")
    return all_events.select("row", owner=pl.coalesce("owner", "default_owner"))
