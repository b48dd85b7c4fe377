"""ADBC database sessions. Their error messages never contain a password or a row value."""

import importlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from idr_platform.errors import IdrError
from idr_platform.settings.database import DRIVERS

if TYPE_CHECKING:
    import pyarrow as pa

# Without these, a stalled connection would hold the writer lock for hours.
POSTGRES_OPTIONS = {"application_name": "idr-platform", "connect_timeout": "15", "keepalives_idle": "60"}
BATCH_BYTES = "4000000"  # small enough for the allocator to reuse the memory of earlier batches
# SQLSTATE classes whose messages name only objects and causes. Other classes may quote a row value.
SAFE_SQLSTATE_CLASSES = ("08", "0A", "25", "28", "2B", "3D", "3F", "40", "42", "53", "55", "57")


@dataclass(frozen=True)
class Session:
    """One transaction. It is rolled back unless `commit` is called."""

    driver: str
    connection: Any

    @property
    def is_postgres(self) -> bool:
        return self.driver == "postgresql"

    @property
    def text_type(self) -> str:
        return "STRING" if self.driver == "bigquery" else "TEXT"

    def quote_identifier(self, *parts: str) -> str:
        """Quote each of `parts` for this database, and join them with dots."""
        if self.driver == "bigquery":
            return ".".join("`" + part.replace("\\", "\\\\").replace("`", "\\`") + "`" for part in parts)
        return ".".join(map(quote_ansi_identifier, parts))

    def execute_statement(self, statement: str) -> int:
        """Execute `statement` and return the number of affected rows."""
        with self.connection.cursor() as cursor:
            cursor.adbc_statement.set_sql_query(statement)
            return max(cursor.adbc_statement.execute_update(), 0)

    def fetch_table(self, query: str) -> pa.Table:
        with self.connection.cursor() as cursor:
            return cursor.execute(query).fetch_arrow_table()

    def stream_batches(self, query: str) -> Iterator[pa.RecordBatch]:
        with self.connection.cursor() as cursor:
            if self.is_postgres:
                cursor.adbc_statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": BATCH_BYTES})
            reader = cursor.execute(query).fetch_record_batch()
            yield from reader

    def fetch_rows(self, query: str) -> list[tuple[Any, ...]]:
        return list(zip(*(column.to_pylist() for column in self.fetch_table(query).columns), strict=True))

    def fetch_schema(self, relation: str) -> pa.Schema:
        return self.fetch_table(f"SELECT * FROM {relation} LIMIT 0").schema

    def ingest_rows(self, table: str, rows: Any, **options: Any) -> int:
        """Bulk-load Arrow data, and return the number of rows. The options are those of `adbc_ingest`."""
        with self.connection.cursor() as cursor:
            return cursor.adbc_ingest(table, rows, **options)

    def commit(self) -> None:
        self.connection.commit()


def quote_ansi_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@contextmanager
def open_session(uri: str, password_env: str | None, *, read_only: bool = False) -> Iterator[Session]:
    """Connect to `uri` and yield a session, with the password from the variable `password_env`.

    Database and network errors, including those raised in the `with` block, are converted to IdrError.
    """
    driver = DRIVERS[urlsplit(uri).scheme]
    try:
        dbapi = importlib.import_module(f"adbc_driver_{driver}.dbapi")
    except ModuleNotFoundError:
        extra = driver.removesuffix("ql")
        raise IdrError(f"The driver is missing. Install it: pip install 'idr-platform[{extra}]'") from None
    import pyarrow as pa

    password = os.environ.get(password_env, "") if password_env else ""
    if password_env and not password:
        raise IdrError(f"The environment variable {password_env}, for the database's password, is not set.")
    try:
        connection = dbapi.connect(**_build_connect_arguments(driver, uri, password))
    except dbapi.Error as error:
        cause = str(error).splitlines()[0].rpartition("Failed to connect: ")[2]
        for encoded_password in (quote(password, safe=""), password) if password else ():
            cause = cause.replace(f"={encoded_password}", "=...")
        raise IdrError(f"Cannot connect to the database: {cause.rstrip('.')}.") from None
    try:
        session = Session(driver, connection)
        if read_only and session.is_postgres:
            session.execute_statement("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        yield session
    except (dbapi.Error, pa.ArrowException, OSError) as error:
        raise IdrError(_describe_error(error)) from None
    finally:
        with suppress(dbapi.Error):
            connection.close()


def _build_connect_arguments(driver: str, uri: str, password: str) -> dict[str, Any]:
    parts = urlsplit(uri)
    uri_options = dict(parse_qsl(parts.query))
    if driver == "bigquery":
        ids = {"project_id": parts.netloc, "dataset_id": parts.path.strip("/")} | uri_options
        return {"db_kwargs": {f"adbc.bigquery.sql.{key}": value for key, value in ids.items() if value}}
    if driver == "snowflake":
        user, separator, location = uri.partition("://")[2].partition("@")
        return {"uri": f"{user}{':' * bool(password)}{quote(password, safe='')}{separator}{location}"}
    extra_options = {key: value for key, value in POSTGRES_OPTIONS.items() if key not in uri_options}
    extra_options |= {"password": password} if password else {}
    query = "&".join(filter(None, [parts.query, urlencode(extra_options, quote_via=quote)]))
    return {"uri": f"{uri.partition('?')[0]}?{query}"}


def _describe_error(error: Exception) -> str:
    """Return a message for a database error, omitting any text that could quote a row value."""
    # While streaming, Arrow raises the error, and the SQLSTATE appears only in its text.
    state_match = re.search(r"\[([0-9A-Z]{5})\]:", str(error).partition("\n")[0])
    sqlstate = getattr(error, "sqlstate", None) or (state_match[1] if state_match else "")
    if sqlstate.startswith(SAFE_SQLSTATE_CLASSES):
        details = dict(getattr(error, "details", None) or [])
        message = details.get(b"PG_DIAG_MESSAGE_PRIMARY", b"").decode() or str(error).splitlines()[0]
        return f"The database answered: {message} (SQLSTATE {sqlstate})."
    if sqlstate:
        return f"The database rejected a value (SQLSTATE {sqlstate}). The database log has the details."
    if isinstance(error, OSError) and error.errno:
        return str(error)
    return f"The connection to the database was lost, or the query was aborted ({type(error).__name__})."
