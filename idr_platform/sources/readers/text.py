"""Read a text file, optionally compressed, as blocks of complete UTF-8 lines."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

import chardet
import polars as pl

from idr_platform.errors import IdrError
from idr_platform.sources.compression import MAX_COMPRESSION_RATIO, compute_size_limit, decompress_stream

BLOCK_SIZE = 2**24  # characters per read, and the default limit on line length
UNICODE_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
DEFAULT_CODE_PAGE = "cp1252"
MOJIBAKE_SAMPLE_BYTES = 2**20
# A Unicode non-character. In decoded text, it precedes the hexadecimal form of undecodable bytes.
INVALID_BYTES_MARKER = "\ufdd0"


def _escape_invalid_bytes(error: UnicodeError) -> tuple[str, int]:
    error = cast(UnicodeDecodeError, error)
    return INVALID_BYTES_MARKER + error.object[error.start : error.end].hex(), error.end


codecs.register_error("idr-escape", _escape_invalid_bytes)


def read_blocks(path: Path, code_page: str | None, max_line_length: int | None = None) -> Iterator[bytes]:
    """Yield blocks of complete lines as UTF-8, with line terminators converted to line feeds.

    `code_page` applies if the file is not Unicode. Raises IdrError if a line exceeds `max_line_length`, if
    the file exceeds the decompression limit, or if an archive is truncated.
    """
    remaining_size, max_line_length = get_decompression_limit(path), max_line_length or BLOCK_SIZE
    with _open_binary(path) as binary:
        encoding = detect_encoding(binary.read(BLOCK_SIZE), code_page)
        binary.seek(0)
        stream = io.TextIOWrapper(binary, encoding, errors="idr-escape")
        while text := stream.read(BLOCK_SIZE):
            line_remainder = stream.readline(max_line_length)
            if len(line_remainder) == max_line_length:
                raise IdrError(f"A line is longer than the limit of {max_line_length:,} characters.")
            remaining_size -= len(text) + len(line_remainder)
            if remaining_size < 0:
                raise IdrError(
                    f"The file decompresses to more than the limit of {MAX_COMPRESSION_RATIO} times its size."
                )
            yield (text + line_remainder).encode().removeprefix(codecs.BOM_UTF8)


def get_decompression_limit(path: Path) -> int:
    return compute_size_limit(path.stat().st_size)


def estimate_line_count(path: Path) -> int:
    """Estimate the number of lines by extrapolating from the first block."""
    with path.open("rb") as file, decompress_stream(file) as stream:
        line_count = stream.read(BLOCK_SIZE).count(b"\n")
        return round(line_count * path.stat().st_size / file.tell())


def split_lines(block: bytes) -> pl.Series:
    # polars decompresses input that starts with an archive's magic bytes, so prepend an empty line.
    return pl.read_lines(b"\n" + block).to_series().slice(1)


def join_lines(lines: pl.Series) -> bytes:
    buffer = io.BytesIO()
    lines.to_frame().write_csv(buffer, include_header=False, quote_style="never")
    return buffer.getvalue()


def is_unicode(path: Path) -> bool:
    """Return whether the file's first block is valid UTF-8 or UTF-16."""
    head = read_head(path)
    if head.isascii():
        return True
    encoding = detect_encoding(head, DEFAULT_CODE_PAGE).lower()
    # `detect_encoding` tolerates some invalid bytes. The block may end inside a character.
    text = codecs.getincrementaldecoder(encoding)("idr-escape").decode(head)
    return encoding in UNICODE_ENCODINGS and INVALID_BYTES_MARKER not in text


def read_head(path: Path) -> bytes:
    with _open_binary(path) as binary:
        return binary.read(BLOCK_SIZE)


def read_first_character(path: Path) -> bytes:
    """Return the first byte that is neither white space nor part of a byte order mark."""
    with _open_binary(path) as binary:
        return binary.read(1024).lstrip(b"\xef\xbb\xbf\xff\xfe\x00 \t\r\n")[:1]


@contextmanager
def _open_binary(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as file, decompress_stream(file) as binary:
        yield binary


def detect_encoding(head: bytes, code_page: str | None) -> str:
    """Return the Unicode encoding of `head`, or else `code_page` (default: DEFAULT_CODE_PAGE).

    Code pages are not told apart, because names are too short for statistical detection.
    """
    candidate = code_page or DEFAULT_CODE_PAGE
    try:
        encoding = chardet.detect(
            head,
            max_bytes=BLOCK_SIZE,
            include_encodings=["ascii", *UNICODE_ENCODINGS, candidate],
            no_match_encoding=candidate,
        )["encoding"]
    except ValueError:
        raise IdrError(f"The `encoding` {candidate} is not supported. Save the file as UTF-8.") from None
    if encoding is None:
        raise IdrError("The file is not text. Unzip it, or give it its extension, such as .xlsx or .parquet.")
    if encoding == "ascii":
        return code_page or "utf-8"
    # chardet rules out UTF-8 at the first invalid byte, although the code page would garble all other rows.
    if encoding.lower() in UNICODE_ENCODINGS:
        return encoding
    is_damaged_utf8 = _is_mostly_utf8(head) if code_page else has_mojibake(head, candidate)
    return "utf-8" if is_damaged_utf8 else encoding


def has_mojibake(head: bytes, code_page: str) -> bool:
    """Return whether decoding `head` with `code_page` gives garbled UTF-8, such as `JosÃ©`."""
    import ftfy

    # ftfy recognises even a minority of UTF-8 rows, but only in some scripts and code pages.
    return _is_mostly_utf8(head) or ftfy.is_bad(_sample_non_ascii(head).decode(code_page, "replace"))


def _is_mostly_utf8(head: bytes) -> bool:
    """Return whether most runs of non-ASCII bytes are valid UTF-8. In a code page, few are, by chance."""
    runs = re.findall(rb"[\x80-\xff]+", _sample_non_ascii(head))
    valid_count = sum(run.decode(errors="ignore").encode() == run for run in runs)
    return 2 * valid_count > len(runs)


def _sample_non_ascii(head: bytes) -> bytes:
    return head.lstrip(bytes(range(128)))[:MOJIBAKE_SAMPLE_BYTES]
