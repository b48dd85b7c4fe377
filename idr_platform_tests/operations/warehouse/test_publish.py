"""Publishing snapshots to PostgreSQL."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from idr_platform.errors import IdrError
from idr_platform.operations.alerts.incidents import read_open_incidents
from idr_platform.operations.run import run_pipeline
from idr_platform.operations.warehouse.publish import publish_tables
from idr_platform.operations.warehouse.publish_state import is_warehouse_stale
from idr_platform.settings import load_project
from idr_platform.store.sql import get_view_definitions
from idr_platform_tests.operations.warehouse.database_project import (
    DatabaseProject,
    build_connection_settings,
    dump_published_schema,
    find_differences,
)
from idr_platform_tests.operations.warehouse.tcp_proxy import DroppingProxy
from idr_platform_tests.postgres import PASSWORD
from idr_platform_tests.privacy import shop_dataset
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.properties import generated_datasets

MERGE_STATEMENT = "UPDATE customers SET email = 'pat1@fernhill.org', updated_at = now() WHERE id = 2"
COUNTS_QUERY = """SELECT (SELECT count(DISTINCT profile_id) FROM idr.keyring),
    (SELECT count(*) FROM idr.golden_record), (SELECT count(*) FROM idr.tombstones),
    (SELECT max(snapshot) FROM idr.idr_published)"""
COUNTS_BEFORE_MERGE, COUNTS_AFTER_MERGE = [(4, 4, 0, 1)], [(3, 3, 1, 2)]


@pytest.mark.parametrize("full", [False, True])
def test_publish_writes_only_changed_rows(tmp_path, database, full):
    directory = DatabaseProject(tmp_path, database, 300)
    assert directory.run_and_publish().written_row_counts["keyring"] == 300
    database.execute_statements(MERGE_STATEMENT)
    written = directory.run_and_publish(full=full).written_row_counts
    assert (written["keyring"], written["tombstones"]) == (1, 1) and max(written.values()) <= 2
    # `xmin` confirms that all other rows are still those of the first transaction.
    assert database.fetch_rows("SELECT count(*) FROM idr.keyring GROUP BY xmin::text ORDER BY 1") == [
        (1,),
        (299,),
    ]
    assert find_differences(directory, database) == []


@pytest.mark.slow
def test_publish_tracks_runs_decisions_rollbacks_and_skipped_snapshots(tmp_path, database):
    records = generated_datasets.generate_records(3, 40)
    warehouse = build_connection_settings(database.uri) | {"tables": list(get_view_definitions())}
    settings = generated_datasets.build_settings(warehouse=warehouse, gate={"enabled": False})
    directory = ProjectDirectory(tmp_path, generated_datasets.to_csv_files(records[20:], "0"), settings)

    def publish_and_compare():
        publish_tables(directory.project)
        assert find_differences(directory, database) == []

    directory.run_pipeline()
    publish_and_compare()
    for batch in range(3):
        directory.write_files(
            generated_datasets.to_csv_files(records[batch:20:3], f"more{batch}")
        ).run_pipeline()
    directory.run_cli("merge", *(profile[0] for profile in directory.read_profiles()[-2:]))
    directory.run_cli("retract", directory.read_profiles()[0][0])
    directory.run_pipeline()
    publish_and_compare()
    for command in ("rollback", "approve"):
        assert "The warehouse has snapshot" in directory.run_cli(command).output
        publish_and_compare()


def test_publish_is_atomic_for_concurrent_readers(tmp_path, database):
    directory = DatabaseProject(tmp_path, database)
    directory.run_and_publish()
    database.execute_statements(MERGE_STATEMENT)
    directory.run_pipeline()
    with (
        ThreadPoolExecutor(1) as pool,
        database.connect(autocommit=False) as blocker,
        database.connect() as reader,
        reader.cursor() as snapshot_cursor,
    ):
        snapshot_cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        assert snapshot_cursor.execute("SELECT max(snapshot) FROM idr.idr_published").fetchall() == [(1,)]
        # Block the publisher between two tables: it has changed `keyring`, and not yet `tombstones`.
        with blocker.cursor() as cursor:
            cursor.execute("LOCK idr.tombstones IN SHARE MODE")
        publish_future = pool.submit(publish_tables, directory.project)
        blocked_lock_query = (
            "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'idr.tombstones'::regclass"
        )
        while not (database.fetch_rows(blocked_lock_query) or publish_future.done()):
            time.sleep(0.02)
        assert database.fetch_rows("SELECT count(*) FROM idr.keyring WHERE xmax::text <> '0'") == [(1,)]
        assert database.fetch_rows(COUNTS_QUERY) == COUNTS_BEFORE_MERGE
        blocker.rollback()
        while not publish_future.done():
            assert database.fetch_rows(COUNTS_QUERY) in (COUNTS_BEFORE_MERGE, COUNTS_AFTER_MERGE)
        assert (
            publish_future.result().snapshot == 2 and database.fetch_rows(COUNTS_QUERY) == COUNTS_AFTER_MERGE
        )
        assert snapshot_cursor.execute(COUNTS_QUERY).fetchall() == COUNTS_BEFORE_MERGE


@pytest.mark.parametrize(
    ("trigger", "expected_counts"),
    [(b"merged", COUNTS_BEFORE_MERGE), (b'"idr_published" WHERE', COUNTS_BEFORE_MERGE), (b"COMMIT", None)],
)
def test_publish_recovers_from_dropped_connection(tmp_path, database, trigger, expected_counts):
    with DroppingProxy(database) as proxy:
        directory = DatabaseProject(tmp_path, database, uri=proxy.uri)
        directory.run_and_publish()
        database.execute_statements(MERGE_STATEMENT)
        directory.run_pipeline()
        proxy.trigger = trigger
        output = directory.run_cli("run", code=1).output
        assert "warehouse could not be brought up to date" in output and "connection" in output
        # If the response to COMMIT is lost, either outcome is valid.
        assert proxy.drop_count == 1 and database.fetch_rows(COUNTS_QUERY) in (
            [expected_counts] if expected_counts else [COUNTS_BEFORE_MERGE, COUNTS_AFTER_MERGE]
        )
        assert "alert:warehouse" in directory.run_cli("status", code=2).output

        proxy.trigger = None
        directory.run_cli("run")
    assert (
        database.fetch_rows(COUNTS_QUERY) == COUNTS_AFTER_MERGE
        and find_differences(directory, database) == []
    )
    assert not read_open_incidents(directory.project.directory)


def test_erase_updates_every_published_table(tmp_path, database):
    warehouse = build_connection_settings(database.uri) | {"tables": list(get_view_definitions())}
    directory = shop_dataset.create_shop_project(
        tmp_path, warehouse=warehouse, audiences={"news": {"purpose": "email"}}
    )
    directory.run_cli("sync")
    publish_tables(directory.project)

    def find_leaks():
        return [
            name for name, rows in dump_published_schema(database).items() if "thorsby" in str(rows).lower()
        ]

    assert {"golden_record", "identifiers", "sync_ledger"} <= set(find_leaks())
    directory.run_cli("erase", "email:edda@thorsby.org")
    assert find_leaks() == ["sync_ledger"] and "-edda" not in str(dump_published_schema(database))
    directory.run_cli("sync")
    assert is_warehouse_stale(directory.project) and publish_tables(directory.project).deleted_row_count
    assert find_leaks() == [] and find_differences(directory, database) == []


def test_erase_reaches_warehouse_after_outage(tmp_path, database):
    with DroppingProxy(database) as proxy:
        directory = shop_dataset.create_shop_project(tmp_path, warehouse=build_connection_settings(proxy.uri))
        publish_tables(directory.project)
        proxy.trigger = b"DELETE"
        directory.run_cli("erase", "email:edda@thorsby.org")
        assert shop_dataset.find_leaks(directory) == [] and "thorsby" in str(dump_published_schema(database))
        assert list(read_open_incidents(directory.project.directory)) == ["warehouse"]

        # Even a failing run publishes the erasure.
        proxy.trigger = None
        directory.write_files({"crm/b.csv": "id,mail\n1,x\n"}).run_cli("run", code=1)
    assert "thorsby" not in str(dump_published_schema(database)).lower()


def test_publish_migrates_schema_and_preserves_user_views(tmp_path, database):
    directory = DatabaseProject(tmp_path, database)
    directory.run_and_publish()
    database.execute_statements(
        "CREATE VIEW mine AS SELECT profile_id, email FROM idr.golden_record",
        "CREATE UNIQUE INDEX ON idr.keyring (source, record_id)",
        MERGE_STATEMENT,
    )
    crm = directory.project.settings.sources["crm"].model_dump(
        exclude_defaults=True
    ) | build_connection_settings(database.uri)
    directory.update_settings("sources", crm=crm | {"fields": {"Member-No": "id"}})
    directory.update_settings("warehouse", tables=["keyring", "golden_record"])
    directory.run_and_publish()
    assert list(dump_published_schema(database)) == ["golden_record", "idr_published", "keyring"]
    assert (
        len(database.fetch_rows('SELECT "Member-No" FROM mine JOIN idr.golden_record USING (profile_id)'))
        == 3
    )


def test_full_run_repairs_modified_tables(tmp_path, database):
    directory = DatabaseProject(tmp_path, database)
    directory.run_and_publish()
    database.execute_statements(
        "DROP TABLE idr.profiles", "INSERT INTO idr.keyring TABLE idr.keyring", "TRUNCATE idr.identifiers"
    )
    directory.run_and_publish(full=True)
    assert find_differences(directory, database) == []


def test_publish_succeeds_with_documented_privileges(tmp_path, database):
    role = f"role_{database.name}"
    directory = DatabaseProject(tmp_path, database, uri=database.uri.replace("idr@", f"{role}@"))
    database.execute_statements(
        f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'",
        f"GRANT SELECT ON customers TO {role}",
        f"CREATE SCHEMA idr AUTHORIZATION {role}",
    )
    directory.run_and_publish()
    database.execute_statements(MERGE_STATEMENT)
    directory.run_and_publish()
    assert database.fetch_rows(COUNTS_QUERY) == COUNTS_AFTER_MERGE


def test_publish_refuses_to_modify_user_table(tmp_path, database):
    directory = DatabaseProject(tmp_path, database)
    database.execute_statements("CREATE SCHEMA idr; CREATE TABLE idr.profiles AS SELECT 'mine' AS note")
    with pytest.raises(IdrError, match="idr-platform did not create it"):
        directory.run_and_publish()
    assert dump_published_schema(database) == {"profiles": [("(mine)",)]} and is_warehouse_stale(
        directory.project
    )


def test_publish_isolates_environments_by_schema(tmp_path, database):
    directory = DatabaseProject(tmp_path, database)
    directory.run_and_publish()
    run_pipeline(dev := load_project(directory.config, environment="dev"))
    assert publish_tables(dev).schema == "idr_dev"
    with pytest.raises(IdrError, match="holds the tables of prod/default"):
        publish_tables(load_project(directory.config, environment="dev", overrides=["warehouse.schema=idr"]))
    assert find_differences(directory, database) == []


def test_restore_defers_warehouse_update_to_next_run(tmp_path, database):
    directory = DatabaseProject(tmp_path, database)
    directory.run_pipeline()
    directory.run_cli("backup", str(tmp_path / "backup.zip"))
    database.execute_statements(MERGE_STATEMENT)
    directory.run_pipeline()
    directory.run_cli("erase", "crm/4")
    published = dump_published_schema(database)
    assert (
        "Replayed 1 erasure" in directory.run_cli("restore", str(tmp_path / "backup.zip"), "--force").output
    )
    assert dump_published_schema(database) == published
    directory.run_and_publish()
    assert (
        directory.read_profiles() == [["crm/1", "crm/2"], ["crm/3"]]
        and find_differences(directory, database) == []
    )


def test_publish_refuses_schema_of_another_store(tmp_path, database):
    directory = DatabaseProject(tmp_path, database)
    directory.run_and_publish()
    published = dump_published_schema(database)
    directory.run_cli("backup", str(tmp_path / "backup.zip"))
    shutil.rmtree(tmp_path / ".idr")
    with pytest.raises(IdrError, match="ids of another store") as error_info:
        directory.run_and_publish()
    assert dump_published_schema(database) == published

    directory.run_cli("restore", str(tmp_path / "backup.zip"), "--force")
    assert sum(directory.run_and_publish().written_row_counts.values()) == 0

    shutil.rmtree(tmp_path / ".idr")
    database.execute_statements(str(error_info.value).partition("ids with: ")[2])
    directory.run_and_publish()
    assert (
        find_differences(directory, database) == []
        and dump_published_schema(database)["keyring"] != published["keyring"]
    )
