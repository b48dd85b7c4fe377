"""Incremental reads of database sources whose rows change between runs."""

import pytest

from idr_platform.errors import IdrError
from idr_platform.pipeline.plan import plan_run
from idr_platform.settings.database import PASSWORD_VARIABLE
from idr_platform_tests.operations.warehouse.database_project import COLUMNS, QUERY, TABLE, DatabaseProject
from idr_platform_tests.operations.warehouse.tcp_proxy import DroppingProxy
from idr_platform_tests.postgres import PASSWORD

TABLE_WITHOUT_WATERMARK = {"table": "customers"}
QUERY_FAILING_ON_FETCH = "SELECT id, updated_at, email, CAST(email::int AS text) AS name FROM customers"
with_each_source_kind = pytest.mark.parametrize(
    "source", [TABLE, QUERY, TABLE_WITHOUT_WATERMARK], ids=["table", "query", "whole"]
)


@pytest.mark.parametrize("source", [TABLE, QUERY], ids=["table", "query"])
def test_reader_fetches_only_changed_rows(tmp_path, database, source):
    directory = DatabaseProject(tmp_path, database, 50, source=source)
    database.execute_statements("UPDATE customers SET updated_at = now() - id * interval '1 day'")
    directory.run_pipeline()
    assert not plan_run(directory.project).has_work
    database.execute_statements("UPDATE customers SET name = 'Ana Reyes', updated_at = now() WHERE id = 30")
    plan = plan_run(directory.project)
    fetched = plan.source_inputs[0].read(plan.state.loads["crm/$database"].version_token).rows["record_id"]
    assert "30" in fetched and len(fetched) <= 2
    assert directory.run_pipeline().state.new_record_count == 1


@with_each_source_kind
@pytest.mark.parametrize("age", ["1 second", "30 days"])
def test_reader_finds_late_committed_row(tmp_path, database, source, age):
    directory = DatabaseProject(tmp_path, database, source=source)
    with database.connect(autocommit=False) as slow_connection, slow_connection.cursor() as cursor:
        cursor.execute(f"INSERT INTO customers VALUES (8, NULL, 'late@moss.org', now() - interval '{age}')")
        database.execute_statements("INSERT INTO customers VALUES (9, NULL, 'prompt@moss.org')")
        directory.run_pipeline()
        assert "prompt@moss.org" in directory.read_emails() and "late@moss.org" not in directory.read_emails()
        slow_connection.commit()
    assert directory.run_pipeline().state.new_record_count == 1
    assert "late@moss.org" in directory.read_emails()


@with_each_source_kind
@pytest.mark.parametrize("time", ["updated_at", "updated_at - interval '1 minute'", "NULL"])
def test_reader_finds_update_without_higher_watermark(tmp_path, database, source, time):
    directory = DatabaseProject(tmp_path, database, 2, source=source)
    directory.run_pipeline()
    ids = directory.read_keyring()
    database.execute_statements(
        f"UPDATE customers SET email = 'new@moss.org', updated_at = {time} WHERE id = 2"
    )
    directory.run_pipeline()
    assert (
        directory.read_emails() == {"pat1@fernhill.org", "new@moss.org"} and directory.read_keyring() == ids
    )


@with_each_source_kind
def test_reader_accepts_empty_table_and_infinite_watermark(tmp_path, database, source):
    directory = DatabaseProject(tmp_path, database, 0, source=source)
    directory.run_pipeline()
    for number, time in enumerate(["-infinity", "infinity", "0001-01-01", "2026-01-01"]):
        database.execute_statements(
            f"INSERT INTO customers VALUES ({number}, NULL, 'pat{number}@moss.org', '{time}')"
        )
        directory.run_pipeline()
        assert len(directory.read_keyring()) == number + 1


@pytest.mark.parametrize(
    "statement",
    ["ALTER TABLE staged INHERIT customers", "DROP TABLE customers; ALTER TABLE staged RENAME TO customers"],
)
def test_reader_finds_old_rows_of_attached_or_swapped_table(tmp_path, database, statement):
    directory = DatabaseProject(tmp_path, database)
    database.execute_statements(
        "CREATE TABLE staged (LIKE customers)",
        "INSERT INTO staged VALUES (8, NULL, 'old@moss.org', '2020-01-01')",
        "UPDATE customers SET updated_at = now()",
    )
    directory.run_pipeline()
    database.execute_statements(statement)
    directory.run_pipeline()
    assert "old@moss.org" in directory.read_emails()


def test_reader_ignores_future_watermark(tmp_path, database):
    directory = DatabaseProject(tmp_path, database, source=QUERY)
    database.execute_statements("UPDATE customers SET updated_at = '2200-01-01' WHERE id = 1")
    directory.run_pipeline()
    database.execute_statements(
        "UPDATE customers SET email = 'new@moss.org', updated_at = now() WHERE id = 2"
    )
    directory.run_pipeline()
    assert "new@moss.org" in directory.read_emails()


