"""Directories that only their owner can enter."""

from pathlib import Path


def create_private_directory(directory: Path) -> Path:
    """Create `directory` and its missing parents with mode 0700, and return it.

    A new `.idr` directory also gets a `.gitignore`, so that personal data is not committed by accident.
    """
    if not directory.is_dir():
        create_private_directory(directory.parent)
        directory.mkdir(mode=0o700, exist_ok=True)
        if directory.name == ".idr":
            (directory / ".gitignore").write_text("*\n")
    return directory
