"""Selects the expired events that must be retained because a consent, a decision or a profile needs them."""

from enum import IntEnum

import polars as pl

from idr_platform.core.consent import ConsentState
from idr_platform.core.link_outcomes import RefusalReason
from idr_platform.core.properties import list_property_columns
from idr_platform.pipeline.plan import Plan
from idr_platform.resolution.link.observed import build_link_key_expression
from idr_platform.settings import Settings
from idr_platform.settings.rules import list_weak_types
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS
from idr_platform.store.journal.opt_outs import read_opt_outs
from idr_platform.store.row_selection import build_record_key_frame, is_in_series
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table
from idr_platform.sync.consent.event_history import find_state_changes
from idr_platform.sync.consent.suppression import Suppression

DETAIL_COLUMNS = ("event", "amount", "refund", "currency", "ip", "user_agent")


class RetentionLevel(IntEnum):
    """Which expired events a component retains. Each level includes the previous ones."""

    REFERENCED = 0  # those that a decision or a consent needs
    LINKING = 1  # the newest of each signature that has several identifiers
    OLDEST_AND_NEWEST = 2  # of each signature
    ALL = 3  # with their DETAIL_COLUMNS and properties


def rank_exemptions(expired: pl.DataFrame, base: Snapshot, plan: Plan) -> pl.DataFrame:
    """Add the column level to the stored records `expired`: the lowest RetentionLevel that retains each."""
    links = (
        base.scan_table(Table.LINKS)
        .filter(is_in_series("signature", expired["signature"].unique()))
        .collect()
    )
    group = ("signature", "profile_id")
    age_rank = pl.int_range(pl.len()).over(group)
    ranked = expired.sort(pl.coalesce("time", "created"), "record_id").with_columns(
        is_oldest=age_rank == 0, is_newest=age_rank == pl.len().over(group) - 1
    )
    linking_signatures = links["signature"].filter(links["signature"].is_duplicated())
    referenced = _find_referenced_records(expired, ranked.filter("is_newest"), links, base, plan)
    level = (
        pl.when("is_referenced")
        .then(RetentionLevel.REFERENCED.value)
        .when(pl.col("is_newest") & is_in_series("signature", linking_signatures))
        .then(RetentionLevel.LINKING.value)
        .when(pl.col("is_oldest") | pl.col("is_newest"))
        .then(RetentionLevel.OLDEST_AND_NEWEST.value)
        .otherwise(RetentionLevel.ALL.value)
    )
    # All versions of a record share a level. Otherwise a replaced version would become current again.
    return ranked.join(referenced.with_columns(is_referenced=True), on=RECORD_KEY_COLUMNS, how="left").select(
        *expired.columns, level=level.min().over(RECORD_KEY_COLUMNS)
    )


def select_retained_records(ranked: pl.DataFrame, escalated_components: pl.Series) -> pl.DataFrame:
    """Return the stored records to retain from `ranked`, a result of `rank_exemptions`.

    A component's RetentionLevel is the number of times that `escalated_components` lists it. Below the
    highest level, DETAIL_COLUMNS and properties are nulled.
    """
    levels = escalated_components.alias("component").value_counts(name="component_level")
    component_level = pl.col("component_level").fill_null(RetentionLevel.REFERENCED.value)
    detail_columns = [*DETAIL_COLUMNS, *list_property_columns(ranked.columns)]
    details = (pl.when(component_level >= RetentionLevel.ALL.value).then(name) for name in detail_columns)
    return (
        ranked.join(levels, on="component", how="left")
        .filter(pl.col("level") <= component_level)
        .with_columns(details)
        .drop("level", "component_level")
    )


def find_supporting_components(moved_records: pl.DataFrame, base: Snapshot, settings: Settings) -> pl.Series:
    """Return the components of `moved_records` (source, record_id) and those with their shared values."""
    records = base.scan_table(Table.RECORDS).join(moved_records.lazy(), on=RECORD_KEY_COLUMNS, how="semi")
    components = records.select("component").collect()["component"]
    shared_links = (
        base.scan_table(Table.LINKS)
        .filter(pl.col("refusal") == RefusalReason.SHARED_IDENTIFIER)
        .select("component", "type", build_link_key_expression(settings))
    )
    own_links = shared_links.filter(is_in_series("component", components))
    neighbours = shared_links.join(own_links, on=["type", "key"], how="semi").select("component").collect()
    return pl.concat([components, neighbours["component"]]).unique()


def _find_referenced_records(
    expired: pl.DataFrame, newest: pl.DataFrame, links: pl.DataFrame, base: Snapshot, plan: Plan
) -> pl.DataFrame:
    """Return the source and record_id of the records that a decision or a consent needs.

    That includes one record of `newest` for each withdrawn identifier in `links` and each profile, through
    which the withdrawal reaches that profile.
    """
    consents, opt_outs = base.scan_table(Table.CONSENTS).collect(), read_opt_outs(base.directory)
    withdrawals = consents.filter(state=ConsentState.WITHDRAWN.value)
    withdrawn = pl.concat(rows.select("type", "value") for rows in (withdrawals, opt_outs))
    suppression = Suppression(pl.Series(dtype=pl.String), withdrawn)
    is_withdrawn = pl.any_horizontal(
        False,
        *(
            (pl.col("type") == type_) & suppression.is_address_suppressed(type_, pl.col("value"))
            for type_ in withdrawn["type"].unique()
        ),
    )
    # A grant for a cookie permits no message. It matters only if it cancels a withdrawal.
    consent_events = consents.filter(
        ~pl.col("type").is_in(list_weak_types(plan.settings.types)) | is_withdrawn
    )
    members = newest.join(links.filter(is_withdrawn), on="signature", maintain_order="left").filter(
        pl.struct("profile_id", "type", "value").is_last_distinct()
    )
    # Without the event that first stated a consent, its unchanged repeats would look like a new grant.
    state_changes = find_state_changes(consents.filter(is_withdrawn), expired)
    frames = (
        state_changes,
        consent_events,
        opt_outs,
        members,
        build_record_key_frame(plan.decisions.paired_records),
    )
    return pl.concat(rows.select(RECORD_KEY_COLUMNS) for rows in frames).unique()
