"""Evaluates audiences on a snapshot, applying every withdrawal that is known at that time."""

from datetime import datetime
from functools import cached_property, partial

import polars as pl

from idr_platform.core.columns import UTC_DATETIME
from idr_platform.core.consent import ADDRESS_TYPES, EVERY_PURPOSE, ConsentState
from idr_platform.core.consent_columns import CONSENT_EVENT_COLUMNS
from idr_platform.core.link_outcomes import RefusalReason
from idr_platform.errors import IdrError
from idr_platform.settings.project import Project
from idr_platform.settings.rules import list_weak_types
from idr_platform.settings.sync import ALL_PROFILES_SQL, Audience, select_referenced_audiences
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS
from idr_platform.store.errors import DamagedStoreError
from idr_platform.store.journal.opt_outs import read_opt_outs
from idr_platform.store.snapshot import Snapshot, read_manifest
from idr_platform.store.tables import Table
from idr_platform.sync.consent.event_history import date_event_grants
from idr_platform.sync.consent.keyless_changes import infer_keyless_withdrawals, list_keyless_sources
from idr_platform.sync.consent.suppression import Suppression, compute_suppression, list_login_types
from idr_platform.sync.members import select_members

_CATEGORIES_AS_STRINGS = pl.col("purpose", "type", "source").cast(pl.String)


