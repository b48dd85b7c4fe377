"""The adapter for a CSV file that contains exactly the audience."""

from contextlib import AbstractContextManager
from pathlib import Path

import polars as pl

from idr_platform.core import object_storage
from idr_platform.core.atomic_files import replace_atomically
from idr_platform.core.http_client import RetryingClient
from idr_platform.core.ledger_entries import EntryState
from idr_platform.sync.destinations.adapter import Adapter, BatchResult


class FileAdapter(Adapter):
    add_batch_size = remove_batch_size = 1_000_000

    def __init__(self, client: RetryingClient, path: Path | str, fields: list[str]) -> None:
        """`path` is a string only if it is an object URL."""
        super().__init__(client)
        self.path, self.fields = path, fields

    def begin_sync(self, members: pl.DataFrame) -> None:
        """Replace the file atomically. Writing it on every sync also repairs an edited or deleted file."""
        from idr_platform.queries.export import escape_formulas  # lazy: a dry run does not need DuckDB

        rows = members.drop("fields")
        if self.fields:
            fields = members["fields"].str.json_decode(pl.Struct(dict.fromkeys(self.fields, pl.String)))
            rows = rows.hstack(fields.struct.unnest())
        with self._replace_file() as temporary_path:
            rows.sort("profile_id").select(escape_formulas(pl.all())).write_csv(temporary_path)

    def _replace_file(self) -> AbstractContextManager[Path]:
        if isinstance(self.path, str):
            return object_storage.replace_object(self.path)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        return replace_atomically(self.path, delete_orphans=True)

    def add_members(self, batch: pl.DataFrame) -> BatchResult:
        return BatchResult(EntryState.CONFIRMED)

    def remove_members(self, batch: pl.DataFrame) -> BatchResult:
        return BatchResult(EntryState.CONFIRMED)
