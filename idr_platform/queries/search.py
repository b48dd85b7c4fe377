"""Finds profiles from free text: a REF, a record id without its source, or a name."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from idr_platform.core.normalise.given_names import load_name_variants
from idr_platform.core.normalise.name_words import UNAMBIGUOUS_TITLES
from idr_platform.core.normalise.text import make_key, make_keys
from idr_platform.queries.refs import RefKind, RefMatch, find_ref
from idr_platform.settings import Settings
from idr_platform.store.row_selection import is_in_series
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table

MAX_RESULTS = 50
MAX_CANDIDATE_COUNT = 1_000  # the signatures whose names match best
MAX_WORD_COUNT = 6
NAME_KEY_COLUMNS = ["given", "middle", "family", "organisation"]
GOLDEN_NAME_COLUMNS = {"given": "first_name", "family": "last_name", "organisation": "organisation"}


def search_profiles(text: str, snapshot: Snapshot, settings: Settings) -> dict[str, Any]:
    """Return the `kind` of match, the first `profiles`, whether the list `is_cut`, and a `note`.

    The note is set if `text` is known but belongs to no profile.
    """
    attempts = (
        find_ref(variant, snapshot, settings) or _find_record_id(variant, snapshot)
        for variant in _list_id_variants(text.strip())
    )
    result = next(filter(None, attempts), None) or RefMatch(
        RefKind.NAME, find_profiles_by_name(text, snapshot)
    )
    return {
        "kind": result.kind,
        "note": result.note,
        "is_cut": len(result.profile_ids) > MAX_RESULTS,
        "profiles": list_profile_summaries(result.profile_ids[:MAX_RESULTS], snapshot),
    }


def list_profile_summaries(profile_ids: Sequence[str], snapshot: Snapshot) -> list[dict[str, Any]]:
    """Return the golden record and `record_count` of each live profile in `profile_ids`, in that order."""
    is_selected = pl.col("profile_id").is_in(list(profile_ids))
    profiles, golden_records = pl.collect_all(
        [
            snapshot.scan_table(Table.PROFILES).filter(is_selected).select("profile_id", "records"),
            snapshot.scan_table(Table.GOLDEN_RECORD).filter(is_selected).drop("component"),
        ]
    )
    record_counts = dict(profiles.iter_rows())
    summaries = {
        row["profile_id"]: row | {"record_count": record_counts[row["profile_id"]]}
        for row in golden_records.to_dicts()
    }
    return [summaries[profile_id] for profile_id in dict.fromkeys(profile_ids) if profile_id in summaries]


def find_profiles_by_name(text: str, snapshot: Snapshot) -> list[str]:
    """Return the profiles with a name that contains each word of `text` or a variant of it, best first."""
    words = make_key(text).split()[:MAX_WORD_COUNT]
    words = [word for word in words if word not in UNAMBIGUOUS_TITLES] or words
    if not words or "@" in text:
        return []
    if not snapshot.count_rows(Table.MATCH_RECORDS):
        # With matching disabled, the golden record has the only names that can be searched.
        return _rank_names(_scan_golden_names(snapshot), words, "profile_id").to_list()
    signatures = _rank_names(snapshot.scan_table(Table.MATCH_RECORDS), words, "signature")
    memberships = snapshot.scan_table(Table.MEMBERSHIPS).filter(is_in_series("signature", signatures))
    ranked = signatures.to_frame().join(
        memberships.select("signature", "profile_id").collect(), on="signature", maintain_order="left"
    )
    return ranked["profile_id"].drop_nulls().unique(maintain_order=True).to_list()


def _list_id_variants(text: str) -> list[str]:
    """Return `text` and, if it looks like an id, other ways that it may be stored: #so-12 as SO-12."""
    if "@" in text or not (text.lower().startswith("p_") or any(map(str.isdigit, text))):
        return [text]
    source, slash, record_id = text.removeprefix("#").rpartition("/")
    cases = (record_id, record_id.upper(), record_id.lower())
    return list(dict.fromkeys([text, *(source.lower() + slash + each for each in cases)]))


def _rank_names(names: pl.LazyFrame, words: list[str], id_column: str) -> pl.Series:
    """Return `id_column` of the rows whose NAME_KEY_COLUMNS match all `words`, best first.

    A word scores 3 if it equals a name, and 1 if it is a prefix or a variant of one.
    """
    name_keys = pl.col(NAME_KEY_COLUMNS)
    scores = []
    for word in words:
        is_variant = pl.col("given").is_in(sorted(load_name_variants().get(word, ())))
        names = names.filter(pl.any_horizontal(name_keys.str.contains(word, literal=True), is_variant))
        scores += [
            pl.any_horizontal(name_keys == word).cast(pl.Int8) * 2,
            pl.any_horizontal(name_keys.str.starts_with(word), is_variant).cast(pl.Int8),
        ]
    scored = names.select(id_column, score=pl.sum_horizontal(scores))
    best = scored.sort("score", id_column, descending=[True, False]).head(MAX_CANDIDATE_COUNT)
    return best.collect()[id_column]


def _scan_golden_names(snapshot: Snapshot) -> pl.LazyFrame:
    """Return profile_id and NAME_KEY_COLUMNS, computed from the golden records."""
    golden_records = snapshot.scan_table(Table.GOLDEN_RECORD)
    schema = golden_records.collect_schema()
    columns = {key_column: name for key_column, name in GOLDEN_NAME_COLUMNS.items() if name in schema}
    has_name = pl.any_horizontal(pl.exclude("profile_id").is_not_null())
    rows = golden_records.select("profile_id", *columns.values()).filter(has_name).collect()
    name_keys = {
        key_column: make_keys(rows[columns[key_column]]) if key_column in columns else pl.lit(None, pl.String)
        for key_column in NAME_KEY_COLUMNS
    }
    return rows.select("profile_id", **name_keys).lazy()


def _find_record_id(record_id: str, snapshot: Snapshot) -> RefMatch | None:
    """Find `record_id` in any source. Staff often know a customer number but not the source's name."""
    records = snapshot.scan_table(Table.RECORDS, pl.Series([record_id])).filter(record_id=record_id)
    profile_ids = records.select("profile_id").drop_nulls().collect().to_series()
    return RefMatch(RefKind.RECORD, profile_ids.unique().sort().to_list()) if len(profile_ids) else None
