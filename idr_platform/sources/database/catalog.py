"""Lists the tables, columns and foreign keys that the database user can read."""

from dataclasses import dataclass, field

from idr_platform.sources.database.connection import Session

STATE_TABLE = "idr_published"  # its presence identifies a schema that snapshots are published to

POSTGRES_COLUMNS_QUERY = """
SELECT n.nspname::text, c.relname::text, c.relkind IN ('v', 'm'), a.attname::text
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_attribute a ON a.attrelid = c.oid
WHERE c.relkind IN ('r', 'p', 'f', 'v', 'm') AND NOT c.relispartition AND a.attnum > 0 AND NOT a.attisdropped
    AND n.nspname !~ '^(pg_|information_schema$)'
    AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
ORDER BY 1, 2, a.attnum"""
POSTGRES_FOREIGN_KEYS_QUERY = """
SELECT n.nspname || '.' || c.relname, a.attname::text, pn.nspname || '.' || p.relname, pa.attname::text
FROM pg_constraint k
JOIN pg_class c ON c.oid = k.conrelid JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_class p ON p.oid = k.confrelid JOIN pg_namespace pn ON pn.oid = p.relnamespace
JOIN pg_attribute a ON (a.attrelid, a.attnum) = (c.oid, k.conkey[1])
JOIN pg_attribute pa ON (pa.attrelid, pa.attnum) = (p.oid, k.confkey[1])
WHERE k.contype = 'f' AND cardinality(k.conkey) = 1 ORDER BY 1, 2"""


@dataclass
class CatalogTable:
    schema: str
    table: str
    is_view: bool
    columns: list[str] = field(default_factory=list)

    @property
    def qualified_name(self) -> str:
        return f"{self.schema}.{self.table}"


def list_tables(session: Session, schema: str | None = None) -> list[CatalogTable]:
    """List the tables and views in `schema`, or in all schemas. Partitions are read through their parent."""
    if not session.is_postgres:
        return _list_tables_with_adbc(session, schema)
    tables: dict[tuple[str, str], CatalogTable] = {}
    for schema_name, table, is_view, column in session.fetch_rows(POSTGRES_COLUMNS_QUERY):
        if schema in (None, schema_name):
            tables.setdefault((schema_name, table), CatalogTable(schema_name, table, is_view)).columns.append(
                column
            )
    return list(tables.values())


def list_foreign_keys(session: Session) -> list[tuple[str, ...]]:
    """List single-column foreign keys as (table, column, referenced table, referenced column)."""
    return session.fetch_rows(POSTGRES_FOREIGN_KEYS_QUERY) if session.is_postgres else []


def deprioritise_published_schemas(session: Session) -> None:
    """Move published schemas to the end of the search path, for the current transaction.

    PostgreSQL searches the schema named after the user first, where a published table could shadow a source.
    """
    if session.is_postgres:
        session.execute_statement(
            f"""SELECT set_config('search_path', string_agg(quote_ident(name), ',' ORDER BY EXISTS (
                SELECT FROM pg_tables WHERE (schemaname, tablename) = (name, '{STATE_TABLE}')
            ), rank), true)
            FROM unnest(current_schemas(false)) WITH ORDINALITY AS path (name, rank)"""
        )


def _list_tables_with_adbc(session: Session, schema: str | None) -> list[CatalogTable]:
    """List tables through the driver's generic metadata API."""
    connection = session.connection
    catalogs = connection.adbc_get_objects(
        catalog_filter=connection.adbc_current_catalog, db_schema_filter=schema
    )
    return [
        CatalogTable(
            db_schema["db_schema_name"],
            table["table_name"],
            "view" in table["table_type"].lower(),
            [column["column_name"] for column in table["table_columns"] or []],
        )
        for catalog in catalogs.read_all().to_pylist()
        for db_schema in catalog["catalog_db_schemas"] or []
        for table in db_schema["db_schema_tables"] or []
        if schema in (None, db_schema["db_schema_name"])
        and db_schema["db_schema_name"].lower() != "information_schema"
    ]
