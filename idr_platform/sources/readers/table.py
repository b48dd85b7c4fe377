"""The input and output types of the readers, and the matching of configured column names to a file's."""

import difflib
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import polars as pl

from idr_platform.core.columns import QUARANTINE_COLUMNS
from idr_platform.sources.quarantine_reasons import QuarantineReason

# The columns that text readers add: a row's line number in its file, and its original text.
LINE = "$line"
PAYLOAD = "$payload"
# In a list of key-value pairs: the fields that can hold the key, and the typed value fields of GA4.
PAIR_KEY_FIELDS = ("key", "name")
PAIR_VALUE_FIELDS = ("string_value", "int_value", "double_value", "float_value")


def build_quarantine(rows: Sequence[tuple[int, QuarantineReason, str]] = ()) -> pl.DataFrame:
    """Return a frame with the columns line, reason and payload."""
    return pl.DataFrame(rows, schema=QUARANTINE_COLUMNS, orient="row")


@dataclass(frozen=True)
class Table:
    """A file's rows under the file's own column names, and the rows that could not be parsed."""

    frame: pl.DataFrame
    quarantine: pl.DataFrame = field(default_factory=build_quarantine)
    table_name: str | None = None  # the sheet or table, if the file has several
    is_sparse: bool = False  # each row has its own set of keys, as in JSON
    total_row_count: int | None = None  # the file's row count, if `frame` is a sample
    delimiter: str | None = None  # of a delimited file with several columns
    partition_columns: Sequence[str] = ()  # those that come from the file's directory names


@dataclass(frozen=True)
class ReadRequest:
    """The columns and rows to read from a file, and the parsing options."""

    columns: Sequence[str] | None  # None for all
    is_known_column: Callable[[str], bool]  # distinguishes the header from title rows above it
    table_name: str | None = None
    encoding: str | None = None
    has_header: bool = True
    sample_size: int | None = None  # read approximately this many rows
    categorical_columns: Sequence[str] = ()  # low-cardinality columns, read as Categorical from Parquet
    row_range: tuple[int, int] | None = None  # Parquet only: the offset and the row count
    delimiter: str | None = None  # None to detect it

    def select_columns(self, available: Sequence[str]) -> list[str]:
        """Return the requested columns among `available`, or all of them if none matches.

        Names similar to a missing column are included, so that the error message can suggest them.
        """
        selected = {
            name for requested in self.columns or () for name, _ in match_column_names(requested, available)
        }
        for requested in self.columns or ():
            if not match_column_names(requested, available):
                selected.update(find_similar_names(requested, available))
        return [name for name in available if name in selected] or list(available)


def escape_column_name(name: str) -> str:
    """Prefix `name` with `_` if polars would treat it as a pattern (`*`, `^a$`), or if it is reserved."""
    is_special = name in ("*", LINE, PAYLOAD) or (name.startswith("^") and name.endswith("$"))
    return f"_{name}" if is_special else name


@lru_cache(maxsize=2**14)
def fold_column_name(name: str) -> str:
    """Return `name` in lower case, without spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def split_list_key(name: str) -> tuple[str, str] | None:
    """Return the list column and the key of a name such as `event_params[currency]`, or None."""
    match = re.fullmatch(r"([^\[]+)\[([^\]'\\]+)\]", name)
    return (match[1], match[2]) if match else None


def match_column_names(requested: str, available: Iterable[str]) -> list[tuple[str, list[str]]]:
    """Return the columns that match the longest prefix of the dotted name `requested`.

    Each comes with the remaining path segments. An exact match takes precedence over folded matches.
    The key of `list[key]` is a last segment, `[key]`.
    """
    names = [name for name in available if name not in (LINE, PAYLOAD)]
    keyed = split_list_key(requested)
    list_matches = match_column_names(keyed[0], names) if keyed else []
    if keyed and list_matches and requested not in names:
        return [(name, [*json_path, f"[{keyed[1]}]"]) for name, json_path in list_matches]
    parts = requested.split(".")
    for prefix_length in range(len(parts), 0, -1):
        prefix = ".".join(parts[:prefix_length])
        matches = (
            [prefix]
            if prefix in names
            else [name for name in names if fold_column_name(name) == fold_column_name(prefix)]
        )
        if matches:
            return [(name, parts[prefix_length:]) for name in matches]
    return []


def find_similar_names(requested: str, available: Iterable[str]) -> list[str]:
    return difflib.get_close_matches(requested, available, n=1, cutoff=0.7)


def find_column(frame: pl.DataFrame, requested: str) -> pl.Series | None:
    """Return the column named `requested`, or None. A dotted name may continue into a column of JSON text.

    `list[key]` selects the value for `key` from a column of lists of key-value pairs.
    """
    keyed = split_list_key(requested)
    # The JSON reader returns an all-null column for a requested name that no line has.
    if keyed and not (requested in frame and frame[requested].count()):
        lists = find_column(frame, keyed[0])
        if lists is not None and lists.dtype in (pl.String, pl.Null):
            return _select_pair_values(lists.cast(pl.String), keyed[1])
    for name, json_path in match_column_names(requested, frame.columns):
        column = frame[name]
        if not json_path:
            return column
        if column.dtype == pl.String and (
            column.null_count() == len(column) or column.str.contains(r"^\s*[\[{]").any()
        ):
            steps = "".join(
                f"[{step if step.isdigit() else json.dumps(step, ensure_ascii=False)}]" for step in json_path
            )
            return column.str.json_path_match(f"${steps}")
    return None


def _select_pair_values(lists: pl.Series, key: str) -> pl.Series:
    value = pl.col("value")
    typed_values = (value.str.json_path_match(f"$.{field}") for field in PAIR_VALUE_FIELDS)
    matches = (value.str.json_path_match(f"$[?(@.{field} == '{key}')].value") for field in PAIR_KEY_FIELDS)
    values = lists.to_frame("value").select(pl.coalesce(matches))
    is_typed = value.str.contains(rf'^\{{"(?:{"|".join(PAIR_VALUE_FIELDS)}|set_timestamp_micros)"')
    return values.select(pl.when(is_typed).then(pl.coalesce(typed_values)).otherwise(value)).to_series()


def flatten_nested_columns(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Expand structs into columns with dotted names, and encode lists as JSON text."""
    schema = frame.collect_schema()
    if not any(dtype.is_nested() for dtype in schema.values()):
        return frame
    leaves: dict[str, pl.Expr] = {}

    def add_leaves(name: str, column: pl.Expr, dtype: object) -> None:
        if isinstance(dtype, pl.Struct):
            for index, child in enumerate(dtype.fields):
                add_leaves(f"{name}.{child.name}", column.struct[index], child.dtype)
            return
        if isinstance(dtype, pl.List | pl.Array):
            wrapped = pl.struct(column.alias("v")).struct.json_encode()
            column = pl.when(column.is_not_null()).then(
                wrapped.str.strip_prefix('{"v":').str.strip_suffix("}")
            )
        leaves[name] = pl.coalesce(leaves[name], column) if name in leaves else column

    for index, (name, dtype) in enumerate(schema.items()):
        add_leaves(name, pl.nth(index), dtype)
    return frame.select(column.alias(name) for name, column in leaves.items())
