"""Tests that Dagster's assets and metadata match the served snapshot."""

import re
import subprocess
from graphlib import TopologicalSorter
from pathlib import Path
from zipfile import ZipFile

import dagster as dg
import polars as pl
import pytest
from dagster_duckdb import DuckDBResource
from polars.testing import assert_frame_equal

from idr_platform.errors import IdrError
from idr_platform.orchestration.asset_graph import GATE_KEY, TABLE_NODES, Group
from idr_platform.orchestration.definitions import build_definitions
from idr_platform.orchestration.home import get_home_path, get_script_path, prepare_home
from idr_platform.store.sql import get_view_definitions
from idr_platform_tests.orchestration.mock_daemon import MockDaemon
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.shop_project import (
    GUARDS_DISABLED,
    WEB_SOURCE,
    build_shared_device_csv,
    build_visits_csv,
    create_shop,
)

ROOT = Path(__file__).parents[2]
EVERYONE = {"audiences": {"all": {"require_grant": False}}}


def assert_row_counts_are_served(daemon, shop):
    shown = {name: daemon.read_metadata(name)["dagster/row_count"] for name in TABLE_NODES}
    assert shown == {name: shop.read_table(name).height for name in TABLE_NODES}


def materialise_with(shop, *user_assets, **options):
    """Materialise only `user_assets`, and return the result."""
    job = dg.define_asset_job("user_job", list(user_assets))
    definitions = dg.Definitions.merge(
        dg.Definitions(user_assets, jobs=[job]), build_definitions(shop.config)
    )
    return definitions.resolve_job_def("user_job").execute_in_process(**options)


def test_graph_has_every_table_source_and_audience_in_stage_order(tmp_path):
    sources = {"web": WEB_SOURCE | {"deps": ["raw/web"]}, "web-v2.eu": WEB_SOURCE}
    shop = ProjectDirectory(tmp_path, {}, {"sources": sources, **EVERYONE})
    specs = {
        spec.key.to_user_string(): spec for spec in build_definitions(shop.config).resolve_all_asset_specs()
    }

    expected = {*get_view_definitions(), "sources/web", "sources/web-v2.eu", "audiences/all"}
    assert {f"idr/{name}" for name in expected} <= specs.keys()
    assert [dep.asset_key.path for dep in specs["idr/sources/web"].deps] == [["raw", "web"]]
    del specs["raw/web"]
    group_indexes = {key: list(Group).index(spec.group_name) for key, spec in specs.items()}
    edges = {
        key: {dep.asset_key.to_user_string() for dep in spec.deps} & specs.keys()
        for key, spec in specs.items()
    }
    assert all(group_indexes[dep] <= group_indexes[key] for key, deps in edges.items() for dep in deps)
    assert len(list(TopologicalSorter(edges).static_order())) == len(specs)


def test_incremental_run_reports_whole_tables_and_changed_rows(tmp_path):
    shop = create_shop(tmp_path, 20)
    shop.run_cli("run")
    shop.write_files({"web/new.csv": build_visits_csv([500, 501])}).run_cli("run")

    daemon = MockDaemon(shop)
    assert_row_counts_are_served(daemon, shop)
    metadata = daemon.read_metadata("golden_record")
    assert (metadata["dagster/row_count"], metadata["rows_changed"], metadata["rows_removed"]) == (22, 2, 0)
    assert [column.name for column in metadata["dagster/column_schema"].columns] == (
        shop.read_table("golden_record").columns
    )
    assert daemon.read_metadata("sources/web")["dagster/row_count"] == 22


def test_single_asset_materialises_with_and_without_new_data(tmp_path):
    shop = create_shop(tmp_path, 2)
    daemon = MockDaemon(shop)

    for expected_changed_count in (2, 0):
        result = daemon.execute_job(names=["golden_record"])
        assert [event.asset_key.path[-1] for event in result.get_asset_materialization_events()] == [
            "golden_record"
        ]
        assert daemon.read_metadata("golden_record")["rows_changed"] == expected_changed_count
    assert_row_counts_are_served(daemon, shop)


