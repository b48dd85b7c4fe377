"""Builds evaluation reports and labelling samples from a snapshot."""

import polars as pl

from idr_platform.core.columns import FIELD_PREFIX, ID_PREFIX, NUMBER_PREFIX, PERSON_COLUMNS
from idr_platform.core.link_outcomes import MatchStatus
from idr_platform.pipeline.stored_model import read_model
from idr_platform.queries.evaluation.error_analysis import find_false_merges, find_splits
from idr_platform.queries.evaluation.false_negatives import (
    PROFILE_PAIR_COLUMNS,
    classify_false_negatives,
    count_causes,
    sample_false_negatives,
)
from idr_platform.queries.evaluation.labelling_sample import draw_sample
from idr_platform.queries.evaluation.labels import LabelledRecords, parse_column_reference
from idr_platform.queries.evaluation.report_types import AccuracyReport
from idr_platform.queries.evaluation.scores import build_contingency_table, count_pairs, score_b_cubed
from idr_platform.settings import Settings
from idr_platform.settings.rules import list_weak_types
from idr_platform.settings.sources import to_column_list
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS
from idr_platform.sources.label_files import REF
from idr_platform.sources.readers.table import fold_column_name
from idr_platform.store.row_selection import is_in_series
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table

OTHER_RECORD_KEY = [f"other_{name}" for name in RECORD_KEY_COLUMNS]


def read_keyring(snapshot: Snapshot) -> pl.DataFrame:
    """Return the current records, with the columns source, record_id, profile_id and signature."""
    records = snapshot.scan_table(Table.RECORDS).filter(pl.col("status").is_null())
    return records.select(pl.col("source").cast(pl.String), "record_id", "profile_id", "signature").collect()


def build_accuracy_report(
    snapshot: Snapshot, keyring: pl.DataFrame, labels: LabelledRecords, max_errors: int
) -> AccuracyReport:
    """Score the labelled records, and list up to `max_errors` false merges and splits.

    `keyring` is the result of `read_keyring`. A record without a profile counts as a singleton.
    """
    # Number each profile by its first record, so that the report depends only on membership.
    row = pl.col("row")
    profile = pl.when(pl.col("profile_id").is_null()).then(row).otherwise(row.min().over("profile_id"))
    labelled = labels.records.sort(RECORD_KEY_COLUMNS).with_row_index("row").with_columns(profile=profile)
    contingency_table = build_contingency_table(labelled)
    pairs, false_negatives = count_pairs(contingency_table), sample_false_negatives(labelled)
    return {
        "snapshot": snapshot.number,
        "records": keyring.height,
        "labelled": labelled.height,
        "unknown": labels.unmatched_count,
        "entities": contingency_table["entity_id"].n_unique(),
        "profiles": labelled["profile_id"].drop_nulls().n_unique(),
        "pairwise": pairs.score._asdict(),
        "b_cubed": score_b_cubed(contingency_table)._asdict(),
        "pairs": pairs._asdict(),
        "false_merges": find_false_merges(labelled, contingency_table, max_errors),
        "splits": find_splits(labelled, contingency_table, max_errors),
        "missed": count_causes(
            false_negatives.with_columns(_find_causes(snapshot, keyring, false_negatives)), pairs.missed
        ),
        "missed_is_estimate": false_negatives.height < pairs.missed,
    }


def find_column_uses(snapshot: Snapshot, settings: Settings, column: str) -> list[str]:
    """Return the identifier types and matching fields through which `column` influenced the profiles."""
    model, uses = read_model(snapshot), set()
    sources, column = parse_column_reference(settings, column)
    for source in sources.values():
        linking = [name for name in source.identifier_types if settings.types[name].enabled]
        fields = {name: mapping.column for name, mapping in source.typed_fields.items()}
        custom_sections = ((FIELD_PREFIX, fields), (NUMBER_PREFIX, source.numbers))
        scored = {
            prefix + name: mapping for prefix, section in custom_sections for name, mapping in section.items()
        }
        mapped = {name: source.columns[name] for name in linking} | {
            name: mapping for name, mapping in scored.items() if model and name in model.fields
        }
        uses |= {
            name
            for name, mapping in mapped.items()
            if fold_column_name(column) in map(fold_column_name, to_column_list(mapping))
        }
    return sorted(uses)


