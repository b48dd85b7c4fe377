"""Map a table's columns to the roles that the source's settings assign them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import polars as pl

from idr_platform.core.columns import (
    ADOPTED_ID_COLUMN,
    CONSENT_PREFIX,
    CONSENT_TIME_PREFIX,
    ID_PREFIX,
    NUMBER_PREFIX,
    PERSON_COLUMNS,
    PREVIOUS_PREFIX,
    RECORD_COLUMNS,
    UTC_DATETIME,
    filter_by_prefix,
    format_id_column,
)
from idr_platform.core.findings import Finding, merge_findings
from idr_platform.core.normalise.times import get_region_date_order, parse_times
from idr_platform.errors import IdrError
from idr_platform.settings.sources import (
    CALLING_CODE_ROLE,
    FILE_NAME,
    ORDER_ROLES,
    Columns,
    OrderStatus,
    Source,
    to_column_list,
)
from idr_platform.sources.cell_patterns import describe_cells
from idr_platform.sources.consent.states import compute_consent_columns
from idr_platform.sources.orders import compute_order_amounts, parse_statuses
from idr_platform.sources.quarantine_reasons import QuarantineReason
from idr_platform.sources.readers import values
from idr_platform.sources.readers.table import (
    LINE,
    PAYLOAD,
    build_quarantine,
    find_column,
    find_similar_names,
    flatten_nested_columns,
)
from idr_platform.sources.record_ids import build_content_ids, build_key_ids
from idr_platform.sources.row_filter import derive_column, evaluate_filter
from idr_platform.sources.segment import extract_event_columns
from idr_platform.sources.typed_columns import map_fields, map_properties, merge_line_items

# Several columns for one of these roles are concatenated. For other roles, they are coalesced.
CONCATENATED_ROLES = ("full_name", "first_name", "middle_name", "last_name", "address", "address2")
FILTERED_COLUMNS = {"line": pl.Int64, "record_id": pl.String}


@dataclass(frozen=True)
class Batch:
    """The mapped rows of one source input, which the pipeline ingests.

    `rows` has `record_id`, the other mapped record columns (typed), the signature columns (raw text), and
    `brand` if the source has a brand column. `quarantine` has line, reason and payload. `invalid_counts` is
    the number of values set to null, by column. `filtered` has the line and, if the source has a key, the
    record_id of each row that its `filter` excludes.
    """

    rows: pl.DataFrame
    quarantine: pl.DataFrame = field(default_factory=build_quarantine)
    invalid_counts: dict[str, int] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    filtered: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=FILTERED_COLUMNS))
    missing_columns: frozenset[str] = frozenset()  # the source's `optional` columns that the input lacks

    def list_dropped_lines(self) -> pl.Series:
        """Return the line numbers that have no row in `rows`."""
        return pl.concat([self.quarantine["line"], self.filtered["line"]])


def map_rows(table: pl.DataFrame, source: Source, *, file_name: str = "", exact_keys: bool = False) -> Batch:
    """Map each row of `table` to one output row, one quarantine row or one filtered row.

    Raises IdrError if a mapped column is missing.
    """
    if any(dtype.is_nested() for dtype in table.dtypes):
        table = flatten_nested_columns(table.lazy()).collect()
    is_segment = source.format == "segment"
    columns = select_source_columns(
        extract_event_columns(table, source) if is_segment else table, source, file_name
    )
    filtered = pl.DataFrame(schema=FILTERED_COLUMNS)
    if source.filter:
        is_selected = evaluate_filter(source.filter, columns, table.height)
        table = table if LINE in table else table.with_row_index(LINE, 1)
        keys = [columns[name].filter(~is_selected) for name in to_column_list(source.key)]
        filtered = table.filter(~is_selected).select(
            line=pl.col(LINE).cast(pl.Int64),
            record_id=build_key_ids(keys, are_exact=exact_keys)[0] if keys else pl.lit(None, pl.String),
        )
        table = table.filter(is_selected)
        columns = {name: column.filter(is_selected) for name, column in columns.items()}
    mapper = _ColumnMapper(columns, source, table.get_column(LINE, default=None))
    rows = pl.DataFrame(height=table.height).with_columns(**mapper.map_columns())
    ids, error_masks = mapper.build_record_ids(rows, exact_keys=exact_keys)
    rows = mapper.map_orders(rows.select(pl.lit(ids).alias("record_id"), pl.all()))
    # Added after the ids, so that keeping another property does not change the id of a keyless row.
    rows = rows.with_columns(**map_properties(source, mapper.source_columns, mapper.invalid_counts))
    if is_segment:
        is_anonymous = pl.all_horizontal(True, pl.col(filter_by_prefix(rows.columns, ID_PREFIX)).is_null())
        error_masks[QuarantineReason.NO_IDENTIFIER] = rows.select(is_anonymous).to_series()

    quarantine = [
        _quarantine_rows(table, is_invalid, reason)
        for reason, is_invalid in error_masks.items()
        if is_invalid.any()
    ]
    if quarantine:
        rows = rows.filter(~pl.any_horizontal(*error_masks.values()))
    if source.line_items:
        rows = merge_line_items(rows)
    return Batch(
        rows,
        pl.concat([build_quarantine(), *quarantine]),
        dict(+mapper.invalid_counts),
        tuple(mapper.findings),
        filtered,
        frozenset(name for name in source.optional if find_column(table, name) is None),
    )


def select_source_columns(table: pl.DataFrame, source: Source, file_name: str = "") -> dict[str, pl.Series]:
    """Return the mapped and derived columns by name. Raises IdrError if one is missing."""
    columns = {}
    for name, setting in source.mapped_columns.items():
        column = None if name == FILE_NAME else find_column(table, name)
        if column is None:
            if table.height and name not in (FILE_NAME, *source.optional):
                raise _build_missing_column_error(name, setting, table)
            value = file_name if name == FILE_NAME else None
            column = pl.repeat(value, table.height, dtype=pl.String, eager=True)
        columns[name] = column
    return columns | {
        name: derive_column(each, columns, table.height) for name, each in source.derived.items()
    }


def concat_batches(batches: Iterable[Batch]) -> Batch:
    """Concatenate one or more batches of the same source."""
    batches = list(batches)
    return Batch(
        pl.concat([batch.rows for batch in batches], how="diagonal"),
        pl.concat([batch.quarantine for batch in batches]).sort("line"),
        dict(sum((Counter(batch.invalid_counts) for batch in batches), Counter())),
        merge_findings(finding for batch in batches for finding in batch.findings),
        pl.concat([batch.filtered for batch in batches]),
        frozenset.intersection(*(batch.missing_columns for batch in batches)),
    )


def _quarantine_rows(table: pl.DataFrame, is_invalid: pl.Series, reason: QuarantineReason) -> pl.DataFrame:
    invalid_rows = table.filter(is_invalid)
    lines = invalid_rows[LINE] if LINE in invalid_rows else is_invalid.arg_true() + 1
    if PAYLOAD in invalid_rows:
        payloads = invalid_rows[PAYLOAD]
    else:
        cells = pl.DataFrame([values.to_text(column) for column in invalid_rows.drop(LINE, strict=False)])
        payloads = cells.to_struct().struct.json_encode()
    return pl.select(line=lines.cast(pl.Int64), reason=pl.lit(reason), payload=payloads)


class _ColumnMapper:
    def __init__(self, columns: dict[str, pl.Series], source: Source, lines: pl.Series | None) -> None:
        self.source, self.source_columns, self.lines = source, columns, lines
        self.invalid_counts: Counter[str] = Counter()
        self.findings: list[Finding] = []

    def get_columns(self, names: Columns | None) -> list[pl.Series]:
        return [self.source_columns[name] for name in to_column_list(names)]

    def map_columns(self) -> dict[str, pl.Series]:
        source, columns = self.source, {}
        for role, names in source.roles.items():
            if role in (*ORDER_ROLES, CALLING_CODE_ROLE):
                continue
            if role in RECORD_COLUMNS:
                columns[role] = values.coalesce_columns([self.parse_column(role, name) for name in names])
            elif role == "date_of_birth":
                columns[role] = values.build_birth_dates(self.get_columns(names))
            elif role.removeprefix(PREVIOUS_PREFIX) in CONCATENATED_ROLES or (
                role in PERSON_COLUMNS and len(names) == 1
            ):
                columns[role] = values.join_text(self.get_columns(names))
            elif role in PERSON_COLUMNS:
                columns[role] = values.coalesce_columns(list(map(values.trim_text, self.get_columns(names))))
            else:
                for number, column in enumerate(self.get_columns(names), 1):
                    columns[format_id_column(role, number)] = values.to_text(column)
        for number, codes in enumerate(self.get_columns(source.roles.get(CALLING_CODE_ROLE)), 1):
            from idr_platform.sources.calling_codes import apply_calling_codes  # imports phonenumbers

            name = format_id_column("phone", number)
            columns[name] = apply_calling_codes(columns[name], codes)
        for name, column_names in source.numbers.items():
            if column_names:
                columns[NUMBER_PREFIX + name] = values.coalesce_columns(
                    list(map(values.trim_text, self.get_columns(column_names)))
                )
        columns |= map_fields(source, self.source_columns, self.invalid_counts)
        for purpose in source.purposes:
            if source.consent.get(purpose) or source.opt_outs.get(purpose):
                columns |= self.map_consent(purpose)
        if source.adopt_ids:
            columns[ADOPTED_ID_COLUMN] = values.to_text(self.source_columns[source.adopt_ids])
        if source.brand_column:
            columns["brand"] = values.trim_text(self.source_columns[source.brand_column])
        return columns

    def parse_column(self, role: str, name: str) -> pl.Series:
        column, dtype = self.source_columns[name], RECORD_COLUMNS.get(role, pl.Float64())
        if dtype == UTC_DATETIME:
            parsed = self.parse_time(name)
        elif dtype == pl.Float64:
            parsed = values.parse_amounts(column, self.source.decimal_mark)
        elif dtype == pl.Categorical:
            return (
                values.normalise_currency_codes(_to_categorical(column))
                if role == "currency"
                else _to_categorical(column)
            )
        else:
            return values.trim_text(column)
        if parsed.null_count() > column.null_count():
            self.invalid_counts[role] += values.trim_text(column.filter(parsed.is_null())).count()
        return parsed

    def parse_time(self, name: str) -> pl.Series:
        orders = self.source.date_orders
        # A column without an order of its own, such as a consent time, follows the source's other times.
        is_role = any(name in self.source.roles.get(role, ()) for role in ("time", "created"))
        order = orders.get(name) or (None if is_role else next(iter(orders.values()), None))
        return parse_times(self.source_columns[name], order or get_region_date_order(self.source.region))

    def describe_cells(self, name: str, is_selected: pl.Series) -> str:
        lines = is_selected.arg_true() + 1 if self.lines is None else self.lines.filter(is_selected)
        return describe_cells(self.source_columns[name].filter(is_selected), lines)

    def map_consent(self, purpose: str) -> dict[str, pl.Series]:
        """Return the consent columns of `purpose`, and record a finding for unresolved values."""
        columns, unresolved = compute_consent_columns(
            self.source, purpose, self.source_columns, self.parse_time
        )
        for name, is_unresolved in unresolved.items():
            if is_unresolved.any():
                self.invalid_counts[CONSENT_PREFIX + purpose] += int(is_unresolved.sum())
                cells = "the file's name" if name == FILE_NAME else self.describe_cells(name, is_unresolved)
                message = f"`{name}` has a value of unknown meaning ({cells}). Map it under `consent_values`"
                self.findings.append(Finding(name, message, blocks_additions=True))
        return columns

    def map_orders(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return `rows` with the amounts that count as revenue, and record a finding for unknown statuses."""
        source, roles = self.source, self.source.roles
        line_amounts = statuses = None
        if "line_amount" in roles:
            parts = pl.DataFrame(
                {name: self.parse_column("line_amount", name) for name in roles["line_amount"]}
            )
            line_amounts = parts.sum_horizontal().set(parts.max_horizontal().is_null(), None)
            if "quantity" in roles:
                quantities = [self.parse_column("quantity", name) for name in roles["quantity"]]
                line_amounts *= values.coalesce_columns(quantities).fill_null(1)
        # A file that lacks an optional status column states no statuses.
        status_columns = [
            name
            for name in roles.get("status", [])
            if self.source_columns[name].count() or name not in (*source.optional, *source.derived)
        ]
        if status_columns:
            cells = pl.DataFrame(
                {name: values.trim_text(self.source_columns[name]) for name in status_columns}
            )
            if source.line_items:
                # An order's status may be on its first line only.
                cells = cells.select(
                    pl.all().fill_null(pl.all().drop_nulls().first().over(rows["record_id"]))
                )
            statuses, unknown_masks = parse_statuses(cells.get_columns(), source.statuses)
            if all(name in source.derived and source.derived[name].value for name in status_columns):
                statuses = statuses.fill_null(OrderStatus.COMPLETED.value)
            amounts = [rows[role] for role in ("amount", "refund") if role in rows]
            amounts += [] if line_amounts is None else [line_amounts]
            if amounts:
                is_unknown = statuses.is_null() & values.coalesce_columns(amounts).is_not_null()
                # Report each row once: under its first unknown cell, or else under the first column.
                has_unknown_cell = pl.DataFrame(unknown_masks).max_horizontal()
                unknown_masks[status_columns[0]] |= ~has_unknown_cell
                for name, mask in unknown_masks.items():
                    self.report_unknown_statuses(name, is_unknown & mask)
                    is_unknown &= ~mask
        return compute_order_amounts(rows, source, statuses, line_amounts)

    def report_unknown_statuses(self, name: str, is_unknown: pl.Series) -> None:
        if is_unknown.any():
            self.invalid_counts["status"] += int(is_unknown.sum())
            problem = f"`{name}` has a blank or unknown status ({self.describe_cells(name, is_unknown)})"
            self.findings.append(
                Finding(name, f"{problem}, which is not counted as revenue. Map it under `statuses`")
            )

    def build_record_ids(
        self, rows: pl.DataFrame, *, exact_keys: bool
    ) -> tuple[pl.Series, dict[QuarantineReason, pl.Series]]:
        """Return each row's record id, and a mask of the rows without one for each quarantine reason."""
        rows = rows.drop(filter_by_prefix(rows.columns, CONSENT_TIME_PREFIX))
        if not self.source.key:
            return build_content_ids(rows), {}
        ids, needs_content_id = build_key_ids(self.get_columns(self.source.key), are_exact=exact_keys)
        # Rows whose keys were rounded to one value must not replace each other.
        self.invalid_counts["record_id"] += int(needs_content_id.sum())
        is_segment = self.source.format == "segment"
        if is_segment:
            needs_content_id |= ids.is_null()
        if needs_content_id.any():
            ids = ids.clone().scatter(
                needs_content_id.arg_true(), build_content_ids(rows.filter(needs_content_id))
            )
        return ids, {} if is_segment else {QuarantineReason.MISSING_KEY: ids.is_null()}


def _to_categorical(column: pl.Series) -> pl.Series:
    """Cast `column` to Categorical, and trim it only if one of its distinct values needs it."""
    text = column if column.dtype == pl.Categorical else values.to_text(column)
    # Cast chunk by chunk: a single-chunk result would make polars rechunk every other column.
    labels = pl.concat([chunk.cast(pl.Categorical) for chunk in text.get_chunks()])
    if labels.unique().cast(pl.String).str.contains(r"^$|^\s|\s$").any():
        return values.trim_text(labels).cast(pl.Categorical)
    return labels


def _build_missing_column_error(name: str, setting: str, table: pl.DataFrame) -> IdrError:
    # If the header is missing, the column names are personal values, so quote only a similar name.
    similar_names = find_similar_names(name, table.columns)
    hint = f" Is it now `{similar_names[0]}`?" if similar_names else ""
    return IdrError(
        f"The column `{name}`, which `{setting}` names, is missing.{hint} "
        "Restore it, change the setting, or list it under the source's `optional`."
    )