def test_downstream_assets_receive_whole_tables_after_an_incremental_run(tmp_path):
    shop = create_shop(tmp_path, 5, **EVERYONE)
    shop.run_pipeline()
    shop.write_files({"web/new.csv": build_visits_csv([500])}).run_pipeline()

    @dg.asset(
        ins={
            "golden_record": dg.AssetIn(["idr", "golden_record"]),
            "keyring": dg.AssetIn(["idr", "keyring"]),
            "web": dg.AssetIn(["idr", "sources", "web"]),
            "members": dg.AssetIn(["idr", "audiences", "all"]),
        }
    )
    def row_counts(golden_record: pl.DataFrame, keyring: pl.LazyFrame, web, members, idr_sql: DuckDBResource):
        with idr_sql.get_connection() as connection:
            sql_count = len(connection.sql("FROM profiles"))
        return [golden_record.height, keyring.collect().height, web.height, members.height, sql_count]

    assert materialise_with(shop, row_counts).output_for_node("row_counts") == [6] * 5


def test_lazy_input_equals_the_table_and_can_be_scanned_twice_in_one_query(tmp_path):
    shop = create_shop(tmp_path, 5, **EVERYONE)
    shop.run_pipeline()
    shop.write_files({"web/new.csv": build_visits_csv([500])}).run_pipeline()
    shop.run_cli("sync")
    frames, lazy_type = {}, dg.PythonObjectDagsterType(pl.LazyFrame)

    @dg.asset(
        ins={name: dg.AssetIn(["idr", name], dagster_type=lazy_type) for name in get_view_definitions()}
    )
    def store_inputs(**inputs):
        frames.update(inputs)

    materialise_with(shop, store_inputs)

    assert frames.keys() == get_view_definitions().keys()
    for name, frame in frames.items():
        assert_frame_equal(frame.collect(), shop.read_table(name), check_row_order=False)
    golden_record = frames["golden_record"]
    selected = golden_record.filter(email="pat500@fernhill.org").select("profile_id")
    joined = golden_record.join(selected, on="profile_id").select("email")
    assert joined.collect().rows() == [("pat500@fernhill.org",)]
    assert golden_record.head(2).collect().height == 2
    assert golden_record.select(pl.len()).collect().item() == 6


def test_names_that_dagster_rejects_get_distinct_asset_keys(tmp_path):
    names = ["café", "cafè", "web-eu", "web.eu", "web_eu"]
    files = {f"{index}.csv": build_visits_csv(range(index + 1)) for index in range(len(names))}
    sources = {
        name: WEB_SOURCE | {"path": path, "deps": ["raw/web"]}
        for name, path in zip(names, files, strict=True)
    }
    shop = ProjectDirectory(
        tmp_path, files, {"sources": sources, "audiences": {"été": {"require_grant": False}}}
    )
    shop.run_cli("run")
    daemon = MockDaemon(shop)
    keys = [spec.key for spec in daemon.definitions.resolve_all_asset_specs() if len(spec.key.path) == 3]

    @dg.asset(ins={f"input_{index}": dg.AssetIn(key) for index, key in enumerate(keys)})
    def row_counts(**frames):
        return sorted(frame.height for frame in frames.values())

    assert materialise_with(shop, row_counts).output_for_node("row_counts") == [1, 2, 3, 4, 5, 5]
    assert daemon.execute_job(job_name="sync_destinations").success
    shown = [daemon.read_metadata("/".join(key.path[1:]))["dagster/row_count"] for key in keys]
    assert sorted(shown) == [1, 2, 3, 4, 5, 5]
    assert daemon.read_metadata("sources/web_eu")["dagster/row_count"] == 5


