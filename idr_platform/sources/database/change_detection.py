"""Detects whether a database source has changed, and which rows may have, without transferring rows.

A row can commit long after its watermark value was assigned. A PostgreSQL table records the transaction that
wrote each row in `xmin`, so every such row is found. For other sources, a read starts an overlap below the
last watermark, and becomes a full read if the number of rows below that point has increased.
"""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from typing import Self

import pyarrow as pa

from idr_platform.errors import IdrError
from idr_platform.settings.sources import Source
from idr_platform.sources.database.catalog import deprioritise_published_schemas
from idr_platform.sources.database.connection import Session, open_session
from idr_platform.sources.readers.table import match_column_names

ALIAS = "idr_rows"
OVERLAP_SECONDS, OVERLAP_INTEGERS = 3_600, 10_000
# For each driver, an order-independent aggregate that changes whenever any row changes.
DIGEST_AGGREGATES = {
    "postgresql": f"CAST(sum(hashtextextended(CAST({ALIAS} AS text), 0)) AS text)",
    "snowflake": "HASH_AGG(*)",
    "bigquery": f"SUM(CAST(FARM_FINGERPRINT(TO_JSON_STRING({ALIAS})) AS BIGNUMERIC))",
}
OLDEST_OPEN_XID = "pg_snapshot_xmin(pg_current_snapshot())"
MAX_XID_DISTANCE = 2**30  # `xmin` has only 32 bits of a transaction id, so older ids cannot be compared
# Version tokens are stored in snapshots and compared as text, so these keys and their order must not change.
_FIELDS_BY_TOKEN_KEY = {
    "rows": "row_count",
    "digest": "digest",
    "floor": "min_watermark",
    "below": "row_count_below",
    "horizon": "xmin_horizon",
    "tables": "table_oids",
}


@dataclass(frozen=True)
class SourceVersion:
    """The state of a source. It is captured before the read, so the read sees at least these rows.

    Attributes:
        row_count: The number of rows that `digest` covers.
        digest: An order-independent hash of those rows.
        min_watermark: An SQL literal: the watermark value at which the next read starts.
        row_count_below: The number of rows whose watermark is below `min_watermark`.
        xmin_horizon: No transaction with a lower id can still commit a row that the read did not see.
        table_oids: The tables and partitions to which `xmin_horizon` applies.
    """

    row_count: int
    digest: str
    min_watermark: str | None = None
    row_count_below: int = 0
    xmin_horizon: int | None = None
    table_oids: list[int] = field(default_factory=list)

    @property
    def total_row_count(self) -> int:
        return self.row_count + self.row_count_below

    def to_token(self) -> str:
        return json.dumps({key: getattr(self, name) for key, name in _FIELDS_BY_TOKEN_KEY.items()})

    @classmethod
    def parse(cls, token: str) -> Self:
        """Decode a version token that `to_token` produced."""
        return cls(**{_FIELDS_BY_TOKEN_KEY[key]: value for key, value in json.loads(token).items()})


def requires_full_read(source: Source) -> bool:
    """Return whether every read must fetch all rows, as detecting deletions and grouping line items do."""
    return not source.watermark or source.snapshot or source.has_dependent_rows


@contextmanager
def open_source_session(source: Source) -> Iterator[Session]:
    """Yield a read-only session in which unqualified table names prefer unpublished schemas."""
    with open_session(str(source.database), source.password_env, read_only=True) as session:
        deprioritise_published_schemas(session)
        yield session


def fetch_version_token(name: str, source: Source) -> str:
    """Return the serialised SourceVersion of `source`. `name` identifies it in error messages."""
    try:
        with open_source_session(source) as session:
            return fetch_source_version(session, source).to_token()
    except IdrError as error:
        raise IdrError(f"Source `{name}`: {error}") from None


def build_from_clause(session: Session, source: Source) -> str:
    """Return the aliased table or subquery of `source`, for use after FROM."""
    if source.table:
        return f"{session.quote_identifier(*source.table.split('.', 1))} AS {ALIAS}"
    # The line break terminates any comment on the query's last line.
    return f"(\n{str(source.query).strip().rstrip(';')}\n) AS {ALIAS}"


def fetch_source_version(session: Session, source: Source) -> SourceVersion:
    """Capture the version of `source`, from `xmin` where it is available and else from row content."""
    relation = build_from_clause(session, source)
    table_oids = _list_xmin_table_oids(session, source)
    if not source.watermark:
        if table_oids:
            return replace(_fetch_xmin_version(session, relation, "NULL::int"), xmin_horizon=None)
        return _fetch_content_version(session, relation, "TRUE")
    column, is_time = _find_watermark_column(session, source)
    # Ignore future and infinite timestamps: one of them would put every later row below the watermark.
    valid_range = (
        f"WHERE {column} BETWEEN '1900-01-01' AND (SELECT CURRENT_TIMESTAMP)" if is_time else "WHERE TRUE"
    )
    if table_oids:
        return replace(
            _fetch_xmin_version(session, relation, f"max({column}) FILTER ({valid_range})"),
            table_oids=table_oids,
        )
    [(max_watermark,)] = session.fetch_rows(f"SELECT max({column}) FROM {relation} {valid_range}")
    default_overlap = OVERLAP_SECONDS if is_time else OVERLAP_INTEGERS
    min_watermark = _subtract_overlap(
        max_watermark, default_overlap if source.overlap is None else source.overlap
    )
    if min_watermark is None:
        return _fetch_content_version(session, relation, "TRUE")
    window_version = _fetch_content_version(session, relation, _build_window_predicate(column, min_watermark))
    return replace(
        window_version,
        min_watermark=min_watermark,
        row_count_below=_count_rows_below(session, relation, column, min_watermark),
    )


