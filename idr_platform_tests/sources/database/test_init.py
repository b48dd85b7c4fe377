"""`idr init URI`, and the end-to-end flow from it to published tables."""

from urllib.parse import quote

import pytest
import yaml

from idr_platform.settings.database import PASSWORD_VARIABLE
from idr_platform_tests.operations.warehouse.database_project import (
    build_connection_settings,
    find_differences,
)
from idr_platform_tests.postgres import PASSWORD
from idr_platform_tests.projects import ProjectDirectory

SCHEMA_SCRIPT = """
CREATE TABLE customers (id bigserial PRIMARY KEY, first_name text, last_name text, email text, zip char(5),
    password_hash text, updated_at timestamptz DEFAULT now());
INSERT INTO customers (first_name, last_name, email, zip, password_hash) VALUES
    ('Ana', 'Reyes', 'ana@fernhill.org', '02101', 'x'), ('Bo', 'Lind', 'bo@fernhill.org', '02102', 'y');
CREATE TABLE orders (id serial PRIMARY KEY, customer_id bigint REFERENCES customers, email text,
    total numeric(10, 2), placed_at timestamp DEFAULT now());
INSERT INTO orders (customer_id, email, total) VALUES (1, NULL, 12.5), (NULL, 'BO@fernhill.org', 99.99);
CREATE TABLE products (id int, name text, price numeric);
CREATE VIEW newsletter AS SELECT email FROM customers"""
EXPECTED_PROFILES = [["customers/1", "orders/1"], ["customers/2", "orders/2"]]


@pytest.fixture
def directory(tmp_path, database):
    database.execute_statements(SCHEMA_SCRIPT)
    directory = ProjectDirectory(tmp_path, {}, {})
    directory.config.unlink()
    return directory


def test_init_config_resolves_publishes_and_updates_incrementally(directory, database):
    directory.run_cli("init", database.uri)
    sources = directory.project.settings.sources
    assert {name: source.watermark for name, source in sources.items()} == {
        "customers": "updated_at",
        "orders": "id",
    }
    assert "password_hash" not in directory.config.read_text()
    directory.write_files(
        {
            "idr.yaml": directory.config.read_text()
            + yaml.safe_dump({"warehouse": build_connection_settings(database.uri)})
        }
    )

    assert "The warehouse has snapshot 1" in directory.run_cli("run").output
    assert directory.read_profiles() == EXPECTED_PROFILES and find_differences(directory, database) == []
    assert database.fetch_rows("SELECT postcode FROM idr.golden_record ORDER BY 1") == [
        ("02101",),
        ("02102",),
    ]
    assert directory.run_cli("run").output == "Nothing is new since snapshot 1.\n"

    ids = directory.read_keyring()
    database.execute_statements(
        "UPDATE customers SET last_name = 'Lindqvist', updated_at = now() WHERE id = 2",
        "INSERT INTO orders (customer_id, total) VALUES (2, 0.01)",
    )
    output = directory.run_cli("run").output
    assert "incremental" in output and "2 read in this run" in output
    assert directory.read_keyring() == ids | {"orders/3": ids["customers/2"]}
    query = "SELECT last_name, revenue FROM idr.golden_record JOIN idr.revenue USING (profile_id) ORDER BY 1"
    assert database.fetch_rows(query) == [("Lindqvist", 100.0), ("Reyes", 12.5)]
    assert find_differences(directory, database) == []
    # Published tables are never inferred as sources.
    assert "already reads all" in directory.run_cli("init", "--add", database.uri).output


def test_init_links_foreign_key_despite_other_login_column(directory, database):
    database.execute_statements("ALTER TABLE customers ADD user_id uuid DEFAULT gen_random_uuid()")
    directory.run_cli("init", database.uri)
    directory.run_pipeline()
    assert directory.read_profiles() == EXPECTED_PROFILES


def test_init_selects_tables_by_option(directory, database):
    assert "public.orders" in directory.run_cli("init", database.uri, "--table", "order", code=1).output
    directory.run_cli("init", database.uri, "--table", "newsletter")
    assert [source.table for source in directory.project.settings.sources.values()] == ["public.newsletter"]


def test_init_uses_uri_password_without_saving_it(directory, database, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, "stale")
    encoded_password = quote(PASSWORD, safe="")
    output = directory.run_cli("init", database.uri.replace("idr@", f"idr:{encoded_password}@")).output
    assert not any(secret in output + directory.config.read_text() for secret in (PASSWORD, encoded_password))
    assert directory.project.settings.sources["orders"].password_env == PASSWORD_VARIABLE


def test_init_reports_wrong_password_without_printing_it(directory, database, monkeypatch):
    monkeypatch.setenv(PASSWORD_VARIABLE, "hunter2")
    output = directory.run_cli("init", database.uri, code=1).output
    assert "password authentication failed" in output and "hunter2" not in output
    assert not directory.config.exists()


@pytest.mark.parametrize(
    "uri",
    [
        "postgresql://idr:hunter2@127.0.0.1/shop",
        "postgresql://127.0.0.1/shop?password=hunter2",
        "postgresql://idr:hunter2/x@127.0.0.1/shop",
        "mysql://idr:hunter2@127.0.0.1/shop",
    ],
)
def test_settings_reject_uri_password_without_printing_it(tmp_path, uri):
    output = (
        ProjectDirectory(tmp_path, {}, {"warehouse": {"database": uri}})
        .run_cli("export", "keyring", code=1)
        .output
    )
    assert "warehouse.database" in output and "hunter2" not in output