@pytest.mark.parametrize(("key", "message"), [("raw/a b", "only ASCII"), ("idr/keyring", "cycle")])
def test_invalid_upstream_key_is_rejected(tmp_path, key, message):
    shop = create_shop(tmp_path, 1, sources={"web": WEB_SOURCE | {"deps": [key]}})

    with pytest.raises(IdrError, match=f"sources.web.deps.*{message}"):
        shop.run_pipeline()


@pytest.mark.filterwarnings("error::dagster.PreviewWarning")
def test_each_brand_has_its_own_check_results(tmp_path):
    shop = create_shop(tmp_path, brands={"north": GUARDS_DISABLED, "south": {}})
    shop.run_cli("run", "--brand", "north")
    shop.write_files({"web/till.csv": build_shared_device_csv()}).run_cli("run", "--brand", "north", code=3)
    daemon = MockDaemon(shop, "north")
    assert daemon.read_check("largest_profile").partition == "north"
    selection = dg.AssetSelection.checks(dg.AssetCheckKey(GATE_KEY, "largest_profile"))
    definitions = dg.Definitions.merge(
        daemon.definitions, dg.Definitions(jobs=[dg.define_asset_job("check_job", selection)])
    )

    shop.run_cli("run", "--brand", "south")
    job = definitions.resolve_job_def("check_job")
    result = job.execute_in_process(instance=daemon.instance, raise_on_error=False)
    passed_by_brand = {each.partition: each.passed for each in result.get_asset_check_evaluations()}
    assert passed_by_brand == {"north": False, "south": True}

    shop.run_cli("approve", "--brand", "north")
    evaluation = daemon.read_check("largest_profile")
    assert (evaluation.partition, evaluation.passed) == ("north", True)


def test_brand_without_a_snapshot_does_not_fail_the_other_brand(tmp_path):
    shop = create_shop(tmp_path, 3, brands={"north": {}, "south": {}}, **EVERYONE)

    @dg.asset(
        ins={
            "frame": dg.AssetIn(["idr", "golden_record"]),
            "members": dg.AssetIn(["idr", "audiences", "all"]),
        },
        partitions_def=dg.StaticPartitionsDefinition(["north", "south"]),
    )
    def row_counts(frame: pl.DataFrame, members: pl.DataFrame):
        return [frame.height, members.height]

    definitions = dg.Definitions.merge(dg.Definitions([row_counts]), build_definitions(shop.config))
    result = definitions.resolve_implicit_global_asset_job_def().execute_in_process(partition_key="north")

    assert result.output_for_node("row_counts") == [3, 3]
    assert (tmp_path / "audiences/prod/north/all.csv").read_text().count("@") == 3


def test_sensor_reports_a_brand_named_default_once(tmp_path):
    shop = create_shop(tmp_path, 1, brands={"default": {}, "south": {}})
    shop.run_cli("run", "--brand", "default")
    shop.run_cli("run", "--brand", "south")

    assert MockDaemon(shop, "south").evaluate_sensor("idr_served_snapshot") == "Nothing has changed."


def test_sensors_skip_while_a_job_of_the_user_resolves(tmp_path):
    shop = create_shop(tmp_path, 1, automation={"settle_seconds": 0})
    daemon = MockDaemon(shop)
    ticks = []

    @dg.asset(deps=[["idr", "keyring"]])
    def downstream():
        shop.write_files({"web/new.csv": build_visits_csv([500])})
        ticks.append(daemon.evaluate_sensor())

    job = dg.define_asset_job("user_job", "*downstream")
    definitions = dg.Definitions.merge(dg.Definitions([downstream], jobs=[job]), daemon.definitions)
    definitions.resolve_job_def("user_job").execute_in_process(instance=daemon.instance)

    assert ticks == ["default: A run is in progress."]


