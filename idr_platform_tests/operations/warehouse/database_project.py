"""A test project that reads its customers from PostgreSQL and publishes to the same database."""

from collections import Counter

import yaml

from idr_platform.operations.warehouse.publish import publish_tables
from idr_platform.operations.warehouse.table_diff import PublicTables
from idr_platform.settings.database import PASSWORD_VARIABLE
from idr_platform.store.snapshot import read_current_snapshot
from idr_platform_tests.projects import ProjectDirectory

CUSTOMERS = """
CREATE TABLE customers (id int PRIMARY KEY, name text, email text, updated_at timestamptz DEFAULT now());
INSERT INTO customers (id, email) SELECT n, 'pat' || n || '@fernhill.org' FROM generate_series(1, {}) n"""
COLUMNS = {"full_name": "name", "email": "email", "time": "updated_at"}
TABLE = {"table": "customers", "watermark": "updated_at"}
QUERY = {"query": "SELECT * FROM customers -- all of them", "watermark": "updated_at"}


def build_connection_settings(uri):
    return {"database": uri, "password_env": PASSWORD_VARIABLE}


class DatabaseProject(ProjectDirectory):
    def __init__(self, path, database, customer_count=4, *, source=TABLE, uri=None, **settings):
        database.execute_statements(CUSTOMERS.format(customer_count))
        self.database = database
        crm = build_connection_settings(uri or database.uri) | {"key": "id", "columns": COLUMNS} | source
        defaults = {
            "warehouse": build_connection_settings(uri or database.uri),
            "matching": {"enabled": False},
        }
        super().__init__(path, {}, {"sources": {"crm": crm}} | defaults | settings)

    def update_settings(self, section, **settings):
        document = yaml.safe_load(self.config.read_text())
        self.config.write_text(yaml.safe_dump(document | {section: document.get(section, {}) | settings}))

    def read_emails(self):
        return set(self.read_table("golden_record")["email"])

    def run_and_publish(self, **options):
        self.run_pipeline(**options)
        return publish_tables(self.project)


def find_differences(directory, database, schema="idr"):
    """Return the names of the published tables whose rows differ from the current snapshot."""
    project = directory.project
    tables = PublicTables(project, read_current_snapshot(project.directory))
    return [
        name
        for name in project.settings.warehouse.tables
        if Counter(database.fetch_rows(f"TABLE {schema}.{name}"))
        != Counter(tuple(row.values()) for row in tables.select_rows(name).to_arrow_table().to_pylist())
    ]


def dump_published_schema(database):
    """Return the sorted rows of every table in the published schema, as text."""
    names = database.fetch_rows("SELECT tablename FROM pg_tables WHERE schemaname = 'idr' ORDER BY 1")
    return {name: sorted(database.fetch_rows(f"SELECT t::text FROM idr.{name} t")) for (name,) in names}