def _find_causes(snapshot: Snapshot, keyring: pl.DataFrame, false_negatives: pl.DataFrame) -> pl.Series:
    """Return the Cause of each row of `false_negatives`, which has PROFILE_PAIR_COLUMNS."""
    involved = keyring.filter(
        is_in_series("profile_id", pl.concat(false_negatives[column] for column in PROFILE_PAIR_COLUMNS))
    )
    stored, model = snapshot.scan_table(Table.MATCH_RECORDS), read_model(snapshot)
    match_records = stored.join(
        involved.lazy().select("signature", "profile_id").unique(), on="signature"
    ).collect()
    rejected_links = _read_rejected_links(snapshot, involved).select(*PROFILE_PAIR_COLUMNS, "status")
    rules = model.rules if model and stored.head(1).collect().height else None
    return classify_false_negatives(false_negatives, rejected_links, match_records, rules)


def _read_rejected_links(snapshot: Snapshot, keyring: pl.DataFrame) -> pl.DataFrame:
    """Return the refused and in-review links between records of `keyring` that are in different profiles.

    The columns are source, record_id and profile_id, the same with the prefix `other_`, and status.
    """
    columns = pl.col(*RECORD_KEY_COLUMNS, *OTHER_RECORD_KEY, "status").cast(pl.String)
    tables = [
        snapshot.scan_table(Table.CONFLICTS).with_columns(status=pl.lit(MatchStatus.REFUSED.value)),
        snapshot.scan_table(Table.SCORED_PAIRS).filter(pl.col("status") != MatchStatus.LINKED.value),
    ]
    profile_ids = keyring.lazy().select(*RECORD_KEY_COLUMNS, "profile_id")
    return (
        pl.concat(table.select(columns) for table in tables)
        .join(profile_ids, on=RECORD_KEY_COLUMNS)
        .join(profile_ids.select(pl.all().name.prefix("other_")), on=OTHER_RECORD_KEY)
        .filter(pl.col("profile_id") != pl.col("other_profile_id"))
        .collect()
    )


def build_labelling_sample(snapshot: Snapshot, settings: Settings, size: int, seed: int) -> pl.DataFrame:
    """Return up to `size` pairs to label, with the attributes of both records side by side.

    The columns are same (null), each attribute and its `other_` counterpart, record, other_record and kind.
    Records with only weak identifiers are excluded, since they cannot be labelled. Records with the same
    signature and profile are represented by one of them.
    """
    keyring = read_keyring(snapshot).with_columns(record=REF)
    signatures = snapshot.scan_table(Table.SIGNATURES)
    stored = signatures.collect_schema().names()
    displayed = [name for name in PERSON_COLUMNS if name in stored]
    displayed += sorted(name for name in stored if name.startswith((ID_PREFIX, NUMBER_PREFIX)))
    weak_types = list_weak_types(settings.types)
    identifying = [
        name for name in displayed if not (name.startswith(ID_PREFIX) and name.split(":")[1] in weak_types)
    ]
    displayed += sorted(name for name in stored if name.startswith(FIELD_PREFIX))
    is_identifying = pl.any_horizontal(False, *(pl.col(name).str.strip_chars() != "" for name in identifying))
    candidates = (
        keyring.lazy()
        .drop_nulls("profile_id")
        .join(signatures.filter(is_identifying).select("signature"), on="signature", how="semi")
        .group_by("signature", "profile_id")
        .agg(pl.col("record").min())
        .collect()
    )
    near_misses = (
        _read_rejected_links(snapshot, keyring)
        .with_columns(record=REF, other_record=pl.format("{}/{}", *OTHER_RECORD_KEY))
        .sort("record", "other_record")
        .filter(
            pl.struct(
                low=pl.min_horizontal(PROFILE_PAIR_COLUMNS), high=pl.max_horizontal(PROFILE_PAIR_COLUMNS)
            ).is_first_distinct()
        )
    )
    pairs = draw_sample(candidates, near_misses, size, seed)

    sampled_records = keyring.filter(
        is_in_series("record", pl.concat([pairs["record"], pairs["other_record"]]))
    )
    attributes = (
        sampled_records.lazy()
        .join(signatures.drop("source"), on="signature")
        .select("record", *displayed)
        .collect()
    )
    headers = _build_headers([name for name in displayed if attributes[name].count()])
    attributes = attributes.select(
        "record", *(pl.col(name).alias(header) for name, header in headers.items())
    )
    for column, values in (
        ("record", attributes),
        ("other_record", attributes.select(pl.all().name.prefix("other_"))),
    ):
        pairs = pairs.join(values, on=column, maintain_order="left")
    paired_columns = (prefix + header for header in headers.values() for prefix in ("", "other_"))
    return pairs.with_columns(same=pl.lit(None, pl.String)).select(
        "same", *paired_columns, "record", "other_record", "kind"
    )


def _build_headers(columns: list[str]) -> dict[str, str]:
    """Map `columns` to CSV headers. Only `id:` is removed; other prefixes stay to keep headers unique."""
    return {name: name.removeprefix(ID_PREFIX) for name in columns}
