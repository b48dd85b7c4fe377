"""Collects everything that a store contains about one data subject. Writes nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from idr_platform.errors import IdrError
from idr_platform.pipeline.suppression.matcher import HashGroup, SuppressionMatcher
from idr_platform.privacy.candidates import (
    PAYLOAD_CANDIDATE_ID,
    RECORD_CANDIDATE_ID,
    Candidate,
    list_candidates,
)
from idr_platform.privacy.record_search import build_file_column, search_records
from idr_platform.privacy.related_profiles import RelatedProfile, find_related_profiles
from idr_platform.privacy.stored_payloads import (
    IS_MATCH,
    PAYLOAD_COLUMNS,
    search_quarantine,
    search_received_payloads,
)
from idr_platform.privacy.suppression_hashes import (
    hash_own_identifiers,
    hash_payloads,
    hash_record_keys,
    hash_refs,
    normalise_identifier_ref,
)
from idr_platform.queries.evidence import build_evidence_graph, list_probabilistic_signatures
from idr_platform.queries.profile_reader import ProfileReader
from idr_platform.queries.ref_syntax import RecordRef, parse_ref
from idr_platform.queries.refs import RefMatch, find_ref, require_unique_ref
from idr_platform.settings import Project, Settings
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS
from idr_platform.store.erasure_log import (
    Erasure,
    Hashes,
    find_erasure_key,
    generate_erasure_key,
    read_erasure_log,
)
from idr_platform.store.journal.decisions import read_decisions
from idr_platform.store.journal.opt_outs import read_opt_outs
from idr_platform.store.row_selection import build_record_key_frame, has_record_key_in
from idr_platform.store.snapshot import Snapshot, read_current_snapshot, read_manifest
from idr_platform.store.tables import Table


@dataclass(frozen=True)
class SubjectRequest:
    """An operator's description of one person."""

    refs: Sequence[str]
    included_ids: Sequence[str] = ()  # the ids of the candidates that the operator selected


@dataclass(frozen=True)
class DataSubject:
    """One person's data in one brand."""

    project: Project
    request: SubjectRequest
    snapshot: Snapshot
    profile_ids: list[str]
    records: (
        pl.DataFrame
    )  # the stored columns, file, and is_probabilistic (linked only by a probabilistic match)
    identifiers: pl.DataFrame  # type, value and is_shared
    quarantine: pl.DataFrame  # source, file, line, reason and payload
    received_payloads: list[str]
    candidates: list[Candidate]
    related_profiles: list[RelatedProfile]
    previous_erasures: list[Erasure]  # those that already cover one of the request's REFs
    key: str
    hashes: Hashes

    @cached_property
    def matcher(self) -> SuppressionMatcher:
        return SuppressionMatcher.from_hashes(self.key, [self.hashes], self.project.settings)

    @cached_property
    def opt_outs(self) -> pl.DataFrame:
        """The rows of `read_opt_outs` for the subject's identifiers."""
        identifiers = self.identifiers.with_columns(pl.col("type").cast(pl.String))
        return read_opt_outs(self.project.directory).join(identifiers, on=["type", "value"], how="semi")

    @property
    def has_data(self) -> bool:
        return bool(
            self.records.height or self.quarantine.height or self.received_payloads or self.opt_outs.height
        )

    @property
    def probabilistic_records(self) -> list[str]:
        """The records that only a probabilistic match links to a REF, each as `source/record_id`."""
        return (
            self.records.filter("is_probabilistic").select(RECORD_CANDIDATE_ID.sort()).to_series().to_list()
        )

    def count_records_by_source(self) -> dict[str, int]:
        return dict(sorted(self.records["source"].value_counts().iter_rows()))

    def list_identifiers(self, *, is_shared: bool) -> list[tuple[str, str]]:
        """Return the type and value of the identifiers that other profiles do or do not also hold."""
        return self.identifiers.filter(is_shared=is_shared).select("type", "value").rows()