def test_released_instance_settings_are_migrated_to_public_modules(tmp_path):
    shop = create_shop(tmp_path, 1)
    with ZipFile(ROOT / "idr_platform_tests/store/fixture/format-1-backup-and-dagster.zip") as archive:
        archive.extract(".idr/.dagster/prod/dagster.yaml", tmp_path)
    path = get_home_path(shop.project) / "dagster.yaml"
    assert "dagster._core" in path.read_text()

    prepare_home(shop.project)

    assert "dagster._" not in path.read_text() and "idr_platform" not in path.read_text()


def test_downstream_asset_receives_one_frame_per_brand(tmp_path):
    shop = create_shop(tmp_path, 3, brands={"north": {}, "south": {}})
    shop.run_cli("run", "--brand", "north")
    shop.write_files({"web/new.csv": build_visits_csv([500])}).run_cli("run", "--brand", "south")

    @dg.asset(ins={"frames": dg.AssetIn(["idr", "golden_record"])})
    def row_counts(frames):
        return {brand: frame.height for brand, frame in frames.items()}

    assert materialise_with(shop, row_counts).output_for_node("row_counts") == {"north": 3, "south": 4}


def test_held_run_materialises_no_table_and_starts_nothing_downstream(tmp_path):
    shop = create_shop(tmp_path, **GUARDS_DISABLED)
    shop.run_pipeline()
    shop.write_files({"web/till.csv": build_shared_device_csv()})

    @dg.asset(deps=[["idr", "keyring"]])
    def downstream():
        pass

    definitions = dg.Definitions.merge(dg.Definitions([downstream]), build_definitions(shop.config))
    job = definitions.resolve_implicit_global_asset_job_def()
    for expected_keys in (["idr/gate_verdict"], []):
        result = job.execute_in_process(raise_on_error=False)
        keys = [event.asset_key.to_user_string() for event in result.get_asset_materialization_events()]
        assert keys == expected_keys
        [failure] = result.get_step_failure_events()
        message = failure.event_specific_data.user_failure_data.description
        assert "Likely cause" in message and "idr approve" in message


def test_approval_rollback_erasure_and_restore_are_reported(tmp_path):
    shop = create_shop(tmp_path, **GUARDS_DISABLED)
    shop.run_cli("run")
    shop.write_files({"web/till.csv": build_shared_device_csv()}).run_cli("run", code=3)
    daemon = MockDaemon(shop)
    assert not daemon.read_check("largest_profile").passed
    assert daemon.read_metadata("published_snapshot")["snapshot"] == 1

    shop.run_cli("approve")
    assert daemon.read_check("largest_profile").passed
    assert daemon.read_metadata("published_snapshot")["snapshot"] == 2
    assert daemon.read_metadata("golden_record")["dagster/row_count"] == 21
    shop.run_cli("backup", str(tmp_path / "backup.zip"))

    shop.run_cli("rollback")
    assert daemon.read_metadata("published_snapshot")["snapshot"] == 3
    assert daemon.read_metadata("golden_record")["dagster/row_count"] == 80

    shop.run_cli("erase", "web/v79")
    assert daemon.read_metadata("golden_record")["dagster/row_count"] == 79

    shop.run_cli("restore", str(tmp_path / "backup.zip"), "--force")
    assert daemon.read_metadata("golden_record")["dagster/row_count"] == 20
    assert_row_counts_are_served(daemon, shop)


def test_sensor_reports_a_snapshot_published_outside_dagster_once(tmp_path):
    shop = create_shop(tmp_path, 3)
    daemon = MockDaemon(shop)
    shop.run_pipeline()

    for event in daemon.evaluate_sensor("idr_served_snapshot"):
        daemon.instance.report_runless_asset_event(event)

    assert_row_counts_are_served(daemon, shop)
    assert daemon.evaluate_sensor("idr_served_snapshot") == "Nothing has changed."


