"""A process-wide cache of decoded table files, which `Snapshot.scan_table` reads in place of the disk."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

# Above this many ids, one pass over the ids is as fast as one pass over the hashes per id.
MAX_HASHED_LOOKUP_IDS = 30


@dataclass(frozen=True)
class CachedFile:
    rows: pl.LazyFrame
    record_id_hashes: pl.Series | None  # one per row, if the file has a `record_id` column

    def scan_rows(self, record_ids: pl.Series | None) -> pl.LazyFrame:
        """Return the rows. If `record_ids` is given, rows with other ids may be omitted."""
        import polars as pl

        if self.record_id_hashes is None or record_ids is None:
            return self.rows
        hashes = _hash_record_ids(record_ids).unique()
        if len(hashes) > MAX_HASHED_LOOKUP_IDS:
            return self.rows
        matches = ((self.record_id_hashes == value).arg_true() for value in hashes)
        return self.rows.collect()[pl.concat([hashes.clear(), *matches])].lazy()


_cached_files: dict[Path, CachedFile] = {}


def get_cached_file(path: Path) -> CachedFile | None:
    return _cached_files.get(path)


def replace_cached_files(directory: Path, paths: list[Path]) -> None:
    """Cache `paths` and evict every other file under `directory`. Only uncached files are read."""
    for path in set(_cached_files.copy()) - set(paths):
        if path.is_relative_to(directory):
            del _cached_files[path]
    for path in paths:
        if path not in _cached_files:
            _cached_files[path] = _load_file(path)


def _load_file(path: Path) -> CachedFile:
    import polars as pl

    scan = pl.scan_parquet(path, glob=False)
    columns = []
    # One column at a time, so that an all-null column is released before the next one is read.
    for name in scan.collect_schema():
        column = scan.select(name).collect().to_series()
        columns.append(column.rechunk() if column.count() else column.clear(len(column)))
    rows = pl.DataFrame(columns)
    return CachedFile(rows.lazy(), _hash_record_ids(rows["record_id"]) if "record_id" in rows else None)


def _hash_record_ids(record_ids: pl.Series) -> pl.Series:
    """Return 32-bit hashes, which are much faster to search than strings."""
    import polars as pl

    return record_ids.hash().cast(pl.UInt32, wrap_numerical=True)