def find_data_subject(project: Project, request: SubjectRequest) -> DataSubject:
    """Find the person whom `request` describes. Raises IdrError if a REF or a candidate id is invalid.

    An identifier need not be in any profile, because a retracted record or a payload may still contain it.
    """
    settings = project.settings
    snapshot = _select_snapshot(project, request.refs)
    # A store gets its key with its first erasure or backup. Until then, any key serves for a search.
    key = find_erasure_key(project.directory) or generate_erasure_key()
    erasures_by_ref = _find_previous_erasures(project, request.refs, key)
    previous_erasures = list({each.id: each for group in erasures_by_ref.values() for each in group}.values())
    previous = SuppressionMatcher.from_hashes(key, (each.hashes for each in previous_erasures), settings)

    matches, named_identifiers = _resolve_refs(erasures_by_ref, snapshot, settings)
    profile_ids = list(dict.fromkeys(profile_id for match in matches for profile_id in match.profile_ids))
    profiles = [ProfileReader(profile_id, snapshot) for profile_id in profile_ids]
    named_records = build_record_key_frame(match.record for match in matches if match.record)
    record_keys = pl.concat([named_records, *(profile.list_record_keys() for profile in profiles)])

    search = search_records(snapshot, profile_ids, record_keys, named_identifiers, previous)
    is_included = pl.col("id").is_in(pl.Series(request.included_ids, dtype=pl.String).implode())
    included_records = search.candidates.with_columns(RECORD_CANDIDATE_ID).filter(is_included)
    if included_records.height:
        record_keys = pl.concat([record_keys, included_records.select(RECORD_KEY_COLUMNS)])
        search = search_records(snapshot, profile_ids, record_keys, named_identifiers, previous)

    hashes = (
        search.identity_hashes
        | hash_record_keys(search.records, key)
        | hash_record_keys(search.candidates, key, HashGroup.EXCLUDED_RECORD)
        | hash_refs(request.refs, key)
    )
    quarantine, received = _search_payloads(project, previous.add_hashes([hashes]))
    payloads = pl.concat([quarantine.select(list(PAYLOAD_COLUMNS)), received]).with_columns(
        PAYLOAD_CANDIDATE_ID
    )
    included_payloads = payloads.filter(is_included)
    if unknown_ids := set(request.included_ids) - {*included_records["id"], *included_payloads["id"]}:
        raise IdrError(
            f"These are not candidates for this person: {', '.join(sorted(unknown_ids))}. "
            "List the candidates with `idr access REF` or `idr erase REF --dry-run`."
        )
    if included_payloads.height:
        hashes |= hash_payloads(included_payloads, key)
        quarantine, received = _search_payloads(project, previous.add_hashes([hashes]))
        payloads = pl.concat([quarantine.select(list(PAYLOAD_COLUMNS)), received])

    probabilistic_signatures = [
        signature
        for profile in profiles
        for signature in _list_probabilistic_signatures(profile, matches, settings)
    ]
    file_column = build_file_column(snapshot)
    return DataSubject(
        project=project,
        request=request,
        snapshot=snapshot,
        profile_ids=profile_ids,
        records=search.records.with_columns(
            file_column, is_probabilistic=pl.col("signature").is_in(probabilistic_signatures)
        ),
        identifiers=search.identifiers.select("type", "value", "is_shared"),
        quarantine=quarantine.filter(IS_MATCH).select("source", "file", "line", "reason", "payload"),
        received_payloads=received.filter(IS_MATCH)["payload"].to_list(),
        candidates=list_candidates(payloads.filter(~IS_MATCH), search.candidates.with_columns(file_column)),
        related_profiles=find_related_profiles(
            snapshot, profile_ids, search.records["signature"], search.identifiers, settings
        ),
        previous_erasures=previous_erasures,
        key=key,
        hashes=hashes,
    )