@pytest.mark.parametrize(("is_snapshot", "expected_count"), [(False, 4), (True, 3)])
def test_reader_drops_deleted_row_only_for_snapshot_source(tmp_path, database, is_snapshot, expected_count):
    directory = DatabaseProject(tmp_path, database, source=TABLE | {"snapshot": is_snapshot})
    directory.run_pipeline()
    database.execute_statements("DELETE FROM customers WHERE id = 2")
    directory.run_pipeline()
    assert len(directory.read_keyring()) == expected_count


def test_reader_prefers_source_over_published_table_of_same_name(tmp_path, database):
    directory = DatabaseProject(tmp_path, database, source=TABLE | {"table": "profiles"})
    database.execute_statements("ALTER TABLE customers RENAME TO profiles")
    directory.run_and_publish()
    database.execute_statements("INSERT INTO public.profiles VALUES (9, NULL, 'new@moss.org')")
    directory.run_pipeline()
    assert "new@moss.org" in directory.read_emails()


def test_reader_preserves_values_of_every_type(tmp_path, database):
    values = {
        "long": ("9007199254740993::bigint", "9007199254740993"),
        "exact": ("12345678901234567890.10::numeric", "12345678901234567890.10"),
        "cash": ("1234.5::money", "1234.50"),
        "uuid": ("'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
        "list": ("ARRAY['a', 'b']", '["a","b"]'),
        "span": ("interval '2 days'", "2 days"),
        "never": ("'infinity'::timestamptz", None),
        "doc": ("""'{"plan": "gold"}'::jsonb""", "gold"),
    }
    query = f"SELECT *, {', '.join(f'{sql} AS {name}' for name, (sql, _) in values.items())} FROM customers;"
    fields = {name: name for name in values} | {"doc": "doc.plan"}
    directory = DatabaseProject(tmp_path, database, 1, source={"query": query, "fields": fields})
    directory.run_pipeline()
    assert directory.read_table("golden_record").select(*values).row(0) == tuple(
        text for _, text in values.values()
    )


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ({"table": "clients"}, 'relation "clients" does not exist'),
        ({"query": "SELEC 1"}, "syntax error"),
        ({"query": "SELECT *, email FROM customers"}, "two columns named `email`"),
        ({"query": "SELECT *, email::int AS n FROM customers"}, "rejected a value"),
        (TABLE | {"table": None, "query": QUERY_FAILING_ON_FETCH}, "SQLSTATE 22P02"),
        ({"query": "SELECT * FROM customers FOR UPDATE"}, "read-only transaction"),
        (TABLE | {"watermark": "changed"}, "`changed`, which `watermark` names, is missing"),
        (TABLE | {"watermark": "email"}, "must be a timestamp"),
        (TABLE | {"columns": COLUMNS | {"phone": "mobile"}}, "`mobile`"),
        (TABLE | {"password_env": "IDR_NOT_SET"}, "IDR_NOT_SET"),
    ],
)
def test_reader_reports_invalid_source_without_row_values(tmp_path, database, source, cause):
    with pytest.raises(IdrError, match="Source `crm`") as error_info:
        DatabaseProject(tmp_path, database, source=source).run_pipeline()
    assert cause in str(error_info.value) and "fernhill" not in str(error_info.value)


def test_reader_recovers_from_dropped_connection(tmp_path, database):
    with DroppingProxy(database) as proxy:
        directory = DatabaseProject(tmp_path, database, uri=proxy.uri)
        directory.run_pipeline()
        database.execute_statements(
            "INSERT INTO customers SELECT n, NULL, 'new' || n || '@moss.org' FROM generate_series(5, 5000) n"
        )
        proxy.trigger = b"new200"
        with pytest.raises(IdrError, match=r"Source `crm`.*connection"):
            directory.run_pipeline()
        assert proxy.drop_count == 1 and len(directory.read_keyring()) == 4
        proxy.trigger = None
        directory.run_pipeline()
    assert len(directory.read_keyring()) == 5000


def test_renaming_password_variable_causes_no_reload(tmp_path, database, monkeypatch):
    directory = DatabaseProject(tmp_path, database)
    directory.run_pipeline()
    monkeypatch.setenv("CRM_PASSWORD", PASSWORD)
    directory.write_files(
        {"idr.yaml": directory.config.read_text().replace(PASSWORD_VARIABLE, "CRM_PASSWORD")}
    )
    assert not plan_run(directory.project).has_work


@pytest.mark.parametrize("source", [TABLE, QUERY], ids=["table", "query"])
def test_memory_estimate_counts_only_fetched_rows(tmp_path, database, source):
    directory = DatabaseProject(tmp_path, database, 100, source=source, memory_gb=0.0002)
    assert "partitions" in directory.run_pipeline().state.reason
    database.execute_statements("INSERT INTO customers (id, email) VALUES (101, 'edda@thorsby.org')")
    assert directory.run_pipeline().state.mode == "incremental"
    assert len(directory.read_emails()) == 101
