"""The stages that assign profile ids and build golden records."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from idr_platform.core.concurrency import run_concurrently
from idr_platform.core.factorisation import IntArray, to_nullable_series
from idr_platform.pipeline.plan import Plan
from idr_platform.pipeline.stage_reports import StageResult
from idr_platform.pipeline.stages.deterministic import GuardResult, NormaliseResult
from idr_platform.pipeline.stages.matching import MatchResult
from idr_platform.pipeline.stages.scope import Scope
from idr_platform.resolution.cluster.id_adoption import inherit_ids, list_adoptable_ids
from idr_platform.resolution.cluster.profile_ids import (
    ANCHOR_KEY,
    ID_COLUMNS,
    TOMBSTONE_COLUMNS,
    assign_ids,
    number_profiles,
)
from idr_platform.resolution.golden.record import build_golden_records
from idr_platform.resolution.golden.revenue import compute_revenue
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS
from idr_platform.store.row_selection import is_in_series, read_table
from idr_platform.store.tables import Table


@dataclass(frozen=True)
class KeyringResult(StageResult):
    """The profiles of a scope, and the profile of each record."""

    records: pl.DataFrame  # with profile (an index into `profiles`), profile_id and former_id
    members: pl.DataFrame  # the signatures that have a profile, with profile and profile_id
    profiles: pl.DataFrame  # see the ProfileIds schema
    oldest_signatures: IntArray  # one signature of each profile
    previous_ids: pl.DataFrame  # the scope's live ids before the run: ID_COLUMNS
    tombstones: pl.DataFrame  # TOMBSTONE_COLUMNS
    salt: int
    next_serial: int
    known_ids: pl.Series  # the stored ids, live or tombstoned, that this scope is responsible for

    @property
    def table(self) -> pl.DataFrame:
        """The source, record_id and profile_id of each current record."""
        rows = self.records.select(*RECORD_KEY_COLUMNS, "profile_id")
        return rows.filter(self.records["status"].is_null()) if self.records["status"].count() else rows


@dataclass(frozen=True)
class GoldenResult(StageResult):
    """The golden tables of a scope. Each frame has a `profile` column besides those of its schema."""

    record: pl.DataFrame
    origins: pl.DataFrame
    conflicts: pl.DataFrame
    origin_signatures: Mapping[str, IntArray]  # by field: the signature that supplied each profile's value
    revenue: pl.DataFrame

    @property
    def table(self) -> pl.DataFrame:
        """The golden records, with the columns of the GoldenRecord schema."""
        return self.record.drop("profile")


def build_keyring(
    plan: Plan, scope: Scope, normalised: NormaliseResult, guarded: GuardResult, matched: MatchResult
) -> KeyringResult:
    """Give each cluster a stable profile id. An id that loses a merge gets a tombstone."""
    signatures, partition = normalised.signatures, scope.partition
    ages = signatures["age"].to_numpy()
    signature_profiles, oldest_signatures = number_profiles(matched.groups, ages, guarded.anonymous)
    members = signatures.with_columns(profile=to_nullable_series(signature_profiles))
    records = inherit_ids(normalised.records, signatures, plan.settings)
    records = _add_profile_index(records, signature_profiles, guarded.assignment.events)

    first_serial = plan.state.next_serial + (partition.first_number if partition else 0)
    anchor_records = records.select(*RECORD_KEY_COLUMNS, "profile_id")[
        signatures["first_row"][oldest_signatures]
    ]
    new_id_candidates = anchor_records.select(
        serial=pl.Series(ages[oldest_signatures].astype(np.int64) + first_serial),
        published=pl.lit(plan.snapshot_number, pl.Int64),
        born=signatures["first_seen"][oldest_signatures],
        anchor_source="source",
        anchor_record_id="record_id",
        is_new=pl.col("profile_id").is_null(),
    ).with_row_index("profile")

    is_in_scope = (
        is_in_series("profile_id", records["profile_id"].unique()) if partition else scope.affected.predicate
    )
    previous_ids = read_table(plan.base, Table.PROFILES, ID_COLUMNS, is_in_scope)
    tombstones = read_table(plan.base, Table.TOMBSTONES, TOMBSTONE_COLUMNS)
    adoptable_ids = _exclude_issued_ids(
        plan, list_adoptable_ids(members, records, first_serial, plan.snapshot_number), tombstones
    )
    if partition and tombstones.height:
        tombstones = tombstones.join(records, left_on=ANCHOR_KEY, right_on=RECORD_KEY_COLUMNS, how="semi")
    known_ids = pl.concat([previous_ids["profile_id"], tombstones["profile_id"]])
    salt = partition.salt if partition else get_or_create_salt(plan)
    profiles, tombstones = assign_ids(
        records,
        new_id_candidates,
        previous_profiles=previous_ids,
        tombstones=tombstones,
        adoptable_ids=adoptable_ids,
        salt=salt,
    )

    profile_ids = profiles["profile_id"].rechunk()
    record_profile_ids, members = run_concurrently(
        records.height,
        partial(profile_ids.gather, records["profile"]),
        lambda: members.with_columns(profile_ids.gather(members["profile"])).drop_nulls("profile"),
    )
    return KeyringResult(
        records=records.with_columns(former_id="profile_id", profile_id=record_profile_ids),
        members=members,
        profiles=profiles,
        oldest_signatures=oldest_signatures,
        previous_ids=previous_ids,
        tombstones=tombstones,
        salt=salt,
        next_serial=first_serial + len(ages),
        known_ids=known_ids,
    )


def get_or_create_salt(plan: Plan) -> int:
    """Return the salt that makes this store's ids differ from any other's. The first run draws it."""
    return plan.state.salt if plan.base else secrets.randbits(64)


def build_golden_tables(
    plan: Plan, normalised: NormaliseResult, guarded: GuardResult, keyring: KeyringResult
) -> GoldenResult:
    """Select the surviving value of each field of each profile, with its origin, and total the revenue."""
    profiles = keyring.profiles.select("profile", "profile_id")
    golden = build_golden_records(keyring.members, profiles, plan.settings)
    return GoldenResult(*golden, compute_revenue(keyring.records, normalised.signatures, guarded.components))


def _add_profile_index(
    records: pl.DataFrame, signature_profiles: IntArray, anonymous_events: pl.DataFrame
) -> pl.DataFrame:
    """Add `profile` to `records` (signature, status). It is null for a record that is not current.

    Each of `anonymous_events` (row, owner) takes the profile of its owner signature instead of its own.
    """
    profiles = signature_profiles[records["signature"].to_numpy()]
    profiles[anonymous_events["row"].to_numpy()] = signature_profiles[anonymous_events["owner"].to_numpy()]
    if records["status"].count():
        profiles[records["status"].is_not_null().to_numpy()] = -1
    return records.with_columns(profile=to_nullable_series(profiles))


def _exclude_issued_ids(plan: Plan, adoptable_ids: pl.DataFrame, tombstones: pl.DataFrame) -> pl.DataFrame:
    """Drop the `adoptable_ids` whose profile_id is live anywhere in the store, or is in `tombstones`."""
    if adoptable_ids.is_empty():
        return adoptable_ids
    is_adoptable = is_in_series("profile_id", adoptable_ids["profile_id"])
    live = read_table(plan.base, Table.PROFILES, ID_COLUMNS, is_adoptable)
    issued_ids = pl.concat([live["profile_id"], tombstones["profile_id"]])
    return adoptable_ids.filter(~is_in_series("profile_id", issued_ids))
