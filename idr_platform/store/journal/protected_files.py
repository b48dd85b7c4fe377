"""The journal table that lists the files a store must have, with their checksums."""

from pathlib import Path

from idr_platform.store.journal.repository import Repository
from idr_platform.store.journal.schema import UNKNOWN_CHECKSUM, JournalTable
from idr_platform.store.paths import StorePaths


class ProtectedFileRepository(Repository):
    """The accepted checksums of each file. A file has more than one only while it is being replaced."""

    table = JournalTable.PROTECTED_FILES

    def list_paths(self) -> list[Path]:
        rows = self._connection.execute("SELECT DISTINCT name FROM protected_files ORDER BY name")
        return [self._journal.directory / name for (name,) in rows]

    def get_checksums(self, path: Path) -> set[str]:
        query = "SELECT checksum FROM protected_files WHERE name = ?"
        return {checksum for (checksum,) in self._connection.execute(query, (self._get_name(path),))}

    def add_checksum(self, path: Path, checksum: str) -> None:
        query = "INSERT OR IGNORE INTO protected_files VALUES (?, ?)"
        self._connection.execute(query, (self._get_name(path), checksum))

    def delete_checksums(self, path: Path) -> None:
        self._connection.execute("DELETE FROM protected_files WHERE name = ?", (self._get_name(path),))

    def register_manifest(self) -> None:
        """Record that the manifest must exist. It contains its own checksum."""
        path = StorePaths(self._journal.directory).manifest
        # Tested first, so that only the first publication waits for the journal's write lock.
        if not self.get_checksums(path):
            self.add_checksum(path, UNKNOWN_CHECKSUM)

    def _get_name(self, path: Path) -> str:
        return path.relative_to(self._journal.directory).as_posix()
