"""Selects the current version of each record across chunks, and writes edges between the versions."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import polars as pl

from idr_platform.core.factorisation import find_duplicate_candidates
from idr_platform.pipeline.partitioned.engine import Engine, ShuffleBlock
from idr_platform.pipeline.partitioned.scratch_store import Dataset, ScratchStore
from idr_platform.pipeline.stages.ingest import IngestResult
from idr_platform.pipeline.stages.scope import Scope, build_scope
from idr_platform.sources.evidence import RECORD_KEY_COLUMNS, Evidence
from idr_platform.sources.signature_accumulator import combine_evidence

ROW_LOCATION_COLUMNS = {"chunk": pl.UInt16(), "row": pl.UInt32()}
KEY_HASH_COLUMNS = {"row": pl.UInt32(), "key": pl.UInt64(), "chunk": pl.UInt16()}


def resolve_record_versions(scratch: ScratchStore, engine: Engine, ingested: IngestResult) -> None:
    """Write the STATUSES dataset and the record key edges.

    A shuffle of hashes finds the few rows whose record key may repeat. Only those are shuffled in full.
    """
    candidate_counts = engine.shuffle(
        partial(_emit_key_hashes, scratch),
        scratch.chunks,
        scratch.bucket_count,
        partial(_write_duplicate_candidates, scratch),
    )
    no_statuses = pl.DataFrame(schema=ROW_LOCATION_COLUMNS | {"status": pl.Categorical()})
    scratch.write_dataset(Dataset.STATUSES, "empty", no_statuses)
    if sum(candidate_counts):
        engine.shuffle(
            partial(_emit_duplicate_versions, scratch),
            scratch.chunks,
            scratch.bucket_count,
            partial(_select_current_versions, scratch, ingested),
        )


def load_chunk_scope(scratch: ScratchStore, chunk: int, ingested: IngestResult) -> Scope:
    """Load `chunk` as a scope, with the statuses that an unpartitioned run would give its records."""
    evidence = combine_evidence([scratch.load_chunk(chunk)], [])
    scope = build_scope(scratch.plan, scratch.affected, ingested, evidence)
    overrides = scratch.scan_dataset(Dataset.STATUSES).filter(chunk=chunk).collect()
    if overrides.is_empty():
        return scope
    statuses = scope.records["status"].clone().scatter(overrides["row"], overrides["status"])
    return replace(scope, records=scope.records.with_columns(statuses))


def _emit_key_hashes(scratch: ScratchStore, chunk: int) -> Iterator[tuple[int, ShuffleBlock]]:
    """Yield blocks with KEY_HASH_COLUMNS for the records of `chunk`."""
    plan, records = scratch.plan, scratch.load_chunk_records(chunk, list(RECORD_KEY_COLUMNS))
    # The hash of a categorical differs between processes, so sources are numbered by name.
    sources = sorted({load.source for load in plan.state.loads.values()} | set(plan.settings.sources))
    source_numbers = {name: number for number, name in enumerate(sources)}
    source_number = pl.col("source").replace_strict(source_numbers, return_dtype=pl.UInt64)
    key_hash = pl.col("record_id").hash().xor(source_number.hash())
    rows = records.select(key=key_hash, chunk=pl.lit(chunk, pl.UInt16)).with_row_index("row")
    yield from scratch.split_by_key(rows)


def _write_duplicate_candidates(scratch: ScratchStore, bucket: int, blocks: list[ShuffleBlock]) -> int:
    """Write the rows of `blocks` whose key hash repeats, and return their number."""
    rows = pl.concat([pl.DataFrame(schema=KEY_HASH_COLUMNS), *(block[0] for block in blocks)])
    candidates = rows[find_duplicate_candidates(rows.select("key"))]
    scratch.write_dataset(Dataset.DUPLICATE_CANDIDATES, bucket, candidates.sort("chunk"))
    return candidates.height


def _emit_duplicate_versions(scratch: ScratchStore, chunk: int) -> Iterator[tuple[int, ShuffleBlock]]:
    """Yield blocks of records, signatures and locations (KEY_HASH_COLUMNS, node), aligned row by row."""
    candidates = scratch.scan_dataset(Dataset.DUPLICATE_CANDIDATES).filter(chunk=chunk).collect()
    if candidates.is_empty():
        return
    evidence = scratch.load_chunk(chunk)
    records = evidence.records[candidates["row"]]
    locations = candidates.with_columns(scratch.to_nodes(chunk, records["signature"]))
    for bucket, (bucket_locations,) in scratch.split_by_key(locations.with_row_index("index")):
        selected = records[bucket_locations["index"]]
        renumbered = selected.with_columns(signature=pl.int_range(pl.len(), dtype=pl.UInt32))
        yield bucket, [renumbered, evidence.signatures[selected["signature"]], bucket_locations.drop("index")]


def _select_current_versions(
    scratch: ScratchStore, ingested: IngestResult, bucket: int, blocks: list[ShuffleBlock]
) -> None:
    if not blocks:
        return
    evidence = combine_evidence([Evidence(records, signatures) for records, signatures, _ in blocks], [])
    locations = pl.concat(block[2] for block in blocks)
    status = build_scope(scratch.plan, scratch.affected, ingested, evidence).records["status"]
    statuses = locations.select(list(ROW_LOCATION_COLUMNS)).with_columns(status)
    scratch.write_dataset(Dataset.STATUSES, bucket, statuses.sort("chunk"))
    scratch.write_edges(f"record-keys-{bucket}", locations)
