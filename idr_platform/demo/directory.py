"""Prepares the demo directory without overwriting a user's files."""

import shutil
import tempfile
from pathlib import Path

from idr_platform.demo.retailer import write_retailer
from idr_platform.errors import IdrError

MARKER_FILE = ".idr-demo"


def prepare_demo_directory(directory: Path) -> None:
    """Write the sample retailer to `directory` and delete any previous demo store. Other files are kept.

    Raises IdrError if `directory` is not empty and was not created by the demo, or if a demo file was edited.
    """
    if directory.exists() and any(directory.iterdir()) and not (directory / MARKER_FILE).is_file():
        raise IdrError(f"{directory} is not empty and is not a demo directory. Run: idr demo DIRECTORY")
    with tempfile.TemporaryDirectory() as scratch:
        write_retailer(Path(scratch))
        files = {path.name: path.read_bytes() for path in Path(scratch).iterdir()}
    for name, content in sorted(files.items()):
        # If the settings or sources were edited, the store may contain the user's own data and decisions.
        if (directory / name).exists() and (directory / name).read_bytes() != content:
            raise IdrError(
                f"{directory / name} differs from the demo's version, so nothing was changed. "
                "Delete the directory, or choose another: idr demo DIRECTORY"
            )
    directory.mkdir(parents=True, exist_ok=True)
    (directory / MARKER_FILE).write_text(
        "`idr demo` created this directory and resets it.\n", encoding="utf-8"
    )
    if (directory / ".idr").exists():
        shutil.rmtree(directory / ".idr")
    # A new store has no ledger entry for the previous demo's file, and would refuse to overwrite it.
    (directory / "audiences" / "vip.csv").unlink(missing_ok=True)
    for name, content in files.items():
        (directory / name).write_bytes(content)