def build_change_predicate(session: Session, source: Source, last_version: SourceVersion) -> str:
    """Return an SQL condition that selects at least the rows written after `last_version` was captured."""
    column, _ = _find_watermark_column(session, source)
    if last_version.xmin_horizon is not None and _list_xmin_table_oids(session, source):
        [(oldest_open_xid,)] = session.fetch_rows(f"SELECT CAST({OLDEST_OPEN_XID} AS text)")
        if not 0 <= int(oldest_open_xid) - last_version.xmin_horizon < MAX_XID_DISTANCE:
            return "TRUE"
        # Restoring a dump renumbers all transactions, so the watermark is checked as well.
        above_watermark = f" OR {column} > {last_version.min_watermark}" if last_version.min_watermark else ""
        # A newly attached partition or a swapped-in table contains rows from old transactions.
        in_new_table = f" OR CAST(tableoid AS bigint) NOT IN ({', '.join(map(str, last_version.table_oids))})"
        after_horizon = f"age(xmin) BETWEEN 0 AND age('{last_version.xmin_horizon % 2**32}'::xid)"
        return f"{after_horizon}{above_watermark}{in_new_table}"
    if last_version.min_watermark is None or last_version.xmin_horizon is not None:
        return "TRUE"
    has_backdated_rows = (
        _count_rows_below(session, build_from_clause(session, source), column, last_version.min_watermark)
        > last_version.row_count_below
    )
    return "TRUE" if has_backdated_rows else _build_window_predicate(column, last_version.min_watermark)


def _list_xmin_table_oids(session: Session, source: Source) -> list[int]:
    """Return the oids of the source table and its partitions, or [] if `xmin` is unusable for any."""
    if not (session.is_postgres and source.table):
        return []
    name = session.quote_identifier(*source.table.split(".", 1)).replace("'", "''")
    # A column-level grant does not include `xmin`.
    relations = session.fetch_rows(
        f"""WITH RECURSIVE tree (oid) AS (
            SELECT oid FROM pg_class WHERE oid = to_regclass('{name}')
                AND NOT relrowsecurity AND has_table_privilege(oid, 'SELECT')
            UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid
        ) SELECT CAST(oid AS bigint), relkind IN ('r', 'p') FROM tree JOIN pg_class USING (oid) ORDER BY 1"""
    )
    return [oid for oid, _ in relations] if all(is_stored for _, is_stored in relations) else []


def _fetch_xmin_version(session: Session, relation: str, watermark: str) -> SourceVersion:
    [(row_count, digest, max_watermark, newest_row_age, oldest_open_xid, oldest_open_age)] = (
        session.fetch_rows(
            f"""SELECT count(*), CAST(sum(hash_array(ARRAY[xmin])) AS text), {watermark},
            min(age(xmin)) FILTER (WHERE age(xmin) > 0),
            CAST({OLDEST_OPEN_XID} AS text), age(CAST({OLDEST_OPEN_XID} AS xid))
        FROM {relation}"""
        )
    )
    # Use the id after the table's newest row if it is lower, so writes to other tables keep the token stable.
    xmin_horizon = (
        int(oldest_open_xid) - max(newest_row_age - oldest_open_age - 1, 0) if newest_row_age else None
    )
    return SourceVersion(
        row_count, str(digest), _subtract_overlap(max_watermark, 0), xmin_horizon=xmin_horizon
    )


def _fetch_content_version(session: Session, relation: str, condition: str) -> SourceVersion:
    [(row_count, digest)] = session.fetch_rows(
        f"SELECT count(*), {DIGEST_AGGREGATES[session.driver]} FROM {relation} WHERE {condition}"
    )
    return SourceVersion(int(row_count), str(digest))


def _find_watermark_column(session: Session, source: Source) -> tuple[str, bool]:
    """Return the quoted watermark column, and whether it is a date or timestamp."""
    schema = session.fetch_schema(build_from_clause(session, source))
    name = next(
        (
            name
            for name, nested_path in match_column_names(str(source.watermark), schema.names)
            if not nested_path
        ),
        None,
    )
    if name is None:
        raise IdrError(f"The column `{source.watermark}`, which `watermark` names, is missing.")
    type_ = schema.field(name).type
    is_time = pa.types.is_timestamp(type_) or pa.types.is_date(type_)
    if not (is_time or pa.types.is_integer(type_) or pa.types.is_decimal(type_)):
        raise IdrError(
            f"The watermark `{name}` must be a timestamp, a date or an integer. Cast it in a `query`."
        )
    return session.quote_identifier(name), is_time


def _subtract_overlap(max_watermark: date | int | None, overlap: int) -> str | None:
    """Return `max_watermark` minus `overlap` as an SQL literal. For dates and times, `overlap` is seconds."""
    if max_watermark is None:
        return None
    if not isinstance(max_watermark, date):
        return str(int(max_watermark) - overlap)
    overlap = min(overlap, 1_000 * 365 * 86_400)  # prevents a date overflow
    step = (
        timedelta(seconds=overlap)
        if isinstance(max_watermark, datetime)
        else timedelta(days=math.ceil(overlap / 86_400))
    )
    return f"'{max_watermark - step}'"


def _build_window_predicate(column: str, min_watermark: str) -> str:
    return f"{column} >= {min_watermark} OR {column} IS NULL"


def _count_rows_below(session: Session, relation: str, column: str, min_watermark: str) -> int:
    return int(session.fetch_rows(f"SELECT count(*) FROM {relation} WHERE {column} < {min_watermark}")[0][0])