def _search_payloads(project: Project, matcher: SuppressionMatcher) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the results of `search_quarantine` and `search_received_payloads`."""
    snapshots = read_manifest(project.directory).active_snapshots
    return search_quarantine(snapshots, matcher), search_received_payloads(project.directory, matcher)


def _resolve_refs(
    erasures_by_ref: dict[str, list[Erasure]], snapshot: Snapshot, settings: Settings
) -> tuple[list[RefMatch], pl.DataFrame]:
    """Return the matches of the REFs, and the identifiers (type, value, key) that no current record has."""
    matches, identifiers = [], []
    for ref, erasures in erasures_by_ref.items():
        match, values = find_ref(ref, snapshot, settings), normalise_identifier_ref(ref, settings)
        identifiers.append(values.clear() if match else values)
        is_stored = match is not None and bool(match.profile_ids or match.record)
        if (erasures and not is_stored) or (match is None and values.height):
            continue
        match = require_unique_ref(ref, snapshot, settings)
        if not is_stored:
            raise IdrError(f"That {match.kind} names nobody ({match.note}).")
        matches.append(match)
    return matches, pl.concat(identifiers)


def _find_previous_erasures(project: Project, refs: Sequence[str], key: str) -> dict[str, list[Erasure]]:
    """Return the logged erasures that cover each of `refs`."""
    settings, erasures = project.settings, read_erasure_log(project.directory)

    def find_covering_erasures(ref: str) -> list[Erasure]:
        # Hashing the REF once is much faster than building a matcher for each erasure.
        identifiers = normalise_identifier_ref(ref, settings)
        expected = hash_refs([ref], key)
        if isinstance(parsed := parse_ref(ref, settings), RecordRef):
            expected |= hash_record_keys(build_record_key_frame([(parsed.source, parsed.record_id)]), key)
        expected |= hash_own_identifiers(identifiers, key)
        return [
            erasure
            for erasure in erasures
            if any(set(hashes) & set(erasure.hashes.get(group, ())) for group, hashes in expected.items())
        ]

    return {ref: find_covering_erasures(ref) if erasures else [] for ref in refs}


def _select_snapshot(project: Project, refs: Sequence[str]) -> Snapshot:
    """Return the one snapshot in which all of `refs` are looked up."""
    first, *others = (_select_snapshot_for_ref(project, ref) for ref in refs)
    if any(other.number != first.number for other in others):
        raise IdrError(
            "Some of these REFs exist only in a held or rolled-back snapshot. Use separate commands."
        )
    return first


def _select_snapshot_for_ref(project: Project, ref: str) -> Snapshot:
    """Return the served snapshot, unless `ref` exists only in one that is held or was rolled back."""
    served = read_current_snapshot(project.directory)
    unserved = [
        each for each in read_manifest(project.directory).active_snapshots if each.number != served.number
    ]
    if not unserved or find_ref(ref, served, project.settings):
        return served
    for snapshot in unserved:
        if match := find_ref(ref, snapshot, project.settings):
            members = snapshot.scan_table(Table.RECORDS).filter(pl.col("profile_id").is_in(match.profile_ids))
            is_member = has_record_key_in(members.select(RECORD_KEY_COLUMNS).collect())
            served_ids = served.scan_table(Table.RECORDS).filter(is_member).select("profile_id").drop_nulls()
            if profile_id := served_ids.head(1).collect().to_series().first():
                # That merge is not approved, and may be the reason why the snapshot is not served.
                raise IdrError(
                    f"REF exists only in a held or rolled-back snapshot, which links it to profile "
                    f"{profile_id!s}. If that is the same person, name the profile."
                )
            return snapshot
    return served


def _list_probabilistic_signatures(
    profile: ProfileReader, matches: list[RefMatch], settings: Settings
) -> list[int]:
    """Return the signatures of `profile` that only a probabilistic match connects to the REFs."""
    if profile.row["confidence"] == 1:
        return []
    start_signatures = (
        [
            signature
            for match in matches
            if profile.profile_id in match.profile_ids
            for signature in match.signatures
        ]
        or [*profile.find_signatures([profile.anchor]).values()]
        or profile.oldest_records["signature"][:1].to_list()
    )
    graph = build_evidence_graph(profile, settings, read_decisions(profile.snapshot.directory))
    return list_probabilistic_signatures(start_signatures, graph)
