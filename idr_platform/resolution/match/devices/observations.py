"""Lists the network, user agent and time at which each cluster was observed."""

import ipaddress

import polars as pl

from idr_platform.core.factorisation import BoolArray, IntArray, build_mask
from idr_platform.core.normalise.placeholders import NULL_MARKERS
from idr_platform.core.normalise.series import apply_where, map_values
from idr_platform.settings.devices import Devices

# Most addresses need no parsing: IPv4 without leading zeros, whose last octet is not zero.
_NONZERO_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]\d?)"
_CANONICAL_IPV4_PATTERN = (
    rf"^{_NONZERO_OCTET}\.(?:0|{_NONZERO_OCTET})\.(?:0|{_NONZERO_OCTET})\.{_NONZERO_OCTET}$"
)


def parse_network(text: str) -> str | None:
    """Return the network that the devices of one home share: an IPv4 address or an IPv6 /64 prefix.

    Returns None for an invalid, loopback or link-local address, and for one that was truncated for privacy.
    """
    try:
        # Proxies append their own addresses to the client's.
        address = ipaddress.ip_address(text.partition(",")[0].strip())
    except ValueError:
        return None
    address = getattr(address, "ipv4_mapped", None) or address
    if address.is_loopback or address.is_link_local:
        return None
    if address.version == 4:
        return str(address) if int(address) & 0xFF else None
    return address.exploded[:19] if int(address) % 2**64 else None


def parse_networks(ips: pl.Series) -> pl.Series:
    """Return `parse_network` of each of `ips`, skipping the parser for canonical IPv4 addresses."""
    needs_parsing = (
        ~ips.str.contains(_CANONICAL_IPV4_PATTERN)
        | ips.str.starts_with("127.")
        | ips.str.starts_with("169.254.")
    )
    return apply_where(ips, needs_parsing, ips, lambda selected: map_values(selected, parse_network))


def list_observations(
    records: pl.DataFrame, owners: IntArray, cluster_labels: IntArray, is_anonymous: BoolArray
) -> pl.DataFrame:
    """Return user_agent, time, signature, cluster, is_known and network for current records with a network.

    `records` has the columns ip, user_agent, status, time and created. `owners` has, for each record, the
    signature whose cluster it belongs to. A record without a profile has the cluster -1.
    """
    # The extra last element, False, is for the label -1.
    is_known = build_mask(cluster_labels[~is_anonymous & (cluster_labels >= 0)], len(cluster_labels) + 1)
    record_clusters = cluster_labels[owners]
    rows = (
        records.select("ip", "user_agent", "status", time=pl.coalesce("time", "created"))
        .with_columns(signature=owners, cluster=record_clusters, is_known=is_known[record_clusters])
        .filter(pl.col("status").is_null(), pl.col("ip").is_not_null())
    )
    agent = pl.col("user_agent")
    return (
        rows.with_columns(
            network=parse_networks(rows["ip"]),
            user_agent=pl.when((agent != "-") & ~agent.str.to_lowercase().is_in(NULL_MARKERS)).then(agent),
        )
        .drop("ip", "status")
        .drop_nulls("network")
    )


def filter_low_cardinality_networks(observations: pl.DataFrame, settings: Devices) -> pl.DataFrame:
    """Return the dated `observations` of clusters on networks with a few known people and a few visitors.

    The counts must be from 1 to `max_people`, and from 1 to `max_visitors`.
    """
    # A record without a profile is never attached, but its signature still counts as a visitor.
    user = pl.when(pl.col("cluster") >= 0).then("cluster").otherwise(-1 - pl.col("signature").cast(pl.Int64))
    networks = (
        observations.select("network", "is_known", user=user)
        .unique()
        .group_by("network")
        .agg(person_count=pl.col("is_known").sum(), visitor_count=(~pl.col("is_known")).sum())
        .filter(
            pl.col("person_count").is_between(1, settings.max_people),
            pl.col("visitor_count").is_between(1, settings.max_visitors),
        )
    )
    return (
        observations.join(networks, on="network", how="semi")
        .filter(pl.col("cluster") >= 0)
        .drop_nulls("time")
    )
