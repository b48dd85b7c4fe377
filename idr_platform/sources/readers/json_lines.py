"""Read JSON Lines, and JSON files that contain one list of objects. Every value is read as text."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import polars as pl

from idr_platform.core.json_depth import exceeds_json_depth
from idr_platform.core.normalise.extended_json import DATE_KEY, unwrap_dates
from idr_platform.errors import IdrError
from idr_platform.sources.quarantine_reasons import QuarantineReason
from idr_platform.sources.readers.header_detection import MAX_COLUMNS
from idr_platform.sources.readers.table import (
    LINE,
    PAYLOAD,
    ReadRequest,
    Table,
    escape_column_name,
    flatten_nested_columns,
    fold_column_name,
    split_list_key,
)
from idr_platform.sources.readers.text import (
    INVALID_BYTES_MARKER,
    estimate_line_count,
    join_lines,
    read_blocks,
    split_lines,
)

MAX_DOCUMENT_BYTES = 2**28  # applies to a file that is one list, which is parsed in memory
MAX_JSON_DEPTH = 100  # nesting levels of one row
MAX_ENVELOPE_DEPTH = 2  # the levels around the rows in `{"data": [...]}`
MAX_PATH_DEPTH = 8  # nesting levels that are searched for columns
KEY_SAMPLE_SIZE = 100  # lines per block from which the spelling of keys is taken
NON_WHITESPACE = re.compile(r"\S")
ENVELOPE_KEYS = ("batch", "data", "results", "records", "items", "rows")

type JsonPath = tuple[str, ...]


def read_json(path: Path, request: ReadRequest) -> Iterator[Table]:
    """Yield one table per block of lines, so that a large file is never fully in memory."""
    first_line = 1
    blocks = _iter_line_blocks(path, request)
    for block in blocks:
        lines = split_lines(block)
        if request.sample_size:
            line_count = estimate_line_count(path) if next(blocks, None) else len(lines)
            table = parse_lines(lines.head(request.sample_size), request)
            yield (
                replace(table, total_row_count=line_count)
                if line_count > min(request.sample_size, len(lines))
                else table
            )
            return
        yield parse_lines(lines, request, first_line=first_line)
        first_line += len(lines)


def parse_lines(lines: pl.Series, request: ReadRequest, *, first_line: int = 1) -> Table:
    """Return the requested columns under dotted names, with LINE and PAYLOAD.

    A line that is not a JSON object, or is nested deeper than MAX_JSON_DEPTH, goes to quarantine.
    """
    rows = lines.to_frame(PAYLOAD).with_row_index(LINE, first_line).cast({LINE: pl.Int64})
    text = pl.col(PAYLOAD)
    rows = rows.filter(text.str.contains(r"\S"))
    rows = rows.with_columns(
        reason=pl.when(text.str.contains(INVALID_BYTES_MARKER, literal=True))
        .then(pl.lit(QuarantineReason.BAD_ENCODING))
        .when(~text.str.contains(r"^\s*\{"))
        .then(pl.lit(QuarantineReason.NOT_AN_OBJECT))
        .when(_is_too_deep(rows[PAYLOAD]))
        .then(pl.lit(QuarantineReason.INVALID_JSON))
    )
    schema = _build_schema(_select_paths(rows[PAYLOAD], request))
    try:
        cells = _parse_cells(rows, schema)
    except pl.exceptions.ComputeError:
        rows = _repair_lines(rows)
        cells = _parse_cells(rows, schema)
    valid_rows = rows.filter(pl.col("reason").is_null()).drop("reason")
    quarantine = rows.drop_nulls("reason").select(line=LINE, reason="reason", payload=PAYLOAD)
    cells = _unwrap_date_columns(flatten_nested_columns(cells.lazy()).collect(), request)
    return Table(cells.hstack(valid_rows), quarantine, is_sparse=True)


def _unwrap_date_columns(cells: pl.DataFrame, request: ReadRequest) -> pl.DataFrame:
    """Unwrap extended JSON dates, except in a column whose `$date` key is itself requested."""
    wrapped = {name.partition(f".{DATE_KEY}")[0] for name in request.columns or () if DATE_KEY in name}
    return pl.DataFrame([column if column.name in wrapped else unwrap_dates(column) for column in cells])


def _is_too_deep(lines: pl.Series) -> pl.Series:
    # Only a line with more opening brackets than the limit can exceed it, which avoids Python per line.
    bracket_counts = lines.str.count_matches("{", literal=True) + lines.str.count_matches("[", literal=True)
    is_candidate = bracket_counts > MAX_JSON_DEPTH
    indexes = is_candidate.arg_true()
    if indexes.is_empty():
        return is_candidate
    results = [exceeds_json_depth(line.encode(), MAX_JSON_DEPTH) for line in lines.gather(indexes)]
    return is_candidate.scatter(indexes, results)


def _repair_lines(rows: pl.DataFrame) -> pl.DataFrame:
    """Repair lines whose only error is `NaN` or a trailing comma, and set `reason` on other invalid lines."""
    lines, reasons = rows[PAYLOAD].clone(), rows["reason"].clone()
    invalid_indexes = (reasons.is_null() & ~_is_json(lines)).arg_true()
    parsed = [parse_json_value(line.rstrip(", \t")) for line in lines.gather(invalid_indexes)]
    repaired = pl.Series([None if item is None else json.dumps(item) for item in parsed], dtype=pl.String)
    is_repaired = _is_json(repaired)
    return rows.with_columns(
        lines.scatter(invalid_indexes.filter(is_repaired), repaired.filter(is_repaired)),
        reasons.scatter(invalid_indexes.filter(~is_repaired), QuarantineReason.INVALID_JSON.value),
    )


def _is_json(lines: pl.Series) -> pl.Series:
    return lines.str.json_path_match("$").is_not_null()


def _parse_cells(rows: pl.DataFrame, schema: dict[str, Any]) -> pl.DataFrame:
    lines = rows.filter(pl.col("reason").is_null())[PAYLOAD]
    if lines.is_empty():
        return pl.DataFrame(schema=schema)
    # `ignore_errors` nulls a value of the wrong type, such as `"traits": []`. Bad syntax still raises.
    return pl.read_ndjson(join_lines(lines), schema=schema, ignore_errors=True)


def _select_paths(lines: pl.Series, request: ReadRequest) -> set[JsonPath]:
    """Return the JSON paths to read: each requested column, as spelled in the settings or in the file."""
    sampled_lines = (
        lines if request.columns is None else lines.gather_every(len(lines) // KEY_SAMPLE_SIZE + 1)
    )
    path_counts = Counter(path for line in sampled_lines for path in _iter_paths(parse_json_value(line)))
    if request.columns is None:
        path_counts = Counter(
            {path: count for path, count in path_counts.items() if DATE_KEY not in path[1:]}
        )
        parent_paths = {path[:-1] for path in path_counts}
        return set(
            islice((path for path, _ in path_counts.most_common() if path not in parent_paths), MAX_COLUMNS)
        )
    paths_by_folded_name: dict[str, set[JsonPath]] = {}
    for path in path_counts:
        paths_by_folded_name.setdefault(fold_column_name(".".join(path)), set()).add(path)
    selected = set()
    list_names = [keyed[0] for name in request.columns if (keyed := split_list_key(name))]
    for name in (*request.columns, *list_names):
        parts = name.split(".")
        # A list is read whole, as text; `find_column` takes the item from it.
        configured_path = tuple(
            parts[: next((n for n, part in enumerate(parts) if n and part.isdigit()), None)]
        )
        file_paths = paths_by_folded_name.get(fold_column_name(".".join(configured_path)), set())
        selected |= {configured_path} if configured_path in file_paths or not file_paths else file_paths
    return selected


def parse_json_value(text: str) -> Any:
    """Return the parsed `text`, or None if it is invalid or nested deeper than MAX_JSON_DEPTH."""
    if exceeds_json_depth(text.encode(), MAX_JSON_DEPTH):
        return None
    try:
        return json.loads(text, parse_constant=lambda _: None)
    except ValueError:
        return None


def _iter_paths(value: Any, parent_path: JsonPath = ()) -> Iterator[JsonPath]:
    if isinstance(value, dict) and len(parent_path) < MAX_PATH_DEPTH:
        for key, child in value.items():
            if key.isprintable() and escape_column_name(key) == key:
                yield (*parent_path, key)
                yield from _iter_paths(child, (*parent_path, key))


def _build_schema(paths: Iterable[JsonPath]) -> dict[str, Any]:
    """Return a nested schema of String fields. An object that is itself requested is read as JSON text."""
    suffixes_by_key: dict[str, list[JsonPath]] = {}
    for path in sorted(paths):
        suffixes_by_key.setdefault(path[0], []).append(path[1:])
    return {
        key: pl.String if () in suffixes else pl.Struct(_build_schema(suffixes))
        for key, suffixes in suffixes_by_key.items()
    } or {"": pl.String}


def _iter_line_blocks(path: Path, request: ReadRequest) -> Iterator[bytes]:
    """Yield the file's blocks of lines. A file that is one JSON document yields one line per item."""
    blocks = read_blocks(path, request.encoding, max_line_length=MAX_DOCUMENT_BYTES)
    first_block = next(blocks, b"")
    first_line, _, rest = first_block.lstrip().partition(b"\n")
    is_single_line = not rest.strip()
    is_indented = not first_line.startswith(b'{"') and re.search(rb"(?m)^[\[{] *$", first_block[:4096])
    if not (first_line.startswith(b"[") or is_indented or (is_single_line and first_line)):
        yield from chain([first_block], blocks)
        return
    text = bytearray(first_block)
    for block in blocks:
        text += block
        if len(text) > MAX_DOCUMENT_BYTES:
            raise IdrError(
                f"The JSON list is larger than the limit of {MAX_DOCUMENT_BYTES:,} bytes. Use JSON Lines."
            )
    try:
        items = [item for document in _parse_documents(bytes(text)) for item in _extract_items(document)]
    except ValueError as error:
        if not (is_single_line or rest.lstrip().startswith(b'{"')) or (
            is_single_line and first_line.startswith(b"[")
        ):
            detail = f"line {error.lineno}: {error.msg}" if isinstance(error, json.JSONDecodeError) else error
            raise IdrError(
                f"The file is neither JSON Lines nor a valid JSON list of objects ({detail})."
            ) from None
        yield bytes(text)
    else:
        yield "".join(json.dumps(item) + "\n" for item in items).encode()


def _parse_documents(content: bytes) -> Iterator[Any]:
    """Yield each top-level JSON value (`jq` writes several). Raises ValueError if `content` is invalid."""
    if exceeds_json_depth(content, MAX_JSON_DEPTH + MAX_ENVELOPE_DEPTH):
        raise ValueError(f"it is nested deeper than the limit of {MAX_JSON_DEPTH} levels")
    text = content.decode()
    decoder, position = json.JSONDecoder(parse_constant=lambda _: None), 0
    while start := NON_WHITESPACE.search(text, position):
        document, position = decoder.raw_decode(text, start.start())
        yield document


def _extract_items(document: Any) -> list[Any]:
    if isinstance(document, dict):
        wrapped = (document.get(key) for key in ENVELOPE_KEYS)
        lists = [items for items in wrapped if isinstance(items, list)]
        is_envelope = lists and not {"id", "type", "email", "order_id"} & set(document)
        return lists[0] if is_envelope else [document]
    return document if isinstance(document, list) else [document]
