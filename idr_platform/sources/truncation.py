"""Detect a text file that was cut off in the middle of a row."""

from enum import Enum, auto
from pathlib import Path

import polars as pl

from idr_platform.settings.sources import Source
from idr_platform.sources.compression import is_compressed
from idr_platform.sources.files import FileFormat, get_file_format
from idr_platform.sources.locations.source_file import SeekableFile, SourceFile, to_source_file
from idr_platform.sources.quarantine_reasons import QuarantineReason
from idr_platform.sources.readers.json_lines import MAX_DOCUMENT_BYTES
from idr_platform.sources.readers.text import read_blocks

# The quarantine reasons that the first part of a valid row can have.
PARTIAL_ROW_REASONS = (
    QuarantineReason.TOO_FEW_FIELDS,
    QuarantineReason.UNCLOSED_QUOTE,
    QuarantineReason.INVALID_JSON,
    QuarantineReason.BAD_ENCODING,
)
# The last bytes of a terminated line. UTF-16LE puts a zero byte after the character.
LINE_TERMINATORS = (b"\n", b"\r", b"\n\x00", b"\r\x00")


class FileEnding(Enum):
    COMPLETE = auto()
    UNTERMINATED = auto()  # the last row parses, but no line terminator follows it
    PARTIAL_ROW = auto()  # the last row does not parse, and has no terminator outside quotes

    def is_truncated(self, *, was_unterminated: bool) -> bool:
        """Return whether the file was cut off, given how the source's previous file ended.

        A cut inside the last field leaves a row that parses. Some exporters never terminate the last line,
        so a missing terminator counts only if the previous file had one.
        """
        return self is FileEnding.PARTIAL_ROW or (self is FileEnding.UNTERMINATED and not was_unterminated)


def detect_file_ending(file: Path | SourceFile, source: Source, quarantine: pl.DataFrame) -> FileEnding:
    """Classify the end of `file`. `quarantine` has the file's quarantined rows, with line and reason.

    Binary and compressed files are COMPLETE, because their readers raise an error if they are truncated.
    """
    file = to_source_file(file)
    is_text = get_file_format(file) in (FileFormat.DELIMITED, FileFormat.JSON, None)
    if not (is_text and isinstance(file, SeekableFile)):
        return FileEnding.COMPLETE
    is_terminated = file.read_tail(2).endswith(LINE_TERMINATORS)
    # A line terminator inside a quoted value does not end the row.
    if is_terminated and QuarantineReason.UNCLOSED_QUOTE.value not in quarantine["reason"]:
        return FileEnding.COMPLETE
    with file.stage() as local:
        if is_compressed(local.path):
            return FileEnding.COMPLETE
        blocks = read_blocks(local.path, source.encoding, MAX_DOCUMENT_BYTES)
        last_line = sum(block.count(b"\n") for block in blocks) + (0 if is_terminated else 1)
    partial_rows = quarantine.filter(
        pl.col("reason").is_in(list(map(str, PARTIAL_ROW_REASONS))), line=last_line
    )
    if partial_rows.height:
        return FileEnding.PARTIAL_ROW
    return FileEnding.COMPLETE if is_terminated else FileEnding.UNTERMINATED
