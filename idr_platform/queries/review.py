"""The review queue, with the data that an operator needs to decide each pair."""

from typing import Any

import polars as pl

from idr_platform.core.columns import DISPLAY_COLUMNS, FIELD_PREFIX, ID_PREFIX, NUMBER_PREFIX
from idr_platform.core.link_outcomes import MatchStatus, RefusalReason
from idr_platform.pipeline.stored_signatures import normalise_stored_signatures
from idr_platform.queries.evidence import describe_score
from idr_platform.queries.profile_conflicts import find_profile_conflicts
from idr_platform.queries.record_refs import format_record_ref
from idr_platform.settings import Settings
from idr_platform.settings.rules import is_person_type
from idr_platform.store.decision_subjects import PairSubject
from idr_platform.store.journal.decisions import read_decisions
from idr_platform.store.row_selection import build_record_key_frame, is_in_series, scan_records_by_key
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table

IS_QUEUED = (pl.col("status") == MatchStatus.REVIEW) | (
    pl.col("reason") == RefusalReason.PROBABILISTIC_BRIDGE
)
PROFILE_ID_COLUMNS = ["profile_id", "other_profile_id"]
EXTRA_PAIR_COUNT = 6  # checked for conflicts beyond the requested page, so that one batch usually suffices


def list_review_queue(
    snapshot: Snapshot, settings: Settings, limit: int = 50, offset: int = 0
) -> dict[str, Any]:
    """Return the `total` of open pairs and one page of `pairs`, in order of priority.

    The priority is the probability times the logarithm of the combined record count. Pairs whose profiles
    have a `conflict` come last. A decided pair is omitted at once, without waiting for a run.
    """
    pairs = snapshot.scan_table(Table.SCORED_PAIRS).filter(IS_QUEUED).collect()
    is_in_scope = is_in_series("component", pairs["component"])
    memberships = snapshot.scan_table(Table.MEMBERSHIPS).filter(is_in_scope).select("signature", "profile_id")
    record_counts = snapshot.scan_table(Table.PROFILES).filter(is_in_scope).select("profile_id", "records")
    profiles = memberships.join(record_counts, on="profile_id").collect()
    priority = pl.col("probability") * (pl.col("records") + pl.col("other_records")).log(2)
    pairs = (
        pairs.join(profiles, on="signature")
        .join(profiles.select(pl.all().name.prefix("other_")), on="other_signature")
        .filter(pl.col("profile_id") != pl.col("other_profile_id"))
        .join(_list_decided_pairs(snapshot), on=PROFILE_ID_COLUMNS, how="anti")
        .sort(-priority, pl.col("source").cast(pl.String), "record_id", "other_record_id")
    )
    page = _sort_conflicts_last(pairs, offset + limit, snapshot, settings)[offset:]
    signatures = pl.Series(
        [pair[side] for pair in page for side in ("signature", "other_signature")], dtype=pl.UInt32
    )
    raw = snapshot.scan_table(Table.SIGNATURES).filter(is_in_series("signature", signatures)).collect()
    display_rows = _build_display_rows(raw.drop("signature", "component"), settings)
    values_by_signature = dict(zip(raw["signature"], display_rows, strict=True))
    return {"total": pairs.height, "pairs": [_describe_pair(pair, values_by_signature) for pair in page]}


def _sort_conflicts_last(
    pairs: pl.DataFrame, count: int, snapshot: Snapshot, settings: Settings
) -> list[dict[str, Any]]:
    """Return the first `count` rows of `pairs`, each with its `conflict`, after moving conflicts to the end.

    `pairs` has profile_id and other_profile_id. Only as many pairs are checked as that requires.
    """
    checked: list[dict[str, Any]] = []
    while len(checked) < pairs.height and sum(not pair["conflict"] for pair in checked) < count:
        batch = pairs.slice(len(checked), max(count + EXTRA_PAIR_COUNT, 2 * len(checked)))
        conflicts = find_profile_conflicts(batch.select(PROFILE_ID_COLUMNS).rows(), snapshot, settings)
        checked += [pair | {"conflict": each} for pair, each in zip(batch.to_dicts(), conflicts, strict=True)]
    return sorted(checked, key=lambda pair: bool(pair["conflict"]))[:count]


def _build_display_rows(raw: pl.DataFrame, settings: Settings) -> list[dict[str, str | None]]:
    """Normalise the attribute columns of `raw` for comparison by eye. Unusable values stay raw."""
    normalised = normalise_stored_signatures(raw, settings)
    prefixed = [
        name for name in normalised.columns if name.startswith((ID_PREFIX, NUMBER_PREFIX, FIELD_PREFIX))
    ]
    # Cookies, devices and orders are the least informative, so they come last.
    impersonal = [ID_PREFIX + name for name, rule in settings.types.items() if not is_person_type(name, rule)]
    columns = [*DISPLAY_COLUMNS, *sorted(prefixed, key=lambda name: name in impersonal)]
    display = normalised.select(pl.col(columns).cast(pl.String))
    return display.with_columns(
        pl.col(name).fill_null(raw[name]) for name in columns if name in raw
    ).to_dicts()


def _list_decided_pairs(snapshot: Snapshot) -> pl.DataFrame:
    """Return profile_id and other_profile_id of each active merge or split, in both orders."""
    subjects = [
        decision.subject
        for decision in read_decisions(snapshot.directory)
        if isinstance(decision.subject, PairSubject) and decision.is_active
    ]
    record_keys = build_record_key_frame(key for subject in subjects for key in subject.record_keys)
    records = (
        scan_records_by_key(snapshot, record_keys).select("source", "record_id", "profile_id").drop_nulls()
    )
    profile_ids = {(source, id_): profile_id for source, id_, profile_id in records.collect().iter_rows()}
    pairs = {
        (profile_ids.get(left), profile_ids.get(right))
        for subject in subjects
        for left, right in subject.record_pairs
    }
    both_orders = [*pairs, *((right, left) for left, right in pairs)]
    return pl.DataFrame(both_orders, dict.fromkeys(PROFILE_ID_COLUMNS, pl.String), orient="row")


def _describe_pair(pair: dict[str, Any], values_by_signature: dict[int, dict[str, Any]]) -> dict[str, Any]:
    left, right = values_by_signature[pair["signature"]], values_by_signature[pair["other_signature"]]
    fields = [
        {
            "field": name.partition(":")[2] or name,
            "value": left[name],
            "other_value": right[name],
            "differs": _is_different(left[name], right[name]),
        }
        for name in left
        if left[name] or right[name]
    ]
    return {
        "record": format_record_ref(pair),
        "other_record": format_record_ref(pair, "other_"),
        **{
            name: pair[name]
            for name in (*PROFILE_ID_COLUMNS, "records", "other_records", "reason", "conflict")
        },
        **describe_score(pair),
        "fields": fields,
    }


def _is_different(left: str | None, right: str | None) -> bool:
    """Return whether both values are present and differ in more than case and whitespace."""
    return bool(left and right and left.casefold().split() != right.casefold().split())
