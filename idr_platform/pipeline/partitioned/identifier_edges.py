"""Writes the edges between nodes that have the same identifier value, decision or profile id.

A shared value creates no edges, so that a store terminal does not put all of its customers in one partition.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from idr_platform.core.columns import ID_PREFIX, filter_by_prefix
from idr_platform.core.factorisation import group_equal_hashes
from idr_platform.pipeline import edges
from idr_platform.pipeline.gate.measure import compute_max_device_degree
from idr_platform.pipeline.partitioned.engine import Engine, ShuffleBlock
from idr_platform.pipeline.partitioned.record_key_edges import load_chunk_scope
from idr_platform.pipeline.partitioned.scratch_store import Dataset, ScratchStore
from idr_platform.pipeline.stages.deterministic import normalise_scope
from idr_platform.pipeline.stages.ingest import IngestResult
from idr_platform.pipeline.training_labels import read_pair_labels, select_labelled_records
from idr_platform.resolution.guard.shared_values import SHARED_COLUMNS, refuse_shared_values
from idr_platform.resolution.link.observed import build_link_key_expression, build_links
from idr_platform.resolution.match.match_records import select_match_records
from idr_platform.settings import Settings
from idr_platform.settings.rules import list_weak_types
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS
from idr_platform.sources.record_versions import RecordStatus
from idr_platform.store.row_selection import has_record_key_in, is_in_series

# A value with at most this many members connects them even if it is shared. Their partition then refuses it.
MAX_LOW_CARDINALITY = 30
MEMBER_COLUMNS = {"key": pl.UInt64(), "node": pl.Int64(), "is_identifier": pl.Boolean()}


def write_identifier_edges(scratch: ScratchStore, engine: Engine, ingested: IngestResult) -> int:
    """Write to the EDGES, KNOWN_SHARED, MATCH_RECORDS and LABELLED_RECORDS datasets.

    Returns the maximum device degree among the high-cardinality values.
    """
    high_cardinality_counts = engine.shuffle(
        partial(_emit_members, scratch, ingested),
        scratch.chunks,
        scratch.bucket_count,
        partial(_write_low_cardinality_edges, scratch),
    )
    scratch.write_dataset(Dataset.KNOWN_SHARED, "empty", pl.DataFrame(schema=SHARED_COLUMNS))
    if not sum(high_cardinality_counts):
        return 0
    device_degrees = engine.shuffle(
        partial(_emit_high_cardinality_members, scratch),
        scratch.chunks,
        scratch.bucket_count,
        partial(_write_high_cardinality_edges, scratch),
    )
    return max(device_degrees)


def _hash_identifiers(keys: pl.DataFrame, settings: Settings) -> pl.Series:
    """Hash the type and key of each row in `keys`, with the same result in every process."""
    type_numbers = {name: number for number, name in enumerate(settings.types)}
    type_number = pl.col("type").replace_strict(type_numbers, return_dtype=pl.UInt64)
    return keys.select(pl.col("key").hash().xor(type_number.hash())).to_series()


def _emit_members(
    scratch: ScratchStore, ingested: IngestResult, chunk: int
) -> Iterator[tuple[int, ShuffleBlock]]:
    """Normalise `chunk`, and yield blocks with MEMBER_COLUMNS for the join keys of its nodes."""
    plan, scope = scratch.plan, load_chunk_scope(scratch, chunk, ingested)
    normalised = normalise_scope(plan, scope)
    signatures = normalised.signatures
    # A signature that normalisation copied for a single record keeps the node of its original.
    originals = scope.records["signature"].gather(signatures["first_row"]).fill_null(signatures["signature"])
    nodes = scratch.to_nodes(chunk, originals)
    has_node = originals < scope.signatures.height

    match_records = select_match_records(signatures, plan.settings)
    scratch.write_dataset(
        Dataset.MATCH_RECORDS, chunk, match_records.with_columns(nodes[match_records["signature"]])
    )
    labelled_records = select_labelled_records(read_pair_labels(plan), normalised.records, match_records)
    scratch.write_dataset(Dataset.LABELLED_RECORDS, chunk, labelled_records)
    columns = [*filter_by_prefix(signatures.columns, ID_PREFIX), "given_key", "family_key", "records"]
    removed = scope.records.filter(pl.col("profile_id").is_not_null(), status=RecordStatus.REMOVED.value)[
        "signature"
    ]
    attributes = signatures.select(*columns, nodes, was_removed=is_in_series("signature", removed))
    scratch.save_frame(f"attributes-{chunk}", attributes.filter(has_node))

    members = [pl.DataFrame(schema=MEMBER_COLUMNS)]

    def add_members(keys: pl.Series, member_nodes: pl.Series, *, is_identifier: bool) -> None:
        members.append(pl.DataFrame([keys, member_nodes]).with_columns(is_identifier=is_identifier))

    record_keys = [edges.list_former_profile_keys(scope.records)]
    if plan.decisions.merges:
        must_links = edges.list_must_link_keys(plan.decisions.merges)
        record_keys.append(
            scope.records.filter(has_record_key_in(must_links)).join(must_links, on=RECORD_KEY_COLUMNS)
        )
    for keys in record_keys:
        add_members(keys["key"], scratch.to_nodes(chunk, keys["signature"]), is_identifier=False)
    if not has_node.all():
        signatures = signatures.filter(has_node)
    for keys in edges.iter_identifier_keys(signatures, plan.settings):
        add_members(_hash_identifiers(keys, plan.settings), nodes[keys["signature"]], is_identifier=True)
    keys = edges.list_adopted_id_keys(signatures)
    add_members(keys["key"], nodes[keys["signature"]], is_identifier=False)
    yield from scratch.split_by_key(pl.concat(members))


def _write_low_cardinality_edges(scratch: ScratchStore, bucket: int, blocks: list[ShuffleBlock]) -> int:
    """Connect the members of each key, and return how many high-cardinality members are deferred."""
    members = pl.concat([pl.DataFrame(schema=MEMBER_COLUMNS), *(block[0] for block in blocks)], rechunk=True)
    order, group_starts = group_equal_hashes(members["key"].to_numpy())
    group_sizes = np.diff(group_starts, append=len(order))
    nodes = members["node"].to_numpy()[order]
    first_nodes = np.repeat(nodes[group_starts], group_sizes)
    is_in_large_group = np.repeat(group_sizes > MAX_LOW_CARDINALITY, group_sizes)
    is_high_cardinality = is_in_large_group & members["is_identifier"].to_numpy()[order]

    is_edge = ~is_high_cardinality & (nodes != first_nodes)
    new_edges = pl.DataFrame({"left": nodes[is_edge], "right": first_nodes[is_edge]})
    scratch.write_dataset(Dataset.EDGES, f"low-cardinality-{bucket}", new_edges)
    deferred = members.drop("is_identifier")[order[is_high_cardinality]]
    scratch.write_dataset(Dataset.HIGH_CARDINALITY_MEMBERS, bucket, deferred.sort("node"))
    return deferred.height


def _emit_high_cardinality_members(scratch: ScratchStore, chunk: int) -> Iterator[tuple[int, ShuffleBlock]]:
    """Yield blocks of the high-cardinality members in `chunk`, with their identifiers and name keys."""
    members = scratch.scan_dataset(Dataset.HIGH_CARDINALITY_MEMBERS).filter(scratch.is_in_chunk(chunk))
    attributes = scratch.load_frame(f"attributes-{chunk}")
    yield from scratch.split_by_key(members.unique().collect().join(attributes, on="node"))


def _write_high_cardinality_edges(scratch: ScratchStore, bucket: int, blocks: list[ShuffleBlock]) -> int:
    """Determine which values of `bucket` are shared, write the remaining edges, and return the device degree.

    The bucket has every member of its values, so it counts their people as an unpartitioned run would.
    """
    if not blocks:
        return 0
    settings = scratch.plan.settings
    members = pl.concat((block[0] for block in blocks), how="diagonal")
    signatures = members.filter(pl.col("records") > 0).drop("key").unique("node").with_row_index("signature")
    links, shared_values = refuse_shared_values(
        build_links(signatures, settings), signatures, pl.DataFrame(schema=SHARED_COLUMNS), settings
    )
    refused = links.drop_nulls("refusal").unique("identifier")
    refused = refused.select("type", build_link_key_expression(settings))
    # The members also have values that belong to other buckets, which only those buckets can evaluate.
    refused = refused.with_columns(hash=_hash_identifiers(refused, settings)).filter(
        is_in_series("hash", members["key"])
    )
    scratch.write_dataset(
        Dataset.KNOWN_SHARED, bucket, shared_values.join(refused, on=["type", "key"], how="semi")
    )
    scratch.write_edges(f"high-cardinality-{bucket}", members.filter(~is_in_series("key", refused["hash"])))

    strong_hashes = refused.filter(~pl.col("type").is_in(list_weak_types(settings.types)))["hash"]
    strong_members = members.filter(is_in_series("key", strong_hashes))
    scratch.write_edges(f"namesakes-{bucket}", edges.list_namesake_keys(strong_members))
    scratch.write_edges(f"successors-{bucket}", edges.list_successor_keys(strong_members))
    return compute_max_device_degree(links, settings)
