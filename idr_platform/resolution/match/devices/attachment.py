"""Attaches each anonymous visitor to the known person who it most probably is.

A *visitor* is a cluster of anonymous events. Its candidates are the known people who used one of its
low-cardinality networks at about the same time. They compete with each other and with an unknown person.
"""

from datetime import timedelta

import numpy as np
import polars as pl

from idr_platform.core.factorisation import BoolArray, IntArray
from idr_platform.core.link_outcomes import MatchStatus
from idr_platform.resolution.match.devices.observations import (
    filter_low_cardinality_networks,
    list_observations,
)
from idr_platform.resolution.match.devices.scoring import (
    COMPETITION_WEIGHT,
    NETWORK_WEIGHT,
    TIMING_WEIGHT,
    USER_AGENT_WEIGHT,
    compute_user_agent_frequencies,
    score_co_occurrences,
)
from idr_platform.resolution.match.pairs import PRIOR_WEIGHT, WEIGHT_PREFIX
from idr_platform.settings.devices import Devices


def attach_devices(
    records: pl.DataFrame,
    assigned_events: pl.DataFrame,
    cluster_labels: IntArray,
    is_anonymous: BoolArray,
    ages: IntArray,
    probabilistic_matches: pl.DataFrame,
    settings: Devices,
) -> tuple[IntArray, pl.DataFrame]:
    """Return the cluster labels with visitors attached, and `probabilistic_matches` plus one link for each.

    `records` must be all stored records, with signature, ip, user_agent, time, created and status.
    `assigned_events` has the columns row and owner. The arrays are indexed by signature. A visitor joins at
    most one person and is no evidence for another visitor, so two known people are never merged.
    """
    owners = records["signature"].to_numpy().copy()
    owners[assigned_events["row"].to_numpy()] = assigned_events["owner"].to_numpy()
    observations = list_observations(records, owners, cluster_labels, is_anonymous)
    eligible = filter_low_cardinality_networks(observations, settings)
    if eligible.is_empty():
        return cluster_labels, probabilistic_matches
    known = eligible.filter("is_known")
    agent_frequencies = compute_user_agent_frequencies(observations)
    window = timedelta(days=settings.window_days)
    scored = score_co_occurrences(
        candidates=_find_co_occurrences(
            eligible.filter(~pl.col("is_known")), known, agent_frequencies, window
        ),
        housemates=_find_co_occurrences(known, known, agent_frequencies, window),
        person_count=observations.filter("is_known")["cluster"].n_unique(),
    )
    is_unambiguous = pl.col("has_same_agent") & (pl.col("has_same_agent").sum().over("cluster") == 1)
    attachments = scored.filter(is_unambiguous, pl.col("probability") >= settings.threshold)

    new_labels = np.append(np.arange(len(cluster_labels)), -1)  # the last element is for the label -1
    new_labels[attachments["cluster"].to_numpy()] = attachments["person"].to_numpy()
    links = _add_oldest_signatures(attachments, eligible, ages).select(
        "left",
        "right",
        "probability",
        pl.col(PRIOR_WEIGHT, NETWORK_WEIGHT, USER_AGENT_WEIGHT, TIMING_WEIGHT, COMPETITION_WEIGHT).cast(
            pl.Float32
        ),
        status=pl.lit(MatchStatus.LINKED, pl.Categorical),
    )
    all_matches = pl.concat([probabilistic_matches, links], how="diagonal")
    return new_labels[cluster_labels], all_matches.with_columns(pl.col(f"^{WEIGHT_PREFIX}.*$").fill_null(0))


def _find_co_occurrences(
    visits: pl.DataFrame, known: pl.DataFrame, agent_frequencies: pl.DataFrame, window: timedelta
) -> pl.DataFrame:
    """Return one row per cluster of `visits` and other person of `known` on one network within `window`.

    Both frames are observations. The result has cluster, person, gap, agent_frequency, network_count and
    has_same_agent. If a pair ever had the same user agent on a network, only those visits describe it.
    """
    known = known.select("network", "user_agent", person="cluster", known_time="time").sort("known_time")

    def join_nearest_visits(*columns: str) -> pl.DataFrame:
        return (
            visits.join(known.select(*columns, "person").unique(), on=columns)
            .filter(pl.col("cluster") != pl.col("person"))
            .sort("time")
            .join_asof(
                known.select(*columns, "person", "known_time"),
                left_on="time",
                right_on="known_time",
                by=[*columns, "person"],
                strategy="nearest",
                check_sortedness=False,
            )
            .with_columns(gap=(pl.col("time") - pl.col("known_time")).abs())
            .filter(pl.col("gap") <= window)
            .join(agent_frequencies, on="user_agent", how="left")
            .group_by("cluster", "person")
            .agg(pl.col("gap", "agent_frequency").min(), network_count=pl.col("network").n_unique())
            .with_columns(has_same_agent="user_agent" in columns)
        )

    same_agent = join_nearest_visits("network", "user_agent")
    return pl.concat(
        [same_agent, join_nearest_visits("network").join(same_agent, on=["cluster", "person"], how="anti")]
    )


def _add_oldest_signatures(
    attachments: pl.DataFrame, observations: pl.DataFrame, ages: IntArray
) -> pl.DataFrame:
    """Return `attachments` with the oldest observed signature of cluster in left, and of person in right."""
    oldest = (
        observations.with_columns(age=ages[observations["signature"].to_numpy()])
        .group_by("cluster")
        .agg(pl.col("signature").sort_by("age").first())
    )
    return (
        attachments.join(oldest.select("cluster", left="signature"), on="cluster")
        .join(oldest.select(person="cluster", right="signature"), on="person")
        .sort("left")
    )
