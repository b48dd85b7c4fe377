import json
import time
from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import polars as pl

from idr_platform.operations.run import run_pipeline
from idr_platform.orchestration import history
from idr_platform.orchestration.definitions import build_definitions
from idr_platform.orchestration.job import RESOLVE_JOB
from idr_platform.orchestration.launch import open_instance
from idr_platform.pipeline.stages import deterministic
from idr_platform.settings import load_project, load_projects
from idr_platform.store.journal.runs import RunRepository
from idr_platform.store.snapshot import read_current_snapshot
from idr_platform.store.writer import open_writer
from idr_platform_tests.orchestration.mock_daemon import MockDaemon
from idr_platform_tests.projects import ProjectDirectory
from idr_platform_tests.shop_project import (
    GUARDS_DISABLED,
    SECRET,
    WEB_SOURCE,
    MockAlertServer,
    build_shared_device_csv,
    build_visits_csv,
    create_shop,
    list_run_statuses,
)

NO_SETTLE_DELAY = {"automation": {"settle_seconds": 0}}


def test_run_command_records_checks_in_the_shared_instance(tmp_path):
    shop = create_shop(tmp_path, **GUARDS_DISABLED)
    shop.run_cli("run")
    assert (
        "is held"
        in shop.write_files({"web/till.csv": build_shared_device_csv()}).run_cli("run", code=3).output
    )

    with open_instance(shop.project) as instance:
        held, published = instance.get_runs()
        events = instance.all_logs(held.run_id)
        checks = instance.all_logs(held.run_id, of_type=dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    largest = next(
        each.asset_check_evaluation for each in checks if "largest" in each.asset_check_evaluation.check_name
    )
    assert published.is_success and held.is_failure
    assert not largest.passed and largest.severity == dg.AssetCheckSeverity.ERROR
    assert "| 33-64 | 0 | 1 |" in largest.metadata["histogram"].value
    assert "till-4" not in repr(events) and "fernhill" not in repr(events)
    assert list_run_statuses(shop) == ["published", "held"]


def test_sensor_run_excludes_a_file_that_is_being_written(tmp_path):
    shop = create_shop(tmp_path, 2, automation={"settle_seconds": 3600})
    daemon = MockDaemon(shop)
    assert "still being written" in daemon.evaluate_sensor()

    shop.run_pipeline()
    shop.write_files({"web/half.csv": build_visits_csv([5])}).run_cli("block", "device_id:other")
    (request,) = daemon.evaluate_sensor()
    assert daemon.execute_job(request).success
    assert len(shop.read_profiles()) == 2
    assert "still being written" in daemon.evaluate_sensor()


def test_sensor_does_not_loop_on_a_held_or_failing_run(tmp_path):
    shop = create_shop(tmp_path, **GUARDS_DISABLED, **NO_SETTLE_DELAY)
    shop.run_pipeline()
    daemon = MockDaemon(shop)
    assert "Nothing is new" in daemon.evaluate_sensor()

    shop.write_files({"web/till.csv": build_shared_device_csv()})
    assert not daemon.execute_job(*daemon.evaluate_sensor()).success
    assert "is held" in daemon.evaluate_sensor()

    shop.write_files({"web/odd.csv": "id,other\n1,2\n"})
    assert not daemon.execute_job(*daemon.evaluate_sensor()).success
    assert "tried again" in daemon.evaluate_sensor()
    daemon.cursor = json.dumps({"default": json.loads(daemon.cursor)["default"] | {"time": time.time() - 61}})
    assert isinstance(daemon.evaluate_sensor()[0], dg.RunRequest)
    assert list_run_statuses(shop) == ["published", "held", "failed"]


def test_brands_are_partitions_with_their_own_rows_and_settings(tmp_path):
    rows = "id,user,email,device,shop\n1,u1,,d,north\n2,u2,,d,north\n3,u1,,d,south\n4,u2,,d,south\n"
    settings = {
        "sources": {"web": WEB_SOURCE | {"brand_column": "shop"}},
        "brands": {"north": GUARDS_DISABLED, "south": {}},
    }
    shop = ProjectDirectory(tmp_path, {"web/a.csv": rows}, settings | NO_SETTLE_DELAY)
    daemon = MockDaemon(shop, "north")
    north, south = daemon.evaluate_sensor()
    assert (north.partition_key, south.partition_key) == ("north", "south")

    assert daemon.execute_job(north).success
    shop.run_cli("run", "--brand", "south")
    counts = [
        read_current_snapshot(load_project(shop.config, brand=name).directory).state.counts
        for name in ("north", "south")
    ]
    assert [(each.records, each.profiles) for each in counts] == [(2, 1), (2, 2)]
    assert not (tmp_path / ".idr/dev").exists()


def test_sync_job_covers_every_brand_without_the_writer_lock(tmp_path):
    audiences = {"all": {"require_grant": False}}
    shop = create_shop(tmp_path, 2, audiences=audiences, brands={"north": {}, "south": {}})
    projects = list(load_projects(shop.config).values())
    for project in projects:
        run_pipeline(project)
    job = build_definitions(shop.config).resolve_job_def("sync_destinations")

    with ThreadPoolExecutor() as pool, open_writer(projects[0].directory):
        assert pool.submit(job.execute_in_process).result(timeout=120).success
    assert [path.read_text().count("@") for path in tmp_path.glob("audiences/prod/*/all.csv")] == [2, 2]


def test_dev_refuses_a_port_in_use(tmp_path):
    with MockAlertServer() as other:
        assert (
            "is in use"
            in create_shop(tmp_path, 1).run_cli("dev", "--port", str(other.server_port), code=1).output
        )


def test_schedule_requests_pending_work_when_the_sensor_is_disabled(tmp_path):
    shop = create_shop(tmp_path, 1, automation={"sensor": False, "settle_seconds": 0})
    daemon = MockDaemon(shop)
    context = dg.build_schedule_context(
        daemon.instance, repository_def=daemon.definitions.get_repository_def()
    )
    schedule = daemon.definitions.resolve_schedule_def("idr_schedule")

    assert "off" in daemon.evaluate_sensor()
    assert len(schedule.evaluate_tick(context).run_requests) == 1
    shop.run_pipeline()
    assert not schedule.evaluate_tick(context).run_requests
    assert daemon.definitions.resolve_job_def("verify_identities").execute_in_process().success


def test_definitions_merge_with_a_project_that_has_its_own_names_and_executor(tmp_path):
    @dg.asset(deps=[dg.AssetKey(["idr", "published_snapshot"])])
    def golden_record():
        pass

    user_definitions = dg.Definitions([golden_record], executor=dg.multiprocess_executor)
    dg.Definitions.validate_loadable(
        dg.Definitions.merge(user_definitions, build_definitions(create_shop(tmp_path).config))
    )
    dg.Definitions.validate_loadable(build_definitions(tmp_path / "missing.yaml"))


def test_unexpected_error_message_is_not_stored_in_the_run_history(tmp_path, monkeypatch):
    def raise_error(signatures, _):
        raise ValueError(f"cannot read {signatures['id:email'][0]}")

    monkeypatch.setattr(deterministic, "build_links", raise_error)
    shop = create_shop(tmp_path, 1)
    assert "bug in idr-platform" in shop.run_cli("run", code=1).output

    with open_instance(shop.project) as instance:
        events = repr(instance.all_logs(instance.get_run_ids()[0]))
    assert "ValueError" in events and "fernhill" not in events
    with RunRepository.open(shop.project.directory) as runs:
        assert "ValueError" in runs.get_last_run().detail


def test_contract_violation_stops_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(
        deterministic.ComponentResult, "table", pl.DataFrame({"signature": ["ana@fernhill.org"]})
    )
    shop = create_shop(tmp_path, 1)
    output = shop.run_cli("run", code=1).output

    assert "links failed the check contract" in output and "fernhill" not in output
    with RunRepository.open(shop.project.directory) as runs:
        assert runs.get_last_run().status == "failed"
    assert not list(shop.project.directory.glob("tables/*"))


def test_killed_run_is_reported_and_old_runs_are_deleted(tmp_path, monkeypatch):
    monkeypatch.setenv("IDR_ALERT_SECRET", SECRET)
    with MockAlertServer() as receiver:
        daemon = MockDaemon(create_shop(tmp_path, 1, alerts={"webhook": {"url": receiver.url}}))
        from_ui = dg.DagsterRun("__ASSET_JOB", asset_selection={dg.AssetKey(["idr", "published_snapshot"])})
        runs = [
            daemon.instance.add_run(run)
            for run in (from_ui, dg.DagsterRun(RESOLVE_JOB), dg.DagsterRun(RESOLVE_JOB))
        ]
        events = [daemon.instance.report_run_failed(run) for run in runs]
        context = dg.build_run_status_sensor_context("idr_crashes", events[0], daemon.instance, runs[0])
        daemon.definitions.resolve_sensor_def("idr_crashes")(context.for_run_failure())
    assert receiver.kinds == ["idr.failed"]

    monkeypatch.setattr(history, "RETAINED_RUN_COUNT", 1)
    history.delete_old_runs(daemon.instance, RESOLVE_JOB)
    assert daemon.instance.get_run_ids() == [runs[-1].run_id, from_ui.run_id]