def test_audience_asset_counts_members_without_sending_them(tmp_path):
    shop = create_shop(tmp_path, 3, **EVERYONE)
    shop.run_pipeline()
    daemon = MockDaemon(shop)

    assert daemon.execute_job(names=["audiences/all"], job_name="sync_destinations").success
    assert daemon.read_metadata("audiences/all")["dagster/row_count"] == 3
    assert not (tmp_path / "audiences").exists()

    assert daemon.execute_job(job_name="sync_destinations").success
    assert (
        daemon.read_metadata("sync_ledger")["dagster/row_count"] == shop.read_table("sync_ledger").height == 3
    )


def test_failing_audience_query_does_not_block_a_removal_or_quote_a_value(tmp_path):
    shop = create_shop(tmp_path, 3, **EVERYONE)
    shop.run_pipeline()
    shop.run_cli("sync")
    shop.run_cli("opt-out", "pat1@fernhill.org")
    query = "SELECT profile_id FROM golden_record WHERE email::INTEGER > 0"
    create_shop(tmp_path, 3, audiences={"all": {"require_grant": False, "sql": query}})
    daemon = MockDaemon(shop)

    result = daemon.execute_job(job_name="sync_destinations")

    assert not result.success
    events = repr(daemon.instance.all_logs(result.run_id))
    assert "ConversionException" in events and "fernhill" not in events
    assert sorted(pl.read_csv(tmp_path / "audiences/all.csv")["email"]) == [
        "pat0@fernhill.org",
        "pat2@fernhill.org",
    ]


@pytest.fixture
def dagster_home(tmp_path_factory, monkeypatch):
    """An empty Dagster instance with telemetry disabled, as a user's own would be."""
    home = tmp_path_factory.mktemp("dagster_home")
    (home / "dagster.yaml").write_text("telemetry: {enabled: false}")
    monkeypatch.setenv("DAGSTER_HOME", str(home))


def run_script(directory, name, *arguments):
    """Run a Dagster console script in `directory`, and return its output."""
    result = subprocess.run(
        [get_script_path(name), *arguments], cwd=directory, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def read_manual_block(language, text):
    """Return the code block of docs/operating.md that contains `text`."""
    manual = (ROOT / "docs/operating.md").read_text(encoding="utf-8")
    [block] = [each for each in re.findall(rf"```{language}\n(.*?)```", manual, re.S) if text in each]
    return block


@pytest.mark.slow
def test_upstream_and_downstream_assets_run_in_order_with_the_multiprocess_executor(tmp_path, dagster_home):
    shop = ProjectDirectory(tmp_path, {}, {})
    shop.write_files({"idr.yaml": read_manual_block("yaml", "deps:")})
    shop.write_files({"user_definitions.py": read_manual_block("python", "build_definitions")})

    run_script(
        tmp_path, "dagster", "asset", "materialize", "-f", "user_definitions.py", "--select", "*customer_list"
    )

    assert len(shop.read_profiles()) == pl.read_parquet(tmp_path / "customers.parquet").height == 2


@pytest.mark.slow
def test_dg_checks_the_definitions_of_the_checkout(dagster_home):
    assert "successfully" in run_script(ROOT, "dg", "check", "defs")


@pytest.mark.slow
def test_component_adds_the_assets_to_a_dg_project(tmp_path, dagster_home):
    shop = create_shop(tmp_path, 2).write_files(
        {
            "pyproject.toml": '[tool.dg]\ndirectory_type = "project"\n'
            '[tool.dg.project]\nroot_module = "shop"\n',
            "shop/__init__.py": "",
            "shop/definitions.py": "import pathlib, dagster\n"
            "defs = dagster.load_from_defs_folder(project_root=pathlib.Path(__file__).parents[1])\n",
            "shop/defs/__init__.py": "",
            "shop/defs/identity/defs.yaml": read_manual_block("yaml", "IdentityResolutionComponent"),
        }
    )

    run_script(tmp_path, "dg", "launch", "--assets", "idr/golden_record")

    assert shop.read_table("golden_record").height == 2