class AudienceEvaluator:
    """Computes, and caches, the members and suppressions of audiences at the time `now`."""

    def __init__(self, project: Project, snapshot: Snapshot, now: datetime) -> None:
        self.project, self.snapshot, self.now = project, snapshot, now
        self._suppressions: dict[str, Suppression] = {}
        self._members: dict[str, pl.DataFrame] = {}
        self._referenced_profiles: dict[str, pl.DataFrame] = {}

    @cached_property
    def purposes(self) -> list[str]:
        """The purposes for which some record states consent."""
        return sorted(
            self.snapshot.scan_table(Table.CONSENTS).select("purpose").unique().collect().to_series()
        )

    def get_members(self, audience: Audience) -> pl.DataFrame:
        """Return the members of `audience`, with MEMBER_COLUMNS."""
        cache_key = audience.model_dump_json()
        if cache_key not in self._members:
            if audience.needs_grant:
                addresses = self._grants.filter(purpose=audience.purpose)
            else:
                addresses = self._links.with_columns(time=pl.lit(None, UTC_DATETIME))
            self._members[cache_key] = select_members(
                self._select_profiles(audience),
                self._memberships,
                addresses,
                self.get_suppression(audience),
                audience.address_types,
            )
        return self._members[cache_key]

    def get_suppression(self, audience: Audience) -> Suppression:
        """Return the suppression for the purpose of `audience`, or for all purposes if it needs no grant.

        Nobody is removed from a suppression list for withdrawing consent.
        """
        if audience.is_suppression:
            addresses = pl.DataFrame(schema={"type": pl.String, "value": pl.String})
            return Suppression(pl.Series(dtype=pl.String), addresses)
        if audience.require_grant:
            return self.get_purpose_suppression(audience.purpose)
        purposes = self._withdrawals["purpose"].unique().to_list() or [EVERY_PURPOSE]
        suppressions = list(map(self.get_purpose_suppression, purposes))
        return Suppression(
            pl.concat(suppression.profiles for suppression in suppressions),
            pl.concat(suppression.addresses for suppression in suppressions),
        )

    def get_purpose_suppression(self, purpose: str) -> Suppression:
        if purpose not in self._suppressions:
            settings = self.project.settings
            lapsed = _scan_consents(self.snapshot).filter(state=ConsentState.LAPSED.value)
            self._suppressions[purpose] = compute_suppression(
                self._withdrawals.filter(pl.col("purpose").is_in([purpose, EVERY_PURPOSE])),
                pl.concat([self._grants, lapsed], how="diagonal").filter(purpose=purpose),
                # Only the records that withdrew are needed, and there may be millions of others.
                self._records.filter(pl.col("record_id").is_in(self._withdrawals["record_id"].implode())),
                self._links.join(self._memberships, on="signature"),
                login_types=list_login_types(settings),
                now=self.now,
                keyless_sources=list_keyless_sources(settings),
                redate_grants=partial(self._date_event_grants, purpose),
            )
        return self._suppressions[purpose]

    def _date_event_grants(self, purpose: str, grants: pl.DataFrame) -> pl.DataFrame:
        settings, snapshot = self.project.settings, self.snapshot
        if snapshot.state.rolled_back_to is not None:
            # A rollback keeps the newest snapshot's consents, so their history is in that snapshot's records.
            manifest = read_manifest(self.project.directory)
            snapshot = manifest.get_snapshot(manifest.newest) or snapshot
        event_sources = [name for name, source in settings.sources.items() if source.kind != "user"]
        consents = _scan_consents(snapshot).filter(pl.col("source").is_in(event_sources), purpose=purpose)
        records = snapshot.scan_table(Table.RECORDS)
        return date_event_grants(grants, consents, records, list_weak_types(settings.types))

    @cached_property
    def _withdrawals(self) -> pl.DataFrame:
        """Includes the newest and the held snapshot, so that no hold or rollback delays a withdrawal."""
        manifest = read_manifest(self.project.directory)
        snapshots = (
            self.snapshot,
            manifest.get_snapshot(manifest.newest),
            manifest.get_snapshot(manifest.held),
        )
        frames = [read_opt_outs(self.project.directory)]
        for snapshot in {snapshot.number: snapshot for snapshot in snapshots if snapshot}.values():
            stated = _scan_consents(snapshot).filter(state=ConsentState.WITHDRAWN.value).drop("signature")
            frames += [stated.collect(), infer_keyless_withdrawals(snapshot, self.project.settings)]
        return pl.concat(frame.with_columns(_CATEGORIES_AS_STRINGS) for frame in frames)

    @cached_property
    def _grants(self) -> pl.LazyFrame:
        grants = _scan_consents(self.snapshot).filter(state=ConsentState.GRANTED.value)
        if self.snapshot.state.rolled_back_to is None:
            return grants
        # Consent is never rolled back, so these grants have the signature numbers of a later snapshot.
        signatures = self._records.select(*RECORD_KEY_COLUMNS, "signature")
        renumbered = grants.drop("signature").join(signatures, on=RECORD_KEY_COLUMNS)
        return renumbered.join(self._links, on=["signature", "type", "value"], how="semi")

    @property
    def _records(self) -> pl.LazyFrame:
        records = self.snapshot.scan_table(Table.RECORDS).filter(pl.col("status").is_null())
        return records.with_columns(pl.col("source").cast(pl.String))

    @property
    def _memberships(self) -> pl.LazyFrame:
        return self.snapshot.scan_table(Table.MEMBERSHIPS).select("signature", "profile_id").drop_nulls()

    @property
    def _links(self) -> pl.LazyFrame:
        is_allowed = pl.col("refusal").ne_missing(RefusalReason.BLOCKED_VALUE.value)
        links = self.snapshot.scan_table(Table.LINKS).filter(is_allowed)
        return links.select("signature", pl.col("type").cast(pl.String), "value")

    def _select_profiles(self, audience: Audience) -> pl.DataFrame:
        """Return profile_id, the golden email and phone, and `fields` (JSON), before consent is applied."""
        profiles = self.snapshot.scan_table(Table.GOLDEN_RECORD).select("profile_id", *ADDRESS_TYPES)
        if min_confidence := 1 if audience.observed_only else audience.min_confidence:
            uncertain = self.snapshot.scan_table(Table.PROFILES).filter(pl.col("confidence") < min_confidence)
            profiles = profiles.join(uncertain, on="profile_id", how="anti")
        if not audience.fields:
            if audience.sql != ALL_PROFILES_SQL:
                profiles = profiles.join(self._run_query(audience).lazy(), on="profile_id", how="semi")
            return profiles.with_columns(fields=pl.lit(None, pl.String)).collect()
        fields = pl.struct(audience.fields).struct.json_encode()
        rows = self._run_query(audience).drop_nulls("profile_id").select("profile_id", fields=fields).unique()
        if rows["profile_id"].n_unique() < len(rows):
            raise IdrError(
                "The audience's query returns several rows with different `fields` for one profile."
            )
        return profiles.join(rows.lazy(), on="profile_id").collect()

    def _run_query(self, audience: Audience) -> pl.DataFrame:
        # Lazy, so that an audience of all profiles does not import DuckDB.
        from idr_platform.sync.query import run_audience_query

        referenced = select_referenced_audiences(audience, self.project.settings.audiences)
        profiles = {name: self._get_referenced_profiles(name) for name in referenced}
        return run_audience_query(audience, self.project, self.snapshot, profiles)

    def _get_referenced_profiles(self, name: str) -> pl.DataFrame:
        """Return the profile_id of each profile that the audience `name` selects, before consent is applied.

        If consent were applied, an opt-out would add a person to every audience that excludes this one.
        """
        if name not in self._referenced_profiles:
            try:
                profiles = self._select_profiles(self.project.settings.audiences[name])
            except DamagedStoreError:
                raise
            except IdrError as error:
                raise IdrError(f"audiences.{name}: {error}") from None
            self._referenced_profiles[name] = profiles.select("profile_id")
        return self._referenced_profiles[name]


def _scan_consents(snapshot: Snapshot) -> pl.LazyFrame:
    """Return the column signature and CONSENT_EVENT_COLUMNS, with strings in place of categoricals."""
    consents = snapshot.scan_table(Table.CONSENTS)
    return consents.select("signature", *CONSENT_EVENT_COLUMNS).with_columns(_CATEGORIES_AS_STRINGS)
