"""Writes and compacts table files. Obtain a `TableFileWriter` from a `StoreWriter`.

A table is a base file plus deltas. Each row belongs to a component. An incremental run supersedes the
components in its scope and adds their rows again under new numbers, so one list of superseded components
serves all tables.
"""

import os
import re
import secrets
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from idr_platform.core.atomic_files import fsync_paths
from idr_platform.core.directories import create_private_directory
from idr_platform.store.checksums import get_cached_checksum
from idr_platform.store.paths import StorePaths
from idr_platform.store.snapshot import Snapshot
from idr_platform.store.tables import Table, TableFiles

type Rows = pl.DataFrame | pl.LazyFrame

LARGE_FILE_ROW_COUNT = 500_000  # files of at least this size are never merged
MAX_SMALL_FILE_COUNT = 8  # per table
MAX_SUPERSEDED_FRACTION = 1 / 3
ROW_GROUP_SIZE = 65_536
# A records file of at least MIN_SPARSE_ROW_COUNT rows omits the SPARSE_COLUMNS that are entirely null.
MIN_SPARSE_ROW_COUNT = 100_000
SPARSE_COLUMNS = ("created", "amount", "refund", "currency", "ip", "user_agent", "entity_id")


@dataclass(frozen=True)
class TableFileWriter:
    """Adds files to the store, and never changes or deletes one. It can be pickled for worker processes."""

    paths: StorePaths
    output_directory: Path  # the returned file names are relative to `paths.tables`

    def write_table_file(self, table: Table, rows: Rows) -> TableFiles:
        """Write `rows` durably, and return the manifest entries of the new files."""
        files = self._encode_rows(table, rows)
        self._fsync_files(files)
        return files

    def write_tables(
        self, snapshot: Snapshot, added: Mapping[Table, Rows], replaced: Mapping[Table, Rows]
    ) -> Snapshot:
        """Return `snapshot` with the `added` rows appended and the `replaced` tables overwritten."""
        tables = {table: {} if table in replaced else files for table, files in snapshot.tables.items()}
        pending = {
            table: rows
            for table, rows in {**added, **replaced}.items()
            if not (tables.get(table) and isinstance(rows, pl.DataFrame) and rows.is_empty())
        }
        # The largest table comes first, so that its fsync overlaps with the encoding of the others.
        with ThreadPoolExecutor(2) as encode_pool, ThreadPoolExecutor(2) as fsync_pool:

            def write_table(table: Table) -> tuple[TableFiles, Future[None]]:
                files = self._encode_rows(table, pending[table])
                fsync = fsync_pool.submit(self._fsync_files, files)
                # Hashed during the wait for the disk, so that writing the manifest finds the result cached.
                for file_name in files:
                    get_cached_checksum(self.paths.get_table_file(file_name))
                return files, fsync

            for table, (files, fsync) in zip(pending, encode_pool.map(write_table, pending), strict=True):
                fsync.result()
                tables[table] = tables.get(table, {}) | files
        return replace(snapshot, tables=tables)

    def compact_tables(self, snapshot: Snapshot, live_record_count: int) -> Snapshot:
        """Merge small deltas or, above MAX_SUPERSEDED_FRACTION, drop all superseded rows."""
        if snapshot.count_rows(Table.RECORDS) * (1 - MAX_SUPERSEDED_FRACTION) > live_record_count:
            return self.drop_superseded_rows(snapshot)
        tables = dict(snapshot.tables)
        for table, files in snapshot.tables.items():
            if merged := _select_files_to_merge(files):
                rows = replace(snapshot, tables=snapshot.tables | {table: merged}).scan_table(table)
                unmerged = {name: row_count for name, row_count in files.items() if name not in merged}
                tables[table] = unmerged | self.write_table_file(table, rows)
        return replace(snapshot, tables=tables)

    def drop_superseded_rows(self, snapshot: Snapshot) -> Snapshot:
        """Rewrite every table that has a `component` column with only its live rows."""
        scans = {table: snapshot.scan_table(table) for table in snapshot.tables if table != Table.SUPERSEDED}
        by_component: dict[Table, Rows] = {
            table: rows for table, rows in scans.items() if "component" in rows.collect_schema()
        }
        rewritten = self.write_tables(snapshot, added={}, replaced=by_component)
        return replace(rewritten, tables={table: rewritten.tables[table] for table in scans})

    def _encode_rows(self, table: Table, rows: Rows) -> TableFiles:
        if table == Table.RECORDS and isinstance(rows, pl.DataFrame) and rows.height >= MIN_SPARSE_ROW_COUNT:
            counts = rows.select(pl.selectors.by_name(SPARSE_COLUMNS, require_all=False).count())
            if null_columns := [column.name for column in counts if not column.item()]:
                # A second file with no rows gives readers the full schema.
                return self._encode_rows(table, rows.drop(null_columns)) | self._encode_rows(
                    table, rows.clear()
                )
        path = create_private_directory(self.output_directory) / f"{table}-{secrets.token_hex(6)}.parquet"
        file_name = path.relative_to(create_private_directory(self.paths.tables), walk_up=True).as_posix()
        # Ids are most of the bytes. Compression doubles the write time and saves a third of the space.
        try:
            rows.lazy().sink_parquet(path, compression="uncompressed", row_group_size=ROW_GROUP_SIZE)
        except pl.exceptions.ComputeError as error:
            # Polars reports some I/O errors, such as a full disk, as a ComputeError.
            if not (match := re.search(r"\(os error (\d+)\)", str(error))):
                raise
            raise OSError(int(match[1]), os.strerror(int(match[1])), str(path)) from None
        if isinstance(rows, pl.DataFrame):
            return {file_name: rows.height}
        return {file_name: pl.scan_parquet(path, glob=False).select(pl.len()).collect().item()}

    def _fsync_files(self, files: TableFiles) -> None:
        fsync_paths(*map(self.paths.get_table_file, files))


def _select_files_to_merge(files: TableFiles) -> TableFiles:
    """Return the newest small files if there are more than MAX_SMALL_FILE_COUNT, and otherwise none."""
    small_files = [(name, row_count) for name, row_count in files.items() if row_count < LARGE_FILE_ROW_COUNT]
    if len(small_files) <= MAX_SMALL_FILE_COUNT:
        return {}
    # Start at the first file that is no larger than all later ones together, and merge at least two. Merging
    # only files of similar size rewrites each row a logarithmic number of times.
    row_counts = [row_count for _, row_count in small_files]
    last_start = len(row_counts) - 2
    starts = (index for index in range(last_start) if row_counts[index] <= sum(row_counts[index + 1 :]))
    return dict(small_files[next(starts, last_start) :])
