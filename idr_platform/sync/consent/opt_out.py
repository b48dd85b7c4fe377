"""Records the withdrawal for `idr opt-out REF`."""

import polars as pl

from idr_platform.core.consent import ADDRESS_TYPES, EVERY_PURPOSE, RECORD_TYPE
from idr_platform.core.normalise.identifiers import normalise_identifier
from idr_platform.errors import IdrError
from idr_platform.queries.ref_syntax import parse_identifier_ref
from idr_platform.queries.refs import require_ref
from idr_platform.settings import Project, Settings
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS
from idr_platform.store import sql
from idr_platform.store.decision_subjects import RecordKey, format_record_key
from idr_platform.store.journal.opt_outs import Identifier, record_withdrawal
from idr_platform.store.snapshot import read_current_snapshot
from idr_platform.store.tables import Table
from idr_platform.sync.consent.suppression import list_login_types


def record_opt_out(project: Project, ref: str, purpose: str = EVERY_PURPOSE) -> list[Identifier]:
    """Withdraw consent for `purpose`, and return the identifiers that the withdrawal names.

    If `ref` is an identifier, no record needs to have it yet. If it is a record or a profile id, the
    withdrawal names every address and login of that profile.
    """
    settings = project.settings
    purposes = {name for source in settings.sources.values() for name in source.purposes}
    purposes |= {audience.purpose for audience in settings.audiences.values()}
    if purpose not in {EVERY_PURPOSE, *purposes}:
        raise IdrError(
            f"No source or audience has the purpose `{purpose}`. Purposes: {', '.join(sorted(purposes))}."
        )
    record = None
    if identifier := parse_identifier_ref(ref, settings):
        identifiers = _normalise_in_all_regions(identifier.type, identifier.value, settings)
    else:
        identifiers, record = _list_profile_identifiers(project, ref)
    record_withdrawal(project.directory, identifiers, purpose=purpose, record=record)
    return identifiers


def _normalise_in_all_regions(type_: str, text: str, settings: Settings) -> list[Identifier]:
    """Return each normalised value of `text`. A phone without a country code has one per source region."""
    regions = {source.region for source in settings.sources.values()} or {"US"}
    values = {normalise_identifier(type_, pl.Series([text]), region).item() for region in regions} - {None}
    if not values:
        raise IdrError(f"REF has type `{type_}`, but its value is not a valid {type_}.")
    return [(type_, value) for value in sorted(values)]


def _list_profile_identifiers(project: Project, ref: str) -> tuple[list[Identifier], RecordKey]:
    """Return the addresses and logins of the one profile that `ref` matches, and one of its records."""
    snapshot = read_current_snapshot(project.directory)
    match = require_ref(ref, snapshot, project.settings)
    if len(match.profile_ids) != 1:
        raise IdrError(
            f"REF matches {len(match.profile_ids)} profiles. Name one, or an identifier as type:value."
        )
    [profile_id] = match.profile_ids
    records = snapshot.scan_table(Table.RECORDS).filter(profile_id=profile_id).select(RECORD_KEY_COLUMNS)
    record = match.record or records.sort(RECORD_KEY_COLUMNS).head(1).collect().row(0)
    types = [*ADDRESS_TYPES, *list_login_types(project.settings)]
    with sql.connect(project, snapshot, only=["identifiers"]) as connection:
        query = "SELECT type, value FROM identifiers WHERE profile_id = ? AND type IN ? ORDER BY ALL"
        identifiers = connection.execute(query, [profile_id, types]).fetchall()
    return identifiers or [(RECORD_TYPE, format_record_key(record))], record
